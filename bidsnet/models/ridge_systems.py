"""Solving (centred kernel + alpha·I) w = targets, where targets are labellings × rows × outputs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from bidsnet.numerics.linalg import conjugate_gradients

_ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class KernelSystem:
    """By Cholesky's factors of the kernel."""

    kernel: np.ndarray

    @cached_property
    def spread(self) -> float:
        """The centred kernel's mean diagonal; 1 if that is only rounding."""
        size = self.kernel.diagonal().mean()
        return (
            float(size - self.kernel.mean())
            if size - self.kernel.mean() > _ROUNDING * size
            else 1.0
        )

    def weights(self, targets: np.ndarray, alphas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Dual weights at one alpha for each labelling, and the mean decision that they give."""
        means, weights = self.kernel.mean(axis=0), np.empty(targets.shape)
        centred = _centred(self.kernel, means)
        for alpha in np.unique(alphas):
            weights[alphas == alpha] = _solved(centred, targets[alphas == alpha], alpha)
        weights -= weights.mean(axis=1, keepdims=True)
        return weights, means @ weights

    def paths(
        self, train: np.ndarray, test: np.ndarray, targets: np.ndarray, alphas: np.ndarray
    ) -> np.ndarray:
        """Alphas × labellings × test rows × outputs, solved for whichever side is narrower."""
        within = self.kernel[np.ix_(train, train)]
        means = within.mean(axis=0)
        within, across = _centred(within, means), _centred(self.kernel[np.ix_(test, train)], means)
        if targets[:, 0].size <= len(test):
            return np.array([product(across, _solved(within, targets, a)) for a in alphas])
        return np.array([product(_solved(within, across.T[None], a)[0].T, targets) for a in alphas])


@dataclass(frozen=True, eq=False)
class FeatureSystem:
    """The same for the linear kernel of centred features, by products with those features alone."""

    centred: np.ndarray

    @cached_property
    def spread(self) -> float:
        return float(np.einsum("ij,ij->i", self.centred, self.centred).mean()) or 1.0

    def weights(self, targets: np.ndarray, alphas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        weights = self._solved(np.arange(len(self.centred)), targets, alphas)
        return weights, 0 * weights[:, 0]

    def paths(
        self, train: np.ndarray, test: np.ndarray, targets: np.ndarray, alphas: np.ndarray
    ) -> np.ndarray:
        tiled = np.tile(targets, (len(alphas), 1, 1))
        weights = self._solved(train, tiled, np.repeat(alphas, len(targets)))
        decisions = self._times(train, _columns(weights))
        held_out = _stacked(decisions[test] - decisions[train].mean(axis=0), len(tiled))
        return held_out.reshape(len(alphas), len(targets), len(test), -1)

    def _solved(self, rows: np.ndarray, targets: np.ndarray, alphas: np.ndarray) -> np.ndarray:
        def apply(columns: np.ndarray) -> np.ndarray:
            image = self._times(rows, columns)[rows]
            return image - image.mean(axis=0)

        shifts = np.repeat(alphas, targets.shape[-1])
        return _stacked(conjugate_gradients(apply, shifts, _columns(targets)), len(targets))

    def _times(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The kernel of every row with `rows`, times columns that sum to zero."""
        padded = np.zeros((len(self.centred), columns.shape[1]), self.centred.dtype)
        padded[rows] = columns
        return (self.centred @ (padded.T @ self.centred).T).astype(np.float64)


def product(matrix: np.ndarray, stack: np.ndarray) -> np.ndarray:
    """`matrix @ stack`, as one matrix product instead of one for each labelling."""
    return _stacked(matrix @ _columns(stack), len(stack))


def _centred(across: np.ndarray, means: np.ndarray) -> np.ndarray:
    return across - across.mean(axis=1, keepdims=True) - (means - means.mean())


def _solved(centred: np.ndarray, stack: np.ndarray, alpha: float) -> np.ndarray:
    matrix = centred.copy()
    matrix.flat[:: len(matrix) + 1] += max(alpha, _ROUNDING * np.trace(matrix))
    factor = cho_factor(matrix.T, lower=True, overwrite_a=True, check_finite=False)
    return _stacked(cho_solve(factor, _columns(stack), check_finite=False), len(stack))


def _columns(stack: np.ndarray) -> np.ndarray:
    return stack.swapaxes(0, 1).reshape(stack.shape[1], -1)


def _stacked(columns: np.ndarray, count: int) -> np.ndarray:
    return columns.reshape(len(columns), count, -1).swapaxes(0, 1)
