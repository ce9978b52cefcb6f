"""Table columns as a view, and the model that weighs its views."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import edit_table, group_table, mean_of, read_table, toy_series, write_cohort
from scipy.optimize import nnls
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, cross_val_predict

import bidsnet

SIZE = 120


def cohort_with(in_scans, in_table, change=lambda table: table):
    """The score has two causes. Each is in the scans, in the table, or in neither."""
    generator = np.random.default_rng(0)
    first, second = generator.uniform(0, 1, (2, SIZE))
    series = [toy_series(generator, in_scans * 1.5 * cause, 150).to_numpy() for cause in first]
    table = pd.DataFrame(generator.normal(size=(SIZE, 4)), columns=[f"test_{n}" for n in "abcd"])
    table["test_a"] = 1000 * (table["test_a"] / 10 + in_table * second)
    table["test_hand"] = generator.choice(["left", "right", None], SIZE)
    table.loc[::9, "test_b"] = np.nan
    table = table.assign(y=first + second, fold=np.arange(SIZE) % 4)
    return bidsnet.Cohort.from_arrays(series, "y", change(table), n_cpus=1)


def test_stacking_is_ridge_on_each_view_and_non_negative_least_squares():
    generator = np.random.default_rng(0)
    X, blocks = generator.normal(size=(80, 45)), np.repeat([0, 1, 2], [5, 30, 10])
    y = X[:, 0] + X[:, 5:35].sum(axis=1) / 4 + generator.normal(size=80) + 7
    splits, views = list(KFold(4).split(X)), [X[:, blocks == view] for view in range(3)]
    model = bidsnet.make_step("stacked-ridge", alpha=20.0).fit(X, y, splits, blocks)
    held = np.column_stack([cross_val_predict(Ridge(20), view, y, cv=splits) for view in views])
    weights, _ = nnls(held - held.mean(axis=0), y - y.mean())
    fitted = np.column_stack([Ridge(20).fit(view, y).predict(view) for view in views])
    np.testing.assert_allclose(model.predict(X), y.mean() + (fitted - y.mean()) @ weights)
    np.testing.assert_allclose(model.decisions_of_views(X, [1])[:, 0], fitted[:, 1])
    labellings = np.array([y, y[::-1]])
    at_once = model.decide_for_labellings(X, labellings, X[:5], splits, blocks)
    one_by_one = [model.fit(X, labels, splits, blocks).decisions(X[:5]) for labels in labellings]
    np.testing.assert_allclose(at_once, one_by_one)


@pytest.mark.parametrize(("in_scans", "in_table"), [(1, 1), (1, 0), (0, 1)])
def test_the_verdict_keeps_apart_what_each_adds(in_scans, in_table):
    cohort = cohort_with(in_scans, in_table)
    results = bidsnet.evaluate(cohort, predictors="test_*", explain="view-weights")
    verdict, r = results.verdict, results.metrics.query("metric == 'r'").set_index("pipeline")
    assert (verdict.beats_chance, verdict.connectivity_adds) == (in_scans, in_scans)
    assert verdict.predictors_add == in_table
    assert verdict.headline.startswith("Connectivity predicts") == in_scans
    assert (verdict.pipeline, verdict.score) == ("auto", r["mean"]["auto"])
    parts = r["mean"][["auto (connectome alone)", "predictors"]]
    assert verdict.score > parts.max() - 0.02
    assert parts.iloc[0] == pytest.approx(bidsnet.evaluate(cohort).verdict.score, abs=1e-4)
    views = results.findings["view-weights"].table
    assert views["view"].tolist() == ["covariance+tangent", "predictors"]
    np.testing.assert_allclose(views["alone"], parts, atol=1e-3)
    assert (views["weight"] > 0.3).tolist() == [in_scans, in_table]


@pytest.mark.parametrize(
    "pipeline", ["auto", "pearson+edges+svm-rbf", "enet+hcc+correlation+stacked-ridge"]
)
def test_a_held_out_person_changes_no_other_score(pipeline):
    def change(table):
        table.loc[0, ["test_a", "test_b", "test_hand", "y"]] = 5e5, 3, "both", 9
        return table

    options = {"predictors": "test_*", "cv": "by:fold", "confounds": "test_d"}
    before, after = (
        bidsnet.evaluate(cohort, pipeline, **options).predictions.query("fold == '0'")["score"]
        for cohort in (cohort_with(1, 1), cohort_with(1, 1, change))
    )
    np.testing.assert_allclose(before[1:], after[1:], atol=1e-9)
    assert before.iloc[0] != after.iloc[0]


def test_a_column_that_restates_the_target_is_refused_by_name_and_skipped_by_a_wildcard(caplog):
    cohort = cohort_with(0, 0, lambda table: table.assign(test_months=12 * table["y"]))
    with pytest.raises(bidsnet.BidsnetError, match="test_months is the target, or restates it"):
        bidsnet.evaluate(cohort, predictors=["test_*", "test_months"])
    results = bidsnet.evaluate(cohort, predictors="*", cv=3)
    assert results.verdict.score < 0.3 and "test_months is the target" in caplog.text
    with pytest.raises(bidsnet.BidsnetError, match="matches no column"):
        bidsnet.evaluate(cohort, predictors="tset_*")


@pytest.mark.parametrize(
    ("column", "options", "message"),
    [
        (lambda table: np.exp(3 * table["y"]), {}, "restates the target"),
        (lambda table: np.where(table["y"] > 1, "high", "low"), {}, "restates the target"),
        (lambda table: "2020-01-" + table.index.astype(str), {}, "people, families or dates"),
        (lambda table: table["test_c"], {"confounds": "unfit"}, "taken out of the features"),
    ],
)
def test_an_unfit_column_is_refused(column, options, message):
    cohort = cohort_with(0, 0, lambda table: table.assign(unfit=column(table)))
    with pytest.raises(bidsnet.BidsnetError, match=message):
        bidsnet.evaluate(cohort, predictors="unfit", **options)


def test_a_subtype_is_refused_though_it_has_gaps_and_dotted_names_are_no_ids(cli, data, out):
    columns = {"subtype": [None, None, *["none", "I", "none", "II"] * 8, "none", "I"]}
    columns |= {"lh.insula.thickness": np.arange(36) % 5}
    edit_table(data / "participants.tsv", lambda table: table.assign(**columns))
    command = data, out, "group", "--target=diagnosis", "--dry-run", "--predictors"
    assert "subtype restates the target" in cli(*command, "subtype", code=64)
    assert "Predictors: 1 (lh.insula.thickness)" in cli(*command, "*.thickness")


def test_a_table_of_another_studys_folders_is_refused(cli, data, out, tmp_path):
    table = pd.DataFrame({"Measure:volume": [f"Other_{n:02d}" for n in range(1, 37)], "eTIV": 1})
    table.to_csv(path := tmp_path / "aseg.csv", index=False)
    text = cli(data, out, "group", "--target=age", "--phenotype", path, code=65)
    assert "None of the ids in" in text and "such as Other_01" in text


def test_the_saved_model_reads_its_predictors_and_explainers_run(tmp_path):
    cohort = cohort_with(1, 1)
    explain = ["patterns", "occlusion"]
    options = {"predictors": "test_*", "cv": 4, "explain": explain, "permutations": 19}
    results = bidsnet.evaluate(cohort, ["auto", "pearson+edges+kernel-ridge"], **options)
    folder = results.save(tmp_path / "analysis")
    assert "5 table columns as predictors" in (folder / "methods.md").read_text()
    assert bidsnet.load_results(folder).verdict.predictors_add
    assert len(results.patterns) == 55
    model = bidsnet.load_model(folder / "models/auto.bidsnet")
    assert np.corrcoef(model.predict(cohort), cohort.labels)[0, 1] > results.verdict.score
    table = pd.DataFrame({"test_a": [1e9], "test_b": None, "test_c": 0, "test_d": 0})
    with pytest.warns(UserWarning) as remarks:
        model.predict(cohort.series()[:1], table.assign(test_hand="L"))
    lacking, far, unknown = (str(remark.message) for remark in remarks)
    assert "lack test_b" in lacking and "of test_a are over 4" in far and "not know l as" in unknown
    with pytest.raises(bidsnet.BidsnetError, match="The model reads the column test_a"):
        model.predict(cohort.series())


@pytest.mark.parametrize(
    ("corner", "folder", "separator"),
    [
        ("Measure:volume", "UM_1_000{}", "\t"),
        ("lh.aparc.a2009s.thickness", "sub-{}_36/", ","),
        ("rh.aparc.area", "freesurfer/sub-{}_ses-1", " "),
    ],
)
def test_freesurfers_tables_are_read_as_they_come(
    cli, data, out, tmp_path, corner, folder, separator
):
    ages = read_table(data / "participants.tsv")["age"]
    noise = np.random.default_rng(0).normal(size=(2, 36))
    table = pd.DataFrame({"Left-Putamen": 5000 - 10 * ages + 30 * noise[0], "eTIV": noise[1]})
    table.insert(0, corner, [folder.format(f"{number:02d}") for number in range(1, 37)])
    table[::-1][2:].to_csv(path := tmp_path / "stats.txt", sep=separator, index=False)
    options = "--phenotype", path, "--predictors=stats.*", "--permutations=0", "--explain=none"
    text = cli(data, out, "group", "--target=age", "--cv=kfold:3", *options)
    assert "Predictors: 2 (Left-Putamen, eTIV)" in text and "2 of 36 lack over half" in text
    assert mean_of(group_table(out, "metrics", "age"), "r", "predictors") > 0.8


def test_an_external_validation_credits_both_together(cli, data, out, tmp_path):
    def add_marker(table):
        noise = np.random.default_rng(len(table)).normal(size=len(table))
        return table.assign(marker=(table["diagnosis"] == "patient") + noise)

    other = write_cohort(tmp_path / "other", 30, seed=1)
    for root in (data, other):
        edit_table(root / "participants.tsv", add_marker)
    cli(data, out, "group", "--target=diagnosis", "--cv=kfold:3", "--predictors=marker")
    model = out / "group/diagnosis/models/auto.bidsnet"
    cli("predict", model, other, tmp_path / "new", "--target=diagnosis", "--n-cpus=1")
    verdict = json.loads((tmp_path / "new/verdict.json").read_text())
    assert verdict["headline"].startswith("Connectivity and the predictors together predict")
