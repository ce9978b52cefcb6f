"""The one parallel map. Each task has one thread, so results do not depend on `n_cpus`."""

import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import joblib
from threadpoolctl import threadpool_limits

Item = TypeVar("Item")
Result = TypeVar("Result")
Progress = Callable[[Iterator[Any], int, str], Iterable[Any]]
"""Passes results through while it shows them arrive; takes them, their number and a label."""


@dataclass(frozen=True)
class Workers:
    n_cpus: int | None = None
    progress: Progress | None = None
    scheduler: str | None = None

    @property
    def count(self) -> int:
        available = joblib.cpu_count()
        return min(self.n_cpus or available, available)

    def map(
        self, function: Callable[[Item], Result], items: Sequence[Item], label: str
    ) -> list[Result]:
        """`function` of each item, in order."""
        if not items:
            return []
        results = self._results(function, items)
        return list(self.progress(results, len(items), label) if self.progress else results)

    def _results(
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> Iterator[Result]:
        if self.count == 1 or len(items) == 1:
            import scipy.linalg  # noqa: F401  # only a BLAS that is loaded can be limited

            with threadpool_limits(1):
                yield from map(function, items)
            return
        with joblib.parallel_config(
            "loky", inner_max_num_threads=1, initializer=_end_with, initargs=(os.getpid(),)
        ):
            parallel = joblib.Parallel(self.count, return_as="generator")
            yield from parallel(joblib.delayed(function)(item) for item in items)


def _end_with(parent: int) -> None:
    """Make this worker end when its parent is killed, instead of writing on unseen."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
