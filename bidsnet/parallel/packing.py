"""Pickling a map's function and items so that whatever they have in common is pickled once."""

import io
import pickle
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np

_LARGE_BYTES = 2**20
_NOT_WORTH_SHARING = frozenset({type(None), bool, int, float, str})


@dataclass(frozen=True)
class Packed:
    """A map's function and items, pickled for the workers."""

    common: bytes
    """The function, and every object that is reached from two items, or from it and an item."""
    arrays: list[memoryview]
    """The memory of the large arrays in `common`, which is not copied."""
    items: list[bytes]
    """Each item, with references to the objects in `common`."""
    paths: list[Path]
    """The paths in `common`, such as the input and output folders."""


def pack(function: Callable[[Any], Any], items: Sequence[Any]) -> Packed:
    """Pickle a function and its items, with whatever they have in common pickled once."""
    shared = {_identity(function): function} | _find_shared([function, *items])
    positions = {identity: position for position, identity in enumerate(shared)}
    arrays: list[memoryview] = []
    paths: list[Path] = []

    def stays_inside(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes < _LARGE_BYTES:
            return True
        arrays.append(buffer.raw())
        return False

    def note_path(value: Any) -> None:
        if isinstance(value, Path):
            paths.append(value)

    common = _dumps(list(shared.values()), note_path, stays_inside)
    pickled = [_dumps(item, lambda value: positions.get(_identity(value))) for item in items]
    return Packed(common, arrays, pickled, list(dict.fromkeys(paths)))


class Unpacked:
    """The common part of a map, in a worker. Its large arrays are read-only."""

    def __init__(self, common: Any, arrays: Sequence[Any]) -> None:
        buffers = [memoryview(array).toreadonly() for array in arrays]
        self._shared = pickle.loads(common, buffers=buffers)

    def apply(self, item: bytes) -> Any:
        """Return the function's result for one of the pickled items."""
        function = self._shared[0]
        return function(_Unpickler(item, self._shared).load())


def _find_shared(roots: Sequence[Any]) -> dict[Hashable, Any]:
    """Find the outermost objects that pickling meets under more than one root."""
    # Holding each object keeps a later one from taking its address.
    first_met: dict[Hashable, tuple[int, Any]] = {}
    shared: dict[Hashable, Any] = {}

    def visit(root_number: int, value: Any) -> int | None:
        if type(value) in _NOT_WORTH_SHARING:
            return None
        identity = _identity(value)
        if first_met.setdefault(identity, (root_number, value))[0] == root_number:
            return None
        shared.setdefault(identity, value)
        return 0  # any reference will do, to spare its inside a second visit

    for root_number, root in enumerate(roots):
        _dumps(root, partial(visit, root_number), lambda _: False)
    return shared


def _identity(value: Any) -> Hashable:
    """Return a key that is equal only for one and the same object.

    Equal views of one large array are one object, though each item may have made its own.
    """
    if type(value) is np.ndarray and value.nbytes >= _LARGE_BYTES:
        return value.ctypes.data, value.shape, value.strides, value.dtype
    return id(value)


def _dumps(
    value: Any,
    reference_to: Callable[[Any], int | None],
    stays_inside: Callable[[pickle.PickleBuffer], bool] | None = None,
) -> bytes:
    """Pickle a value.

    An object for which `reference_to` gives a number is written as that number. A buffer for which
    `stays_inside` is false is left out.
    """
    file = io.BytesIO()
    _Pickler(file, reference_to, stays_inside).dump(value)
    return file.getvalue()


class _Pickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO, reference_to: Callable[[Any], Any], keep: Any) -> None:
        self._reference_to = reference_to
        super().__init__(file, protocol=5, buffer_callback=keep)

    def persistent_id(self, value: Any) -> int | None:
        """Return the number to write in place of `value`, or None to pickle it."""
        return self._reference_to(value)


class _Unpickler(pickle.Unpickler):
    def __init__(self, pickled: bytes, shared: Sequence[Any]) -> None:
        self._shared = shared
        super().__init__(io.BytesIO(pickled))

    def persistent_load(self, position: int) -> Any:
        """Return the shared object that a number stands for."""
        return self._shared[position]
