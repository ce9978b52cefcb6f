"""Checking and mending the matrices that other tools store: correlations, and weights."""

import numpy as np

from bidsnet.errors import DataError, UnusableScanError
from bidsnet.util.text import listing

BEYOND_ONE = "has values beyond ±1"
_ROUNDING_OF_STORED_MATRICES = 0.01


def mirror_half(values: np.ndarray) -> np.ndarray:
    """Make whole a square with one half left empty. Anything else stays as it is."""
    if len(set(values.shape)) > 1 or len(values) < 3:
        return values
    for matrix in (values, values.T):
        is_lower = np.tri(len(matrix), k=-1, dtype=bool)
        if not np.nan_to_num(matrix[is_lower]).any():
            return np.where(is_lower, matrix.T, matrix)
    return values


def check_weights(matrix: np.ndarray) -> np.ndarray:
    """Return a symmetric matrix of weights, with zeros for an empty diagonal. Refuse any other."""
    matrix = matrix.copy()
    np.fill_diagonal(matrix, np.where(np.isfinite(matrix.diagonal()), matrix.diagonal(), 0))
    if not np.isfinite(matrix).all():
        raise DataError(
            "The matrix has n/a or infinite weights. Write 0 where regions are not connected, and "
            "n/a only for the whole row and column of a missing region."
        )
    if np.any(matrix < 0):
        raise DataError(
            "The matrix has negative values, so it holds no weights. Correlations need "
            "--values r or --values fisher-z."
        )
    if not np.allclose(matrix, matrix.T, rtol=1e-3, atol=1e-9 * matrix.max(initial=0)):
        raise DataError("The matrix is not symmetric. Average it with its transpose first.")
    if not np.triu(matrix, 1).any():
        raise UnusableScanError("No two regions are connected.")
    return (matrix + matrix.T) / 2


def check_no_thousands_points(weights: np.ndarray) -> None:
    """Refuse counts from a text file in which 1.234 may stand for 1234."""
    values = weights[np.isfinite(weights) & (weights > 0)]
    suspects = values[values % 1 > 0]
    if not 0 < len(suspects) < len(values) / 2 or suspects.min() < 1 or values.max() >= 1000:
        return
    thousandths = 1000 * suspects
    # Halves and quarters come of averaging counts.
    if np.allclose(thousandths, thousandths.round(), 0, 1e-6) and np.any(suspects % 0.25):
        raise DataError(
            f"Most weights are whole numbers, so {suspects[0]:.3f} may stand for "
            f"{thousandths[0]:.0f}. Save the file without separators of thousands, or as .npy."
        )


def missing_in_matrix(matrix: np.ndarray) -> np.ndarray:
    """Mark the regions whose correlations with all the others are zero or NaN."""
    related = np.nan_to_num(matrix, nan=0.0) != 0
    np.fill_diagonal(related, False)
    return ~related.any(axis=0)


def repair_correlation(matrix: np.ndarray) -> np.ndarray:
    """Undo the rounding of a stored Pearson matrix, and refuse any other kind of matrix."""
    if not matrix.size:
        return matrix
    matrix = matrix.copy()
    np.fill_diagonal(matrix, np.where(np.abs(matrix.diagonal()) > 1e-3, matrix.diagonal(), 1))
    faults = {
        "has n/a between regions that are present": not np.isfinite(matrix).all(),
        "is not symmetric": np.abs(matrix - matrix.T).max() > 1e-3,
        BEYOND_ONE: np.abs(matrix).max() > 1.001,
        "does not have ones on its diagonal": np.abs(matrix.diagonal() - 1).max() > 1e-3,
    }
    if not any(faults.values()):
        repaired, lowest = nearest_correlation((matrix + matrix.T) / 2)
        if lowest > -_ROUNDING_OF_STORED_MATRICES:
            return repaired
        faults = {f"has an eigenvalue of {lowest:.3g}, which rounding cannot explain": True}
    problems = listing(fault for fault, applies in faults.items() if applies)
    raise DataError(
        f"The matrix {problems}. Give plain Pearson correlations: not Fisher z, covariances or "
        "thresholded values."
    )


def nearest_correlation(matrix: np.ndarray) -> tuple[np.ndarray, float]:
    """Clip negative eigenvalues and restore the diagonal; also return the lowest eigenvalue."""
    values, vectors = np.linalg.eigh(matrix)
    if values.size and values[0] < 0:
        root = vectors * np.sqrt(values.clip(min=0))
        root /= np.linalg.norm(root, axis=1, keepdims=True)
        matrix = root @ root.T
    np.fill_diagonal(matrix, 1.0)
    return matrix, values.min(initial=0.0)
