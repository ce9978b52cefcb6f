"""The upper triangle of a matrix, as features."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from bidsnet import Columns, Features, MatrixNetwork
from bidsnet.errors import DataError

_ALMOST_ONE = 1 - 1e-6


@dataclass
class Edges(Features):
    """The matrix's value for each pair of regions."""

    methods_text = "its value for each pair as a feature"
    is_quick = True
    occluded_value = 0.0

    def transform(self, networks: Sequence[MatrixNetwork]) -> np.ndarray:
        """Return networks × pairs of regions."""
        return np.array([upper_triangle(network.matrix) for network in networks])

    def columns(self, regions: Sequence[str]) -> Columns:
        """Name each pair of regions."""
        return pair_columns(tuple(regions))


@dataclass
class FisherZ(Edges):
    """Fisher's z of the correlation of each pair of regions."""

    methods_text = "its Fisher z for each pair as a feature"

    def transform(self, networks: Sequence[MatrixNetwork]) -> np.ndarray:
        """Return networks × pairs of regions."""
        correlations = super().transform(networks)
        if np.any(np.abs(correlations) > 1.001):
            raise DataError("fisher-z takes correlations, but got values past ±1. Use edges.")
        return np.arctanh(correlations.clip(-_ALMOST_ONE, _ALMOST_ONE))


def upper_triangle(matrix: np.ndarray) -> np.ndarray:
    """The values above the diagonal, row by row."""
    return matrix[~np.tri(len(matrix), dtype=bool)]


@lru_cache(maxsize=2)
def pair_columns(regions: tuple[str, ...]) -> Columns:
    """A column for each pair of regions, in the order of `upper_triangle`."""
    pairs = np.column_stack(np.triu_indices(len(regions), 1))
    return Columns(tuple(f"{regions[i]}--{regions[j]}" for i, j in pairs.tolist()), pairs)
