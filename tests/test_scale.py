"""The ways of a large cohort, tried on a small one by lowering the limits; and --mem-mb."""

import re

import numpy as np
import pytest
from helpers import write_cohort
from scipy import sparse
from test_models import problem

from bidsnet import evaluate, load_cohort, make_step
from bidsnet.cohort import stored_rows
from bidsnet.evaluation import shared
from bidsnet.evaluation.splits import inner_folds
from bidsnet.models import ridge
from bidsnet.models.neural import population_graph
from bidsnet.models.neural.population_graph import Nodes, PopulationGraph
from bidsnet.parallel import Workers
from bidsnet.parallel.memory import MEGABYTE, Need, within_memory
from bidsnet.transforms import pca


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize(("columns", "offset"), [(10, 0), (300, 0), (300, 5), (300, 1000)])
def test_ridge_without_a_kernel_equals_ridge_with_one(monkeypatch, n_classes, columns, offset):
    X, new = problem(columns=columns)[0], problem(columns=columns, seed=1)[0]
    y = np.digitize(X[:, 0], [0.8, 1.6][: n_classes - 1]) if n_classes else X[:, 0] + new[:, 0]
    X, new = (X + offset).astype(np.float32).astype(float), new + offset
    expected = make_step("ridge").fit(X, y)
    monkeypatch.setattr(ridge, "MANY_ROWS", 0)
    found = make_step("ridge").fit(X.astype(np.float32), y)
    np.testing.assert_allclose(found.inner_scores_, expected.inner_scores_, atol=2e-3)
    np.testing.assert_allclose(found.decisions(new), expected.decisions(new), atol=2e-3)


def test_randomised_components_equal_exact_ones_up_to_their_limit(monkeypatch):
    X = problem(200, 60)[0] * 0.7 ** np.arange(60)
    expected = make_step("pca").fit_transform(X)
    monkeypatch.setattr(pca, "MANY_ROWS", 0)
    np.testing.assert_allclose(make_step("pca").fit_transform(X), expected, atol=1e-6)
    monkeypatch.setattr(pca, "MOST_OF_A_LARGE_COHORT", 2)
    assert "2 components at most" in make_step("pca").fit(X).notes_[0]


@pytest.mark.parametrize("similarity", ["cosine", "median"])
def test_a_graph_made_in_blocks_is_the_same_and_its_laplacian_nearly(monkeypatch, similarity):
    X, y = problem(300, shift=2)
    whole = PopulationGraph(Nodes(X, X[:, :1]), similarity, 5, 1.0)
    monkeypatch.setattr(population_graph, "MANY_ROWS", 100)
    blocks = PopulationGraph(Nodes(X, X[:, :1]), similarity, 5, 1.0)
    np.testing.assert_allclose(blocks.adjacency().toarray(), whole.adjacency().toarray())
    assert sparse.issparse(blocks.laplacian())
    assert y @ blocks.laplacian() @ y == pytest.approx(y @ whole.laplacian() @ y, rel=0.05)
    assert make_step("gcn", laplacian=0.1).fit(X, y).score(*problem(shift=2, seed=1)) > 0.9


def test_features_left_on_disk_give_the_same_scores(tmp_path, monkeypatch):
    data = write_cohort(tmp_path / "data", sessions=["a", "b"], effect=0.5)
    pipelines = ["auto", "pearson+edges+pca+gcn", "enet+weights+scale+logistic"]
    options = {"cv": "by:fold", "confounds": "age", "explain": ["patterns", "group-differences"]}
    expected = evaluate(load_cohort(data, "diagnosis", n_cpus=1), pipelines, **options)
    monkeypatch.setattr(stored_rows, "_MOST_VALUES_IN_MEMORY", 0)
    found = evaluate(load_cohort(data, "diagnosis", n_cpus=1), pipelines, **options)
    np.testing.assert_allclose(found.predictions["score"], expected.predictions["score"], atol=2e-3)
    assert (found.predictions["score"] != expected.predictions["score"]).any()


def test_shared_features_that_wait_on_disk_give_the_same_scores(tmp_path, monkeypatch):
    cohort = load_cohort(write_cohort(tmp_path / "data", effect=0.5), "diagnosis", n_cpus=1)
    expected = evaluate(cohort, cv=4, work_dir=tmp_path / "first").predictions
    monkeypatch.setattr(shared, "MOST_SHARED_ROWS", 0)
    monkeypatch.setattr(shared, "_ROWS_AT_ONCE", 10)
    monkeypatch.setattr(ridge, "MANY_ROWS", 0)
    found = evaluate(cohort, cv=4, work_dir=tmp_path / "second").predictions
    np.testing.assert_allclose(found["score"], expected["score"], atol=2e-3)
    assert (found["score"] != expected["score"]).any()


def test_a_large_training_fold_is_tuned_on_fewer_splits():
    counts = [
        len(inner_folds(np.arange(n) % 2, np.arange(n), None, 0)) for n in (2500, 9000, 20_000)
    ]
    assert counts == [5, 2, 1]


def test_workers_are_cut_to_fit_the_memory(monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 8)
    need = Need(1000 * MEGABYTE, 650 * MEGABYTE, "")
    assert [within_memory(Workers(), need, mb).count for mb in (2000, 4500, 99_000)] == [1, 3, 8]


@pytest.mark.parametrize("level", [["participant"], ["group", "--target=diagnosis"]])
def test_too_little_memory_is_refused_with_the_figure_before_any_work(cli, data, out, level):
    (figure,) = re.findall(r"needs about (\d+) MB", cli(data, out, *level, "--mem_mb=100", code=64))
    assert not out.exists()
    assert "Memory: about" in cli(data, out, *level, f"--mem-mb={int(figure) + 1}")
