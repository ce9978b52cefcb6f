"""Continuous targets, several classes, extremes, tasks and people without a label."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import (
    edit_table,
    group_table,
    mean_of,
    read_table,
    series_path,
    toy_series,
    write_cohort,
    write_table,
)
from sklearn import metrics
from sklearn.linear_model import Ridge

from bidsnet import BidsnetError, evaluate, load_cohort


@pytest.fixture
def graded(tmp_path):
    """Coupling rises with the score, and so with the grade."""
    data, generator = write_cohort(tmp_path / "data", 60), np.random.default_rng(0)
    score = generator.permutation(60)
    for number, value in enumerate(score, 1):
        write_table(series_path(data, f"{number:02d}"), toy_series(generator, value / 40, 200))
    grade = np.array(["mild", "severe", "Control"])[score // 20 - 1]
    edit_table(data / "participants.tsv", lambda table: table.assign(score=70 + score, grade=grade))
    return data


def weighted(rows, function):
    folds = [fold for _, fold in rows.groupby("fold")]
    return np.average([function(fold) for fold in folds], weights=[len(fold) for fold in folds])


def test_regression_metrics_equal_scikit_learn(graded, plugin):
    results = evaluate(load_cohort(graded, "score", n_cpus=1), cv="kfold:7")
    rows = results.predictions
    expected = {
        "r": weighted(rows, lambda fold: fold["truth"].corr(fold["predicted"])),
        "r2": metrics.r2_score(rows["truth"], rows["predicted"]),
        "mae": metrics.mean_absolute_error(rows["truth"], rows["predicted"]),
    }
    assert {name: mean_of(results.metrics, name) for name in expected} == pytest.approx(expected)
    assert expected["r2"] > 0.7 and (results.metrics["p"][:3] == 1 / 1001).all()
    assert mean_of(results.metrics, "r", "chance") == 0 > mean_of(results.metrics, "r2", "chance")


def test_the_interval_of_r2_is_not_widened_by_folds_whose_targets_vary_more(graded):
    edit_table(graded / "participants.tsv", lambda t: t.assign(score=np.exp(t["score"] / 15)))
    rows = evaluate(load_cohort(graded, "score", n_cpus=1)).metrics.set_index(
        ["pipeline", "metric"]
    )
    assert rows.loc[("covariates", "r2"), ["ci_low", "ci_high"]].abs().max() < 0.3


def test_a_bare_regressor_is_a_plugin_for_continuous_targets_only(graded, plugin):
    plugin(models={"bare": Ridge})
    results = evaluate(
        load_cohort(graded, "score", n_cpus=1), "pearson+edges+bare", explain="patterns"
    )
    assert mean_of(results.metrics, "r") > 0.8
    assert set(results.findings["patterns-regions"].table["region"][:3]) == {"R1", "R2", "R3"}
    with pytest.raises(BidsnetError, match="bare does not work with grade"):
        evaluate(load_cohort(graded, "grade", n_cpus=1), "pearson+edges+bare")


@pytest.mark.parametrize("pipeline", ["auto", "pearson+edges+ks+svm-rbf", "pearson+edges+gcn"])
def test_three_classes(graded, pipeline):
    cohort = load_cohort(graded, "grade", n_cpus=1)
    results = evaluate(cohort, pipeline, cv="kfold:4")
    rows, names = results.predictions, cohort.classes.names
    assert names == ("Control", "mild", "severe")

    def macro(fold):
        return np.mean(
            [metrics.roc_auc_score(fold["truth"] == n, fold[f"score_{n}"]) for n in names]
        )

    balanced = weighted(rows, lambda f: metrics.balanced_accuracy_score(f["truth"], f["predicted"]))
    assert mean_of(results.metrics, "auc") == pytest.approx(weighted(rows, macro))
    assert (
        mean_of(results.metrics, "balanced_accuracy") == pytest.approx(balanced) and balanced > 0.6
    )
    counts = metrics.confusion_matrix(rows["truth"], rows["predicted"], labels=names)
    assert results.confusion["count"].tolist() == counts.ravel().tolist()


def test_the_target_type_can_be_named(graded):
    few = load_cohort(graded, "score", participant_label=["01", "02", "03", "04"], n_cpus=1)
    assert not few.classes.names
    assert load_cohort(graded, "fold", target_type="classes", n_cpus=1).classes.names == (
        "1",
        "2",
        "3",
    )
    assert not load_cohort(graded, "fold", target_type="continuous", n_cpus=1).classes.names
    edit_table(graded / "participants.tsv", lambda t: t.assign(grade=["rare", *t["grade"][1:]]))
    with pytest.raises(BidsnetError, match="1 rare"):
        evaluate(load_cohort(graded, "grade", n_cpus=1))


@pytest.mark.parametrize(
    ("entry", "classes"),
    [
        ({"Levels": {"1": "a", "2": "b", "3": "c"}}, ("1", "2", "3")),
        ({"Units": "points"}, ()),
        ({"Minimum": 0, "Maximum": 3}, ()),
        ({"Levels": {"1": "low", "3": "high"}, "Units": "points"}, None),
        ({"Description": "A number."}, None),
    ],
)
def test_a_few_whole_numbers_are_asked_about_unless_the_sidecar_says(data, entry, classes):
    (data / "participants.json").write_text(json.dumps({"Fold": entry}))
    if classes is None:
        with pytest.raises(BidsnetError, match=r"3 values 1, 2, 3.*--target-type continuous"):
            load_cohort(data, "fold", n_cpus=1)
    else:
        assert load_cohort(data, "fold", n_cpus=1).classes.names == classes
    assert load_cohort(data, "fold", classes=["1", "3"], n_cpus=1).classes.names == ("1", "3")


def test_extremes_keep_ties_together_and_check_the_score_in_everyone(graded):
    edit_table(graded / "participants.tsv", lambda t: t.assign(score=t["score"].replace(82, 81)))
    cohort = load_cohort(graded, "score", extremes=0.2, n_cpus=1)
    assert cohort.class_sizes == {"low": 13, "high": 12} and cohort.classes.cuts == (81, 118)
    assert cohort.table["reason"].str.contains("between the extremes").sum() == 35
    age, table = evaluate(cohort).checks.iloc[0], read_table(graded / "participants.tsv")
    assert (age["n"], age["effect"]) == (60, pytest.approx(table["age"].corr(table["score"])))
    assert load_cohort(graded, "diagnosis", extremes=0.2, n_cpus=1).class_sizes["patient"] == 30


@pytest.mark.parametrize("code", [-9999, 999, 777, -1])
def test_a_code_for_a_missing_score_is_refused_until_it_is_declared(graded, code):
    edit_table(graded / "participants.tsv", lambda t: t.assign(score=[code, *t["score"][1:]]))
    with pytest.raises(BidsnetError, match=f"line 2 has {code} .* --missing {code}"):
        load_cohort(graded, "score", n_cpus=1)
    assert len(load_cohort(graded, "score", missing=code, n_cpus=1).labels) == 59


@pytest.mark.parametrize("options", [[], ["--set=gcn.transductive=true"]])
def test_people_without_a_label_join_the_graph_and_are_predicted(cli, data, out, options):
    truth = read_table(data / "participants.tsv").set_index("participant_id")["diagnosis"]
    edit_table(
        data / "participants.tsv",
        lambda t: t.assign(diagnosis=t["diagnosis"].where(t.index > 7))[1:],
    )
    command = (
        data,
        out,
        "group",
        "--target=diagnosis",
        "--cv=kfold:3",
        *options,
        "--pipeline",
        "auto",
        "pearson+edges+gcn",
    )
    cli(*command, "--name=without")
    assert "8 without a label" in cli(*command, "--unlabelled")
    found = group_table(out, "unlabelled")
    assert (
        len(found) == 16
        and (found["predicted"] == truth[found["participant_id"]].to_numpy()).mean() > 0.9
    )
    changed = (
        group_table(out, "predictions")["score"]
        != group_table(out, "predictions", "without")["score"]
    )
    assert not changed[:28].any() and changed[28:].all()


@pytest.fixture
def two_tasks(data):
    """Only `rest` tells the classes apart, and sub-05 lacks `motor`."""
    generator = np.random.default_rng(5)
    for number in {*range(1, 37)} - {5}:
        write_table(series_path(data, f"{number:02d}", "task-motor"), toy_series(generator))
    return data


def test_tasks_are_compared_on_the_same_people_and_folds(cli, two_tasks, out):
    cli(two_tasks, out, "group", "--target=diagnosis", "--task", "rest", "motor")
    areas = group_table(out, "metrics").query("metric == 'auc'").set_index("task")["mean"]
    assert areas["rest"] > 0.9 > 0.75 > areas["motor"]
    folds = group_table(out, "predictions").pivot(
        index="participant_id", columns="task", values="fold"
    )
    assert len(folds) == 35 and folds["rest"].equals(folds["motor"])
    assert (
        "task motor"
        in group_table(out, "cohort").set_index("participant_id").loc["sub-05", "reason"]
    )
    assert group_table(out, "comparisons").iloc[0][["task_a", "task_b"]].tolist() == [
        "motor",
        "rest",
    ]
    assert set(group_table(out, "patterns")["task"]) == {"motor", "rest"}
    assert sorted(p.name for p in out.rglob("*.bidsnet")) == [
        "auto_motor.bidsnet",
        "auto_rest.bidsnet",
    ]


def test_fused_tasks_are_one_pipeline_of_two_views(two_tasks):
    options = {"pipeline": "pearson+edges+ridge", "cv": "by:fold", "set": "ridge.alpha=1"}
    fused = evaluate(load_cohort(two_tasks, "age", fuse=True, n_cpus=1), **options).predictions
    table = read_table(two_tasks / "participants.tsv").drop(4)
    X = np.array(
        [
            np.concatenate(
                [
                    np.corrcoef(read_table(series_path(two_tasks, name[4:], task)).T)[
                        np.triu_indices(10, 1)
                    ]
                    for task in ("task-motor", "task-rest")
                ]
            )
            for name in table["participant_id"]
        ]
    )
    held = table["fold"] == 1
    expected = Ridge(1).fit(X[~held], table["age"][~held]).predict(X[held])
    np.testing.assert_allclose(fused.query("fold == '1'")["predicted"], expected)


def test_atlases_are_compared_or_fused(cli, data, out):
    for path in list(data.rglob("*_timeseries.tsv")):
        other = shutil.copy(path, path.with_name(path.name.replace("Toy", "Rest")))
        edit_table(other, lambda series: series.iloc[:, 3:])
    command = data, out, "group", "--target=diagnosis", "--cv=by:fold", "--atlas", "Toy", "Rest"
    cli(*command)
    areas = group_table(out, "metrics").query("metric == 'auc'").set_index("atlas")["mean"]
    assert areas["Toy"] > 0.9 > 0.75 > areas["Rest"]
    cli(*command, "--fuse", "--name=fused", "--explain", "occlusion", "group-differences")
    assert mean_of(group_table(out, "metrics", "fused"), "auc") > 0.9
    assert len(group_table(out, "occlusion", "fused")) == 17
    assert pd.unique(group_table(out, "group-differences", "fused")["atlas"]).tolist() == [
        "Toy",
        "Rest",
    ]
