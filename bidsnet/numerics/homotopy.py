"""The exact lasso and elastic-net path of every region, from one correlation matrix.

For centroid m, with r = R[:, m], G = R without region m, and λmax = max |r_j|, it solves

    min ½ wᵀGw − rᵀw + z·λmax·‖w‖₁ + ½·l2·λmax·‖w‖²

at each level z. The ridge term does not depend on z, so it only adds to G's diagonal, and
the solution is piecewise linear in λ = z·λmax. Between two events, the weight of an active
region and the gradient of an inactive one are both `offset + λ·slope`.

Each row of `factor` serves both kinds of region. Its active columns hold −B, where BᵀB is
the inverse of the active block of G; its inactive columns hold B·G[active, :]. A region
therefore enters with one matrix-vector product and leaves with one reflection, and no
triangular system is ever solved.

A region in the span of the active ones has offset zero, so it never enters: duplicates and
rank-deficient series need no special case. Tied regions enter in index order.
"""

import numpy as np

from bidsnet.numerics.jit import kernel
from bidsnet.numerics.linalg import padded_rows

# Smaller offsets are rounding; ignoring one breaks optimality by no more than its size.
NEGLIGIBLE = 1e-10
# Raising a pivot to this equals adding as much to one diagonal element of G.
SMALLEST_PIVOT = 1e-12
_EVENTS_PER_REGION = 200
_INDEX_MASK = (1 << 13) - 1
MOST_PREDICTORS = 8000


