"""Solving (centred kernel + alpha·I) w = target for many alphas at the price of one.

Conjugate gradients at the smallest alpha span the same space as those at any other, so the other
solutions follow by scalar recurrences (Jegerlehner 1996).
"""

import numpy as np

from bidsnet.numerics.jit import kernel

_MOST_STEPS = 300


@kernel
def solve_shifted(
    matrix: np.ndarray,
    is_kernel: bool,
    rows: np.ndarray,
    target: np.ndarray,
    alphas: np.ndarray,
    tolerance: float,
) -> tuple[np.ndarray, bool]:
    """Solve on some rows of a kernel, which is centred on those rows without being copied.

    Parameters
    ----------
    matrix : ndarray of shape (n_all, n_all) or (n_all, n_features)
        The kernel, or features whose inner products it holds. Single precision will do.
    is_kernel : bool
        Which of the two it is.
    rows : ndarray of int, of shape (n_rows,)
    target : ndarray of shape (n_rows,)
        It sums to zero.
    alphas : ndarray of shape (n_alphas,)
    tolerance : float
        The length of the residual to stop at, relative to the target's.

    Returns
    -------
    weights : ndarray of shape (n_alphas, n_rows)
    has_converged : bool
    """
    shifts = alphas - alphas.min()
    weights, directions = np.zeros((len(alphas), len(rows))), np.empty((len(alphas), len(rows)))
    directions[:] = target
    residual, direction = target.copy(), target.copy()
    padded = np.zeros(len(matrix), matrix.dtype)
    # Each alpha's residual is that of the smallest, times its ratio.
    ratios, earlier_ratios = np.ones(len(alphas)), np.ones(len(alphas))
    size, earlier_step, earlier_turn = residual @ residual, 1.0, 0.0
    goal = tolerance**2 * size
    for _ in range(_MOST_STEPS):
        if size <= goal:
            return weights, True
        padded[rows] = direction
        image = (matrix @ (padded if is_kernel else padded @ matrix))[rows].astype(np.float64)
        image += alphas.min() * direction - image.mean()
        curvature = direction @ image
        if not curvature > 0:  # rounding has outweighed alpha
            break
        step = size / curvature
        residual -= step * image
        earlier_size, size = size, residual @ residual
        turn = size / earlier_size
        direction = residual + turn * direction
        for i in range(len(alphas)):
            if ratios[i] ** 2 * earlier_size <= goal:
                continue
            memory = step * earlier_turn / earlier_step * (1 - ratios[i] / earlier_ratios[i])
            shrinks_by = 1 / (1 + shifts[i] * step + memory)
            earlier_ratios[i], ratios[i] = ratios[i], ratios[i] * shrinks_by
            for row in range(len(rows)):
                along = directions[i, row]
                weights[i, row] += step * shrinks_by * along
                directions[i, row] = ratios[i] * residual[row] + turn * shrinks_by**2 * along
        earlier_step, earlier_turn = step, turn
    return weights, False
