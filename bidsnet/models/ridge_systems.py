"""Solving (centred kernel + alpha·I) w = targets, where targets are labellings × rows × outputs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from bidsnet.numerics.shifted_systems import solve_shifted

_ROUNDING = 1e-12
_TOLERANCE_ON_A_KERNEL, _TOLERANCE_ON_FEATURES = 1e-6, 1e-4


@dataclass(frozen=True, eq=False)
class KernelSystem:
    """The ridge system of a kernel of rows × rows, solved by Cholesky's factors."""

    kernel: np.ndarray

    @cached_property
    def spread(self) -> float:
        """The centred kernel's mean diagonal; 1 if that is only rounding."""
        size = self.kernel.diagonal().mean()
        spread = size - self.kernel.mean()
        return float(spread) if spread > _ROUNDING * size else 1.0

    def weights(self, targets: np.ndarray, alphas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Solve on all rows, at one alpha for each labelling.

        Parameters
        ----------
        targets : ndarray of shape (n_labellings, n_rows, n_outputs)
        alphas : ndarray of shape (n_labellings,)

        Returns
        -------
        weights : ndarray of shape (n_labellings, n_rows, n_outputs)
            The dual weights.
        means : ndarray of shape (n_labellings, n_outputs)
            The mean decision that they give.
        """
        means = self.kernel.mean(axis=0)
        weights = np.empty(targets.shape)
        centred = _centre(self.kernel, means)
        for alpha in np.unique(alphas):
            weights[alphas == alpha] = _solve(centred, targets[alphas == alpha], alpha)
        weights -= weights.mean(axis=1, keepdims=True)
        return weights, means @ weights

    def paths(
        self, train: np.ndarray, test: np.ndarray, targets: np.ndarray, alphas: np.ndarray
    ) -> np.ndarray:
        """Solve on the training rows at every alpha, and return the decisions on the test rows.

        It solves for whichever is narrower: the targets, or the test rows.

        Parameters
        ----------
        train, test : ndarray of int
            The positions of the rows.
        targets : ndarray of shape (n_labellings, n_train, n_outputs)
        alphas : ndarray of shape (n_alphas,)

        Returns
        -------
        ndarray of shape (n_alphas, n_labellings, n_test, n_outputs)
        """
        within = self.kernel[np.ix_(train, train)]
        means = within.mean(axis=0)
        within = _centre(within, means)
        across = _centre(self.kernel[np.ix_(test, train)], means)
        if targets[:, 0].size <= len(test):
            return np.array([product(across, _solve(within, targets, alpha)) for alpha in alphas])
        smoothers = (_solve(within, across.T[None], alpha)[0].T for alpha in alphas)
        return np.array([product(smoother, targets) for smoother in smoothers])


@dataclass(frozen=True, eq=False)
class IteratedSystem(KernelSystem):
    """The same system for one labelling, solved by products with the kernel as it is.

    Some dozens of those serve every alpha, where Cholesky's method takes a factor for each. That
    method takes over if they do not converge.
    """

    def weights(self, targets: np.ndarray, alphas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Solve on all rows, as `KernelSystem.weights` does."""
        rows = np.arange(len(self.kernel))
        weights, has_converged = _iterate(self.kernel, True, rows, targets[0], alphas)
        if not has_converged:
            return self._factored.weights(targets, alphas)
        return weights, self.kernel.mean(axis=0) @ weights

    def paths(
        self, train: np.ndarray, test: np.ndarray, targets: np.ndarray, alphas: np.ndarray
    ) -> np.ndarray:
        """Return the decisions on the test rows at every alpha, as `KernelSystem.paths` does."""
        weights, has_converged = _iterate(self.kernel, True, train, targets[0], alphas)
        if not has_converged:
            return self._factored.paths(train, test, targets, alphas)
        decisions = product(self.kernel, _on_all_rows(weights, train, self.kernel))
        return _held_out(decisions, train, test)

    @cached_property
    def _factored(self) -> KernelSystem:
        return KernelSystem(self.kernel.astype(np.float64, copy=False))


@dataclass(frozen=True, eq=False)
class NarrowSystem(KernelSystem):
    """The system of the linear kernel of a few features, which are then quicker to tune on."""

    features: np.ndarray

    def paths(
        self, train: np.ndarray, test: np.ndarray, targets: np.ndarray, alphas: np.ndarray
    ) -> np.ndarray:
        """Return the decisions on the test rows at every alpha, as `KernelSystem.paths` does."""
        mean = self.features[train].mean(axis=0, dtype=np.float64)
        within, across = self.features[train] - mean, self.features[test] - mean
        squares, pulls = within.T @ within, product(within.T, targets)
        return np.array([product(across, _solve(squares, pulls, alpha)) for alpha in alphas])


class FeatureSystem:
    """The system of the linear kernel of rows × features, for one labelling.

    It is solved by products with those features, so the kernel is never formed.
    """

    def __init__(self, X: np.ndarray) -> None:
        mean, size = X.mean(axis=0), _mean_square(X)
        spread = size - float(mean @ mean)
        # The solver centres as it goes. A copy is made only where the mean would swamp the rest.
        if spread < 0.01 * size:
            X = X - mean
            spread = _mean_square(X)
        self.features = np.ascontiguousarray(X)
        self.spread = spread or 1.0

    def weights(self, targets: np.ndarray, alphas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Solve on all rows, as `KernelSystem.weights` does, for decisions with a mean of zero."""
        rows = np.arange(len(self.features))
        weights, _ = _iterate(self.features, False, rows, targets[0], alphas)
        return weights, 0 * weights[:, 0]

    def paths(
        self, train: np.ndarray, test: np.ndarray, targets: np.ndarray, alphas: np.ndarray
    ) -> np.ndarray:
        """Return the decisions on the test rows at every alpha, as `KernelSystem.paths` does."""
        weights, _ = _iterate(self.features, False, train, targets[0], alphas)
        coefficients = product(self.features.T, _on_all_rows(weights, train, self.features))
        return _held_out(product(self.features, coefficients), train, test)


def product(matrix: np.ndarray, stack: np.ndarray) -> np.ndarray:
    """Compute `matrix @ stack` as one matrix product, instead of one for each labelling.

    `matrix` has shape (m, n_rows), and `stack` (n_labellings, n_rows, n_outputs).
    """
    return _to_stack(matrix @ _to_columns(stack), len(stack))


def _iterate(
    matrix: np.ndarray, is_kernel: bool, rows: np.ndarray, targets: np.ndarray, alphas: np.ndarray
) -> tuple[np.ndarray, bool]:
    """The weights, as alphas × rows × outputs, and whether they all converged."""
    tolerance = _TOLERANCE_ON_A_KERNEL if is_kernel else _TOLERANCE_ON_FEATURES
    solutions = [
        solve_shifted(matrix, is_kernel, rows, target, np.array(alphas, np.float64), tolerance)
        for target in np.ascontiguousarray(targets.T)
    ]
    weights = np.stack([of_output for of_output, _ in solutions], axis=-1)
    return weights - weights.mean(axis=1, keepdims=True), all(done for _, done in solutions)


def _on_all_rows(weights: np.ndarray, train: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Give a weight of zero to the other rows of `matrix`, which so need not be copied."""
    padded = np.zeros((len(weights), len(matrix), weights.shape[-1]), matrix.dtype)
    padded[:, train] = weights
    return padded


def _held_out(decisions: np.ndarray, train: np.ndarray, test: np.ndarray) -> np.ndarray:
    """The test rows' decisions, about the training rows' mean, in the shape that `paths` gives."""
    decisions = decisions.astype(np.float64)
    return (decisions[:, test] - decisions[:, train].mean(axis=1, keepdims=True))[:, None]


def _mean_square(X: np.ndarray) -> float:
    return float(np.einsum("ij,ij->i", X, X).mean(dtype=np.float64))


def _centre(across: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Centre rows of a kernel, given the column `means` of the training rows' kernel."""
    return across - across.mean(axis=1, keepdims=True) - (means - means.mean())


def _solve(centred: np.ndarray, stack: np.ndarray, alpha: float) -> np.ndarray:
    matrix = centred.copy()
    matrix.flat[:: len(matrix) + 1] += max(alpha, _ROUNDING * np.trace(matrix))
    factor = cho_factor(matrix.T, lower=True, overwrite_a=True, check_finite=False)
    return _to_stack(cho_solve(factor, _to_columns(stack), check_finite=False), len(stack))


def _to_columns(stack: np.ndarray) -> np.ndarray:
    return stack.swapaxes(0, 1).reshape(stack.shape[1], -1)


def _to_stack(columns: np.ndarray, count: int) -> np.ndarray:
    return columns.reshape(len(columns), count, -1).swapaxes(0, 1)
