"""Solving (centred kernel + alpha·I) w = targets, where targets are labellings × rows × outputs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from bidsnet.numerics.linalg import conjugate_gradients
from bidsnet.numerics.shifted_systems import solve_shifted

_ROUNDING = 1e-12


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
        weights = self._solve(np.arange(len(self.kernel)), targets[0], alphas)
        if weights is None:
            return self._factored.weights(targets, alphas)
        return weights, self.kernel.mean(axis=0) @ weights

    def paths(
        self, train: np.ndarray, test: np.ndarray, targets: np.ndarray, alphas: np.ndarray
    ) -> np.ndarray:
        """Return the decisions on the test rows at every alpha, as `KernelSystem.paths` does."""
        weights = self._solve(train, targets[0], alphas)
        if weights is None:
            return self._factored.paths(train, test, targets, alphas)
        padded = np.zeros((len(alphas), len(self.kernel), targets.shape[-1]), self.kernel.dtype)
        padded[:, train] = weights
        decisions = product(self.kernel, padded).astype(np.float64)
        return (decisions[:, test] - decisions[:, train].mean(axis=1, keepdims=True))[:, None]

    @cached_property
    def _factored(self) -> KernelSystem:
        return KernelSystem(self.kernel.astype(np.float64, copy=False))

    def _solve(
        self, rows: np.ndarray, targets: np.ndarray, alphas: np.ndarray
    ) -> np.ndarray | None:
        """Alphas × rows × outputs, or None without convergence."""
        alphas, by_output = np.array(alphas, np.float64), []
        for target in np.ascontiguousarray(targets.T):
            weights, has_converged = solve_shifted(self.kernel, rows, target, alphas)
            if not has_converged:
                return None
            by_output.append(weights - weights.mean(axis=1, keepdims=True))
        return np.stack(by_output, axis=-1)


@dataclass(frozen=True, eq=False)
class FeatureSystem:
    """The ridge system of the linear kernel of centred features, which are rows × features.

    It is solved by products with those features alone, so the kernel is never formed.
    """

    centred: np.ndarray

    @cached_property
    def spread(self) -> float:
        """The kernel's mean diagonal; 1 if that is zero."""
        return float(np.einsum("ij,ij->i", self.centred, self.centred).mean()) or 1.0

    def weights(self, targets: np.ndarray, alphas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Solve on all rows, as `KernelSystem.weights` does. The mean decision is zero."""
        weights = self._solve(np.arange(len(self.centred)), targets, alphas)
        return weights, 0 * weights[:, 0]

    def paths(
        self, train: np.ndarray, test: np.ndarray, targets: np.ndarray, alphas: np.ndarray
    ) -> np.ndarray:
        """Return the decisions on the test rows at every alpha, as `KernelSystem.paths` does."""
        tiled = np.tile(targets, (len(alphas), 1, 1))
        weights = self._solve(train, tiled, np.repeat(alphas, len(targets)))
        decisions = self._multiply(train, _to_columns(weights))
        held_out = _to_stack(decisions[test] - decisions[train].mean(axis=0), len(tiled))
        return held_out.reshape(len(alphas), len(targets), len(test), -1)

    def _solve(self, rows: np.ndarray, targets: np.ndarray, alphas: np.ndarray) -> np.ndarray:
        def apply(columns: np.ndarray) -> np.ndarray:
            image = self._multiply(rows, columns)[rows]
            return image - image.mean(axis=0)

        shifts = np.repeat(alphas, targets.shape[-1])
        return _to_stack(conjugate_gradients(apply, shifts, _to_columns(targets)), len(targets))

    def _multiply(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Multiply the kernel between every row and `rows` by columns that sum to zero."""
        padded = np.zeros((len(self.centred), columns.shape[1]), self.centred.dtype)
        padded[rows] = columns
        return (self.centred @ (padded.T @ self.centred).T).astype(np.float64)


def product(matrix: np.ndarray, stack: np.ndarray) -> np.ndarray:
    """Compute `matrix @ stack` as one matrix product, instead of one for each labelling.

    `matrix` has shape (m, n_rows), and `stack` (n_labellings, n_rows, n_outputs).
    """
    return _to_stack(matrix @ _to_columns(stack), len(stack))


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
