"""A file that holds one array of numbers, with or without labels: text, NumPy or MATLAB."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from bidsnet.errors import BidsnetError, DataError
from bidsnet.io.formats.cells import Rows
from bidsnet.io.formats.files import require_file
from bidsnet.io.formats.placeholders import MISSING
from bidsnet.io.formats.series import match_regions
from bidsnet.io.formats.tables import Table, fold_name, is_commented, read_rows
from bidsnet.numerics.counters import counters, rises_evenly
from bidsnet.signals.atlas import Atlas, aal
from bidsnet.util.text import listing

_DPABI_VARIABLE, _CONN_VARIABLE = "ROISignals", "Z"
_MOST_COUNTERS = 3
_MOST_BYTES = 500 * 2**20
_MOST_VALUES = 50_000_000
# Labels that programs make up, for either axis.
_COUNTER = re.compile(r"(?:v|x|var|col|column|t|tr|time|vol|volume)?[ _]?(\d+)", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Array:
    """The numbers in one file, with whatever the file says about their two axes."""

    path: Path
    values: np.ndarray
    rows: tuple[str, ...] | None = None
    columns: tuple[str, ...] | None = None
    """The labels of the rows and of the columns, if they say more than a position."""
    volume_axis: int | None = None
    """The axis that is time, if the file itself says so."""
    may_count: tuple[bool, bool] = False, False
    """For each axis, whether its labels could be the numbers of volumes as well as of regions."""

    def transposed(self) -> Self:
        """Swap the rows and the columns, with their labels."""
        return replace(self, values=self.values.T, rows=self.columns, columns=self.rows)

    def series(self, atlas: Atlas) -> np.ndarray:
        """Return the values as volumes × regions, in the atlas's order."""
        return np.ascontiguousarray(self.values[:, self._region_positions(self.columns, atlas)])

    def matrix(self, atlas: Atlas) -> np.ndarray:
        """Return the values as regions × regions, in the atlas's order."""
        if len(set(self.values.shape)) > 1:
            raise DataError(f"{self.path} is not square, as a matrix is. It may be cut short.")
        rows = self._region_positions(self.rows or self.columns, atlas)
        columns = self._region_positions(self.columns or self.rows, atlas)
        return self.values[np.ix_(rows, columns)]

    def _region_positions(self, labels: Sequence[str] | None, atlas: Atlas) -> list[int]:
        """Find each region by its name, or by its value in the atlas's image.

        Only without labels does position count.
        """
        if labels is None:
            if (by_value := self._positions_by_value(atlas)) is not None:
                return by_value
            if self.values.shape[1] != len(atlas.names):
                raise DataError(
                    f"{self.path} has {self.values.shape[1]} regions without names, and the atlas "
                    f"{atlas.label} has {len(atlas.names)}, so it is unclear which is which. Every "
                    "file needs all regions, with NaN for one that is missing."
                )
            return list(range(len(atlas.names)))
        if set(labels) != set(atlas.names):  # they may be the values of this atlas, or of AAL
            for coded in (atlas, aal(len(atlas.names))):
                name_of = dict(zip(map(str, coded.indices), coded.names, strict=True))
                if set(labels) == name_of.keys() and set(coded.names) == set(atlas.names):
                    return match_regions(self.path, [name_of[code] for code in labels], atlas.names)
        return match_regions(self.path, labels, atlas.names)

    def _positions_by_value(self, atlas: Atlas) -> list[int] | None:
        """Find each region's column in HALFpipe's layout; None if the file has another.

        HALFpipe has a column for every value up to the highest, empty where no region has it.
        """
        positions = [index - 1 for index in atlas.indices]
        if min(positions) < 0 or not len(positions) < self.values.shape[1] == max(positions) + 1:
            return None
        return positions if np.isnan(np.delete(self.values, positions, axis=1)).all() else None


def read_array(path: Path, variable: str | None = None) -> Array:
    """Read a file's array, less any rows and columns that only count volumes.

    A vector counts as one row. `variable` picks among the variables of a MATLAB file.
    """
    array = _drop_counters(_read_by_suffix(path, variable), 0)
    return _drop_counters(array.transposed(), 1).transposed()


def _drop_counters(array: Array, axis: int) -> Array:
    """Drop the columns that count the rows. `axis` is the axis of those rows in the file."""
    is_counter = counters(array.values)
    if not 0 < is_counter.sum() <= min(_MOST_COUNTERS, len(is_counter) - 2):
        return array
    columns = array.columns
    if columns:
        columns = _informative_labels(list(itertools.compress(columns, ~is_counter)))
    return replace(array, values=array.values[:, ~is_counter], columns=columns, volume_axis=axis)


