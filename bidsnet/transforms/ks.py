"""Feature selection by the Kolmogorov-Smirnov test."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field, PositiveInt

from bidsnet.statistics.ks import ks_test
from bidsnet.transforms.selector import Selector


@dataclass(eq=False, repr=False)
class KolmogorovSmirnov(Selector):
    """Keep features whose distributions differ between classes, at false-discovery rate q.

    Parameters
    ----------
    q : float
        The false-discovery rate at which a feature is kept.
    fallback : int
        How many of the features with the smallest p to keep if none passes.
    """

    methods_text = (
        "selection by exact Kolmogorov-Smirnov tests (false-discovery rate: {q}; if none "
        "survived, the {fallback} with the smallest p)"
    )
    regularises: ClassVar = {"q": "low", "fallback": "low"}

    q: Annotated[float, Field(gt=0, le=1)] = 0.05
    fallback: PositiveInt = 15

    def fit(self, X: Any, y: Any) -> Self:
        """Test each feature. Past two classes, test each against the rest, with Bonferroni."""
        X, labels = self._check_data(X, y)
        tested = [1] if labels.max() == 1 else range(labels.max() + 1)
        members = [labels == label for label in tested]
        statistics, pvalues = np.stack([ks_test(X, is_member) for is_member in members], axis=1)
        self.statistics_ = statistics.max(axis=0)
        self.pvalues_ = np.minimum(len(members) * pvalues.min(axis=0), 1)
        rank = partial(rank_by_evidence, X, members[-1], pvalues.min(axis=0))
        self._keep_discoveries(self.pvalues_, self.q, self.fallback, rank)
        return self


def rank_by_evidence(X: np.ndarray, is_positive: np.ndarray, pvalues: np.ndarray) -> np.ndarray:
    """Rank the columns by ascending p, and ties by descending standardised mean difference."""
    first, second = X[is_positive], X[~is_positive]
    spread = np.sqrt(len(first) * first.var(axis=0) + len(second) * second.var(axis=0))
    difference = np.abs(first.mean(axis=0) - second.mean(axis=0)) / np.maximum(spread, 1e-300)
    difference[np.ptp(X, axis=0) == 0] = 0
    # Equal p-values reached by different sums differ in their last bits.
    evidence = np.round(np.log(np.maximum(pvalues, 1e-300)), 9)
    return np.lexsort((-difference, evidence))
