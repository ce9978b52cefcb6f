"""Support-vector machines on precomputed kernels. Tests hold them to `SVC` and `SVR`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from bidsnet.models.base import ClassWeight, class_weights
from bidsnet.numerics.smo import solve_classifiers
from bidsnet.statistics.scores import indicators, is_continuous
from bidsnet.util.compat import fit_libsvm

_TUBE_IN_SDS = 0.1
# Past this, or on a linear kernel, a fit can take so many steps that libsvm is the quicker:
# it sets settled rows aside ("shrinking").
_MOST_ROWS_WITHOUT_SHRINKING = 1000


def solve_duals(
    kernel: np.ndarray, labels: np.ndarray, n_outputs: int, grid: np.ndarray, weight: ClassWeight
) -> tuple[np.ndarray, np.ndarray]:
    """Signed dual weights (C × rows × outputs) and intercepts (C × 1 × outputs), for ascending C.

    A continuous target is standardised for the fit, so that C does not depend on its unit.
    """
    kernel = np.ascontiguousarray(kernel)
    if is_continuous(labels):
        centre, spread = labels.mean(), labels.std() or 1.0
        targets = (labels - centre) / spread
        duals, intercepts = _path(kernel, targets, grid, epsilon=_TUBE_IN_SDS)
        return spread * duals[..., None], centre + spread * intercepts[:, None, None]
    paths = [
        _path(kernel, members.astype(float), grid, class_weight=class_weights(members, weight))
        for members in indicators(labels, n_outputs).T.astype(int)
    ]
    duals, intercepts = (np.stack(arrays, axis=-1) for arrays in zip(*paths, strict=True))
    return -duals, -intercepts[:, None]  # libsvm's positive class is the first


def search_solver(
    labels: np.ndarray, n_outputs: int, grid: np.ndarray, weight: ClassWeight, is_linear: bool
) -> Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]:
    """The quickest way from a kernel to what `solve_duals` gives, within libsvm's tolerance."""
    by_libsvm = partial(solve_duals, labels=labels, n_outputs=n_outputs, grid=grid, weight=weight)
    if is_continuous(labels) or is_linear or len(labels) > _MOST_ROWS_WITHOUT_SHRINKING:
        return by_libsvm
    if len(np.unique(labels)) < max(n_outputs, 2):  # an inner split can lack a class
        return by_libsvm
    members = np.ascontiguousarray(indicators(labels, n_outputs).T)
    weights = np.array([class_weights(output, weight) for output in members.astype(int)])
    costs = grid.astype(np.float64)
    return lambda kernel: solve_classifiers(kernel, members, weights, costs)


def _path(
    kernel: np.ndarray, targets: np.ndarray, grid: np.ndarray, **options: Any
) -> tuple[np.ndarray, np.ndarray]:
    duals, intercepts = np.zeros((len(grid), len(targets))), np.empty(len(grid))
    lightest = np.min(options.get("class_weight", 1.0))
    for i, C in enumerate(grid):
        support, weights, intercepts[i] = fit_libsvm(kernel, targets, C, **options)
        duals[i, support] = weights
        if np.abs(weights).max(initial=0) < C * lightest / 3:
            # No weight came near its bound, so a larger C would repeat the same steps.
            duals[i:], intercepts[i:] = duals[i], intercepts[i]
            break
    return duals, intercepts
