"""Nodal measures of the thresholded matrix: the hyper-network paper's pairwise baseline."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from bidsnet import Columns, Features, MatrixNetwork
from bidsnet.features.bits import ONE, count_bits
from bidsnet.features.regional import regional_columns
from bidsnet.numerics.jit import kernel

MEASURES = ("degree", "betweenness", "efficiency")
_Densities = Annotated[tuple[Annotated[float, Field(gt=0, le=1)], ...], Field(max_length=100)]


@dataclass
class GraphMeasures(Features):
    """Degree, betweenness and nodal efficiency, each as its area over the graph's densities.

    Parameters
    ----------
    densities : sequence of float
        The shares of the strongest connections that are kept, each of which gives one graph.
    """

    methods_text = (
        "each region's degree, betweenness and nodal efficiency, integrated over the densities "
        "{densities}"
    )

    densities: _Densities = (0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4)

    def transform(self, networks: Sequence[MatrixNetwork]) -> np.ndarray:
        """Return networks × (measures × regions)."""
        densities = np.unique(self.densities)
        rows = np.full((len(networks), len(MEASURES), len(networks[0].regions)), np.nan)
        for row, network in zip(rows, networks, strict=True):
            present = np.flatnonzero(~network.missing)
            first, second = np.triu_indices(len(present), 1)
            values = network.matrix[present[first], present[second]]
            strongest = np.argsort(-values, kind="stable")
            counts = np.floor(densities * len(first) + 0.5).astype(np.int64)
            if values.min() >= 0:
                counts = _with_ties_and_without_zeros(counts, values[strongest])
            measures = _measures(first[strongest], second[strongest], counts, len(present))
            is_curve = len(densities) > 1
            row[:, present] = np.trapezoid(measures, densities, axis=0) if is_curve else measures[0]
        return rows.reshape(len(networks), -1)

    def columns(self, regions: Sequence[str]) -> Columns:
        """Name each measure of each region."""
        return regional_columns(MEASURES, regions)


def _with_ties_and_without_zeros(counts: np.ndarray, descending: np.ndarray) -> np.ndarray:
    """Weights often tie, and the order of the regions must not decide which of them are kept."""
    with_ties = np.searchsorted(-descending, -descending[counts - 1], side="right")
    return np.where(counts > 0, np.minimum(with_ties, np.count_nonzero(descending)), 0)


@kernel
def _measures(first: np.ndarray, second: np.ndarray, counts: np.ndarray, n: int) -> np.ndarray:
    """Densities × measures × nodes, for the graphs of the first `counts` edges."""
    adjacent = np.zeros((n, (n + 63) // 64), np.uint64)
    measures = np.zeros((len(counts), len(MEASURES), n))
    degrees = np.zeros(n)
    added = 0
    for i, count in enumerate(counts):
        for e in range(added, count):
            for u, v in ((first[e], second[e]), (second[e], first[e])):
                adjacent[u, v >> 6] |= ONE << np.uint64(v & 63)
                degrees[u] += 1
        added = count
        measures[i, 0] = degrees
        _search_from_each_node(adjacent, measures[i, 1], measures[i, 2])
    return measures


@kernel
def _search_from_each_node(
    adjacent: np.ndarray, betweenness: np.ndarray, efficiency: np.ndarray
) -> None:
    """Brandes's algorithm. Bit sets pick out the edges that lie on shortest paths."""
    n, n_words = adjacent.shape
    reached = np.empty(n_words, np.uint64)
    queue = np.empty(n, np.int64)
    paths, dependency = np.empty(n), np.empty(n)
    tails, heads = np.empty((2, n * n // 2 + 1), np.uint32)
    for source in range(n):
        reached[:] = 0
        reached[source >> 6] = ONE << np.uint64(source & 63)
        paths[:] = dependency[:] = 0.0
        queue[0], paths[source] = source, 1.0
        start, stop, n_edges, distance = 0, 1, 0, 0
        while start < stop:
            distance += 1
            end = stop
            for k in range(n_words):
                unreached, found = ~reached[k], np.uint64(0)
                for u in queue[start:stop]:
                    onward = adjacent[u, k] & unreached
                    found |= onward
                    arriving = paths[u]
                    while onward:
                        v = np.uint32(64 * k + count_bits(~onward & (onward - ONE)))
                        onward &= onward - ONE
                        paths[v] += arriving
                        tails[n_edges], heads[n_edges] = u, v
                        n_edges += 1
                reached[k] |= found
                while found:
                    queue[end] = 64 * k + count_bits(~found & (found - ONE))
                    found &= found - ONE
                    end += 1
            efficiency[source] += (end - stop) / distance / (n - 1)
            start, stop = stop, end
        # `dependency` is Brandes's (1 + δ) / σ, which needs no division for each edge.
        for v in queue[:stop]:
            dependency[v] = 1 / paths[v]
        for e in range(n_edges - 1, -1, -1):
            dependency[tails[e]] += dependency[heads[e]]
        for v in queue[1:stop]:
            betweenness[v] += (dependency[v] - 1 / paths[v]) * paths[v]
