"""Timing, and the real subjects that are timed."""

import os
import time
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd


def timed(function, inputs, rounds=3):
    """Seconds per input in the best round, and the results. One round has no warm-up."""
    if rounds > 1:
        function(inputs[0])
    best = np.inf
    for _ in range(rounds):
        started = time.perf_counter()
        results = [function(item) for item in inputs]
        best = min(best, (time.perf_counter() - started) / len(inputs))
    return best, results


def row(stage, ours, peers):
    """A Markdown table row; the ratio is to the fastest peer."""
    times = ", ".join(f"{name} {duration(seconds)}" for name, seconds in peers.items())
    return f"| {stage} | {duration(ours)} | {times} | {min(peers.values()) / ours:.1f} |"


def duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"


def shared():
    return Path(os.environ["BIDSNET_TEST_DATA"])


@cache
def abide():
    """Each subject's series, and whether they have autism."""
    folder = shared() / "data/cohorts/abide"
    table = pd.read_csv(folder / "participants.tsv", sep="\t", index_col="participant_id")
    with np.load(folder / "arrays.npz") as arrays:
        series = [arrays[name].astype(float) for name in arrays.files]
        people = [name.partition("_")[0] for name in arrays.files]
    return series, (table.loc[people, "diagnosis"] == "autism").to_numpy(int)


def subjects(regions):
    """Real series with no missing region: ABIDE's, or past 116 regions the HALFpipe sample's."""
    if regions <= 116:
        found = abide()[0][::60]
    else:
        paths = sorted((shared() / "data/samples").rglob("*corrMatrix1*timeseries.tsv"))
        found = [np.loadtxt(path) for path in paths]
    return [series[:, series.std(axis=0) > 0][:, :regions] for series in found]


def zscored(series):
    return (series - series.mean(axis=0)) / series.std(axis=0)
