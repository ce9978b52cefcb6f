"""Recognising a group run that has been done already, before any large library is imported.

A finished run leaves a receipt: its summary, the files that it depends on, and a digest of their
state. While that state is the same, so is the summary. `watched.py` lists them. A receipt is kept
with the logs, since like them it differs between runs that have the same results.
"""

import hashlib
import os
import sys
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from fnmatch import filter as matching
from pathlib import Path
from typing import Any, Self

from bidsnet import __version__
from bidsnet.config.loading import plain_values
from bidsnet.config.settings import Settings
from bidsnet.util.keys import digest
from bidsnet.util.storage import read_written_json, write_json

_FORMAT_VERSION = 1
# File systems round times by up to two seconds, so an edit within that span may leave no trace.
_COARSEST_CLOCK_NS = 2 * 10**9
_VARIABLES = "HOME", "NILEARN_DATA", "NILEARN_SHARED_DATA", "CUDA_VISIBLE_DEVICES"
UNWATCHED = {"__pycache__", ".git", ".DS_Store"}


@dataclass
class Watched:
    """The paths that a run depends on. One that does not exist has to stay absent."""

    inputs: list[str] = field(default_factory=list)
    """Files, known by their size and times, and folders, known by the names in them."""
    outputs: list[str] = field(default_factory=list)
    """The same, for those that the run itself may have changed."""
    contents: list[str] = field(default_factory=list)
    """Files that are known by their content, since an edit could follow the run at once."""
    patterns: list[tuple[str, str]] = field(default_factory=list)
    """Folders in which only the names that fit a pattern count."""

    def state(self) -> str:
        """A digest that changes whenever any of these does."""
        return digest(
            [_describe(path) for path in (*self.inputs, *self.outputs)],
            [_hash_content(path) for path in self.contents],
            [matching(_names_in(folder), pattern) for folder, pattern in self.patterns],
        )


@dataclass(frozen=True)
class Receipt:
    """The place of one command's receipt, and how things stood when the command began."""

    path: Path
    output_dir: Path
    started_ns: int
    records: dict[str, str | None]
    """What the participant level had recorded, as a digest for each file."""

    @classmethod
    def of_command(cls, bids_dir: Path, output_dir: Path, settings: Settings) -> Self | None:
        """Call this before the run. It gives None for a run that has to take the ordinary way."""
        # Once the registry is imported, a plugin may have been added that no file tells of.
        if "bidsnet.pipelines.registry" in sys.modules or settings.dry_run or settings.scheduler:
            return None
        if os.name == "nt":  # on Windows, an edit can leave all of a file's times as they were
            return None
        key = digest(
            ["receipt", _FORMAT_VERSION, __version__, sys.version, sys.executable, sys.path],
            [str(path) for path in (Path.cwd(), bids_dir, output_dir)],
            repr(plain_values(settings)),  # the order of a table's keys may count
            [os.environ.get(name) for name in _VARIABLES],
        )
        path = output_dir / "logs" / f".receipt-{key}.json"
        return cls(path, output_dir, time.time_ns(), _hash_records(output_dir))

    def load(self) -> Any:
        """Return the earlier run's summary, or None unless everything is as that run left it."""
        with suppress(OSError, KeyError, TypeError):  # the ordinary way says what is wrong
            stored = read_written_json(self.path)
            if stored and Watched(**stored["Watched"]).state() == stored["State"]:
                return stored["Summary"]
        return None

    def save(self, summary: Any, watched: Watched, written_records: list[Path]) -> None:
        """Keep a summary, unless an input changed while the run may have been reading it.

        `written_records` are the records of choices that the run has written itself.
        """
        # Without a receipt, the next run only takes longer. JSON cannot hold every file's name.
        with suppress(OSError, TypeError):
            state = watched.state()
            records = _hash_records(self.output_dir)
            written = {path.name: records.get(path.name) for path in written_records}
            has_new_choices = records != written | self.records  # by a participant job meanwhile
            settled = self.started_ns - _COARSEST_CLOCK_NS
            if has_new_choices or _last_change_ns(watched.inputs) > settled:
                return
            stored = {"Summary": summary, "Watched": asdict(watched), "State": state}
            write_json(self.path, {"FormatVersion": _FORMAT_VERSION, **stored})


def _describe(path: str) -> Any:
    if os.path.isdir(path):  # noqa: PTH112  # pathlib would double the time of a repeated command
        return _names_in(path)
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError as error:
        return error.errno
    # A program can restore the time of modification, but not that of the last change.
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def _names_in(folder: str) -> list[str]:
    try:
        return sorted(set(os.listdir(folder)) - UNWATCHED)  # noqa: PTH208
    except OSError as error:
        return [f"error {error.errno}"]


def _hash_content(path: str | Path) -> str | None:
    try:
        with Path(path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None


def _hash_records(output_dir: Path) -> dict[str, str | None]:
    return {path.name: _hash_content(path) for path in (output_dir / "code").glob("*.json")}


def _last_change_ns(paths: list[str]) -> int:
    latest = 0
    for path in paths:
        with suppress(OSError):  # a link counts both by itself and by its target
            latest = max(latest, os.lstat(path).st_ctime_ns)
            latest = max(latest, os.stat(path).st_ctime_ns)  # noqa: PTH116
    return latest
