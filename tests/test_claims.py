"""What a run's verdict, numbers and methods text say, where the truth is known."""

import html
import json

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
from sklearn.dummy import DummyRegressor
from sklearn.metrics import roc_auc_score

from bidsnet import BidsnetError, draw, evaluate, load_cohort


def with_columns(data, target="diagnosis", **columns):
    edit_table(data / "participants.tsv", lambda table: table.assign(**columns))
    return load_cohort(data, target, n_cpus=1)


def test_the_terminal_the_report_and_the_file_give_one_verdict(cli, data, out):
    said = cli(data, out, "group", "--target=diagnosis")
    folder = out / "group/diagnosis"
    verdict = json.loads((folder / "verdict.json").read_text())
    assert verdict["pipeline"] == "auto"
    assert verdict["beats_chance"] is verdict["adds_to_covariates"] is True
    assert verdict["score"] == pytest.approx(mean_of(group_table(out, "metrics"), "auc"))
    for text in (verdict["headline"], *verdict["evidence"], *verdict["cautions"]):
        assert text in said and text in html.unescape((folder / "report.html").read_text())
    alone = evaluate(load_cohort(data, "diagnosis", n_cpus=1), covariates="none").verdict
    assert alone.adds_to_covariates is None and "covariates" not in alone.headline


def test_a_scan_length_that_settles_the_class_is_a_covariate(data):
    for number in range(2, 37, 2):
        edit_table(series_path(data, f"{number:02d}"), lambda series: series[:40])
    results = evaluate(load_cohort(data, "diagnosis", n_cpus=1))
    assert mean_of(results.metrics, "auc", "covariates") == 1
    assert results.verdict.adds_to_covariates is False


def test_which_regions_are_missing_counts_though_their_number_is_equal(tmp_path):
    data = write_cohort(tmp_path, 120, effect=0)
    for number in range(120):
        region = "R1" if number % 2 ^ (number % 7 == 0) else "R2"
        edit_table(series_path(data, f"{number + 1:02d}"), lambda s, r=region: s.assign(**{r: 0}))
    results = evaluate(load_cohort(data, "diagnosis", n_cpus=1), cv="kfold:5")
    assert mean_of(results.metrics, "auc", "covariates") > 0.8
    assert "missing_regions" in set(results.checks["covariate"])
    assert results.verdict.adds_to_covariates is False


def test_covariates_on_which_the_classes_are_matched_score_chance(tmp_path):
    ages = np.repeat(np.random.default_rng(0).uniform(20, 60, 40), 2)
    cohort = with_columns(write_cohort(tmp_path, 80), age=ages, sex=["F", "F", "M", "M"] * 20)
    results = evaluate(cohort, permutations=0)
    assert mean_of(results.metrics, "auc", "covariates") == pytest.approx(0.5, abs=0.03)


def test_a_confound_that_is_written_into_sparse_features_gets_no_credit(tmp_path):
    confound = 2 * (np.arange(200) % 2) + np.random.default_rng(0).normal(size=200)
    cohort = with_columns(write_cohort(tmp_path, 200, effect=0, regions=25), c=confound)
    sparse = {"enet": {"levels": [0.9]}}
    results = evaluate(cohort, "enet+weights+tree", confounds="c", cv="holdout", parameters=sparse)
    rows = results.predictions
    weighted = roc_auc_score(rows["truth"], rows["score"], sample_weight=rows["weight"])
    assert roc_auc_score(rows["truth"], rows["score"]) > weighted + 0.1
    assert results.verdict.score == pytest.approx(weighted) and not results.verdict.beats_chance


@pytest.mark.parametrize("column", ["age", "Age_at_scan"])
def test_the_target_does_not_return_from_another_table(data, column):
    table = read_table(data / "participants.tsv")
    later = table["age"] + np.random.default_rng(0).uniform(1, 5, 36)
    write_table(data / "phenotype/visit.tsv", table[["participant_id"]].assign(**{column: later}))
    cohort = load_cohort(data, f"visit.{column}", n_cpus=1)
    assert evaluate(cohort).checks["covariate"].tolist() == ["sex"]
    with pytest.raises(BidsnetError, match="restates it"):
        evaluate(cohort, covariates="participants.age")


@pytest.fixture
def two_sites(tmp_path):
    """Age differs by site, and the scans show both the site and the age within it."""
    data, generator = write_cohort(tmp_path / "data", 120), np.random.default_rng(0)
    site, within = np.arange(120) // 60, generator.uniform(0, 1, 120)
    for number in range(120):
        series = toy_series(generator, 1.5 * within[number], 150)
        series[["R8", "R9"]] += site[number] * generator.normal(size=(150, 1))
        write_table(series_path(data, f"{number + 1:02d}"), series)
    return with_columns(data, "age", age=10 + 30 * site + 5 * within, site=site)


