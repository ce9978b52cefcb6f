"""Copies of one scan, and families."""

import numpy as np
import pandas as pd
import pytest
from helpers import correlated, edit_table, group_table, read_table, series_path, write_table
from hypothesis import given
from hypothesis import strategies as st

from bidsnet import BidsnetError, Signals, evaluate, load_cohort
from bidsnet.statistics.copies import Sketch, find_copies, is_among, outlines, sketch


def sketched(series, as_matrix=False):
    signals = Signals.from_series([series], range(series.shape[1]))
    if as_matrix:
        return sketch(signals.correlation.round(2), None)
    return sketch(signals.correlation, signals.series)


STRANGERS = [sketched(correlated(seed, 120)) for seed in range(60)]


@given(st.integers(0, 59), st.integers(0, 25), st.integers(0, 25), st.floats(3, 1e4))
def test_a_rescaled_rounded_and_trimmed_copy_is_found(person, first, last, scale):
    copy = (scale * correlated(person, 120)[first : 120 - last] + 500).round()
    copy[:, person % 25] = np.nan
    assert find_copies([*STRANGERS, sketched(copy)], range(61)) == [(person, 60)]


def test_a_copy_is_found_among_thousands_and_among_rounded_matrices():
    runs = list(np.random.default_rng(0).normal(size=(3000, 60, 10)))
    runs.append(runs[7][5:])
    assert find_copies(list(map(sketched, runs)), range(3001)) == [(7, 3000)]
    matrices = [sketched(run, as_matrix=True) for run in runs[:200]]
    assert find_copies([*matrices, sketched(runs[9])], range(201)) == [(9, 200)]


def test_the_matrix_of_a_trimmed_copy_is_found():
    generator = np.random.default_rng(0)
    mixes = np.eye(20) + 0.4 * generator.normal(size=(30, 20, 20))
    runs = generator.normal(size=(30, 150, 20)) @ mixes
    matrices = [sketched(run, as_matrix=True) for run in [*runs, *runs[:, 10:]]]
    assert find_copies(matrices, range(60)) == [(n, n + 30) for n in range(30)]


def test_outlines_tell_trimmed_training_runs_from_new_ones():
    known = outlines(STRANGERS)
    trimmed = [sketched(correlated(seed, 120)[4:]) for seed in range(120)]
    assert is_among(outlines(trimmed), known).tolist() == [True] * 60 + [False] * 60


def test_outlines_stay_what_saved_models_hold():
    edges = np.linspace(-1, 1, 45) ** 3
    found = outlines([Sketch(edges, np.empty((0, 10)))])
    np.testing.assert_allclose(found[0, :3], [-0.07928, 0.05049, -0.02122], atol=1e-5)


@pytest.mark.parametrize("as_matrix", [False, True])
def test_twins_and_people_who_watched_one_film_are_no_copies(as_matrix):
    generator = np.random.default_rng(0)
    mixes = np.eye(20) + 0.4 * generator.normal(size=(20, 20, 20))
    twins = generator.normal(size=(40, 200 if as_matrix else 1200, 20)) @ np.repeat(
        mixes, 2, axis=0
    )
    viewers = generator.normal(size=(200, 20)) + 0.25 * generator.normal(size=(40, 200, 20))
    for runs in (twins, viewers):
        assert find_copies([sketched(run, as_matrix) for run in runs], range(40)) == []


def folds_by_person(predictions):
    return predictions.groupby("participant_id")["fold"].first()


@pytest.mark.parametrize("cv", ["kfold", "loo", "by:fold"])
def test_copies_are_named_and_share_a_fold(cli, data, out, cv):
    original = read_table(series_path(data, "01"))
    write_table(series_path(data, "04"), (20 * original[6:]).round())
    write_table(series_path(data, "06", "task-rest_run-2"), original)
    series_path(data, "06").rename(series_path(data, "06", "task-rest_run-1"))
    said = cli(data, out, "group", "--target=diagnosis", f"--cv={cv}", "--permutations=0")
    assert "several ids: sub-01 = sub-04 = sub-06. Each such set was kept in one fold" in said
    folds = folds_by_person(group_table(out, "predictions"))
    assert len(folds) == 36 and folds[["sub-01", "sub-04", "sub-06"]].nunique() == 1
    people = group_table(out, "cohort").set_index("participant_id")["same_scan_as"].dropna()
    assert people.to_dict()["sub-04"] == "sub-01, sub-06" and len(people) == 3


def with_column(data, **columns):
    edit_table(data / "participants.tsv", lambda table: table.assign(**columns))
    return load_cohort(data, "diagnosis", n_cpus=1)


@pytest.mark.parametrize("name", ["family_id", "Family", "Rel_Family_ID", "FID"])
def test_a_column_named_like_a_family_is_kept_together(data, name):
    cohort = with_column(data, **{name: np.arange(36) // 3})

    def parted(**options):
        folds = folds_by_person(evaluate(cohort, cv="kfold:3", **options).predictions)
        return (folds.groupby(np.arange(36) // 3).nunique() > 1).sum()

    assert parted() == 0 and parted(keep_together="none") > 0


def test_a_run_that_found_its_families_repeats_from_its_settings(cli, data, out):
    with_column(data, family_id=np.arange(36) // 2)
    cli(data, out, "group", "--target=diagnosis", "--cv=kfold:3")
    cli(data, out, "group", "--config", out / "group/diagnosis/analysis.toml", "--name=again")
    pd.testing.assert_frame_equal(group_table(out, "metrics"), group_table(out, "metrics", "again"))
    assert "36 people formed 18 families" in (out / "group/again/methods.md").read_text()


def test_fixed_folds_that_part_a_family_do_not_train_on_the_relative(data):
    cohort = with_column(data, family_id=["F", None, "F", *[None] * 33])
    results = evaluate(cohort, cv="by:fold")
    assert results.folds["n_train"].tolist() == [23, 23, 24]
    assert results.folds["n_test"].tolist() == [12] * 3
    assert any("parts some families" in caution for caution in results.verdict.cautions)
    with pytest.raises(BidsnetError, match="has to stay together"):
        evaluate(cohort, cv="by:fold", keep_together="family_id")


def test_a_family_column_that_holds_no_families_is_asked_about(data):
    assert len(evaluate(with_column(data, fid=0)).folds) == 10
    with pytest.raises(BidsnetError, match=r"24 of 36 people have the value 'no'.*none"):
        evaluate(with_column(data, family=["no", "no", "yes"] * 12))
