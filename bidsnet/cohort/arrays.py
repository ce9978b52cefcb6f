"""A cohort from arrays and a DataFrame. It goes through the same rules as one from files."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bidsnet.cohort.selection import Part, Selection
from bidsnet.config.settings import Settings
from bidsnet.contracts.series import ScanArrays, check_matrix_list, check_series_list
from bidsnet.errors import DataError, UsageError
from bidsnet.io.atlases.atlas_files import atlas_from_table
from bidsnet.io.atlases.catalogue import load_regions
from bidsnet.io.datasets.choosing import Extraction
from bidsnet.io.formats.placeholders import MISSING
from bidsnet.io.formats.tables import Table, fold_name
from bidsnet.io.phenotypes.participants import ID_COLUMNS, participant_id, value_key
from bidsnet.io.phenotypes.people_tables import PeopleTable, Phenotypes
from bidsnet.scans.array_store import ArrayScan, ArrayStore
from bidsnet.signals.atlas import Atlas, yeo_networks
from bidsnet.signals.quality import Limits


def array_part(
    series: Any, matrices: Any, regions: Any, people: Sequence[str] | None, settings: Settings
) -> Part:
    """Check some scans, and give them their regions and their people. Repeated ids are sessions."""
    if (series is None) == (matrices is None):
        raise UsageError("Give either series or matrices: one array for each scan.")
    atlas = _as_atlas(regions)
    names = atlas.names if atlas else None
    checked = (
        check_series_list(series, names) if matrices is None else check_matrix_list(matrices, names)
    )
    atlas = atlas or _plain_atlas(checked.regions)
    extraction = Extraction(atlas, atlas.label, None, None, from_images=False)
    store = ArrayStore(extraction=extraction, seed=settings.seed, limits=Limits(**settings.limits))
    return Part(store, "", _as_scans(checked, matrices is not None, people))


def select_arrays(
    parts: Sequence[Part], table: pd.DataFrame, settings: Settings, output_dir: Path
) -> Selection:
    """Join scans with a table that has a row for each. No rule has been applied yet."""
    scans = parts[0].scans
    if len(table) != len(scans):
        raise DataError(f"There are {len(scans)} scans, but {len(table)} rows of y or table.")
    people = [scan.participant for scan in scans]
    sessions = [scan.entities.get("session") for scan in scans]
    tables = [PeopleTable("participants", _as_table(table, "table"), people, sessions)]
    phenotypes = Phenotypes(tables, MISSING | {value_key(code) for code in settings.missing})
    return Selection(
        settings=settings,
        source_root=None,
        output_dir=output_dir,
        parts=parts,
        phenotypes=phenotypes,
        everyone=list(dict.fromkeys(people)),
        separates_sessions=settings.sessions == "separate",
        target=phenotypes.column(settings.target).name if settings.target else "",
    )


def people_in(table: pd.DataFrame) -> list[str] | None:
    """Each row's participant, if a column or the index is named like an id."""
    columns = {fold_name(str(name)): values for name, values in table.items()}
    columns.setdefault(fold_name(str(table.index.name)), table.index.to_series())
    name = next((name for name in ID_COLUMNS if name in columns), None)
    if name is None:
        return None
    if columns[name].isna().any():
        raise DataError(f"The column {name} has a missing value. Give every scan its person's id.")
    return [participant_id(as_cell(value)) for value in columns[name]]


def as_cell(value: Any) -> str:
    """A value as a table's text, with every digit."""
    if np.ndim(value) == 0 and pd.isna(value):
        return "n/a"
    return (
        repr(float(value)).removesuffix(".0")
        if isinstance(value, float | np.floating)
        else str(value)
    )


def _as_scans(checked: ScanArrays, are_matrices: bool, people: Sequence[str] | None) -> list[Any]:
    count = len(checked.values)
    if people is None:
        people = [f"sub-{number:0{len(str(count))}d}" for number in range(1, count + 1)]
    if len(people) != count:
        raise DataError(f"There are {count} scans, but {len(people)} rows of y or table.")
    has_sessions, seen, scans = len(set(people)) < count, Counter[str](), []
    for number, (person, values) in enumerate(zip(people, checked.values, strict=True)):
        seen[person] += 1
        entities = {"subject": person.removeprefix("sub-")}
        if has_sessions:
            entities["session"] = str(seen[person])
        name = f"{'matrices' if are_matrices else 'series'}[{number}]"
        kind: Any = "matrix" if are_matrices else "series"
        # A copy, since the cache would not notice if the caller changed the array.
        scans.append(
            ArrayScan(Path(name), kind, name, entities, values=np.array(values, order="C"))
        )
    return scans


def _as_table(frame: pd.DataFrame, name: str) -> Table:
    """Its lines are the rows' positions, which is how a message points to one."""
    rows = [list(map(as_cell, row)) for row in frame.astype(object).to_numpy()]
    return Table(Path(name), list(map(str, frame.columns)), rows, list(range(len(rows))))


def _as_atlas(regions: Any) -> Atlas | None:
    if regions is None or isinstance(regions, Atlas):
        return regions
    if isinstance(regions, str | Path):
        return load_regions(str(regions))
    if isinstance(regions, pd.DataFrame):
        # The rows are in the order of the arrays' columns, whatever their index says.
        table = _as_table(regions.drop(columns="index", errors="ignore"), "regions")
        return atlas_from_table(table, f"custom{len(regions)}")
    return _plain_atlas(tuple(map(str, regions)))


def _plain_atlas(names: tuple[str, ...]) -> Atlas:
    atlas = Atlas(f"custom{len(names)}", names, tuple(range(1, len(names) + 1)))
    return replace(atlas, networks=yeo_networks(names))
