"""Newton's method for a logistic regression with few columns, along a path of penalties.

    min Σ_i s_i·log(1 + exp(−m_iᵀw)) + ½·Σ_j r_j·w_j²

m_i is a row with the sign of its class. The last column is the intercept, and has no penalty.
"""

import numpy as np

from bidsnet.numerics.jit import kernel

MOST_COLUMNS = 100
"""Past this, forming the Hessian costs more than the steps that L-BFGS needs without it."""
_MOST_STEPS, _SMALLEST_STEP = 200, 1e-10
# Limits on Newton's decrement, which is twice the loss that is still to be gained.
_CONVERGED, _NEAR = 1e-13, 0.5


@kernel
def newton_path(margins: np.ndarray, weight: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """Solve for each C in ascending order, each started from the last.

    Parameters
    ----------
    margins : ndarray of shape (n_rows, n_columns)
    weight : ndarray of shape (n_rows,)
    grid : ndarray of shape (n_values,)
        The values of C, whose inverse is the penalty r.

    Returns
    -------
    ndarray of shape (n_values, n_columns)
    """
    path = np.empty((len(grid), margins.shape[1]))
    solution = np.zeros(margins.shape[1])
    hessian = _hessian(margins, weight / 4)
    for i in range(len(grid)):
        ridge = np.full(len(solution), 1 / grid[i])
        ridge[-1] = 0
        hessian = _descend(margins, weight, ridge, solution, hessian)
        path[i] = solution
    return path


@kernel
def fit_each(
    columns: np.ndarray, is_positive: np.ndarray, weights: np.ndarray, penalty: float
) -> np.ndarray:
    """Solve many small problems, each from its linear discriminant.

    Parameters
    ----------
    columns : ndarray of shape (n_problems, n_columns, n_rows)
        Without the intercept.
    is_positive, weights : ndarray of shape (n_problems, n_rows)
    penalty : float

    Returns
    -------
    ndarray of shape (n_problems, n_columns + 1)
    """
    n_problems, n_columns, n_rows = columns.shape
    solutions = np.empty((n_problems, n_columns + 1))
    margins = np.empty((n_rows, n_columns + 1))
    ridge = np.full(n_columns + 1, penalty)
    ridge[-1] = 0
    for i in range(n_problems):
        for row in range(n_rows):
            sign = 1.0 if is_positive[i, row] else -1.0
            for column in range(n_columns):
                margins[row, column] = sign * columns[i, column, row]
            margins[row, n_columns] = sign
        weight = weights[i]
        hessian = _hessian(margins, weight / 4)
        pull = weight @ margins / 2
        solution = _solve_factored(np.linalg.cholesky(hessian + np.diag(ridge)), pull)
        unexplained = max(1 - solution @ pull / weight.sum(), 0.1)
        solutions[i] = solution / unexplained
        _descend(margins, weight, ridge, solutions[i], hessian * unexplained)
    return solutions


@kernel
def _descend(
    margins: np.ndarray,
    weight: np.ndarray,
    ridge: np.ndarray,
    solution: np.ndarray,
    hessian: np.ndarray,
) -> np.ndarray:
    """Move `solution` to the minimum. It is given a recent Hessian of the loss, and returns one."""
    factor = np.linalg.cholesky(hessian + np.diag(ridge))
    earlier, is_stale = np.inf, False
    for _ in range(_MOST_STEPS):
        margin = margins @ solution
        wrong = 1 / (1 + np.exp(margin))
        gradient = ridge * solution - (weight * wrong) @ margins
        if is_stale:
            hessian = _hessian(margins, weight * np.maximum(wrong * (1 - wrong), 1e-12))
            factor = np.linalg.cholesky(hessian + np.diag(ridge))
        step = _solve_factored(factor, gradient)
        decrement = gradient @ step
        if decrement > _NEAR:
            step *= _step_length(margin, margins @ step, weight, ridge, solution, step)
        solution -= step
        if decrement < _CONVERGED:
            break
        # The Hessian is the dear part, so it is kept while it still gains a digit a step.
        is_stale, earlier = decrement > 1e-2 * earlier, decrement
    return hessian


@kernel
def _hessian(margins: np.ndarray, curvatures: np.ndarray) -> np.ndarray:
    scaled = np.empty_like(margins)
    for row in range(len(margins)):
        for column in range(margins.shape[1]):
            scaled[row, column] = curvatures[row] * margins[row, column]
    return margins.T @ scaled


@kernel
def _step_length(
    margin: np.ndarray,
    change: np.ndarray,
    weight: np.ndarray,
    ridge: np.ndarray,
    solution: np.ndarray,
    step: np.ndarray,
) -> float:
    """Halve the step until it lowers the loss."""
    before, length = _loss(margin, weight, ridge, solution), 1.0
    while length > _SMALLEST_STEP:
        if _loss(margin - length * change, weight, ridge, solution - length * step) < before:
            break
        length /= 2
    return length


@kernel
def _loss(margin: np.ndarray, weight: np.ndarray, ridge: np.ndarray, solution: np.ndarray) -> float:
    total = 0.0
    for row in range(len(margin)):
        total += weight[row] * (max(-margin[row], 0.0) + np.log1p(np.exp(-abs(margin[row]))))
    return total + ridge @ solution**2 / 2


@kernel
def _solve_factored(lower: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Solve (lower · lowerᵀ) x = target."""
    x = target.copy()
    for i in range(len(x)):
        for j in range(i):
            x[i] -= lower[i, j] * x[j]
        x[i] /= lower[i, i]
    for i in range(len(x) - 1, -1, -1):
        for j in range(i + 1, len(x)):
            x[i] -= lower[j, i] * x[j]
        x[i] /= lower[i, i]
    return x
