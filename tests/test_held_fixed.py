"""What is held fixed when a run tests what connectivity adds, and in whom."""

import numpy as np
import pytest
from helpers import edit_table, mean_of, series_path, toy_series, write_cohort, write_table

from bidsnet import evaluate, load_cohort


def add_columns(data, **columns):
    edit_table(data / "participants.tsv", lambda table: table.assign(**columns))


def test_the_number_of_sessions_that_are_averaged_is_a_covariate(tmp_path):
    data = write_cohort(tmp_path, 40, effect=0, sessions=("1", "2"))
    for number in range(1, 41, 2):
        series_path(data, f"{number:02d}", session="2").unlink()
    results = evaluate(load_cohort(data, "diagnosis", n_cpus=1), cv="kfold:4", permutations=0)
    assert mean_of(results.metrics, "auc", "covariates") == 1


def test_scan_lengths_that_cancel_out_over_the_tasks_are_covariates(data):
    generator = np.random.default_rng(0)
    for number in range(36):
        for task, volumes in zip(("rest", "nback"), np.roll([40, 80], number), strict=True):
            path = series_path(data, f"{number + 1:02d}", f"task-{task}")
            write_table(path, toy_series(generator, volumes=volumes))
    cohort = load_cohort(data, "diagnosis", task=["rest", "nback"], n_cpus=1)
    results = evaluate(cohort, cv="kfold:3", permutations=0)
    assert mean_of(results.metrics, "auc", "covariates") == 1


def test_a_scanner_that_settles_the_class_is_a_covariate(data):
    add_columns(data, scanner=[35343, 35426] * 18)
    results = evaluate(load_cohort(data, "diagnosis", n_cpus=1), cv="kfold:3", permutations=0)
    assert "scanner" in set(results.checks["covariate"])
    assert results.verdict.adds_to_covariates is False


@pytest.mark.parametrize("seed", range(3))
def test_a_persons_sessions_do_not_let_the_covariates_fit_everyone(tmp_path, seed):
    data = write_cohort(tmp_path, 50, sessions=("1", "2", "3"), seed=seed)
    generator = np.random.default_rng(seed)
    add_columns(data, age=generator.uniform(20, 60, 50), mean_fd=generator.random(50))
    cohort = load_cohort(data, "diagnosis", sessions="separate", n_cpus=1)
    verdict = evaluate(cohort, cv="kfold:5", permutations=0).verdict
    assert verdict.adds_to_covariates and verdict.added_r > 0.5


@pytest.mark.parametrize(
    ("n_with_motion", "sentence"),
    [(40, "leaving out 60 with a missing covariate"), (10, "it was filled in for 90 rows")],
)
def test_the_verdict_counts_those_who_lack_a_covariate(tmp_path, n_with_motion, sentence):
    data, motion = write_cohort(tmp_path, 100), np.random.default_rng(0).random(100)
    add_columns(data, mean_fd=np.where(np.arange(100) < n_with_motion, motion, np.nan))
    verdict = evaluate(load_cohort(data, "diagnosis", n_cpus=1), cv="kfold:5").verdict
    assert sentence in " ".join(verdict.evidence)


def test_only_the_held_out_are_counted_as_lacking_a_covariate(tmp_path):
    data, motion = write_cohort(tmp_path, 80), np.random.default_rng(0).random(80)
    motion[[0, 1, 2, 79]] = np.nan
    add_columns(data, mean_fd=motion, part=["train"] * 40 + ["test"] * 40)
    verdict = evaluate(load_cohort(data, "diagnosis", n_cpus=1), cv="split:part").verdict
    assert "leaving out 1 with" in " ".join(verdict.evidence)


def test_guessing_an_adjusted_score_gives_no_correlation(data):
    sites = ["A"] * 16 + ["B"] * 16 + ["C"] * 4
    add_columns(data, site=sites, score=np.random.default_rng(0).normal(size=36))
    cohort = load_cohort(data, "score", n_cpus=1)
    results = evaluate(cohort, cv="kfold:2", harmonize=True, permutations=0)
    assert mean_of(results.metrics, "r", "chance") == 0
