"""A real `dask scheduler` and its workers, on loopback."""

import json
import logging
import os
import re
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from distributed import Client
from helpers import files_of

from bidsnet.errors import BidsnetError, DataError, UsageError
from bidsnet.parallel import Workers, cluster, software

PIPELINES = ["pearson+edges+logistic", "enet+hcc+ks+svm-rbf", "pearson+edges+pca+gcn"]
GROUP = ["group", "--target=diagnosis", "--cv=kfold:3", "--pipeline", *PIPELINES]
GROUP += ["--sweep=logistic.C=[1,2]", "--explain", "hyperedges", "optimism"]
LOOPBACK = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]


def until(condition):
    deadline = time.monotonic() + 120
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return value


class Dask:
    def __init__(self, folder):
        self.folder = folder
        self.processes = []
        file = folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port=0", f"--scheduler-file={file}")
        until(lambda: file.exists() and file.read_text().endswith("}"))
        self.address = json.loads(file.read_text())["address"]
        self.client = Client(self.address, set_as_default=False)

    def add_workers(self, count=1, threads=1, **environment):
        options = [self.address, "--no-nanny", f"--nthreads={threads}"]
        wanted = len(self.client.nthreads()) + count
        workers = [self._start("worker", *options, **environment) for _ in range(count)]
        self.client.wait_for_workers(wanted, timeout=120)
        return workers

    def kill(self, *workers):
        left = len(self.client.nthreads()) - len(workers)
        for worker in workers:
            worker.kill()
        until(lambda: len(self.client.nthreads()) == left)

    def _start(self, *arguments, **environment):
        command = [sys.executable, "-m", "dask", *arguments, *LOOPBACK]
        with (self.folder / "log").open("a") as log:
            process = subprocess.Popen(
                command, cwd=self.folder, env=os.environ | environment, stdout=log, stderr=log
            )
        self.processes.append(process)
        return process


@contextmanager
def started(folder):
    dask = Dask(folder)
    try:
        yield dask
    finally:
        dask.client.close()
        if connected := cluster._CONNECTED.pop(dask.address, None):
            connected.close()
        for process in dask.processes:
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """A cluster with two workers, whose libraries would start two threads each."""
    with started(tmp_path_factory.mktemp("dask")) as dask:
        dask.workers = dask.add_workers(2, OMP_NUM_THREADS="2", OPENBLAS_NUM_THREADS="2")
        yield dask


@pytest.fixture
def empty(tmp_path_factory):
    with started(tmp_path_factory.mktemp("dask")) as dask:
        yield dask


def test_results_come_in_order_from_both_workers_with_one_thread_each(pair):
    def work(number):
        from threadpoolctl import threadpool_info

        time.sleep(0.2 * (number % 3))
        return number, os.getpid(), max(pool["num_threads"] for pool in threadpool_info())

    shown = []

    def progress(results, total, label):
        shown.append((total, label))
        return results

    workers = Workers(1, progress, pair.address)
    numbers, pids, threads = zip(*workers.map(work, range(8), "Work"), strict=True)
    assert numbers == tuple(range(8)) and set(threads) == {1} and shown == [(8, "Work")]
    assert set(pids) == {worker.pid for worker in pair.workers} and workers.count == 2


def test_large_arrays_travel_once(pair):
    def bytes_received(dask_worker):
        return sum(transfer["total"] for transfer in dask_worker.transfer_incoming_log)

    features = np.random.default_rng(0).normal(size=(2000, 1000))
    jobs = [{"inputs": {"view": [features]}, "row": row} for row in range(40)]

    def work(scale, job):
        array = job["inputs"]["view"][0]
        return scale * array[job["row"]].sum(), array.flags.aligned

    workers = Workers(scheduler=pair.address)
    stream = cluster.connect(pair.address)._client.scheduler_comm
    write, sent = stream.comm.write, []

    async def counted(*arguments, **options):
        sent.append(await write(*arguments, **options))
        return sent[-1]

    before = sum(pair.client.run(bytes_received).values())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stream.comm, "write", counted)
        for scale in (1, 2):
            expected = [work(scale, job) for job in jobs]
            assert workers.map(partial(work, scale), jobs, "") == expected
    assert features.nbytes < sum(sent) < 1.1 * features.nbytes
    assert sum(pair.client.run(bytes_received).values()) - before < 1.1 * features.nbytes


def test_a_few_tasks_do_not_all_stay_where_their_array_is(pair, tmp_path):
    features = np.ones((8000, 1000))

    def meet(number):
        (tmp_path / str(number)).touch()
        deadline = time.monotonic() + 30
        while len(list(tmp_path.iterdir())) < 2 and time.monotonic() < deadline:
            time.sleep(features[0, 0] / 100)
        return os.getpid()

    workers = Workers(scheduler=pair.address)
    workers.map(abs, range(50), "")  # Dask now expects tasks too short to be worth moving
    assert len(set(workers.map(meet, range(2), ""))) == 2


