"""L2-regularised logistic regression, with its own search over C.

    min C·Σ_i s_i·log(1 + exp(−y_i·(x_iᵀw + b))) + ½‖w‖²,   s_i the class weight

The solution lies in the span of the training rows, so it is found on their principal axes:
at most as many as there are subjects, and nearly independent, which L-BFGS likes.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from bidsnet.contracts import InnerSplit
from bidsnet.linalg import principal_scores
from bidsnet.models.base import ClassWeight, Grid, LogOddsModel, Splits, class_weights
from bidsnet.statistics.scores import Scoring


@dataclass(eq=False, repr=False)
class Logistic(LogOddsModel):
    """L2 logistic regression with balanced classes; C is tuned in the fold."""

    searches: ClassVar = ("C",)

    C: Grid = (1e-4, 1e-3, 1e-2, 1e-1, 1.0, 10.0, 100.0)
    class_weight: ClassWeight = "balanced"
    scoring: Scoring = "roc_auc"

    def fit(self, X: Any, y: Any, splits: Splits = None) -> Self:
        X, labels = self._encoded(X, y)
        mean = X.mean(axis=0)
        centred = X - mean
        rotated, squares = principal_scores(centred)
        grid = np.unique(self.C)
        best = 0
        if len(grid) > 1:
            decide = partial(self._decisions, rotated, labels, grid)
            best = self._search(decide, splits, labels, self.scoring)
            self.best_params_ = {"C": float(grid[best])}
        weights, intercepts = self._path(rotated, labels, grid[: best + 1])
        self.coef_ = (centred.T @ (rotated @ (weights[-1] / squares)))[None]
        self.intercept_ = intercepts[-1] - self.coef_ @ mean
        return self

    def _decide(self, X: np.ndarray) -> np.ndarray:
        return X @ self.coef_[0] + self.intercept_[0]

    def _decisions(
        self, X: np.ndarray, y: np.ndarray, grid: np.ndarray, split: InnerSplit
    ) -> np.ndarray:
        """Each C's decision values for the test rows."""
        train, test = split
        if split.design:
            X = split.design.values
        mean = X[train].mean(axis=0)
        centred = X[train] - mean
        rotated, squares = principal_scores(centred)
        weights, intercepts = self._path(rotated, y[train], grid)
        return (weights / squares) @ rotated.T @ centred @ (X[test] - mean).T + intercepts[:, None]

    def _path(
        self, rotated: np.ndarray, labels: np.ndarray, grid: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Weights and intercepts for ascending values of C, each started from the last."""
        signs = 2.0 * labels - 1
        margins = np.column_stack([rotated, np.ones(len(rotated))]) * signs[:, None]
        is_penalised = np.append(np.ones(rotated.shape[1]), 0.0)
        weight = class_weights(labels, self.class_weight)[labels]
        solution = np.zeros(margins.shape[1])
        path = []
        for C in grid:
            solution = _minimise(margins, weight, is_penalised / C, solution)
            path.append(solution)
        return np.array(path)[:, :-1], np.array(path)[:, -1]


def _minimise(
    margins: np.ndarray, weight: np.ndarray, ridge: np.ndarray, start: np.ndarray
) -> np.ndarray:
    chance = expit(margins @ start)
    curvature = (weight * np.maximum(chance * (1 - chance), 1e-6)) @ margins**2
    scale = 1 / np.sqrt(curvature + ridge)

    def objective(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        w = scaled * scale
        margin = margins @ w
        loss = weight @ np.logaddexp(0, -margin) + ridge @ w**2 / 2
        return loss, (ridge * w - (weight * expit(-margin)) @ margins) * scale

    options = {"gtol": 1e-7, "ftol": 1e-15}
    return (
        minimize(objective, start / scale, jac=True, method="L-BFGS-B", options=options).x * scale
    )
