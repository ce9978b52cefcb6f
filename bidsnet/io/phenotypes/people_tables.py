"""The tables about people: participants.tsv, sessions tables, phenotype/, and --phenotype."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from bidsnet.errors import BidsnetError, DataError, MissingInputError, UsageError
from bidsnet.io.datasets.discovery import Dataset
from bidsnet.io.formats.files import first_present
from bidsnet.io.formats.placeholders import MISSING
from bidsnet.io.formats.tables import Table, read_table
from bidsnet.io.phenotypes.columns import Cell, Column, session_key
from bidsnet.io.phenotypes.participants import (
    FREESURFER_CORNER,
    ID_COLUMNS,
    row_owners,
    sessions_in_ids,
    value_key,
)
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
SESSION_COLUMNS = ("session_id", "session", "ses")


@dataclass(frozen=True, eq=False)
class PeopleTable:
    """One table, with the person and the session of each row."""

    name: str
    """What `TABLE.` calls it. Several files may share one."""
    table: Table
    people: list[str]
    sessions: list[str | None]

    def cells(self, column: str) -> Iterator[Cell]:
        """Yield a column's cells. Refuse a table with several rows for one person and session."""
        units = Counter(zip(self.people, self.sessions, strict=True))
        if repeated := [person for (person, _), count in units.items() if count > 1]:
            raise DataError(
                f"{self.table.path} has several rows for {listing(repeated)}. Keep one row each, "
                "or tell them apart in a column session_id."
            )
        path, lines = self.table.path, self.table.lines
        rows = zip(self.people, self.sessions, self.table.texts(column), lines, strict=True)
        return (Cell(person, session, text, path, line) for person, session, text, line in rows)


class _Location(NamedTuple):
    """The files that hold a column, and the parts of the reference to it."""

    files: list[PeopleTable]
    column: str
    table: str | None
    session: str | None


@dataclass(frozen=True, eq=False)
class Phenotypes:
    """All of a dataset's tables about people, from which columns are taken by name."""

    files: list[PeopleTable]
    missing: frozenset[str]
    """The keys of the values that count as missing."""
    faults: dict[str, BidsnetError] = field(default_factory=dict)
    """Why a file could not be read, by its table's name."""
    used: dict[Path, None] = field(default_factory=dict)
    """The files that columns have been taken from."""

    def has(self, reference: str) -> bool:
        """Whether any table has the column `[TABLE.]COLUMN[@SESSION]`."""
        return bool(self._locate(reference).files)

    def column(self, reference: str) -> Column:
        """Gather the column `[TABLE.]COLUMN[@SESSION]`. Tables that share it have to agree."""
        files, name, table, session = self._locate(reference)
        if not files:
            paths = dict.fromkeys(str(file.table.path) for file in self.files[:3])
            where = listing(paths, 2) or "any table"
            hint = suggest(name, [header for file in self.files for header in file.table.header])
            for fault in self.faults.values():
                hint += f" It may be in a table that cannot be read: {fault}"
            raise UsageError(f"There is no column {reference!r} in {where}. {hint}")
        if faults := [self.faults[file.name] for file in files if file.name in self.faults]:
            raise faults[0]
        name = files[0].table.header[files[0].table.require(name)]
        cells = [cell for file in files for cell in file.cells(name)]
        cells = [cell for cell in cells if value_key(cell.text) not in self.missing]
        if len(files) > 1:
            _check_agreement(name, cells, files)
        self.used.update(dict.fromkeys(file.table.path for file in files))
        full_name = f"{table}.{name}" if table else name
        if session is None:
            return Column(full_name, name, cells)
        sessions = sorted({cell.session for cell in cells if cell.session})
        wanted = session_key(session)
        if wanted not in sessions:
            raise UsageError(
                f"{name} has no values of the session {session!r}. {suggest(session, sessions)}"
            )
        cells = [cell._replace(session=None) for cell in cells if cell.session == wanted]
        return Column(f"{full_name}@{session}", name, cells)

    def usual(self, names: Sequence[str]) -> str | None:
        """Name the first of these columns that exists; where tables disagree, the first table's."""
        for name in filter(self.has, names):
            try:
                return self.column(name).name
            except DataError:
                first_file = self._locate(name).files[0]
                return self.column(f"{first_file.name}.{name}").name
        return None

    def listed(self, reference: str | None) -> tuple[set[str], str]:
        """Return who has a row in the tables that hold a column, and what to call those tables."""
        files = self._locate(reference).files if reference else []
        people = {person for file in files for person in file.people}
        if len(files) == 1:
            return people, files[0].table.path.name
        return people, listing(dict.fromkeys(f"the table {file.name}" for file in files))

    @property
    def participants(self) -> set[str]:
        """Everyone who has a row in participants.tsv."""
        files = [file for file in self.files if file.name == "participants"]
        return {person for file in files for person in file.people}

    def _locate(self, reference: str) -> _Location:
        """Try each way to read `[TABLE.]COLUMN[@SESSION]`, since a header may hold . or @."""
        readings: list[tuple[str, str | None]] = [(reference, None)]
        before_at, at, after_at = reference.rpartition("@")
        if at:
            readings.append((before_at, after_at))
        for text, session in readings:
            if files := [file for file in self.files if file.table.has(text)]:
                return _Location(files, text, None, session)
            for table in sorted({file.name for file in self.files}):
                if text.casefold().startswith(f"{table.casefold()}."):
                    column = text[len(table) + 1 :]
                    named = [file for file in self.files if file.name == table]
                    if files := [file for file in named if file.table.has(column)]:
                        return _Location(files, column, table, session)
        without_session = before_at if at else reference
        return _Location([], without_session.rpartition(".")[2], None, None)


