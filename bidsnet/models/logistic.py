"""L2-regularised logistic regression, with its own search over C.

    min C·Σ_i s_i·log(1 + exp(−y_i·(x_iᵀw + b))) + ½‖w‖²,   s_i the class weight

The solution lies in the span of the training rows, so it is found on their principal axes:
at most as many as there are subjects, and nearly independent, which L-BFGS likes. Few axes
are solved by Newton's method. Of more than two classes, each is fitted against the rest.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from bidsnet import InnerSplit
from bidsnet.models.base import BaseModel, ClassWeight, Grid, Splits, class_weights
from bidsnet.numerics.linalg import principal_scores
from bidsnet.numerics.logistic_newton import MOST_COLUMNS, newton_path
from bidsnet.statistics.scores import Scoring, indicators


@dataclass(eq=False, repr=False)
class Logistic(BaseModel):
    """L2 logistic regression with balanced classes; C is tuned in the fold.

    Parameters
    ----------
    C : float or sequence of float
        The inverse of the penalty's strength. Lower values give a simpler model.
    class_weight : {"balanced", "none"}
        With "balanced", each class counts as much as any other, whatever its size.
    scoring : {"roc_auc", "accuracy"}
        What tuning maximises for classes. In an analysis it follows `tune_by` unless it is set.
    """

    methods_text = "L2-penalised logistic regression (C: {C}; class weights: {class_weight})"
    searches: ClassVar = ("C",)
    linear: ClassVar = True

    C: Grid = (1e-4, 1e-3, 1e-2, 1e-1, 1.0, 10.0, 100.0)
    class_weight: ClassWeight = "balanced"
    scoring: Scoring = "roc_auc"

    def fit(self, X: Any, y: Any, splits: Splits = None) -> Self:
        """Fit on rows × features. `splits` are the (train, test) positions to tune on."""
        X, labels = self._check_data(X, y)
        mean = X.mean(axis=0)
        centred = X - mean
        rotated, squares = principal_scores(centred)
        grid = np.unique(self.C)
        best = 0
        if len(grid) > 1:
            decide = partial(self._decisions, rotated, labels, grid)
            best, *_ = self._search(decide, splits, labels, self.scoring)
            self.best_params_ = {"C": float(grid[best])}
        solution = self._paths(rotated, labels, grid[: best + 1])[-1]
        self.coef_ = (solution[:, :-1] / squares) @ rotated.T @ centred
        self.intercept_ = solution[:, -1] - self.coef_ @ mean
        return self

    def _decide(self, X: np.ndarray) -> np.ndarray:
        return X @ self.coef_.T + self.intercept_

    def _decisions(
        self, X: np.ndarray, y: np.ndarray, grid: np.ndarray, split: InnerSplit
    ) -> np.ndarray:
        """C × test rows × outputs."""
        train, test = split
        if split.design:
            X = split.design.values
        elif X.shape[1] < MOST_COLUMNS:  # Newton's method gains nothing from rotating again
            paths = self._paths(X[train], y[train], grid)
            return (paths[..., :-1] @ X[test].T + paths[..., -1:]).swapaxes(1, 2)
        mean = X[train].mean(axis=0)
        centred = X[train] - mean
        rotated, squares = principal_scores(centred)
        paths = self._paths(rotated, y[train], grid)
        decisions = (paths[..., :-1] / squares) @ rotated.T @ centred @ (X[test] - mean).T
        return (decisions + paths[..., -1:]).swapaxes(1, 2)

    def _paths(self, rotated: np.ndarray, labels: np.ndarray, grid: np.ndarray) -> np.ndarray:
        """C × outputs × (weights, intercept), for ascending C, each started from the last."""
        design = np.column_stack([rotated, np.ones(len(rotated))])
        is_penalised = np.append(np.ones(rotated.shape[1]), 0.0)
        paths = np.empty((len(grid), self.n_outputs_, design.shape[1]))
        for output, members in enumerate(indicators(labels, self.n_outputs_).T.astype(int)):
            margins = design * (2.0 * members[:, None] - 1)
            weight = class_weights(members, self.class_weight)[members]
            if design.shape[1] <= MOST_COLUMNS:
                paths[:, output] = newton_path(margins, weight, grid.astype(float))
                continue
            solution = np.zeros(design.shape[1])
            for i, C in enumerate(grid):
                paths[i, output] = solution = _minimise(margins, weight, is_penalised / C, solution)
        return paths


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
    solution = minimize(objective, start / scale, jac=True, method="L-BFGS-B", options=options)
    return solution.x * scale
