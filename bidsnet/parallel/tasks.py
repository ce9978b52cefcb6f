"""The conditions under which a task runs, which are the same in every kind of worker."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager, suppress
from contextvars import ContextVar

from bidsnet.errors import BidsnetError

_ONE_AT_A_TIME = threading.Lock()
_IS_RUNNING = ContextVar("is_running", default=False)


class WorkerError(BidsnetError):
    """The workers were lost, through no fault of the input."""


def is_running() -> bool:
    """Whether the caller is itself a task in a worker."""
    return _IS_RUNNING.get()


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
