"""Support-vector classifiers for a search, which fits thousands of small ones.

With signs y of ±1, and a cost c for each row, the signed dual weights w solve

    min ½ wᵀKw − yᵀw,  where Σ w = 0 and each y·w is between 0 and c

This is libsvm's sequential minimal optimisation: each step moves weight from one row to another.
It takes the very steps of `SVC(shrinking=False)`, several times as fast. libsvm spends much of a
small fit on setting up, and its loops are not vectorised.
"""

import numpy as np

from bidsnet.numerics.jit import kernel, unfused_kernel

_TOLERANCE = 1e-3
_LEAST_CURVATURE = 1e-12
_ALL_BUT_SIGN = (1 << 63) - 1


@kernel
def solve_classifiers(
    products: np.ndarray, is_positive: np.ndarray, class_weights: np.ndarray, grid: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fit a classifier for each output and each C, on one kernel.

    Parameters
    ----------
    products : ndarray of shape (n_rows, n_rows)
        The kernel.
    is_positive : ndarray of bool, of shape (n_outputs, n_rows)
        Each output must have rows of both classes.
    class_weights : ndarray of shape (n_outputs, 2)
        What C is multiplied by in the negative class, and in the positive one.
    grid : ndarray of shape (n_values,)
        The values of C, in ascending order.

    Returns
    -------
    duals : ndarray of shape (n_values, n_rows, n_outputs)
    intercepts : ndarray of shape (n_values, 1, n_outputs)
        `products @ duals + intercepts` is higher for the positive class.
    """
    n_outputs, n = is_positive.shape
    duals, intercepts = np.empty((len(grid), n, n_outputs)), np.empty((len(grid), 1, n_outputs))
    # Rows that can never move fill up the vector registers; a scalar remainder would be slower.
    width = -(-n // 16) * 16
    matrix = np.zeros((n, width), np.float32)  # libsvm's precision, except on the diagonal
    diagonal, lowest, highest = np.zeros(width), np.zeros(width), np.zeros(width)
    weights, residuals = np.zeros(width), np.zeros(width)
    for output in range(n_outputs):
        # As in libsvm, the negative class comes first and has y = +1. The order settles ties.
        negatives = np.flatnonzero(~is_positive[output])
        order = np.concatenate((negatives, np.flatnonzero(is_positive[output])))
        for i in range(n):
            diagonal[i] = products[order[i], order[i]]
            for j in range(n):
                matrix[i, j] = products[order[i], order[j]]
        # Once no weight has met its cost, a higher C would repeat the same steps.
        cost_matters = True
        for c in range(len(grid)):
            if cost_matters:
                for i in range(n):
                    is_first = i < len(negatives)
                    weights[i], residuals[i] = 0.0, 1.0 if is_first else -1.0
                    highest[i] = grid[c] * class_weights[output, 0] if is_first else 0.0
                    lowest[i] = 0.0 if is_first else -grid[c] * class_weights[output, 1]
                cost_matters = _descend(matrix, diagonal, lowest, highest, weights, residuals)
            intercepts[c, 0, output] = -_intercept(lowest, highest, weights, residuals)
            for i in range(n):
                duals[c, order[i], output] = -weights[i]
    return duals, intercepts


# A step leaves its two rows tied, so rounding often picks the next one. It has to be libsvm's.
@unfused_kernel
def _descend(
    matrix: np.ndarray,
    diagonal: np.ndarray,
    lowest: np.ndarray,
    highest: np.ndarray,
    weights: np.ndarray,
    residuals: np.ndarray,
) -> bool:
    """Improve `weights` and their `residuals`, y − Kw. Say whether any weight met its cost."""
    width = len(weights)
    ranks = np.empty(width, np.int64)
    # Subtracting infinity rules a row out, more quickly than a comparison with its bounds.
    cannot_rise, cannot_fall = np.empty(width), np.empty(width)
    for t in range(width):
        cannot_rise[t] = 0.0 if weights[t] < highest[t] else np.inf
        cannot_fall[t] = 0.0 if weights[t] > lowest[t] else np.inf
    i, j, rise, fall, met_cost = 0, 0, 0.0, 0.0, False
    while True:
        # Row i gains weight. Of those that have room, it has the highest residual.
        top = _rank(-np.inf)
        for t in range(width):
            residual = residuals[t] - (matrix[i, t] * rise + matrix[j, t] * fall)  # the last step
            residuals[t] = residual
            ranks[t] = _rank(residual - cannot_rise[t])
            top = max(top, ranks[t])
        most, i = _value(top), _last_place(ranks, top)

        # Row j loses as much. It is the one with which the objective falls furthest.
        best, widest, diagonal_i = 0, 0, diagonal[i]
        for t in range(width):
            gap = most - residuals[t] - cannot_fall[t]
            gap = gap if gap > 0.0 else 0.0
            curvature = _positive(diagonal_i + diagonal[t] - 2.0 * matrix[i, t])
            ranks[t] = _bits(gap * gap / curvature)
            best, widest = max(best, ranks[t]), max(widest, _bits(gap))
        if not _TOLERANCE <= _value(widest) < np.inf:  # NaN must not loop for ever
            return met_cost
        j = _last_place(ranks, best)

        step = (most - residuals[j]) / _positive(diagonal_i + diagonal[j] - 2.0 * matrix[i, j])
        risen, fallen, total = weights[i] + step, weights[j] - step, weights[i] + weights[j]
        if total > highest[i] + lowest[j]:  # then i reaches its bound before j does
            if risen > highest[i]:
                risen, fallen = highest[i], total - highest[i]
        elif fallen < lowest[j]:
            risen, fallen = total - lowest[j], lowest[j]
        if risen >= highest[i] > 0.0 or fallen <= lowest[j] < 0.0:
            met_cost = True
        rise, fall = risen - weights[i], fallen - weights[j]
        weights[i], weights[j] = risen, fallen
        for t in (i, j):
            cannot_rise[t] = 0.0 if weights[t] < highest[t] else np.inf
            cannot_fall[t] = 0.0 if weights[t] > lowest[t] else np.inf


@kernel
def _intercept(
    lowest: np.ndarray, highest: np.ndarray, weights: np.ndarray, residuals: np.ndarray
) -> float:
    """The mean residual of the rows between their bounds, or else the middle of what is optimal."""
    total, count, most, least = 0.0, 0, -np.inf, np.inf
    for t in range(len(weights)):
        if lowest[t] < weights[t] < highest[t]:
            total, count = total + residuals[t], count + 1
        elif weights[t] < highest[t]:
            most = max(most, residuals[t])
        elif weights[t] > lowest[t]:
            least = min(least, residuals[t])
    return total / count if count else (most + least) / 2


@kernel
def _positive(curvature: float) -> float:
    return curvature if curvature > 0.0 else _LEAST_CURVATURE


@kernel
def _last_place(ranks: np.ndarray, wanted: int) -> int:
    place = 0
    for t in range(len(ranks)):
        place = max(place, t if ranks[t] == wanted else 0)
    return place


@kernel
def _bits(value: float) -> int:
    """A float's bits, which are its `_rank` unless it is negative."""
    return int(np.float64(value).view(np.int64))


@kernel
def _rank(value: float) -> int:
    """An integer that orders as the float does. A maximum vectorises only over integers."""
    bits = _bits(value)
    return bits ^ ((bits >> 63) & _ALL_BUT_SIGN)


@kernel
def _value(rank: int) -> float:
    """The float that has this `_rank`."""
    return np.int64(rank ^ ((rank >> 63) & _ALL_BUT_SIGN)).view(np.float64)
