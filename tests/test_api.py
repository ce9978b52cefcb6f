"""The Python API on arrays, held against the command line on the same people's files."""

import importlib
import json
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from helpers import group_table, mean_of, read_table, toy_series, write_cohort
from nilearn.connectome import ConnectivityMeasure
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import BaggingClassifier
from sklearn.feature_selection import RFECV, SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneGroupOut,
    RandomizedSearchCV,
    RepeatedStratifiedKFold,
    StratifiedGroupKFold,
    cross_val_score,
)
from sklearn.pipeline import make_pipeline as join_steps
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC, SVR

import bidsnet
from bidsnet import BidsnetError, Cohort, evaluate, load_model, load_results
from bidsnet.contracts.series import check_series_list
from bidsnet.testing import toy_cohort
from bidsnet.util.keys import reuse_key


def arrays_of(root):
    series = [read_table(path) for path in sorted(root.glob("sub-*/func/*_timeseries.tsv"))]
    return series, read_table(root / "participants.tsv")


def noise(scans=12, volumes=40, regions=6):
    return list(np.random.default_rng(0).normal(size=(scans, volumes, regions)))


def test_arrays_give_the_files_of_the_command(cli, data, out, tmp_path):
    pipelines = ["auto", "enet+hcc+ks+svm-rbf"]
    options = "--target=diagnosis", "--cv=kfold:3", "--explain=none", "--pipeline", *pipelines
    cli(data, out, "group", *options)
    series, table = arrays_of(data)
    results = evaluate(Cohort.from_arrays(series, table["diagnosis"], table), pipelines, cv=3)
    saved, written = results.save(tmp_path / "saved"), out / "group/diagnosis"

    def names(folder):
        return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))

    assert names(saved) == names(written)
    for name in ("metrics.tsv", "predictions.tsv", "comparisons.tsv", "verdict.json"):
        assert (saved / name).read_text() == (written / name).read_text()
    assert results.verdict.headline == json.loads((saved / "verdict.json").read_text())["headline"]


def test_matrices_give_the_results_of_their_series():
    cohort = toy_cohort()
    of_matrices = Cohort.from_arrays(matrices=cohort.matrices(), y=cohort.labels)
    first, second = (evaluate(x, cv=3).predictions["score"] for x in (cohort, of_matrices))
    np.testing.assert_allclose(first, second, atol=1e-4)
    with pytest.raises(BidsnetError, match="series"):
        evaluate(of_matrices, "dynamic+edges+ridge", cv=3)


def test_a_cohort_gives_its_series_matrices_and_features():
    series = noise()
    cohort = Cohort.from_arrays(series, [0, 1] * 6, regions=list("ABCDEF"))
    expected = np.array([np.corrcoef(x.T) for x in series])
    np.testing.assert_allclose(cohort.matrices(), expected, atol=1e-6)
    np.testing.assert_allclose(cohort.series()[3].corr(), expected[3], atol=1e-6)
    one = bidsnet.extract_features(bidsnet.build_network(series[3], "enet"), "hcc")
    np.testing.assert_allclose(cohort.features("enet+hcc").iloc[3], one, atol=1e-6)
    assert cohort.features().columns[0] == "A--B"
    with pytest.raises(BidsnetError, match="each training fold"):
        cohort.features("covariance+tangent")


@pytest.mark.parametrize(
    ("y", "classes"),
    [
        ([True, False] * 6, ("False", "True")),
        ([2, 1] * 6, ("1", "2")),
        (["asd", "control"] * 6, ("control", "asd")),
        (pd.Categorical(["b", "a"] * 6, ["b", "a"]), ("b", "a")),
        (np.arange(12), ()),
    ],
)
def test_y_is_read_as_scikit_learn_would_but_with_controls_first(y, classes):
    assert tuple(Cohort.from_arrays(noise(), y).classes.names) == classes


