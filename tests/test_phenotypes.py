"""Targets and covariates from every kind of table, and --where."""

import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import edit_table, read_table, series_path, toy_series, write_cohort, write_table
from hypothesis import given
from hypothesis import strategies as st

from bidsnet import BidsnetError, evaluate, load_cohort
from bidsnet.cohort.where import parse_where


def load(data, target="diagnosis", **options):
    return load_cohort(data, target, n_cpus=1, **options)


def included(cohort):
    return cohort.table.query("included")["participant_id"].tolist()


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.csv", lambda table, path: table.to_csv(path, index=False)),
        ("b.csv", lambda table, path: table.to_csv(path, index=False, sep=";", decimal=",")),
        ("c.xlsx", lambda table, path: table.to_excel(path, index=False, startrow=2)),
    ],
)
def test_a_target_from_another_table(data, tmp_path, name, save):
    scores = np.arange(36) * 1.25 + 0.1
    save(pd.DataFrame({"SUB_ID": range(1, 37), "Full IQ": scores})[::-1], tmp_path / name)
    (data / "participants.tsv").unlink()
    np.testing.assert_allclose(load(data, "full iq", phenotype=tmp_path / name).labels, scores)


def test_a_column_in_two_tables_has_to_agree(data):
    table = read_table(data / "participants.tsv")
    write_table(
        data / "phenotype/visit.tsv", table[["participant_id", "age"]].astype({"age": float})
    )
    (data / "phenotype/notes.tsv").write_text("no\tids\nhere\tat all\n")
    assert load(data, "age").labels.tolist() == table["age"].tolist()
    edit_table(data / "phenotype/visit.tsv", lambda own: own.assign(age=own["age"] + 1))
    with pytest.raises(BidsnetError, match=r"ambiguous.*participants.age or visit.age"):
        load(data, "age")
    assert load(data, "visit.age").labels.tolist() == (table["age"] + 1).tolist()
    assert evaluate(load(data)).checks["covariate"].tolist() == ["participants.age", "sex"]


def test_targets_that_change_between_sessions(tmp_path):
    data = write_cohort(tmp_path, 20, sessions=["01", "02"])
    for number in range(1, 21):
        rows = {
            "session_id": ["ses-01", "ses-02"],
            "mood": [number, None if number == 3 else 100 + number],
        }
        write_table(data / f"sub-{number:02d}/sub-{number:02d}_sessions.tsv", pd.DataFrame(rows))
    with pytest.raises(BidsnetError, match=r"another mood in each session.*--sessions separate"):
        load(data, "mood")
    assert load(data, "sessions.mood@ses-01").labels.tolist() == list(range(1, 21))
    separate = load(data, "mood", sessions="separate")
    assert separate.labels[:6].tolist() == [1, 101, 2, 102, 3, 4]
    assert "ses-02: no value" in separate.table.set_index("participant_id").loc["sub-03", "reason"]
    rows = evaluate(separate, cv="kfold:3", explain="patterns").predictions
    assert (rows.groupby("participant_id")["fold"].nunique() == 1).all()
    with (data / "sub-07/sub-07_sessions.tsv").open("a") as file:
        file.write("ses-03\n")
    with pytest.raises(BidsnetError, match=r"sub-07_sessions.tsv, line 4"):
        load(data, "mood@01")


@pytest.mark.parametrize(
    "expression",
    [
        'sex == "M" and age < 50',
        "25 <= age < 45 or not fold in [1, 2]",
        "sex != 'F' and (household > fold or age == 30)",
    ],
)
def test_where_selects_as_pandas_does(data, expression):
    expected = read_table(data / "participants.tsv").query(expression)["participant_id"].tolist()
    assert included(load(data, where=expression)) == expected


def test_the_cohort_table_names_the_clause(data):
    def spoil(table):
        table["Full IQ"] = [None, 60, *[100] * 34]
        return table.assign(sex=[" m", "M", "F", *["m"] * 33])

    edit_table(data / "participants.tsv", spoil)
    edit_table(series_path(data, "04"), lambda series: series[:40])
    cohort = load(data, where='`full iq` >= 70 AND Sex == "M" and volumes_kept > 50')
    assert cohort.table["reason"].dropna().tolist() == [
        "no value to check --where `full iq` >= 70 with",
        "fails --where `full iq` >= 70",
        'fails --where Sex == "M"',
        "fails --where volumes_kept > 50",
    ]


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("sex == M", "Text needs quotes"),
        ('sex != "Male"', "nobody has that value"),
        ("sex < 3", "holds text"),
        ("age = 3", "cannot be read"),
        ('age > "old"', "compares numbers"),
        ("age", "not a comparison"),
        ("age + 1 > 3", "has to compare a column"),
        ("age > fold * 2", "only columns, numbers and quoted text"),
        ("age > 200", "Nobody is left"),
        ('__import__("os").getpid() > 1', "--where"),
    ],
)
def test_where_is_a_comparison_and_never_code(data, expression, message):
    with pytest.raises(BidsnetError, match=message):
        load(data, where=expression)


@given(st.text("ab1 .<=>!()'\"`,[]-@\n", max_size=14))
def test_any_text_is_parsed_or_refused(text):
    try:
        assert parse_where(text)
    except BidsnetError as error:
        assert "--where" in str(error)


def test_a_default_covariate_that_cannot_be_read_is_named_and_missing(cli, data, out):
    edit_table(
        data / "participants.tsv", lambda table: table.assign(age=["89+", *table["age"][1:]])
    )
    said = cli(data, out, "group", "--target=diagnosis")
    assert "count as missing" in said and "89+" in said and "Covariates: age, sex." in said
    assert "89+" in cli(data, out, "group", "--target=diagnosis", "--covariates=age", code=65)


@pytest.mark.parametrize(
    ("sample", "target", "options", "sizes"),
    [
        ("ds000030", "diagnosis", {"where": "participants.gender == 'M' and school_yrs > 8"}, 4),
        ("ds000228", "Child_Adult", {"classes": ["adult", "child"]}, 2),
        ("ds002424", "adhd-rs.ADHD_Total_Raw@T1", {}, 0),
        ("ds002424", "ADHD_diagnosis", {"where": "`age_ses-T1` < 11.5"}, 2),
    ],
)
def test_real_tables(shared, tmp_path, sample, target, options, sizes):
    data = shutil.copytree(shared / "data/samples/participants" / sample, tmp_path / "data")
    generator = np.random.default_rng(0)
    for name in read_table(data / "participants.tsv")["participant_id"]:
        write_table(series_path(data, name[4:]), toy_series(generator, volumes=20, regions=4))
    cohort = load(data, target, **options)
    assert len(cohort.classes.names) == sizes and len(cohort.labels) > 30
    assert (cohort.table["included"] != cohort.table["reason"].notna()).all()
    assert len(evaluate(cohort, cv="kfold:3", permutations=0).checks) >= 1
