"""Ridge and kernel ridge, for classes and for continuous targets.

    min ‖y − f(x) − b‖² + alpha·‖f‖²

A class is coded as 1/share for its members and −1/(1 − share) for the others, which gives the
direction of a regularised discriminant. Its threshold lies between the held-out means of the
inner splits. Nothing that is factorised depends on the labels, so one factorisation for each
training set and alpha serves every permutation.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from bidsnet import InnerSplit
from bidsnet.models.base import BaseModel, Grid, Splits, calibrated_slope, inner_splits
from bidsnet.models.kernels import Kernel, block_distances, median_gammas
from bidsnet.models.ridge_systems import (
    FeatureSystem,
    IteratedSystem,
    KernelSystem,
    NarrowSystem,
    product,
)
from bidsnet.numerics.linalg import FLOATS, MANY_ROWS
from bidsnet.statistics.scores import (
    Scoring,
    class_midpoints,
    indicators,
    is_continuous,
)
from bidsnet.statistics.search import Search
from bidsnet.statistics.target_types import TargetType

# Multiples of the centred kernel's mean diagonal, the most regularised first.
_RELATIVE_FOR_CLASSES = np.array([3.0, 1.0, 0.3, 0.1, 0.03])
_RELATIVE_FOR_SCALES = np.array([30.0, 10.0, *_RELATIVE_FOR_CLASSES, 0.01, 1e-3, 1e-4])
System = KernelSystem | FeatureSystem


class Solution(NamedTuple):
    """The fitted weights and their tuning. Each field has a first axis of labellings."""

    duals: np.ndarray
    intercepts: np.ndarray
    alphas: np.ndarray
    inner_scores: np.ndarray
    held_out: np.ndarray
    truth: np.ndarray


@dataclass(eq=False, repr=False)
class _Ridge(BaseModel):
    regression: ClassVar = True
    searches: ClassVar = ("alpha",)
    balances_classes: ClassVar = True
    value_words: ClassVar = {"alpha": {"relative": "tuned, relative to the kernel's variance"}}

    alpha: Grid | Literal["relative"] = "relative"
    scoring: Scoring = "roc_auc"
    target_type: TargetType = "auto"

    def decide_for_labellings(
        self, X: np.ndarray, labels: np.ndarray, new: np.ndarray, splits: Splits, blocks: Any = None
    ) -> np.ndarray:
        """The decisions for `new` had this fitted model been given each row of `labels`."""
        kernel, across = self._kernels(X, blocks, new)
        solution = self._solve(KernelSystem(kernel), labels, inner_splits(splits, labels[0]))
        return product(across, solution.duals) + solution.intercepts[:, None]

    def _kernels(self, X: np.ndarray, blocks: Any, *others: np.ndarray) -> list[np.ndarray]:
        """The kernel of X with itself, and of each of `others` with X."""
        raise NotImplementedError

    def _system(self, X: np.ndarray, blocks: Any) -> System:
        return KernelSystem(self._kernels(X, blocks)[0])

    def _fit(self, X: Any, y: Any, splits: Splits, blocks: Any) -> tuple[np.ndarray, np.ndarray]:
        """Returns the checked features and their dual weights."""
        X, labels = self._check_data(X, y)
        system = self._system(X, blocks)
        solutions = self._solve(system, labels[None], inner_splits(splits, labels))
        solution = Solution(*(field[0] for field in solutions))
        self.intercept_, self.inner_scores_ = solution.intercepts, solution.inner_scores
        self.best_score_ = self.inner_scores_.max()
        if len(self.inner_scores_) > 1:
            self.best_params_ = {"alpha": float(f"{solution.alphas:.6g}")}
        if not self.regresses:
            self._calibrate(solution)
        return X, solution.duals

    def _calibrate(self, solution: Solution) -> None:
        self.log_odds_per_unit_ = calibrated_slope(solution.held_out, solution.truth)

    def _solve(self, system: System, labels: np.ndarray, splits: list[InnerSplit]) -> Solution:
        paths = [self._held_out(system, labels, split) for split in splits]
        truths = [labels[:, split.test] for split in splits]
        search = Search.of(self.scoring, truths, paths)
        best = search.best
        if isinstance(self.alpha, str) and not self.regresses:
            best = search.is_near_best.argmax(axis=0)
        held_out = np.concatenate([path[best, np.arange(len(best))] for path in paths], axis=1)
        truth = np.hstack(truths)

        alphas = self._alphas(system)[best]
        targets, means = code_targets(labels, self.n_outputs_)
        duals, offsets = system.weights(targets, alphas)
        intercepts = means[:, 0] - offsets
        if not self.regresses:
            thresholds = class_midpoints(held_out, indicators(truth, self.n_outputs_))
            intercepts, held_out = intercepts - thresholds, held_out - thresholds[:, None]
        return Solution(duals, intercepts, alphas, search.scores.T, held_out, truth)

    def _held_out(self, system: System, labels: np.ndarray, split: InnerSplit) -> np.ndarray:
        system = self._system(*split.design) if split.design else system
        targets, means = code_targets(labels[:, split.train], self.n_outputs_)
        return means + system.paths(split.train, split.test, targets, self._alphas(system))

    def _alphas(self, system: System) -> np.ndarray:
        if not isinstance(self.alpha, str):
            return np.unique(self.alpha)[::-1]
        return system.spread * (_RELATIVE_FOR_SCALES if self.regresses else _RELATIVE_FOR_CLASSES)


@dataclass(eq=False, repr=False)
class Ridge(_Ridge):
    """Linear ridge, for classes or a continuous target; alpha is tuned in the fold.

    Parameters
    ----------
    alpha : float, sequence of float or "relative"
        The penalty. "relative" tunes it over multiples of the centred kernel's mean diagonal, so
        that the features' scale does not matter.
    scoring : {"roc_auc", "accuracy"}
        What tuning maximises for classes. In an analysis it follows `tune_by` unless it is set.
    target_type : {"auto", "classes", "continuous"}
        With "auto", numbers are continuous if they have fractions or over 10 values.
    """

    methods_text = "ridge regression (penalty: {alpha})"
    linear: ClassVar = True
    square_matrices: ClassVar = (5, MANY_ROWS)
    _precisions: ClassVar = FLOATS

    def fit(self, X: Any, y: Any, splits: Splits = None) -> Self:
        """Fit on rows × features. `splits` are the (train, test) positions to tune on."""
        X, duals = self._fit(X, y, splits, None)
        self.coef_, self.intercept_ = self._linear(X, duals, self.intercept_)
        return self

    def on_kernel(self) -> "RidgeOnKernel":
        """Return the same model, to be fitted on the rows' inner products."""
        return RidgeOnKernel(self.alpha, self.scoring, self.target_type)

    def _linear(self, X: np.ndarray, duals: np.ndarray, intercept: Any) -> tuple[Any, Any]:
        """The weights of the columns of X, and their intercept."""
        coef = duals.T.astype(X.dtype) @ X  # the duals sum to zero, which centres X
        return coef, intercept - coef @ X.mean(axis=0)

    def _system(self, X: np.ndarray, blocks: Any) -> System:
        if len(X) > MANY_ROWS:
            return FeatureSystem(X)
        if 0 < 2 * X.shape[1] < len(X):
            return NarrowSystem(self._kernels(X, blocks)[0], X)
        return super()._system(X, blocks)

    def _kernels(self, X: np.ndarray, blocks: Any, *others: np.ndarray) -> list[np.ndarray]:
        mean = X.mean(axis=0)
        centred = X - mean
        products = [centred @ centred.T, *((rows - mean) @ centred.T for rows in others)]
        return [kernel.astype(np.float64, copy=False) for kernel in products]

    def _decide(self, X: np.ndarray) -> np.ndarray:
        return X @ self.coef_.T + self.intercept_


