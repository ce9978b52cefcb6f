"""XCP-D's series and matrices, with the tables beside them: outliers, motion and coverage.

Its names are those that BIDS proposes, so this also reads what `bidsnet import` writes.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, Self

import numpy as np

from bidsnet.errors import BidsnetError, DataError
from bidsnet.io.atlases.atlas_files import read_regions, with_image
from bidsnet.io.formats.entities import GRID_KEYS, name_parts, without_entities
from bidsnet.io.formats.files import first_present
from bidsnet.io.formats.series import match_regions, without_hash
from bidsnet.io.formats.tables import fold_name, read_table
from bidsnet.io.readers.contract import Reader, Scan, ScanKind, has_atlas, is_mean_series
from bidsnet.io.readers.facts import Facts, censoring_facts, motion_facts
from bidsnet.signals.atlas import Atlas


class Xcpd(Reader):
    """XCP-D's series and Pearson matrices, and any others with the names that BIDS proposes."""

    tool = "XCP-D"
    dataset_folders = ("xcp_d",)
    near_misses: ClassVar = {
        r"\.(ptseries|pconn)\.nii$": "is parcellated CIFTI. Give the TSV files that came with it.",
        r"_desc-denoised.*_bold\.": "is denoised already. Run XCP-D with --atlases for series.",
    }

    def kind_of(self, path: Path) -> ScanKind | None:
        """Know a file by its suffix and its `stat-`. A matrix of a few sampled volumes is none."""
        if is_mean_series(path.name):
            return "series"
        if not (path.name.endswith(("_relmat.tsv", "_conmat.tsv")) and has_atlas(path.name)):
            return None
        parts = name_parts(path.name)
        is_pearson = parts.get("stat", parts.get("measure")) == "pearsoncorrelation"
        is_of_a_sample = re.fullmatch(r"\d+volumes", parts.get("desc", ""))
        return "matrix" if is_pearson and not is_of_a_sample else None

    def variant(self, scan: Scan) -> str | None:
        """Return its `desc-`, with the hash by which the multiverse layout tells settings apart."""
        return scan.parts.get("desc", "") + scan.parts.get("hash", "") or None

    def companions(self, scan: Scan) -> list[Path]:
        """List its tables of outliers, motion and coverage."""
        return _Tables.beside(scan).paths

    def read_with_facts(self, scan: Scan, atlas: Atlas) -> tuple[np.ndarray, Facts]:
        """Read a scan without its outliers, and what its tables say."""
        tables = _Tables.beside(scan)
        facts, values = tables.facts(atlas.names), self.read(scan, atlas)
        if scan.kind != "matrix":
            values = tables.censor(values, facts, scan.path)
        return values, facts

    def describe_regions(self, atlas: Atlas, root: Path) -> Atlas:
        """Add the networks and coordinates of the copy of the atlas that XCP-D keeps."""
        for path in _label_tables(root, atlas.label):
            with suppress(BidsnetError):  # the series can be used without them
                described = read_regions(path, atlas.label)
                if described.names != atlas.names:
                    continue
                atlas = described
                if images := sorted(path.parent.glob(f"*atlas-{atlas.label}_*dseg.nii.gz")):
                    coordinates = with_image(images[0], atlas.label, atlas).coordinates
                    atlas = replace(atlas, coordinates=coordinates)
        return atlas


@dataclass(frozen=True)
class _Tables:
    outliers: Path | None
    motion: Path | None
    coverage: Path | None

    @classmethod
    def beside(cls, scan: Scan) -> Self:
        def find(*names: str) -> Path | None:
            return first_present(map(scan.path.with_name, names))

        regions = without_entities(scan.path.name, "stat", "measure", "desc")
        run = without_entities(f"{regions}_x", "atlas", "seg", *GRID_KEYS)
        return cls(
            find(f"{run}_outliers.tsv"),
            find(f"{run}_motion.tsv", f"{run}_desc-filtered_motion.tsv"),
            find(f"{regions}_stat-coverage_bold.tsv", f"{regions}_coverage.tsv"),
        )

    @property
    def paths(self) -> list[Path]:
        return [path for path in (self.outliers, self.motion, self.coverage) if path]

    def facts(self, regions: Sequence[str]) -> Facts:
        facts = motion_facts(_displacement(self.motion)) if self.motion else {}
        if self.outliers:
            is_outlier = _displacement(self.outliers)
            if is_outlier is None or not np.isin(is_outlier, (0, 1)).all():
                raise DataError(
                    f"{self.outliers} needs 0 or 1 in each row of the column "
                    "framewise_displacement. Restore it from XCP-D's output."
                )
            facts |= censoring_facts(is_outlier == 0)
        return facts | ({"Coverage": _coverage(self.coverage, regions)} if self.coverage else {})

    def censor(self, series: np.ndarray, facts: Facts, path: Path) -> np.ndarray:
        """Remove the outliers, which some of XCP-D's modes have done and others interpolate."""
        if not self.outliers or len(series) == facts["NumberOfVolumes"]:
            return series
        total = facts["NumberOfVolumes"] + facts["NumberOfVolumesDiscarded"]
        if len(series) != total:
            raise DataError(
                f"{path} has {len(series)} volumes, but {self.outliers.name} has {total} and keeps "
                f"{facts['NumberOfVolumes']}. Both have to be whole, and from one run of XCP-D."
            )
        return np.delete(series, np.array(facts["DiscardedVolumes"]) - 1, axis=0)


def _label_tables(root: Path, label: str) -> list[Path]:
    """Where XCP-D's versions keep an atlas's table."""
    paths = (p for top in ("atlases", "sourcedata/atlases") for p in root.glob(f"{top}/**/*.tsv"))
    return sorted(p for p in paths if re.search(f"(^|_)atlas-{re.escape(label)}_.*dseg", p.name))


def _displacement(path: Path) -> np.ndarray | None:
    table = read_table(path)
    names = [fold_name(without_hash(name)) for name in table.header]
    if "framewise_displacement" not in names:
        return None
    return table.numbers([names.index("framewise_displacement")])[:, 0]


def _coverage(path: Path, regions: Sequence[str]) -> np.ndarray:
    """Read the coverage table, which has a row for each region or, from CIFTI, a column."""
    table = read_table(path)
    others = [i for i in range(len(table.header)) if i != table.position("Node")]
    if table.position("Node") is None or len(table.rows) == 1:
        names, values = [table.header[i] for i in others], table.numbers(others).ravel()
    else:
        names, values = table.texts("Node"), table.numbers(others[:1]).ravel()
    if len(values) != len(names):
        raise DataError(f"{path} needs one value for each region. Restore it from XCP-D's output.")
    return np.nan_to_num(values[match_regions(path, names, regions)]).clip(0, 1)
