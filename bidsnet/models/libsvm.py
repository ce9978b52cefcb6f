"""Support-vector machines on precomputed kernels. Tests hold them to `SVC` and `SVR`."""

from typing import Any

import numpy as np

from bidsnet.models.base import ClassWeight, class_weights
from bidsnet.statistics.scores import indicators, is_continuous
from bidsnet.util.compat import fit_libsvm

_TUBE_IN_SDS = 0.1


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