@dataclass(eq=False, repr=False)
class RidgeOnKernel(Ridge):
    """`Ridge`, where X holds each row's inner products with the training rows."""

    def _linear(self, X: np.ndarray, duals: np.ndarray, intercept: Any) -> tuple[Any, Any]:
        return duals.T, intercept

    def _calibrate(self, solution: Solution) -> None:
        self.log_odds_per_unit_ = None  # it is never saved, so nobody asks it for probabilities

    def _system(self, X: np.ndarray, blocks: Any) -> System:
        return IteratedSystem(np.ascontiguousarray(X))

    def _kernels(self, X: np.ndarray, blocks: Any, *others: np.ndarray) -> list[np.ndarray]:
        return [kernel.astype(np.float64, copy=False) for kernel in (X, *others)]


@dataclass(eq=False, repr=False)
class KernelRidge(_Ridge):
    """Ridge on the mean of a Gaussian kernel for each view; alpha is tuned in the fold.

    Parameters
    ----------
    alpha : float, sequence of float or "relative"
        The penalty. "relative" tunes it over multiples of the centred kernel's mean diagonal, so
        that the features' scale does not matter.
    scoring : {"roc_auc", "accuracy"}
        What tuning maximises for classes. In an analysis it follows `tune_by` unless it is set.
    target_type : {"auto", "classes", "continuous"}
        With "auto", numbers are continuous if they have fractions or over 10 values.
    """

    methods_text = (
        "kernel ridge regression on Gaussian kernels at the median distance (penalty: {alpha})"
    )
    takes_views: ClassVar = True
    saved_types: ClassVar = (Kernel,)

    def fit(self, X: Any, y: Any, splits: Splits = None, blocks: Any = None) -> Self:
        """Fit on rows × features. `blocks` has each column's view; without it there is one."""
        self.blocks_ = None if blocks is None else np.array(blocks)
        rows, self.dual_coef_ = self._fit(X, y, splits, self.blocks_)
        self.training_rows_ = rows
        self.kernel_ = _mean_kernel(block_distances(rows, rows, self.blocks_))
        return self

    def _kernels(self, X: np.ndarray, blocks: Any, *others: np.ndarray) -> list[np.ndarray]:
        distances = [block_distances(rows, X, blocks) for rows in (X, *others)]
        return list(map(_mean_kernel(distances[0]).of, distances))

    def _decide(self, X: np.ndarray) -> np.ndarray:
        distances = block_distances(X, self.training_rows_, self.blocks_)
        return self.kernel_.of(distances) @ self.dual_coef_ + self.intercept_


def _mean_kernel(distances: list[np.ndarray]) -> Kernel:
    return Kernel((1 / len(distances),) * len(distances), median_gammas(distances))


def code_targets(labels: np.ndarray, n_outputs: int) -> tuple[np.ndarray, np.ndarray]:
    """Centred targets, labellings × rows × outputs, and the means that were taken off."""
    if is_continuous(labels):
        means = labels.mean(axis=1)[:, None, None]
        return labels[..., None] - means, means
    members = indicators(labels, n_outputs)
    shares = members.mean(axis=1, keepdims=True)
    return (members - shares) / np.maximum(shares * (1 - shares), 1e-12), 0 * shares
