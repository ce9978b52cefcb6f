"""Which dataset an output folder belongs to, by the content of its scans.

Names and paths do not tell: every fMRIPrep output has the same name, and in a container every
dataset has the same path. So each participant's folder holds the fingerprint of one of their scans.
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
            name = scan.path.relative_to(source_root).as_posix()
            record = {"File": name, "Fingerprint": content_fingerprint(scan.path)}
            write_json(path, {"FormatVersion": 1, **record})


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
    folders = sorted(root.glob("sub-*"))
    chosen = np.linspace(0, len(folders) - 1, min(len(folders), _MOST_COMPARED)).astype(int)
    outcomes = [_compare_record(_read_record(folders[i]), source_root) for i in chosen]
    return Comparison(*map(outcomes.count, Comparison._fields))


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
