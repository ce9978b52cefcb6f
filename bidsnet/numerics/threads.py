"""Holding the numerical libraries to one thread."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

from threadpoolctl import ThreadpoolController


@contextmanager
def one_thread() -> Iterator[None]:
    """Hold BLAS and OpenMP to one thread, within a block or a decorated function.

    NumPy and SciPy each bring a BLAS. On one scan's matrices their threads wait for each other, and
    take ten times as long as one.
    """
    import scipy.linalg  # noqa: F401  # only a BLAS that is loaded can be limited

    with _thread_pools(len(sys.modules)).limit(limits=1):
        yield


@lru_cache(maxsize=1)
def _thread_pools(n_modules: int) -> ThreadpoolController:
    """Find the libraries' thread pools, anew only when the number of modules has changed.

    Finding them takes as long as a short task, and only an import can bring another.
    """
    return ThreadpoolController()
