import os
import shutil
import subprocess
import sys
from pathlib import Path

import glmnet
import numpy as np
import pandas as pd
import pytest
from helpers import correlated, zscored
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import ElasticNet

import bidsnet
from bidsnet import BidsnetError, build_network

LEVELS = np.arange(1, 10) / 10


def solve(series, l2):
    return build_network(series, "enet", l2=l2) if l2 else build_network(series, "lasso")


def worst_violation(series, l2):
    """Of the optimality conditions, as a share of λmax, worked out from the series themselves."""
    weights = solve(series, l2).weights.toarray()
    scored = zscored(series)
    gram = scored.T @ scored
    regions = np.arange(len(gram))
    assert not weights[regions, :, regions].any()
    lambda_max = np.abs(gram - np.diag(gram.diagonal())).max(axis=1)[:, None, None]
    lambda_max[lambda_max < 1e-9] = 1
    gradient = (gram[:, None] - weights @ gram) / lambda_max - l2 * weights
    on_support = np.abs(gradient - LEVELS[:, None] * np.sign(weights))
    violation = np.where(weights != 0, on_support, np.abs(gradient) - LEVELS[:, None])
    violation[regions, :, regions] = 0
    return violation.max()


@pytest.mark.parametrize("l2", [0, 0.2])
def test_optimal_on_every_abide_subject(abide_series, l2):
    assert len(abide_series) == 884
    assert max(worst_violation(series, l2) for series in abide_series) < 1e-8


@pytest.mark.parametrize("kind", ["copies", "sums", "low rank", "ties", "constant"])
@given(
    seed=st.integers(0, 2**31),
    volumes=st.integers(3, 40),
    regions=st.integers(4, 70),
    noise=st.sampled_from([0, 1e-10, 1e-9, 1e-7, 1e-4]),
    l2=st.sampled_from([0, 1e-9, 0.2, 30]),
)
def test_optimal_on_degenerate_input(kind, seed, volumes, regions, noise, l2):
    generator = np.random.default_rng(seed)
    series = correlated(seed, volumes, regions)
    if kind == "copies":
        series = series[:, generator.integers(regions, size=2 * regions)]
        series *= generator.choice([-1, 1000], 2 * regions)
    elif kind == "sums":
        series = np.hstack([series, series[:, :-1] + series[:, 1:]])
    elif kind == "low rank":
        series = series[:, :3] @ generator.normal(size=(3, regions))
    series += noise * generator.normal(size=series.shape)
    if kind == "ties":
        series = (series > np.median(series, axis=0))[:8].astype(float)
        series[0], series[1] = 0, 1
    elif kind == "constant":
        series[:, ::3] = 7.0
    assert worst_violation(series, l2) < 1e-8


def test_equally_correlated_regions_get_equal_weights():
    series = np.vstack([np.eye(12), -np.eye(12), np.ones((1, 12)), -np.ones((1, 12))])
    weights = solve(series, 0).weights.toarray()[0, :, 1:]
    assert (weights > 0).all()
    assert np.ptp(weights, axis=1).max() < 1e-12


def test_elastic_net_shares_weight_between_copies_and_lasso_picks_the_first():
    series = correlated(0)
    series[:, 2] = series[:, 1] = series[:, 0] + series[:, 1] / 10
    shared, picked = (solve(series, l2).weights.toarray()[0, :, 1:3] for l2 in (0.2, 0))
    np.testing.assert_allclose(shared[:, 0], shared[:, 1], atol=1e-12)
    assert shared.all() and picked[:, 0].all() and not picked[:, 1].any()


