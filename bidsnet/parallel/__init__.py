"""The one parallel map. Each task has one thread, so results do not depend on where it runs."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import joblib

from bidsnet.errors import UsageError
from bidsnet.numerics.threads import one_thread
from bidsnet.parallel import processes, tasks

if TYPE_CHECKING:
    from bidsnet.parallel.cluster import Cluster

Item = TypeVar("Item")
Result = TypeVar("Result")
Progress = Callable[[Iterator[Any], int, str], Iterable[Any]]
"""Passes results through while it shows them arrive; takes them, their number and a label."""


@dataclass(frozen=True)
class Workers:
    """This machine's cores or, given a scheduler's address, the workers of a Dask cluster."""

    n_cpus: int | None = None
    progress: Progress | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if cluster := self._cluster:  # now, rather than after work that the error would waste
            cluster.check()

    @property
    def count(self) -> int:
        """How many tasks run at once. A cluster that has no worker yet counts as this machine."""
        if tasks.is_running():  # the other cores have tasks of their own
            return 1
        if (cluster := self._cluster) and (size := cluster.size):
            return size
        available = joblib.cpu_count()
        return min(self.n_cpus or available, available)

    def map(
        self, function: Callable[[Item], Result], items: Sequence[Item], label: str
    ) -> list[Result]:
        """Return `function` of each item, in order. `label` names the work in the progress bar.

        The function must not change what the items have in common.
        """
        if not items:
            return []
        if self.scheduler is None and self.count > 1 and len(items) > 1:
            processes.start(self.count)
        with closing(self._run(function, items)) as results:
            return list(self.progress(results, len(items), label) if self.progress else results)

    def _run(self, function: Callable[[Item], Result], items: Sequence[Item]) -> Generator[Result]:
        if cluster := self._cluster:
            yield from cluster.results(function, items)
        elif self.count > 1 and len(items) > 1:
            yield from processes.results(function, items, self.count)
        else:
            with one_thread():
                yield from map(function, items)

    @property
    def _cluster(self) -> "Cluster | None":
        if self.scheduler is None or tasks.is_running():
            return None
        try:
            from bidsnet.parallel.cluster import connect
        except ImportError as error:
            raise UsageError(
                f"--scheduler needs Dask ({error}). Install bidsnet with its dask extra: "
                "pip install '.[dask]' in a clone."
            ) from None
        return connect(self.scheduler)
