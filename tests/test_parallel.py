"""The parallel map on one machine, and what it sends to a worker."""

import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from bidsnet.errors import BidsnetError, DataError
from bidsnet.parallel import Workers
from bidsnet.parallel.packing import Unpacked, pack

needs_two_cores = pytest.mark.skipif(Workers(2).count < 2, reason="needs two cores")


@dataclass(frozen=True)
class Job:
    inputs: dict
    row: int


def test_what_items_have_in_common_is_packed_once_wherever_it_lies():
    generator = np.random.default_rng(0)
    features, weights = generator.normal(size=(500, 400)), generator.normal(size=(400, 500))
    networks = [generator.normal(size=(40, 40)) for _ in range(100)]
    jobs = [Job({"X": [features.T], "networks": networks}, row) for row in range(50)]

    def work(weights, job):
        return (job.inputs["X"][0] * weights)[job.row].sum() + job.inputs["networks"][job.row][0, 0]

    packed = pack(partial(work, weights), jobs)
    assert [array.nbytes for array in packed.arrays] == [features.nbytes, weights.nbytes][::-1]
    assert len(packed.common) < 1.1 * sum(network.nbytes for network in networks)
    assert max(map(len, packed.items)) < 200
    unpacked = Unpacked(packed.common, packed.arrays)
    assert [unpacked.apply(item) for item in packed.items] == [work(weights, job) for job in jobs]


def test_an_items_own_data_goes_with_it_alone():
    arrays = [np.full(200_000, float(number)) for number in range(3)]
    packed = pack(np.sum, arrays)
    assert not packed.arrays and len(packed.common) < 1000
    unpacked = Unpacked(packed.common, [])
    assert [unpacked.apply(item) for item in packed.items] == [0, 200_000, 400_000]


def test_views_that_differ_stay_apart_and_keep_their_layout():
    square = np.arange(640_000.0).reshape(800, 800)
    views = [square, square.T, square[:400], square[400:], square[::2], square.view(np.int64)]
    packed = pack(lambda view: view, views * 2)
    unpacked = Unpacked(packed.common, packed.arrays)
    for item, view in zip(packed.items, views * 2, strict=True):
        np.testing.assert_array_equal(unpacked.apply(item), view, strict=True)
        assert unpacked.apply(item).flags.f_contiguous == view.flags.f_contiguous


@needs_two_cores
def test_a_worker_unpacks_once_and_cannot_change_a_large_array():
    array, calls = np.arange(200_000.0), []

    def work(row):
        calls.append(row)
        return array[row], array.flags.writeable, array.flags.aligned, len(calls), os.getpid()

    values, writeable, aligned, counts, workers = zip(
        *Workers(2).map(work, range(20), ""), strict=True
    )
    assert values == tuple(range(20)) and not any(writeable) and all(aligned)
    assert counts.count(1) == len(set(workers)) and os.getpid() not in workers


@needs_two_cores
def test_relative_paths_follow_the_callers_folder(tmp_path, monkeypatch):
    for name in ("first", "second"):
        (tmp_path / name).mkdir()
        monkeypatch.chdir(tmp_path / name)
        Path("note").write_text(name)
        assert Workers(2).map(Path.read_text, [Path("note")] * 2, "") == [name] * 2


@needs_two_cores
def test_a_map_within_a_task_stays_in_its_worker():
    def work(_):
        return set(Workers(2).map(lambda _: os.getpid(), range(3), "")) == {os.getpid()}

    assert Workers(2).map(work, range(2), "") == [True, True]


@needs_two_cores
def test_a_tasks_error_and_a_dead_worker_are_both_explained():
    def refuse(_):
        raise DataError("Mend the scan.")

    with pytest.raises(DataError, match="Mend the scan"):
        Workers(2).map(refuse, range(2), "")
    with pytest.raises(BidsnetError, match=r"worker process died.*--n-cpus"):
        Workers(2).map(lambda _: os.kill(os.getpid(), signal.SIGKILL), range(2), "")


@needs_two_cores
def test_workers_clear_up_after_a_killed_client(tmp_path):
    program = (
        "import os; from bidsnet.parallel import Workers; client = os.getpid();"
        "Workers(2).map(lambda _: os.kill(client, 9), range(2), '')"
    )
    client = subprocess.run(
        [sys.executable, "-c", program],
        env=os.environ | {"TMPDIR": str(tmp_path)},
        stderr=subprocess.DEVNULL,
    )
    assert client.returncode == -signal.SIGKILL
    deadline = time.monotonic() + 60
    while any(tmp_path.glob("bidsnet-map-*")):
        assert time.monotonic() < deadline
        time.sleep(0.05)


@needs_two_cores
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
def test_the_commands_workers_are_forked_until_one_dies():
    program = """
import os, sys, psutil, pytest
from bidsnet.parallel import Workers, tasks
from bidsnet.util.command_process import IS_THE_COMMAND
IS_THE_COMMAND.set(True)
def inherits(_): return "pytest" in sys.modules
assert all(Workers(2).map(inherits, range(300), ""))
assert Workers(2).map(lambda x: lambda: x, range(300), "")[299]() == 299
with pytest.raises(tasks.WorkerError):
    Workers(2).map(lambda _: os.kill(os.getpid(), 9), range(2), "")
assert not psutil.Process().children()
assert not any(Workers(2).map(inherits, range(2), ""))
"""
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)


@needs_two_cores
def test_an_error_that_cannot_be_rebuilt_still_gives_its_message():
    class OddError(Exception):
        def __init__(self, path, cause):
            super().__init__(f"{path} is {cause}")

    def fail(_):
        raise OddError("scan.npy", "empty")

    with pytest.raises(RuntimeError, match=r"OddError: scan\.npy is empty"):
        Workers(2).map(fail, range(2), "")
