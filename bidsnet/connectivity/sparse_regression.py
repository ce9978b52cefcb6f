"""What hyper-network builders share: each region is regressed on the rest, at several levels."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from bidsnet import Builder, Hypergraph, Signals

Levels = Annotated[tuple[Annotated[float, Field(ge=0.01, le=1)], ...], Field(max_length=100)]
SparseRows = tuple[np.ndarray, np.ndarray, np.ndarray]


@dataclass
class SparseRegression(Builder):
    """A hyper-network builder. A subclass implements `solve`.

    Parameters
    ----------
    levels : sequence of float
        The penalties, as fractions of the smallest one that selects no region. Each gives every
        region one hyper-edge; lower levels give larger ones.
    """

    gives = "hypergraph"
    needs = "correlation"

    levels: Levels = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)

    def build(self, signals: Signals) -> Hypergraph:
        """Return a hyper-edge for each region and level."""
        levels = np.array(sorted(set(self.levels)))
        correlation = signals.correlation
        if signals.missing.any():
            correlation = np.nan_to_num(correlation)
        return Hypergraph(
            signals.regions, signals.missing, levels, *self.solve(correlation, levels)
        )

    @abstractmethod
    def solve(self, correlation: np.ndarray, levels: np.ndarray) -> SparseRows:
        """The `starts`, `members` and `values` of a `Hypergraph`. Missing regions are zeros."""
