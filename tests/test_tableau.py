import numpy as np
import pytest
from sklearn.linear_model import lars_path
from sklearn.preprocessing import normalize

from bidsnet.numerics import tableau
from bidsnet.numerics.homotopy import solve_lasso

PENALTIES = np.array([1e-5, 1e-3, 1e-1, 2.0])


def problem(people, features):
    rows = normalize(np.random.default_rng(people).normal(size=(people + 4, features)))
    return rows[4:], rows[:4]


@pytest.mark.parametrize(("people", "features"), [(150, 110), (96, 200), (5, 3)])
def test_sweeping_equals_least_angle_regression(people, features):
    D, targets = problem(people, features)
    found = tableau.sweep_paths(D @ D.T, targets @ D.T, PENALTIES)
    for target, path in zip(targets, found.swapaxes(0, 1), strict=True):
        # Scaled up, since it takes small penalties for zero.
        alphas, _, weights = lars_path(D.T, 1e4 * target, method="lasso", max_iter=2000)
        knots = alphas[::-1] * features / 1e4
        expected = [np.interp(PENALTIES, knots, weight[::-1] / 1e4) for weight in weights]
        np.testing.assert_allclose(path.T, expected, atol=1e-8)


@pytest.mark.parametrize("noise", [0, 1e-9, 1e-6, 1e-3])
def test_a_large_lasso_with_copies_is_as_good_as_the_homotopy(noise):
    D, targets = problem(260, 180)
    D[:40] = D[40:80] + noise * np.random.default_rng(0).normal(size=(40, 180))
    targets[2], targets[3] = 0, D[100]

    def objective(solve):
        weights = solve(D @ D.T, targets @ D.T, PENALTIES)
        errors = np.sum((weights @ D - targets) ** 2, axis=-1)
        return errors / 2 + PENALTIES[:, None] * np.abs(weights).sum(axis=-1)

    np.testing.assert_allclose(
        objective(tableau.solve_large_lasso), objective(solve_lasso), rtol=0, atol=1e-10
    )


@pytest.mark.parametrize("error", [1e-9, np.nan])
def test_an_answer_that_is_not_optimal_is_solved_again(monkeypatch, error):
    D, targets = problem(200, 170)
    arguments = D @ D.T, targets @ D.T, PENALTIES
    sweep_paths, swept = tableau.sweep_paths, []

    def spoiled(*given):
        swept.append(sweep_paths(*given))
        swept[0][1, 1] *= 1 + error
        return swept[0]

    monkeypatch.setattr(tableau, "sweep_paths", spoiled)
    found, expected = tableau.solve_large_lasso(*arguments), solve_lasso(*arguments)
    assert swept
    np.testing.assert_array_equal(found[:, 2], expected[:, 2])
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_one_target_is_enough():
    D, targets = problem(200, 170)
    arguments = D @ D.T, targets[:1] @ D.T, PENALTIES
    np.testing.assert_array_equal(tableau.solve_large_lasso(*arguments), solve_lasso(*arguments))