def test_a_tasks_error_keeps_its_type_and_stops_the_rest(pair, tmp_path):
    def work(number):
        if number == 0:
            raise DataError("Mend the scan.")
        time.sleep(0.1)
        (tmp_path / str(number)).touch()

    workers = Workers(scheduler=pair.address)
    with pytest.raises(DataError, match="Mend the scan"):
        workers.map(work, range(200), "")
    until(lambda: not any(pair.client.processing().values()))
    assert len(list(tmp_path.iterdir())) < 199
    with pytest.raises(FileNotFoundError) as caught:
        workers.map(Path.read_text, [tmp_path / "absent"], "")
    assert caught.value.filename == str(tmp_path / "absent")


def test_a_folder_that_the_workers_cannot_see_is_named(pair, tmp_path):
    class OnThisNodeOnly(type(tmp_path)):
        def is_dir(self):
            return os.getpid() == client

    client, folder = os.getpid(), OnThisNodeOnly(tmp_path / "out")
    with pytest.raises(UsageError, match=r"cannot see .*out\. .* that the workers share"):
        Workers(scheduler=pair.address).map(lambda name: folder / name, ["a"], "")


def test_the_files_equal_the_local_ones_though_a_worker_is_killed(
    pair, cli, data, tmp_path, monkeypatch
):
    from bidsnet.cli import console

    monkeypatch.chdir(tmp_path)  # the workers are elsewhere, and the paths relative
    cli("data", "local", *GROUP)
    show, killed = console.progress, []

    def killing(results, total, label):
        for result in show(results, total, label):
            yield result
            if label == "Folds" and not killed:
                killed.append(pair.workers.pop())
                pair.kill(*killed)

    monkeypatch.setattr(console, "progress", killing)
    cli("data", "remote", *GROUP, "--scheduler", pair.address)
    assert killed and files_of(Path("remote")) == files_of(Path("local"))
    pair.workers += pair.add_workers()


def test_a_map_outlives_all_its_workers_but_not_its_scheduler(empty, tmp_path):
    array = np.arange(200_000.0)
    first = empty.add_workers()

    def work(number):
        while number and not (tmp_path / "go").exists():
            time.sleep(0.01)
        return array[number]

    class Replacing(logging.Handler):
        def emit(self, record):
            assert "Waiting for a Dask worker" in record.getMessage()
            (tmp_path / "go").touch()
            empty.add_workers()

    def killing(victim, results, *_):
        yield next(results)
        victim.kill()
        yield from results

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cluster.logger, "handlers", [Replacing()])
        workers = Workers(None, partial(killing, *first), empty.address)
        assert workers.map(work, range(5), "") == [0, 1, 2, 3, 4]
    (tmp_path / "go").unlink()
    with pytest.raises(BidsnetError, match=r"scheduler at .* went away"):
        Workers(None, partial(killing, empty.scheduler), empty.address).map(work, range(5), "")


def test_unlike_workers_are_refused_before_any_work(empty, cli, data, out, tmp_path, monkeypatch):
    arguments = data, out, "participant", "--scheduler", empty.address
    early = Workers(scheduler=empty.address)
    (tmp_path / "old/bidsnet").mkdir(parents=True)
    (tmp_path / "old/bidsnet/__init__.py").touch()
    old = empty.add_workers(PYTHONPATH=str(tmp_path / "old"))
    assert re.search("worker .* cannot load this bidsnet", cli(*arguments, code=64))
    empty.kill(*old)

    empty.add_workers(threads=2)
    own = software.installed()
    newer = software.Software(own.required | {"bidsnet": "99", "bidsnet-extra": "1"}, {})
    with monkeypatch.context() as patch:
        patch.setattr(cluster, "installed", lambda: newer)
        assert "instead of 99 and no bidsnet-extra" in cli(*arguments, code=64)
        assert not out.exists()
        with pytest.raises(UsageError, match="no bidsnet-extra"):  # it joined after the check
            early.map(abs, [1], "")
        patch.setattr(cluster, "installed", lambda: software.Software(own.required, {"numpy": "1"}))
        said = cli(*arguments)
        assert "instead of 1, so its results may differ" in said and "--nthreads 1" in said

    def alone(_):
        start = time.monotonic()
        time.sleep(0.05)
        return start, time.monotonic()

    spans = sorted(early.map(alone, range(6), ""))
    assert all(before[1] <= after[0] for before, after in pairwise(spans))


def test_an_unreachable_scheduler_is_named_before_any_work(cli, data, out, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
    for level in (["participant"], GROUP):
        said = cli(data, out, *level, "--scheduler", address, code=64)
        assert f"No Dask scheduler answers at {address}" in said and "Traceback" not in said
    for mistake in ("", "tcp://127.0.0.1:port", address.replace("tcp", "http")):
        assert "tcp://HOST:8786" in cli(data, out, *GROUP, f"--scheduler={mistake}", code=64)
    assert not out.exists()


def test_a_missing_extra_is_named(cli, data, out, monkeypatch):
    monkeypatch.delitem(sys.modules, "bidsnet.parallel.cluster")
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "'.[dask]'" in cli(data, out, *GROUP, "--scheduler=unused", code=64)
