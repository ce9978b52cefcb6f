from itertools import combinations

import numpy as np
import pytest
from helpers import correlated, zscored
from hypothesis import given
from hypothesis import strategies as st

from bidsnet import BidsnetError, build_network, make_step
from bidsnet.connectivity.medoids import random_medoids, stable_medoids

LEVELS = np.arange(1, 10)[:, None] / 10


def clusters(series, **options):
    correlation = np.nan_to_num(build_network(series).matrix)
    return make_step("group-lasso", **options).groups_for(correlation)


def partition(labels):
    return {frozenset(np.flatnonzero(labels == label)) for label in labels}


def worst_violation(series, groups):
    weights = build_network(series, "group-lasso", groups=groups).weights.toarray()
    gram = zscored(series).T @ zscored(series)
    is_other = 1 - np.eye(len(gram))
    assert not (weights * (1 - is_other[:, None])).any()
    member = (groups[:, None] == np.unique(groups)).astype(float)
    lambda_max = np.sqrt((gram * is_other) ** 2 @ member).max(axis=1)[:, None, None]
    lambda_max[lambda_max < 1e-9] = 1
    gradient = (gram[:, None] - weights @ gram) * is_other[:, None] / lambda_max
    lengths = np.sqrt(weights**2 @ member)
    direction = weights / np.maximum(lengths @ member.T, 1e-300)
    on_support = np.sqrt((gradient - LEVELS * direction) ** 2 @ member)
    return np.where(lengths > 0, on_support, np.sqrt(gradient**2 @ member) - LEVELS).max()


def test_optimal_on_every_abide_subject(abide_series):
    assert max(worst_violation(x[:, :90], clusters(x[:, :90])) for x in abide_series) < 1e-6


@given(
    seed=st.integers(0, 2**31),
    volumes=st.integers(3, 40),
    regions=st.integers(4, 40),
    noise=st.sampled_from([0, 1e-9, 1e-6, 1e-3, 1]),
    n_groups=st.integers(1, 60),
)
def test_optimal_on_degenerate_input(seed, volumes, regions, noise, n_groups):
    generator = np.random.default_rng(seed)
    series = correlated(seed, volumes, regions)[:, generator.integers(regions, size=2 * regions)]
    series += noise * generator.normal(size=series.shape)
    series[:, 1] = 0
    assert worst_violation(series, generator.integers(n_groups, size=2 * regions)) < 1e-6
    assert worst_violation(series, clusters(series)) < 1e-6


def test_groups_of_one_give_the_lasso():
    series = correlated(0)
    grouped = build_network(series, "group-lasso", groups=[f"g{i}" for i in range(25)])
    lasso = build_network(series, "lasso")
    np.testing.assert_allclose(grouped.weights.toarray(), lasso.weights.toarray(), atol=1e-6)


def test_groups_enter_whole_and_the_centroid_keeps_its_mates():
    groups = np.arange(25) % 5
    is_member = build_network(correlated(1), "group-lasso", groups=groups).weights.toarray() != 0
    sizes = is_member @ (groups[:, None] == np.arange(5)).astype(int)
    whole = 5 - (groups[:, None] == np.arange(5))[:, None]
    assert ((sizes == 0) | (sizes == whole)).all() and (sizes == 4).any()
    with pytest.raises(BidsnetError, match="3 labels, but there are 25 regions"):
        build_network(correlated(1), "group-lasso", groups=[1, 2, 3])


def test_k_follows_the_paper_in_proportion():
    assert [len(set(clusters(correlated(2, regions=n)))) for n in (90, 116, 15)] == [48, 62, 8]


def test_default_clustering_ignores_seed_and_region_order_but_the_random_one_is_seeded():
    series = correlated(3, regions=60)
    order = np.random.default_rng(0).permutation(60)
    shuffled = clusters(series[:, order], random_state=9)[np.argsort(order)]
    assert partition(shuffled) == partition(clusters(series))
    first, again, other = (
        partition(clusters(series, clustering="random", random_state=seed)) for seed in (1, 1, 2)
    )
    assert first == again != other


@pytest.mark.parametrize("clustering", ["stable", "random"])
def test_planted_clusters_are_found(clustering):
    generator = np.random.default_rng(4)
    truth = generator.integers(6, size=40)
    series = generator.normal(size=(200, 6))[:, truth] + 0.4 * generator.normal(size=(200, 40))
    assert partition(clusters(series, k=6, clustering=clustering)) == partition(truth)


@given(st.integers(0, 1000), st.integers(1, 9))
def test_medoids_are_local_optima(seed, k):
    distances = 1 - build_network(correlated(seed, regions=9)).matrix

    def cost(medoids):
        return distances[list(medoids)].min(axis=0).sum()

    stable = set(stable_medoids(distances, k))
    one_swap_away = [c for c in combinations(range(9), k) if len(stable - set(c)) <= 1]
    assert len(stable) == k and cost(stable) <= min(map(cost, one_swap_away)) + 1e-9
    medoid_of = random_medoids(distances, k, seed)
    assert distances[medoid_of, np.arange(9)].sum() == pytest.approx(cost(set(medoid_of)))
    for medoid in set(medoid_of):
        within = distances[:, medoid_of == medoid].sum(axis=1)
        assert within[medoid] <= within[medoid_of == medoid].min() + 1e-9
