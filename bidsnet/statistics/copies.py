"""Finding scans that are one recording, though rescaled, rounded or trimmed.

Each run is compared with the few whose connections are most like its own. Two runs are one
recording if their signals rise and fall together, or if their correlations agree more closely than
two recordings' can. Twins are alike in their connections, but pass neither test.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import starmap
from typing import NamedTuple

import numpy as np
from scipy import fft
from scipy.spatial import KDTree

_MOST_EDGES, _FEWEST_EDGES = 512, 15
_TRACED_REGIONS = 12
_NEIGHBOURS = 3
_RUNS_AT_ONCE = 1000
_LEAST_AGREEMENT = 0.9
_FEWEST_VOLUMES = 12
# Fisher's z differs by at least sqrt(2 / independent volumes) between two recordings. That is 0.02
# at 5,000 volumes, and 0.06 at 550. The wider limit is for trimmed copies without their series.
_CLOSEST_RECORDINGS, _CLOSEST_WITHOUT_SERIES = 0.02, 0.06
_STRANGERS = 100
_SHARE_OF_USUAL = 0.25
_MIXTURES = 32


class Sketch(NamedTuple):
    """A small sample of one run, at the same regions for every run of an atlas."""

    edges: np.ndarray
    """Fisher's z of some correlations; NaN for a missing region."""
    traces: np.ndarray
    """Volumes × some regions, z-scored; 0 for a missing region. No volumes for a stored matrix."""


def sketch(correlation: np.ndarray, series: np.ndarray | None) -> Sketch:
    """Take the small sample of one run by which its copies are recognised.

    Parameters
    ----------
    correlation : ndarray of shape (n_regions, n_regions)
        The run's Pearson matrix.
    series : ndarray of shape (n_volumes, n_regions), or None
        Its z-scored series, where there are any.
    """
    rows, columns, regions = _sampled_positions(len(correlation))
    edges = np.arctanh(correlation[rows, columns].clip(-0.95, 0.95))
    traces = np.empty((0, len(regions))) if series is None else np.nan_to_num(series[:, regions])
    return Sketch(edges.astype(np.float16), traces.astype(np.float16))


def sketch_weights(weights: np.ndarray) -> Sketch:
    """Sketch a matrix of weights, in a way that does not depend on their unit.

    `weights` has one for each pair of regions. Most may be zero, so a sample would say little.
    Every one is added to one of the sketch's edges instead.
    """
    roots = np.sqrt(np.nan_to_num(weights))
    rounds, positions = np.divmod(np.arange(len(roots)), _MOST_EDGES)
    sums = np.bincount(positions, np.where(rounds % 2, -roots, roots))
    edges = sums * np.sqrt(len(sums)) / np.linalg.norm(roots)
    return Sketch(edges.astype(np.float16), np.empty((0, _TRACED_REGIONS), np.float16))


def find_copies(sketches: Sequence[Sketch], owners: Sequence[object]) -> list[tuple[int, int]]:
    """Find the pairs of runs that are one recording, and that have different owners.

    There is a sketch and an owner for each run. A pair is two positions, the lower first.
    """
    edges = np.array([run.edges for run in sketches], np.float32)
    owner_of = np.unique(np.array(owners), return_inverse=True)[1]
    neighbours = _find_neighbours(edges, owner_of)
    pairs = sorted({(min(a, b), max(a, b)) for a, row in enumerate(neighbours) for b in row})
    pairs = [(int(a), int(b)) for a, b in pairs if owner_of[a] != owner_of[b]]
    drawn = np.random.default_rng(0).integers(len(edges), size=(_STRANGERS, 2))
    strangers = [(a, b) for a, b in drawn if owner_of[a] != owner_of[b]]

    def pairs_within(unlikeness: Callable[[int, int], float], most: float) -> set[tuple[int, int]]:
        limit = _copy_limit(starmap(unlikeness, strangers), most)
        return {pair for pair in pairs if unlikeness(*pair) <= limit}

    def distance(a: int, b: int) -> float:
        return _distance(edges[a], edges[b])

    traces = [run.traces for run in sketches]
    copies = pairs_within(distance, _CLOSEST_RECORDINGS)
    copies |= pairs_within(lambda a, b: 1 - _agreement(traces[a], traces[b]), 1 - _LEAST_AGREEMENT)
    if not all(map(len, traces)):
        near = pairs_within(distance, _CLOSEST_WITHOUT_SERIES)
        copies |= {(a, b) for a, b in near if not (len(traces[a]) and len(traces[b]))}
    return sorted(copies)


