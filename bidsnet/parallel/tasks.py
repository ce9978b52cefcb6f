"""The conditions under which a task runs, which are the same in every kind of worker."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager, suppress
from contextvars import ContextVar
from functools import lru_cache

from threadpoolctl import ThreadpoolController

from bidsnet.errors import BidsnetError

_ONE_AT_A_TIME = threading.Lock()
_IS_RUNNING = ContextVar("is_running", default=False)


class WorkerError(BidsnetError):
    """The workers were lost, through no fault of the input."""


def is_running() -> bool:
    """Whether the caller is itself a task in a worker."""
    return _IS_RUNNING.get()


@contextmanager
def one_thread() -> Iterator[None]:
    """Hold BLAS and OpenMP to one thread within the block."""
    import scipy.linalg  # noqa: F401  # only a BLAS that is loaded can be limited

    with _thread_pools(len(sys.modules)).limit(limits=1):
        yield


@lru_cache(maxsize=1)
def _thread_pools(n_modules: int) -> ThreadpoolController:
    """Find the libraries' thread pools, anew only when the number of modules has changed.

    Finding them takes as long as a short task, and only an import can bring another.
    """
    return ThreadpoolController()


@contextmanager
def running_in(folder: str) -> Iterator[None]:
    """Run a task from the client's folder, where its relative paths start.

    That folder, torch's seed and the warning filters belong to the whole process, so the
    threads of one worker take turns.
    """
    with _ONE_AT_A_TIME, ExitStack() as stack:
        token = _IS_RUNNING.set(True)
        stack.callback(_IS_RUNNING.reset, token)
        with suppress(OSError):  # absolute paths do without it
            if os.path.realpath(".") != folder:
                stack.enter_context(chdir(folder))
        yield
