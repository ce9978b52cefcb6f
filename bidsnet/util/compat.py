"""Loading the kernels that an image's build compiled, on another CPU and without writing.

numba reads a cache only where it can write, and only for the very CPU that it runs on. These
classes lift both limits through its internals, so only images use them, whose numba is pinned.
The code is read from beside the sources, so whoever could change it could change those too.
"""

import platform
from functools import cache
from typing import Any, ClassVar

from llvmlite.binding import get_host_cpu_features
from numba.core import caching

# x86-64-v3 is Haswell and later. An older level would lose the fused multiply-add.
PORTABLE_CPU = "x86-64-v3" if platform.machine() == "x86_64" else "generic"
_NEEDED_FEATURES = {
    "x86-64-v3": ("avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave"),
    "generic": (),
}


def prefer_precompiled(dispatcher: Any) -> None:
    """What the build did not compile is compiled for this CPU, and cached as usual."""
    if runs_portable_code():
        dispatcher._cache = _Layered(_PortableCache(dispatcher.py_func), dispatcher._cache)


@cache
def runs_portable_code() -> bool:
    try:
        return all(get_host_cpu_features().get(name) for name in _NEEDED_FEATURES[PORTABLE_CPU])
    except RuntimeError:  # LLVM does not know this CPU
        return False


class _BesideTheSource(caching.InTreeCacheLocator):
    def ensure_cache_path(self) -> None:
        """It is only read, so it need not be writable."""


class _PortableFiles(caching.CompileResultCacheImpl):
    _locator_classes: ClassVar = [_BesideTheSource]


class _PortableCache(caching.FunctionCache):
    _impl_class = _PortableFiles

    def _index_key(self, signature: Any, codegen: Any) -> tuple[Any, ...]:
        _, (system, *_), source = super()._index_key(signature, codegen)
        return signature, (system, PORTABLE_CPU, ""), source


class _Layered:
    def __init__(self, precompiled: _PortableCache, own: Any) -> None:
        self._precompiled = precompiled
        self._own = own

    def load_overload(self, signature: Any, context: Any) -> Any:
        found = self._precompiled.load_overload(signature, context)
        return self._own.load_overload(signature, context) if found is None else found

    def __getattr__(self, name: str) -> Any:
        return getattr(self._own, name)
