from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.decomposition import PCA

from bidsnet import make_step
from bidsnet.statistics.ks import ks_test
from bidsnet.statistics.multiple import benjamini_hochberg, holm


@pytest.mark.parametrize("sizes", [(28, 38), (33, 33), (2, 9), (408, 475)])
def test_ks_equals_scipy_without_ties(sizes):
    is_positive = np.repeat([True, False], sizes)
    X = np.random.default_rng(0).normal(size=(sum(sizes), 20))
    X[is_positive] += np.linspace(0, 1, 20)
    expected = stats.ks_2samp(X[is_positive], X[~is_positive], method="exact")
    statistics, pvalues = ks_test(X, is_positive)
    np.testing.assert_allclose(statistics, expected.statistic)
    np.testing.assert_allclose(pvalues, expected.pvalue, rtol=1e-8)


@given(st.lists(st.integers(0, 4), min_size=4, max_size=11), st.integers(1, 3))
def test_ks_equals_every_permutation_under_ties(values, positives):
    values = np.array(values, float)
    rows = np.arange(len(values))

    def distance(chosen):
        below = values[:, None] <= values
        is_chosen = np.isin(rows, chosen)
        return np.abs(below[is_chosen].mean(axis=0) - below[~is_chosen].mean(axis=0)).max()

    null = np.array([distance(chosen) for chosen in combinations(rows, positives)])
    statistics, pvalues = ks_test(values[:, None], rows < positives)
    assert statistics[0] == pytest.approx(null[0])
    assert pvalues[0] == pytest.approx(np.mean(null >= null[0] - 1e-12))


def test_ks_keeps_what_survives():
    y = np.arange(80) % 2
    X = np.random.default_rng(1).normal(size=(80, 50))
    X[:, [4, 9]] += 3 * y[:, None]
    step = make_step("ks").fit(X, y)
    assert step.get_support(indices=True).tolist() == [4, 9] and not step.notes_
    np.testing.assert_array_equal(step.transform(X), X[:, [4, 9]])


def test_ks_falls_back_whatever_the_column_order():
    generator = np.random.default_rng(2)
    X, y, order = generator.normal(size=(20, 270)), np.arange(20) % 2, generator.permutation(270)
    step = make_step("ks").fit(X, y)
    kept = step.get_support()
    assert kept.sum() == 15 and "no feature survived" in step.notes_[0]
    assert step.pvalues_[kept].max() == step.pvalues_[~kept].min(), "the cut has to be in a tie"
    np.testing.assert_array_equal(make_step("ks").fit(X[:, order], y).get_support(), kept[order])


@given(st.lists(st.floats(0, 1), min_size=1, max_size=20))
def test_benjamini_hochberg_equals_scipy(pvalues):
    found = benjamini_hochberg(np.array([np.nan, *pvalues]))
    np.testing.assert_allclose(
        found, [np.nan, *np.atleast_1d(stats.false_discovery_control(pvalues))]
    )


def test_holm():
    np.testing.assert_allclose(holm(np.array([0.04, 0.01, 0.03, 0.9])), [0.09, 0.04, 0.09, 0.9])


@pytest.mark.parametrize("shape", [(30, 200), (200, 30)])
@pytest.mark.parametrize("size", [0.9, 5])
def test_pca_equals_scikit_learn(shape, size):
    X, new = np.random.default_rng(3).normal(2, np.linspace(1, 3, shape[1]), size=(2, *shape))
    expected = PCA(size, svd_solver="full").fit(X).transform(new)
    found = make_step("pca", n_components=size).fit(X).transform(new)
    np.testing.assert_allclose(found, expected, atol=1e-8)


def test_scale_uses_the_training_rows():
    step = make_step("scale").fit([[0.0, 5], [2, 5]])
    assert step.transform([[3.0, 5]]).tolist() == [[2, 0]]


def test_relief_equals_its_definition():
    generator = np.random.default_rng(4)
    X, y = generator.normal(size=(15, 4)) * [1, 10, 100, 0], np.arange(15) % 2
    differences = np.abs(X[:, None] - X) / np.maximum(np.ptp(X, axis=0), 1e-9)
    expected = np.zeros(4)
    for i in range(15):
        nearest = sorted(set(range(15)) - {i}, key=lambda j, i=i: differences[i, j].sum())
        hit, miss = (next(j for j in nearest if (y[j] == y[i]) == same) for same in (True, False))
        expected += (differences[i, miss] - differences[i, hit]) / 15
    np.testing.assert_allclose(make_step("relief", neighbours=1).fit(X, y).weights_, expected)


def test_relief_finds_features_that_matter_only_together():
    X = np.random.default_rng(5).normal(size=(300, 8))
    step = make_step("relief", n_features=2).fit(X, X[:, 2] * X[:, 6] > 0)
    assert step.get_support(indices=True).tolist() == [2, 6]
