"""A quality limit is applied or refused, and carries over to the group level."""

import tomllib

import numpy as np
import pytest
from helpers import edit_table, group_table, series_path


@pytest.fixture
def moving(data):
    motion = [0.6, 0.5, 0.4, np.nan, *[0.1] * 32]
    edit_table(data / "participants.tsv", lambda table: table.assign(func_mean_fd=motion))
    return data


def excluded(out, name="diagnosis"):
    people = group_table(out, "cohort", name)
    return people["participant_id"][~people["included"]].tolist()


def test_the_tables_motion_is_held_to_the_limit_and_counted(cli, moving, out):
    cli(moving, out, "group", "--target=diagnosis", "--max-mean-fd=0.45")
    assert excluded(out) == ["sub-01", "sub-02", "sub-04"]
    assert (
        "Of 36 people in the dataset, we excluded 2 for a mean framewise displacement over "
        "0.45 mm and 1 for no record of head motion."
    ) in (out / "group/diagnosis/methods.md").read_text()


def test_a_limit_that_excludes_nobody_is_not_said_to(cli, data, out):
    edit_table(data / "participants.tsv", lambda table: table.assign(mean_fd=table.index / 1000))
    cli(data, out, "group", "--target=diagnosis", "--max-mean-fd=0.08")
    text = (out / "group/diagnosis/methods.md").read_text()
    assert "excluded" not in text and "No run that was analysed had a mean framewise" in text


@pytest.mark.parametrize("level", ["participant", "group"])
@pytest.mark.parametrize("limit", ["--max-mean-fd=0.3", "--min-dof=30", "--min-coverage=0.8"])
def test_a_limit_on_what_no_scan_records_is_refused(cli, data, out, level, limit):
    said = cli(data, out, level, "--target=diagnosis", limit, code=64)
    assert f"{limit.partition('=')[0]} cannot be applied" in said
    cli(data, out, "group", "--target=diagnosis", "--min-dof=2", "--cv=kfold:2")
    assert not excluded(out)


def test_the_group_level_takes_over_the_participant_levels_limits(cli, moving, out):
    edit_table(series_path(moving, "09"), lambda series: series[:30])
    quick = "participant", "--connectivity=pearson", "--no-scan-reports"
    cli(moving, out, *quick, "--max-mean-fd=0.45", "--min-volumes=40")
    cli(moving, out, *quick, "--participant-label=20")

    def group(name, *options):
        return cli(moving, out, "group", "--target=diagnosis", f"--name={name}", *options)

    assert "participant level: --max-mean-fd 0.45, --min-volumes 40" in group("taken")
    assert excluded(out, "taken") == ["sub-01", "sub-02", "sub-04", "sub-09"]
    assert tomllib.loads((out / "group/taken/analysis.toml").read_text())["max_mean_fd"] == 0.45
    group("own", "--max-mean-fd=0.55")
    assert excluded(out, "own") == ["sub-01", "sub-04", "sub-09"]
    cli(moving, out, *quick)
    group("lifted")
    assert not excluded(out, "lifted")


def test_a_run_without_limits_repeats_after_the_participant_level_has_set_some(cli, moving, out):
    cli(moving, out, "group", "--target=diagnosis", "--cv=kfold:2")
    cli(moving, out, "participant", "--connectivity=pearson", "--max-mean-fd=0.45")
    cli(moving, out, "group", "--config", out / "group/diagnosis/analysis.toml", "--name=again")
    assert not excluded(out, "again")
