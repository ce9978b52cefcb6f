"""`auto` against the pyRiemann script, as whole commands on one thread; and its permutations."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from jobs import unpacked
from sklearn.linear_model import RidgeCV
from timing import row, timed

import bidsnet

SCRIPT = Path(__file__).with_name("pyriemann_script.py")
COHORTS = {
    "ABIDE, 884 × 116": ("abide", 0),
    "ABIDE, 1,035 × 200": ("abide-cc200", 0),
    "ABIDE, 400 × 116": ("abide", 400),
    "CNI, 240 × 116": ("cni", 0),
}
# One set of folds moves the AUC by about this much, and the two sides draw their own.
EQUAL_ACCURACY = 0.015


def command(data, *options):
    """The AUC of a whole group run from an empty folder: start-up, saved model and report too."""
    with tempfile.TemporaryDirectory() as out:
        arguments = data, out, "group", "--target=diagnosis", "--n-cpus=1", *options
        subprocess.run(
            [sys.executable, "-m", "bidsnet", *arguments], check=True, capture_output=True
        )
        return pd.read_csv(Path(out, "group/diagnosis/metrics.tsv"), sep="\t")["mean"][4]


def script(data, repeats):
    return float(subprocess.check_output([sys.executable, SCRIPT, data, str(repeats)]))


def once(function, *arguments):
    started = time.perf_counter()
    area = function(*arguments)
    return time.perf_counter() - started, area


def against_script(cohort, repeats, rounds=1):
    """The two sides take turns, so that a slow minute of the machine meets both."""
    scheme = "--cv=loo" if repeats == "loo" else f"--repeats={repeats}"
    with tempfile.TemporaryDirectory() as folder:
        name, subjects = COHORTS[cohort]
        data = unpacked(folder, subjects, name)
        ours, peers = [once(command, data, scheme, "--explain=none")], []
        for _ in range(rounds):
            peers.append(once(script, data, repeats))
            ours.append(once(command, data, scheme, "--explain=none"))
    (seconds, found), (peer, expected) = min(ours), min(peers)
    ratio = f"{peer / seconds:.1f}"
    if found < expected - EQUAL_ACCURACY:
        ratio += ", but at a lower AUC"
    work = {1: "one repeat", 10: "ten repeats", "loo": "`loo`"}[repeats]
    cells = f"{seconds:.1f} s | {peer:.1f} s | {ratio} | {found:.3f} | {expected:.3f}"
    return f"| {cohort}, {work} | {cells} |"


def auto():
    yield against_script("ABIDE, 884 × 116", 1, rounds=3)
    yield against_script("ABIDE, 1,035 × 200", 1)
    yield against_script("CNI, 240 × 116", "loo")


def auto_repeats():
    for cohort in ("ABIDE, 400 × 116", "ABIDE, 884 × 116", "ABIDE, 1,035 × 200"):
        yield against_script(cohort, 10)


def default_explainers():
    with tempfile.TemporaryDirectory() as folder:
        data = unpacked(folder, 884)
        for label, options in (("One repeat", ["--repeats=1"]), ("The default repeats", [])):
            turns = [
                [once(command, data, *options, *more)[0] for more in (["--explain=none"], [])]
                for _ in range(2)
            ]
            plain, explained = np.min(turns, axis=0)
            cells = f"{plain:.1f} s | {explained:.1f} s | {explained / plain:.2f}"
            yield f"| {label} of `auto`, the default explainers | {cells} |"


def ridge_on_all_shuffles(cohort, count):
    """scikit-learn tunes and fits one ridge for each of many targets at once."""
    X, folds = np.asarray(cohort.features()), np.arange(len(cohort.labels)) % 10
    X, generator = np.where(np.isnan(X), np.nanmean(X, axis=0), X), np.random.default_rng(0)
    Y = np.array([generator.permutation(cohort.labels) for _ in range(count)]).T
    model = RidgeCV(X.var(axis=0).sum() * np.array([3, 1, 0.3, 0.1, 0.03]), alpha_per_target=True)
    return [model.fit(X[folds != k], Y[folds != k]).predict(X[folds == k]) for k in range(10)]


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
        peer = {"`RidgeCV` on all at once": once(ridge_on_all_shuffles, cohort, 1000)[0]}
        yield row("1,000 permutations of `ridge`, ten folds, 884 × 6670", permuted, peer)


STAGES = {
    "auto": auto,
    "auto-repeats": auto_repeats,
    "default-explainers": default_explainers,
    "permutations": permutations,
}
