import platform

import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from bidsnet.models.libsvm import search_solver, solve_duals

GRID = 2.0 ** np.arange(-8, 9, 2)


def problem(rows, columns, n_classes):
    generator = np.random.default_rng(rows)
    labels = generator.permutation(np.arange(rows) % 5 % n_classes)
    X = generator.normal(size=(rows, columns)) + 0.5 * labels[:, None]
    X[:3] = X[3:6]  # copies, between which the objective has no curvature
    return X, labels


@pytest.mark.parametrize("weight", ["balanced", "none"])
@pytest.mark.parametrize("gamma", [2.0**-8, 0.25, 256])
@pytest.mark.parametrize(("rows", "columns", "n_classes"), [(52, 15, 2), (32, 2, 2), (21, 6, 3)])
def test_a_search_takes_the_steps_of_libsvm(rows, columns, n_classes, gamma, weight):
    X, labels = problem(rows, columns, n_classes)
    kernel = rbf_kernel(X, gamma=gamma)
    positives = [1] if n_classes == 2 else range(n_classes)
    duals, intercepts = search_solver(labels, len(positives), GRID, weight, False)(kernel)
    class_weight = None if weight == "none" else weight
    for C, decisions in zip(GRID, kernel @ duals + intercepts, strict=True):
        peer = SVC(C=C, kernel="precomputed", class_weight=class_weight, shrinking=False)
        for output, label in enumerate(positives):
            expected = peer.fit(kernel, labels == label).decision_function(kernel)
            # Where libsvm itself was compiled with fused multiply-adds, only its tolerance holds.
            tolerance = 1e-9 if platform.machine() == "x86_64" else 2e-2
            np.testing.assert_allclose(decisions[:, output], expected, atol=tolerance)


def test_a_search_agrees_with_the_final_fit_within_the_tolerance_of_both():
    X, labels = problem(120, 4, 2)
    kernel = rbf_kernel(X, gamma=0.25)
    searched = search_solver(labels, 1, GRID, "balanced", False)(kernel)
    final = solve_duals(kernel, labels, 1, GRID, "balanced")
    found, expected = (kernel @ duals + intercepts for duals, intercepts in (searched, final))
    np.testing.assert_allclose(found, expected, atol=5e-3)


def test_a_kernel_of_nan_ends_the_search():
    _, labels = problem(20, 3, 2)
    duals, _ = search_solver(labels, 1, GRID, "none", False)(np.full((20, 20), np.nan))
    assert duals.shape == (len(GRID), 20, 1)
