"""Finding a dataset's scans.

pybids parses the names, but its index reads every file of every subject. Only the folders of
the requested subjects are listed here.
"""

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
from bidsnet.io.readers.contract import Scan, as_scan, near_miss
from bidsnet.util.text import listing, suggest

SIMULATOR = "bidsnet demo"
# Where tools put their dataset, within the folder that they are given.
_INNER_FOLDERS = "fmriprep", "xcp_d", "halfpipe", "pipeline_*", "output/pipeline_*"


@dataclass(frozen=True)
class Dataset:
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
        root = self.root.absolute()
        enclosing = [folder.parent for folder in root.parents[:3] if folder.name == "derivatives"]
        links = read_description(root).get("DatasetLinks")
        linked = str(links.get("raw", "")) if isinstance(links, dict) else ""
        others = [root / "sourcedata/raw", root / "sourcedata"]
        others += [root / unquote(linked.removeprefix("file://"))] if linked else []
        # In a container, another study may be mounted where this one's raw data were.
        people = {scan.participant for scan in self.scans}
        others = [raw for raw in others if all((raw / person).is_dir() for person in people)]
        return next(
            (raw for raw in enclosing + others if (raw / "participants.tsv").exists()), None
        )


def find_dataset(
    bids_dir: Path,
    output_dir: Path,
    participants: Sequence[str],
    derivatives: Path | None,
    validate: bool,
) -> Dataset:
    for folder in filter(None, (bids_dir, derivatives)):
        if not folder.is_dir():
            raise MissingInputError(f"{folder} is not a folder. Check the path.")
        if folder.resolve() == output_dir.resolve():
            raise UsageError(f"{folder} is both input and output. Give another output folder.")
    top = derivatives or bids_dir
    if validate:
        _validate(top)
    roots = [top]
    found = _scans_by_root(roots, bids_dir, participants)
    if not found:
        roots += _inner_roots(top, output_dir)
        found = _scans_by_root(roots[1:], bids_dir, participants)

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
        raise MissingInputError(
            f"{top} has no preprocessed scans"
            f"{' of ' + listing(participants) if participants else ''}: no images of fMRIPrep, "
            "and no series or Pearson matrices of XCP-D, giga_connectome, HALFpipe or C-PAC. "
            f"{near_miss([path for folder in folders for path in _files(folder)])}Run fMRIPrep "
            "first, name its output with --derivatives, or see bidsnet import --help."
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
    try:
        return read_description(root)["GeneratedBy"][0]["Name"]
    except (LookupError, TypeError):
        return None


def _validate(bids_dir: Path) -> None:
    description = bids_dir / "dataset_description.json"
    if description.exists():
        try:
            read_json(description)
        except DataError as error:
            raise InvalidBidsError(f"{error} Or pass --skip-bids-validation.") from None
    elif not any(any(bids_dir.glob(f"{x}/")) for x in ("derivatives", "sub-*", *_INNER_FOLDERS)):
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


def _inner_roots(top: Path, output_dir: Path) -> list[Path]:
    parent = top / "derivatives"
    tools = [parent / name for name in _folders(parent) if not name.startswith("sub-")]
    inner = [p for f in (top, *tools) for name in _INNER_FOLDERS for p in sorted(f.glob(name))]
    return [
        root
        for root in (parent, *tools, *inner)
        if root.resolve() != output_dir.resolve() and generated_by(root) != "bidsnet"
    ]


def _scans_by_root(
    roots: Sequence[Path], bids_dir: Path, requested: Sequence[str]
) -> dict[Path, list[Scan]]:
    found = {
        root: [
            scan
            for subject in sorted(set(requested)) or _subjects(root)
            for scan in _scans(root / subject, tuple(dict.fromkeys([root, bids_dir])))
        ]
        for root in roots
    }
    return {root: scans for root, scans in found.items() if scans}


def _files(subject: Path) -> Iterator[Path]:
    for folder in (subject / session / "func" for session in ["", *_folders(subject, "ses-")]):
        for task in ["", *_folders(folder, "task-")] if folder.is_dir() else ():  # HALFpipe's
            yield from sorted((folder / task).iterdir())


def _scans(subject: Path, roots: tuple[Path, ...]) -> Iterator[Scan]:
    for scan in filter(None, (as_scan(path, roots) for path in _files(subject))):
        if not scan.path.name.startswith(f"{subject.name}_") or scan.participant != subject.name:
            raise InvalidBidsError(
                f"{scan.path} has to start with its folder's name, and a subject's label holds "
                "only letters and digits. Rename it."
            )
        yield scan
