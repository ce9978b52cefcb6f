"""A map over this machine's cores. The workers share one copy of the large arrays."""

import mmap
import os
import pickle
import shutil
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from multiprocessing import resource_tracker
from pathlib import Path
from typing import Any

import joblib
import psutil

from bidsnet.parallel import forks, tasks
from bidsnet.parallel.packing import Packed, Unpacked, pack
from bidsnet.util.compat import start_loky_tracker, stop_loky_leak_checks
from bidsnet.util.garbage import collect_seldom
from bidsnet.util.storage import writing

_ALIGNMENT = 64
_FORKS: list[forks.Forks] = []
"""The one pool of forked workers, once it has been started."""


def start(count: int) -> None:
    """Fork the workers, if that is safe. It is not once a progress bar has started its thread."""
    if not _FORKS and forks.can_fork():
        with _hold_interrupts():
            _FORKS.append(forks.Forks(count, _end_with))


def results(function: Callable[[Any], Any], items: Sequence[Any], count: int) -> Iterator[Any]:
    """Run `function` on each item in `count` processes, and yield the results in order."""
    packed = pack(function, items)
    prefix = _folder_prefix(os.getpid())
    with tempfile.TemporaryDirectory(prefix=prefix, ignore_cleanup_errors=True) as folder:
        run = partial(_run, _CommonFile.write(Path(folder, "common"), packed), str(Path.cwd()))
        try:
            if _FORKS and _FORKS[0].is_open and _FORKS[0].count == count:
                yield from _FORKS[0].results(run, packed.items)
            else:
                yield from _in_fresh_workers(run, packed.items, count)
        except BrokenProcessPool as error:
            raise tasks.WorkerError(
                "A worker process died, most often for lack of memory. Run the same command with "
                "a lower --n-cpus to carry on."
            ) from error


def _in_fresh_workers(run: Callable[[bytes], Any], items: list[bytes], count: int) -> Iterator[Any]:
    if hasattr(signal, "pthread_sigmask"):
        # Starting either of these would let Ctrl-C through again.
        resource_tracker.ensure_running()
        start_loky_tracker()
    with joblib.parallel_config(
        "loky", inner_max_num_threads=1, initializer=_start_worker, initargs=(os.getpid(),)
    ):
        parallel = joblib.Parallel(count, return_as="generator", max_nbytes=None)
        with _hold_interrupts():
            running = parallel(joblib.delayed(run)(item) for item in items)
        yield from running


@contextmanager
def _hold_interrupts() -> Iterator[None]:
    """Hold back Ctrl-C within the block.

    Workers that start here never see it. This process answers it by ending them.
    """
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    earlier = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, earlier)


@dataclass(frozen=True)
class _CommonFile:
    """A file with what the tasks share: the pickle, then each large array, at byte `spans`."""

    path: Path
    spans: tuple[tuple[int, int], ...]

    @classmethod
    def write(cls, path: Path, packed: Packed) -> "_CommonFile":
        """Write the common part of a map, with each piece aligned for the workers to map."""
        spans = []
        with writing(path), path.open("wb") as file:
            for part in (memoryview(packed.common), *packed.arrays):
                file.write(bytes(-file.tell() % _ALIGNMENT))
                spans.append((file.tell(), file.tell() + len(part)))
                file.write(part)
        return cls(path, tuple(spans))


@lru_cache(maxsize=1)
def _load_common(common: _CommonFile) -> Unpacked:
    with common.path.open("rb") as file:
        content = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    pickled, *arrays = (content[start:stop] for start, stop in common.spans)
    return Unpacked(pickled, arrays)


def _run(common: _CommonFile, folder: str, item: bytes) -> Any:
    with tasks.running_in(folder):
        try:
            return _load_common(common).apply(item)
        except Exception as error:
            if _can_travel(error):
                raise
            raise RuntimeError(f"{type(error).__name__}: {error}") from error


def _can_travel(error: Exception) -> bool:
    """Whether the main process can rebuild an error. If not, it takes the worker for dead."""
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:  # pickling runs the error's code, which may raise anything
        return False
    return True


def _folder_prefix(client: int) -> str:
    return f"bidsnet-map-{client}-"


def _start_worker(parent: int) -> None:
    stop_loky_leak_checks()
    collect_seldom()
    _end_with(parent)


def _end_with(parent: int) -> None:
    """Make this worker end when its parent is killed, instead of writing on unseen."""

    def watch() -> None:
        while os.getppid() == parent and psutil.pid_exists(parent):  # Windows keeps the old id
            time.sleep(0.2)
        try:
            for folder in Path(tempfile.gettempdir()).glob(f"{_folder_prefix(parent)}*"):
                shutil.rmtree(folder, ignore_errors=True)
        finally:
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
