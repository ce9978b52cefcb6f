"""The one reader of tables, as people and spreadsheets really save them."""

import csv
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, partial
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from bidsnet.errors import DataError, UsageError
from bidsnet.io.formats.cells import Rows, split_cells
from bidsnet.io.formats.files import read_text, require_file
from bidsnet.io.formats.placeholders import MISSING
from bidsnet.util.text import listing, suggest

_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u2060\ufeff]")
_LINES_TO_JUDGE = 25
_NOTHING = "(?!)"
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+")


def normalise_unicode(text: str) -> str:
    """Remove the differences that no reader can see, such as how an accent is stored."""
    return text if text.isascii() else unicodedata.normalize("NFC", _INVISIBLE.sub("", text))


def fold_name(text: str) -> str:
    """Remove from a name the differences of case and spacing that creep into tables."""
    return "_".join(normalise_unicode(text.casefold()).split())


@dataclass(frozen=True)
class Table:
    """A file's header and rows, as text."""

    path: Path
    header: list[str]
    rows: list[list[str]]
    lines: list[int]
    """Each row's line in the file."""

    def position(self, column: str) -> int | None:
        """Find a column by its exact name, or else whatever its case; None if there is none."""
        matches = [i for i, name in enumerate(self.header) if name == column]
        if not matches:
            folded = fold_name(column)
            matches = [i for i, name in enumerate(self.header) if fold_name(name) == folded]
        if len(matches) > 1:
            raise DataError(f"{self.path} has {len(matches)} columns named {column!r}. Keep one.")
        return matches[0] if matches else None

    def has(self, column: str) -> bool:
        """Say whether it has a column, whatever its case."""
        return bool(column) and fold_name(column) in self._folded_header

    @cached_property
    def _folded_header(self) -> set[str]:
        return set(map(fold_name, self.header))

    def require(self, column: str) -> int:
        """Find a column, or raise an error that suggests the nearest names."""
        position = self.position(column)
        if position is None:
            hint = suggest(column, self.header)
            raise UsageError(f"{self.path} has no column {column!r}. {hint}")
        return position

    def texts(self, column: str) -> list[str]:
        """Return a column's cells, without the spaces around them."""
        position = self.require(column)
        return [row[position].strip() for row in self.rows]

    def numbers(self, positions: Sequence[int] | None = None) -> np.ndarray:
        """Parse all columns, or those at `positions`, as rows × columns. Missing values are NaN."""
        names, rows = self.header, self.rows
        if positions is not None:
            rows = [[row[i] for i in positions] for row in rows]
            names = [names[i] for i in positions]
        try:
            return np.array(rows, dtype=np.float64).reshape(len(rows), len(names))
        except ValueError:
            pass
        cells = [cell.strip().replace("−", "-") for row in rows for cell in row]
        with_comma = [cell for cell in cells if "," in cell]
        # 0,25 can only be a fraction. 1,250 may be either, unless other values settle it.
        may_be_thousands = all(map(_THOUSANDS.fullmatch, with_comma))
        if not may_be_thousands and not any("." in cell for cell in cells):
            cells = [cell.replace(",", ".") for cell in cells]
        values = np.empty(len(cells))
        for i, cell in enumerate(cells):
            try:
                values[i] = np.nan if cell.casefold() in MISSING else float(cell)
            except ValueError:
                row, column = divmod(i, len(names))
                raise DataError(
                    f"{self.path}, line {self.lines[row]}, column {names[column]!r}: {cell!r} is "
                    "not a plain number. Write it as 1234.5, or n/a if it is missing."
                ) from None
        return values.reshape(len(rows), len(names))


