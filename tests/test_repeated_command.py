"""A repeated group command prints its summary again, unless anything at all has changed."""

import os
import shutil
import subprocess
import sys
import time
from dataclasses import replace

import pytest
from helpers import series_path, write_cohort

from bidsnet.config.loading import load_settings
from bidsnet.workflows.group import run_group
from bidsnet.workflows.receipts import Receipt
from bidsnet.workflows.watched import leave_receipt

SAME = "Nothing has changed"
OPTIONS = {"target": "diagnosis", "cv": "by:fold", "explain": "none", "n_cpus": 1}


@pytest.fixture
def receipt_of(monkeypatch):
    """The receipt of a command that starts in a fresh process, a while after the last edit."""

    def make(data, out, settings, delay_s=5):
        with monkeypatch.context() as patch:
            patch.delitem(sys.modules, "bidsnet.pipelines.registry")
            receipt = Receipt.of_command(data, out, settings)
        return replace(receipt, started_ns=receipt.started_ns + delay_s * 10**9)

    return make


def finish(receipt, data, out, settings, meanwhile=lambda: None):
    run = run_group(data, out, settings)
    meanwhile()
    leave_receipt(receipt, run.cohort, run.report.parent, "summary")


def edit_unseen(path):
    """Change a file, and keep its size and its time of modification."""
    status, content = path.stat(), path.read_bytes()
    path.write_bytes(content[:-2] + (b"1" if content[-2:-1] != b"1" else b"2") + content[-1:])
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def add(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("{}")


CHANGES = [
    (edit_unseen, "raw/derivatives/series/sub-03/func/*.tsv"),
    (edit_unseen, "raw/derivatives/series/participants.tsv"),
    (edit_unseen, "more.tsv"),
    (edit_unseen, "filter.json"),
    (edit_unseen, "out/group/diagnosis/metrics.tsv"),
    (edit_unseen, "out/code/extraction-*.json"),
    (edit_unseen, "out/atlas-Toy_dseg.tsv"),
    (edit_unseen, "site/tool-1.dist-info/METADATA"),
    (os.remove, "raw/derivatives/series/sub-04/func/*.tsv"),
    (os.remove, "out/group/diagnosis/report.html"),
    (os.remove, "out/group/diagnosis/figures/roc.svg"),
    (shutil.rmtree, "out/.cache"),
    (add, "more.json"),
    (add, "raw/participants.tsv"),
    (add, "raw/phenotype/scores.tsv"),
    (add, "raw/derivatives/series/timeseries.json"),
    (add, "raw/derivatives/series/sub-01/func/sub-01_task-rest_outliers.tsv"),
    (add, "raw/derivatives/series/sub-99/func/scan.tsv"),
    (add, "raw/derivatives/other/sub-01/func/scan.tsv"),
    (add, "raw/derivatives/series/qc/sub-01.txt"),
    (edit_unseen, "raw/derivatives/series/qc/sub-01.txt"),
    (add, "out/code/limits-0.json"),
    (add, "out/sub-01/.source.json"),
    (add, "site/tool-2.dist-info/METADATA"),
]


def test_every_change_is_noticed(receipt_of, tmp_path, out, monkeypatch):
    data = tmp_path / "raw"
    write_cohort(data / "derivatives/series")
    (data / "derivatives/other/sub-01/func").mkdir(parents=True)
    (tmp_path / "more.tsv").write_text("participant_id\tiq\nsub-01\t100\n")
    (tmp_path / "filter.json").write_text("{}\n")
    add(tmp_path / "site/tool-1.dist-info/METADATA")
    monkeypatch.syspath_prepend(tmp_path / "site")
    files = {"phenotype": tmp_path / "more.tsv", "bids_filter_file": tmp_path / "filter.json"}
    settings = load_settings(OPTIONS | files)
    run = run_group(data, out, settings)
    for change, name in CHANGES:
        receipt = receipt_of(data, out, settings)
        leave_receipt(receipt, run.cohort, run.report.parent, "summary")
        assert receipt.load() == "summary"
        change(next(tmp_path.glob(name)) if "*" in name else tmp_path / name)
        assert receipt.load() is None, name


def test_a_receipt_is_of_its_own_settings_and_outlasts_other_analyses(receipt_of, data, out):
    settings, other = load_settings(OPTIONS), load_settings(OPTIONS | {"seed": 1})
    finish(receipt_of(data, out, settings), data, out, settings)
    assert receipt_of(data, out, other).load() is None
    run_group(data, out, other)
    assert receipt_of(data, out, settings).load() == "summary"


def test_the_first_scan_of_a_requested_person_is_noticed(receipt_of, data, out):
    late = series_path(data, "07")
    content = late.read_bytes()
    late.unlink()
    settings = load_settings(OPTIONS | {"participant_label": [f"{n:02d}" for n in range(1, 31)]})
    receipt = receipt_of(data, out, settings)
    finish(receipt, data, out, settings)
    assert receipt.load() == "summary"
    late.write_bytes(content)
    assert receipt.load() is None


def test_a_run_that_may_have_missed_something_leaves_no_receipt(receipt_of, data, out):
    settings = load_settings(OPTIONS)
    receipt = receipt_of(data, out, settings, delay_s=0)
    finish(receipt, data, out, settings, lambda: edit_unseen(series_path(data, "01")))
    assert receipt.load() is None

    receipt = receipt_of(data, out, settings)
    finish(receipt, data, out, settings, lambda: add(out / "code/limits-0.json"))
    assert receipt.load() is None

    series_path(data, "02").write_text("")
    receipt = receipt_of(data, out, settings)
    finish(receipt, data, out, settings)
    assert receipt.load() is None


def test_the_command_repeats_itself_without_the_large_libraries(data, out):
    def command(before="pass"):
        program = (
            f"import sys, bidsnet; from bidsnet.cli.main import run; {before}; run(sys.argv[1:]);"
            "print('sklearn' in sys.modules, file=sys.stderr)"
        )
        options = "--target=diagnosis", "--cv=by:fold", "--n-cpus=1"
        arguments = [sys.executable, "-c", program, data, out, "group", *options]
        return subprocess.run(arguments, capture_output=True, text=True, check=True)

    time.sleep(2)  # files that are newer than this might be edited unseen
    first, second = command(), command()
    assert SAME not in first.stderr and SAME in second.stderr
    assert second.stdout == first.stdout and second.stderr.endswith("False\n")
    assert SAME not in command("bidsnet.register_plugin(object())").stderr