def _read_by_suffix(path: Path, variable: str | None) -> Array:
    if require_file(path).stat().st_size > _MOST_BYTES:
        raise DataError(f"{path} is over {_MOST_BYTES >> 20} MB. Give one scan's regions a file.")
    if path.suffix.casefold() not in (".npy", ".mat"):
        return _read_text_array(path)
    try:
        if path.suffix.casefold() == ".mat":
            return _read_matlab(path, variable)
        return Array(path, _as_floats(path, np.lib.format.open_memmap(path, "r")))
    except BidsnetError:
        raise
    except Exception as error:  # these parsers raise nearly any type for a damaged file
        raise DataError(
            f"{path} is not a whole {path.suffix} file of numbers ({error}). Save it again."
        ) from None


def _read_matlab(path: Path, variable: str | None) -> Array:
    from scipy.io import loadmat, matlab, whosmat
    from scipy.sparse import issparse

    if matlab.matfile_version(path)[0] == 2:  # -v7.3, which is HDF5 with the axes reversed
        from h5py import Dataset, File

        with File(path, "r") as file:
            shapes = {key: item.shape for key, item in file.items() if isinstance(item, Dataset)}
            name = _choose_variable(path, shapes, variable)
            return Array(path, _as_floats(path, file[name]).T, volume_axis=_volume_axis(name))
    not_numeric = "char", "cell", "struct", "object"
    shapes = {name: shape for name, shape, kind in whosmat(path) if kind not in not_numeric}
    name = _choose_variable(path, shapes, variable)
    _check_shape(path, shapes[name])
    stored = loadmat(path, variable_names=[name])[name]
    values = _as_floats(path, stored.toarray() if issparse(stored) else stored)
    return Array(path, values, volume_axis=_volume_axis(name))


def _volume_axis(variable: str) -> int | None:
    return 0 if variable == _DPABI_VARIABLE else None


def _choose_variable(path: Path, shapes: dict[str, tuple[int, ...]], wanted: str | None) -> str:
    arrays = [name for name, shape in shapes.items() if np.prod(shape) > 1]
    preferred = [wanted] if wanted else [_DPABI_VARIABLE, _CONN_VARIABLE]
    candidates = [name for name in arrays if name in preferred]
    if not candidates and not wanted:
        candidates = arrays
    if len(candidates) != 1:
        raise DataError(
            f"{path} has these arrays of numbers: {listing(arrays) or 'none'}. Name the one to "
            "read with --variable; it cannot lie within a struct or a cell."
        )
    return candidates[0]


def _check_shape(path: Path, shape: tuple[int, ...]) -> None:
    if sum(size > 1 for size in shape) > 2 or not 1 < np.prod(shape, dtype=float) <= _MOST_VALUES:
        raise DataError(
            f"{path} holds an array of the shape {shape}. Give each scan a file of its own, with "
            f"two axes and at most {_MOST_VALUES:,} values."
        )


def _as_floats(path: Path, stored: Any) -> np.ndarray:
    _check_shape(path, stored.shape)
    if stored.dtype.kind not in "iuf":
        raise DataError(f"{path} holds values of the type {stored.dtype}. Give real numbers.")
    return np.atleast_2d(np.array(stored, np.float64).squeeze())


def _read_text_array(path: Path) -> Array:
    numbered = [(line, [cell.strip() for cell in row]) for line, row in read_rows(path)]
    if path.suffix.casefold() == ".1d":  # AFNI has no empty values, only stray separators
        numbered = [(line, list(filter(None, row))) for line, row in numbered]
    comments = [row for _, row in numbered if _is_comment(row)]
    comment_headers = [[name for cell in row if (name := cell.lstrip("#% "))] for row in comments]
    body = _drop_titles([(line, row) for line, row in numbered if not _is_comment(row)])
    # An empty column stays if a header in a comment names it.
    if not body or len(body[-1][1]) not in map(len, comment_headers):
        body = _drop_margins(body)
    if not body:
        raise DataError(f"{path} holds no numbers. Restore it, or remove it.")
    rows = [row for _, row in body]
    width = Counter(map(len, rows[::-1])).most_common(1)[0][0]

    header: list[str] = []
    if len(rows) > 1 and _are_labels(rows[0], rows):
        header = rows.pop(0)
        body = body[1:]
        if len(header) == width - 1:  # R leaves out the corner
            header = ["", *header]
    header = header or next((row for row in comment_headers[::-1] if len(row) == width), [])
    lines = [line for line, _ in body]
    numbered_header = [(lines[0] - 1, header)] if header else []
    for line, row in numbered_header + body:
        if len(row) != width:
            raise DataError(
                f"{path}, line {line} has {len(row)} values, but most have {width}. Mend or "
                "remove that line; the file may be cut short."
            )

    table = Table(path, header or [str(i + 1) for i in range(width)], rows, lines)
    if [fold_name(name) for name in header[:2]] == ["file", "sub-brick"]:  # 3dROIstats
        return Array(path, table.numbers(range(2, width)), None, _informative_labels(header[2:]), 0)
    first_column = [row[0] for row in rows]
    has_row_labels = width > 1 and len(rows) > 1 and _are_labels(first_column, rows)
    if has_row_labels:
        header = header[1:]
    # A row of numbers may have gaps because they are an atlas's values; an index, by censoring.
    may_count = _may_count(first_column, allows_gaps=True), _may_count(header, allows_gaps=False)
    values = table.numbers(range(1, width) if has_row_labels else None)
    row_labels = _informative_labels(first_column) if has_row_labels else None
    column_labels = _informative_labels(header) if header else None
    return Array(path, values, row_labels, column_labels, may_count=may_count)


