"""Text into rows of cells, whatever its separator and however its quotes are used."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

Rows = list[tuple[int, list[str]]]
"""Each row's line number and cells."""
_SEPARATORS = "\t;,| "
_LINES_TO_JUDGE = 100


def split_cells(text: str, is_key: Callable[[str], bool]) -> Rows:
    """Split the text of a table into rows of cells, with their line numbers.

    `is_key` says whether a cell is one that the header has to hold. It may never be true.
    """
    separator = _choose_separator(text, is_key)
    if '"' in text:
        return list(_split_quoted(text.split("\n"), separator))
    reader = _csv_reader(io.StringIO(text), separator)
    return [(reader.line_num, row) for row in reader]


def _csv_reader(lines: Iterator[str], separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=separator in ", ", strict=True)


def _choose_separator(text: str, is_key: Callable[[str], bool]) -> str:
    """Of the separators that most opening lines hold, pick the one that splits them most evenly."""
    lines = [line for line in text.split("\n", _LINES_TO_JUDGE)[:-1] if line.strip()] or [text]

    def is_common(separator: str) -> bool:
        return 2 * sum(separator in line.strip(" ") for line in lines) > len(lines)

    def merit(separator: str) -> tuple[bool, int]:
        rows = [row for line in lines if len(row := _literal_cells(line, separator)) > 1]
        has_key = any(is_key(cell) for row in rows for cell in row)
        return has_key, max(Counter(map(len, rows)).values(), default=0)

    common = list(filter(is_common, _SEPARATORS))
    if common == [" "] and is_key(lines[0]):  # one column, whose values hold spaces
        return "\t"
    if not common:
        return next((separator for separator in _SEPARATORS[:-1] if separator in text), "\t")
    candidates = [separator for separator in common if separator != " "] or common
    return max(candidates, key=merit) if len(candidates) > 1 else candidates[0]


def _split_quoted(lines: list[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Split lines that hold quotes into numbered rows.

    A quote that opens no proper cell, such as a ditto or an inch mark, is only a character.
    """
    width = _usual_width(lines, separator)

    def as_row(line: str) -> list[str] | None:
        """Return a line's cells, if it is a whole row. Two stray quotes can look like one cell."""
        for cells in (_literal_cells(line, separator), line.split(separator)):
            if len(cells) >= width and not "".join(cells[width:]).strip():
                return cells
        return None

    start = 0
    while start < len(lines):
        whole_row = as_row(lines[start])
        reader = _csv_reader((f"{lines[i]}\n" for i in range(start, len(lines))), separator)
        try:
            cells, n_lines = next(reader), reader.line_num
        except csv.Error:
            cells, n_lines = whole_row or _literal_cells(lines[start], separator), 1
        if whole_row:
            # What follows an opening quote may be other people's rows, which start with an id.
            further = filter(None, map(as_row, lines[start + 1 : start + n_lines]))
            hides_rows = any(_has_digit(row[0]) == _has_digit(whole_row[0]) for row in further)
            has_ditto = '"' in lines[start].split(separator)
            if hides_rows or (has_ditto and n_lines > 1) or len(cells) < width:
                cells, n_lines = whole_row, 1
        yield start + 1, cells
        start += n_lines


def _has_digit(text: str) -> bool:
    return any(map(str.isdigit, text))


def _usual_width(lines: list[str], separator: str) -> int:
    """Return the commonest number of cells in a line.

    It is judged, where there are any, by the lines whose quotes hide no separator.
    """
    opening = [line for line in lines[:_LINES_TO_JUDGE] if line.strip()]
    widths = [(len(_literal_cells(line, separator)), line.count(separator) + 1) for line in opening]
    certain = [cells for cells, pieces in widths if cells == pieces > 1]
    return Counter(certain or [cells for cells, _ in widths]).most_common(1)[0][0]


def _literal_cells(line: str, separator: str) -> list[str]:
    """Split one line. Only a cell that both starts and ends with a quote is unquoted."""
    mark = re.escape(separator)
    skipped = " *" if separator in ", " else ""
    cell = re.compile(rf'{skipped}(?:"(?!{mark})((?:[^"]|"")*)"|([^{mark}]*)){mark}')
    return [plain or quoted.replace('""', '"') for quoted, plain in cell.findall(line + separator)]