def read_phenotypes(
    dataset: Dataset, given: Sequence[str], missing: Sequence[str], is_needed: bool
) -> Phenotypes:
    """Read a dataset's tables about people.

    Parameters
    ----------
    dataset : Dataset
    given : sequence of str
        The paths of further tables, from `--phenotype`.
    missing : sequence of str
        Further values that count as missing, from `--missing`.
    is_needed : bool
        Whether it is an error to find no table.
    """
    roots = list(dict.fromkeys([dataset.bids_dir, dataset.root]))
    has_participants = bool(first_present(root / "participants.tsv" for root in roots))
    if not has_participants and not given and dataset.raw_root:
        roots.append(dataset.raw_root)
        logger.info("The participants' tables are those of %s.", dataset.raw_root)
    paths = [root / "participants.tsv" for root in roots]
    participants = first_present(paths)
    files = [_read_file(participants, dataset)] if participants else []
    files += [_read_file(Path(path), dataset) for path in dict.fromkeys(given)]
    faults: dict[str, BidsnetError] = {}
    for path in (path for root in roots for path in _optional_tables(root, dataset)):
        try:
            files.append(_read_file(path, dataset))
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
    sessions = [root / "sessions.tsv"]
    sessions += [root / person / f"{person}_sessions.tsv" for person in people]
    return [*filter(Path.exists, sessions), *sorted((root / "phenotype").rglob("[!.]*.tsv"))]


def _read_file(path: Path, dataset: Dataset) -> PeopleTable:
    name = _table_name(path)
    folder = path.parent.name
    if name != path.stem:  # one person's sessions table
        table = read_table(path, SESSION_COLUMNS)
        people = [folder] * len(table.rows)
    else:
        table = read_table(path, ID_COLUMNS, FREESURFER_CORNER)
        people = row_owners(table, dataset.subjects)
    column = next((column for column in SESSION_COLUMNS if table.has(column)), None)
    # Where each person has one row of participants.tsv, a session is just one more fact.
    if column and (name != "participants" or len(set(people)) < len(people)):
        texts = table.texts(column)
    else:
        of_folder = folder if folder.startswith("ses-") else ""
        texts = sessions_in_ids(table) or [of_folder] * len(people)
    sessions = [None if text.casefold() in MISSING else session_key(text) for text in texts]
    return PeopleTable(name, table, people, sessions)


def _table_name(path: Path) -> str:
    return "sessions" if path.name == f"{path.parent.name}_sessions.tsv" else path.stem


def _check_agreement(name: str, cells: Sequence[Cell], files: Sequence[PeopleTable]) -> None:
    """Refuse a column for which two files give one person and session different values."""
    seen: dict[str, list[Cell]] = {}
    for cell in cells:
        for other in seen.setdefault(cell.person, []):
            overlaps = None in (cell.session, other.session) or cell.session == other.session
            if overlaps and other.path != cell.path and not _are_equal(cell.text, other.text):
                choices = dict.fromkeys(f"{file.name}.{name}" for file in files)
                remedy = "Mend or rename one"
                if len(choices) > 1:
                    remedy = "Write " + " or ".join(choices)
                raise DataError(
                    f"The column {name} is ambiguous: for {cell.person}, {other.path} has "
                    f"{other.text!r} and {cell.path} has {cell.text!r}. {remedy}."
                )
        seen[cell.person].append(cell)


def _are_equal(first: str, second: str) -> bool:
    try:
        return float(first.replace(",", ".")) == float(second.replace(",", "."))
    except ValueError:
        return value_key(first) == value_key(second)
