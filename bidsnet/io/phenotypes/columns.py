"""A column about people: its values by person and session, as text or as numbers."""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from bidsnet.errors import DataError
from bidsnet.io.formats.files import read_json, sidecar_of
from bidsnet.io.formats.placeholders import doubtful_numbers, doubtful_texts
from bidsnet.io.formats.tables import Table, fold_name
from bidsnet.io.phenotypes.participants import value_key
from bidsnet.util.text import listing

_EMPTY_ENTRIES: tuple[object, ...] = (None, "", "n/a", {})
_NUMBER = re.compile(r"[-+−]?[\d.,]*\d[\d.,]*([eE][-+]?\d+)?")


class Cell(NamedTuple):
    """One value in a table about people, with whose it is and where it was read."""

    person: str
    session: str | None
    """None for a value that holds in every session."""
    text: str
    path: Path
    line: int


class Subject(NamedTuple):
    """A person, and the sessions whose scans make up one row of an analysis."""

    person: str
    sessions: Sequence[str | None]


@dataclass(frozen=True, eq=False)
class Column:
    """One variable about people, gathered from every table that has it."""

    name: str
    header: str
    """Its name in the table, without that of the table or a session."""
    cells: Sequence[Cell]
    """The cells that are not missing."""
    is_lenient: bool = False
    """Whether a value that would be refused counts as missing instead."""

    @cached_property
    def looks_numeric(self) -> bool:
        """Whether most of its values are written as numbers."""
        return 2 * sum(bool(_NUMBER.fullmatch(cell.text)) for cell in self.cells) > len(self.cells)

    @cached_property
    def _sidecar_entry(self) -> dict[str, object]:
        """What the JSON sidecars of its tables say of it, with the keys in lower case."""
        tables = {cell.path for cell in self.cells}
        # Each person's sessions table inherits the dataset's one sidecar.
        sessions_tables = [table for table in tables if table.stem.endswith("_sessions")]
        inherited = [table.parents[1] / "sessions.json" for table in sessions_tables]
        merged: dict[str, object] = {}
        for path in filter(Path.is_file, {*map(sidecar_of, tables), *inherited}):
            for name, entry in read_json(path).items():
                if fold_name(name) == fold_name(self.header) and isinstance(entry, dict):
                    filled = [key for key in entry if entry[key] not in _EMPTY_ENTRIES]
                    for key in filled:
                        agrees = merged.setdefault(key.casefold(), entry[key]) == entry[key]
                        if not agrees:  # neither table's value can then speak for the column
                            merged[key.casefold()] = None
        return merged

    def _is_in_declared_range(self, value: float) -> bool:
        low, high = self._sidecar_entry.get("minimum"), self._sidecar_entry.get("maximum")
        if isinstance(low, int | float) and isinstance(high, int | float):
            return low <= value <= high
        return False

    def declared_type(self) -> Literal["classes", "continuous"] | None:
        """Return what the JSON sidecars of its tables say that it holds, if they agree."""
        keys = self._sidecar_entry.keys()
        is_score = bool(keys & {"units", "minimum", "maximum"})
        has_levels = "levels" in keys
        if is_score == has_levels:
            return None
        return "continuous" if is_score else "classes"

    def texts(self, subjects: Iterable[Subject], are_named: bool = False) -> list[str | None]:
        """Return each subject's value in its commonest spelling; None where there is none.

        A value that may stand for a missing one is refused, unless `are_named` says that the user
        has named the values that count.
        """
        cells = list(map(self._single_cell, subjects))
        keys = [value_key(cell.text) if cell else "" for cell in cells]
        doubtful = set() if are_named else doubtful_texts(set(keys) - {""})
        suspects = [cell for cell, key in zip(cells, keys, strict=True) if cell and key in doubtful]
        if suspects and not self.is_lenient:
            raise self._refusal(suspects)
        return [self._spelling[key] if key and key not in doubtful else None for key in keys]

    def numbers(self, subjects: Iterable[Subject], averaged: bool = False) -> np.ndarray:
        """Return each subject's value as a number; NaN where there is none.

        With `averaged`, a person's sessions may differ, and their mean is taken.
        """
        if averaged:
            by_subject = list(map(self._cells_of, subjects))
        else:
            by_subject = [[cell] if cell else [] for cell in map(self._single_cell, subjects)]
        if self.is_lenient:
            by_subject = _keep_cells(by_subject, lambda cell: _NUMBER.fullmatch(cell.text))
        number_of = self._parse(chain.from_iterable(by_subject))
        suspects = doubtful_numbers(np.array(list(number_of.values())))
        suspects = {value for value in suspects if not self._is_in_declared_range(value)}
        if self.is_lenient:
            by_subject = _keep_cells(by_subject, lambda cell: number_of[cell] not in suspects)
        else:
            self._check_numbers(number_of, suspects)
        values = [[number_of[cell] for cell in cells] for cells in by_subject]
        return np.array([sum(numbers) / len(numbers) if numbers else np.nan for numbers in values])

    def _parse(self, cells: Iterable[Cell]) -> dict[Cell, float]:
        """Parse each file's cells together, since they settle what a comma means in that file."""
        by_file = defaultdict(list)
        for cell in dict.fromkeys(cells):
            by_file[cell.path].append(cell)
        number_of: dict[Cell, float] = {}
        for path, file_cells in by_file.items():
            rows = [[cell.text] for cell in file_cells]
            table = Table(path, [self.name], rows, [cell.line for cell in file_cells])
            number_of |= zip(file_cells, table.numbers()[:, 0], strict=True)
        return number_of

    def _cells_of(self, subject: Subject) -> list[Cell]:
        """Return a subject's cells. Scans without a session take the values of every session."""
        cells = self._by_person.get(subject.person, [])
        if None in subject.sessions:
            return cells
        wanted = {None, *(session_key(session or "") for session in subject.sessions)}
        return [cell for cell in cells if cell.session in wanted]

    def _single_cell(self, subject: Subject) -> Cell | None:
        """Return a subject's one value. Sessions that disagree are refused, unless lenient."""
        cells = self._cells_of(subject)
        if len(cells) > 1 and len({value_key(cell.text) for cell in cells}) > 1:
            if self.is_lenient:
                return None
            raise DataError(
                f"{cells[0].path}: {subject.person} has another {self.name} in each session: "
                f"{listing(cell.text for cell in cells)}. Name one, as in "
                f"{self.name}@{cells[0].session}, or use --sessions separate."
            )
        return cells[0] if cells else None

    def _check_numbers(self, number_of: dict[Cell, float], suspects: set[float]) -> None:
        for cell, value in number_of.items():
            if not np.isfinite(value):
                raise DataError(
                    f"{cell.path}, line {cell.line} has {value:g} in the column {self.name}. "
                    "Write a number, or n/a."
                )
        if suspects:
            refusal = self._refusal([cell for cell in number_of if number_of[cell] in suspects])
            raise DataError(
                f"{refusal} If it is a real value, "
                "give the column a Minimum and a Maximum in the table's JSON sidecar."
            )

    def _refusal(self, suspects: Sequence[Cell]) -> DataError:
        first = suspects[0]
        spellings = {value_key(cell.text): cell.text for cell in suspects}
        options = " ".join(map(_missing_option, spellings.values()))
        return DataError(
            f"{first.path}, line {first.line} has {first.text} in the column {self.name}, which "
            f"looks like a code for a missing value. Declare it with {options}, or write n/a."
        )

    @cached_property
    def _by_person(self) -> dict[str, list[Cell]]:
        by_person = defaultdict(list)
        for cell in self.cells:
            by_person[cell.person].append(cell)
        return dict(by_person)

    @cached_property
    def _spelling(self) -> dict[str, str]:
        """The commonest spelling of each value, by its key. A tie goes to the first in order."""
        counts = Counter(cell.text for cell in self.cells)
        rarest_first = sorted(counts, key=lambda text: (-counts[text], text), reverse=True)
        return {value_key(text): text for text in rarest_first}


def _keep_cells(groups: list[list[Cell]], is_kept: Callable[[Cell], object]) -> list[list[Cell]]:
    return [list(filter(is_kept, cells)) for cells in groups]


def _missing_option(text: str) -> str:
    return f"--missing {text}" if _NUMBER.fullmatch(text) else f"--missing={shlex.quote(text)}"


def session_key(label: str) -> str:
    """Return a key that is equal for `ses-01`, `01` and the `1` that a spreadsheet makes of it."""
    return value_key(label.casefold().removeprefix("ses-"))
