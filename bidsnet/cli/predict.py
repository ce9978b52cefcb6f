"""`bidsnet predict MODEL BIDS_DIR OUT`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from bidsnet.cli.flags import takes_flags
from bidsnet.cli.levels import exit_code
from bidsnet.errors import ExitCode

_FLAGS = (
    "target classes participant_label session_label sessions task atlas denoise space derivatives "
    "bids_filter_file max_mean_fd min_volumes phenotype where keep_together missing n_cpus work_dir"
)
_HELPS = {
    "target": "Also report metrics and calibration.",
    "classes": "NAME=CODE, if the classes have other codes here.",
    "sessions": "Default: as in training.",
    "task": "If the task has another name here.",
    "atlas": "If the atlas has another name here.",
    "denoise": "The variant that matches the model's.",
    "keep_together": "Families, for the intervals (default: by name), or none.",
}


@takes_flags(_FLAGS.split(), _HELPS)
def predict(
    model: Annotated[Path, typer.Argument(help="A file in group/NAME/models.")],
    bids_dir: Annotated[Path, typer.Argument(help="The dataset to predict.")],
    output_dir: Annotated[Path, typer.Argument(help="Where predictions.tsv goes.")],
    **options: Any,
) -> ExitCode:
    """Apply a saved model to another dataset; with --target, validate it there."""
    from bidsnet.cli import console
    from bidsnet.workflows.predict import run_predict

    with console.keeping_log(output_dir, "predict"):
        prediction = run_predict(model, bids_dir, output_dir, options, console.progress)
    console.show_unusable(prediction.cohort.statuses)
    if prediction.verdict:
        console.show_verdict(prediction.verdict)
    for sentence in prediction.remarks:
        console.say(sentence)
    left_out = len(prediction.cohort.everyone) - prediction.table["participant_id"].nunique()
    console.say(f"Predicted: {len(prediction.table)}; excluded: {left_out} (see cohort.tsv).")
    console.say(f"Predictions: {output_dir / 'predictions.tsv'}")
    if prediction.report:
        console.say(f"Report: {prediction.report}")
    return exit_code(prediction.cohort.statuses)
