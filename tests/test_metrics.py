import numpy as np
import pytest
from helpers import edit_table, mean_of, without_baselines, write_cohort
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

from bidsnet import evaluate, load_cohort
from bidsnet.statistics.scores import auc

PIPELINES = ["pearson+edges+logistic", "lasso+hcc+svm-rbf"]


@pytest.fixture
def cohort(tmp_path):
    return load_cohort(write_cohort(tmp_path, 48, effect=0.45), "diagnosis", n_cpus=1)


def reference(rows):
    truth, predicted = rows["truth"] == "patient", rows["predicted"] == "patient"
    return {
        "accuracy": metrics.accuracy_score(truth, predicted),
        "balanced_accuracy": metrics.balanced_accuracy_score(truth, predicted),
        "sensitivity": metrics.recall_score(truth, predicted),
        "specificity": metrics.recall_score(~truth, ~predicted),
        "auc": metrics.roc_auc_score(truth, rows["score"]),
    }


def by_fold(results, pipeline):
    rows = results.predictions[results.predictions["pipeline"] == pipeline]
    return [fold for _, fold in rows.groupby(["repeat", "fold"])]


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 5)), max_size=30))
def test_auc_equals_scikit_learn(pairs):
    truth, scores = np.array([(True, 2), (False, 3), *pairs]).T
    assert auc(truth, scores) == pytest.approx(metrics.roc_auc_score(truth, scores))


def test_a_metric_is_the_size_weighted_mean_over_folds(cohort):
    results = evaluate(cohort, PIPELINES[0], cv="kfold:7", repeats=2)
    folds = by_fold(results, PIPELINES[0])
    assert len(folds) == 14 and len({len(fold) for fold in folds}) > 1
    for name in reference(folds[0]):
        expected = np.average([reference(f)[name] for f in folds], weights=[len(f) for f in folds])
        assert mean_of(results.metrics, name) == pytest.approx(expected)
    curve = without_baselines(results.roc)
    area = np.trapezoid(curve["true_positive_rate"], curve["false_positive_rate"])
    assert area == pytest.approx(mean_of(results.metrics, "auc"), abs=0.005)


def test_intervals_and_comparisons_follow_nadeau_and_bengio(cohort):
    results = evaluate(cohort, PIPELINES, cv="kfold:6")
    first, second = (
        np.array([reference(f)["auc"] for f in by_fold(results, p)]) for p in PIPELINES
    )

    def error(values):
        return np.sqrt((1 / 6 + 8 / 40) * values.var(ddof=1))

    row = results.metrics.query("metric == 'auc'").iloc[0]
    assert row["sd"] == pytest.approx(first.std(ddof=1))
    assert row["ci_low"] == pytest.approx(first.mean() - stats.t.ppf(0.975, 5) * error(first))
    change = first - second
    expected = 2 * stats.t.sf(abs(change.mean()) / error(change), 5)
    assert results.comparisons[["difference", "p"]].iloc[0].tolist() == pytest.approx(
        [change.mean(), expected]
    )


@pytest.mark.parametrize("scheme", ["loo", "holdout:0.5"])
def test_one_test_set_is_pooled_and_bootstrapped(cohort, scheme):
    results = evaluate(cohort, PIPELINES[0], cv=scheme, set="logistic.C=1")
    rows = results.predictions
    for name, expected in reference(rows).items():
        assert mean_of(results.metrics, name) == pytest.approx(expected)
    right = (rows["truth"] == rows["predicted"]).mean()
    exact = np.array(stats.binom.interval(0.95, len(rows), right)) / len(rows)
    exact = right + (exact - right) * (np.sqrt(2) if scheme == "loo" else 1)
    found = results.metrics.iloc[0][["ci_low", "ci_high"]].to_numpy(float)
    np.testing.assert_allclose(found, exact, atol=1.42 / len(rows))


def test_repeating_fixed_folds_does_not_narrow_the_interval(cohort):
    once, often = (
        evaluate(cohort, PIPELINES[0], cv="by:fold", repeats=n, set="logistic.C=1") for n in (1, 4)
    )
    np.testing.assert_allclose(once.metrics["ci_low"][:5], often.metrics["ci_low"][:5])


def test_a_fold_with_one_class_has_no_auc_and_is_named(data):
    def add_site(table):
        table["site"] = table["fold"].astype(str)
        table.loc[[0, 2], "site"] = "Controls only"
        return table

    edit_table(data / "participants.tsv", add_site)
    results = evaluate(load_cohort(data, "diagnosis", n_cpus=1), cv="by:site")
    assert results.folds.set_index("fold")["auc"].isna().tolist() == [False, False, False, True]
    assert "Controls only" in results.notes["note"].item()
    assert mean_of(results.metrics, "auc") > 0.9


def test_a_model_that_gives_everyone_one_class_is_named(cohort):
    results = evaluate(cohort, "pearson+edges+svm-rbf", cv="by:fold", set="svm-rbf.gamma=1e6")
    (note,) = results.notes.itertuples()
    assert "same class" in note.note and note.folds == 3
