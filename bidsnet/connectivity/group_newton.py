"""The group-lasso path of every region, from one correlation matrix.

For centroid m, with r = R[:, m], G = R without region m, and λmax = max_g ‖r_g‖, it solves

    min ½ wᵀGw − rᵀw + z·λmax·Σ_g ‖w_g‖

at each level z, from the highest down, each started from the last. Two moves alternate, and
neither raises the objective. A sweep over the groups lets them enter and leave. Then a Newton
step moves all active weights together, where the objective is smooth: block descent alone
crawls when groups are correlated, as brain regions are.
"""

import numpy as np

from bidsnet.connectivity.sparse_regression import SparseRows
from bidsnet.numerics.jit import kernel
from bidsnet.numerics.linalg import padded_rows

_TOLERANCE = 1e-7  # of λmax, in the optimality conditions
_ROUNDING = 1e-12
_DAMPING = 1e-9
_MAX_STEPS = 2000


def solve_group_paths(
    correlation: np.ndarray, groups: np.ndarray, levels: np.ndarray
) -> SparseRows:
    """Regress each region on the others by the group lasso, at each level of the penalty.

    Parameters
    ----------
    correlation : ndarray of shape (n_regions, n_regions)
        A region whose row is zero takes no part.
    groups : ndarray of int, of shape (n_regions,)
        Each region's group.
    levels : ndarray of shape (n_levels,)
        Ascending shares of λmax.

    Returns
    -------
    SparseRows
        The weights in CSR form (row starts, members, values), with one row for each centroid and
        level in turn.
    """
    order = np.argsort(groups, kind="stable")
    bounds = np.append(np.unique(groups[order], return_index=True)[1], len(groups))
    gram = padded_rows(correlation[np.ix_(order, order)])
    # Unsigned indices spare numba a check for negative ones at each use.
    return _solve_paths(gram, bounds.astype(np.uint32), np.argsort(order).astype(np.uint32), levels)


@kernel
def _solve_paths(
    gram: np.ndarray, bounds: np.ndarray, place: np.ndarray, levels: np.ndarray
) -> SparseRows:
    """Solve for every centroid, with the regions of `gram` sorted by group.

    Group g is `bounds[g]:bounds[g + 1]`, and `place` is where the sorting put each region.
    """
    n, n_levels = len(gram), len(levels)
    path, hessian = np.empty((n_levels, n)), np.empty((n, n))
    starts = np.zeros(n * n_levels + 1, np.int64)
    members = np.empty(24 * n * n_levels, np.int32)
    values = np.empty(len(members))
    stored = 0
    for centroid in range(n):
        _follow_path(gram, bounds, place[centroid], levels, path, hessian)
        if stored + n * n_levels > len(members):
            members = np.concatenate((members, members))
            values = np.concatenate((values, values))
        for level in range(n_levels):
            for region in range(n):
                members[stored], values[stored] = region, path[level, place[region]]
                stored += values[stored] != 0.0
            starts[centroid * n_levels + level + 1] = stored
    return starts, members[:stored], values[:stored]


@kernel
def _follow_path(
    gram: np.ndarray,
    bounds: np.ndarray,
    centroid: int,
    levels: np.ndarray,
    path: np.ndarray,
    hessian: np.ndarray,
) -> None:
    """Fill `path`, which is levels × regions, with the weights of one centroid."""
    n = len(gram)
    weights, scratch = np.zeros(n), np.empty((2, n))
    active, active_bounds = np.empty(n, np.uint32), np.empty(n + 1, np.uint32)
    residual = gram[centroid].copy()  # r − Gw, which is zero for the centroid
    residual[centroid] = 0.0
    lambda_max = 0.0
    for g in range(len(bounds) - 1):
        lambda_max = max(lambda_max, _norm(residual, bounds[g], bounds[g + 1]))
    path[:] = 0.0
    if lambda_max < _ROUNDING:
        return
    for level in range(len(levels) - 1, -1, -1):
        penalty, tolerance = levels[level] * lambda_max, _TOLERANCE * lambda_max
        for _ in range(_MAX_STEPS):
            count = _list_active(gram, bounds, centroid, weights, active, active_bounds)
            is_cut_short = _newton_step(
                gram, active, active_bounds, count, penalty, weights, residual, hessian, scratch
            )
            residual[centroid] = 0.0
            # Until a step is whole, groups only leave; else one could come and go for ever.
            if _sweep(
                gram,
                bounds,
                centroid,
                penalty,
                tolerance,
                is_cut_short,
                weights,
                residual,
                scratch[0],
            ):
                break
        else:
            raise ArithmeticError("the group lasso did not converge")
        path[level] = weights


@kernel
def _list_active(
    gram: np.ndarray,
    bounds: np.ndarray,
    centroid: int,
    weights: np.ndarray,
    active: np.ndarray,
    active_bounds: np.ndarray,
) -> int:
    """Fill in the regions of the groups that have a weight, and return how many groups do."""
    size = count = active_bounds[0] = 0
    for g in range(len(bounds) - 1):
        has_weight = False
        for j in range(bounds[g], bounds[g + 1]):
            has_weight |= weights[j] != 0.0
        if has_weight:
            for j in range(bounds[g], bounds[g + 1]):
                active[size] = j
                size += j != centroid and gram[j, j] != 0.0
            count += 1
            active_bounds[count] = size
    return count


