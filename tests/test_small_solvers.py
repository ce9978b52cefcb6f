"""The solvers that make a fold cheap, against NumPy and scikit-learn."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_curve

from bidsnet import make_step
from bidsnet.numerics.logistic_newton import newton_path
from bidsnet.numerics.shifted_systems import solve_shifted
from bidsnet.statistics.scores import roc_points

SEEDS = st.integers(0, 999)


@given(SEEDS, st.integers(3, 80), st.booleans())
def test_shifted_systems_equal_direct_solutions(seed, columns, is_kernel):
    generator = np.random.default_rng(seed)
    X, rows = generator.normal(1, size=(40, columns)), np.sort(generator.permutation(40)[:30])
    target, alphas = generator.normal(size=30), columns * np.array([3, 0.1, 1, 0.003])
    target -= target.mean()
    found, has_converged = solve_shifted(
        X @ X.T if is_kernel else X, is_kernel, rows, target, alphas, 1e-9
    )
    centred = X[rows] - X[rows].mean(axis=0)
    expected = [np.linalg.solve(centred @ centred.T + a * np.eye(30), target) for a in alphas]
    assert has_converged
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_a_system_that_does_not_converge_is_factored():
    generator = np.random.default_rng(0)
    X, y = generator.normal(size=(400, 500)) / np.arange(1, 501) ** 2, generator.normal(size=400)
    assert not solve_shifted(X @ X.T, True, np.arange(400), y - y.mean(), np.array([1e-8]), 1e-6)[1]
    model = make_step("ridge", alpha=1e-8)
    found = model.on_kernel().fit(X @ X.T, y).predict(X @ X.T)
    np.testing.assert_allclose(found, model.fit(X, y).predict(X), atol=1e-4)


@given(SEEDS, st.integers(1, 30), st.sampled_from([0.0, 1.0, 8.0]))
def test_newtons_path_equals_scikit_learn(seed, columns, shift):
    generator, y = np.random.default_rng(seed), np.arange(50) % 3 == 0
    X = generator.normal(size=(50, columns)) + shift * y[:, None]
    weight, grid = generator.uniform(0.5, 2, 50), np.array([1e-3, 1.0, 100.0])
    path = newton_path(np.c_[X, np.ones(50)] * np.where(y, 1, -1)[:, None], weight, grid)
    for C, found in zip(grid, path, strict=True):
        model = LogisticRegression(C=C, solver="newton-cholesky", tol=1e-12).fit(X, y, weight)
        assert found == pytest.approx([*model.coef_[0], *model.intercept_], abs=1e-3)


@given(SEEDS)
def test_roc_points_equal_scikit_learns_with_ties_and_weights(seed):
    generator, is_positive = np.random.default_rng(seed), np.arange(25) % 2 == 0
    scores, weights = generator.normal(size=25).round(1), generator.uniform(0.1, 2, 25)
    expected = roc_curve(is_positive, scores, sample_weight=weights, drop_intermediate=False)
    np.testing.assert_allclose(roc_points(is_positive, scores, weights), expected[:2])
