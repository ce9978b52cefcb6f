"""Tables with a JSON sidecar, which also says whether they are still as bidsnet wrote them."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import orjson

from bidsnet import __version__
from bidsnet.errors import DataError, OutputError
from bidsnet.io.formats.files import read_json, sidecar_of
from bidsnet.util.keys import digest
from bidsnet.util.storage import json_bytes, read_written_json, write_atomically, write_json

FORMAT_VERSION = 1
SOFTWARE = {"Software": f"bidsnet {__version__}", "FormatVersion": FORMAT_VERSION}
_SECONDS_OF_ONE_WRITE = 2
State = Literal["absent", "intact", "damaged", "edited", "foreign"]


def describe_columns(columns: dict[str, str]) -> dict[str, Any]:
    """Turn a description of each column into the entries of a BIDS sidecar."""
    return {name: {"Description": text} for name, text in columns.items()}


def write_with_sidecar(path: Path, content: bytes, metadata: dict[str, Any]) -> None:
    """Write a table, unless that would replace one that is not bidsnet's own and unedited.

    If nothing has changed since it was last written, any edits stay as they are.
    """
    checksums = {"Table": hashlib.sha256(content).hexdigest(), "Sidecar": _checksum(metadata)}
    earlier = read_sidecar(path)
    state = _state(path, earlier)
    if state in ("intact", "edited") and earlier.get("Checksums") == checksums:
        return
    is_same = state != "absent" and path.read_bytes() == content
    if state in ("edited", "foreign") and not is_same:
        raise refusal(path, state)
    # A table of the user's may be the same as ours, but their sidecar is not.
    if earlier is not None and not _is_ours(earlier):
        raise refusal(sidecar_of(path), "foreign")
    if earlier and _is_edited(earlier):
        raise refusal(sidecar_of(path), "edited")
    # In this order a table never lacks its sidecar, and no sidecar vouches for another table.
    if not is_same:
        path.unlink(missing_ok=True)
    write_json(sidecar_of(path), {**metadata, **SOFTWARE, "Checksums": checksums})
    write_atomically(path, content)


def current_sidecar(path: Path, key: str) -> dict[str, Any] | None:
    """Return the sidecar of a whole table that was made from the same input and parameters.

    `key` stands for those. None means that the table has to be made.
    """
    metadata = read_sidecar(path)
    if not _is_ours(metadata) or metadata.get("Key") != key:
        return None
    state = _state(path, metadata)
    if state == "edited":
        raise refusal(path, state)
    return metadata if state == "intact" else None


def read_sidecar(path: Path) -> Any:
    """Read a table's sidecar, even if a user has saved it again; None if absent or damaged."""
    sidecar = sidecar_of(path)
    if (metadata := read_written_json(sidecar)) is not None or not sidecar.is_file():
        return metadata
    if not sidecar.read_bytes().rstrip(b"\x00 \r\n").endswith(b"}"):
        return None
    try:
        return read_json(sidecar)
    except DataError:
        raise refusal(sidecar, "edited") from None


def check_earlier_release(path: Path, is_same: Callable[[], bool]) -> None:
    """Refuse to replace with other data what a release before 0.3 wrote of an unknown source."""
    sidecar = read_sidecar(path)
    if not _is_ours(sidecar) or "Checksums" in sidecar or _state(path, sidecar) != "intact":
        return
    if not is_same():
        raise OutputError(
            f"{path} was made from other data than this scan. Give each dataset its own folder or, "
            "if the scan has been made again, delete that table."
        )


def refusal(path: Path, state: State) -> OutputError:
    """Make the error for a file that was edited, or that is not bidsnet's."""
    cause = "was edited after bidsnet wrote it" if state == "edited" else "is not bidsnet's file"
    return OutputError(
        f"{path} {cause}, so it is neither used nor replaced. "
        "Move it away, or give another output folder."
    )


def _state(path: Path, sidecar: Any) -> State:
    """Judge a table against its sidecar."""
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        return "absent"
    if not _is_ours(sidecar):
        return "foreign"
    if "Checksums" in sidecar:
        is_intact = sidecar["Checksums"].get("Table") == hashlib.sha256(content).hexdigest()
    elif "Bytes" in sidecar:  # before 0.3, a sidecar had at most the table's size
        is_intact = sidecar["Bytes"] == len(content)
    else:
        is_intact = path.stat().st_mtime - sidecar_of(path).stat().st_mtime < _SECONDS_OF_ONE_WRITE
    if is_intact:
        return "intact"
    # A power cut leaves a table cut short or with zeros in it, which no editor does.
    header, last_line = content.partition(b"\n")[0], content.rpartition(b"\n")[2]
    lacks_cells = bool(last_line) and last_line.count(b"\t") < header.count(b"\t")
    ends_within_a_row = header == last_line or lacks_cells
    is_cut = len(content) < sidecar.get("Bytes", 0) and ends_within_a_row
    return "damaged" if is_cut or bytes(8) in content else "edited"


def _is_ours(sidecar: Any) -> bool:
    if not isinstance(sidecar, dict):
        return False
    return str(sidecar.get("Software")).startswith("bidsnet ") or "ImportedFrom" in sidecar


def _is_edited(sidecar: dict[str, Any]) -> bool:
    if "Checksums" not in sidecar:
        return False
    metadata = {key: sidecar[key] for key in sidecar if key not in (*SOFTWARE, "Checksums")}
    return sidecar["Checksums"].get("Sidecar") != _checksum(metadata)


def _checksum(metadata: dict[str, Any]) -> str:
    """Digest the values as they are read back, so that only a change of content counts."""
    return digest(orjson.loads(json_bytes(metadata)))
