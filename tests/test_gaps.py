"""Training on some people alone, and the gap between predicted and observed."""

import numpy as np
import pandas as pd
import pytest
from ageing import ageing_cohort
from helpers import edit_table, group_table, read_table
from sklearn.model_selection import KFold

import bidsnet
from bidsnet.testing.toys import toy_analysis, toy_cohort

CONTROLS = 'group == "control"'


def test_the_corrected_gap_is_free_of_age_and_shows_a_planted_gap():
    results = bidsnet.evaluate(ageing_cohort(0, 360, gap=8), cv=5, train_where=CONTROLS)
    gaps = results.findings["gaps"].table
    controls, patients = results.findings["gaps-groups"].table.itertuples()
    assert len(gaps) == 360 and (controls.group, patients.group) == ("control", "patient")
    assert controls.gap_r < -0.3 and abs(controls.corrected_r) < 0.1 and abs(controls.mean) < 0.3
    assert patients.p < 1e-6 and 6.5 < patients.rescaled_difference < 9.5
    assert patients.ci_low < patients.difference < patients.rescaled_difference
    expected = results.predictions.set_index("participant_id")["predicted"][gaps["participant_id"]]
    np.testing.assert_allclose(gaps["predicted"], expected)
    np.testing.assert_allclose(gaps["gap"], gaps["predicted"] - gaps["truth"])
    assert "is higher in patient than in control" in results.findings["gaps"].summary[0]


@pytest.mark.parametrize("cv", ["kfold:4", "loo", "holdout:0.3:0.1", "by:fold", KFold(4)])
def test_no_fold_learns_from_anyone_else(cv, monkeypatch):
    trained, task = set(), bidsnet.Evaluator.task

    def watch(self, fold, inputs):
        trained.update(fold.train, fold.half.rows if fold.half else ())
        return task(self, fold, inputs)

    monkeypatch.setattr(bidsnet.Evaluator, "task", watch)
    options = {"repeats": 2} if cv == "kfold:4" else {}
    options |= {"train_where": "age < 27", "permutations": 0, "set": "gaps.inner_folds=2"}
    results = bidsnet.evaluate(toy_cohort("score"), cv=cv, **options)
    may_train = np.flatnonzero(20 + np.arange(30) * 7 % 11 < 27)
    assert trained <= set(may_train) and len(trained) > 10
    assert results.predictions["participant_id"].nunique() == (9 if "holdout" in str(cv) else 30)
    assert f"Only the {len(may_train)} people with age < 27" in " ".join(results.verdict.evidence)
    assert not any("Relatives" in text for text in results.verdict.cautions)


def test_held_out_people_do_not_shape_their_own_folds_correction():
    def corrections(target):
        options = {"cv": "by:fold", "explain": "gaps", "permutations": 0}
        gaps = bidsnet.evaluate(toy_cohort(target), **options).findings["gaps"].table[::3]
        return np.polyfit(gaps["truth"], gaps["gap"] - gaps["corrected_gap"], 1)

    np.testing.assert_allclose(corrections("score"), corrections("rescored"))


def test_a_curved_gap_is_not_taken_for_a_difference_between_groups():
    """The patients' ages spread less, and the edges follow the logarithm of age."""
    generator, is_patient = np.random.default_rng(0), np.arange(800) < 400
    age = 6 + 50 * np.where(is_patient, generator.beta(2, 2, 800), generator.random(800))
    halves = generator.normal(0, 0.01, (800, 10, 10))
    halves[:, :5, 5:] += 0.04 * (np.log(age) - 3.3)[:, None, None]
    matrices = (halves + halves.swapaxes(1, 2)) * (1 - np.eye(10)) + np.eye(10)
    table = pd.DataFrame({"age": age, "code": 1 + is_patient})
    cohort = bidsnet.Cohort.from_arrays(matrices=matrices, y="age", table=table, n_cpus=1)
    options = {"cv": 3, "train_where": "code == 1", "set": "gaps.inner_folds=3"}
    gaps = bidsnet.evaluate(cohort, "pearson+edges+ridge", **options).findings["gaps"]
    assert "is not shown to differ between code 2 and code 1" in gaps.summary[0]


def test_no_groups_are_compared_in_the_gaps_of_a_model_at_chance():
    options = {"cv": 3, "train_where": "centre == 'A'", "permutations": 0}
    results = bidsnet.evaluate(toy_cohort("mean_fd"), **options)
    assert results.gaps_groups["p"].isna().all()
    assert any("The gaps of auto mean nothing" in text for text in results.verdict.cautions)


def test_under_confounds_the_gap_is_still_in_the_targets_unit():
    cohort = ageing_cohort(1)
    results = bidsnet.evaluate(cohort, cv=4, train_where=CONTROLS, confounds="sex")
    gaps = results.findings["gaps"].table
    np.testing.assert_array_equal(gaps["truth"], cohort.labels)
    controls = results.findings["gaps-groups"].table.iloc[0]
    assert abs(controls["corrected_r"]) < 0.1 and controls["mae"] < 8


def test_the_saved_model_knows_only_those_that_it_was_trained_on(cli, data, out, tmp_path):
    edit_table(data / "participants.tsv", lambda t: t.assign(diagnosis=t["diagnosis"][1:]))
    option = "--train-where=diagnosis == 'control'"
    cli(data, out, "group", "--target=age", "--cv=kfold:3", "--explain=none", option)
    gaps = group_table(out, "gaps", "age")
    assert list(gaps)[:6] == [
        "participant_id",
        "pipeline",
        "truth",
        "predicted",
        "gap",
        "corrected_gap",
    ]
    assert len(gaps) == 36 and gaps["group"].isna().tolist() == [True] + [False] * 35
    cli("predict", out / "group/age/models/auto.bidsnet", data, tmp_path / "new", "--n-cpus=1")
    was_trained = read_table(tmp_path / "new/predictions.tsv")["in_training"]
    assert was_trained.tolist() == (gaps["group"] == "control").tolist()


@pytest.mark.parametrize(
    ("target", "expression", "message"),
    [
        ("group", "group == 'control'", "leaves no patient to train on"),
        ("score", "age < 22", "leaves 5 of 30 people to train on"),
        ("score", "group == 'contrl'", "--train-where group == 'contrl': nobody has that value"),
        ("score", "grp == 'control'", "--train-where grp == 'control': .*Did you mean 'group'"),
    ],
)
def test_a_bad_training_set_is_refused(target, expression, message):
    with pytest.raises(bidsnet.BidsnetError, match=message):
        toy_analysis(toy_cohort(target), train_where=expression)
