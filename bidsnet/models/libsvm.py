"""Support-vector machines on precomputed kernels.

`SVC.fit` spends a millisecond checking its input, and a small problem takes libsvm a twentieth
of that, so a search calls scikit-learn's libsvm binding directly. Tests hold it to `SVC`.
"""

import numpy as np
from sklearn.svm import _libsvm


def solve_duals(
    kernel: np.ndarray, labels: np.ndarray, grid: np.ndarray, class_weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Signed dual weights (C × rows) and intercepts for ascending C; class 1 is positive."""
    _libsvm.set_verbosity_wrap(0)
    kernel = np.ascontiguousarray(kernel)
    targets = labels.astype(np.float64)
    duals, intercepts = np.zeros((len(grid), len(labels))), np.empty(len(grid))
    for i, C in enumerate(grid):
        support, _, _, weights, intercept, *_ = _libsvm.fit(
            kernel, targets, kernel="precomputed", C=C, class_weight=class_weights
        )
        # libsvm's positive class is the first.
        duals[i, support] = -weights[0]
        intercepts[i] = -intercept[0]
        if np.abs(weights).max(initial=0) < C * class_weights.min() / 3:
            # No weight came near its bound, so a larger C would repeat the same steps.
            duals[i:], intercepts[i:] = duals[i], intercepts[i]
            break
    return duals, intercepts
