import json
import tomllib
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import correlated, edit_table, files_of, group_table, mean_of, read_table, write_cohort
from scipy import stats
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from bidsnet import build_network, evaluate, extract_features, load_cohort, make_step
from bidsnet.analysis.sweeps import resolve_sweeps
from bidsnet.config.loading import load_settings
from bidsnet.config.overrides import resolve_pipelines
from bidsnet.evaluation.splits import inner_folds
from bidsnet.signals.atlas import Atlas, region_subset
from bidsnet.util.keys import derive_seed

STUDY = "group", "--target=diagnosis", "--config=hyper-network", "--name=diagnosis"
QUICK = "--set", "group-lasso.clusterings=2", "svm-rbf.C=[1,16]", "svm-rbf.gamma=[0.01,0.1]"
ANALYSES = load_settings({}, "hyper-network").explain


def assert_complete(out):
    folder = out / "group/diagnosis"
    assert len(set(group_table(out, "metrics")["pipeline"])) == 8
    for name in ANALYSES:
        sidecar = json.loads((folder / f"{name}.json").read_text())
        table = group_table(out, name)
        assert len(table) and all(sidecar[column]["Description"] != column for column in table)
        assert sidecar["Figures"] and all((folder / f).stat().st_size for f in sidecar["Figures"])


def test_the_study_without_coordinates_repeats_from_its_settings(cli, tmp_path, out):
    data = write_cohort(tmp_path / "data", 16, regions=24)
    edit_table(data / "participants.tsv", lambda table: table.replace("patient", "$x_{"))
    cli(data, out, *STUDY, *QUICK)
    assert_complete(out)
    again = "group", "--name=diagnosis", "--config", out / "group/diagnosis/analysis.toml"
    cli(data, tmp_path / "again", *again)
    assert files_of(out / "group") == files_of(tmp_path / "again/group")


@pytest.mark.parametrize(("cohort", "regions"), [("abide", 90), ("fibromyalgia", 264)])
def test_the_study_on_real_series_and_stored_matrices(cli, unpack, out, cohort, regions):
    said = cli(unpack(cohort, 16), out, *STUDY, *QUICK, "--task=rest", "--outputs=minimal")
    assert f"{regions} regions" in said
    assert_complete(out)


def test_the_study_is_the_papers_recipe_inside_each_fold(tmp_path):
    data = write_cohort(tmp_path, 20, regions=16)
    cohort = load_cohort(data, "diagnosis", config="hyper-network", n_cpus=1)
    results = evaluate(cohort, "enet+hcc+ks+scale+svm-rbf", explain="none")
    runs = [read_table(path) for path in sorted(data.glob("sub-*/*/*"))]
    X = np.array([extract_features(build_network(run, "enet"), "hcc") for run in runs])
    X, y = X[1:], np.arange(1, 20) % 2  # the first fold
    held_out = extract_features(build_network(runs[0], "enet"), "hcc").to_numpy()[None]

    prepare = make_pipeline(make_step("ks"), StandardScaler()).fit(X, y)
    splits = inner_folds(y, np.arange(19), None, derive_seed(0, "fit", 1, "1"))
    grid = dict.fromkeys(("C", "gamma"), 2.0 ** np.arange(-8, 9))
    search = GridSearchCV(SVC(), grid, cv=splits).fit(prepare.transform(X), y)
    expected = search.decision_function(prepare.transform(held_out))
    assert results.predictions["score"].iloc[0] == pytest.approx(expected[0], abs=1e-3)


def test_clusterings_are_whole_evaluations_that_are_averaged(tmp_path):
    cohort = load_cohort(write_cohort(tmp_path, 20, regions=30), "diagnosis", n_cpus=1)
    random = ["group-lasso.clustering=random", "group-lasso.clusterings=3", "logistic.C=1"]
    results = evaluate(cohort, "group-lasso+hcc+logistic", cv="loo", set=random)
    repeats = [rows for _, rows in results.predictions.groupby("repeat")]
    assert len({tuple(rows["score"]) for rows in repeats}) == 3
    accuracies = [(rows["truth"] == rows["predicted"]).mean() for rows in repeats]
    found = results.metrics.iloc[0][["mean", "sd"]].tolist()
    assert found == pytest.approx([np.mean(accuracies), stats.tstd(accuracies)])


@pytest.mark.parametrize(
    ("label", "count", "expected"),
    [("AAL116", 116, 90), ("aal", 116, 90), ("AAL", 166, None), ("Other", 116, None)],
)
def test_only_aal_116_is_cut_to_90(label, count, expected):
    atlas = Atlas(label, ("region",) * count, tuple(range(count)))
    subset = region_subset(atlas, load_settings({}, "hyper-network").regions)
    assert subset == (tuple(range(expected)) if expected else None)


