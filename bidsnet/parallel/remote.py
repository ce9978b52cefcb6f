"""The part of a map that runs in a Dask worker."""

import socket
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np

from bidsnet.errors import UsageError
from bidsnet.numerics.threads import one_thread
from bidsnet.parallel import software, tasks
from bidsnet.parallel.packing import Unpacked

SAME_SOFTWARE = "Start the scheduler and the workers from the same environment or image as bidsnet."


class Common:
    """What the tasks of a map share, apart from the large arrays. A worker unpacks it once."""

    def __init__(
        self, pickled: bytes, required: software.Versions, working_folder: str, folders: list[Path]
    ) -> None:
        self.pickled = pickled
        self.required = required
        self.working_folder = working_folder
        self.folders = folders
        self._unpacked: Unpacked | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Common, (self.pickled, self.required, self.working_folder, self.folders)

    def unpacked(self, arrays: Sequence[np.ndarray]) -> Unpacked:
        """Return the common part, ready to run. The first call checks this worker and unpacks."""
        if self._unpacked is None:
            self._check()
            self._unpacked = Unpacked(self.pickled, [_align(array) for array in arrays])
        return self._unpacked

    def _check(self) -> None:
        """Refuse a worker that has other software, or cannot see the folders.

        The client checks the software too, but a worker may join after that.
        """
        worker = f"The Dask worker on {socket.gethostname()}"
        if differences := software.differences(self.required, software.installed().required):
            raise UsageError(f"{worker} has {differences}. {SAME_SOFTWARE}")
        for folder in self.folders:
            if not folder.is_dir():
                raise UsageError(
                    f"{worker} cannot see {Path(self.working_folder, folder)}. Keep the input, "
                    "the output and --work-dir on a file system that the workers share."
                )


def keep(value: Any) -> Any:
    """Return the value. As a task, this keeps it on the cluster for other tasks to use."""
    return value


def run(common: Common, arrays: Sequence[np.ndarray], item: bytes) -> bytes:
    """Run the task of one pickled item.

    The result is pickled here, so that it arrives as a local worker's would.
    """
    with tasks.running_in(common.working_folder):
        unpacked = common.unpacked(arrays)
        with one_thread():
            return cloudpickle.dumps(unpacked.apply(item))


def _align(array: np.ndarray) -> np.ndarray:
    """Copy an array if it is not aligned in memory.

    Dask leaves an array wherever it lay in a message, and unaligned ones take other code.
    """
    return array.copy() if array.ctypes.data % 16 else array
