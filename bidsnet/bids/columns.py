"""A column about people: its values by person and session, as text or as numbers."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from bidsnet.bids.participants import value_key
from bidsnet.bids.reading import read_json, sidecar_of
from bidsnet.bids.tables import Table, folded
from bidsnet.errors import DataError, listing

_MISSING_CODES = {
    *(sign * int(digit * size) for sign in (1, -1) for digit in "789" for size in range(2, 7)),
    *range(-9, 0),
}
_NOTHING_SAID: tuple[object, ...] = (None, "", "n/a", {})
_NUMBER = re.compile(r"[-+−]?[\d.,]*\d[\d.,]*([eE][-+]?\d+)?")


class Cell(NamedTuple):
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
    name: str
    header: str
    """Its name in the table, without that of the table or a session."""
    cells: Sequence[Cell]
    """Those that are not missing."""
    is_lenient: bool = False
    """Whether a value that would be refused counts as missing instead."""

    @cached_property
    def looks_numeric(self) -> bool:
        return 2 * sum(bool(_NUMBER.fullmatch(cell.text)) for cell in self.cells) > len(self.cells)

    def declared_type(self) -> Literal["classes", "continuous"] | None:
        """What the JSON sidecars of its tables say that it holds, if they agree."""
        tables = {cell.path for cell in self.cells}
        # Each person's sessions table inherits the dataset's one sidecar.
        inherited = (p.parents[1] / "sessions.json" for p in tables if p.stem.endswith("_sessions"))
        keys: set[str] = set()
        for path in filter(Path.is_file, {*map(sidecar_of, tables), *inherited}):
            for name, entry in read_json(path).items():
                if folded(name) == folded(self.header) and isinstance(entry, dict):
                    keys |= {key.casefold() for key in entry if entry[key] not in _NOTHING_SAID}
        is_score, has_levels = bool(keys & {"units", "minimum", "maximum"}), "levels" in keys
        if is_score == has_levels:
            return None
        return "continuous" if is_score else "classes"

    def texts(self, subjects: Iterable[Subject]) -> list[str | None]:
        """Each value in its commonest spelling; None where there is none."""
        return [self._spelling[value_key(c.text)] if c else None for c in map(self._only, subjects)]

    def numbers(self, subjects: Iterable[Subject], averaged: bool = False) -> np.ndarray:
        """NaN where there is none. With `averaged`, a person's sessions may differ."""
        own = [self._of(s) if averaged else list(filter(None, [self._only(s)])) for s in subjects]
        if self.is_lenient:
            own = [[cell for cell in cells if _NUMBER.fullmatch(cell.text)] for cells in own]
        by_file: dict[Path, dict[Cell, None]] = defaultdict(dict)
        for cell in (cell for cells in own for cell in cells):
            by_file[cell.path][cell] = None
        number: dict[Cell, float] = {}
        for path, cells in by_file.items():
            table = Table(path, [self.name], [[c.text] for c in cells], [c.line for c in cells])
            number |= zip(cells, table.numbers()[:, 0], strict=True)
        suspects = _suspected_codes(np.array(list(number.values())))
        if self.is_lenient:
            own = [[cell for cell in cells if number[cell] not in suspects] for cells in own]
        else:
            self._check(number, suspects)
        return np.array([np.mean([number[c] for c in cells]) if cells else np.nan for cells in own])

    def _of(self, subject: Subject) -> list[Cell]:
        """Scans without a session take the values of every session."""
        cells = self._by_person.get(subject.person, [])
        if None in subject.sessions:
            return cells
        wanted = {None, *(session_key(session or "") for session in subject.sessions)}
        return [cell for cell in cells if cell.session in wanted]

    def _only(self, subject: Subject) -> Cell | None:
        cells = self._of(subject)
        if len(cells) > 1 and len({value_key(cell.text) for cell in cells}) > 1:
            if self.is_lenient:
                return None
            raise DataError(
                f"{cells[0].path}: {subject.person} has another {self.name} in each session: "
                f"{listing(cell.text for cell in cells)}. Name one, as in "
                f"{self.name}@{cells[0].session}, or use --sessions separate."
            )
        return cells[0] if cells else None

    def _check(self, number: dict[Cell, float], suspects: set[int]) -> None:
        for cell, value in number.items():
            place = f"{cell.path}, line {cell.line} has {value:g} in the column {self.name}"
            if not np.isfinite(value):
                raise DataError(f"{place}. Write a number, or n/a.")
            if value in suspects:
                raise DataError(
                    f"{place}, which looks like a code for a missing value. Declare it with "
                    f"--missing {value:g}, or write n/a."
                )

    @cached_property
    def _by_person(self) -> dict[str, list[Cell]]:
        found = defaultdict(list)
        for cell in self.cells:
            found[cell.person].append(cell)
        return dict(found)

    @cached_property
    def _spelling(self) -> dict[str, str]:
        counts = Counter(cell.text for cell in self.cells)
        return {
            value_key(t): t for t in sorted(counts, key=lambda t: (-counts[t], t), reverse=True)
        }


def _suspected_codes(values: np.ndarray) -> set[int]:
    present = _MISSING_CODES.intersection(values)
    return {code for code in present if _stands_apart(code, _beside(code, values))}


def _beside(code: float, values: np.ndarray) -> np.ndarray:
    """The other values, less any more extreme codes."""
    is_beyond = np.isin(values, list(_MISSING_CODES)) & (np.abs(values) > max(abs(code), 100))
    return values[(values != code) & ~is_beyond]


def _stands_apart(code: float, others: np.ndarray) -> bool:
    if not len(others):
        return abs(code) > 100
    if abs(code) > 9:
        return abs(code) > 3 * np.abs(others).max() or code < 0 <= others.min()
    # A small negative number may be a score, unless a wide gap parts it from all the others.
    return (
        len(set(others)) > 2
        and others.min() >= 0
        and others.min() - code > max(np.ptp(others) / 4, 3)
    )


def session_key(label: str) -> str:
    """Equal for `ses-01`, `01` and the `1` that a spreadsheet makes of it."""
    return value_key(label.casefold().removeprefix("ses-"))
