"""Linear algebra that several steps share."""

import numpy as np

MANY_ROWS = 3000
"""Past this, the steps of `auto` and `gcn` form no matrix of rows × rows."""
FLOATS = [np.float64, np.float32]
"""The dtypes for scikit-learn's validation. A large cohort's features stay in single precision."""


def principal_scores(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rotate the rows of X onto its principal axes, by way of the smaller Gram matrix.

    Axes that hold only rounding are left out. The axes themselves are `X.T @ scores / squares`.

    Parameters
    ----------
    X : ndarray of shape (n_rows, n_columns)
        It is not centred here.

    Returns
    -------
    scores : ndarray of shape (n_rows, n_axes)
        The rotated rows.
    squares : ndarray of shape (n_axes,)
        Each axis's sum of squares, in descending order.
    """
    is_wide = X.shape[1] > X.shape[0]
    squares, vectors = np.linalg.eigh(X @ X.T if is_wide else X.T @ X)
    rounding = 1e-13 if X.dtype == np.float64 else 1e-6
    kept = np.flatnonzero(squares > rounding * squares.max(initial=0.0))[::-1]
    squares, vectors = squares[kept], vectors[:, kept]
    scores = vectors * np.sqrt(squares) if is_wide else X @ vectors
    return scores, squares


def squared_distances(A: np.ndarray, B: np.ndarray) -> np.ndarray:
    """Compute the squared Euclidean distance from each row of A to each row of B.

    The shapes are (n_a, n_features) and (n_b, n_features), and the result's is (n_a, n_b).
    """
    distances = A @ B.T
    distances *= -2
    distances += np.einsum("ij,ij->i", A, A)[:, None]
    distances += np.einsum("ij,ij->i", B, B)
    if A is B:
        np.fill_diagonal(distances, 0)
    return np.maximum(distances, 0, out=distances)


def typical_squared_distance(distances: np.ndarray) -> float:
    """Return the median of `squared_distances` over the pairs of rows that differ, or 1 if none."""
    apart = distances[distances > 1e-12 * distances.max()]
    return float(np.median(apart)) if apart.size else 1.0


def padded_rows(matrix: np.ndarray) -> np.ndarray:
    """Copy a matrix for compiled loops, with zeros that fill its rows to whole vector registers.

    The number of columns goes up to a multiple of 16. A scalar remainder would cost as much as the
    rest of a row.
    """
    padded = np.zeros((len(matrix), -(-matrix.shape[1] // 16) * 16))
    padded[:, : matrix.shape[1]] = matrix
    return padded
