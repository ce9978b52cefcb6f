"""`bidsnet import PATTERN BIDS_DIR`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from bidsnet.cli.flags import flag, takes_flags
from bidsnet.errors import ExitCode, UsageError


@takes_flags(["n_cpus"])
def import_(
    pattern: Annotated[
        str, typer.Argument(help="The files, in quotes: 'data/{site}_{subject}_rois.1D'.")
    ],
    bids_dir: Annotated[Path, typer.Argument(help="A new folder, or an earlier import.")],
    phenotype: Annotated[
        list[Path] | None, flag("FILE ...", "Tables with a row for each person.")
    ] = None,
    id_column: Annotated[str | None, flag("COLUMN", "Their column of ids.")] = None,
    id_template: Annotated[
        str | None, flag("TEMPLATE", "The label, from fields: '{group}{subject}'.", "--id")
    ] = None,
    atlas: Annotated[
        str | None, flag("NAME_OR_FILE", "The regions: an atlas, a table, or just a label.")
    ] = None,
    task: Annotated[
        str | None, flag("LABEL", "Without a {task} field (default: rest; structural for weights).")
    ] = None,
    tr: Annotated[float | None, flag("SECONDS", "The repetition time.")] = None,
    kind: Annotated[
        Literal["series", "matrix"] | None,
        flag("series|matrix", "Default: by the files' symmetry."),
    ] = None,
    orientation: Annotated[
        Literal["volumes-by-regions", "regions-by-volumes"] | None,
        flag("volumes-by-regions|regions-by-volumes", "If the files do not settle it."),
    ] = None,
    triangle: Annotated[
        Literal["upper", "lower"] | None,
        flag("upper|lower", "The half that vectors hold, row by row."),
    ] = None,
    variable: Annotated[str | None, flag("NAME", "In .mat files with several.")] = None,
    values: Annotated[
        Literal["r", "fisher-z", "weights"] | None,
        flag("r|fisher-z|weights", "What matrices hold (default: r). Weights: as of tractography."),
    ] = None,
    **settings: Any,
) -> ExitCode:
    """Make a dataset of loose series or matrices: .1D, .csv, .tsv, .txt, .npy or .mat.

    {subject}, {session}, {task}, {run} and other entities in the pattern name the scans. Any
    other {field} becomes a column of participants.tsv, and * matches anything.
    """
    from bidsnet.cli import console
    from bidsnet.parallel import Workers
    from bidsnet.workflows.importing import ImportOptions, import_files

    if tr is not None and not 0 < tr <= 30:
        raise UsageError(f"--tr {tr:g} is no repetition time in seconds. Give one such as 2.")
    options = ImportOptions(
        phenotype=phenotype or (),
        id_column=id_column,
        id_template=id_template,
        atlas=atlas,
        task=task,
        repetition_time=tr,
        kind=kind,
        orientation=orientation,
        triangle=triangle,
        variable=variable,
        values=values,
    )
    result = import_files(pattern, bids_dir, options, Workers(settings["n_cpus"], console.progress))
    for failure in result.failures:
        console.say(f"Failed: {failure}")
    people = len({file.participant for file in result.files})
    console.say(f"Imported {len(result.files)} files of {people} participants into {bids_dir}.")
    return ExitCode.BAD_DATA if result.failures else ExitCode.OK
