"""A map over the workers of a Dask cluster, which share the client's file system."""

import atexit
import hashlib
import logging
import pickle
import secrets
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
from distributed import Client, Future, KilledWorker
from distributed.comm import get_address_host_port
from distributed.versions import VersionMismatchWarning

from bidsnet.errors import UsageError
from bidsnet.parallel import remote, software
from bidsnet.parallel.packing import pack
from bidsnet.parallel.software import installed
from bidsnet.parallel.tasks import WorkerError

logger = logging.getLogger(__name__)
CONNECT_SECONDS = 5.0
_SECONDS_BETWEEN_LOOKS = 2
_MOST_RESULTS_AT_ONCE = 256
_CONNECTED: dict[str, "Cluster"] = {}


def connect(address: str) -> "Cluster":
    """Return the cluster at a scheduler's address.

    One connection serves every map of this process, for as long as the scheduler lives.
    """
    if address in _CONNECTED and not _CONNECTED[address].is_connected:
        _CONNECTED.pop(address).close()
    if address not in _CONNECTED:
        _CONNECTED[address] = Cluster(address)
    return _CONNECTED[address]


class Cluster:
    """A connection to a Dask scheduler, and through it to the workers."""

    def __init__(self, address: str) -> None:
        self._address = address
        self._arrays: Future | None = None
        try:
            get_address_host_port(address)  # given an empty one, Dask starts a cluster of its own
            with warnings.catch_warnings(action="ignore", category=VersionMismatchWarning):
                # A client keeps its timeout, and a busy scheduler needs Dask's longer one.
                Client(address, timeout=CONNECT_SECONDS, set_as_default=False).close()
                self._client = Client(address, set_as_default=False)
        except OSError:
            raise UsageError(
                f"No Dask scheduler answers at {address}. Check the address that `dask scheduler` "
                "printed, or leave out --scheduler to run on this machine."
            ) from None
        except (ValueError, TypeError, RuntimeError) as error:
            raise UsageError(
                f"--scheduler cannot be {address!r} ({error}). Give an address such as "
                "tcp://HOST:8786."
            ) from None
        atexit.register(self.close)

    def close(self) -> None:
        """Close the connection quietly. Dask logs a traceback if it is trying to reconnect."""
        dask_logger = logging.getLogger("distributed.client")
        was_disabled = dask_logger.disabled
        dask_logger.disabled = True
        try:
            self._client.close()
        finally:
            dask_logger.disabled = was_disabled

    @property
    def is_connected(self) -> bool:
        """Whether the connection to the scheduler is still up."""
        return self._client.status == "running"

    @property
    def size(self) -> int:
        """How many workers the cluster has now."""
        return len(self._threads())

    def check(self) -> None:
        """Refuse a cluster that would fail later, or give other results than this machine."""
        local = installed()
        try:
            answers = {"scheduler": self._client.run_on_scheduler(software.installed)}
            workers = self._client.run(software.installed, on_error="return")
            answers |= {f"worker {address}": answer for address, answer in workers.items()}
        except ImportError as error:
            answers = {"scheduler": error}
        notes = {}
        for name, other in answers.items():
            if isinstance(other, OSError):  # it has just left, and Dask does without it
                continue
            if isinstance(other, Exception):
                raise UsageError(
                    f"The Dask {name} cannot load this bidsnet ({other}). {remote.SAME_SOFTWARE}"
                )
            if name == "scheduler":  # it has to import a task, but does not run it
                continue
            if text := software.differences(local.required, other.required):
                raise UsageError(f"The Dask {name} has {text}. {remote.SAME_SOFTWARE}")
            if text := software.differences(local.libraries, other.libraries):
                notes[text] = name
        for text, name in notes.items():
            logger.warning("The Dask %s has %s, so its results may differ slightly.", name, text)
        if any(threads > 1 for threads in self._threads().values()):
            logger.warning(
                "A Dask worker runs one bidsnet task at a time, so its other threads stay idle. "
                "Start a worker for each core: dask worker --nworkers N --nthreads 1."
            )

    def results(self, function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
        """Run `function` on each item in the workers, and yield the results in order."""
        futures: list[Future] = []
        try:
            with self._explain_losses():
                self._submit(function, items, futures)
                done = 0
                while done < len(futures):
                    self._wait_for(futures[done])
                    following = futures[done + 1 : done + _MOST_RESULTS_AT_ONCE]
                    ready = [futures[done], *takewhile(Future.done, following)]
                    pickled = self._client.gather(ready)
                    for future in ready:
                        future.release()
                    done += len(ready)
                    yield from map(pickle.loads, pickled)
        finally:  # after an error or Ctrl-C, the tasks that have not started never do
            for future in futures:
                future.release()

    def _submit(
        self, function: Callable[[Any], Any], items: Sequence[Any], futures: list[Future]
    ) -> None:
        """Submit a task for each item.

        Each is added to `futures` at once, so that the caller can release it after an error.
        """
        packed = pack(function, items)
        name = secrets.token_hex(8)
        folders = [path for path in packed.paths if path.is_dir()]
        required = installed().required
        common = remote.Common(packed.common, required, str(Path.cwd()), folders)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            shared = self._send(common, f"common-{name}"), self._send_arrays(packed.arrays)
            # Dask spreads a map only past two tasks for each thread. It would leave the first
            # ones on the worker that holds the arrays, so they are dealt out here.
            dealt = 2 * list(self._threads())
            for position, item in enumerate(packed.items):
                options = {"key": (f"bidsnet-{name}", position), "priority": -position}
                if position < len(dealt):
                    options |= {"workers": [dealt[position]], "allow_other_workers": True}
                futures.append(self._client.submit(remote.run, *shared, item, **options))

    def _send_arrays(self, arrays: Sequence[memoryview]) -> Future | tuple[()]:
        """Send the large arrays, unless the cluster has them.

        They stay on the cluster until others come, since the next map often has the same.
        """
        if not arrays:
            return ()
        content = hashlib.sha256(b"".join(hashlib.sha256(array).digest() for array in arrays))
        key = f"arrays-{content.hexdigest()}"
        if not self._arrays or self._arrays.key != key or self._arrays.cancelled():
            self._arrays = self._send([np.frombuffer(array, np.uint8) for array in arrays], key)
        return self._arrays

    def _send(self, value: Any, key: str) -> Future:
        """Send a value as a task, which the scheduler can repeat.

        Scattered data would die with its workers.
        """
        return self._client.submit(remote.keep, value, key=key)

    def _wait_for(self, future: Future) -> None:
        has_workers = True
        while not future.done():
            with suppress(TimeoutError):
                future.exception(_SECONDS_BETWEEN_LOOKS)  # waits, and fetches no result
            if not future.done():
                had_workers, has_workers = has_workers, self.size > 0
                if had_workers and not has_workers:
                    logger.warning("Waiting for a Dask worker to join %s.", self._address)

    def _threads(self) -> dict[str, int]:
        """The number of threads of each worker, by its address."""
        try:
            return self._client.nthreads()
        except OSError as error:
            raise self._lost() from error

    @contextmanager
    def _explain_losses(self) -> Iterator[None]:
        try:
            yield
        except KilledWorker as error:
            raise WorkerError(
                "Several Dask workers died on the same task, most often for lack of memory. "
                "Give each worker more, and run the same command to carry on."
            ) from error
        except Exception as error:
            if isinstance(error, CancelledError) or not self.is_connected:
                raise self._lost() from error
            raise

    def _lost(self) -> WorkerError:
        return WorkerError(
            f"The Dask scheduler at {self._address} went away, or dropped the work. Start it "
            "again, and run the same command to carry on."
        )
