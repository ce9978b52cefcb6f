"""The one parameter search: score each candidate on the inner splits, and pick one.

A model that tunes itself differs only in how it gets its candidates' decisions, since it can
often share most of the work between them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from bidsnet.statistics.scores import Scoring, first_best, mean_over_splits, near_best, tuning_score


@dataclass(frozen=True, eq=False)
class Search:
    """The inner scores of some candidates, which are listed with the most regularised first.

    Attributes
    ----------
    by_split : ndarray of shape (splits, candidates, ...)
        Higher is better. Further axes hold separate searches, such as one for each permutation.
    """

    by_split: np.ndarray

    @classmethod
    def of(
        cls, scoring: Scoring, truths: Sequence[np.ndarray], decisions: Sequence[np.ndarray]
    ) -> Self:
        """Score each split's decisions, candidates × ... × rows × outputs, against its labels."""
        pairs = zip(truths, decisions, strict=True)
        return cls(np.array([tuning_score(scoring, truth, decided) for truth, decided in pairs]))

    @cached_property
    def scores(self) -> np.ndarray:
        """Each candidate's mean over the splits."""
        return mean_over_splits(self.by_split)

    @property
    def best(self) -> Any:
        """The position of the first candidate with the highest score."""
        return first_best(self.scores, axis=0)

    @property
    def is_near_best(self) -> np.ndarray:
        """For each candidate, whether it is within one standard error of the best."""
        return near_best(self.by_split)
