from itertools import combinations

import bct
import numpy as np
import pandas as pd
import pytest
from helpers import correlated
from hypothesis import given
from hypothesis import strategies as st

from bidsnet import BidsnetError, build_network, extract_features
from bidsnet.features.hcc import clustering_coefficients


def coefficients(edges, n_nodes):
    starts = np.cumsum([0, *map(len, edges)])
    return clustering_coefficients(starts, np.array([v for e in edges for v in e]), n_nodes)


def brute_force(edges, n_nodes):
    result = np.zeros((3, n_nodes))
    for v in range(n_nodes):
        holding = [edge for edge in edges if v in edge]
        others = [edge for edge in edges if v not in edge]
        neighbours = set().union(*holding) - {v}
        n, pairs = len(neighbours), [set(pair) for pair in combinations(neighbours, 2)]
        if pairs:
            result[0, v] = np.mean([any(pair <= e for e in others) for pair in pairs])
            result[1, v] = np.mean([any(pair <= e for e in holding) for pair in pairs])
        if n and len(holding) > 1:
            result[2, v] = (sum(len(e) - 1 for e in holding) - n) / (n * (len(holding) - 1))
    return result


def test_hcc_check_values():
    first = coefficients([{1, 2}, {3, 4, 6}, {5, 6}, {5, 6, 7}], 8).T[[3, 5, 6, 7]]
    np.testing.assert_allclose(first, [(0, 1, 0), (0, 1, 1 / 2), (0, 1 / 3, 1 / 8), (1, 1, 0)])
    second = coefficients([{1, 2, 3}, {1, 2, 4}, {2, 3}, {3, 4, 5}], 6).T[1:5]
    np.testing.assert_allclose(second * 24, [(16, 16, 8), (8, 16, 8), (12, 8, 3), (12, 8, 0)])


# The nodes straddle the boundaries between 64-bit words.
NODES = st.sampled_from([0, 1, 2, 61, 62, 63, 64, 65, 126, 127, 128, 129])


@given(st.lists(st.sets(NODES, max_size=7), min_size=1, max_size=15))
def test_hcc_equals_brute_force(edges):
    np.testing.assert_allclose(coefficients(edges, 130), brute_force(edges, 130), atol=1e-12)


def test_hcc_equals_brute_force_on_a_real_subject(abide_series):
    network = build_network(abide_series[1][:, :70], "enet")
    edges = [set(np.flatnonzero(column)) for column in network.incidence.toarray().T]
    np.testing.assert_allclose(extract_features(network, "hcc"), brute_force(edges, 70).ravel())


@pytest.fixture
def series():
    return pd.DataFrame(np.random.default_rng(0).normal(size=(30, 4)), columns=list("abcd"))


def test_hcc_is_named_and_missing_where_the_region_is(series):
    features = extract_features(build_network(series.assign(c=0), "lasso"), "hcc")
    assert list(features.index) == [f"HCC{k}_{name}" for k in (1, 2, 3) for name in "abcd"]
    assert list(features.index[features.isna()]) == ["HCC1_c", "HCC2_c", "HCC3_c"]


def test_edges_are_the_upper_triangle(series):
    features = extract_features(build_network(series, "pearson"), "edges")
    np.testing.assert_allclose(features, np.corrcoef(series.T)[np.triu_indices(4, 1)])
    assert features["b--d"] == pytest.approx(series["b"].corr(series["d"]))


def test_features_refuse_the_wrong_kind_of_network(series):
    with pytest.raises(BidsnetError, match="hcc takes a hypergraph"):
        extract_features(build_network(series, "pearson"), "hcc")


def test_weights_follow_their_definition(series):
    network = build_network(series.assign(d=0), "enet")
    mean = network.weights.toarray().mean(axis=1)
    total = (mean + mean.T)[:3, :3][np.triu_indices(3, 1)]
    features = extract_features(network, "weights")
    np.testing.assert_allclose(features.dropna(), np.sign(total) * np.sqrt(np.abs(total)))
    assert list(features.index[features.isna()]) == ["a--d", "b--d", "c--d"]


@pytest.mark.parametrize("regions", [12, 64, 70])
def test_graph_measures_equal_bctpy(regions):
    series = correlated(regions, regions=regions)
    densities, curves = np.arange(1, 9) / 20, []
    for density in densities:
        binary = bct.binarize(bct.threshold_proportional(np.corrcoef(series.T) + 2, density))
        inverse = 1 / (bct.distance_bin(binary) + np.diag(np.full(regions, np.inf)))
        efficiency = inverse.sum(axis=1) / (regions - 1)
        curves.append([bct.degrees_und(binary), bct.betweenness_bin(binary), efficiency])
    with_missing = np.column_stack([np.zeros(len(series)), series])
    found = extract_features(build_network(with_missing), "graph").to_numpy().reshape(3, -1)
    np.testing.assert_allclose(found[:, 1:], np.trapezoid(curves, densities, axis=0), atol=1e-9)
    assert np.isnan(found[:, 0]).all()
