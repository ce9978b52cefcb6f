"""A folder of results, which changes all at once and never at the cost of anyone else's file.

A hidden list in it has the checksum of each file that bidsnet wrote. Only those files are ever
replaced or deleted, and only while they are unedited.
"""

import hashlib
import logging
import os
import secrets
import shutil
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bidsnet.errors import OutputError
from bidsnet.util.storage import json_bytes, read_written_json, writing
from bidsnet.util.text import listing

logger = logging.getLogger(__name__)
LIST = ".written.json"
_FORMAT_VERSION = 1
_UNLISTED = "analysis.toml", "methods.md", "methods.bib", "report.html"


@dataclass(frozen=True)
class ResultFolder:
    """A folder whose results are replaced together."""

    path: Path
    remedy: str
    """The end of an error message: what the user can do other than move a file away."""

    @property
    def identity(self) -> Any:
        """What the results in it are of, as it was given to `replace`; None if unknown."""
        return self._list.get("Identity")

    def check(self, could_write: Callable[[str], bool]) -> None:
        """Refuse a folder with edited results, or with another's file where one may be written."""
        self._recover()
        if self.path.exists() and not self.path.is_dir():
            raise OutputError(f"{self.path} is a file, not a folder. Move it away, {self.remedy}.")
        written = self.written_files()
        edited = [name for name in written if not self._is_intact(name, written[name])]
        patterns = "*", "figures/*", "models/*"
        present = (path for pattern in patterns for path in self.path.glob(pattern))
        names = (path.relative_to(self.path).as_posix() for path in present)
        foreign = sorted(name for name in names if name not in written and could_write(name))
        for files, cause in ((edited, "were edited since"), (foreign, "are not bidsnet's own")):
            if files:
                raise OutputError(
                    f"{self.path} has files that this run would replace, and that {cause}: "
                    f"{listing(files, 5)}. Move them away, {self.remedy}."
                )

    def replace(self, files: Mapping[str, bytes], identity: Any, in_place: bool = False) -> None:
        """Swap the earlier results for `files`. Everything else in the folder stays.

        A folder that cannot be renamed, as one that is mounted cannot, has its files swapped
        `in_place`: all the old ones go before the first new one comes.
        """
        self.check(files.__contains__)
        folder = self.path.resolve()
        written = self.written_files()
        in_place = in_place or folder.is_mount() or Path.cwd().is_relative_to(folder)
        in_place = in_place or any((folder / name).parent.is_symlink() for name in files)
        checksums = {name: [hashlib.sha256(data).hexdigest()] for name, data in files.items()}
        listed = {"FormatVersion": _FORMAT_VERSION, "Identity": identity, "Files": checksums}
        parent = folder if in_place else folder.parent
        prefix = ".results." if in_place else f".{folder.name}."
        any_token = "[0-9a-f]" * 12
        for abandoned in parent.glob(f"{prefix}{any_token}.partial"):
            shutil.rmtree(abandoned, ignore_errors=True)
        staged = parent / f"{prefix}{secrets.token_hex(6)}.partial"
        try:
            for name, content in {**files, LIST: json_bytes(listed)}.items():
                (staged / name).parent.mkdir(parents=True, exist_ok=True)
                with writing(self.path / name):
                    (staged / name).write_bytes(content)
            if written and not self._list:
                self._keep_a_copy(written)
            if in_place:
                self._move_in(staged, written, listed)
            else:
                self._swap(staged, folder, written)
        finally:
            shutil.rmtree(staged, ignore_errors=True)

    @property
    def _list(self) -> dict[str, Any]:
        listed = read_written_json(self.path / LIST)
        return listed if isinstance(listed, dict) else {}

    @property
    def _set_aside(self) -> Path:
        folder = self.path.resolve()
        return folder.with_name(f".{folder.name}.earlier")

    def written_files(self) -> dict[str, list[str]]:
        """Map each file that bidsnet wrote to the checksums it may have; none if not known."""
        files = self._list.get("Files") or {name: [] for name in self._files_of_earlier_releases()}
        return {
            name: checksums
            for name, checksums in files.items()
            if not Path(name).is_absolute() and ".." not in Path(name).parts
        }

    def _files_of_earlier_releases(self) -> list[str]:
        """List the files that a release before 0.3 wrote.

        There was no list then, and each table's sidecar named its figures and models.
        """
        names = []
        for path in self.path.glob("*.json"):
            sidecar = read_written_json(path)
            is_a_result = isinstance(sidecar, dict) and {"Description", "Parameters"} <= {*sidecar}
            if is_a_result and str(sidecar.get("Software")).startswith("bidsnet "):
                names += [path.name, f"{path.stem}.tsv"]
                names += [*sidecar.get("Figures", ()), *sidecar.get("Models", ())]
        return [*names, *_UNLISTED] if names else []

    def _is_intact(self, name: str, checksums: Collection[str]) -> bool:
        path = self.path / name
        if not checksums or not path.exists():
            return True
        return path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() in checksums

    def _keep_a_copy(self, names: Collection[str]) -> None:
        """Copy old results aside: without checksums, nobody can tell whether they were edited."""
        copy = self.path / ".replaced" / secrets.token_hex(3)
        for name in names:
            if (self.path / name).is_file():
                (copy / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(self.path / name, copy / name)
        logger.info("The results of an earlier release are replaced. A copy is in %s.", copy)

    def _swap(self, staged: Path, folder: Path, written: Collection[str]) -> None:
        """Add everyone else's files to `staged`, and then rename it to take the folder's place."""

        def ours(parent: str, names: list[str]) -> list[str]:
            within = Path(parent).relative_to(folder)
            return [name for name in names if (within / name).as_posix() in (*written, LIST)]

        if folder.exists():
            shutil.copytree(folder, staged, True, ours, _link_or_copy, dirs_exist_ok=True)
            folder.rename(self._set_aside)
        try:
            staged.rename(folder)
        finally:
            self._recover()

    def _recover(self) -> None:
        """Finish a swap, or undo one that was stopped between its two renames."""
        if self._set_aside.is_dir():
            if self.path.exists():
                shutil.rmtree(self._set_aside)
            else:
                self._set_aside.rename(self.path.resolve())

    def _move_in(self, staged: Path, written: Collection[str], listed: dict[str, Any]) -> None:
        """Swap the files one by one. The report is the first to go, and the last to come."""
        for name in sorted(written, key=lambda name: name != "report.html"):
            (self.path / name).unlink(missing_ok=True)
        for name in [LIST, *sorted(listed["Files"], key=lambda name: name == "report.html")]:
            (self.path / name).parent.mkdir(exist_ok=True)
            shutil.move(staged / name, self.path / name)


def _link_or_copy(source: str, destination: str) -> None:
    try:
        os.link(source, destination)
    except OSError:  # not every file system has hard links
        shutil.copy2(source, destination)
