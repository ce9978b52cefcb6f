"""Scores within subgroups, and against the size of the training set."""

import numpy as np
import pandas as pd
import pytest
from ageing import ageing_cohort
from helpers import toy_series
from sklearn.metrics import roc_auc_score

import bidsnet
from bidsnet.evaluation.metrics import held_out_folds
from bidsnet.evaluation.splits import Samples, Scheme, outer_folds
from bidsnet.evaluation.subsets import compare_subsets
from bidsnet.testing import toy_cohort


def test_a_model_that_works_for_one_sex_is_found_out():
    generator, people = np.random.default_rng(0), np.arange(120)
    table = pd.DataFrame({"y": people % 2, "sex": np.where(people % 4 < 2, "F", "M")})
    table["age"] = generator.integers(10, 40, 120)
    series = [toy_series(generator, 1.0 * (i % 4 == 1)).to_numpy() for i in people]
    cohort = bidsnet.Cohort.from_arrays(series, "y", table, n_cpus=1)
    results = bidsnet.evaluate(cohort, cv=5, subgroups=["sex", "age:18,30"])
    rows = results.findings["subgroups"].table.query("metric == 'auc'").set_index("value")
    assert list(rows.index) == ["F", "M", "under 18", "18 to under 30", "30 and over"]
    assert rows["n"]["under 18"] == (table["age"] < 18).sum()
    predictions = results.predictions.set_index("participant_id")
    men = predictions.loc[cohort.participants["participant_id"][table["sex"] == "M"]]
    assert rows["mean"]["M"] == pytest.approx(roc_auc_score(men["truth"], men["score"]))
    assert rows["ci_low"]["F"] > rows["ci_high"]["M"] > 0.5 > rows["ci_low"]["M"]
    assert rows["p"]["F"] < 0.001 and rows["p"]["under 18"] > 0.05
    differs, alike = results.findings["subgroups"].summary
    assert differs.startswith("The AUC of auto differs by sex") and alike.endswith("differ by age.")


@pytest.mark.parametrize("classes", [("a", "b"), ()])
def test_equal_subgroups_are_seldom_told_apart(classes):
    p_values, is_small = [], np.arange(120) % 8 < 2
    for seed in range(200):
        generator = np.random.default_rng(seed)
        labels = np.arange(120) % 2 if classes else generator.normal(size=120)
        samples = Samples(labels, np.arange(120).astype(str), classes)
        scores = labels - labels.mean() + generator.normal(size=120)
        answers = np.column_stack([scores, scores > 0 if classes else scores])
        folds = outer_folds(Scheme("kfold", 3), samples, 1, seed)
        held = held_out_folds(samples, Scheme("kfold"), [(1, f, answers[f.test]) for f in folds])
        fits = [(1, of_fold) for of_fold in held]
        p_values.append(list(compare_subsets(fits, [is_small, ~is_small], samples, seed).values()))
    assert np.mean(np.less(p_values, 0.05), axis=0).max() < 0.08
    assert np.mean(np.less(p_values, 0.3)) > 0.1


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ("sx", "--subgroups sx: "),
        ("group", "one class into each subgroup"),
        ("centre:3", "holds text"),
        ("age:young", "write the cuts as"),
        ("age:25,inf", "write the cuts as"),
        ("age:99", "but gives 1"),
    ],
)
def test_bad_subgroups_are_refused(column, message):
    with pytest.raises(bidsnet.BidsnetError, match=message):
        bidsnet.evaluate(toy_cohort(), subgroups=column)


def test_a_learning_curve_climbs_to_the_main_score_on_nested_sets(monkeypatch):
    by_fold, task = {}, bidsnet.Evaluator.task

    def watch(self, fold, inputs):
        by_fold.setdefault(tuple(fold.test), {})[len(fold.train)] = fold
        return task(self, fold, inputs)

    monkeypatch.setattr(bidsnet.Evaluator, "task", watch)
    options = {"explain": "learning-curve", "set": "learning-curve.sizes=[0.01,12,0.5,500]"}
    results = bidsnet.evaluate(ageing_cohort(0), cv=4, **options)
    curve = results.findings["learning-curve"].table.query("metric == 'r'")
    assert curve["n_train"].tolist() == [12, 60, 120] and curve["mean"].is_monotonic_increasing
    main = results.verdict.score, results.verdict.ci_low, results.verdict.ci_high
    assert curve[["mean", "ci_low", "ci_high"]].iloc[-1].tolist() == pytest.approx(main)
    for folds in by_fold.values():
        assert set(folds[12].train) < set(folds[60].train) < set(folds[120].train)
        assert folds[12].half is None
