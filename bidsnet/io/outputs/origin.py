"""Which dataset an output folder belongs to, by the content of its scans.

Names and paths do not tell: every fMRIPrep output has the same name, and in a container every
dataset has the same path. So each participant's folder holds the fingerprint of one of their scans.
"""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bidsnet.io.readers.contract import Scan
from bidsnet.util.storage import read_written_json, write_json

_RECORD = ".source.json"
_MOST_COMPARED = 21
_BYTES_READ = 2**18


class Comparison(NamedTuple):
    """Of a sample of the scans that an output folder was made from: how many a dataset has."""

    same: int
    changed: int
    """Or gone, though that participant is still there."""
    absent: int
    named: int
    """Known only by its name, which is all that a release before 0.3 recorded."""


def record_origin(root: Path, source_root: Path, scans: Iterable[Scan]) -> None:
    """Note one scan of each participant, unless the one on record is still the same."""
    for participant, scan in {scan.participant: scan for scan in scans}.items():
        path = root / participant / _RECORD
        if _compare(read_written_json(path), source_root) != "same":
            name = scan.path.relative_to(source_root).as_posix()
            record = {"File": name, "Fingerprint": content_fingerprint(scan.path)}
            write_json(path, {"FormatVersion": 1, **record})


def compare_origin(root: Path, source_root: Path) -> Comparison:
    """All counts are 0 for a new folder."""
    folders = sorted(root.glob("sub-*"))
    chosen = np.linspace(0, len(folders) - 1, min(len(folders), _MOST_COMPARED)).astype(int)
    found = [_compare(_record_in(folders[i]), source_root) for i in chosen]
    return Comparison(*map(found.count, Comparison._fields))


def _record_in(folder: Path) -> object:
    if record := read_written_json(folder / _RECORD):
        return record
    sidecar = read_written_json(min(folder.rglob("*_timeseries.json"), default=folder))
    sources = sidecar.get("Sources") if isinstance(sidecar, dict) else None
    return {"File": sources[0].removeprefix("bids:source:")} if sources else None


def _compare(record: object, source_root: Path) -> str | None:
    if not isinstance(record, dict):
        return None
    path = source_root / str(record.get("File"))
    if not path.is_file():
        participant = Path(str(record.get("File"))).parts[0]
        return "changed" if (source_root / participant).is_dir() else "absent"
    if "Fingerprint" not in record:
        return "named"
    return "same" if content_fingerprint(path) == record.get("Fingerprint") else "changed"


def content_fingerprint(path: Path) -> str:
    """From the middle, since images start with their header and with empty background."""
    size = path.stat().st_size
    with path.open("rb") as file:
        file.seek(max(size - _BYTES_READ, 0) // 2)
        return f"{size}-{hashlib.sha256(file.read(_BYTES_READ)).hexdigest()[:32]}"