def _is_comment(row: list[str]) -> bool:
    first = next(filter(None, row))
    return is_commented(first) or first.startswith("% ")


def _drop_titles(body: Rows) -> Rows:
    """Drop the opening rows that hold words, and fill under half as many cells as is usual."""
    usually_filled = np.median([sum(map(bool, row)) for _, row in body[-25:]]) if body else 0
    while body and 2 * sum(map(bool, body[0][1])) < usually_filled and _has_words(body[0][1]):
        body = body[1:]
    return body


def _drop_margins(body: Rows) -> Rows:
    """Drop the empty columns to the left and the right."""
    start = min((_count_leading_blanks(row) for _, row in body), default=0)
    end = max((len(row) - _count_leading_blanks(row[::-1]) for _, row in body), default=0)
    return [(line, row[start:end]) for line, row in body]


def _count_leading_blanks(row: list[str]) -> int:
    return next(i for i, cell in enumerate(row) if cell)


def _parse_number(cell: str) -> float | None:
    """Return a cell's number, NaN for a missing value, or None for a word."""
    try:
        return float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return np.nan if cell.casefold() in MISSING else None


def _has_words(cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells if cell]
    return 2 * sum(_parse_number(cell) is None for cell in filled) > len(filled)


def _are_labels(cells: Sequence[str], rows: Sequence[Sequence[str]]) -> bool:
    """Whether the cells of a first row or column are labels, and not data.

    Labels are words, a count of volumes or seconds, or distinct whole codes beside fractions.
    """
    if _has_words(cells):
        return True
    values = np.array(list(map(_parse_number, cells)), float)
    values = values[1:] if np.isnan(values[0]) else values  # the corner
    if len(values) < 3 or not np.isfinite(values).all():
        return False
    if _is_count(values) or (len(values) > 4 and rises_evenly(values)):
        return True
    is_coded = not np.any(values % 1) and values.min() >= 0 and len(set(values)) == len(values)
    inner_cells = (cell for row in rows[1:] for cell in row[1:])
    return is_coded and any((_parse_number(cell) or 0) % 1 > 0 for cell in inner_cells)


def _is_count(values: np.ndarray) -> bool:
    """Whether the values rise in equal steps from 0, or from the first step."""
    return values[0] in (0, values[1] - values[0]) and rises_evenly(values)


def _may_count(cells: Sequence[str], allows_gaps: bool) -> bool:
    """Whether labels could number volumes from any start, as pandas does once some are dropped."""
    matches = [_COUNTER.fullmatch(cell) for cell in cells]
    texts = [match[1] if match else cell for match, cell in zip(matches, cells, strict=True)]
    values = np.array(list(map(_parse_number, texts)), float)
    if len(values) < 3 or not np.isfinite(values).all():
        return False
    return rises_evenly(values) or (allows_gaps and bool(counters(values[:, None])[0]))


def _informative_labels(cells: Sequence[str]) -> tuple[str, ...] | None:
    """Return the labels in one spelling, or None if they only count.

    AFNI writes a region's value as #2001 or Mean_2001.
    """
    labels = [re.sub(r"^#?(?:NZ)?(?:Mean_)?(?=\d+$)", "", cell, flags=re.I) for cell in cells]
    counts = [int(match[1]) for label in labels if (match := _COUNTER.fullmatch(label))]
    is_counted = len(counts) == len(labels)
    numbers = np.array(counts if is_counted else list(map(_parse_number, labels)), float)
    if len(numbers) < 2 or not np.isfinite(numbers).all():
        return tuple(labels)
    if _is_count(numbers):
        return None
    return tuple(labels if is_counted else (f"{number:.12g}" for number in numbers))