@kernel
def _norm(vector: np.ndarray, start: int, stop: int) -> float:
    total = 0.0
    for j in range(start, stop):
        total += vector[j] * vector[j]
    return np.sqrt(total)


@kernel
def _move(
    gram: np.ndarray, j: int, change: float, weights: np.ndarray, residual: np.ndarray
) -> None:
    """Add `change` to weight j, and keep the residual up to date."""
    weights[j] += change
    for i in range(len(residual)):
        residual[i] -= change * gram[j, i]


@kernel
def _sweep(
    gram: np.ndarray,
    bounds: np.ndarray,
    centroid: int,
    penalty: float,
    tolerance: float,
    only_leave: bool,
    weights: np.ndarray,
    residual: np.ndarray,
    pull: np.ndarray,
) -> bool:
    """Improve each group that breaks its optimality condition; say whether none does."""
    is_optimal = not only_leave
    for g in range(len(bounds) - 1):
        start, stop = bounds[g], bounds[g + 1]
        length = _norm(weights, start, stop)
        rate = penalty / length if length else 0.0
        violation = 0.0
        for j in range(start, stop):
            violation += (residual[j] - rate * weights[j]) ** 2
        is_settled = violation <= (tolerance if length else penalty + tolerance) ** 2
        if length == 0.0 if only_leave else is_settled:
            continue
        is_optimal = False

        # `pull` is the group's residual without its own weights. Try the best point along it.
        objective = penalty * length
        for j in range(start, stop):
            fitted = 0.0
            for i in range(start, stop):
                fitted += gram[j, i] * weights[i]
            pull[j] = 0.0 if j == centroid else residual[j] + fitted
            objective += weights[j] * (fitted / 2 - pull[j])
        strength = _norm(pull, start, stop)
        scale = 0.0
        if only_leave:
            if objective < 0.0 and length > _ROUNDING:
                continue
        elif strength > penalty:
            curvature = 0.0
            for j in range(start, stop):
                for i in range(start, stop):
                    curvature += pull[j] * gram[j, i] * pull[i]
            scale = (strength - penalty) * strength / curvature
            if length and -scale * strength * (strength - penalty) / 2 >= objective:
                continue
        for j in range(start, stop):
            _move(gram, j, scale * pull[j] - weights[j], weights, residual)
        residual[centroid] = 0.0
    return is_optimal


@kernel
def _newton_step(
    gram: np.ndarray,
    active: np.ndarray,
    bounds: np.ndarray,
    count: int,
    penalty: float,
    weights: np.ndarray,
    residual: np.ndarray,
    hessian: np.ndarray,
    scratch: np.ndarray,
) -> bool:
    """Step the `active` weights, in `count` groups; say whether a group reached zero first."""
    size = bounds[count]
    current, direction = scratch[0], scratch[1]
    for a in range(size):
        current[a] = weights[active[a]]
        for b in range(a + 1):
            hessian[a, b] = gram[active[a], active[b]]
        hessian[a, a] += _DAMPING  # copies of a region make it singular
    for g in range(count):
        length = _norm(current, bounds[g], bounds[g + 1])
        rate = penalty / length
        for a in range(bounds[g], bounds[g + 1]):
            direction[a] = residual[active[a]] - rate * current[a]
            if bounds[g + 1] - bounds[g] > 1:
                for b in range(bounds[g], a + 1):
                    hessian[a, b] += rate * ((a == b) - current[a] / length * current[b] / length)
    _solve_in_place(hessian, direction, size)

    # Stop where a group would pass through zero; the next sweep removes it.
    step, slope, curvature = 1.0, 0.0, 0.0
    for g in range(count):
        square = inward = 0.0
        for a in range(bounds[g], bounds[g + 1]):
            square += current[a] * current[a]
            inward -= current[a] * direction[a]
        if inward * step > square:
            step = square / inward
    reach = step
    for a in range(size):
        slope -= residual[active[a]] * direction[a]
        row = gram[active[a], active[a]] * direction[a] / 2
        for b in range(a):
            row += gram[active[a], active[b]] * direction[b]
        curvature += row * direction[a]
    for _ in range(40):
        change = step * (slope + step * curvature)
        for g in range(count):
            before = growth = 0.0
            for a in range(bounds[g], bounds[g + 1]):
                before += current[a] * current[a]
                growth += step * direction[a] * (2 * current[a] + step * direction[a])
            change += penalty * growth / (np.sqrt(max(before + growth, 0.0)) + np.sqrt(before))
        if change <= 0.0:
            for a in range(size):
                _move(gram, active[a], step * direction[a], weights, residual)
            return step == reach < 1.0
        step /= 2
    return False


@kernel
def _solve_in_place(lower: np.ndarray, vector: np.ndarray, size: int) -> None:
    """Overwrite `vector` with the solution of the symmetric system whose triangle is `lower`.

    This is Cholesky, written out: for a few dozen unknowns, a LAPACK call costs more than the work.
    """
    for a in range(size):
        for b in range(a + 1):
            total = lower[a, b]
            for k in range(b):
                total -= lower[a, k] * lower[b, k]
            # The diagonal holds reciprocals.
            lower[a, b] = total * lower[b, b] if b < a else 1 / np.sqrt(max(total, _DAMPING))
        for k in range(a):
            vector[a] -= lower[a, k] * vector[k]
        vector[a] *= lower[a, a]
    for a in range(size - 1, -1, -1):
        vector[a] *= lower[a, a]
        for k in range(a):
            vector[k] -= lower[a, k] * vector[a]
