"""Linear algebra that several steps share."""

import numpy as np


def principal_scores(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rotate the rows of X onto its principal axes, by way of the smaller Gram matrix.

    Returns the rotated rows and each axis's sum of squares, in descending order, without the
    axes that hold only rounding. The axes themselves are `X.T @ scores / squares`.
    """
    is_wide = X.shape[1] > X.shape[0]
    squares, vectors = np.linalg.eigh(X @ X.T if is_wide else X.T @ X)
    kept = np.flatnonzero(squares > 1e-13 * squares.max(initial=0.0))[::-1]
    squares, vectors = squares[kept], vectors[:, kept]
    return (vectors * np.sqrt(squares) if is_wide else X @ vectors), squares


def squared_distances(A: np.ndarray, B: np.ndarray) -> np.ndarray:
    """Rows of A × rows of B."""
    distances = A @ B.T
    distances *= -2
    distances += np.einsum("ij,ij->i", A, A)[:, None]
    distances += np.einsum("ij,ij->i", B, B)
    if A is B:
        np.fill_diagonal(distances, 0)
    return np.maximum(distances, 0, out=distances)


def typical_squared_distance(distances: np.ndarray) -> float:
    """The median over the pairs of rows that differ; 1 if none do."""
    apart = distances[distances > 1e-12 * distances.max()]
    return float(np.median(apart)) if apart.size else 1.0


def padded_rows(matrix: np.ndarray) -> np.ndarray:
    """A copy whose rows are filled with zeros to whole vector registers, for compiled loops.

    A scalar remainder would cost as much as the rest of a row.
    """
    padded = np.zeros((len(matrix), -(-matrix.shape[1] // 16) * 16))
    padded[:, : matrix.shape[1]] = matrix
    return padded
