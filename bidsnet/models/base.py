"""What the built-in classifiers share."""

from collections.abc import Callable, Iterable
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import StratifiedKFold
from sklearn.utils.validation import check_is_fitted, validate_data

from bidsnet.contracts import InnerSplit
from bidsnet.errors import DataError
from bidsnet.statistics.scores import Scoring, first_best, mean_over_splits, tuning_score

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Grid = Positive | tuple[Positive, ...]
ClassWeight = Literal["balanced", "none"]
Splits = Iterable[Any] | None


class TwoClassModel(ClassifierMixin, BaseEstimator):
    """A classifier whose decision value is positive for the second of its `classes_`."""

    def decision_function(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "classes_")
        return self._decide(validate_data(self, X, dtype=np.float64, reset=False))

    def predict(self, X: Any) -> np.ndarray:
        is_positive = self.decision_function(X) > 0
        return self.classes_[is_positive.astype(int)]

    def _decide(self, X: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _encoded(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        """Checked features, and the labels as 0 and 1."""
        X, y = validate_data(self, X, y, dtype=np.float64)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) != 2:
            raise DataError(f"{type(self).__name__} needs two classes; y has {len(self.classes_)}.")
        return X, labels

    def _search(
        self,
        decide: Callable[[InnerSplit], np.ndarray],
        splits: Splits,
        labels: np.ndarray,
        scoring: Scoring,
    ) -> int:
        """Score each candidate on the inner splits, and return the flat position of the best.

        `decide` gives a split's decision values, as candidates (on any axes) × test rows.
        """
        scores = []
        for split in inner_splits(splits, labels):
            decisions = decide(split)
            scores.append(tuning_score(scoring, labels[split.test], decisions, decisions > 0))
        self.inner_scores_ = mean_over_splits(np.array(scores))
        best = first_best(self.inner_scores_)
        self.best_score_ = self.inner_scores_.flat[best]
        return best


class LogOddsModel(TwoClassModel):
    """One whose decision value is the log odds of the positive class."""

    def predict_proba(self, X: Any) -> np.ndarray:
        positive = expit(self.decision_function(X))
        return np.column_stack([1 - positive, positive])


def inner_splits(splits: Splits, labels: np.ndarray) -> list[InnerSplit]:
    """The given splits or, outside an evaluation, scikit-learn's default five."""
    if splits is None:
        smallest = np.bincount(labels).min()
        if smallest < 2:
            raise DataError("Tuning needs two subjects of each class. Give single values instead.")
        splits = StratifiedKFold(min(5, smallest)).split(labels, labels)
    return [s if isinstance(s, InnerSplit) else InnerSplit(s[0], s[1]) for s in splits]


def class_weights(labels: np.ndarray, class_weight: ClassWeight) -> np.ndarray:
    """The weight of class 0 and of class 1."""
    return len(labels) / (2 * np.bincount(labels)) if class_weight == "balanced" else np.ones(2)