def test_elastic_net_recovers_more_of_each_group_than_the_lasso_at_equal_size():
    """The centroid is driven by two of eight groups, each of five closely correlated regions."""
    generator = np.random.default_rng(0)
    groups = np.arange(40) // 5
    members = {"lasso": [], "enet": []}
    for _ in range(50):
        sources = generator.normal(size=(80, 8))
        regions = sources[:, groups] + 0.15 * generator.normal(size=(80, 40))
        centroid = sources[:, :2].sum(axis=1) + generator.normal(size=80)
        for name, found in members.items():
            network = build_network(np.c_[centroid, regions], name, levels=np.arange(1, 100) / 100)
            found.extend(network.weights.toarray()[0, :, 1:] != 0)
    for size in (6, 8, 10):
        lasso, enet = (
            np.array([m for m in found if m.sum() == size]) for found in members.values()
        )
        recovered = [[edges[:, groups == g].mean() for g in (0, 1)] for edges in (lasso, enet)]
        assert (np.diff(recovered, axis=0) > 0.05).all()


def test_each_cell_of_a_sweep_is_a_run_with_that_value_and_none_is_the_result(cli, data, out):
    command = data, out, "group", "--target=diagnosis", "--pipeline", "enet+hcc+svm-rbf", "auto"
    sweeps = "enet.l2=[0.1,3]", "svm-rbf.C=[1,8]", "svm-rbf.gamma=[0.1,1,10]"
    cli(*command, "--name=swept", "--sweep", *sweeps)
    table = group_table(out, "sweep", "swept")
    assert table.groupby("sweep").size().tolist() == [2, 6]
    fresh = "--work-dir", out.with_name("fresh")
    cli(*command, *fresh, "--name=plain")
    assert group_table(out, "metrics", "swept").equals(group_table(out, "metrics", "plain"))
    for row, values in ((1, ["enet.l2=3"]), (6, ["svm-rbf.C=8", "svm-rbf.gamma=1"])):
        cli(*command, *fresh, "--name=cell", "--set", *values)
        expected = mean_of(group_table(out, "metrics", "cell"), "auc", "enet+hcc+svm-rbf")
        assert table["auc"][row] == pytest.approx(expected)
    assert "is not a performance" in (out / "group/swept/report.html").read_text()
    recorded = tomllib.loads((out / "group/swept/analysis.toml").read_text())
    assert recorded["sweep"] == list(sweeps)


@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        ("ridge.alpha=1", "needs a list"),
        ("ridge.alpha=[0]", "greater than 0"),
        ("k", "no named sweep"),
    ],
)
def test_bad_sweeps_are_refused_before_any_work(cli, data, out, sweep, message):
    assert message in cli(data, out, "group", "--target=diagnosis", "--sweep", sweep, code=64)
    assert not out.exists()


def test_the_papers_sweeps_are_there_on_request():
    settings = load_settings({"sweep": ["k", "l2", "c-gamma"]}, "hyper-network")
    design = SimpleNamespace(
        cohort=SimpleNamespace(settings=settings), specified=resolve_pipelines(settings)
    )
    k, l2, surface = (sweep.values for sweep in resolve_sweeps(design))
    assert k == {"k": list(range(6, 91, 6))}
    assert [len(levels) for levels in l2["levels"]] == list(range(1, 10)) and len(l2["l2"]) == 9
    assert surface["C"] == surface["gamma"] == [2.0**power for power in range(-8, 9)]


@pytest.mark.parametrize("name", ["lasso", "enet"])
def test_the_glmnet_plugin_builds_the_same_networks(name):
    series = correlated(0, volumes=30, regions=40)
    series[:, 5] = 0
    ours, theirs = (build_network(series, method) for method in (name, f"glmnet-{name}"))
    np.testing.assert_allclose(theirs.weights.toarray(), ours.weights.toarray(), atol=1e-5)
    np.testing.assert_allclose(extract_features(theirs, "hcc"), extract_features(ours, "hcc"))


def test_the_glmnet_plugin_agrees_on_real_subjects(abide_series):
    for series in abide_series[::200]:
        ours, theirs = (build_network(series, m, l2=0.4) for m in ("enet", "glmnet-enet"))
        np.testing.assert_allclose(theirs.weights.toarray(), ours.weights.toarray(), atol=1e-6)


def test_the_studys_weights_pipeline_scores_chance_without_signal(tmp_path):
    """Unless its training sets are balanced, it predicts the opposite of each left-out label."""
    areas = []
    for seed in range(8):
        data = write_cohort(tmp_path / str(seed), 30, effect=0, regions=40, seed=seed)
        cohort = load_cohort(data, "diagnosis", config="hyper-network", n_cpus=1)
        results = evaluate(cohort, "enet + weights + svm-rbf", explain="none")
        areas.append(mean_of(results.metrics, "auc"))
    assert np.mean(areas) == pytest.approx(0.5, abs=0.12)