def test_nobody_is_dropped_in_silence(caplog):
    series, y = noise(14), np.r_[np.nan, np.arange(13) / 3]
    series[1] = series[1][:5]
    cohort = Cohort.from_arrays(series, y)
    assert len(cohort) == 12 and "2 excluded" in repr(cohort) and "cohort.table" in caplog.text
    assert cohort.table["reason"].notna().tolist() == [True, True] + [False] * 12


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"series": [np.corrcoef(x.T) for x in noise()]}, "matrices="),
        ({"series": [np.ones((6, 40 + n)) for n in range(12)]}, "transposed"),
        ({"series": [x.T for x in noise()], "regions": list("ABCDEF")}, "transposed"),
        ({"series": [pd.DataFrame(x, columns=list("ABCDEF")).T for x in noise()]}, "transposed"),
        ({"series": [x.cumsum(axis=0).T for x in noise(12, 90, 20)]}, "transposed"),
        ({"series": [x.cumsum(axis=0).T for x in noise(12, 90, 100)]}, "transposed"),
        ({"series": [np.c_[np.arange(40), x] for x in noise()]}, "counts the volumes"),
        ({"series": noise(), "table": "participants.tsv"}, "read_csv"),
        ({"series": noise(), "table": {"id": [1, 2] * 6, "session": 1}}, "apart"),
        ({"series": noise()[0]}, "a list"),
        ({"series": noise(11)}, "11"),
        ({"series": [*noise(11), np.ones((40, 7))]}, r"series\[11\] has 7 regions"),
        ({"matrices": noise()}, "square"),
        ({"series": noise(), "table": pd.DataFrame({"age": [1]})}, "table has 1 rows"),
        ({"series": noise(), "sesions": "first"}, "sessions"),
    ],
)
def test_bad_arrays_are_refused(arguments, message):
    with pytest.raises(BidsnetError, match=message):
        Cohort.from_arrays(y=[0, 1] * 6, **arguments)


def test_real_series_are_refused_only_when_transposed(abide_series):
    series = [x[:78] for x in abide_series[:400:10]]  # of one length, and with fewer volumes
    assert len(Cohort.from_arrays(series, [0, 1] * 20)) == 40
    for scan in abide_series[::20]:
        bidsnet.build_network(scan)
    with pytest.raises(BidsnetError, match="transposed"):
        Cohort.from_arrays([x[:146].T for x in abide_series if len(x) >= 146][:40], [0, 1] * 20)


def test_an_estimator_and_a_splitter_score_as_in_scikit_learn(data):
    series, table = arrays_of(write_cohort(data, effect=0.3))
    cohort = Cohort.from_arrays(series, "diagnosis", table)
    model = join_steps(StandardScaler(), LogisticRegression(C=0.1))
    splitter = RepeatedStratifiedKFold(n_splits=3, n_repeats=2, random_state=1)
    results = evaluate(cohort, model, cv=splitter)
    expected = cross_val_score(
        model, cohort.features(), cohort.labels, cv=splitter, scoring="roc_auc"
    )
    assert 0.55 < expected.mean() < 0.99
    assert mean_of(results.metrics, "auc") == pytest.approx(expected.mean())
    assert not hasattr(model[-1], "coef_"), "the user's estimator stays unfitted"
    with pytest.raises(BidsnetError, match="SVR"):
        evaluate(cohort, SVR(), cv=3)


def test_estimators_that_differ_only_in_a_parameter_are_kept_apart():
    results = evaluate(toy_cohort(), [SVC(C=1e-3), SVC(C=10)], cv=3)
    scores = results.predictions.groupby("pipeline")["score"].std()
    assert len(scores) == 2 and scores.max() > 10 * scores.min()


def test_a_splitter_may_not_part_relatives_or_sessions():
    pairs = np.arange(24) // 2
    for column in ("family_id", "participant_id"):
        cohort = Cohort.from_arrays(noise(24), pairs % 2, pd.DataFrame({column: pairs}))
        with pytest.raises(BidsnetError, match="GroupKFold"):
            evaluate(cohort, cv=KFold(3, shuffle=True, random_state=0))
        folds = evaluate(cohort, cv=GroupKFold(3)).predictions
        assert len(folds) == 24


def test_groups_name_a_column_and_overlapping_splits_are_refused():
    by_splitter = evaluate(toy_cohort(), cv=LeaveOneGroupOut(), groups="fold")
    by_scheme = evaluate(toy_cohort(), cv="by:fold")
    assert mean_of(by_splitter.metrics, "auc") == mean_of(by_scheme.metrics, "auc")
    with pytest.raises(BidsnetError, match="also trains on"):
        evaluate(toy_cohort(), cv=[(np.arange(20), np.arange(15, 30))])


