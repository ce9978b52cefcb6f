import numpy as np
import pytest
import torch

from scipy.spatial.distance import pdist
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.svm import SVC

from bidsnet import make_step
from bidsnet.models.population_graph import PopulationGraph
from bidsnet.registry import registry


def problem(rows=70, columns=12, seed=0, shift=0.8):
    generator = np.random.default_rng(seed)
    y = (np.arange(rows) % 5 < 2).astype(int)
    X = generator.normal(1, 1, size=(rows, columns))
    X[:, :4] += shift * y[:, None]
    return X, y


@pytest.mark.parametrize("columns", [12, 300])
def test_logistic_search_equals_scikit_learn(columns):
    X, y = problem(columns=columns)
    model = make_step("logistic").fit(X, y)
    peer = LogisticRegression(class_weight="balanced", solver="newton-cholesky", tol=1e-12)
    search = GridSearchCV(peer, {"C": model.C}, scoring="roc_auc").fit(X, y)
    np.testing.assert_allclose(model.inner_scores_, search.cv_results_["mean_test_score"])
    new = problem(columns=columns, seed=1)[0]
    for C in model.C:
        found, expected = make_step("logistic", C=C).fit(X, y), peer.set_params(C=C).fit(X, y)
        np.testing.assert_allclose(found.predict_proba(new), expected.predict_proba(new), atol=1e-4)


@pytest.mark.parametrize("scoring", ["roc_auc", "accuracy"])
@pytest.mark.parametrize("class_weight", ["balanced", "none"])
def test_svm_search_equals_scikit_learn(scoring, class_weight):
    X, y = problem()
    grid = {"C": [2.0**k for k in range(-8, 9, 2)], "gamma": [2.0**k for k in range(-8, 1, 2)]}
    model = make_step("svm-rbf", scoring=scoring, class_weight=class_weight, **grid).fit(X, y)
    peer = SVC(class_weight=None if class_weight == "none" else class_weight)
    search = GridSearchCV(peer, grid, scoring=scoring).fit(X, y)
    np.testing.assert_allclose(model.inner_scores_.ravel(), search.cv_results_["mean_test_score"])
    assert model.best_params_ == search.best_params_
    new = problem(seed=1)[0]
    np.testing.assert_allclose(
        model.decision_function(new), search.decision_function(new), atol=1e-6
    )


def test_default_gamma_follows_the_scale_of_the_features():
    (X, y), (new, _) = problem(columns=500), problem(columns=500, seed=1)
    small, large = (
        make_step("svm-rbf").fit(X * k, y).decision_function(new * k) for k in (1, 1024)
    )
    np.testing.assert_allclose(small, large, atol=1e-9)
    assert small.std() > 1e-3


@pytest.mark.parametrize(("name", "lowest"), [("logistic", 1e-4), ("svm-rbf", 0.25)])
def test_a_tie_goes_to_the_most_regularised_value(name, lowest):
    assert make_step(name).fit(*problem(shift=20)).best_params_["C"] == lowest


@pytest.mark.parametrize("name", [step.name for step in registry().steps("model")])
def test_models_are_scikit_learn_classifiers(name):
    X, y = problem(shift=2)
    words = np.array(["control", "patient"])[y]
    model = clone(make_step(name))
    assert set(model.fit(X, words).predict(X)) == {"control", "patient"}
    assert cross_val_score(model, X, words, cv=3, scoring="roc_auc").mean() > 0.9
    assert np.isfinite(model.fit(np.ones_like(X), y).decision_function(X)).all()


def test_lists_are_searched_for_models_without_a_search_of_their_own():
    X, y = problem(shift=2)
    model = make_step("gcn", neighbours=[3, 10], widths=[8, 4], max_epochs=20).fit(X, y)
    assert [tried["neighbours"] for tried in model.cv_results_["params"]] == [3, 10]
    assert model.best_estimator_.widths == (8, 4)


