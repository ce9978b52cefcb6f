"""`bidsnet predict MODEL BIDS_DIR OUT`."""

from pathlib import Path
from typing import Annotated

import typer

from bidsnet.cli.levels import Cpus, Value, Values, _option, exit_code
from bidsnet.errors import ExitCode


def predict(
    model: Annotated[Path, typer.Argument(help="A file in group/NAME/models.")],
    bids_dir: Annotated[Path, typer.Argument(help="The dataset to predict.")],
    output_dir: Annotated[Path, typer.Argument(help="Where predictions.tsv goes.")],
    target: Annotated[Value, _option("COLUMN", "Also report metrics and calibration.")] = None,
    classes: Annotated[
        Values, _option("NAME=CODE ...", "If the classes have other codes here.")
    ] = None,
    participant_label: Annotated[Values, _option("LABEL ...", "Only these participants.")] = None,
    session_label: Annotated[Values, _option("LABEL ...", "Only these sessions.")] = None,
    sessions: Annotated[Value, _option("average|separate", "Default: as in training.")] = None,
    task: Annotated[Values, _option("LABEL ...", "If the task has another name here.")] = None,
    atlas: Annotated[
        Values, _option("NAME_OR_FILE ...", "If the atlas has another name here.")
    ] = None,
    denoise: Annotated[Value, _option("NAME", "The variant that matches the model's.")] = None,
    space: Annotated[Value, _option("SPACE[:res-R]", "The space, if there are several.")] = None,
    derivatives: Annotated[Path | None, _option("DIR", "The preprocessed dataset.")] = None,
    bids_filter_file: Annotated[
        Path | None, _option("JSON", "Entities that scans must have.")
    ] = None,
    max_mean_fd: Annotated[float | None, _option("MM", "Exclude runs with more motion.")] = None,
    min_volumes: Annotated[int | None, _option("N", "Exclude runs with fewer volumes.")] = None,
    phenotype: Annotated[Values, _option("FILE ...", "More tables (TSV, CSV, xlsx).")] = None,
    where: Annotated[Values, _option("EXPRESSION ...", "Such as 'age < 18'.")] = None,
    keep_together: Annotated[
        Value, _option("COLUMN", "Families, for the intervals (default: by name), or none.")
    ] = None,
    missing: Annotated[Values, _option("VALUE ...", "Codes for a missing value.")] = None,
    n_cpus: Cpus = None,
    work_dir: Annotated[Path | None, _option("DIR", "The cache (default: OUT/.cache).")] = None,
) -> ExitCode:
    """Apply a saved model to another dataset; with --target, validate it there."""
    places = "model", "bids_dir", "output_dir", "places"
    options = {key: value for key, value in locals().items() if key not in places and value != []}
    from bidsnet.cli import console
    from bidsnet.config.settings import load_settings
    from bidsnet.workflows.predict import run_predict

    with console.logged_to(output_dir, "predict"):
        found = run_predict(model, bids_dir, output_dir, load_settings(options), console.progress)
    console.show_unusable(found.cohort.statuses)
    if found.verdict:
        console.show_verdict(found.verdict)
    for sentence in found.said:
        console.say(sentence)
    left_out = len(found.cohort.everyone) - found.table["participant_id"].nunique()
    console.say(f"Predicted: {len(found.table)}; excluded: {left_out} (see cohort.tsv).")
    console.say(f"Predictions: {output_dir / 'predictions.tsv'}")
    if found.report:
        console.say(f"Report: {found.report}")
    return exit_code(found.cohort.statuses)