@pytest.mark.parametrize("target", ["group", "score"])
def test_saved_results_load_whole(target, tmp_path):
    results = evaluate(toy_cohort(target), "pearson+edges+ridge", cv=3, explain="patterns")
    loaded = load_results(results.save(tmp_path / "first"))
    assert loaded.verdict == results.verdict and repr(loaded) == repr(results)
    for name, table in results.tables.items():
        empty = table.columns[table.isna().all()]
        pair = (x.drop(columns=empty) for x in (getattr(loaded, name), table))
        pd.testing.assert_frame_equal(*pair, check_dtype=False, atol=1e-5, rtol=1e-4)
    assert loaded.findings.keys() == results.findings.keys() != set()
    assert set(bidsnet.draw(loaded)) >= {"metrics"}
    assert pickle.loads(pickle.dumps(results)).metrics.equals(results.metrics)

    (tmp_path / "first/metrics.tsv").write_text("edited")
    with pytest.raises(BidsnetError, match=r"metrics\.tsv"):
        results.save(tmp_path / "first")


def test_load_results_finds_the_commands_analysis(cli, data, out):
    cli(data, out, "group", "--target=diagnosis", "--cv=kfold:3", "--explain=none")
    for folder in (out, out / "group/diagnosis"):
        assert mean_of(load_results(folder).metrics, "auc") == mean_of(
            group_table(out, "metrics"), "auc"
        )
    with pytest.raises(BidsnetError, match=str(data)):
        load_results(data)


def test_a_loaded_model_predicts_as_the_command_does(cli, data, out, tmp_path):
    cli(data, out, "group", "--target=diagnosis", "--cv=kfold:3", "--explain=none")
    path, new = out / "group/diagnosis/models/auto.bidsnet", write_cohort(tmp_path / "new", seed=1)
    cli("predict", path, new, tmp_path / "predicted")
    expected = read_table(next((tmp_path / "predicted").rglob("predictions.tsv")))
    model, series = load_model(path), arrays_of(new)[0]

    assert model.predict(series).tolist() == expected["predicted"].tolist()
    for given in (series, [x.to_numpy() for x in series], [x.iloc[:, ::-1] for x in series]):
        np.testing.assert_allclose(model.decision_function(given), expected["score"], atol=1e-4)
    matrices = [x.corr() for x in series]
    assert model.predict(matrices=matrices).tolist() == expected["predicted"].tolist()
    np.testing.assert_allclose(model.predict_proba(series).sum(axis=1), 1)
    with pytest.raises(BidsnetError, match="9 regions, where 10"):
        model.predict([toy_series(np.random.default_rng(0), regions=9).to_numpy()])


def test_a_model_warns_of_another_scikit_learn_only_if_it_holds_its_estimators(
    tmp_path, monkeypatch
):
    models = evaluate(toy_cohort(), ["auto", SVC()], cv=3).save(tmp_path / "analysis") / "models"
    monkeypatch.setattr("sklearn.__version__", "99.0")
    with pytest.warns(UserWarning, match="SVC was fitted with scikit-learn"):
        load_model(models / "pearson+edges+SVC.bidsnet")
    with warnings.catch_warnings(action="error"):
        load_model(models / "auto.bidsnet")


def test_a_notebook_shows_the_verdict_and_keeps_text_as_text():
    y = pd.Series(["<b>", "<i>"] * 6, name="<script>")
    cohort = Cohort.from_arrays(noise(), y)
    results = evaluate(cohort, cv=2)
    assert results.verdict.headline in repr(results) and len(repr(results)) < 600
    for shown in (cohort._repr_html_(), results._repr_html_()):
        assert "&lt;script&gt;" in shown and "<script>" not in shown


def sessions_table():
    people = [f"p{row // 2}" for row in range(24)]
    return pd.DataFrame({"participant_id": people, "session": ["02", "01"] * 12, "y": range(24)})


def test_ids_in_an_index_name_people():
    table = sessions_table()
    indexed = table.set_index(["participant_id", "session"])
    for y, its_table in [
        ("y", indexed),
        ("y", indexed.rename_axis([None, None]).swaplevel()),
        ("y", table.set_index("participant_id").rename_axis(None)),
        (indexed["y"], None),
        (indexed["y"], pd.DataFrame({"age": range(24)})),
    ]:
        people = Cohort.from_arrays(noise(24), y, its_table).participants["participant_id"]
        assert people.tolist() == ("sub-" + table["participant_id"]).tolist()

    halves = [table[["y"]][:12]] * 2
    for joined in (pd.concat(halves), pd.concat(halves, keys=["A", "B"])):
        cohort = Cohort.from_arrays(noise(24), "y", joined)
        assert cohort.participants["participant_id"].is_unique
    with pytest.raises(BidsnetError, match="different people"):
        Cohort.from_arrays(noise(24), indexed["y"], table[::-1])


