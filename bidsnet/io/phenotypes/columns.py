"""A column about people: its values by person and session, as text or as numbers."""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from bidsnet.errors import DataError
from bidsnet.io.formats.files import read_json, sidecar_of
from bidsnet.io.formats.placeholders import doubtful_numbers, doubtful_texts
from bidsnet.io.formats.tables import Table, fold_name
from bidsnet.io.phenotypes.participants import value_key
from bidsnet.util.text import listing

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

    @cached_property
    def _described(self) -> dict[str, object]:
        """What the JSON sidecars of its tables say of it, with the keys in lower case."""
        tables = {cell.path for cell in self.cells}
        # Each person's sessions table inherits the dataset's one sidecar.
        inherited = (p.parents[1] / "sessions.json" for p in tables if p.stem.endswith("_sessions"))
        said: dict[str, object] = {}
        for path in filter(Path.is_file, {*map(sidecar_of, tables), *inherited}):
            for name, entry in read_json(path).items():
                if fold_name(name) == fold_name(self.header) and isinstance(entry, dict):
                    said |= {k.casefold(): v for k, v in entry.items() if v not in _NOTHING_SAID}
        return said

    def _is_in_declared_range(self, value: float) -> bool:
        low, high = self._described.get("minimum"), self._described.get("maximum")
        if isinstance(low, int | float) and isinstance(high, int | float):
            return low <= value <= high
        return False

    def declared_type(self) -> Literal["classes", "continuous"] | None:
        """What the JSON sidecars of its tables say that it holds, if they agree."""
        keys = self._described.keys()
        is_score, has_levels = bool(keys & {"units", "minimum", "maximum"}), "levels" in keys
        if is_score == has_levels:
            return None
        return "continuous" if is_score else "classes"

    def texts(self, subjects: Iterable[Subject], are_named: bool = False) -> list[str | None]:
        """Each value in its commonest spelling; None where there is none.

        One that may stand for a missing value is refused, unless the user has said which values
        count: then they `are_named`.
        """
        cells = list(map(self._only, subjects))
        keys = [value_key(cell.text) if cell else "" for cell in cells]
        doubtful = set() if are_named else doubtful_texts(set(keys) - {""})
        suspects = [cell for cell, key in zip(cells, keys, strict=True) if cell and key in doubtful]
        if suspects and not self.is_lenient:
            raise self._refusal(suspects)
        return [self._spelling[key] if key and key not in doubtful else None for key in keys]

    def numbers(self, subjects: Iterable[Subject], averaged: bool = False) -> np.ndarray:
        """NaN where there is none. With `averaged`, a person's sessions may differ."""
        by_subject = [
            self._of(s) if averaged else list(filter(None, [self._only(s)])) for s in subjects
        ]
        if self.is_lenient:
            by_subject = [
                [cell for cell in cells if _NUMBER.fullmatch(cell.text)] for cells in by_subject
            ]
        by_file: dict[Path, dict[Cell, None]] = defaultdict(dict)
        for cell in (cell for cells in by_subject for cell in cells):
            by_file[cell.path][cell] = None
        number: dict[Cell, float] = {}
        for path, cells in by_file.items():
            table = Table(path, [self.name], [[c.text] for c in cells], [c.line for c in cells])
            number |= zip(cells, table.numbers()[:, 0], strict=True)
        suspects = doubtful_numbers(np.array(list(number.values())))
        suspects = {value for value in suspects if not self._is_in_declared_range(value)}
        if self.is_lenient:
            by_subject = [
                [cell for cell in cells if number[cell] not in suspects] for cells in by_subject
            ]
        else:
            self._check(number, suspects)
        return np.array(
            [np.mean([number[c] for c in cells]) if cells else np.nan for cells in by_subject]
        )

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

    def _check(self, number: dict[Cell, float], suspects: set[float]) -> None:
        for cell, value in number.items():
            if not np.isfinite(value):
                raise DataError(
                    f"{cell.path}, line {cell.line} has {value:g} in the column {self.name}. Write "
                    "a number, or n/a."
                )
        if suspects:
            refusal = self._refusal([cell for cell, value in number.items() if value in suspects])
            raise DataError(
                f"{refusal} If it is a real value, give the column a Minimum and a Maximum in the "
                "table's JSON sidecar."
            )

    def _refusal(self, suspects: Sequence[Cell]) -> DataError:
        first, values = suspects[0], {value_key(cell.text): cell.text for cell in suspects}
        return DataError(
            f"{first.path}, line {first.line} has {first.text} in the column {self.name}, which "
            "looks like a code for a missing value. Declare it with "
            f"{' '.join(map(_declaration, values.values()))}, or write n/a."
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


def _declaration(text: str) -> str:
    return f"--missing {text}" if _NUMBER.fullmatch(text) else f"--missing={shlex.quote(text)}"


def session_key(label: str) -> str:
    """Equal for `ses-01`, `01` and the `1` that a spreadsheet makes of it."""
    return value_key(label.casefold().removeprefix("ses-"))