def read_table(path: Path, key: Sequence[str] = (), corner: str = _NOTHING) -> Table:
    """Read a table with a header, whatever its separator, titles and empty rows.

    `key` gives names, of which the header has to hold one, unless it has a cell that matches the
    expression `corner`. Of a workbook, the first sheet is read.
    """
    numbered = read_rows(path, key, corner)
    start = _header_position(path, [row for _, row in numbered[:_LINES_TO_JUDGE]], key, corner)
    header = [name.strip() for name in numbered[start][1]]
    body = [(line, row) for line, row in numbered[start + 1 :] if not _is_comment(row)]
    # Drop the columns at the right that have neither a name nor a value.
    while not header[-1] and not any("".join(row[len(header) - 1 :]).strip() for _, row in body):
        header.pop()
    for line, row in body:
        if len(row) < len(header) or any(map(str.strip, row[len(header) :])):
            raise DataError(
                f"{path}, line {line} has {len(row)} values, but the header has {len(header)}. "
                "Mend or remove that line; the file may be cut short."
            )
        del row[len(header) :]
    return Table(path, header, [row for _, row in body], [line for line, _ in body])


def read_rows(path: Path, key: Sequence[str] = (), corner: str = _NOTHING) -> Rows:
    """Read the rows that are not empty, as text. `key` and `corner` are as for `read_table`."""
    is_workbook = path.suffix.casefold() in (".xlsx", ".xlsm")
    numbered = _sheet_rows(path) if is_workbook else _text_rows(path, partial(_is_key, key, corner))
    return [(line, row) for line, row in numbered if any(map(str.strip, row))]


def _is_key(key: Sequence[str], corner: str, cell: str) -> bool:
    return fold_name(cell) in key or bool(re.fullmatch(corner, fold_name(cell)))


def _text_rows(path: Path, is_key: Callable[[str], bool]) -> Rows:
    if path.suffix.casefold() in (".xls", ".ods"):
        raise DataError(f"{path} is in a format that cannot be read. Save it as .xlsx or TSV.")
    try:
        return split_cells(normalise_unicode(read_text(path)), is_key)
    except csv.Error as error:
        raise DataError(f"{path} is not a readable table ({error}). Save it as TSV.") from None


def _sheet_rows(path: Path) -> Rows:
    """Read a workbook's first sheet. Formulas count by the values that were saved with them."""
    import openpyxl

    require_file(path)
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles that openpyxl drops
            sheet = openpyxl.load_workbook(path, data_only=True).worksheets[0]
    except (BadZipFile, LookupError, SyntaxError, TypeError, ValueError) as error:
        raise DataError(f"{path} is not a whole workbook ({error}). Save it again.") from None
    return [(line, list(map(_cell_text, row))) for line, row in enumerate(sheet.values, 1)]


def _cell_text(value: object) -> str:
    if isinstance(value, datetime):
        return value.isoformat().removesuffix("T00:00:00")
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return "" if value is None else normalise_unicode(str(value))


def _header_position(path: Path, rows: list[list[str]], key: Sequence[str], corner: str) -> int:
    if not rows:
        raise DataError(f"{path} is empty. Restore it, or remove it.")
    if key:
        for position, row in enumerate(rows):
            if any(_is_key(key, corner, cell) for cell in row):
                return position
        raise DataError(
            f"{path} has no column {key[0]!r}; its first row is {listing(rows[0])}. Name one so."
        )
    # A title fills a cell or two; a header fills about as many as the rows do.
    width = Counter(map(len, rows[::-1])).most_common(1)[0][0]
    filled = [0 if _is_comment(row) else sum(bool(cell.strip()) for cell in row) for row in rows]
    return next((i for i, count in enumerate(filled) if 2 * count > width), 0)


def is_commented(cell: str) -> bool:
    """Whether a cell starts a comment. A spreadsheet's errors, such as #DIV/0!, do not."""
    return cell.startswith("#") and not re.fullmatch(r"#(N/A|[A-Z/0]+[!?])", cell, re.IGNORECASE)


def _is_comment(row: list[str]) -> bool:
    return row[0].startswith("# ") and not any(row[1:])
