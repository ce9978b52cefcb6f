"""Hyper-networks by the lasso and the elastic net."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from bidsnet.connectivity.sparse_regression import SparseRegression, SparseRows
from bidsnet.numerics.homotopy import solve_paths


@dataclass
class Lasso(SparseRegression):
    """Hyper-network from a lasso regression of each region on the others."""

    methods_text = (
        "hyper-networks from a lasso regression of each region on the others (penalty levels: "
        "{levels}) [@guo2018]"
    )
    is_reference = True

    def solve(self, correlation: np.ndarray, levels: np.ndarray) -> SparseRows:
        """Follow each region's exact path through the levels."""
        return solve_paths(correlation, levels, 0.0)


@dataclass
class ElasticNet(SparseRegression):
    """Hyper-network from an elastic-net regression, which keeps correlated regions together.

    It also has the `levels` of `SparseRegression`.

    Parameters
    ----------
    l2 : float
        The weight of the ridge penalty. Higher values keep more of the regions that are correlated
        with each other.
    """

    methods_text = (
        "hyper-networks from an elastic-net regression of each region on the others (penalty "
        "levels: {levels}; ridge weight: {l2}) [@guo2018]"
    )
    regularises: ClassVar = {"l2": "high"}

    l2: Annotated[float, Field(ge=0, le=1000)] = 0.2

    def solve(self, correlation: np.ndarray, levels: np.ndarray) -> SparseRows:
        """Follow each region's exact path through the levels."""
        return solve_paths(correlation, levels, self.l2)
