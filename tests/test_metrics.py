import numpy as np
import pytest
from helpers import edit_table, mean_of, without_baselines, write_cohort
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

from bidsnet import evaluate, load_cohort
from bidsnet.statistics import intervals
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


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 5), st.integers(0, 3)), max_size=30))
def test_weighted_auc_equals_scikit_learn(rows):
    truth, scores, weights = np.array([(True, 2, 1), (False, 3, 2), *rows]).T
    expected = metrics.roc_auc_score(truth, scores, sample_weight=weights)
    assert auc(truth, scores, weights) == pytest.approx(expected)


@given(st.integers(1, 60), st.floats(0, 1))
def test_intervals_of_a_share_equal_scipy(count, share):
    hits = round(share * count)
    for ours, method in ((intervals.wilson, "wilson"), (intervals.clopper_pearson, "exact")):
        expected = stats.binomtest(hits, count).proportion_ci(0.95, method)
        assert ours(hits / count, count, 0.05) == pytest.approx(tuple(expected), abs=1e-9)


def test_the_interval_of_r_equals_scipy():
    x, y = np.random.default_rng(0).normal(size=(2, 12))
    expected = stats.pearsonr(x, x + y)
    found = intervals.fisher(expected.statistic, 11, 0.05)
    assert found == pytest.approx(tuple(expected.confidence_interval()))


@pytest.mark.parametrize("scheme", ["holdout:0.5", "loo", "kfold:2"])
def test_a_flawless_model_has_the_exact_interval_of_its_count(tmp_path, scheme):
    """Half are held out or, at twice the variance, all: 24 independent people either way."""
    cohort = load_cohort(write_cohort(tmp_path, 48, effect=3), "diagnosis", n_cpus=1)
    results = evaluate(cohort, ["auto", PIPELINES[0]], cv=scheme, permutations=0)
    rows = results.metrics.set_index(["pipeline", "metric"])
    assert rows.loc[("auto", "accuracy"), "mean"] == 1
    assert rows.loc[("auto", "accuracy"), "ci_low"] == pytest.approx(0.025 ** (1 / 24))
    assert 0.7 < rows.loc[("auto", "auc"), "ci_low"] < 0.9
    assert rows.loc["chance", ["ci_low", "ci_high"]].isna().all(axis=None)
    tie = results.comparisons.iloc[0]
    assert tie["ci_low"] < tie["difference"] == 0 < tie["ci_high"] and tie["p"] == 1


def test_folds_that_differ_widen_a_comparison_as_nadeau_and_bengio_say(cohort):
    results = evaluate(cohort, PIPELINES, cv="kfold:6")
    first, second = (
        np.array([reference(f)["auc"] for f in by_fold(results, p)]) for p in PIPELINES
    )
    assert results.metrics.query("metric == 'auc'")["sd"].iloc[0] == pytest.approx(
        first.std(ddof=1)
    )
    change, found = first - second, results.comparisons.iloc[0]
    error = np.sqrt((1 / 6 + 8 / 40) * change.var(ddof=1))
    assert found["difference"] == pytest.approx(change.mean())
    assert 1.96 * error <= found["ci_high"] - change.mean() <= stats.t.ppf(0.975, 5) * error
    assert (found["p_uncorrected"] < 0.05) == (found["ci_low"] * found["ci_high"] > 0)


@pytest.mark.parametrize("scheme", ["loo", "holdout:0.5"])
def test_one_test_set_is_pooled(cohort, scheme):
    results = evaluate(cohort, PIPELINES[0], cv=scheme, set="logistic.C=1")
    for name, expected in reference(results.predictions).items():
        assert mean_of(results.metrics, name) == pytest.approx(expected)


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