@pytest.mark.parametrize("l2", [0, 0.2])
@pytest.mark.parametrize("peer", ["scikit-learn", "glmnet"])
def test_agrees_with_peers(peer, l2):
    series = zscored(correlated(1))
    weights = solve(series, l2).weights.toarray()
    for centroid in (0, 11, 24):
        others, target = np.delete(series, centroid, axis=1), series[:, centroid]
        lambda_max = np.abs(others.T @ target).max() / len(series)
        for level, z in enumerate(LEVELS):
            strength, ratio = (z + l2) * lambda_max, z / (z + l2)
            if peer == "glmnet":
                path = np.array([2 * strength, strength])
                options = {"standardize": False, "fit_intercept": False, "tol": 1e-16}
                model = glmnet.ElasticNet(ratio, lambda_path=path, n_splits=0, **options)
                expected = model.fit(others, target).coef_path_[:, -1]
            else:
                model = ElasticNet(strength, l1_ratio=ratio, fit_intercept=False, tol=1e-12)
                expected = model.fit(others, target).coef_
            found = np.delete(weights[centroid, level], centroid)
            np.testing.assert_allclose(found, expected, atol=1e-6)


def test_missing_regions_keep_their_place_and_take_no_part():
    series = correlated(2)
    series[:, 3], series[:, 7] = np.nan, 0.1
    present = np.delete(np.arange(25), [3, 7])
    whole, without = build_network(series, "enet"), build_network(series[:, present], "enet")
    weights = whole.weights.toarray()
    np.testing.assert_allclose(weights[present][..., present], without.weights.toarray())
    assert not weights[[3, 7]].any() and not weights[..., [3, 7]].any()
    assert not whole.incidence.toarray()[[3, 7]].any()
    matrix = build_network(series, "pearson").matrix
    assert np.isnan(matrix[[3, 7]]).all() and np.isnan(matrix[:, [3, 7]]).all()
    np.testing.assert_allclose(matrix[np.ix_(present, present)], np.corrcoef(series[:, present].T))


def test_incidence_is_the_centroid_and_its_members():
    network = build_network(correlated(3), "enet", levels=[0.9, 0.3])
    expected = (network.weights.toarray() != 0) | np.eye(25, dtype=bool)[:, None]
    assert network.levels.tolist() == [0.3, 0.9]
    np.testing.assert_array_equal(network.incidence.toarray(), expected.reshape(50, 25).T)


def test_scale_and_offset_of_a_region_change_nothing():
    series = correlated(4)
    changed = pd.DataFrame(series * np.r_[1000, 1e-6, np.ones(23)] + np.r_[5e4, np.zeros(24)])
    first, second = (build_network(x, "enet").weights.toarray() for x in (series, changed))
    np.testing.assert_allclose(first, second, atol=1e-9)


@pytest.mark.parametrize(
    ("series", "message"),
    [
        (np.ones(5), "volumes × regions"),
        ("series.tsv", "only numbers"),
        (np.eye(2, 3), "2 volumes"),
        (np.ones((9, 4)), "Fewer than two regions"),
        (np.where(np.eye(6, 5), np.nan, 1), "'1' has no finite value in volume 1"),
        (np.arange(3 * 2001).reshape(3, -1), "limit is 2000"),
    ],
)
def test_bad_series_are_refused(series, message):
    with pytest.raises(BidsnetError, match=message):
        build_network(series, "enet")


def test_compiled_code_is_cached_where_package_and_home_cannot_be_written(tmp_path):
    # A file where a folder is needed stops root too, which permissions do not.
    package = tmp_path / "site/bidsnet"
    shutil.copytree(Path(bidsnet.__file__).parent, package, ignore=lambda *_: ["__pycache__"])
    for folder in [package, *(path for path in package.iterdir() if path.is_dir())]:
        (folder / "__pycache__").touch()
    (tmp_path / "home").touch()
    (tmp_path / "tmp").mkdir()
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("XDG", "NUMBA"))}
    environment |= {"HOME": str(tmp_path / "home"), "TMPDIR": str(tmp_path / "tmp")}
    script = (
        "import bidsnet, numpy; from bidsnet.numerics.homotopy import _solve_paths as f;"
        "bidsnet.build_network(numpy.eye(6, 5), 'enet'); print(len(f.stats.cache_hits))"
    )

    def cache_hits():
        command = [sys.executable, "-c", script]
        return int(subprocess.check_output(command, cwd=package.parent, env=environment))

    assert (cache_hits(), cache_hits()) == (0, 1)
    (cache,) = (tmp_path / "tmp").iterdir()
    cache.chmod(0o777)
    assert cache_hits() == 0, "code that others could have written must not be loaded"
