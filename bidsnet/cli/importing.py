"""`bidsnet import PATTERN BIDS_DIR`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from bidsnet.cli.levels import Cpus, _option
from bidsnet.errors import ExitCode, UsageError


def import_(
    pattern: Annotated[
        str, typer.Argument(help="The files, in quotes: 'data/{site}_{subject}_rois.1D'.")
    ],
    bids_dir: Annotated[Path, typer.Argument(help="A new folder, or an earlier import.")],
    phenotype: Annotated[
        list[Path] | None, _option("FILE ...", "Tables with a row for each person.")
    ] = None,
    id_column: Annotated[str | None, _option("COLUMN", "Their column of ids.")] = None,
    id_template: Annotated[
        str | None, _option("TEMPLATE", "The label, from fields: '{group}{subject}'.", "--id")
    ] = None,
    atlas: Annotated[
        str | None, _option("NAME_OR_FILE", "The regions: an atlas, a table, or just a label.")
    ] = None,
    task: Annotated[str, _option("LABEL", "Without a {task} field (default: rest).")] = "rest",
    tr: Annotated[float | None, _option("SECONDS", "The repetition time.")] = None,
    kind: Annotated[
        Literal["series", "matrix"] | None,
        _option("series|matrix", "Default: by the files' symmetry."),
    ] = None,
    orientation: Annotated[
        Literal["volumes-by-regions", "regions-by-volumes"] | None,
        _option("volumes-by-regions|regions-by-volumes", "If the files do not settle it."),
    ] = None,
    triangle: Annotated[
        Literal["upper", "lower"] | None,
        _option("upper|lower", "The half that vectors hold, row by row."),
    ] = None,
    variable: Annotated[str | None, _option("NAME", "In .mat files with several.")] = None,
    values: Annotated[
        Literal["r", "fisher-z"] | None, _option("r|fisher-z", "What matrices hold (default: r).")
    ] = None,
    n_cpus: Cpus = None,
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
        phenotype or (),
        id_column,
        id_template,
        atlas,
        task,
        tr,
        kind,
        orientation,
        triangle,
        variable,
        values,
    )
    result = import_files(pattern, bids_dir, options, Workers(n_cpus, console.progress))
    for failure in result.failures:
        console.say(f"Failed: {failure}")
    people = len({file.participant for file in result.files})
    console.say(f"Imported {len(result.files)} files of {people} participants into {bids_dir}.")
    return ExitCode.BAD_DATA if result.failures else ExitCode.OK
