"""Text into rows of cells, whatever its separator and however its quotes are used."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator

Rows = list[tuple[int, list[str]]]
"""Each row's line number and cells."""
_SEPARATORS = "\t;,| "
_LINES_TO_JUDGE = 100


def split_cells(text: str, is_key: Callable[[str], bool]) -> Rows:
    """`is_key` says whether a cell is one that the header has to hold. It may never be true."""
    separator = _separator(text, is_key)
    if '"' in text:
        return list(_with_quotes(text.split("\n"), separator))
    reader = _reader(io.StringIO(text), separator)
    return [(reader.line_num, row) for row in reader]


def _reader(lines: Iterator[str], separator: str) -> "csv._reader":  # type: ignore[name-defined]
    return csv.reader(lines, delimiter=separator, skipinitialspace=separator in ", ", strict=True)


def _separator(text: str, is_key: Callable[[str], bool]) -> str:
    """Of those that most of the opening lines hold, the one that splits them most evenly."""
    lines = [line for line in text.split("\n", _LINES_TO_JUDGE)[:-1] if line.strip()] or [text]
    most = [s for s in _SEPARATORS if 2 * sum(s in line.strip(" ") for line in lines) > len(lines)]
    if most == [" "] and is_key(lines[0]):  # one column, whose values hold spaces
        return "\t"
    if not most:
        return next((s for s in _SEPARATORS[:-1] if s in text), "\t")

    def merit(separator: str) -> tuple[bool, int]:
        rows = [_literal_cells(line, separator) for line in lines]
        has_key = any(is_key(cell) for row in rows if len(row) > 1 for cell in row)
        return has_key, max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)

    candidates = [separator for separator in most if separator != " "] or most
    return max(candidates, key=merit) if len(candidates) > 1 else candidates[0]


def _with_quotes(lines: list[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """A quote that opens no proper cell, such as a ditto or an inch mark, is only a character."""
    width, start = _usual_width(lines, separator), 0

    def as_row(line: str) -> list[str] | None:
        """Its cells, if it is a whole row by itself. Two stray quotes can look like one cell."""
        for cells in (_literal_cells(line, separator), line.split(separator)):
            if len(cells) >= width and not "".join(cells[width:]).strip():
                return cells
        return None

    while start < len(lines):
        whole_row = as_row(lines[start])
        reader = _reader((f"{lines[i]}\n" for i in range(start, len(lines))), separator)
        try:
            cells, count = next(reader), reader.line_num
        except csv.Error:
            cells, count = whole_row or _literal_cells(lines[start], separator), 1
        if whole_row:
            # What follows an opening quote may be other people's rows, which start with an id.
            further = filter(None, map(as_row, lines[start + 1 : start + count]))
            hides_rows = any(_has_digit(row[0]) == _has_digit(whole_row[0]) for row in further)
            has_ditto = '"' in lines[start].split(separator)
            if hides_rows or (has_ditto and count > 1) or len(cells) < width:
                cells, count = whole_row, 1
        yield start + 1, cells
        start += count


def _has_digit(text: str) -> bool:
    return any(map(str.isdigit, text))


def _usual_width(lines: list[str], separator: str) -> int:
    """Judged, where there are any, by the lines whose quotes hide no separator."""
    opening = [line for line in lines[:_LINES_TO_JUDGE] if line.strip()]
    widths = [(len(_literal_cells(line, separator)), line.count(separator) + 1) for line in opening]
    certain = [cells for cells, pieces in widths if cells == pieces > 1]
    return Counter(certain or [cells for cells, _ in widths]).most_common(1)[0][0]


def _literal_cells(line: str, separator: str) -> list[str]:
    """One line's cells. Only one that both starts and ends with a quote is unquoted."""
    mark = re.escape(separator)
    skipped = " *" if separator in ", " else ""
    cell = re.compile(rf'{skipped}(?:"(?!{mark})((?:[^"]|"")*)"|([^{mark}]*)){mark}')
    return [plain or quoted.replace('""', '"') for quoted, plain in cell.findall(line + separator)]
