"""The tables about people: participants.tsv, sessions tables, phenotype/, and --phenotype."""

import logging
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bidsnet.errors import BidsnetError, DataError, MissingInputError, UsageError
from bidsnet.io.datasets.discovery import Dataset
from bidsnet.io.formats.placeholders import MISSING
from bidsnet.io.formats.tables import Table, fold_name, read_table
from bidsnet.io.phenotypes.columns import Cell, Column, session_key
from bidsnet.io.phenotypes.participants import ID_COLUMNS, row_owners, value_key
from bidsnet.util.text import listing, suggest

logger = logging.getLogger(__name__)
USUAL_NAMES = {
    "age": ("age", "age_at_scan", "age_years"),
    "sex": ("sex", "gender"),
    "site": ("site", "site_id"),
    "scanner": ("scanner", "scanner_id", "scannerserialnumber", "deviceserialnumber"),
    "motion": ("mean_fd", "func_mean_fd", "meanfd", "fd_mean"),
    "education": ("education", "education_years", "years_of_education"),
}
_SESSION_COLUMNS = ("session_id", "session", "ses")


@dataclass(frozen=True, eq=False)
class _File:
    name: str
    """What `TABLE.` calls it. Several files may share one."""
    table: Table
    people: list[str]
    sessions: list[str | None]

    def cells(self, column: str) -> Iterator[Cell]:
        units = Counter(zip(self.people, self.sessions, strict=True))
        if repeated := [person for (person, _), count in units.items() if count > 1]:
            raise DataError(
                f"{self.table.path} has several rows for {listing(repeated)}. Keep one row each, "
                "or tell them apart in a column session_id."
            )
        rows = zip(
            self.people, self.sessions, self.table.texts(column), self.table.lines, strict=True
        )
        return (Cell(who, when, text, self.table.path, line) for who, when, text, line in rows)


@dataclass(frozen=True, eq=False)
class Phenotypes:
    files: list[_File]
    missing: frozenset[str]
    faults: dict[str, BidsnetError] = field(default_factory=dict)
    """Why a file could not be read, by its table's name."""
    used: dict[Path, None] = field(default_factory=dict)
    """The files that columns have been taken from."""

    def has(self, reference: str) -> bool:
        return bool(self._located(reference)[0])

    def column(self, reference: str) -> Column:
        """`[TABLE.]COLUMN[@SESSION]`. Tables that share a column have to agree on it."""
        files, name, table, session = self._located(reference)
        if not files:
            where = listing(dict.fromkeys(str(file.table.path) for file in self.files[:3]), 2)
            hint = suggest(name, [header for file in self.files for header in file.table.header])
            raise UsageError(
                f"There is no column {reference!r} in {where or 'any table'}. {hint}"
                + "".join(
                    f" It may be in a table that cannot be read: {fault}"
                    for fault in self.faults.values()
                )
            )
        for fault in (self.faults[file.name] for file in files if file.name in self.faults):
            raise fault
        name = files[0].table.header[files[0].table.require(name)]
        cells = [c for f in files for c in f.cells(name) if value_key(c.text) not in self.missing]
        _check_agreement(name, cells, files)
        self.used.update(dict.fromkeys(file.table.path for file in files))
        if session is None:
            return Column(f"{table}.{name}" if table else name, name, cells)
        sessions = sorted({cell.session for cell in cells if cell.session})
        if session_key(session) not in sessions:
            raise UsageError(
                f"{name} has no values of the session {session!r}. {suggest(session, sessions)}"
            )
        cells = [c._replace(session=None) for c in cells if c.session == session_key(session)]
        return Column(f"{table}.{name}@{session}" if table else f"{name}@{session}", name, cells)

    def usual(self, names: Sequence[str]) -> str | None:
        """The first of these columns that there is; where tables disagree, the first table's."""
        for name in filter(self.has, names):
            try:
                return self.column(name).name
            except DataError:
                return self.column(f"{self._located(name)[0][0].name}.{name}").name
        return None

    def listed(self, reference: str | None) -> tuple[set[str], str]:
        """Who has a row in the tables that hold a column, and what to call those tables."""
        files = self._located(reference)[0] if reference else []
        names = listing(dict.fromkeys(f"the table {file.name}" for file in files))
        return {p for file in files for p in file.people}, files[0].table.path.name if len(
            files
        ) == 1 else names

    @property
    def participants(self) -> set[str]:
        return {p for file in self.files if file.name == "participants" for p in file.people}

    def _located(self, reference: str) -> tuple[list[_File], str, str | None, str | None]:
        """The files, the column, and any table and session. A header may itself hold . or @."""
        rest, at, session = reference.rpartition("@")
        for text, when in [(reference, None), *([(rest, session)] if at else [])]:
            names = {
                f.name for f in self.files if text.casefold().startswith(f"{f.name.casefold()}.")
            }
            for table, name in [(None, text), *((n, text[len(n) + 1 :]) for n in sorted(names))]:
                files = [f for f in self.files if table in (None, f.name) and _holds(f.table, name)]
                if files:
                    return files, name, table, when
        return [], (rest if at else reference).rpartition(".")[2], None, None


