"""`auto` against nilearn's usual recipe, and the cost of permutations: ABIDE, one thread."""

import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from jobs import unpacked
from nilearn.connectome import ConnectivityMeasure
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from timing import row, timed

import bidsnet


def nilearn_recipe(data):
    table = pd.read_csv(data / "participants.tsv", sep="\t")
    paths = [next((data / name).rglob("*_timeseries.tsv")) for name in table["participant_id"]]
    series = np.empty(len(paths), object)
    for i, path in enumerate(paths):
        values = pd.read_csv(path, sep="\t").fillna(0).to_numpy()
        series[i] = (values - values.mean(axis=0)) / np.where(
            values.std(axis=0), values.std(axis=0), 1
        )
    y, areas = table["diagnosis"] == "autism", []
    for fold in table["fold"].unique():
        held, measure = (
            (table["fold"] == fold).to_numpy(),
            ConnectivityMeasure(kind="tangent", vectorize=True),
        )
        with warnings.catch_warnings(action="ignore"):
            model = LogisticRegression().fit(measure.fit_transform(list(series[~held])), y[~held])
        scores = model.decision_function(measure.transform(list(series[held])))
        areas += [roc_auc_score(y[held], scores)] * held.sum()
    return np.mean(areas)


def command(data, *options):
    """The AUC of a whole group run from an empty folder: start-up, saved model and report too."""
    with tempfile.TemporaryDirectory() as out:
        arguments = data, out, "group", "--target=diagnosis", "--cv=by:fold", "--n-cpus=1", *options
        subprocess.run(
            [sys.executable, "-m", "bidsnet", *arguments], check=True, capture_output=True
        )
        return pd.read_csv(Path(out, "group/diagnosis/metrics.tsv"), sep="\t")["mean"][4]


def from_python(data):
    results = bidsnet.evaluate(bidsnet.load_cohort(data, "diagnosis", n_cpus=1), cv="by:fold")
    return results.metrics["mean"][4]


def auto():
    with tempfile.TemporaryDirectory() as folder:
        data = unpacked(folder, 884)
        peer, (expected,) = timed(nilearn_recipe, [data], 1)
        for label, function in (("`evaluate`", from_python), ("the command", command)):
            ours, (found,) = timed(function, [data], 1)
            assert found > expected
            yield f"AUC {found:.3f}, and {expected:.3f} by nilearn's recipe."
            yield row(f"ABIDE: `auto`, files to metrics, {label}", ours, {"nilearn's recipe": peer})


def permutations():
    with tempfile.TemporaryDirectory() as folder:
        cohort = bidsnet.load_cohort(unpacked(folder, 884), "diagnosis", n_cpus=1)
        for pipeline in ("auto", "pearson+edges+ridge"):

            def run(count, pipeline=pipeline):
                with tempfile.TemporaryDirectory() as cache:
                    bidsnet.evaluate(
                        cohort, pipeline, cv="by:fold", permutations=count, work_dir=cache
                    )

            plain, permuted = (timed(run, [count], 1)[0] for count in (0, 1000))
            yield (
                f"| `{pipeline}`, 1,000 permutations | {plain:.1f} s | {permuted:.1f} s | "
                f"{permuted / plain:.1f} |"
            )


STAGES = {"auto": auto, "permutations": permutations}
