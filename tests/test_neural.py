"""`gcn` and `mlp`: their layers, graph, trainer and defaults."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from sklearn.metrics import roc_auc_score
from test_models import problem
from torch_geometric.nn import ChebConv, GCNConv

from bidsnet import BidsnetError, make_step
from bidsnet.models.neural import training
from bidsnet.models.neural.layers import Graphs, forward
from bidsnet.models.neural.population_graph import Nodes, PopulationGraph
from bidsnet.models.neural.problems import Problem, Schedule
from bidsnet.models.neural.training import Batch, smoothness, train

SCHEDULE = Schedule((8, 6), 1, True, False, 0.0, 0.01, 0.9, 5, "float32", "cpu")


def graph_of(X, similarity="gaussian", neighbours=3, phenotypes=None):
    phenotypes = np.empty((len(X), 0)) if phenotypes is None else phenotypes
    return PopulationGraph(Nodes(X, phenotypes), similarity, neighbours, 1.0)


def affinity_of(X, similarity):
    distances = np.linalg.norm(X[:, None] - X, axis=2)
    lengths, widths = np.linalg.norm(X, axis=1), np.median(np.sort(distances)[:, 1:4], axis=1)
    return {
        "gaussian": np.exp(-(distances**2) / (2 * np.median(distances[distances > 0] ** 2))),
        "cosine": np.abs(X @ X.T) / np.outer(lengths, lengths),
        "median": np.exp(-(distances**2) / np.outer(widths, widths)),
    }[similarity] * (1 - np.eye(len(X)))


def normalised(edges):
    return edges / np.outer(edges.sum(axis=1), edges.sum(axis=1)) ** 0.5


def training_problem(rows, columns, seed=0, schedule=SCHEDULE, l2=0.3):
    X, y = problem(rows, columns, seed)
    graph, validates = graph_of(X), np.arange(rows) < 8
    weights = np.column_stack([~validates, validates]).astype(float)
    return Problem(
        schedule,
        X,
        l2,
        y[:, None] * 1.0,
        weights,
        30,
        seed,
        graph.adjacency(),
        graph.laplacian(),
        0.5,
    )


@pytest.mark.parametrize("similarity", ["gaussian", "cosine", "median"])
def test_graph_follows_its_definition(similarity):
    X = problem(rows=20)[0]
    affinity = affinity_of(X, similarity)
    is_strong = affinity >= np.sort(affinity, axis=1)[:, [-3]]
    expected = normalised(affinity * (is_strong | is_strong.T) + np.eye(20))
    np.testing.assert_allclose(graph_of(X, similarity).adjacency().toarray(), expected)


def test_the_full_graph_and_phenotypes():
    X, site, age = problem(rows=20)[0], np.arange(20) % 2 * 5.0, np.arange(20) * 0.4
    agreeing = 1.0 + (site[:, None] == site) + (np.abs(age[:, None] - age) < 1)
    expected = normalised(affinity_of(X, "gaussian") * agreeing / 3 + np.eye(20))
    graph = graph_of(X, neighbours="all", phenotypes=np.column_stack([site, age]))
    np.testing.assert_allclose(graph.adjacency().toarray(), expected)


def test_laplacian_term_equals_the_double_sum():
    X, outputs = problem(rows=20)[0], np.random.default_rng(0).random((20, 3))
    affinity = affinity_of(X, "gaussian")
    scaled = outputs / np.sqrt(affinity.sum(axis=1))[:, None]
    expected = np.sum(affinity[..., None] * (scaled[:, None] - scaled) ** 2) / 2
    found = smoothness(torch.tensor(outputs)[None], torch.tensor(graph_of(X).laplacian()))
    assert found.item() == pytest.approx(expected)


@pytest.mark.parametrize("order", [1, 3])
@pytest.mark.parametrize("rows", [12, 80])  # a dense graph, and a sparse one
def test_outputs_and_gradients_equal_pytorch_geometric(order, rows):
    torch.manual_seed(0)
    X = problem(rows)[0]
    graph, sizes = graph_of(X), [(12, 20), (20, 5), (5, 1)]
    edges = sparse.coo_array(graph.edges)
    index, weight = torch.tensor(np.array(edges.coords), dtype=torch.long), torch.tensor(edges.data)
    layers = [(GCNConv(*s) if order == 1 else ChebConv(*s, order + 1)).double() for s in sizes]
    expected = torch.tensor(X)
    for depth, layer in enumerate(layers):
        torch.nn.init.normal_(layer.bias)
        options = {} if order == 1 else {"lambda_max": 2.0}
        expected = layer(expected.relu() if depth else expected, index, weight, **options)
    expected.square().sum().backward()

    def stacked(read):
        pairs = [([layer.lin] if order == 1 else layer.lins, layer.bias) for layer in layers]
        return [
            t[None]
            for lins, b in pairs
            for t in (torch.cat([read(x.weight).T for x in lins]), read(b)[None])
        ]

    parameters = [tensor.clone().requires_grad_() for tensor in stacked(torch.Tensor.detach)]
    inputs = torch.tensor(X)[None]
    graphs = Graphs.of([graph.adjacency() if order == 1 else -graph.adjacency(0)], order, inputs)
    found = forward(parameters, graphs.spread(inputs), graphs)[0]
    found.square().sum().backward()
    torch.testing.assert_close(found[0], expected)
    for ours, theirs in zip(parameters, stacked(lambda tensor: tensor.grad), strict=True):
        torch.testing.assert_close(ours.grad, theirs)


def test_wide_float32_layers_have_the_gradients_of_double_precision():
    batch = Batch([training_problem(50, 200, schedule=replace(SCHEDULE, widths=(256, 128)))], "cpu")
    found = []
    for dtype in (torch.float32, torch.float64):
        torch.manual_seed(0)
        parameters = [torch.randn(p.shape).to(dtype).requires_grad_() for p in batch.parameters]
        outputs = forward(parameters, batch.inputs.to(dtype), Graphs(None, 1))[0]
        found.append(torch.autograd.grad(outputs.square().sum(), parameters))
    for single, double in zip(*found, strict=True):
        assert (single - double).abs().max() < 1e-4 * double.abs().max()


def test_training_equals_a_plain_loop_over_the_papers_loss(monkeypatch):
    monkeypatch.setattr(training, "DECAY_EPOCHS", 10)
    own = training_problem(30, 12, schedule=replace(SCHEDULE, skip=False, decay=0.5))
    own = replace(own, weights=own.weights * [1, 0])
    parameters = [p.detach()[0].clone().requires_grad_() for p in Batch([own], "cpu").parameters]
    X, A, L, y, s = (
        torch.tensor(array, dtype=torch.float32)
        for array in (
            own.features,
            own.operator.toarray(),
            own.laplacian,
            own.targets[:, 0],
            own.weights[:, 0],
        )
    )
    optimiser = torch.optim.Adam(parameters, 0.01)
    decay = torch.optim.lr_scheduler.StepLR(optimiser, 10, 0.5)
    for _ in range(30):
        W1, b1, W2, b2, W3, b3 = parameters
        outputs = (A @ (A @ (A @ X @ W1 + b1).relu() @ W2 + b2).relu() @ W3 + b3)[:, 0].sigmoid()
        loss = torch.nn.functional.binary_cross_entropy(outputs, y, s, reduction="sum")
        loss = (
            loss + 0.5 * outputs @ L @ outputs + 0.3 * sum(W.square().sum() for W in (W1, W2, W3))
        )
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        decay.step()
    for found, expected in zip(train([own])[0].parameters, parameters, strict=True):
        np.testing.assert_allclose(found, expected.detach(), atol=2e-4)


@pytest.mark.parametrize("dropout", [0.0, 0.4])
def test_a_batch_of_unlike_problems_trains_each_as_it_would_alone(dropout):
    schedule = replace(SCHEDULE, dropout=dropout)
    problems = [training_problem(40 + 7 * k, 12 - k, k, schedule, 0.1 + k) for k in range(3)]
    for together, own in zip(train(problems), problems, strict=True):
        (alone,) = train([own])
        assert together.epoch == alone.epoch and len(together.history) == len(alone.history)
        np.testing.assert_allclose(together.outputs, alone.outputs, atol=1e-3)


def test_training_stops_early_and_keeps_the_best_epoch():
    own = replace(
        training_problem(40, 30, l2=0, schedule=replace(SCHEDULE, learning_rate=0.05)), epochs=500
    )
    (trained,) = train([own])
    losses = trained.history[:, 1, 0]
    assert trained.epoch == 1 + losses[1:].argmin() and len(losses) == trained.epoch + 6 < 500
    logits, y = trained.outputs[:8, 0], own.targets[:8, 0]
    assert np.mean(np.logaddexp(0, logits) - y * logits) == pytest.approx(
        losses[trained.epoch], abs=1e-5
    )


@pytest.mark.parametrize(
    "options", [{}, {"order": 2}, {"similarity": "median"}, {"neighbours": "all"}]
)
def test_a_prediction_does_not_depend_on_who_else_is_predicted(options):
    (X, y), (new, truth) = problem(shift=1.5), problem(shift=1.5, seed=1)
    model = make_step("gcn", **options).fit(X, y)
    together = model.decision_function(new)
    np.testing.assert_allclose(
        together[:9], [model.decision_function(row[None])[0] for row in new[:9]], atol=1e-10
    )
    assert roc_auc_score(truth, together) > 0.9


def test_it_is_seeded_and_leaves_the_global_state_alone():
    X, y = problem()
    state = torch.get_rng_state()
    first, again, other = (
        make_step("gcn", dropout=0.2, random_state=seed).fit(X, y).decision_function(X)
        for seed in (1, 1, 2)
    )
    assert (first == again).all() and (first != other).any()
    assert torch.equal(state, torch.get_rng_state())


def test_laplacian_term_smooths_the_outputs():
    X, y = problem()
    options = {"max_epochs": 60, "patience": 60, "l2": 0.1}
    free, tied = (make_step("gcn", laplacian=w, **options).fit(X, y) for w in (0, 100))
    assert tied.predict_proba(X)[:, 1].std() < free.predict_proba(X)[:, 1].std() / 2


def test_random_search_tries_some_of_the_combinations():
    lists = {"l2": [0.1, 1, 10], "widths": [[4], [8, 4]], "neighbours": [3, "all"]}
    model = make_step("gcn", trials=5, max_epochs=10, **lists).fit(*problem())
    assert len(model.inner_scores_) == 5
    assert model.best_params_.keys() == {*lists, "self_weight", "epochs"}


def test_one_class_for_everyone_is_a_failure_to_converge():
    X, y = problem()
    options = {"l2": 1e6, "class_weight": "none", "learning_rate": 0.05, "patience": 99}
    assert "did not converge" in make_step("mlp", **options).fit(X * 0, y).notes_[0]
    assert not make_step("gcn").fit(X, y).notes_


def test_with_few_labels_and_an_informative_graph_the_default_beats_the_mlp():
    """Two clouds in 200 dimensions, 16 labels, and 284 unlabelled subjects in the graph."""
    gains = []
    for seed in range(100, 106):
        generator, y = np.random.default_rng(seed), np.arange(300) % 2
        X = (
            generator.normal(size=(300, 200))
            + np.outer(y - 0.5, generator.choice([-1, 1], 200)) * 0.28
        )
        gcn = make_step("gcn").fit(X, np.where(np.arange(300) < 16, y, -1)).label_distributions_
        mlp = make_step("mlp").fit(X[:16], y[:16]).decision_function(X[16:])
        gains.append(roc_auc_score(y[16:], gcn[16:, 1]) - roc_auc_score(y[16:], mlp))
    assert np.mean(gains) > 0.05


def test_phenotypes_carry_labels_between_people_whom_they_join():
    generator, y = np.random.default_rng(0), np.arange(200) % 2
    X = generator.normal(size=(200, 30)) + 0.12 * y[:, None]
    table = pd.DataFrame({"site": np.where(y ^ (generator.random(200) < 0.05), "A", "B")})
    hidden = np.where(np.arange(200) < 60, y, -1)
    plain, joined = (
        roc_auc_score(
            y[60:], make_step("gcn").fit(X, hidden, phenotypes=given).node_decisions_[60:]
        )
        for given in (None, table)
    )
    assert joined > plain + 0.1


def test_the_mlp_learns_what_no_linear_model_can():
    X, new = np.random.default_rng(0).normal(size=(2, 400, 2))
    assert make_step("mlp").fit(X, X.prod(axis=1) > 0).score(new, new.prod(axis=1) > 0) > 0.85


def test_bfloat16_stays_near_float32():
    (X, y), (new, _) = problem(shift=1.5), problem(shift=1.5, seed=1)
    scores = [
        make_step("gcn", precision=p, self_weight=0.5).fit(X, y).decision_function(new)
        for p in ("float32", "bfloat16")
    ]
    assert np.corrcoef(scores)[0, 1] > 0.99 and (scores[0] != scores[1]).any()


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
def test_a_gpu_that_is_not_there_is_refused():
    with pytest.raises(BidsnetError, match="finds no GPU"):
        make_step("mlp", device="cuda").fit(*problem())
