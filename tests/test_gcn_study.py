"""The population-GCN study, and occlusion."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import (
    edit_table,
    group_table,
    read_table,
    series_path,
    toy_series,
    write_cohort,
    write_table,
    zscored,
)
from scipy import stats
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

from bidsnet import evaluate, load_cohort
from bidsnet.config.loading import load_settings
from bidsnet.config.overrides import resolve_pipelines
from bidsnet.evaluation.evaluator import Evaluator
from bidsnet.evaluation.splits import Samples, Scheme, outer_folds
from bidsnet.evaluation.stages import Transformed
from bidsnet.models.neural import mlp, training

STUDY = "group", "--config=population-gcn", "--name=study", "--repeats=2"
SMALL = ("widths=[8,4]", "max_epochs=20", "learning_rate=0.01")
QUICK = "--set", "occlusion.random_sets=5", *(f"{m}.{x}" for m in ("gcn", "mlp") for x in SMALL)


@pytest.fixture
def planted(tmp_path):
    """Five networks of four regions. In patients, the regions of `planted` are coupled."""
    data, generator = write_cohort(tmp_path / "data", 60, regions=20), np.random.default_rng(1)
    for number in range(60):
        series = toy_series(generator, volumes=100, regions=20)
        series.iloc[:, 8:12] += 0.6 * (number % 2) * generator.normal(size=(100, 1))
        write_table(series_path(data, f"{number + 1:02d}"), series)
    atlas = pd.DataFrame(generator.uniform(-50, 50, (20, 3)), columns=[*"xyz"])
    networks = np.repeat(["a", "b", "planted", "c", "d"], 4)
    write_table(
        data / "atlas-Toy_dseg.tsv",
        atlas.assign(index=range(1, 21), name=series.columns, network=networks),
    )
    edit_table(
        data / "participants.tsv",
        lambda t: t.assign(score=t.index % 2 * 20 + generator.normal(100, 10, 60)),
    )
    return data


def edges_of(data):
    table = read_table(data / "participants.tsv")
    series = [read_table(series_path(data, name[4:])) for name in table["participant_id"]]
    return table, np.array([np.corrcoef(own.T)[np.triu_indices(20, 1)] for own in series])


def test_the_study_has_the_published_settings():
    settings = load_settings({}, "population-gcn")
    pipelines = resolve_pipelines(settings)
    assert (settings.extremes, settings.cv, settings.repeats) == (0.2, "holdout:0.5:0.05", 10)
    assert [p.model.name for p in pipelines] == ["svm-linear"] * 2 + [
        "src",
        "tree",
        "mlp",
        "gcn",
        "gcn",
    ]
    plain, without, full = (dict(p.parameters_of(p.model)) for p in pipelines[-3:])
    assert plain.items() <= full.items() and without == full | {"laplacian": 0}
    published = {"widths": (1024, 512, 512), "learning_rate": 1e-5, "l2": 1e-4, "laplacian": 0.005}
    assert published.items() <= full.items()


def test_the_whole_study_on_a_score_with_its_sweeps(cli, planted, out):
    said = cli(
        planted,
        out,
        *STUDY,
        "--target=score",
        *QUICK,
        "--sweep",
        "k",
        "similarity",
        "laplacian",
        "labelled",
    )
    assert "12 low, 12 high" in said and "Transductive" in said
    table = group_table(out, "model-table", "study")
    assert len(table) == 7 and (table["seconds"] > 0).all() and table["epochs"].count() == 3
    assert set(group_table(out, "folds", "study")["n_test"]) == {12}
    assert group_table(out, "sweep", "study").groupby("sweep").size().tolist() == [3, 3, 6, 9]
    assert group_table(out, "checks", "study")["covariate"].tolist() == ["age", "sex"]
    assert set(group_table(out, "occlusion", "study")["pipeline"]) == {"pearson+edges+pca+gcn"}
    for name in ("occlusion", "curves", "embedding", "edge-weights"):
        sidecar = json.loads((out / f"group/study/{name}.json").read_text())
        assert sidecar["Figures"] and all(
            sidecar[c]["Description"] != c for c in group_table(out, name, "study")
        )


def test_the_split_is_45_5_50():
    samples = Samples(np.arange(360) % 2, np.arange(360), ("low", "high"))
    for fold in outer_folds(Scheme.parse("holdout:0.5:0.05"), samples, 3, 0):
        parts = np.delete(fold.train, fold.validation), fold.train[fold.validation], fold.test
        assert [np.bincount(samples.labels[rows]).tolist() for rows in parts] == [
            [81, 81],
            [9, 9],
            [90, 90],
        ]


def test_it_forecasts_its_duration_and_trains_nothing_twice(cli, planted, out, monkeypatch):
    monkeypatch.setattr(mlp, "_SLOW_PRODUCTS", 0)
    command = planted, out, *STUDY, "--target=diagnosis", *QUICK
    assert "Expected duration: at most about" in cli(*command, "--dry-run")
    trained, train = [], training.train

    def interrupted(problems):
        if problems[0].epochs == 20:  # and not the forecast's trial
            if len(trained) == limit:
                raise KeyboardInterrupt
            trained.append(problems)
        return train(problems)

    monkeypatch.setattr(training, "train", interrupted)
    limit = 4
    assert "Run the same command" in cli(*command, code=130)
    limit = None
    cli(*command)
    cli(*command, "--set=occlusion.random_sets=7")
    assert len(trained) == 3 * (2 + 1)


def test_folds_trained_as_one_batch_give_what_they_give_alone(planted, tmp_path, monkeypatch):
    cohort = load_cohort(planted, "diagnosis", n_cpus=1)
    options = {"pipeline": "pearson+edges+pca+gcn", "cv": "kfold:4", "explain": "model-table"}
    alone = evaluate(cohort, **options, work_dir=tmp_path / "alone")
    sizes, train = [], training.train
    monkeypatch.setattr(
        training, "train", lambda problems: sizes.append(len(problems)) or train(problems)
    )
    monkeypatch.setattr(Evaluator, "batches_on_gpu", lambda _, p: p.model.name == "gcn")
    together = evaluate(cohort, **options, work_dir=tmp_path / "together")
    assert sizes == [4 * 3 * 5, 4] and together.findings["model-table"].table["seconds"].item() > 0
    np.testing.assert_allclose(together.predictions["score"], alone.predictions["score"], atol=1e-3)


def test_a_table_for_each_task_of_fibromyalgia(cli, unpack, out):
    options = (
        "--target=diagnosis",
        "--regions=1-60",
        "--explain=model-table",
        *QUICK[:1],
        *QUICK[2:],
    )
    cli(unpack("fibromyalgia", 16), out, *STUDY, *options)
    assert group_table(out, "model-table", "study")["task"].value_counts().to_dict() == {
        "epr": 7,
        "rest": 7,
    }


@pytest.mark.parametrize(
    ("pipeline", "options"),
    [
        ("pearson+edges+pca+gcn", []),
        ("pearson+edges+pca+gcn", ["gcn.transductive=true"]),
        ("pearson+edges+logistic", []),
        ("auto", []),
        ("enet+weights+svm-rbf", []),
        ("enet+hcc+scale+logistic", []),
    ],
)
def test_occlusion_ranks_the_planted_network_first(planted, pipeline, options):
    cohort = load_cohort(planted, "diagnosis", n_cpus=1)
    findings = evaluate(cohort, pipeline, cv="by:fold", explain="occlusion", set=options).findings
    top = findings["occlusion"].table.iloc[0]
    assert (
        top["network"] == "planted"
        and top["p"] < 0.05
        and top["drop_per_region"] == top["drop"] / 4
    )
    assert findings["occlusion-regions"].table["region"].iloc[0] in {"R9", "R10", "R11", "R12"}


def test_occlusion_of_edges_equals_zeroing_them_by_hand(planted):
    cohort = load_cohort(planted, "diagnosis", n_cpus=1)
    options = {"cv": "by:fold", "explain": "occlusion", "set": "logistic.C=1"}
    found = evaluate(cohort, "pearson+edges+logistic", **options).findings["occlusion"].table
    (table, X), pairs = edges_of(planted), np.triu_indices(20, 1)
    y, blanked = table["diagnosis"] == "patient", X * ~np.isin(pairs, range(8, 12)).any(axis=0)
    drops = []
    for held in (table["fold"] == fold for fold in (1, 2, 3)):
        model = LogisticRegression(class_weight="balanced", tol=1e-10).fit(X[~held], y[~held])
        whole, lost = (
            roc_auc_score(y[held], model.decision_function(rows[held])) for rows in (X, blanked)
        )
        drops.append(whole - lost)
    assert found["drop"].iloc[0] == pytest.approx(np.mean(drops))


@pytest.mark.parametrize(
    "pipeline", ["(pearson+edges+scale+pca,enet+hcc+ks)+ridge", "pearson+edges+pca+svm-rbf"]
)
def test_the_linear_short_cut_equals_predicting_each_set(planted, tmp_path, pipeline, monkeypatch):
    cohort = (
        load_cohort(planted, "score", n_cpus=1)
        if "ks" not in pipeline
        else load_cohort(planted, "diagnosis", n_cpus=1)
    )
    options = {"cv": "by:fold", "explain": "occlusion", "set": "occlusion.random_sets=20"}
    quick = evaluate(cohort, pipeline, **options, work_dir=tmp_path / "quick").findings
    monkeypatch.setattr(Transformed, "pull_back", lambda *_: None)
    plain = evaluate(cohort, pipeline, **options, work_dir=tmp_path / "plain").findings
    for name, finding in quick.items():
        pd.testing.assert_frame_equal(finding.table, plain[name].table, atol=1e-9)


def test_patterns_are_the_covariance_with_the_score(planted):
    cohort = load_cohort(planted, "diagnosis", n_cpus=1)
    findings = evaluate(
        cohort, "pearson+edges+pca+logistic", cv="by:fold", explain="patterns", set="logistic.C=1"
    ).findings
    edges, pairs = findings["patterns"].table[:6], findings["patterns-networks"].table
    assert {*edges["region"], *edges["other_region"]} == {"R9", "R10", "R11", "R12"}
    table, X = edges_of(planted)
    expected = []
    for train in (table["fold"] != fold for fold in (1, 2, 3)):
        model = make_pipeline(PCA(0.9), LogisticRegression(class_weight="balanced", tol=1e-10))
        scores = zscored(model.fit(X[train], table["diagnosis"][train]).decision_function(X[train]))
        expected.append(scores @ X[train] / len(scores))
    np.testing.assert_allclose(
        edges["pattern"], np.sort(np.mean(expected, axis=0))[:-7:-1], atol=1e-5
    )
    assert (edges["p_fdr"] < 0.01).all()
    top = pairs.loc[pairs["pattern"].idxmax()]
    assert (top["network"], top["other_network"], top["features"]) == ("planted", "planted", 6)
    assert top["supported"] == 6 and top["pattern"] == pytest.approx(edges["pattern"].mean())


def test_qc_fc_equals_scipy(planted):
    edit_table(
        planted / "participants.tsv", lambda t: t.assign(mean_fd=[None, *(t["score"][1:] / 500)])
    )
    findings = evaluate(
        load_cohort(planted, "diagnosis", n_cpus=1), explain="qc-fc", cv="kfold:2"
    ).findings
    table, found = read_table(planted / "participants.tsv")[1:], findings["qc-fc"].table
    edge = [
        read_table(series_path(planted, p[4:])).corr().loc["R9", "R10"]
        for p in table["participant_id"]
    ]
    row = found.set_index("feature").loc["R9--R10"]
    assert [row["r"], row["p"]] == pytest.approx(list(stats.pearsonr(edge, table["mean_fd"])))
    dependence = findings["qc-fc-summary"].table["distance_dependence"].item()
    assert dependence == pytest.approx(stats.spearmanr(found["r"], found["distance"])[0])
