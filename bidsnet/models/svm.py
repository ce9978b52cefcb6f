"""Support-vector machines, and their search over C and the kernel.

Of more than two classes, each is fitted against the rest.
"""

import itertools
import math
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Literal, Self

import numpy as np

from bidsnet import InnerSplit
from bidsnet.models.base import BaseModel, ClassWeight, Grid, Splits, calibrated_slope
from bidsnet.models.kernels import Kernel, block_distances, median_gammas
from bidsnet.models.libsvm import search_solver, solve_duals
from bidsnet.numerics.linalg import typical_squared_distance
from bidsnet.statistics.scores import Scoring, class_midpoints, classes_of, indicators
from bidsnet.statistics.target_types import TargetType

_AROUND_MEDIAN = np.array([0.25, 0.5, 1.0, 2.0, 4.0])
_MOST_MIXTURES = 40
_UNEQUAL_SIZES, _UNEQUAL_RECALLS = 1.2, 0.2


@dataclass(eq=False, repr=False)
class _SVM(BaseModel):
    version: ClassVar = 2
    regression: ClassVar = True
    saved_types: ClassVar = (Kernel,)

    C: Grid = (0.25, 1.0, 4.0, 16.0, 64.0)
    class_weight: ClassWeight = "balanced"
    scoring: Scoring = "roc_auc"
    target_type: TargetType = "auto"

    def fit(self, X: Any, y: Any, splits: Splits = None) -> Self:
        """Fit on rows × features. `splits` are the (train, test) positions to tune on."""
        return self._fit(*self._check_data(X, y), splits, None)

    def _pairs(self, A: np.ndarray, B: np.ndarray, blocks: Any) -> list[np.ndarray]:
        """What the kernels are functions of."""
        return block_distances(A, B, None)

    def _kernels(self, pairs: list[np.ndarray]) -> list[Kernel]:
        """The candidates, in the order in which they win ties."""
        raise NotImplementedError

    def _describe(self, kernel: Kernel) -> dict[str, Any]:
        return {}

    def _fit(self, X: np.ndarray, labels: np.ndarray, splits: Splits, blocks: Any) -> Self:
        self.blocks_, self.log_odds_per_unit_ = blocks, None
        pairs = self._pairs(X, X, blocks)
        Cs, kernels = np.unique(self.C), self._kernels(pairs)
        best_C = best_kernel = 0
        offsets = np.zeros(self.n_outputs_)
        balances = not self.regresses and self.class_weight == "balanced"
        if len(Cs) * len(kernels) > 1 or (balances and splits is not None):
            decide = partial(self._decisions, pairs, labels, Cs, kernels)
            best, held_out, truth = self._search(decide, splits, labels, self.scoring)
            self.inner_scores_ = self.inner_scores_.reshape(len(Cs), len(kernels))
            best_C, best_kernel = divmod(best, len(kernels))
            if len(Cs) * len(kernels) > 1:
                self.best_params_ = {"C": float(Cs[best_C])} | self._describe(kernels[best_kernel])
            if balances:
                if splits is not None:  # without them, it is scikit-learn's SVC
                    offsets = _balancing_offsets(held_out, truth, np.bincount(labels))
                self.log_odds_per_unit_ = calibrated_slope(held_out - offsets, truth)

        self.kernel_ = kernels[best_kernel]
        (duals,), ((intercept,),) = solve_duals(
            self.kernel_.of(pairs), labels, self.n_outputs_, Cs[[best_C]], self.class_weight
        )
        self.intercept_ = intercept - offsets
        self._keep(X[duals.any(axis=1)], duals[duals.any(axis=1)])
        return self

    def _keep(self, vectors: np.ndarray, duals: np.ndarray) -> None:
        self.support_vectors_, self.dual_coef_ = vectors, duals

    def _decide(self, X: np.ndarray) -> np.ndarray:
        pairs = self._pairs(X, self.support_vectors_, self.blocks_)
        return self.kernel_.of(pairs) @ self.dual_coef_ + self.intercept_

    def _decisions(
        self,
        pairs: list[np.ndarray],
        labels: np.ndarray,
        Cs: np.ndarray,
        kernels: list[Kernel],
        split: InnerSplit,
    ) -> np.ndarray:
        """Candidates × test rows × outputs, with every kernel at the lowest C first."""
        train, test = split
        if split.design:
            pairs = self._pairs(split.design.values, *split.design)
            kernels = self._kernels(pairs)
        within = [block[np.ix_(train, train)] for block in pairs]
        across = [block[np.ix_(test, train)] for block in pairs]
        decisions = np.empty((len(Cs), len(kernels), len(test), self.n_outputs_))
        is_linear = not kernels[0].gammas
        solve = search_solver(labels[train], self.n_outputs_, Cs, self.class_weight, is_linear)
        for i, kernel in enumerate(kernels):
            duals, intercepts = solve(kernel.of(within))
            decisions[:, i] = kernel.of(across) @ duals + intercepts
        return decisions.reshape(-1, *decisions.shape[2:])


@dataclass(eq=False, repr=False)
class LinearSVM(_SVM):
    """Linear SVM; C is tuned in the fold.

    Parameters
    ----------
    C : float or sequence of float
        The cost of a training error. Lower values give a wider margin and a simpler model.
    class_weight : {"balanced", "none"}
        With "balanced", each class counts as much as any other, whatever its size.
    scoring : {"roc_auc", "accuracy"}
        What tuning maximises for classes. In an analysis it follows `tune_by` unless it is set.
    target_type : {"auto", "classes", "continuous"}
        With "auto", numbers are continuous if they have fractions or over 10 values.
    """

    methods_text = "a linear support-vector machine (C: {C}; class weights: {class_weight})"
    regression_text = "a linear support-vector machine (C: {C})"
    searches: ClassVar = ("C",)
    linear: ClassVar = True

    C: Grid = (1e-3, 1e-2, 1e-1, 1.0, 10.0)

    def _pairs(self, A: np.ndarray, B: np.ndarray, blocks: Any) -> list[np.ndarray]:
        return [A @ B.T]

    def _kernels(self, pairs: list[np.ndarray]) -> list[Kernel]:
        return [Kernel()]

    def _keep(self, vectors: np.ndarray, duals: np.ndarray) -> None:
        self.coef_ = duals.T @ vectors

    def _decide(self, X: np.ndarray) -> np.ndarray:
        return X @ self.coef_.T + self.intercept_


