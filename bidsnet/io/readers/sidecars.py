"""A scan's metadata, by BIDS's inheritance principle."""

import math
import os
from collections.abc import Collection
from functools import lru_cache
from pathlib import Path
from typing import Any

from bidsnet.io.formats.entities import name_parts
from bidsnet.io.formats.files import read_json


def inherited_metadata(
    root: Path,
    relative: Path,
    name: str,
    ignoring: Collection[str] = (),
    may_be_absent: bool = False,
) -> dict[str, Any]:
    """Merge the sidecars that apply to a file with this BIDS `name`, at `relative` within `root`.

    A sidecar overrides those in folders above it, and those with fewer entities. The entities in
    `ignoring` do not count. `may_be_absent` allows for a raw dataset that has not been fetched.
    """
    folders, entities = relative.parent.parts, name_parts(name)
    metadata: dict[str, Any] = {}
    for depth in range(len(folders) + 1):
        folder = root.joinpath(*folders[:depth])
        for sidecar in _sidecars_in(folder, is_large=depth == 0):
            required = {k: v for k, v in name_parts(sidecar).items() if k not in ignoring}
            applies = _suffix(sidecar) == _suffix(name) and required.items() <= entities.items()
            if applies and (not may_be_absent or (folder / sidecar).exists()):
                metadata |= read_json(folder / sidecar)
    return metadata


def as_number(value: Any) -> float | None:
    """Return a finite number that is not negative, which may be written as text; or else None."""
    try:
        return float(value) if 0 <= float(value) < math.inf else None
    except (TypeError, ValueError):
        return None


def _suffix(name: str) -> str:
    return name.rpartition("_")[2].partition(".")[0]


def _sidecars_in(folder: Path, is_large: bool) -> tuple[str, ...]:
    """List a folder's sidecars. A top folder is listed once, not once for each of its people."""
    try:
        return _list_as_of(folder, folder.stat().st_ctime_ns) if is_large else _list(folder)
    except FileNotFoundError:
        return ()


@lru_cache(maxsize=8)
def _list_as_of(folder: Path, _changed: int) -> tuple[str, ...]:
    return _list(folder)


def _list(folder: Path) -> tuple[str, ...]:
    with os.scandir(folder) as entries:
        names = [e.name for e in entries if e.name.endswith(".json") and e.name[0] != "."]
    return tuple(sorted(names, key=lambda name: (name.count("_"), name)))
