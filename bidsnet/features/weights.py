"""A hyper-network's regression weights, as a feature for each pair of regions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bidsnet import Columns, Features, Hypergraph
from bidsnet.features.edges import pair_columns, upper_triangle


@dataclass
class Weights(Features):
    """Signed square root of each pair's two weights, summed and averaged over the levels."""

    methods_text = "the signed square root of each pair's mean regression weight"
    takes = "hypergraph"

    def transform(self, networks: Sequence[Hypergraph]) -> np.ndarray:
        """Return networks × pairs of regions."""
        rows = []
        for network in networks:
            n, levels = len(network.regions), len(network.levels)
            cells = network.edge_of_member // levels * n + network.members
            mean = np.bincount(cells, network.values, n * n).reshape(n, n) / levels
            mean[network.missing] = np.nan
            pairs = upper_triangle(mean + mean.T)
            rows.append(np.sign(pairs) * np.sqrt(np.abs(pairs)))
        return np.array(rows)

    def columns(self, regions: Sequence[str]) -> Columns:
        """Name each pair of regions."""
        return pair_columns(tuple(regions))