def test_gcn_prediction_does_not_depend_on_who_else_is_predicted():
    (X, y), (new, truth) = problem(shift=1.5), problem(shift=1.5, seed=1)
    model = make_step("gcn").fit(X, y)
    together = model.decision_function(new)
    alone = [model.decision_function(row[None])[0] for row in new]
    np.testing.assert_allclose(together, alone, atol=1e-10)
    assert roc_auc_score(truth, together) > 0.9


def test_gcn_is_seeded_and_leaves_the_global_state_alone():
    X, y = problem()
    state = torch.get_rng_state()
    first, again, other = (
        make_step("gcn", random_state=seed).fit(X, y).decision_function(X) for seed in (1, 1, 2)
    )
    assert (first == again).all() and (first != other).any()
    assert torch.equal(state, torch.get_rng_state())


def test_laplacian_term_smooths_the_outputs():
    X, y = problem()
    options = {"max_epochs": 60, "patience": 60}
    free, tied = (make_step("gcn", laplacian=w, **options).fit(X, y) for w in (0, 100))
    assert tied.predict_proba(X)[:, 1].std() < free.predict_proba(X)[:, 1].std() / 2


@pytest.fixture
def graph():
    return PopulationGraph(problem(rows=20)[0], "gaussian", neighbours=3, bandwidth=1.0)


def test_graph_follows_its_definition(graph):
    distances = np.linalg.norm(graph.nodes[:, None] - graph.nodes, axis=2)
    beta_squared = np.median(distances[distances > 0] ** 2)
    affinity = np.exp(-(distances**2) / (2 * beta_squared)) - np.eye(20)
    is_strong = affinity >= np.sort(affinity, axis=1)[:, [-3]]
    edges = affinity * (is_strong | is_strong.T) + np.eye(20)
    degrees = edges.sum(axis=1)
    np.testing.assert_allclose(
        graph.adjacency().toarray(), edges / np.outer(degrees, degrees) ** 0.5
    )


def test_laplacian_term_equals_the_double_sum(graph):
    logits = torch.linspace(-2, 2, 20, dtype=torch.float64)
    scaled = logits.sigmoid().numpy() / np.sqrt(graph.affinity.sum(axis=1))
    expected = (graph.affinity * (scaled[:, None] - scaled) ** 2).sum() / 2
    assert smoothness(logits, torch.tensor(graph.laplacian())).item() == pytest.approx(expected)


def test_network_is_a_stack_of_graph_convolutions(graph):
    adjacency = graph.adjacency()
    network = Network(Problem(graph.nodes, adjacency, None, None, None), [5], 0.0)
    W1, b1, W2, b2 = (parameter.detach().numpy() for parameter in network.parameters())
    expected = adjacency @ np.maximum(adjacency @ graph.nodes @ W1.T + b1, 0) @ W2.T + b2
    np.testing.assert_allclose(network().detach(), expected[:, 0], atol=1e-5)


def test_multikernel_weighs_the_informative_block_and_equals_a_precomputed_svc():
    (X, y), (new, _) = problem(120, shift=1), problem(seed=1)
    blocks = np.repeat([0, 1, 2], 4)
    model = make_step("svm-multikernel").fit(X, y, blocks=blocks)
    weights = list(model.best_params_["weights"].values())
    assert sum(weights) == pytest.approx(1) and weights[0] >= 0.5

    def kernel(rows):
        parts = [(rows[:, blocks == b], X[:, blocks == b]) for b in range(3)]
        kernels = [rbf_kernel(a, b, 1 / np.median(pdist(b, "sqeuclidean"))) for a, b in parts]
        return np.tensordot(weights, kernels, 1)

    peer = SVC(C=model.best_params_["C"], kernel="precomputed", class_weight="balanced")
    expected = peer.fit(kernel(X), y).decision_function(kernel(new))
    np.testing.assert_allclose(model.decision_function(new), expected, atol=1e-3)
