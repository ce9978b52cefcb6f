"""The exact lasso path where most predictors get a weight, as in `src` on wide features.

It follows the same path as `homotopy`, event by event. But `homotopy` reads its whole factor at
each event, and once that outgrows the processor's cache, the time goes to waiting for memory.

Here the Gram matrix is swept instead, as in stepwise regression. The swept matrix is the tableau.
An event needs only one row of it, and changes all of it by one outer product. So the changes wait
in a short list, and BLAS applies many at once.

Sweeping is the less stable way when predictors are nearly dependent. So each answer is checked
against the conditions of optimality, and `homotopy` solves again whatever fails them.
"""

import numpy as np
from scipy.linalg.blas import dsyrk

from bidsnet.numerics.homotopy import (
    NEGLIGIBLE,
    SMALLEST_PIVOT,
    next_event,
    solve_lasso,
    subtract_rows,
)
from bidsnet.numerics.jit import kernel
from bidsnet.numerics.linalg import padded_rows

_BATCH = 64
_EVENTS_PER_PREDICTOR = 10
_ROUNDING = 1e-12
# With fewer weights than this, or than this share of the predictors, `homotopy` is the quicker.
_FEWEST_WEIGHTS, _LEAST_SHARE = 80, 0.15
_ENTERED, _LEFT = 0, 1


def solve_large_lasso(gram: np.ndarray, products: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    """Give what `homotopy.solve_lasso` gives, by sweeping if that is quicker.

    The first target shows how many weights to expect.
    """
    first = solve_lasso(gram, products[:1], penalties)
    others = products[1:]
    if np.count_nonzero(first[0]) < max(_FEWEST_WEIGHTS, _LEAST_SHARE * len(gram)):
        weights = solve_lasso(gram, others, penalties)
    else:
        weights = sweep_paths(gram, others, penalties)
        failed = ~_is_optimal(gram, others, penalties, weights)
        weights[:, failed] = solve_lasso(gram, others[failed], penalties)
    return np.concatenate([first, weights], axis=1)


def sweep_paths(gram: np.ndarray, products: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    """Return penalties × targets × predictors, unchecked. The arguments are `solve_lasso`'s."""
    n, targets, penalties = len(gram), padded_rows(products), penalties.astype(np.float64)
    width = targets.shape[1]
    tableau, waiting = np.zeros((width, width)), np.empty((2, _BATCH, width))
    weights = np.zeros((len(products), len(penalties), width))
    for offset, path in zip(targets, weights, strict=True):
        tableau[:n, :n] = gram
        slope, sign = np.zeros(width), np.zeros(width)
        penalty = np.abs(offset).max()
        negligible = NEGLIGIBLE * penalty
        for _ in range(_EVENTS_PER_PREDICTOR * width // _BATCH):
            penalty, counts = _follow_batch(
                tableau, waiting, offset, slope, sign, penalty, negligible, penalties, path
            )
            if penalty <= penalties[0]:
                break
            for kind, factor in ((_ENTERED, -1.0), (_LEFT, 1.0)):
                if counts[kind]:
                    # tableau += factor·rowsᵀ·rows in the lower triangle. Transposed, it is in
                    # Fortran's order, and is changed in place.
                    rows = waiting[kind, : counts[kind]]
                    dsyrk(factor, rows.T, beta=1.0, c=tableau.T, overwrite_c=True)
    return weights.swapaxes(0, 1)[..., :n]


def _is_optimal(
    gram: np.ndarray, products: np.ndarray, penalties: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """For each target, whether its weights are the minimum at every penalty."""
    is_optimal = np.ones(len(products), bool)
    tolerance = _ROUNDING * np.abs(products).max(axis=1)
    for penalty, at_penalty in zip(penalties, weights, strict=True):
        gradient = products - at_penalty @ gram
        if_active = np.abs(gradient - penalty * np.sign(at_penalty))
        violation = np.where(at_penalty != 0, if_active, np.abs(gradient) - penalty)
        is_optimal &= violation.max(axis=1) <= tolerance
    return is_optimal


@kernel
def _follow_batch(
    tableau: np.ndarray,
    waiting: np.ndarray,
    offset: np.ndarray,
    slope: np.ndarray,
    sign: np.ndarray,
    penalty: float,
    negligible: float,
    penalties: np.ndarray,
    path: np.ndarray,
) -> tuple[float, np.ndarray]:
    """Go down from `penalty` for one batch of events, and write the weights passed into `path`.

    Return the penalty reached, and how many rows of `waiting` each kind of event has filled.
    """
    width = len(offset)
    row, events = np.empty(width), np.empty(width)
    event_bits = events.view(np.int64)
    counts = np.zeros(2, np.int64)
    for _ in range(_BATCH):
        k = next_event(offset, slope, sign, penalty, negligible, events, event_bits)
        for level in range(len(penalties)):
            if events[k] <= penalties[level] < penalty:
                for j in range(width):
                    weight = offset[j] + penalties[level] * slope[j]
                    path[level, j] = weight if weight * sign[j] > SMALLEST_PIVOT else 0.0
        penalty = events[k]
        if penalty <= penalties[0]:
            break

        _take_row(tableau, waiting, counts, k, row)
        scale = 1.0 / np.sqrt(max(abs(row[k]), SMALLEST_PIVOT))
        if sign[k] == 0.0:
            kind, sign[k] = _ENTERED, 1.0 if offset[k] > 0.0 else -1.0
            slope_step = (slope[k] - sign[k]) * scale
            row[k], slope[k] = -1.0, 0.0
        else:
            kind, slope_step = _LEFT, -slope[k] * scale
            row[k], slope[k], sign[k] = 1.0, sign[k], 0.0
        offset[k], offset_step = 0.0, -penalty * slope_step
        change = waiting[kind, counts[kind]]
        counts[kind] += 1
        for j in range(width):
            change[j] = row[j] * scale
            offset[j] -= offset_step * change[j]
            slope[j] -= slope_step * change[j]
    return penalty, counts


@kernel
def _take_row(
    tableau: np.ndarray, waiting: np.ndarray, counts: np.ndarray, k: int, row: np.ndarray
) -> None:
    """Move row k of the tableau into `row`, with the changes that wait, and leave zeros behind."""
    for j in range(k):
        row[j], tableau[k, j] = tableau[k, j], 0.0
    for j in range(k, len(row)):  # only the lower triangle is kept
        row[j], tableau[j, k] = tableau[j, k], 0.0
    column = np.empty(_BATCH)
    for kind, factor in ((_ENTERED, 1.0), (_LEFT, -1.0)):
        for i in range(counts[kind]):
            column[i] = factor * waiting[kind, i, k]
        subtract_rows(row, waiting[kind], column, counts[kind])
        waiting[kind, : counts[kind], k] = 0.0
