"""Support-vector machines with Gaussian kernels, and their search over C and the kernel."""

import itertools
import math
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from bidsnet.contracts import Design, InnerSplit
from bidsnet.linalg import squared_distances, typical_squared_distance
from bidsnet.models.base import ClassWeight, Grid, Splits, TwoClassModel, class_weights
from bidsnet.models.libsvm import solve_duals
from bidsnet.statistics.scores import Scoring

_AROUND_MEDIAN = np.array([0.25, 0.5, 1.0, 2.0, 4.0])
_MOST_MIXTURES = 40


class Kernel(NamedTuple):
    """Σ_b weights[b]·exp(−gammas[b]·‖x_b − x'_b‖²), over blocks b of the columns."""

    weights: tuple[float, ...]
    gammas: tuple[float, ...]

    def of(self, distances: list[np.ndarray]) -> np.ndarray:
        terms = zip(self.weights, self.gammas, distances, strict=True)
        return np.asarray(sum(w * np.exp(-gamma * block) for w, gamma, block in terms if w))


@dataclass(eq=False, repr=False)
class _KernelSVM(TwoClassModel):
    C: Grid = (0.25, 1.0, 4.0, 16.0, 64.0)
    class_weight: ClassWeight = "balanced"
    scoring: Scoring = "roc_auc"

    def _kernels(self, distances: list[np.ndarray]) -> list[Kernel]:
        """The candidates, in the order in which they win ties."""
        raise NotImplementedError

    def _describe(self, kernel: Kernel) -> dict[str, Any]:
        raise NotImplementedError

    def _fit(self, X: np.ndarray, labels: np.ndarray, splits: Splits, blocks: Any) -> Self:
        self.blocks_ = blocks
        distances = self._distances(Design(X, blocks), X)
        Cs, kernels = np.unique(self.C), self._kernels(distances)
        best_C = best_kernel = 0
        if len(Cs) * len(kernels) > 1:
            decide = partial(self._decisions, distances, labels, Cs, kernels)
            best = self._search(decide, splits, labels, self.scoring)
            best_C, best_kernel = divmod(best, len(kernels))
            self.best_params_ = {"C": float(Cs[best_C]), **self._describe(kernels[best_kernel])}

        self.kernel_ = kernels[best_kernel]
        weights = class_weights(labels, self.class_weight)
        solution = solve_duals(self.kernel_.of(distances), labels, Cs[[best_C]], weights)
        (duals,), (self.intercept_,) = solution
        self.support_vectors_, self.dual_coef_ = X[duals != 0], duals[duals != 0]
        return self

    def _decide(self, X: np.ndarray) -> np.ndarray:
        distances = self._distances(Design(X, self.blocks_), self.support_vectors_)
        return self.kernel_.of(distances) @ self.dual_coef_ + self.intercept_

    def _distances(self, design: Design, others: np.ndarray) -> list[np.ndarray]:
        if self.blocks_ is None:
            return [squared_distances(design.values, others)]
        columns = [design.blocks == block for block in np.unique(self.blocks_)]
        return [squared_distances(design.values[:, kept], others[:, kept]) for kept in columns]

    def _decisions(
        self,
        distances: list[np.ndarray],
        labels: np.ndarray,
        Cs: np.ndarray,
        kernels: list[Kernel],
        split: InnerSplit,
    ) -> np.ndarray:
        """C × kernel × test rows."""
        train, test = split
        if split.design:
            distances = self._distances(split.design, split.design.values)
            kernels = self._kernels(distances)
        within = [block[np.ix_(train, train)] for block in distances]
        across = [block[np.ix_(train, test)] for block in distances]
        weights = class_weights(labels[train], self.class_weight)
        decisions = np.empty((len(Cs), len(kernels), len(test)))
        for i, kernel in enumerate(kernels):
            duals, intercepts = solve_duals(kernel.of(within), labels[train], Cs, weights)
            decisions[:, i] = duals @ kernel.of(across) + intercepts[:, None]
        return decisions


@dataclass(eq=False, repr=False)
class RadialSVM(_KernelSVM):
    """SVM with a Gaussian kernel; C and gamma are tuned in the fold."""

    searches: ClassVar = ("C", "gamma")

    gamma: Grid | Literal["median"] = "median"

    def fit(self, X: Any, y: Any, splits: Splits = None) -> Self:
        return self._fit(*self._encoded(X, y), splits, None)

    def _kernels(self, distances: list[np.ndarray]) -> list[Kernel]:
        if isinstance(self.gamma, str):
            gammas = _AROUND_MEDIAN / typical_squared_distance(distances[0])
        else:
            gammas = np.unique(self.gamma)
        return [Kernel((1.0,), (gamma,)) for gamma in gammas.tolist()]

    def _describe(self, kernel: Kernel) -> dict[str, Any]:
        return {"gamma": kernel.gammas[0]}


@dataclass(eq=False, repr=False)
class MultiKernelSVM(_KernelSVM):
    """SVM with a Gaussian kernel for each view or HCC type; their weights are tuned in the fold."""

    searches: ClassVar = ("C",)
    takes_views: ClassVar = True

    def fit(self, X: Any, y: Any, splits: Splits = None, blocks: Any = None) -> Self:
        """`blocks` has a label for each column; without it there is one kernel."""
        X, labels = self._encoded(X, y)
        return self._fit(
            X, labels, splits, np.zeros(X.shape[1]) if blocks is None else np.array(blocks)
        )

    def _kernels(self, distances: list[np.ndarray]) -> list[Kernel]:
        gammas = tuple(1 / typical_squared_distance(block) for block in distances)
        return [Kernel(weights, gammas) for weights in _mixtures(len(distances))]

    def _describe(self, kernel: Kernel) -> dict[str, Any]:
        pairs = zip(np.unique(self.blocks_).tolist(), kernel.weights, strict=True)
        return {"weights": {str(block): weight for block, weight in pairs}}


def _mixtures(blocks: int) -> list[tuple[float, ...]]:
    """Weights that sum to 1, the most even first: in quarters, or coarser for many blocks."""
    parts = next((p for p in (4, 3, 2) if math.comb(blocks + p - 1, p) <= _MOST_MIXTURES), 1)
    shares = itertools.combinations_with_replacement(range(blocks), parts)
    mixtures = [tuple((np.bincount(s, minlength=blocks) / parts).tolist()) for s in shares]
    distinct = dict.fromkeys([(1 / blocks,) * blocks, *mixtures])
    return sorted(distinct, key=lambda weights: sum(w * w for w in weights))