def test_sessions_keep_their_names():
    predictions = evaluate(Cohort.from_arrays(noise(24), "y", sessions_table()), cv=2).predictions
    truth = predictions.set_index(["participant_id", "session"])["truth"]
    assert (truth["sub-p3", "ses-02"], truth["sub-p3", "ses-01"]) == (6, 7)


def test_masked_volumes_and_counting_columns_are_no_signal():
    series, y = noise(), [0, 1] * 6
    expected = Cohort.from_arrays(series, y).matrices()
    masked = [np.ma.masked_equal(np.r_[x, np.full((5, 6), 50.0)], 50) for x in series]
    counted = [pd.DataFrame(x).reset_index() for x in series]
    timed = [pd.DataFrame(x, columns=list("ABCDEF")).assign(s=np.arange(40) * 0.8) for x in series]
    for given in (masked, counted, timed):
        np.testing.assert_allclose(Cohort.from_arrays(given, y).matrices(), expected, atol=1e-6)


@pytest.mark.parametrize("name", ["abide", "cobre"])
def test_real_series_with_fewer_volumes_than_regions_are_refused_when_transposed(shared, name):
    with np.load(shared / f"data/cohorts/{name}/arrays.npz") as arrays:
        series = [arrays[key][:100] for key in arrays.files[:20]]
    with pytest.raises(BidsnetError, match="transposed"):
        check_series_list([x.T for x in series])
    for scan in series:
        check_series_list([scan[:70]])


def test_raw_series_whose_baseline_drifts_over_the_regions_are_not_taken_for_transposed():
    generator = np.random.default_rng(0)
    baseline = 10_000 + 500 * generator.normal(size=200).cumsum()
    series = baseline + 20 * generator.normal(size=(90, 200))
    np.testing.assert_allclose(bidsnet.build_network(series).matrix, np.corrcoef(series.T))


def test_real_raw_series_are_not_taken_for_transposed(shared):
    paths = list((shared / "data/samples").rglob("*corrMatrix1*timeseries.tsv"))
    assert len(check_series_list([np.loadtxt(path) for path in paths]).values) == len(paths) > 0
    for path in paths:
        check_series_list([np.loadtxt(path)[:, :264]])


def test_an_edited_module_is_not_scored_from_the_cache(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    cohort, scores = toy_cohort(), []
    for code in ("X", "X * 0"):
        (tmp_path / "edited_by_user.py").write_text(f"def clean(X): return {code}")
        module = importlib.reload(importlib.import_module("edited_by_user"))
        results = evaluate(cohort, join_steps(FunctionTransformer(module.clean), SVC()), cv=3)
        scores.append(mean_of(results.metrics, "auc"))
    assert scores[0] > 0.8 and scores[1] == 0.5
    assert reuse_key(SelectKBest()) == reuse_key(SelectKBest()) != reuse_key(SelectKBest(k=3))


def test_changing_an_estimator_later_changes_no_result(tmp_path):
    model = LogisticRegression(C=100)
    results = evaluate(toy_cohort(), model, cv=3)
    model.set_params(C=1e-6)
    folder = results.save(tmp_path / "analysis")
    assert "C=100" in (folder / "methods.md").read_text()
    assert load_model(next(folder.glob("models/*"))).saved.fitted.model.C == 100


def test_a_search_is_told_the_groups_and_is_described_and_saved_as_it_is(tmp_path):
    cohort, grid = toy_cohort(), {"C": np.array([1, 10])}
    search = GridSearchCV(SVC(), grid, cv=StratifiedGroupKFold(2), scoring="roc_auc")
    folder = evaluate(cohort, join_steps(SelectKBest(k=5), search), cv=3).save(
        tmp_path / "analysis"
    )
    methods = (folder / "methods.md").read_text()
    assert "own search chose GridSearchCV.C" in methods and "We chose Grid" not in methods

    model = load_model(next(folder.glob("models/*")))
    best = join_steps(SelectKBest(k=5), SVC(**model.saved.fitted.model.best_params_))
    X = cohort.features().fillna(cohort.features().mean())
    expected = best.fit(X, cohort.labels).decision_function(X)
    np.testing.assert_allclose(model.decision_function(cohort), expected, atol=1e-4)
    with pytest.raises(BidsnetError, match=r"is a folder.*GridSearchCV\.bidsnet"):
        load_model(folder)


def test_a_grid_over_bidsnet_steps_becomes_their_lists_of_values():
    spec, values = "covariance+edges+logistic", {"shrinkage": [0.1, 0.9]}
    search = GridSearchCV(bidsnet.make_pipeline(spec), {"covariance__shrinkage": [0.1, 0.9]})
    found = evaluate(toy_cohort(), search, cv=3)
    expected = evaluate(toy_cohort(), spec, cv=3, parameters={"covariance": values})
    assert found.tuning.equals(expected.tuning) and found.metrics.equals(expected.metrics)


def on_edges(*estimators):
    return bidsnet.make_pipeline("pearson+edges", *estimators)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (SVC(class_weight={1: 9}), "wrong class"),
        (BaggingClassifier(SVC(class_weight={1: 9})), "wrong class"),
        (GridSearchCV(SVC(), {"class_weight": [None, {1: 9}]}), "wrong class"),
        (LinearDiscriminantAnalysis(priors=[0.8, 0.1, 0.1]), "wrong class"),
        (SVC(decision_function_shape="ovo"), "ovr"),
        (BaggingClassifier(SVC(C=-1)), "'C' parameter"),
        (join_steps(ConnectivityMeasure(vectorize=True), SVC()), "covariance.tangent"),
        (join_steps(RFECV(SVC(), cv=GroupKFold(2)), SVC()), "told the groups"),
        (GridSearchCV(on_edges(SVC()), {"svc__C": [1, 2]}), "search last"),
        (RandomizedSearchCV(on_edges(SVC()), {"svc__C": [1, 2]}), "holds a builder"),
    ],
)
def test_estimators_that_would_go_wrong_are_refused(estimator, message):
    with pytest.raises(BidsnetError, match=message):
        evaluate(Cohort.from_arrays(noise(), ["adhd", "asd", "control"] * 4), estimator, cv=2)


