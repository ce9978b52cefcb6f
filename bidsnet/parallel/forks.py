"""Workers that are copies of this process, and so start at once with all that it has imported.

A fresh worker spends seconds on imports. But a copy is safe only of a process that has one thread,
and has not touched a GPU. So only the command forks, on Linux, and once.
"""

import gc
import logging
import multiprocessing
import os
import pickle
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import cloudpickle
import psutil

from bidsnet.util.command_process import IS_THE_COMMAND

# Enough batches to even out the workers' loads, and few enough to cost nothing.
_BATCHES_PER_WORKER = 64


def can_fork() -> bool:
    """Whether it is safe to copy this process now."""
    if not IS_THE_COMMAND.get() or sys.platform != "linux":
        return False
    has_driver = "/libcuda.so" in Path("/proc/self/maps").read_text(errors="replace")
    return psutil.Process().num_threads() == 1 and not has_driver


class Forks:
    """A pool of forked workers."""

    def __init__(self, count: int, start_worker: Callable[[int], None]) -> None:
        """Fork now. Each worker first calls `start_worker` with this process's id."""
        self.count, self.is_open = count, True
        others = set(multiprocessing.active_children())
        context = multiprocessing.get_context("fork")
        self._pool = ProcessPoolExecutor(count, context, _start, (start_worker, os.getpid()))
        self._pool.submit(os.getpid)  # the first task starts every worker
        self._workers = set(multiprocessing.active_children()) - others

    def results(self, function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
        """Yield `function` of each item, in order. If that is cut short, the workers are ended."""
        size = max(len(items) // (self.count * _BATCHES_PER_WORKER), 1)
        try:
            batches = [
                self._pool.submit(_run_batch, function, items[start : start + size])
                for start in range(0, len(items), size)
            ]
            batches.reverse()
            while batches:  # each is let go as soon as it is read
                yield from pickle.loads(batches.pop().result())
        except BaseException:
            self.is_open = False
            for worker in self._workers:
                worker.kill()
            self._pool.shutdown()
            raise


def _start(start_worker: Callable[[int], None], parent: int) -> None:
    gc.freeze()  # a collection would write to, and so copy, the memory that is shared
    logging.disable(logging.INFO)  # as in a fresh worker
    start_worker(parent)


def _run_batch(function: Callable[[Any], Any], items: Sequence[Any]) -> bytes:
    return cloudpickle.dumps([function(item) for item in items])
