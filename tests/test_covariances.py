"""`covariance`, `partial`, `dynamic`, `tangent` and `diffusion-map`."""

import numpy as np
import pytest
from helpers import correlated, zscored
from nilearn.connectome import ConnectivityMeasure
from scipy.spatial.distance import pdist, squareform

from bidsnet import BidsnetError, Signals, build_network, make_step

NAMES = [f"R{number}" for number in range(25)]


@pytest.mark.parametrize(
    ("name", "kind"), [("covariance", "covariance"), ("partial", "partial correlation")]
)
@pytest.mark.parametrize("volumes", [15, 200])
def test_shrunk_matrices_equal_nilearn_and_skip_a_missing_region(name, kind, volumes):
    series = correlated(0, volumes)
    expected = ConnectivityMeasure(kind=kind).fit_transform([zscored(series)])[0]
    found = build_network(np.insert(series, 3, 0, axis=1), name).matrix
    assert np.isnan(found[3]).all() and np.isnan(found[:, 3]).all()
    np.testing.assert_allclose(np.delete(np.delete(found, 3, 0), 3, 1), expected, atol=1e-9)


def test_a_stored_matrix_gets_the_stated_shrinkage():
    pearson = np.corrcoef(correlated(0).T)
    found = make_step("covariance").build(Signals.from_matrices([pearson], NAMES)).matrix
    np.testing.assert_allclose(found, 0.8 * pearson + 0.2 * np.eye(25), atol=1e-12)


def test_tangent_features_equal_nilearn():
    cohort = [zscored(correlated(seed, 60)) for seed in range(12)]
    peer = ConnectivityMeasure(kind="tangent").fit(cohort[:9])
    networks = [build_network(series, "covariance") for series in cohort]
    step = make_step("tangent").fit(networks[:9])
    first, second = step.columns(NAMES).regions.T
    expected = peer.transform(cohort[9:])[:, first, second] / np.where(first == second, 2**0.5, 1)
    np.testing.assert_allclose(step.transform(networks[9:]), expected, atol=5e-4)


def test_tangent_takes_missing_regions_and_singular_matrices():
    cohort = [correlated(seed, 15) for seed in range(6)]
    cohort[0][:, 2] = 0
    networks = [build_network(series, "pearson") for series in cohort]
    step = make_step("tangent").fit(networks)
    assert np.abs(step.transform(networks)).max() < 5 and "shrunk" in step.notes_[0]


def test_dynamic_equals_a_loop_and_no_window_spans_two_runs():
    runs = [correlated(0, 47), correlated(1, 20), correlated(2, 36)]
    windows = [np.corrcoef(run[s : s + 30].T) for run in runs for s in range(0, len(run) - 29, 5)]
    found = make_step("dynamic").build(Signals.from_series(runs, NAMES)).matrix
    assert len(windows) == 6
    np.testing.assert_allclose(found, np.std(windows, axis=0), atol=1e-9)
    with pytest.raises(BidsnetError, match="two windows of 30"):
        build_network(correlated(0, 33), "dynamic")


def test_diffusion_map_gives_the_random_walks_eigenvectors():
    X = correlated(0, 40, 6)
    distances = pdist(X, "sqeuclidean")
    kernel = np.exp(-squareform(distances) / (2 * np.median(distances)))
    kernel /= np.outer(kernel.sum(axis=1), kernel.sum(axis=1))
    walk = kernel / kernel.sum(axis=1, keepdims=True)
    values = np.sort(np.linalg.eigvals(walk).real)[::-1][1:6]
    found = make_step("diffusion-map", n_components=5).fit(X).transform(X)
    np.testing.assert_allclose(walk @ found, found * values, atol=1e-10)
    lengths = np.sqrt(np.average(found**2, axis=0, weights=kernel.sum(axis=1)))
    np.testing.assert_allclose(lengths, values / values[0])
