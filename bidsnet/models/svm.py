"""The support-vector machine with a Gaussian kernel, and its search over C and gamma."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import numpy as np

from bidsnet.contracts import InnerSplit
from bidsnet.linalg import squared_distances, typical_squared_distance
from bidsnet.models.base import (
    ClassWeight,
    Grid,
    Splits,
    TwoClassModel,
    class_weights,
    inner_splits,
)
from bidsnet.models.libsvm import solve_duals
from bidsnet.statistics.scores import Scoring, first_best, mean_over_splits, tuning_score

_AROUND_MEDIAN = np.array([0.25, 0.5, 1.0, 2.0, 4.0])


@dataclass(eq=False, repr=False)
class RadialSVM(TwoClassModel):
    """SVM with a Gaussian kernel; C and gamma are tuned in the fold."""

    searches: ClassVar = ("C", "gamma")

    C: Grid = (0.25, 1.0, 4.0, 16.0, 64.0)
    gamma: Grid | Literal["median"] = "median"
    class_weight: ClassWeight = "balanced"
    scoring: Scoring = "roc_auc"

    def fit(self, X: Any, y: Any, splits: Splits = None) -> Self:
        X, labels = self._encoded(X, y)
        distances = squared_distances(X, X)
        Cs, gammas = np.unique(self.C), self._gammas(distances)
        best_C = best_gamma = 0
        if len(Cs) * len(gammas) > 1:
            scores = []
            for split in inner_splits(splits, labels):
                inner, inner_gammas = distances, gammas
                if split.design:
                    inner = squared_distances(split.design.values, split.design.values)
                    inner_gammas = self._gammas(inner)
                decisions = self._decisions(inner, labels, split, Cs, inner_gammas)
                scores.append(
                    tuning_score(self.scoring, labels[split.test], decisions, decisions > 0)
                )
            self.inner_scores_ = mean_over_splits(np.array(scores))
            best_C, best_gamma = divmod(first_best(self.inner_scores_), len(gammas))
            self.best_score_ = self.inner_scores_[best_C, best_gamma]
            self.best_params_ = {"C": float(Cs[best_C]), "gamma": float(gammas[best_gamma])}

        self.gamma_ = gammas[best_gamma]
        weights = class_weights(labels, self.class_weight)
        kernel = np.exp(-self.gamma_ * distances)
        (duals,), (self.intercept_,) = solve_duals(kernel, labels, Cs[[best_C]], weights)
        self.support_vectors_, self.dual_coef_ = X[duals != 0], duals[duals != 0]
        return self

    def _decide(self, X: np.ndarray) -> np.ndarray:
        kernel = np.exp(-self.gamma_ * squared_distances(X, self.support_vectors_))
        return kernel @ self.dual_coef_ + self.intercept_

    def _gammas(self, distances: np.ndarray) -> np.ndarray:
        if isinstance(self.gamma, str):
            return _AROUND_MEDIAN / typical_squared_distance(distances)
        return np.unique(self.gamma)

    def _decisions(
        self,
        distances: np.ndarray,
        labels: np.ndarray,
        split: InnerSplit,
        Cs: np.ndarray,
        gammas: np.ndarray,
    ) -> np.ndarray:
        """C × gamma × test rows."""
        train, test = split
        within, across = distances[np.ix_(train, train)], distances[np.ix_(train, test)]
        weights = class_weights(labels[train], self.class_weight)
        decisions = np.empty((len(Cs), len(gammas), len(test)))
        for i, gamma in enumerate(gammas):
            duals, intercepts = solve_duals(np.exp(-gamma * within), labels[train], Cs, weights)
            decisions[:, i] = duals @ np.exp(-gamma * across) + intercepts[:, None]
        return decisions
