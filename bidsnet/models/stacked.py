"""A ridge model of each view, and a weighted sum of their decisions.

Each view gets its own penalty, so a few clinical columns are not drowned by thousands of edges.
The weights are the non-negative least-squares fit of the target on the views' inner held-out
decisions. A view of noise therefore gets a weight near zero.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from scipy.optimize import nnls

from bidsnet import Design, InnerSplit
from bidsnet.models.base import Splits, inner_splits
from bidsnet.models.ridge import Ridge, RidgeOnKernel, Solution, code_targets
from bidsnet.models.ridge_systems import KernelSystem, product
from bidsnet.statistics.scores import tuning_score

_HIGHEST_WEIGHT = 5.0


@dataclass(eq=False, repr=False)
class StackedRidge(Ridge):
    """Ridge on each view, summed with weights that are learnt in the fold.

    Parameters
    ----------
    alpha : float, sequence of float or "relative"
        The penalty, which is tuned for each view. "relative" tries multiples of the mean diagonal
        of that view's centred kernel.
    scoring : {"roc_auc", "accuracy"}
        What tuning maximises for classes. In an analysis it follows `tune_by` unless it is set.
    target_type : {"auto", "classes", "continuous"}
        With "auto", numbers are continuous if they have fractions or over 10 values.
    """

    methods_text = (
        "a ridge regression on each view (penalty: {alpha}), whose outputs were summed with "
        "non-negative weights, fitted by least squares on their inner held-out predictions"
    )
    takes_views: ClassVar = True

    def fit(self, X: Any, y: Any, splits: Splits = None, blocks: Any = None) -> Self:
        """Fit on rows × features. `blocks` has each column's view; without it there is one."""
        X, labels = self._check_data(X, y)
        self.blocks_ = np.zeros(X.shape[1], int) if blocks is None else np.array(blocks)
        splits, views = inner_splits(splits, labels), np.unique(self.blocks_)
        self.view_coef_ = np.zeros((self.n_outputs_, X.shape[1]))
        solutions, intercepts = [], []
        for view in views:
            values = _columns_of(X, self.blocks_, view)
            solved = self._solve(self._system(values, None), labels[None], _of_view(splits, view))
            solutions.append(Solution(*(field[0] for field in solved)))
            coef, intercept = self._linear(values, solutions[-1].duals, solutions[-1].intercepts)
            self.view_coef_[:, self.blocks_ == view] = coef
            intercepts.append(intercept)

        self._held = np.array([solution.held_out for solution in solutions])
        self._truth, self._intercepts = solutions[0].truth, np.array(intercepts)
        self.weights_, offset = self._stack(self._held, self._truth)
        self.coef_ = self.view_coef_ * self.weights_[np.searchsorted(views, self.blocks_)]
        self.intercept_ = self.weights_ @ self._intercepts + offset
        stacked = np.tensordot(self.weights_, self._held, 1) + offset
        self.best_score_ = float(tuning_score(self.scoring, self._truth, stacked))
        if len(solutions[0].inner_scores) > 1:
            alphas = (float(f"{solution.alphas:.6g}") for solution in solutions)
            self.best_params_ = {f"alpha_{n}": alpha for n, alpha in enumerate(alphas, 1)}
        if not self.regresses:
            self._calibrate(solutions[0]._replace(held_out=stacked))
        return self

    def decide_for_labellings(
        self, X: np.ndarray, labels: np.ndarray, new: np.ndarray, splits: Splits, blocks: Any = None
    ) -> np.ndarray:
        """The decisions for `new` had this fitted model been given each row of `labels`."""
        splits, held, decisions = inner_splits(splits, labels[0]), [], []
        for view in np.unique(self.blocks_):
            values, of_new = (_columns_of(rows, self.blocks_, view) for rows in (X, new))
            kernel, across = self._kernels(values, None, of_new)
            solution = self._solve(KernelSystem(kernel), labels, _of_view(splits, view))
            held.append(solution.held_out)
            decisions.append(product(across, solution.duals) + solution.intercepts[:, None])
        by_labelling = zip(np.stack(held, 1), solution.truth, np.stack(decisions, 1), strict=True)
        return np.array([self._combine(*of_labelling) for of_labelling in by_labelling])

    def on_kernel(self) -> "_StackedOnKernel":
        """Return the same model, to be fitted on each view's inner products."""
        return _StackedOnKernel(self.alpha, self.scoring, self.target_type)

    def view_shares(self) -> np.ndarray:
        """Return each view's weight times the spread of its decisions, as shares of their sum."""
        spreads = self.weights_ * np.sqrt(self._held.var(axis=1).sum(axis=1))
        return spreads / (spreads.sum() or 1)

    def decisions_of_views(self, X: np.ndarray, views: Sequence[int]) -> np.ndarray:
        """Return the decisions that it would give had it been fitted on these views alone."""
        numbers, views = np.unique(self.blocks_), list(views)
        columns = (self.blocks_ == numbers[view] for view in views)
        decisions = np.array([X[:, of_view] @ self.view_coef_[:, of_view].T for of_view in columns])
        decisions += self._intercepts[views, None]
        return self._combine(self._held[views], self._truth, decisions)

    def _combine(self, held: np.ndarray, truth: np.ndarray, decisions: np.ndarray) -> np.ndarray:
        weights, offset = self._stack(held, truth)
        return np.tensordot(weights, decisions, 1) + offset

    def _stack(self, held: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, float]:
        """Weigh the views' held-out decisions, views × rows × outputs. Also return an offset."""
        weights = np.zeros(len(held))
        if len(held) > 1:
            centred = (held - held.mean(axis=1, keepdims=True)).reshape(len(held), -1).T
            lengths = np.linalg.norm(centred, axis=0).clip(min=1e-300)
            targets = code_targets(truth[None], self.n_outputs_)[0].ravel()
            weights = nnls(centred / lengths, targets)[0] / lengths
            # A weight far past 1 would blow up a view that its own penalty has found to be noise.
            weights = np.minimum(weights, _HIGHEST_WEIGHT)
        if not weights.any():  # nothing tells the views apart
            weights[:] = 1 / len(held)
        # For classes, each view's threshold is at zero already, and so is that of any sum.
        return weights, (1 - weights.sum()) * truth.mean() if self.regresses else 0.0


@dataclass(eq=False, repr=False)
class _StackedOnKernel(RidgeOnKernel, StackedRidge):
    """`StackedRidge`, where X holds each view's inner products with the training rows in turn."""


def _columns_of(X: np.ndarray, blocks: np.ndarray, view: int) -> np.ndarray:
    is_kept = blocks == view
    return X if is_kept.all() else X.compress(is_kept, axis=1)


def _of_view(splits: Sequence[InnerSplit], view: int) -> list[InnerSplit]:
    """The same splits, whose refitted features are those of one view."""

    def refit(split: InnerSplit, train: np.ndarray) -> Design:
        assert split.design
        values = _columns_of(*split.design, view)
        return Design(values, np.zeros(values.shape[1], int))

    return [
        replace(split, refit=partial(refit, split)) if split.refit else split for split in splits
    ]
