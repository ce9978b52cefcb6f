"""A full disk or Ctrl-C leaves only whole files, and the next run carries on."""

import errno
import os
import resource
import signal
import subprocess
import sys
import time
from functools import partialmethod
from pathlib import Path

import pytest
from helpers import files_of, write_cohort

GROUP = [
    "group",
    "--target=diagnosis",
    "--cv=kfold:2",
    "--repeats=1",
    "--pipeline=enet+hcc+logistic",
]


def start(*arguments, **options):
    command = [sys.executable, "-m", "bidsnet", *arguments, "--n-cpus=2"]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    )


def results_in(out):
    """A worker that is stopped in mid-write leaves a hidden file, which the next run removes."""
    return {name: text for name, text in files_of(out).items() if not name.endswith(".partial")}


@pytest.fixture
def data(tmp_path):
    return write_cohort(tmp_path / "data", 16)


@pytest.fixture
def finished(cli, data, tmp_path):
    cli(data, tmp_path / "finished", *GROUP)
    return files_of(tmp_path / "finished")


def test_a_disk_that_fills_at_any_stage(cli, data, out, finished, monkeypatch):
    write_bytes = Path.write_bytes

    def filling(path, stage, content):
        if stage not in str(path.relative_to(out).parent):
            return write_bytes(path, content)
        write_bytes(path, content[: len(content) // 2])
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    for stage in ("code", ".cache", "group", "figures"):
        with monkeypatch.context() as patch:
            patch.setattr(Path, "write_bytes", partialmethod(filling, stage))
            said = cli(data, out, *GROUP, code=74)
        assert "No space left" in said and f"{out}/" in said and ".partial" not in said
        assert files_of(out).items() < finished.items() and not any(out.rglob("report.html"))
    assert "Folds" not in cli(data, out, *GROUP) and files_of(out) == finished

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", partialmethod(filling, "sub-09"))
        assert "No space left" in cli(data, out, "participant", code=74)
    cli(data, out, "participant")
    assert len(list(out.glob("sub-*/func/*_timeseries.tsv"))) == 16


def test_a_write_that_the_system_cuts_short_in_a_worker(cli, data, out, tmp_path):
    cli(data, tmp_path / "finished", "participant")
    finished = files_of(tmp_path / "finished")
    limit = max(len(text) for name, text in finished.items() if "/func/" in name) - 1
    process = start(
        data,
        out,
        "participant",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )
    said = process.communicate()[0]
    assert process.returncode == 74 and f"{out}/sub-" in said and "Traceback" not in said
    assert results_in(out).items() < finished.items()
    cli(data, out, "participant")
    assert files_of(out) == finished


def test_ctrl_c_in_a_terminal_reaches_the_workers_too(cli, data, out, finished):
    process = start(data, out, *GROUP, start_new_session=True)
    while not any(out.glob(".cache/*/*.npy")):
        assert process.poll() is None
        time.sleep(0.002)
    os.killpg(process.pid, signal.SIGINT)
    said = process.communicate()[0]
    assert process.returncode == 130 and "Traceback" not in said, said
    assert results_in(out).items() < finished.items()
    cli(data, out, *GROUP)
    assert files_of(out) == finished
