"""Hyper-networks by the group lasso."""

import logging
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, PositiveInt

from bidsnet.connectivity.group_newton import solve_group_paths
from bidsnet.connectivity.medoids import random_medoids, stable_medoids
from bidsnet.connectivity.sparse_regression import SparseRegression, SparseRows
from bidsnet.errors import UsageError

logger = logging.getLogger(__name__)
_GROUPS_PER_REGION = 48 / 90


@dataclass
class GroupLasso(SparseRegression):
    """Hyper-network from a group-lasso regression, on k-medoids clusters of the regions.

    It also has the `levels` of `SparseRegression`.

    Parameters
    ----------
    k : int or "auto"
        The number of clusters. "auto" is 48 for every 90 regions.
    clustering : {"stable", "random"}
        With "random", each clustering starts from random medoids, as in the paper. "stable" needs
        no seed.
    clusterings : int
        How many random clusterings to evaluate and average.
    groups : sequence
        A label for each region, to use as the groups in place of clusters.
    random_state : int
        The seed.
    """

    methods_text = (
        "hyper-networks from a group-lasso regression of each region on the others (penalty "
        "levels: {levels}; clustering: {clustering}) [@guo2018]"
    )

    k: PositiveInt | Literal["auto"] = "auto"
    clustering: Literal["stable", "random"] = "stable"
    clusterings: Annotated[int, Field(ge=1, le=1000)] = 1
    groups: tuple[int | str, ...] = ()
    random_state: int = 0

    @property
    def draws(self) -> int:
        """One evaluation for each random clustering."""
        return self.clusterings if self.clustering == "random" and not self.groups else 1

    def check(self, n_regions: int) -> None:
        """Refuse more clusters or other labels than there are regions."""
        if self.groups and len(self.groups) != n_regions:
            raise UsageError(
                f"group-lasso.groups has {len(self.groups)} labels, but there are {n_regions} "
                "regions. Give one label for each."
            )
        if self.k != "auto" and self.k > n_regions:
            raise UsageError(f"group-lasso.k is {self.k}. Give at most {n_regions}, the regions.")
        if self.clusterings > self.draws:
            logger.warning("group-lasso.clusterings has no effect unless its clustering is random.")

    def solve(self, correlation: np.ndarray, levels: np.ndarray) -> SparseRows:
        """Cluster the regions, and regress each on the groups of the others."""
        return solve_group_paths(correlation, self.groups_for(correlation), levels)

    def groups_for(self, correlation: np.ndarray) -> np.ndarray:
        """An integer for each region: the given group, or its cluster in this scan."""
        if self.groups:
            return np.unique(np.array(self.groups), return_inverse=True)[1]
        present = np.flatnonzero(correlation.diagonal() > 0)
        distances = 1 - correlation[np.ix_(present, present)]
        k = round(_GROUPS_PER_REGION * len(present)) if self.k == "auto" else self.k
        k = min(k, len(present))
        groups = np.full(len(correlation), -1)
        if self.clustering == "random":
            groups[present] = random_medoids(distances, k, self.random_state)
        else:
            groups[present] = stable_medoids(distances, k)
        return groups