@pytest.mark.parametrize("cv", ["kfold", "by:site"])
@pytest.mark.parametrize("option", [{"harmonize": True}, {"confounds": "site"}])
def test_a_run_that_takes_the_site_out_is_scored_within_sites(two_sites, option, cv):
    results = evaluate(two_sites, cv=cv, **option)
    assert results.verdict.beats_chance and "within sites" in results.verdict.headline
    rows = results.predictions.sort_values("participant_id", key=lambda c: c.str[4:].astype(int))
    centred = rows["truth"] - rows.groupby(np.arange(120) // 60)["truth"].transform("mean")
    expected = (
        1 - np.mean((rows["adjusted_predicted"] - rows["adjusted_truth"]) ** 2) / centred.var()
    )
    assert rows["adjusted_truth"].corr(centred) == pytest.approx(1)
    assert mean_of(results.metrics, "r2") == pytest.approx(expected, abs=0.01) and expected > 0.6
    cautions = " ".join(results.verdict.cautions)
    assert ("could not be taken out of the features of any" in cautions) == (cv == "by:site")


def test_held_out_scores_of_an_adjusted_run_do_not_depend_on_held_out_targets(two_sites):
    def scores(cohort):
        rows = evaluate(cohort, cv="by:fold", harmonize=True, permutations=0).predictions
        return rows.query("fold == '1'")["score"]

    data = two_sites.selection.parts[0].store.derivatives.source_root
    table = read_table(data / "participants.tsv")
    before = scores(two_sites)
    after = scores(with_columns(data, "age", age=table["age"] + 9 * (table["fold"] == 1)))
    pd.testing.assert_series_equal(before, after, rtol=0, atol=1e-10)


def test_labels_that_the_site_fixes_score_chance_once_it_is_taken_out(tmp_path):
    site = np.arange(80) % 4
    results = evaluate(with_columns(write_cohort(tmp_path, 80), site=site), harmonize=True)
    assert results.verdict.score == pytest.approx(0.5) and not results.verdict.beats_chance


def test_under_by_site_every_metric_is_within_the_sites(two_sites):
    results = evaluate(two_sites, cv="by:site")
    rows = results.predictions
    spread = rows.groupby("fold")["truth"].transform(lambda truth: truth - truth.mean())
    expected = 1 - np.sum((rows["predicted"] - rows["truth"]) ** 2) / np.sum(spread**2)
    assert mean_of(results.metrics, "r2") == pytest.approx(expected)
    assert set(results.metrics["within"]) == {"site"}
    assert "within each held-out site" in " ".join(results.verdict.evidence)


def test_leave_one_out_does_not_tilt_r_for_any_model(tmp_path, plugin):
    class Constant(DummyRegressor):
        def __init__(self):
            super().__init__(strategy="constant", constant=3.0)

    plugin(models={"constant": Constant, "mean": DummyRegressor})
    data, generator, found = write_cohort(tmp_path, 30, effect=0), np.random.default_rng(0), []
    for _ in range(16):
        cohort = with_columns(data, "noise", noise=generator.normal(size=30))
        results = evaluate(
            cohort, "pearson+edges+ridge", cv="loo", covariates="none", permutations=50
        )
        found.append([results.verdict.score, results.verdict.permutation_mean])
    assert np.abs(np.mean(found, axis=0)).max() < 0.1
    guessers = ["pearson+edges+constant", "pearson+edges+mean"]
    assert not evaluate(cohort, guessers, cv="loo").metrics.query("metric == 'r'")["mean"][:2].any()


def test_no_pattern_of_noise_is_supported_and_the_bars_claim_no_direction(tmp_path):
    cohort = load_cohort(write_cohort(tmp_path, 80, effect=0, regions=30), "diagnosis", n_cpus=1)
    results = evaluate(cohort, ["auto", "enet+weights+ridge"], explain="patterns", permutations=0)
    assert results.findings["patterns"].table["p_fdr"].min() > 0.05
    bars = [bar for axes in draw(results)["patterns"].axes for bar in axes.patches]
    assert len(bars) == 30 and len({bar.get_facecolor() for bar in bars}) == 1


def test_a_run_without_a_linear_model_gets_one_on_its_folds(data):
    cohort = load_cohort(data, "diagnosis", n_cpus=1)
    results = evaluate(cohort, "pearson+edges+tree", confounds="age")
    linear = evaluate(cohort, "pearson+edges+ridge", confounds="age")
    assert results.metrics["pipeline"].unique()[1:].tolist() == [
        *("linear-baseline", "covariates", "chance")
    ]
    baseline = results.baselines.query("pipeline == 'linear-baseline'")
    pd.testing.assert_series_equal(baseline["score"], linear.predictions["score"])
    assert results.comparisons["pipeline_b"].tolist() == ["linear-baseline", "covariates"]
    assert "linear-baseline" not in set(linear.metrics["pipeline"])


def test_the_methods_count_exclusions_and_name_only_what_was_tuned_and_run(cli, data, out):
    edit_table(series_path(data, "05"), lambda series: series[:8])
    with_columns(data, diagnosis=[None, *["patient", "control"] * 17, "patient"])

    def methods(*options):
        cli(data, out, "group", "--target=diagnosis", "--name=run", *options)
        return (out / "group/run/methods.md").read_text()

    text = methods("--set=ridge.alpha=3", "--where=household < 8")
    assert "We chose" not in text and "tuned" not in text and "QC-FC" not in text
    assert (
        "we excluded 4 for not meeting household \\< 8, 1 for no value of diagnosis and 1 for "
        "fewer than 16 usable volumes."
    ) in text
    text = methods("--explain", "none", "group-differences", "demographics", "--cv=holdout:0.3")
    assert "We chose ridge.alpha by AUC in 5 inner splits" in text and "sample of 11 people" in text
    assert "Kolmogorov-Smirnov" in text and "Welch" in text and "activation" not in text


def test_one_unreadable_value_does_not_cost_a_covariate(data):
    ages = [-9999, "89+", *(30 + 20 * (np.arange(34) % 2) + np.arange(34) % 15 * 2)]
    results = evaluate(with_columns(data, age=ages))
    assert results.checks.set_index("covariate").loc["age", ["n", "missing"]].tolist() == [34, 2]
    assert mean_of(results.metrics, "auc", "covariates") > 0.85
    assert "line 3" in results.verdict.cautions[0] and "as missing" in results.verdict.cautions[0]


def test_a_covariate_that_matches_the_target_in_everyone_is_named(data):
    cautions = evaluate(with_columns(data, sex=["F", "M"] * 18)).verdict.cautions
    assert "sex is no covariate, since it matches the target" in cautions[0]
