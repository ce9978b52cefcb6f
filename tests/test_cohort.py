import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import (
    edit_table,
    read_table,
    series_path,
    toy_series,
    write_cohort,
    write_table,
    zscored,
)

from bidsnet import BidsnetError, evaluate, load_cohort


def load(data, **options):
    return load_cohort(data, "diagnosis", n_cpus=1, **options)


def scores(cohort):
    results = evaluate(cohort, "pearson+edges+logistic", cv="by:fold", set="logistic.C=1")
    return results.predictions["score"].to_numpy()


def reasons(cohort):
    return cohort.table.query("not included").set_index("participant_id")["reason"].to_dict()


def test_everyone_is_accounted_for(data):
    def spoil(table):
        table.loc[0, "diagnosis"], table.loc[1, "diagnosis"] = None, "-9999"
        table.loc[2, "diagnosis"] = "sibling"
        return table.drop(3)

    edit_table(data / "participants.tsv", spoil)
    shutil.rmtree(data / "sub-05")
    edit_table(series_path(data, "06"), lambda series: series.assign(R1=0, R2=np.nan, R3=5))
    edit_table(series_path(data, "07"), lambda series: series.assign(R1=0, R2=np.nan))
    edit_table(series_path(data, "08"), lambda series: series[:2])
    cohort = load(data, classes=["control", "patient"], missing=[-9999])
    expected = {
        "sub-01": "no value",
        "sub-02": "no value",
        "sub-03": "not in --classes",
        "sub-04": "no row",
        "sub-05": "no scan",
        "sub-06": "3 of the cohort's 10 regions",
        "sub-08": "2 volumes",
    }
    found = reasons(cohort)
    assert found.keys() == expected.keys() and len(cohort.table) == 36
    assert all(expected[person] in found[person] for person in found)
    assert np.isfinite(scores(cohort)).sum() == 29


def test_regions_that_nobody_has_exclude_nobody(data):
    for path in data.rglob("*_timeseries.tsv"):
        edit_table(path, lambda series: series.assign(R8=0, R9=0, R10=0))
    assert np.isfinite(scores(load(data))).sum() == 36


def test_spellings_of_one_class_are_one_class(data):
    clean = scores(load(data))

    def respell(table):
        table.loc[[0, 2, 1], "diagnosis"] = ["Control ", "CONTROL", " Patient"]
        table["participant_id"] = table["participant_id"].str[4:].astype(int)
        table["fold"] = table["fold"].astype(object).where(table.index > 5, table["fold"] * 1.0)
        return table[::-1].rename(columns=str.title)

    edit_table(data / "participants.tsv", respell)
    assert load(data).classes.names == ("control", "patient")
    np.testing.assert_array_equal(scores(load(data)), clean)


def test_codes_need_their_order_and_can_be_named(data):
    clean = scores(load(data))
    codes = {"control": 2, "patient": 1}
    edit_table(data / "participants.tsv", lambda t: t.assign(diagnosis=t["diagnosis"].map(codes)))
    with pytest.raises(BidsnetError, match="unclear which are the controls"):
        load(data)
    cohort = load(data, classes=["hc=2", "asd=1.0"])
    assert cohort.classes.names == ("hc", "asd")
    np.testing.assert_array_equal(scores(cohort), clean)
    np.testing.assert_allclose(scores(load(data, classes=[1, 2])), -clean, atol=1e-6)


def test_unclear_or_repeated_ids_are_refused(data):
    edit_table(data / "participants.tsv", lambda table: pd.concat([table, table[:1]]))
    with pytest.raises(BidsnetError, match="several rows for sub-01"):
        load(data)
    edit_table(data / "participants.tsv", lambda table: table[:-1].replace("sub-01", "1"))
    (data / "sub-001").mkdir()
    with pytest.raises(BidsnetError, match="unclear who is who"):
        load(data)


def test_only_the_prefix_of_a_label_is_optional(cli, tmp_path, out):
    for label in ("s060", "bus1", "060"):
        write_table(series_path(tmp_path / "d", label), toy_series(np.random.default_rng(0)))
    cli(tmp_path / "d", out, "participant", "--participant-label", "s060", "sub-bus1")
    assert sorted(path.name for path in out.glob("sub-*")) == ["sub-bus1", "sub-s060"]


def test_runs_are_scored_one_by_one_and_no_volume_counts_twice(data):
    generator = np.random.default_rng(1)
    runs = [toy_series(generator), toy_series(generator, 2, 40) * 1000 + 50]
    for number, run in enumerate(runs, 1):
        write_table(series_path(data, "01", f"task-rest_run-{number}"), run)
    write_table(series_path(data, "01"), pd.concat(runs))
    cohort = load(data)
    expected = np.corrcoef(np.vstack([zscored(run.to_numpy()) for run in runs]).T)
    assert len(cohort.series()[0]) == 100
    np.testing.assert_allclose(cohort.matrices()[0], expected, atol=1e-12)


def test_sessions_are_averaged_or_kept_together(tmp_path):
    data = write_cohort(tmp_path, sessions=["a", "b"])
    assert len(evaluate(load(data)).predictions) == 36
    separate = evaluate(load(data, sessions="separate"), keep_together="household", cv="kfold:3")
    rows = separate.predictions.merge(read_table(data / "participants.tsv"), on="participant_id")
    assert len(rows) == 72 and set(rows["session"]) == {"ses-a", "ses-b"}
    assert (rows.groupby("household")["fold_x"].nunique() == 1).all()
    assert not np.allclose(scores(load(data)), scores(load(data, session_label="ses-a")))


def test_several_tasks_are_never_mixed(data):
    shutil.copy(series_path(data, "01"), series_path(data, "01", "task-motor"))
    with pytest.raises(BidsnetError, match="motor, rest with --task"):
        load(data)
    assert len(load(data, task="rest")) == 36


def test_a_subset_of_regions_is_as_if_the_rest_were_not_there(data):
    subset = scores(load(data, regions="4-1,7"))
    for path in data.rglob("*_timeseries.tsv"):
        edit_table(path, lambda series: series[["R1", "R2", "R3", "R4", "R7"]])
    np.testing.assert_allclose(subset, scores(load(data)))
