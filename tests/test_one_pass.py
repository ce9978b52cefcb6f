"""The group level reads each stored scan once, and writes no copy of it."""

import shutil
from collections import Counter

import numpy as np
import pytest
from bids.layout import parse_file_entities
from helpers import edit_table, files_of, series_path, write_cohort

import bidsnet
from bidsnet.connectivity.covariance import Covariance
from bidsnet.contracts import tags
from bidsnet.io.formats.entities import parse_entities
from bidsnet.io.readers.xcpd import Xcpd
from bidsnet.numerics.decimals import parse_short_decimals

GROUP = "group", "--target=diagnosis", "--cv=by:fold"


@pytest.mark.parametrize("sessions", [(None,), ("1", "2")])
def test_each_scan_is_read_once_and_nobody_gets_a_folder(cli, tmp_path, out, monkeypatch, sessions):
    data, reads, read = write_cohort(tmp_path / "data", sessions=sessions), Counter(), Xcpd.read

    def counting(self, scan, atlas):
        reads[scan.path] += 1
        return read(self, scan, atlas)

    monkeypatch.setattr(Xcpd, "read", counting)
    cli(data, out, *GROUP, "--explain=none", "--pipeline", "auto", "enet+hcc+logistic")
    assert list(reads.values()) == [1] * 36 * len(sessions)
    assert not list(out.glob("sub-*"))


def test_results_are_the_same_after_a_participant_level_or_from_the_cache(
    cli, data, out, tmp_path, monkeypatch
):
    edit_table(series_path(data, "02"), lambda series: series.assign(R4=0))
    cli(data, out, *GROUP)
    monkeypatch.setattr(Covariance, "is_quick", False)
    monkeypatch.setattr(tags, "_read_tags", tags._read_tags.__wrapped__)
    cli(data, tmp_path / "both", "participant")
    cli(data, tmp_path / "both", *GROUP)
    assert files_of(tmp_path / "both/group") == files_of(out / "group")


def test_a_folder_without_participants_still_knows_its_dataset(cli, data, out, tmp_path):
    cli(data, out, *GROUP)
    moved = shutil.move(data, tmp_path / "moved")
    cli(moved, out, *GROUP)
    assert "another dataset" in cli(write_cohort(data, seed=1), out, *GROUP, code=73)
    assert "another dataset" in cli(data, out, "participant", code=73)


def test_a_scan_that_changes_under_a_loaded_cohort_is_refused(data):
    cohort = bidsnet.load_cohort(data, "diagnosis")
    edit_table(series_path(data, "02"), lambda series: series[:40])
    with pytest.raises(bidsnet.BidsnetError, match="has changed since it was first read"):
        bidsnet.evaluate(cohort, "pearson+edges+ridge")


def test_short_decimals_are_parsed_to_the_last_bit():
    generator = np.random.default_rng(0)
    numbers = generator.normal(size=6000) * 10.0 ** generator.integers(-8, 9, 6000)
    cells = [f"{number:.{1 + i % 10}g}" for i, number in enumerate(numbers)]
    cells[7] = "n/a"
    body = "".join("\t".join(cells[i : i + 6]) + "\n" for i in range(0, 6000, 6)).encode()
    expected = [float(cell.replace("n/a", "nan")) for cell in cells]
    np.testing.assert_array_equal(parse_short_decimals(body, 6).ravel(), expected)


@pytest.mark.parametrize(
    "line", ["1", "1\t", "1\t2\t3", "1\t-", "1\tn", "1\t2e", "1\t2e-99", "1\t0.1234567890123456"]
)
def test_any_other_text_is_left_to_the_general_reader(line):
    assert parse_short_decimals(f"10\t20\n{line}\n".encode(), 2) is None


def test_names_are_parsed_as_pybids_parses_them():
    name = "sub-01_ses-a_task-rest_run-02_space-MNI_res-2_atlas-A_stat-mean_timeseries.tsv"
    config = ["bids", "derivatives", bidsnet.PYBIDS_CONFIG]
    expected = parse_file_entities(f"/{name}", config=config)
    assert parse_entities(name) == {key: str(value) for key, value in expected.items()}
