"""A cohort from arrays and a DataFrame. It goes through the same rules as one from files."""

from collections import Counter
from collections.abc import Mapping, Sequence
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
from bidsnet.io.phenotypes.columns import session_key
from bidsnet.io.phenotypes.participants import ID_COLUMNS, participant_id, value_key
from bidsnet.io.phenotypes.people_tables import SESSION_COLUMNS, PeopleTable, Phenotypes
from bidsnet.io.readers.contract import ScanKind
from bidsnet.scans.array_store import ArrayScan, ArrayStore
from bidsnet.signals.atlas import Atlas, yeo_networks
from bidsnet.signals.quality import Limits


def array_part(
    by_kind: Mapping[ScanKind, Any], regions: Any, table: pd.DataFrame | None, settings: Settings
) -> Part:
    """Check some scans, and give them their regions, and the people and sessions of `table`.

    `by_kind` has the scans under their kind, and None under any other.
    """
    given = [(kind, scans) for kind, scans in by_kind.items() if scans is not None]
    if len(given) != 1:
        raise UsageError("Give either series or matrices or weights: one array for each scan.")
    ((kind, scans),) = given
    atlas = _as_atlas(regions)
    names = atlas.names if atlas else None
    checked = (check_series_list if kind == "series" else check_matrix_list)(scans, names)
    atlas = atlas or _plain_atlas(checked.regions)
    extraction = Extraction(atlas, atlas.label, None, None, from_images=False)
    store = ArrayStore(extraction=extraction, seed=settings.seed, limits=Limits(**settings.limits))
    return Part(store, "", _as_scans(checked, kind, table))


def select_arrays(
    parts: Sequence[Part], table: pd.DataFrame, settings: Settings, output_dir: Path
) -> Selection:
    """Join scans with a table that has a row for each. No rule has been applied yet."""
    scans = parts[0].scans
    if len(table) != len(scans):
        raise DataError(f"There are {len(scans)} scans, but {len(table)} rows of y or table.")
    people = [scan.participant for scan in scans]
    sessions = [session_key(scan.session) if scan.session else None for scan in scans]
    tables = [PeopleTable("participants", _as_table(table, "table"), people, sessions)]
    phenotypes = Phenotypes(tables, MISSING | {value_key(code) for code in settings.missing})
    return Selection(
        settings=settings,
        dataset=None,
        output_dir=output_dir,
        parts=parts,
        phenotypes=phenotypes,
        everyone=list(dict.fromkeys(people)),
        separates_sessions=settings.sessions == "separate",
        target=phenotypes.column(settings.target).name if settings.target else "",
    )


def as_frame(table: Any) -> pd.DataFrame:
    """Take the `table` that a caller gave."""
    if isinstance(table, str | Path):
        raise UsageError(
            f"table is the path {table}. Read it with pandas.read_csv, and give a DataFrame with a "
            "row for each scan, in the scans' order."
        )
    try:
        return pd.DataFrame(table).rename(columns=str)
    except (TypeError, ValueError) as error:
        raise UsageError(f"table is no table ({error}). Give a DataFrame.") from None


def with_index_as_columns(table: pd.DataFrame, *indexes: pd.Index) -> pd.DataFrame:
    """Add what the table's index and some others say of its rows, so that no id is overlooked."""
    table = table.copy()
    levels = [
        index.get_level_values(number)
        for index in (table.index, *indexes)
        for number in range(index.nlevels)
    ]
    for level in levels:
        if level.name is None:
            continue
        name = fold_name(str(level.name))
        column = _first_column(table, [name])
        if column is None:
            table[str(level.name)] = level.array
        elif name in ID_COLUMNS and _as_people(column) != _as_people(level):
            raise DataError(
                f"The index and the column {level.name} name different people. Sort y and table "
                "as the scans are."
            )
    # Of unnamed levels such as person and session, the people's has the most values. Repeated
    # numbers are only what pd.concat leaves behind.
    unnamed = [level for level in levels if level.name is None and level.has_duplicates]
    if unnamed and _first_column(table, ID_COLUMNS) is None:
        ids = max(unnamed, key=lambda level: level.nunique())
        if any(isinstance(label, str) for label in ids):
            table["participant_id"] = ids.array
    return table.reset_index(drop=True)


def people_in(table: pd.DataFrame) -> list[str] | None:
    """Each row's participant, if a column is named like an id."""
    ids = _first_column(table, ID_COLUMNS)
    if ids is None:
        return None
    if ids.isna().any():
        raise DataError(
            f"The column {ids.name} has a missing value. Give every scan its person's id."
        )
    return _as_people(ids)


def as_cell(value: Any) -> str:
    """A value as a table's text, with every digit."""
    if np.ndim(value) == 0 and pd.isna(value):
        return "n/a"
    return (
        repr(float(value)).removesuffix(".0")
        if isinstance(value, float | np.floating)
        else str(value)
    )


def _first_column(table: pd.DataFrame, names: Sequence[str]) -> pd.Series | None:
    columns = {fold_name(str(name)): values for name, values in table.items()}
    return next((columns[name] for name in names if name in columns), None)


def _as_people(ids: pd.Series | pd.Index) -> list[str]:
    return [participant_id(as_cell(value)) for value in ids]


def _sessions_in(table: pd.DataFrame, people: Sequence[str]) -> list[str]:
    """Each row's session: the table's, or else a count of that person's rows."""
    column = _first_column(table, SESSION_COLUMNS)
    if column is None:
        earlier = pd.Series(people).groupby(list(people)).cumcount()
        return [str(count + 1) for count in earlier]
    sessions = [as_cell(value).removeprefix("ses-") for value in column]
    counts = Counter(zip(people, map(session_key, sessions), strict=True))
    for (person, session), count in counts.items():
        if count > 1 or session in MISSING:
            raise DataError(
                f"The column {column.name} does not tell the scans of {person} apart. Give each "
                "scan a session of its own, or drop the column to have them numbered."
            )
    return sessions


def _as_scans(checked: ScanArrays, kind: ScanKind, table: pd.DataFrame | None) -> list[Any]:
    count = len(checked.values)
    people = None if table is None else people_in(table)
    if people is None:
        people = [f"sub-{number:0{len(str(count))}d}" for number in range(1, count + 1)]
    if len(people) != count:
        raise DataError(f"There are {count} scans, but {len(people)} rows of y or table.")
    # Where each person has one row, a session is just one more fact, as in participants.tsv.
    sessions = _sessions_in(table, people) if len(set(people)) < count else []
    scans = []
    for number, (person, values) in enumerate(zip(people, checked.values, strict=True)):
        entities = {"subject": person.removeprefix("sub-")}
        if sessions:
            entities["session"] = sessions[number]
        name = f"{'matrices' if kind == 'matrix' else kind}[{number}]"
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
