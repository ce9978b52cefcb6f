"""Covariances in the tangent space at the mean of people in training (Varoquaux et al. 2010).

    features of C = the upper triangle of log(R^-½ · C · R^-½), with the diagonal over √2

Their Euclidean length is then proportional to the geodesic distance from the reference R.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from scipy.linalg import lapack

from bidsnet import Columns, Features, MatrixNetwork
from bidsnet.features.edges import pair_columns, upper_triangle
from bidsnet.numerics.threads import one_thread

_SINGULAR, _RAISED_TO = 1e-6, 0.05
_TOLERANCE, _MOST_STEPS = 1e-4, 50


@dataclass
class Tangent(Features):
    """Each covariance's departure from the training fold's mean, in the tangent space.

    Parameters
    ----------
    reference : {"geometric", "arithmetic"}
        Which mean of the training covariances is the point of tangency. The arithmetic one is much
        quicker to find.
    """

    methods_text = (
        "its embedding in the tangent space at the {reference} mean of people in training "
        "[@varoquaux2010]"
    )
    stateless = False
    half_suffices = True

    reference: Literal["geometric", "arithmetic"] = "geometric"

    @one_thread()
    def fit(self, networks: Sequence[MatrixNetwork], y: Any = None) -> Self:
        """Find the reference, and the matrix that whitens it."""
        super().fit(networks)
        self.notes_: list[str] = []
        total = sum(map(self._definite, networks), np.zeros(networks[0].matrix.shape))
        self.whitening_ = _function(total / len(networks), lambda values: values**-0.5)
        if self.reference == "geometric":
            self._move_to_geometric_mean(networks)
        return self

    @one_thread()
    def transform(self, networks: Sequence[MatrixNetwork]) -> np.ndarray:
        """Return networks × (pairs of regions, and then each region with itself)."""
        size = len(self.whitening_)
        rows = np.empty((len(networks), size * (size + 1) // 2), networks[0].matrix.dtype)
        for row, logarithm in zip(rows, self._logarithms(networks, self.whitening_), strict=True):
            row[:-size], row[-size:] = upper_triangle(logarithm), logarithm.diagonal() / np.sqrt(2)
        return rows

    def columns(self, regions: Sequence[str]) -> Columns:
        """Name each pair of regions, and then the diagonal."""
        pairs, positions = pair_columns(tuple(regions)), np.arange(len(regions))
        names = [*pairs.names, *(f"{name}--{name}" for name in regions)]
        return Columns(names, np.vstack([pairs.regions, np.column_stack([positions, positions])]))

    def _move_to_geometric_mean(self, networks: Sequence[MatrixNetwork]) -> None:
        """Gradient descent with Barzilai-Borwein steps, in a frame that moves with the mean."""
        frame, step, earlier = self.whitening_, 1.0, None
        for _ in range(_MOST_STEPS):
            gradient = sum(self._logarithms(networks, frame), np.zeros(frame.shape)) / len(networks)
            if earlier is not None:
                step *= np.sum(earlier**2) / max(np.sum(earlier * (earlier - gradient)), 1e-300)
            step, earlier = min(step, 1.0), gradient
            frame = _function(-step / 2 * gradient, np.exp) @ frame
            if np.linalg.norm(gradient) < _TOLERANCE * np.sqrt(len(frame)):
                break
        self.whitening_ = _function(frame.T @ frame, np.sqrt)

    def _logarithms(
        self, networks: Sequence[MatrixNetwork], frame: np.ndarray
    ) -> Iterable[np.ndarray]:
        """Each whitened matrix's logarithm. Single precision halves the time; errors are 1e-5."""
        frame = frame.astype(np.float32)
        for network in networks:
            whitened = frame @ self._definite(network).astype(np.float32) @ frame.T
            values, vectors, _ = lapack.ssyevd(whitened.T, overwrite_a=True)
            yield (vectors * np.log(np.maximum(values, 1e-7 * values[-1]))) @ vectors.T

    def _definite(self, network: MatrixNetwork) -> np.ndarray:
        """The matrix, made positive definite. A missing region is uncorrelated, with variance 1."""
        matrix = network.matrix
        if network.missing.any():
            matrix = np.nan_to_num(matrix) + np.diag(network.missing)
        identity = np.eye(len(matrix)) * (matrix.diagonal().mean() or 1.0)
        lowered = matrix - _SINGULAR / 2 * identity
        _, has_failed = lapack.dpotrf(lowered.T, lower=1, overwrite_a=True, clean=0)
        if not has_failed:
            return matrix
        self.notes_ = ["some matrices had no logarithm, and were shrunk first; use covariance"]
        lowest = np.linalg.eigvalsh(matrix)[0] / identity[0, 0]
        share = (_RAISED_TO - lowest) / (1 - lowest)
        return (1 - share) * matrix + share * identity


def _function(matrix: np.ndarray, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * function(values)) @ vectors.T
