"""Which dataset an output folder belongs to, by the content of its scans.

Names and paths do not tell: every fMRIPrep output has the same name, and in a container every
dataset has the same path. So each participant's folder holds the fingerprint of one of their scans.
A group run on stored series makes no such folders, and keeps a sample of fingerprints at the top.
"""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bidsnet.io.readers.contract import Scan
from bidsnet.util.storage import read_written_json, write_json

Source = Mapping[str, str]
"""An entry of `SourceDatasets` in a dataset's description."""
_RECORD = ".source.json"
_MOST_COMPARED = 21
_FEWEST_TO_JUDGE = 3
_BYTES_READ = 2**18


class Comparison(NamedTuple):
    """How a dataset compares with a sample of the scans that an output folder was made from."""

    same: int
    """The number of scans whose content is the same."""
    changed: int
    """Those with other content, or that are gone though their participant is still there."""
    absent: int
    """Those whose participant is gone."""
    named: int
    """Those that are there, and known only by name: a release before 0.3 recorded no more."""


def record_origin(root: Path, source_root: Path, scans: Iterable[Scan]) -> None:
    """Note one scan of each participant, unless the one on record is still the same."""
    for participant, scan in {scan.participant: scan for scan in scans}.items():
        path = root / participant / _RECORD
        if _compare_record(read_written_json(path), source_root) != "same":
            write_json(path, {"FormatVersion": 1, **_make_record(scan, source_root)})


def record_sample(root: Path, source_root: Path, scans: Iterable[Scan]) -> None:
    """Note a scan of evenly spaced participants in one file, and make no folder for anyone."""
    scan_of = {scan.participant: scan for scan in scans}
    if not scan_of:
        return
    # A run on a few people must not make the folder forget the others.
    earlier = {name: record for name, record in _read_sample(root).items() if name not in scan_of}
    sample = {
        name: _make_record(scan_of[name], source_root) if name in scan_of else earlier[name]
        for name in _evenly_spaced({*scan_of, *earlier})
    }
    write_json(root / _RECORD, {"FormatVersion": 1, "Participants": sample})
    # Those who have a folder are judged by the record in it, which has to keep up too.
    compared = [name for name in _choose_compared(root) if (root / name / _RECORD).exists()]
    record_origin(root, source_root, [scan_of[name] for name in compared if name in scan_of])


def find_source_conflict(
    root: Path, source_root: Path, recorded: Source, current: Source, is_partial: bool
) -> str | None:
    """Say why an output folder seems to be another dataset's, or return None if nothing does.

    Parameters
    ----------
    root, source_root : Path
        The output folder, and the dataset that is being run now.
    recorded, current : mapping
        The `URL` and any `Name` of the dataset that the folder was made from, and of this one.
    is_partial : bool
        Whether this job may have been given a copy of only its own participants.
    """
    scans = _compare_sample(root, source_root)
    old_name, new_name = recorded.get("Name"), current.get("Name")
    is_renamed = bool(old_name and new_name) and old_name != new_name
    # Another name in another place is another dataset, unless a scan's content says otherwise.
    if is_renamed and recorded.get("URL") != current["URL"] and not scans.same:
        return f"it is named {old_name!r}, and this one {new_name!r}"

    # Otherwise the scans vote. A partial copy is expected to lack the other participants.
    n_same = scans.same + scans.named
    n_different = scans.changed
    if is_renamed or not is_partial:
        n_different += scans.absent
    if n_same >= n_different:
        return None

    # A first try on a scan or two is often made again, and has no results to lose.
    has_results = (root / "group").exists() or (root / "predictions.tsv").exists()
    if sum(scans) < _FEWEST_TO_JUDGE and recorded == current and not has_results:
        return None
    return f"{n_same} of the {sum(scans)} scans that were compared are the same here"


def _compare_sample(root: Path, source_root: Path) -> Comparison:
    """Compare the records of evenly spaced participants. All counts are 0 for a new folder."""
    sample = _read_sample(root)
    records = [_read_record(root / name) or sample.get(name) for name in _choose_compared(root)]
    outcomes = [_compare_record(record, source_root) for record in records]
    return Comparison(*map(outcomes.count, Comparison._fields))


def _choose_compared(root: Path) -> list[str]:
    return _evenly_spaced({*(folder.name for folder in root.glob("sub-*")), *_read_sample(root)})


def _evenly_spaced(participants: Iterable[str]) -> list[str]:
    names = sorted(participants)
    chosen = np.linspace(0, len(names) - 1, min(len(names), _MOST_COMPARED)).astype(int)
    return [names[i] for i in chosen]


def _make_record(scan: Scan, source_root: Path) -> dict[str, str]:
    name = scan.path.relative_to(source_root).as_posix()
    return {"File": name, "Fingerprint": content_fingerprint(scan.path)}


def _read_sample(root: Path) -> dict[str, object]:
    """Read the records that `record_sample` wrote, by participant."""
    content = read_written_json(root / _RECORD)
    sample = content.get("Participants") if isinstance(content, dict) else None
    return sample if isinstance(sample, dict) else {}


def _read_record(folder: Path) -> object:
    """Read a participant's record. Without one, take a scan's name from a table's sidecar."""
    if record := read_written_json(folder / _RECORD):
        return record
    sidecar = read_written_json(min(folder.rglob("*_timeseries.json"), default=folder))
    sources = sidecar.get("Sources") if isinstance(sidecar, dict) else None
    return {"File": sources[0].removeprefix("bids:source:")} if sources else None


def _compare_record(record: object, source_root: Path) -> str | None:
    """Name the field of `Comparison` that a record counts in; None if there is no record."""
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
    """Identify a file by its size and a hash of some of its bytes.

    These are from the middle, since images start with their header and with empty background.
    """
    size = path.stat().st_size
    with path.open("rb") as file:
        file.seek(max(size - _BYTES_READ, 0) // 2)
        return f"{size}-{hashlib.sha256(file.read(_BYTES_READ)).hexdigest()[:32]}"