def outlines(sketches: Sequence[Sketch]) -> np.ndarray:
    """Reduce each run to a few random mixtures of its correlations, as runs × mixtures.

    The mixtures keep the distances between runs. There are none for a very small atlas. Saved
    models hold them, so they must never change. `RandomState` promises that.
    """
    edges = np.nan_to_num(np.array([run.edges for run in sketches], np.float32))
    if edges.shape[1] < _FEWEST_EDGES:
        return np.empty((len(edges), 0), np.float32)
    signs = np.random.RandomState(0).choice([-1, 1], (edges.shape[1], _MIXTURES))
    return (edges @ signs / np.sqrt(edges.shape[1] * _MIXTURES)).astype(np.float32)


def is_among(runs: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Tell whether each run is a copy of a known one.

    Parameters
    ----------
    runs : ndarray of shape (n_runs, n_mixtures)
        The `outlines` of the runs in question.
    known : ndarray of shape (n_known, n_mixtures)
        The `outlines` of the known runs.

    Returns
    -------
    ndarray of bool, of shape (n_runs,)
    """
    if not known.size:
        return np.zeros(len(runs), bool)
    drawn = np.random.default_rng(0).integers(len(known), size=(2, _STRANGERS))
    usual = np.linalg.norm(known[drawn[0]] - known[drawn[1]], axis=1)
    limit = _copy_limit(usual[drawn[0] != drawn[1]], _CLOSEST_WITHOUT_SERIES)
    return KDTree(known).query(runs, distance_upper_bound=limit + 1e-6)[0] <= limit


def _copy_limit(of_strangers: Iterable[float], most: float) -> float:
    """Return how unlike two runs may be, and still be copies.

    People who watched one film are all alike, so a copy has to stand out among strangers.
    """
    usual = [value for value in of_strangers if np.isfinite(value)]
    return min(most, _SHARE_OF_USUAL * float(np.median(usual or [0.0])))


@lru_cache(maxsize=4)
def _sampled_positions(n_regions: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows and the columns of a sketch's edges, and the regions of its traces."""
    rows, columns = np.triu_indices(n_regions, 1)
    pairs = _evenly_spaced_positions(len(rows), _MOST_EDGES)
    return rows[pairs], columns[pairs], _evenly_spaced_positions(n_regions, _TRACED_REGIONS)


def _evenly_spaced_positions(count: int, most: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def _find_neighbours(edges: np.ndarray, owner_of: np.ndarray) -> np.ndarray:
    """For each run, find those of other owners that depart from the mean in the same way."""
    is_present = ~np.isnan(edges)
    means = np.nansum(edges, axis=0) / np.maximum(is_present.sum(axis=0), 1)
    departures = np.where(is_present, edges - means, 0).astype(np.float32)
    departures /= np.maximum(np.linalg.norm(departures, axis=1, keepdims=True), 1e-12)
    neighbours = np.empty((len(edges), _NEIGHBOURS), int)
    for start in range(0, len(edges), _RUNS_AT_ONCE):
        block = slice(start, start + _RUNS_AT_ONCE)
        likeness = departures[block] @ departures.T
        likeness[owner_of[block, None] == owner_of] = -np.inf
        for rank in range(_NEIGHBOURS):
            neighbours[block, rank] = likeness.argmax(axis=1)
            likeness[np.arange(len(likeness)), neighbours[block, rank]] = -np.inf
    return neighbours


def _distance(first: np.ndarray, second: np.ndarray) -> float:
    """The root mean square difference; infinite for so few edges that they could agree by luck."""
    differences = (first - second)[~np.isnan(first - second)]
    if len(differences) < _FEWEST_EDGES:
        return np.inf
    return float(np.sqrt(np.mean(differences**2)))


def _agreement(first: np.ndarray, second: np.ndarray) -> float:
    """The mean correlation of two runs' signals, at the shift in time that suits them best."""
    is_shared = first.any(axis=0) & second.any(axis=0)
    shortest = min(len(first), len(second))
    if shortest < _FEWEST_VOLUMES or is_shared.sum() < 2:
        return 0.0
    x, y = first[:, is_shared].astype(float), second[:, is_shared].astype(float)
    size = fft.next_fast_len(len(x) + len(y), real=True)
    spectrum = np.sum(fft.rfft(x, size, axis=0) * fft.rfft(y, size, axis=0).conj(), axis=1)
    shifts = np.arange(1 - len(y), len(x))
    overlaps = np.minimum(len(x), len(y) + shifts) - np.maximum(shifts, 0)
    is_long = overlaps >= max(shortest / 2, _FEWEST_VOLUMES)
    mean_products = fft.irfft(spectrum, size)[shifts] / overlaps
    shift = shifts[np.argmax(np.where(is_long, mean_products, -9))]
    x, y = x[max(shift, 0) :], y[max(-shift, 0) :]
    x, y = (part[: min(len(x), len(y))] for part in (x, y))
    x, y = x - x.mean(axis=0), y - y.mean(axis=0)
    lengths = np.sqrt(np.sum(x * x, axis=0) * np.sum(y * y, axis=0))
    return float(np.mean(np.sum(x * y, axis=0) / np.maximum(lengths, 1e-12)))
