"""A search over a model's parameters, for a model that has none of its own."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from bidsnet.models.base import Splits, inner_splits
from bidsnet.statistics.candidates import list_candidates
from bidsnet.statistics.scores import scores_of
from bidsnet.statistics.search import Search


def _delegates(method: str) -> Any:
    return available_if(
        lambda tuned: hasattr(getattr(tuned, "best_estimator_", tuned.estimator), method)
    )


@dataclass(eq=False, repr=False)
class TunedModel(MetaEstimatorMixin, BaseEstimator):
    """Fits `estimator` with each combination of `options`, and keeps the best by AUC or error."""

    estimator: Any
    options: dict[str, list[Any]]

    def fit(self, X: Any, y: Any, splits: Splits = None) -> Self:
        """Fit on rows × features. `splits` are the (train, test) positions to tune on."""
        X, y, candidates = np.asarray(X), np.asarray(y), list_candidates(self.options)
        first = self._fit(candidates[0], X, y)  # which settles whether y holds classes
        has_classes = hasattr(first, "classes_")
        labels = np.searchsorted(first.classes_, y) if has_classes else y.astype(float)
        splits = inner_splits(splits, labels)
        decisions = [
            np.array([scores_of(self._fit(c, X[train], y[train]), X[test]) for c in candidates])
            for train, test in splits
        ]
        search = Search.of("roc_auc", [labels[split.test] for split in splits], decisions)
        self.inner_scores_, self.best_score_ = search.scores, search.scores[search.best]
        self.best_params_ = candidates[search.best]
        self.best_estimator_ = self._fit(self.best_params_, X, y)
        if has_classes:
            self.classes_ = first.classes_
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return the best model's predictions."""
        check_is_fitted(self)
        return self.best_estimator_.predict(X)

    @_delegates("decision_function")
    def decision_function(self, X: Any) -> np.ndarray:
        """Return the best model's scores."""
        return self.best_estimator_.decision_function(X)

    @_delegates("predict_proba")
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the best model's probabilities."""
        return self.best_estimator_.predict_proba(X)

    def score(self, X: Any, y: Any) -> float:
        """Return the best model's accuracy or R²."""
        return self.best_estimator_.score(X, y)

    def __sklearn_tags__(self) -> Any:
        return get_tags(getattr(self, "best_estimator_", self.estimator))

    def _fit(self, parameters: dict[str, Any], X: np.ndarray, y: np.ndarray) -> Any:
        return clone(self.estimator).set_params(**parameters).fit(X, y)
