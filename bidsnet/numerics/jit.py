"""Compilation of the hot loops, cached on disk wherever that is possible and safe."""

import os
import stat
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

from bidsnet.util.compat import prefer_precompiled

Function = TypeVar("Function", bound=Callable[..., Any])

# Fused multiply-adds only: reordering sums would let NaN checks and exact ties go wrong.
_OPTIONS = {"fastmath": {"contract"}, "error_model": "numpy", "nogil": True}

PRECOMPILED = Path(__file__).with_name("__pycache__") / "kernels-precompiled"
"""Exists where the installer left portable machine code beside the sources, as in the images."""


def kernel(function: Function) -> Function:
    """Compile `function` on its first call, and keep the machine code for later runs."""
    return _compile(function, _OPTIONS)


def unfused_kernel(function: Function) -> Function:
    """As `kernel`, but each product is rounded before it is added."""
    return _compile(function, _OPTIONS | {"fastmath": False})


def _compile(function: Function, options: dict[str, Any]) -> Function:
    try:
        compiled = numba.njit(cache=True, **options)(function)
    except RuntimeError:  # numba can write neither beside the package nor in the home folder
        folder = _private_temporary_folder()
        if folder:
            numba.config.CACHE_DIR = str(folder)
        compiled = numba.njit(cache=folder is not None, **options)(function)
    if PRECOMPILED.exists() and not numba.config.DISABLE_JIT:
        prefer_precompiled(compiled)
    return cast(Function, compiled)


def _private_temporary_folder() -> Path | None:
    """Make a folder that only this user can write to, since numba executes what it finds there."""
    if not hasattr(os, "getuid"):  # on Windows, the temporary folder is the user's own
        return Path(tempfile.gettempdir()) / "bidsnet-kernels"
    try:
        folder = Path(tempfile.gettempdir()) / f"bidsnet-kernels-{os.getuid()}"
        folder.mkdir(mode=0o700, exist_ok=True)
        status = folder.lstat()
    except OSError:
        return None
    is_private = status.st_uid == os.getuid() and status.st_mode == stat.S_IFDIR | 0o700
    return folder if is_private and os.access(folder, os.W_OK) else None
