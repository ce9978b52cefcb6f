"""A quick, seeded part of the calibration benchmark. `scenarios.py` says what is simulated."""

import numpy as np
import pytest
import scenarios
from scenarios import SCHEMES, Study, error_rates

from bidsnet import evaluate, load_cohort

CONFOUNDED = [
    scenarios.log_motion,
    scenarios.age_in_a_u,
    scenarios.step_in_age,
    scenarios.age_by_sex,
    scenarios.motion_with_gaps,
    scenarios.shorter_scans,
    scenarios.missing_regions,
    scenarios.many_sites,
    scenarios.leaked_confound,
    scenarios.leaked_site,
    scenarios.twins,
]


def main_metric(n_classes):
    return "auc" if n_classes else "r"


@pytest.mark.parametrize("n_classes", [0, 2])
@pytest.mark.parametrize("scenario", CONFOUNDED)
def test_a_confound_gets_no_credit_and_a_real_effect_beside_it_does(scenario, n_classes):
    claims, _ = error_rates(scenario, 400, n_classes, 0, ["kfold"], 40)["kfold"]
    power, _ = error_rates(scenario, 400, n_classes, 0.05, ["kfold"], 10)["kfold"]
    assert claims < 0.08 and power >= 0.9


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_noise_is_rarely_claimed_under_any_scheme(n_classes):
    found = error_rates(scenarios.no_signal, 40, n_classes, 0, cohorts=100)
    assert np.mean([claims for claims, _ in found.values()]) < 0.08
    for _, table in found.values():
        assert table.loc[main_metric(n_classes), "covers"] >= 0.9
        assert table.loc[main_metric(n_classes), "mean"] == pytest.approx(
            0.5 if n_classes else 0, abs=0.08
        )


def test_intervals_cover_an_auc_near_the_ceiling():
    for _, table in error_rates(scenarios.no_signal, 40, 2, 0.085, cohorts=100).values():
        assert table.loc["auc", "mean"] > 0.92 and table["covers"].min() >= 0.9


@pytest.mark.parametrize("cv", ["kfold:5", "holdout:0.2"])
def test_repeats_narrow_the_interval_of_twins_no_more_than_their_scores_spread(cv):
    runs = [Study(scenarios.twins, 200, 2, 0, seed).runs(cv, 10) for seed in range(60)]
    areas = [each.estimates["auc"] for each in runs]
    half_width = np.mean([np.ptp(area.interval()) / 2 for area in areas])
    assert 1.75 < half_width / np.std([area.mean for area in areas]) < 2.6


def test_one_or_two_held_out_patients_prove_nothing():
    claims, table = error_rates(scenarios.few_patients, 120, 2, 0, [SCHEMES[2]], 150)[SCHEMES[2]]
    assert claims < 0.04 and table.loc["auc", "covers"] >= 0.9


def test_two_sites_are_enough_to_show_a_strong_effect():
    assert error_rates(scenarios.no_signal, 96, 2, 0.055, ["by:site"], 20)["by:site"][0] >= 0.95


@pytest.mark.parametrize("cv", ["kfold", "holdout:0.2"])
def test_repeats_do_not_make_noise_look_sure(cv):
    studies = (Study(scenarios.no_signal, 100, 2, 0, seed) for seed in range(100))
    intervals = [study.runs(cv, repeats=8).estimates["auc"].interval() for study in studies]
    assert np.mean([low <= 0.5 <= high for low, high in intervals]) >= 0.9


@pytest.mark.parametrize(
    ("scenario", "covariate"),
    [
        (scenarios.log_motion, "mean_fd"),
        (scenarios.age_in_a_u, "age"),
        (scenarios.shorter_scans, "volumes_kept"),
    ],
)
def test_from_files_the_confound_is_named_and_gets_no_credit(tmp_path, scenario, covariate):
    data = Study(scenario, 300, 2, 0, 0).write(tmp_path)
    results = evaluate(load_cohort(data, "y", n_cpus=1), cv="kfold:5")
    verdict = results.verdict
    assert verdict.beats_chance and verdict.adds_to_covariates is False
    assert any(f"tied to {covariate}" in caution for caution in verdict.cautions)
    baseline = results.metrics.query("pipeline == 'covariates' and metric == 'auc'")["mean"].item()
    assert baseline > 0.72