def solve_paths(
    correlation: np.ndarray, levels: np.ndarray, l2: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Regress each region on the others, at each level of the penalty.

    Parameters
    ----------
    correlation : ndarray of shape (n_regions, n_regions)
        A region whose row is zero takes no part.
    levels : ndarray of shape (n_levels,)
        Ascending shares of λmax, in (0, 1].
    l2 : float
        The ridge penalty, as a share of λmax. Zero gives the lasso.

    Returns
    -------
    starts : ndarray of shape (n_regions * n_levels + 1,)
        Where each row of the weights starts, in CSR form. There is one row for each centroid and
        level in turn.
    members, values : ndarray of shape (n_weights,)
        The region and the value of each weight that is not zero.
    """
    return _solve_paths(padded_rows(correlation), levels, float(l2))


def solve_lasso(gram: np.ndarray, products: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    """Solve the lasso for several targets, from the products of their predictors.

    For each row r of `products`, and each penalty:

        min ½ wᵀ·gram·w − rᵀw + penalty·‖w‖₁

    Parameters
    ----------
    gram : ndarray of shape (n_predictors, n_predictors)
        The predictors' products with each other.
    products : ndarray of shape (n_targets, n_predictors)
        Their products with each target.
    penalties : ndarray of shape (n_penalties,)
        In ascending order.

    Returns
    -------
    ndarray of shape (n_penalties, n_targets, n_predictors)
        The weights.
    """
    bordered = padded_rows(np.pad(gram, (0, 1)))
    return _solve_lasso(bordered, np.ascontiguousarray(products), penalties.astype(np.float64))


@kernel
def _solve_lasso(gram: np.ndarray, products: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    """Each target in turn is written into the last row, and is the centroid."""
    n, width = gram.shape
    factor = np.empty((n + 4, width))
    members = np.empty((len(penalties), n), np.int32)
    values = np.empty((len(penalties), n))
    sizes = np.empty(len(penalties), np.int64)
    weights = np.zeros((len(penalties), len(products), n - 1))
    for target in range(len(products)):
        gram[n - 1, : n - 1] = products[target]
        levels = penalties / max(np.abs(products[target]).max(), SMALLEST_PIVOT)
        _follow_path(gram, n - 1, levels, 0.0, factor, members, values, sizes)
        for level in range(len(penalties)):
            for i in range(sizes[level]):
                weights[level, target, members[level, i]] = values[level, i]
    return weights


@kernel
def _solve_paths(
    gram: np.ndarray, levels: np.ndarray, l2: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    n, width = gram.shape
    n_levels = len(levels)
    factor = np.empty((n + 4, width))
    level_members = np.empty((n_levels, n), np.int32)
    level_values = np.empty((n_levels, n))
    sizes = np.empty(n_levels, np.int64)
    starts = np.zeros(n * n_levels + 1, np.int64)
    members = np.empty(24 * n * n_levels, np.int32)
    values = np.empty(len(members))
    stored = 0
    for centroid in range(n):
        _follow_path(gram, centroid, levels, l2, factor, level_members, level_values, sizes)
        if stored + n * n_levels > len(members):
            members = np.concatenate((members, members))
            values = np.concatenate((values, values))
        for level in range(n_levels):
            for i in range(sizes[level]):
                members[stored + i] = level_members[level, i]
                values[stored + i] = level_values[level, i]
            stored += sizes[level]
            starts[centroid * n_levels + level + 1] = stored
    return starts, members[:stored], values[:stored]


@kernel
def _follow_path(
    gram: np.ndarray,
    centroid: int,
    levels: np.ndarray,
    l2: float,
    factor: np.ndarray,
    members: np.ndarray,
    values: np.ndarray,
    sizes: np.ndarray,
) -> None:
    """Follow one centroid's path down from λmax, and write out its weights at each level.

    They go into the first `sizes[level]` places of `members[level]` and `values[level]`.
    """
    n, width = gram.shape
    offset = gram[centroid].copy()
    offset[centroid] = 0.0
    slope = np.zeros(width)
    sign = np.zeros(width)  # of each active weight; zero where inactive
    row = np.empty(width)
    column = np.empty(n + 4)
    events = np.empty(width)
    event_bits = events.view(np.int64)

    lambda_max = 0.0
    for j in range(n):
        lambda_max = max(lambda_max, abs(offset[j]))
    sizes[:] = 0
    if lambda_max < SMALLEST_PIVOT:  # uncorrelated with every region, up to rounding
        return
    ridge = l2 * lambda_max
    negligible = NEGLIGIBLE * lambda_max
    penalty = lambda_max
    rank = 0
    level = len(levels) - 1

    for _ in range(_EVENTS_PER_REGION * n):
        region = next_event(offset, slope, sign, penalty, negligible, events, event_bits)
        penalty = events[region]

        while levels[level] * lambda_max >= penalty:
            at = levels[level] * lambda_max
            count = 0
            for j in range(n):
                weight = offset[j] + at * slope[j]
                members[level, count] = j
                values[level, count] = weight
                count += weight * sign[j] > SMALLEST_PIVOT
            sizes[level] = count
            level -= 1
            if level < 0:
                return

        for i in range(rank):
            column[i] = factor[i, region]
            factor[i, region] = 0.0
        if sign[region] == 0.0:
            for j in range(width):
                row[j] = gram[region, j] * (1.0 - abs(sign[j]))
            subtract_rows(row, factor, column, rank)
            pivot = gram[region, region] + ridge
            for i in range(rank):
                pivot -= column[i] * column[i]
            scale = 1.0 / np.sqrt(max(pivot, SMALLEST_PIVOT))
            row[centroid] = 0.0
            sign[region] = 1.0 if offset[region] > 0.0 else -1.0
            slope_step = (slope[region] - sign[region]) * scale
            # Equal to offset·scale but for rounding, which a tiny pivot would turn into a jump.
            offset_step = -penalty * slope_step
            offset[region] = slope[region] = 0.0
            row[region] = -1.0
            for j in range(width):
                entry = row[j] * scale
                factor[rank, j] = entry
                offset[j] -= offset_step * entry
                slope[j] -= slope_step * entry
            rank += 1
        else:
            rank -= 1
            _drop(gram, region, rank, factor, column, row, offset, slope, sign)
    raise ArithmeticError("the regularisation path did not end")


@kernel
def next_event(
    offset: np.ndarray,
    slope: np.ndarray,
    sign: np.ndarray,
    penalty: float,
    negligible: float,
    events: np.ndarray,
    event_bits: np.ndarray,
) -> int:
    """Return the next region to enter or leave as λ falls from `penalty`.

    `events` gets the λ at which each would, and `event_bits` is the same memory as integers.
    """
    # The λ at which each inactive gradient reaches ±λ, or each active weight reaches zero.
    for j in range(len(events)):
        size = abs(offset[j])
        along = slope[j] if offset[j] > 0.0 else -slope[j]
        rate = (1.0 - abs(sign[j])) - along
        when = size / rate if size < penalty * rate else penalty
        is_due = (size > negligible) & (sign[j] * offset[j] <= 0.0)
        events[j] = when if is_due else 0.0
    # Non-negative floats order as their bits do. With the index in the lowest bits, one
    # integer maximum, which vectorises, finds the next event and settles ties.
    best = 0
    for j in range(len(events)):
        best = max(best, (event_bits[j] | _INDEX_MASK) - j)
    return _INDEX_MASK - (best & _INDEX_MASK)


@kernel
def subtract_rows(row: np.ndarray, factor: np.ndarray, column: np.ndarray, rank: int) -> None:
    """row −= columnᵀ·factor, over the first `rank` rows; four at a time to spare stores."""
    width = len(row)
    for i in range(0, rank - 3, 4):
        a, b, c, d = column[i], column[i + 1], column[i + 2], column[i + 3]
        for j in range(width):
            row[j] = (
                row[j]
                - a * factor[i, j]
                - b * factor[i + 1, j]
                - c * factor[i + 2, j]
                - d * factor[i + 3, j]
            )
    for i in range(rank - rank % 4, rank):
        a = column[i]
        for j in range(width):
            row[j] -= a * factor[i, j]


@kernel
def _drop(
    gram: np.ndarray,
    region: int,
    last: int,
    factor: np.ndarray,
    column: np.ndarray,
    row: np.ndarray,
    offset: np.ndarray,
    slope: np.ndarray,
    sign: np.ndarray,
) -> None:
    """Reflect the region's `column` of the factor onto row `last`, and discard that row."""
    n, width = gram.shape
    norm = 0.0
    for i in range(last + 1):
        norm += column[i] * column[i]
    norm = np.sqrt(norm)
    image = -norm if column[last] > 0.0 else norm
    column[last] -= image
    row[:] = 0.0
    subtract_rows(row, factor, column, last + 1)
    for i in range(last + 1):
        step = -column[i] / (image * column[last])
        for j in range(width):
            factor[i, j] += step * row[j]

    offset_step = offset[region] / image
    slope_step = slope[region] / image
    for j in range(width):
        offset[j] -= offset_step * factor[last, j]
        slope[j] -= slope_step * factor[last, j]
    offset[region] = offset_step / image
    slope[region] = sign[region] + slope_step / image
    sign[region] = 0.0
    for j in range(n):
        if sign[j] != 0.0:
            for i in range(last):
                factor[i, region] -= factor[i, j] * gram[region, j]