def read_phenotypes(
    dataset: Dataset, given: Sequence[str], missing: Sequence[str], is_needed: bool
) -> Phenotypes:
    roots = list(dict.fromkeys([dataset.bids_dir, dataset.root]))
    has_own = any(os.path.lexists(root / "participants.tsv") for root in roots)
    if not has_own and not given and dataset.raw_root:
        roots.append(dataset.raw_root)
        logger.info("The participants' tables are those of %s.", dataset.raw_root)
    paths = [root / "participants.tsv" for root in roots]
    named = [path for path in paths if path.exists() or path.is_symlink()][:1]
    files = [_read(path, dataset) for path in (*named, *map(Path, dict.fromkeys(given)))]
    faults: dict[str, BidsnetError] = {}
    for path in (path for root in roots for path in _optional_tables(root, dataset)):
        try:
            files.append(_read(path, dataset))
        except BidsnetError as error:  # it may well be about something else
            faults.setdefault(_table_name(path), error)
            logger.warning("Its columns cannot be used: %s", error)
    if is_needed and not files:
        raise MissingInputError(
            f"{paths[0]} does not exist. Make it, with the column participant_id and the target, "
            "or give a table with --phenotype."
        )
    return Phenotypes(files, MISSING | {value_key(value) for value in missing}, faults)


def _optional_tables(root: Path, dataset: Dataset) -> list[Path]:
    people = sorted({scan.participant for scan in dataset.scans})
    sessions = [root / "sessions.tsv", *(root / p / f"{p}_sessions.tsv" for p in people)]
    return [*filter(Path.exists, sessions), *sorted((root / "phenotype").rglob("[!.]*.tsv"))]


def _read(path: Path, dataset: Dataset) -> _File:
    is_one_persons = _table_name(path) != path.stem
    table = read_table(path, _SESSION_COLUMNS if is_one_persons else ID_COLUMNS)
    if is_one_persons:
        people = [path.parent.name] * len(table.rows)
    else:
        people = row_owners(table, dataset.subjects)
    name = _table_name(path)
    column = next((name for name in _SESSION_COLUMNS if _holds(table, name)), None)
    # Where each person has one row of participants.tsv, a session is just one more fact.
    if column and (name != "participants" or len(set(people)) < len(people)):
        texts = table.texts(column)
    else:
        texts = [path.parent.name if path.parent.name.startswith("ses-") else ""] * len(people)
    sessions = [None if text.casefold() in MISSING else session_key(text) for text in texts]
    return _File(name, table, people, sessions)


def _table_name(path: Path) -> str:
    return "sessions" if path.name == f"{path.parent.name}_sessions.tsv" else path.stem


def _holds(table: Table, column: str) -> bool:
    return bool(column) and fold_name(column) in map(fold_name, table.header)


def _check_agreement(name: str, cells: Sequence[Cell], files: Sequence[_File]) -> None:
    seen: dict[str, list[Cell]] = {}
    for cell in cells if len(files) > 1 else ():
        for other in seen.setdefault(cell.person, []):
            overlaps = None in (cell.session, other.session) or cell.session == other.session
            if overlaps and other.path != cell.path and not _are_equal(cell.text, other.text):
                tables = dict.fromkeys(f"{file.name}.{name}" for file in files)
                raise DataError(
                    f"The column {name} is ambiguous: for {cell.person}, {other.path} has "
                    f"{other.text!r} and {cell.path} has {cell.text!r}. "
                    + (
                        f"Write {' or '.join(tables)}."
                        if len(tables) > 1
                        else "Mend or rename one."
                    )
                )
        seen[cell.person].append(cell)


def _are_equal(first: str, second: str) -> bool:
    try:
        return float(first.replace(",", ".")) == float(second.replace(",", "."))
    except ValueError:
        return value_key(first) == value_key(second)
