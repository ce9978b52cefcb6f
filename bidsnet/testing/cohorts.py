"""Small simulated data for the checks."""

import atexit
import shutil
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from bidsnet.api.analyses import load_cohort
from bidsnet.cohort.selection import Selection
from bidsnet.io.formats.tsv import series_tsv, text_rows
from bidsnet.util.storage import write_atomically

PEOPLE, REGIONS, MISSING_REGION = 30, tuple(f"R{number}" for number in range(1, 13)), 4


def series(person: int) -> np.ndarray:
    """Three regions are coupled in the odd people. Person 3 lacks a region."""
    generator = np.random.default_rng(person)
    values = generator.normal(size=(70, len(REGIONS)))
    values[:, :3] += person % 2 * generator.normal(size=(70, 1))
    if person == 3:
        values[:, MISSING_REGION] = np.nan
    return values


@cache
def cohort(target: str, other_scan: bool = False) -> Selection:
    """Fold 1 holds every third person.

    The targets `relabelled` and `rescored` differ from `group` and `score` in that fold alone, and
    with `other_scan` so does the first person's scan.
    """
    root = Path(tempfile.mkdtemp(prefix="bidsnet-testing-"))
    atexit.register(shutil.rmtree, root, ignore_errors=True)
    rows: list[list[object]] = [
        ["participant_id", "fold", "group", "relabelled", "score", "rescored", "age", "mean_fd"]
    ]
    for person in range(PEOPLE):
        name, is_held_out = f"sub-{person:02d}", person % 3 == 0
        labels = [("control", "patient")[odd] for odd in (person % 2, (person + is_held_out) % 2)]
        score = 10 * (person % 2) + person / 7
        rows.append(
            [
                name,
                person % 3 + 1,
                *labels,
                score,
                score - 25 * is_held_out,
                20 + person * 7 % 11,
                0.1 + person * 3 % 7 / 50,
            ]
        )
        values = series(person).cumsum(axis=0) if other_scan and not person else series(person)
        path = (
            root / "data" / name / "func" / f"{name}_task-rest_atlas-Toy_stat-mean_timeseries.tsv"
        )
        write_atomically(path, series_tsv(values, REGIONS))
    write_atomically(root / "data" / "participants.tsv", text_rows(rows))
    return load_cohort(root / "data", target, output_dir=root / "out", n_cpus=1)
