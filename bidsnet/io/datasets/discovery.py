"""Finding a dataset's scans.

pybids's index reads every file of every subject. Only the folders of the requested subjects are
listed here.
"""

import itertools
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from bidsnet.errors import (
    DataError,
    InvalidBidsError,
    MissingInputError,
    NothingMatchedError,
    UsageError,
)
from bidsnet.io.formats.files import read_json
from bidsnet.io.readers.contract import Scan
from bidsnet.io.readers.recognition import Readers
from bidsnet.util.text import in_words, listing, suggest

SIMULATOR = "bidsnet demo"


@dataclass(frozen=True)
class Dataset:
    """The scans of the requested people, and the folders that they were found in."""

    bids_dir: Path
    root: Path
    """The dataset that holds the scans: `bids_dir`, or one of its derivatives."""
    scans: list[Scan]
    searched: tuple[Path, ...]

    @cached_property
    def subjects(self) -> list[str]:
        """Everyone with a folder, whether requested or not."""
        return _subjects(*self.searched)

    @cached_property
    def raw_root(self) -> Path | None:
        """The dataset with a participants.tsv that these derivatives lie in, or point to."""
        # In a container, another study may be mounted where this one's raw data were.
        people = {scan.participant for scan in self.scans}
        linked = [raw for raw in self._linked if all((raw / person).is_dir() for person in people)]
        return next(
            (raw for raw in self._enclosing + linked if (raw / "participants.tsv").exists()), None
        )

    @property
    def raw_candidates(self) -> list[Path]:
        """Every folder that could be `raw_root`."""
        return self._enclosing + self._linked

    @property
    def _enclosing(self) -> list[Path]:
        parents = self.root.absolute().parents[:3]
        return [folder.parent for folder in parents if folder.name == "derivatives"]

    @property
    def _linked(self) -> list[Path]:
        root = self.root.absolute()
        links = read_description(root).get("DatasetLinks")
        linked = str(links.get("raw", "")) if isinstance(links, dict) else ""
        usual = [root / "sourcedata/raw", root / "sourcedata"]
        return [*usual, root / unquote(linked.removeprefix("file://"))] if linked else usual


def find_dataset(
    bids_dir: Path,
    output_dir: Path,
    participants: Sequence[str],
    derivatives: Path | None,
    validate: bool,
) -> Dataset:
    """Find the one dataset in or under `bids_dir` that has scans, and list them."""
    for folder in filter(None, (bids_dir, derivatives)):
        if not folder.is_dir():
            raise MissingInputError(f"{folder} is not a folder. Check the path.")
        if folder.resolve() == output_dir.resolve():
            raise UsageError(f"{folder} is both input and output. Give another output folder.")
    top, readers = derivatives or bids_dir, Readers.from_registry()
    if validate:
        _validate(top, readers)
    roots = [top]
    found = _scans_by_root(roots, bids_dir, participants, readers)
    if not found:
        roots += _inner_roots(top, output_dir, readers)
        found = _scans_by_root(roots[1:], bids_dir, participants, readers)

    for label in sorted(participants):
        if not any((root / label).is_dir() for root in roots):
            hint = suggest(label, _subjects(*roots))
            raise NothingMatchedError(f"{bids_dir} has no {label}. {hint}")
    if len(found) > 1:
        raise UsageError(
            f"Several datasets hold scans: {listing(found)}. Pick one with --derivatives."
        )
    if not found:
        folders = [root / s for root in roots for s in (participants or _subjects(root))[:3]]
        near_miss = readers.near_miss(path for each in folders for path in _files(each, readers))
        whose = f" of {listing(participants)}" if participants else ""
        raise MissingInputError(
            f"{top} has no preprocessed scans{whose}. bidsnet reads the images, series or Pearson "
            f"matrices of {in_words(sorted(readers.tools, key=str.casefold))}. {near_miss}Run "
            "fMRIPrep first, name its output with --derivatives, or see bidsnet import --help."
        )
    ((root, scans),) = found.items()
    return Dataset(bids_dir, root, scans, tuple(roots))


def read_description(root: Path) -> dict[str, Any]:
    """A dataset's description; empty if it has none that can be read."""
    try:
        return read_json(root / "dataset_description.json")
    except (MissingInputError, DataError):
        return {}


def generated_by(root: Path) -> str | None:
    """The name of the first tool that a dataset's description lists, if any."""
    try:
        return read_description(root)["GeneratedBy"][0]["Name"]
    except (LookupError, TypeError):
        return None


def _validate(bids_dir: Path, readers: Readers) -> None:
    description = bids_dir / "dataset_description.json"
    patterns = "derivatives", "sub-*", *readers.dataset_folders
    if description.exists():
        try:
            read_json(description)
        except DataError as error:
            raise InvalidBidsError(f"{error} Or pass --skip-bids-validation.") from None
    elif not any(any(bids_dir.glob(f"{pattern}/")) for pattern in patterns):
        raise InvalidBidsError(
            f"{bids_dir} is not a BIDS dataset: it has no dataset_description.json, sub-* folders "
            "or derivatives. Give the dataset's top folder or, for loose files, see bidsnet "
            "import --help."
        )


def _subjects(*roots: Path) -> list[str]:
    return sorted({name for root in roots for name in _folders(root, "sub-")})


def _folders(parent: Path, prefix: str = "") -> list[str]:
    if not parent.is_dir():
        return []
    with os.scandir(parent) as entries:
        return sorted(e.name for e in entries if e.name.startswith(prefix) and e.is_dir())


def _inner_roots(top: Path, output_dir: Path, readers: Readers) -> list[Path]:
    parent = top / "derivatives"
    tools = [parent / name for name in _folders(parent) if not name.startswith("sub-")]
    inner = []
    for folder, pattern in itertools.product((top, *tools), readers.dataset_folders):
        inner += sorted(folder.glob(pattern))
    return [
        root
        for root in (parent, *tools, *inner)
        if root.resolve() != output_dir.resolve() and generated_by(root) != "bidsnet"
    ]


def _scans_by_root(
    roots: Sequence[Path], bids_dir: Path, requested: Sequence[str], readers: Readers
) -> dict[Path, list[Scan]]:
    by_root: dict[Path, list[Scan]] = {}
    for root in roots:
        inherits_from = tuple(dict.fromkeys([root, bids_dir]))
        subjects = sorted(set(requested)) or _subjects(root)
        by_root[root] = [
            s for name in subjects for s in _scans(root / name, inherits_from, readers)
        ]
    return {root: scans for root, scans in by_root.items() if scans}


def _files(subject: Path, readers: Readers) -> Iterator[Path]:
    for session in ["", *_folders(subject, "ses-")]:
        yield from readers.files_in(subject / session)


def _scans(subject: Path, roots: tuple[Path, ...], readers: Readers) -> Iterator[Scan]:
    for path in _files(subject, readers):
        scan = readers.recognise(path, roots)
        if scan is None:
            continue
        if not scan.name.startswith(f"{subject.name}_") or scan.participant != subject.name:
            raise InvalidBidsError(
                f"{scan.path} has to start with its folder's name, and a subject's label holds "
                "only letters and digits. Rename it."
            )
        yield scan
