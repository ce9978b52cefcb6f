"""Sparse representation classification.

    min ½‖Dα − x‖² + l1·‖α‖₁

x and the training subjects, which are the columns of D, have unit length. A subject goes to
the class whose part of α leaves the smallest residual.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.preprocessing import normalize

from bidsnet import InnerSplit
from bidsnet.errors import DataError
from bidsnet.models.base import BaseModel, Grid, Splits, calibrated_slope
from bidsnet.numerics.homotopy import MOST_PREDICTORS
from bidsnet.numerics.tableau import solve_large_lasso
from bidsnet.statistics.scores import Scoring


@dataclass(eq=False, repr=False)
class SparseRepresentation(BaseModel):
    """Sparse representation: the class whose training subjects rebuild a subject best.

    Parameters
    ----------
    l1 : float or sequence of float
        The penalty on the rebuilding weights. Higher values use fewer training subjects.
    scoring : {"roc_auc", "accuracy"}
        What tuning maximises for classes. In an analysis it follows `tune_by` unless it is set.
    """

    methods_text = "sparse representation classification (L1 penalty: {l1})"
    searches: ClassVar = ("l1",)
    balances_classes: ClassVar = True

    l1: Grid = (1e-5, 1e-4, 1e-3, 1e-2, 1e-1)
    scoring: Scoring = "roc_auc"

    def fit(self, X: Any, y: Any, splits: Splits = None) -> Self:
        """Fit on rows × features. `splits` are the (train, test) positions to tune on."""
        X, self.labels_ = self._check_data(X, y)
        if len(X) > MOST_PREDICTORS:
            raise DataError(f"src takes at most {MOST_PREDICTORS} subjects. Use another model.")
        self.training_rows_, self.log_odds_per_unit_ = normalize(X), None
        grid = np.unique(self.l1)[::-1]
        self.l1_ = float(grid[0])
        if len(grid) > 1:
            decide = partial(self._held_out, grid)
            best, *held_out = self._search(decide, splits, self.labels_, self.scoring)
            self.l1_, self.log_odds_per_unit_ = float(grid[best]), calibrated_slope(*held_out)
            self.best_params_ = {"l1": self.l1_}
        return self

    def codes(self, X: Any) -> np.ndarray:
        """Return α, the weights that rebuild each row: rows × training subjects."""
        D = self.training_rows_
        return solve_large_lasso(D @ D.T, normalize(X) @ D.T, np.array([self.l1_]))[0]

    def _decide(self, X: np.ndarray) -> np.ndarray:
        grid = np.array([self.l1_])
        return self._decisions(self.training_rows_, self.labels_, normalize(X), grid)[0]

    def _held_out(self, grid: np.ndarray, split: InnerSplit) -> np.ndarray:
        X = normalize(split.design.values) if split.design else self.training_rows_
        return self._decisions(X[split.train], self.labels_[split.train], X[split.test], grid)

    def _decisions(
        self, D: np.ndarray, labels: np.ndarray, X: np.ndarray, grid: np.ndarray
    ) -> np.ndarray:
        """Descending l1 × rows × outputs: by how much a class's residual is the smaller."""
        gram, products = D @ D.T, X @ D.T
        codes = solve_large_lasso(gram, products, grid[::-1])[::-1]
        residuals = np.empty((*codes.shape[:2], len(self.classes_)))
        for label in range(len(self.classes_)):
            members = labels == label
            part = codes[..., members]
            rebuilt = part @ gram[np.ix_(members, members)]
            change = np.sum(part * (rebuilt - 2 * products[:, members]), axis=-1)
            residuals[..., label] = np.sqrt(np.maximum(np.sum(X * X, axis=1) + change, 0))
        return -residuals if self.n_outputs_ > 1 else residuals[..., :1] - residuals[..., 1:]
