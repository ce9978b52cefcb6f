"""Finding a dataset's scans.

pybids parses the names, but its index reads every file of every subject. Only the folders of
the requested subjects are listed here.
"""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from bidsnet.bids.entities import parse_entities, without_entities
from bidsnet.bids.reading import read_json
from bidsnet.errors import (
    DataError,
    InvalidBidsError,
    MissingInputError,
    NothingMatchedError,
    UsageError,
    listing,
    suggest,
)

SIMULATOR = "bidsnet demo"
ScanKind = Literal["bold", "series", "matrix"]
_ENDINGS: dict[str, ScanKind] = {
    "_desc-preproc_bold.nii.gz": "bold",
    "_desc-preproc_bold.nii": "bold",
    "_timeseries.tsv": "series",
    "_relmat.tsv": "matrix",
}


@dataclass(frozen=True)
class Scan:
    """One run, as an image, region series or a Pearson matrix."""

    path: Path
    kind: ScanKind
    entities: dict[str, str]

    @property
    def participant(self) -> str:
        return f"sub-{self.entities['subject']}"

    @property
    def session(self) -> str | None:
        return f"ses-{self.entities['session']}" if "session" in self.entities else None

    @property
    def atlas(self) -> str | None:
        return self.entities.get("atlas") or self.entities.get("segmentation")

    @property
    def space(self) -> str:
        resolution = f":res-{self.entities['res']}" if "res" in self.entities else ""
        return self.entities.get("space", "") + resolution

    @property
    def source(self) -> str:
        """The entities that name the run, which its results' names start with."""
        return without_entities(self.path.name, "atlas", "seg", "stat", "meas", "desc")


@dataclass(frozen=True)
class Dataset:
    bids_dir: Path
    root: Path
    """The dataset that holds the scans: `bids_dir`, or one of its derivatives."""
    scans: list[Scan]
    subjects: list[str]
    """Everyone with a folder, whether requested or not."""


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
    if validate:
        _validate(derivatives or bids_dir)
    roots = [derivatives, derivatives / "fmriprep"] if derivatives else [bids_dir]
    subjects = {root: _subjects(root) for root in roots}
    found = _scans_by_root(subjects, participants)
    if not found and not derivatives:
        subjects |= {root: _subjects(root) for root in _derivative_roots(bids_dir, output_dir)}
        found = _scans_by_root(subjects, participants)

    everyone = sorted({subject for names in subjects.values() for subject in names})
    for unknown in sorted(set(participants) - set(everyone)):
        raise NothingMatchedError(f"{bids_dir} has no {unknown}. {suggest(unknown, everyone)}")
    if len(found) > 1:
        raise UsageError(
            f"Several datasets hold scans: {listing(found)}. Pick one with --derivatives."
        )
    if not found:
        raise MissingInputError(
            f"{derivatives or bids_dir} has no preprocessed scans"
            f"{' of ' + listing(participants) if participants else ''}: no "
            "*_desc-preproc_bold.nii.gz, *_atlas-*_timeseries.tsv or Pearson *_relmat.tsv. Run "
            "fMRIPrep first, or name its output with --derivatives."
        )
    ((root, scans),) = found.items()
    return Dataset(bids_dir, root, scans, everyone)


def _validate(bids_dir: Path) -> None:
    description = bids_dir / "dataset_description.json"
    if description.exists():
        try:
            read_json(description)
        except DataError as error:
            raise InvalidBidsError(f"{error} Or pass --skip-bids-validation.") from None
    elif not _subjects(bids_dir) and not (bids_dir / "derivatives").is_dir():
        raise InvalidBidsError(
            f"{bids_dir} is not a BIDS dataset: it has no dataset_description.json, sub-* folders "
            "or derivatives. Give the dataset's top folder."
        )


def _subjects(root: Path) -> list[str]:
    return [folder for folder in _folders(root) if folder.startswith("sub-")]


def _folders(parent: Path) -> list[str]:
    if not parent.is_dir():
        return []
    with os.scandir(parent) as entries:
        return sorted(entry.name for entry in entries if entry.is_dir())


def _derivative_roots(bids_dir: Path, output_dir: Path) -> Iterator[Path]:
    parent = bids_dir / "derivatives"
    # fMRIPrep before 21.0 put everything one folder further down.
    nested = [parent / name / end for name in _folders(parent) for end in ("", "fmriprep")]
    for root in [bids_dir / "fmriprep", parent, *nested]:
        if root.resolve() != output_dir.resolve() and generated_by(root) != "bidsnet":
            yield root


def describe(root: Path) -> dict[str, Any]:
    """A dataset's description; empty if it has none that can be read."""
    try:
        return read_json(root / "dataset_description.json")
    except (MissingInputError, DataError):
        return {}


def generated_by(root: Path) -> str | None:
    try:
        return describe(root)["GeneratedBy"][0]["Name"]
    except (LookupError, TypeError):
        return None


def _scans_by_root(
    subjects: dict[Path, list[str]], requested: Sequence[str]
) -> dict[Path, list[Scan]]:
    wanted = set(requested)
    found = {
        root: [scan for s in names if s in wanted or not wanted for scan in _scans(root / s)]
        for root, names in subjects.items()
    }
    return {root: scans for root, scans in found.items() if scans}


def _scans(subject: Path) -> Iterator[Scan]:
    sessions = [name for name in _folders(subject) if name.startswith("ses-")]
    for folder in (subject / session / "func" for session in ["", *sessions]):
        for path in sorted(folder.iterdir()) if folder.is_dir() else ():
            kind = next((k for ending, k in _ENDINGS.items() if path.name.endswith(ending)), None)
            if kind is None or not path.name.startswith("sub-"):
                continue
            scan = Scan(path, kind, parse_entities(path.name))
            if not _is_usable(scan):
                continue
            if not path.name.startswith(f"{subject.name}_") or scan.participant != subject.name:
                raise InvalidBidsError(
                    f"{path} has to start with its folder's name, and a subject's label holds "
                    "only letters and digits. Rename it."
                )
            yield scan


def _is_usable(scan: Scan) -> bool:
    if scan.kind == "bold":
        return scan.entities.get("part", "mag") == "mag"
    statistic = "mean" if scan.kind == "series" else "pearsoncorrelation"
    return scan.atlas is not None and scan.entities.get("stat", "mean") == statistic
