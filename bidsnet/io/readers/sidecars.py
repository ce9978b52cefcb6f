"""A scan's metadata, by BIDS's inheritance principle."""

import math
import os
from collections.abc import Collection
from functools import lru_cache
from pathlib import Path
from typing import Any

from bidsnet.io.formats.entities import GRID_KEYS, name_parts
from bidsnet.io.formats.files import read_json
from bidsnet.io.readers.contract import Scan


def metadata_of(scan: Scan) -> dict[str, Any]:
    return _inherited(scan, scan.roots[0], _suffix(scan.path.name))


def repetition_time(scan: Scan) -> float | None:
    """In seconds, from sidecars alone: image headers often hold a default in its place.

    The scan's own come first, then those of the image that it was made from, then the raw one's.
    """
    own = metadata_of(scan)
    if interval := number(own.get("RepetitionTime")):
        return interval
    if rate := number(own.get("SamplingFrequency")):
        return rate if scan.tool == "halfpipe" else 1 / rate  # HALFpipe writes seconds there
    images = (_inherited(scan, root, "bold", ("desc", *GRID_KEYS)) for root in scan.roots)
    return next(filter(None, (number(found.get("RepetitionTime")) for found in images)), None)


def number(value: Any) -> float | None:
    """None for anything but a finite number that is not negative. It may be written as text."""
    try:
        return float(value) if 0 <= float(value) < math.inf else None
    except (TypeError, ValueError):
        return None


def _inherited(
    scan: Scan, root: Path, suffix: str, ignoring: Collection[str] = ()
) -> dict[str, Any]:
    """A sidecar overrides those in folders above it, and those with fewer entities."""
    steps = scan.path.parent.relative_to(scan.roots[0]).parts
    merged: dict[str, Any] = {}
    for depth in range(len(steps) + 1):
        folder = root.joinpath(*steps[:depth])
        for name in _sidecars_in(folder, is_large=depth == 0):
            parts = {k: v for k, v in name_parts(name).items() if k not in ignoring}
            if _suffix(name) == suffix and parts.items() <= scan.parts.items():
                path = folder / name
                # A raw dataset's files need not have been fetched.
                merged |= read_json(path) if root == scan.roots[0] or path.exists() else {}
    return merged


def _suffix(name: str) -> str:
    return name.rpartition("_")[2].partition(".")[0]


def _sidecars_in(folder: Path, is_large: bool) -> tuple[str, ...]:
    """A dataset's top folder is listed once, not once for each of its thousands of subjects."""
    try:
        return _listed_at(folder, folder.stat().st_ctime_ns) if is_large else _listed(folder)
    except FileNotFoundError:
        return ()


@lru_cache(maxsize=8)
def _listed_at(folder: Path, _changed: int) -> tuple[str, ...]:
    return _listed(folder)


def _listed(folder: Path) -> tuple[str, ...]:
    with os.scandir(folder) as entries:
        names = [e.name for e in entries if e.name.endswith(".json") and e.name[0] != "."]
    return tuple(sorted(names, key=lambda name: (name.count("_"), name)))