@dataclass(eq=False, repr=False)
class RadialSVM(_SVM):
    """SVM with a Gaussian kernel; C and gamma are tuned in the fold.

    Parameters
    ----------
    C : float or sequence of float
        The cost of a training error. Lower values give a wider margin and a simpler model.
    class_weight : {"balanced", "none"}
        With "balanced", each class counts as much as any other, whatever its size.
    scoring : {"roc_auc", "accuracy"}
        What tuning maximises for classes. In an analysis it follows `tune_by` unless it is set.
    target_type : {"auto", "classes", "continuous"}
        With "auto", numbers are continuous if they have fractions or over 10 values.
    gamma : float, sequence of float or "median"
        The kernel is exp(−gamma × squared distance). "median" tunes it from ¼ to 4 times the
        inverse of the median squared distance.
    """

    methods_text = (
        "a support-vector machine with a Gaussian kernel (C: {C}; gamma: {gamma}; class weights: "
        "{class_weight})"
    )
    regression_text = "a support-vector machine with a Gaussian kernel (C: {C}; gamma: {gamma})"
    value_words: ClassVar = {
        "gamma": {"median": "tuned around the inverse of the median squared distance"}
    }
    searches: ClassVar = ("C", "gamma")

    gamma: Grid | Literal["median"] = "median"

    def _kernels(self, pairs: list[np.ndarray]) -> list[Kernel]:
        if isinstance(self.gamma, str):
            gammas = _AROUND_MEDIAN / typical_squared_distance(pairs[0])
        else:
            gammas = np.unique(self.gamma)
        return [Kernel((1.0,), (gamma,)) for gamma in gammas.tolist()]

    def _describe(self, kernel: Kernel) -> dict[str, Any]:
        return {"gamma": kernel.gammas[0]}


@dataclass(eq=False, repr=False)
class MultiKernelSVM(_SVM):
    """SVM with a Gaussian kernel for each view or HCC type; their weights are tuned in the fold.

    Parameters
    ----------
    C : float or sequence of float
        The cost of a training error. Lower values give a wider margin and a simpler model.
    class_weight : {"balanced", "none"}
        With "balanced", each class counts as much as any other, whatever its size.
    scoring : {"roc_auc", "accuracy"}
        What tuning maximises for classes. In an analysis it follows `tune_by` unless it is set.
    target_type : {"auto", "classes", "continuous"}
        With "auto", numbers are continuous if they have fractions or over 10 values.
    """

    methods_text = (
        "a support-vector machine with a tuned mixture of Gaussian kernels, one for each view "
        "and type of feature (C: {C})"
    )
    searches: ClassVar = ("C",)
    takes_views: ClassVar = True

    def fit(self, X: Any, y: Any, splits: Splits = None, blocks: Any = None) -> Self:
        """Fit on rows × features. `blocks` has each column's kernel; without it there is one."""
        X, labels = self._check_data(X, y)
        blocks = np.zeros(X.shape[1]) if blocks is None else np.array(blocks)
        return self._fit(X, labels, splits, blocks)

    def _pairs(self, A: np.ndarray, B: np.ndarray, blocks: Any) -> list[np.ndarray]:
        """A block that selection empties in an inner split keeps its place."""
        columns = [blocks == block for block in np.unique(self.blocks_)]
        return [block_distances(A[:, kept], B[:, kept], None)[0] for kept in columns]

    def _kernels(self, pairs: list[np.ndarray]) -> list[Kernel]:
        gammas = median_gammas(pairs)
        return [Kernel(weights, gammas) for weights in _mixtures(len(pairs))]

    def _describe(self, kernel: Kernel) -> dict[str, Any]:
        pairs = zip(np.unique(self.blocks_).tolist(), kernel.weights, strict=True)
        return {"weights": {str(block): weight for block, weight in pairs}}


def _balancing_offsets(decisions: np.ndarray, truth: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Class weights act only on dual weights at their bound, and on wide data few are.

    So where the held-out decisions still favour a class, the threshold moves between the means.
    """
    recalls = [
        np.mean(classes_of(decisions[truth == label]) == label) for label in np.unique(truth)
    ]
    if sizes.max() < _UNEQUAL_SIZES * sizes.min() or np.ptp(recalls) < _UNEQUAL_RECALLS:
        return np.zeros(decisions.shape[1])
    return class_midpoints(decisions, indicators(truth, decisions.shape[1]))


def _mixtures(blocks: int) -> list[tuple[float, ...]]:
    """Weights that sum to 1, the most even first: in quarters, or coarser for many blocks."""
    parts = next((p for p in (4, 3, 2) if math.comb(blocks + p - 1, p) <= _MOST_MIXTURES), 1)
    shares = itertools.combinations_with_replacement(range(blocks), parts)
    mixtures = [tuple((np.bincount(s, minlength=blocks) / parts).tolist()) for s in shares]
    distinct = dict.fromkeys([(1 / blocks,) * blocks, *mixtures])
    return sorted(distinct, key=lambda weights: sum(w * w for w in weights))
