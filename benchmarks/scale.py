"""Simulated cohorts of growing size, through the command line on two cores."""

import json
import tempfile
from pathlib import Path

import numpy as np
from jobs import measured

from bidsnet.io.formats.tsv import series_tsv, text_rows

VOLUMES = 120
GROUP = "group", "--target=diagnosis", "--repeats=1"
TEN_FOLDS = *GROUP, "--explain=none"
GCN = "pearson+edges+pca+gcn"


def simulated(root, subjects, regions):
    """Ten networks, of which the first is a little more tightly coupled in patients."""
    generator, names = np.random.default_rng(0), [f"R{number}" for number in range(regions)]
    network_of = np.arange(regions) % 10
    people = [("participant_id", "diagnosis", "age", "mean_fd")]
    for number in range(subjects):
        name, coupling = f"sub-{number:05d}", generator.normal(0.6, 0.1, 10)
        coupling[0] += 0.1 * (number % 2)
        shared = generator.normal(size=(VOLUMES, 10)) * coupling
        series = (shared[:, network_of] + generator.normal(size=(VOLUMES, regions))).round(3)
        path = root / name / "func" / f"{name}_task-rest_atlas-Toy_stat-mean_timeseries.tsv"
        path.parent.mkdir(parents=True)
        path.write_bytes(series_tsv(series, names))
        facts = generator.integers(20, 80), round(generator.uniform(0.05, 0.3), 3)
        people.append((name, ("control", "patient")[number % 2], *facts))
    (root / "participants.tsv").write_bytes(text_rows(people))
    (root / "dataset_description.json").write_text(json.dumps({"Name": "simulated"}))
    return root


def cohorts(sizes=(1000, 3000, 10_000)):
    """`auto` starts from an empty folder, and `gcn` follows it."""
    for subjects in sizes:
        with tempfile.TemporaryDirectory() as folder:
            paths = simulated(Path(folder, "data"), subjects, 200), Path(folder, "out")
            yield measured(f"{subjects:,} × 200, `auto`, ten folds", *paths, *TEN_FOLDS)
            label = f"{subjects:,} × 200, `{GCN}`, one split"
            yield measured(label, *paths, *GROUP, f"--pipeline={GCN}", "--cv=holdout:0.1")


def largest():
    """It takes an hour, and 55 GB in the temporary folder."""
    with tempfile.TemporaryDirectory() as folder:
        paths = simulated(Path(folder, "data"), 40_000, 400), Path(folder, "out")
        yield measured("40,000 × 400, `auto`, ten folds", *paths, *TEN_FOLDS, "--mem-mb=16000")


def regions():
    with tempfile.TemporaryDirectory() as folder:
        paths = simulated(Path(folder, "data"), 20, 1000), Path(folder, "out")
        yield measured("20 × 1,000, participant level", *paths, "participant")


STAGES = {"scale": cohorts, "regions": regions, "largest": largest}
