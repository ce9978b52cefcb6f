"""Linear and Gaussian kernels over blocks of columns, which the SVMs and ridge models share."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bidsnet.numerics.linalg import squared_distances, typical_squared_distance


@dataclass(frozen=True)
class Kernel:
    """Σ_b weights[b]·exp(−gammas[b]·‖x_b − x'_b‖²) over blocks b or, without any, xᵀx'."""

    weights: tuple[float, ...] = ()
    gammas: tuple[float, ...] = ()

    def of(self, pairs: list[np.ndarray]) -> np.ndarray:
        """Return the kernel, from each block's squared distances or from the dot products."""
        if not self.gammas:
            return pairs[0]
        if self.weights == (1.0,):  # the usual case, which a search meets thousands of times
            return np.exp(-self.gammas[0] * pairs[0])
        terms = zip(self.weights, self.gammas, pairs, strict=True)
        return np.asarray(sum(w * np.exp(-gamma * block) for w, gamma, block in terms if w))


def block_distances(A: np.ndarray, B: np.ndarray, blocks: Any) -> list[np.ndarray]:
    """Squared distances, rows of A × rows of B, for each block; None stands for one block."""
    if blocks is None or not np.ptp(np.unique(blocks, return_inverse=True)[1]):
        return [squared_distances(A, B)]
    columns = [np.asarray(blocks) == block for block in np.unique(blocks)]
    return [squared_distances(A[:, kept], B[:, kept]) for kept in columns]


def median_gammas(distances: list[np.ndarray]) -> tuple[float, ...]:
    """For each block, the inverse of its median squared distance."""
    return tuple(1 / typical_squared_distance(block) for block in distances)