def test_class_weights_reach_classes_that_are_numbered_from_0():
    cohort = Cohort.from_arrays(noise(), [0, 1] * 6)
    results = evaluate(cohort, LogisticRegression(class_weight={1: 1000}), cv=2)
    assert set(results.predictions["predicted"]) == {"1"}


def test_leaving_sites_out_is_scored_within_them_however_it_is_asked_for():
    sites = np.repeat(list("ABCD"), 8)
    cohort = Cohort.from_arrays(noise(32), np.arange(32) / 3, {"site": sites})
    expected = evaluate(cohort, cv="by:site")
    by_name = evaluate(cohort, cv=LeaveOneGroupOut(), groups="site")
    by_values = evaluate(cohort, cv=LeaveOneGroupOut(), groups=sites)
    assert by_name.verdict == expected.verdict
    assert by_name.metrics.equals(expected.metrics)
    assert by_values.metrics.equals(expected.metrics.replace({"within": {"site": "group"}}))


@pytest.mark.parametrize(
    ("cv", "groups", "message"),
    [
        (LeaveOneGroupOut(), None, "groups='site'"),
        (KFold(3), "fold", "ignores groups"),
        ([(np.arange(20), np.arange(20, 30))], "fold", "ignores groups"),
        (GroupKFold(2), ["a", "b", None] * 10, "missing"),
        (KFold, None, r"KFold\(\)"),
        ([np.arange(20), np.arange(20, 30)], None, "pairs"),
        (np.arange(30) % 3, None, "PredefinedSplit"),
    ],
)
def test_bad_splits_are_refused(cv, groups, message):
    with pytest.raises(BidsnetError, match=message):
        evaluate(toy_cohort(), cv=cv, groups=groups)


def test_a_model_predicts_a_cohort_with_its_own_table(tmp_path):
    series, table = noise(16), pd.DataFrame({"age": np.arange(16) % 5})
    cohort = Cohort.from_arrays(series, [0, 1] * 8, table)
    folder = evaluate(cohort, cv=2, confounds="age").save(tmp_path / "analysis")
    model = load_model(folder / "models/auto.bidsnet")
    np.testing.assert_allclose(
        model.decision_function(cohort), model.decision_function(series, table)
    )
    with pytest.raises(BidsnetError, match=r"model\.regions"):
        model.predict(toy_cohort())


def test_estimators_are_numbered_within_their_class():
    results = evaluate(toy_cohort(), [join_steps(StandardScaler(), SVC()), SVC(C=2)], cv=3)
    assert results.predictions["pipeline"].iloc[-1] == "pearson+edges+SVC-2"
