from itertools import combinations

import numpy as np
import pandas as pd
import pytest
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
