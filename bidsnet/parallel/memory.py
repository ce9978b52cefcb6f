"""An estimate of a run's memory, and as many workers as fit in it."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import psutil

from bidsnet.errors import UsageError
from bidsnet.parallel import Workers

logger = logging.getLogger(__name__)
MEGABYTE = 10**6
PROCESS_BYTES = 350 * MEGABYTE
"""Python with the numerical libraries."""
_WORTH_SAYING = 4000 * MEGABYTE


@dataclass(frozen=True)
class Need:
    """The memory that a run needs."""

    shared: float
    """Bytes that are held once, whatever the number of workers."""
    each: float
    """Bytes of each task that is running."""
    remedy: str
    """A sentence that tells the user how to need less."""

    def total(self, workers: int) -> float:
        """Return the bytes that the run needs with this many workers, their processes included."""
        processes = 1 + workers if workers > 1 else 1
        return PROCESS_BYTES * processes + self.shared + workers * self.each


def need_of_scans(n_regions: int) -> Need:
    """Estimate the memory of one scan's task: a streamed image, a hyper-network and its table."""
    return Need(0, 100 * MEGABYTE + 250 * n_regions**2, "Use an atlas with fewer regions.")


def within_memory(workers: Workers, need: Need, limit_mb: int | None) -> Workers:
    """Return as many of the workers as fit in memory. Refuse the run if even one does not.

    A cluster's workers have their own memory, so their number is left alone.
    """
    if workers.scheduler and not limit_mb:
        return workers
    if limit_mb:
        limit = limit_mb * MEGABYTE
        source = f"--mem-mb is {limit_mb}"
    else:
        limit = _machine_bytes()
        source = f"this machine or job has {limit / MEGABYTE:.0f} MB"
    most = 1 if workers.scheduler else workers.count
    count = next((n for n in range(most, 0, -1) if need.total(n) <= limit), 0)
    if not count:
        raise UsageError(
            f"This run needs about {need.total(1) / MEGABYTE:.0f} MB even in one process, and "
            f"{source}. {need.remedy} Or give a higher --mem-mb."
        )
    if limit_mb or count < most or need.total(count) > _WORTH_SAYING:
        fewer = f", on {count} of {most} cores since {source}" if count < most else ""
        logger.info("Memory: about %.0f MB%s.", need.total(count) / MEGABYTE, fewer)
    return replace(workers, n_cpus=count) if count < most else workers


def _machine_bytes() -> int:
    return min([psutil.virtual_memory().total, *control_group_limits(Path("/"))])


def control_group_limits(top: Path) -> Iterator[int]:
    """Yield the limits, in bytes, that Linux holds this process to.

    SLURM and containers set them. A job's limit is often on a group above the process's own. `top`
    is the file system's root.
    """
    lines = []
    with suppress(OSError):
        lines = (top / "proc/self/cgroup").read_text().splitlines()
    for line in lines:
        _, controllers, group = line.split(":", 2)
        if not controllers:  # version 2
            mount, name = top / "sys/fs/cgroup", "memory.max"
        elif "memory" in controllers.split(","):
            mount, name = top / "sys/fs/cgroup/memory", "memory.limit_in_bytes"
        else:
            continue
        innermost = Path(group.lstrip("/"))
        for folder in (innermost, *innermost.parents):
            with suppress(OSError, ValueError):  # "max" is no limit
                yield int((mount / folder / name).read_text())
