"""The tables that XCP-D writes beside a run's series: outliers, motion and coverage."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from bidsnet.errors import DataError
from bidsnet.io.formats.entities import GRID_KEYS, without_entities
from bidsnet.io.formats.files import first_present
from bidsnet.io.formats.series import match_regions, without_hash
from bidsnet.io.formats.tables import fold_name, read_table
from bidsnet.io.readers.contract import Scan
from bidsnet.io.readers.facts import Facts, censoring_facts, motion_facts


@dataclass(frozen=True)
class Tables:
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

    def censored(self, series: np.ndarray, facts: Facts, path: Path) -> np.ndarray:
        """Some of XCP-D's modes have removed the outliers; the others keep them, interpolated."""
        if not self.outliers or len(series) == facts["NumberOfVolumes"]:
            return series
        total = facts["NumberOfVolumes"] + facts["NumberOfVolumesDiscarded"]
        if len(series) != total:
            raise DataError(
                f"{path} has {len(series)} volumes, but {self.outliers.name} has {total} and keeps "
                f"{facts['NumberOfVolumes']}. Both have to be whole, and from one run of XCP-D."
            )
        return np.delete(series, np.array(facts["DiscardedVolumes"]) - 1, axis=0)


def label_tables(root: Path, label: str) -> list[Path]:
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
    """A row for each region or, from CIFTI, a column."""
    table = read_table(path)
    others = [i for i in range(len(table.header)) if i != table.position("Node")]
    if table.position("Node") is None or len(table.rows) == 1:
        names, values = [table.header[i] for i in others], table.numbers(others).ravel()
    else:
        names, values = table.texts("Node"), table.numbers(others[:1]).ravel()
    if len(values) != len(names):
        raise DataError(f"{path} needs one value for each region. Restore it from XCP-D's output.")
    return np.nan_to_num(values[match_regions(path, names, regions)]).clip(0, 1)
