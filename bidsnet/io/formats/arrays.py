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
from bidsnet.io.formats.counters import counters, rises_evenly
from bidsnet.io.formats.files import require_file
from bidsnet.io.formats.placeholders import MISSING
from bidsnet.io.formats.series import match_regions
from bidsnet.io.formats.tables import Table, fold_name, is_commented, read_rows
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
    path: Path
    values: np.ndarray
    rows: tuple[str, ...] | None = None
    columns: tuple[str, ...] | None = None
    """Labels that say more than a position."""
    volume_axis: int | None = None
    """Where the file itself says which axis is time."""
    may_count: tuple[bool, bool] = False, False
    """For each axis, whether its labels could be the numbers of volumes as well as of regions."""

    def transposed(self) -> Self:
        return replace(self, values=self.values.T, rows=self.columns, columns=self.rows)

    def series(self, atlas: Atlas) -> np.ndarray:
        """Volumes × the atlas's regions."""
        return np.ascontiguousarray(self.values[:, self._order(self.columns, atlas)])

    def matrix(self, atlas: Atlas) -> np.ndarray:
        if len(set(self.values.shape)) > 1:
            raise DataError(f"{self.path} is not square, as a matrix is. It may be cut short.")
        rows, columns = self.rows or self.columns, self.columns or self.rows
        return self.values[np.ix_(self._order(rows, atlas), self._order(columns, atlas))]

    def _order(self, labels: Sequence[str] | None, atlas: Atlas) -> list[int]:
        """By name, or by value in the atlas's image. Only without labels does position count."""
        if labels is None:
            if (by_value := self._by_value(atlas)) is not None:
                return by_value
            if self.values.shape[1] != len(atlas.names):
                raise DataError(
                    f"{self.path} has {self.values.shape[1]} regions without names, and the atlas "
                    f"{atlas.label} has {len(atlas.names)}, so it is unclear which is which. Every "
                    "file needs all regions, with NaN for one that is missing."
                )
            return list(range(len(atlas.names)))
        for coded in (atlas, aal(len(atlas.names))) if set(labels) != set(atlas.names) else ():
            name_of = dict(zip(map(str, coded.indices), coded.names, strict=True))
            if set(labels) == name_of.keys() and set(coded.names) == set(atlas.names):
                return match_regions(self.path, [name_of[label] for label in labels], atlas.names)
        return match_regions(self.path, labels, atlas.names)

    def _by_value(self, atlas: Atlas) -> list[int] | None:
        """HALFpipe has a column for every value up to the highest, empty where there is none."""
        positions = [index - 1 for index in atlas.indices]
        if min(positions) < 0 or not len(positions) < self.values.shape[1] == max(positions) + 1:
            return None
        return positions if np.isnan(np.delete(self.values, positions, axis=1)).all() else None


def read_array(path: Path, variable: str | None = None) -> Array:
    """A vector counts as one row. `variable` picks among those of a MATLAB file."""
    array = _read(path, variable)
    return _without_counters(_without_counters(array, 0).transposed(), 1).transposed()


def _without_counters(array: Array, axis: int) -> Array:
    """Without the columns that count along its rows, which are the file's `axis`."""
    is_counter = counters(array.values)
    if not 0 < is_counter.sum() <= min(_MOST_COUNTERS, len(is_counter) - 2):
        return array
    columns = array.columns and _telling([*itertools.compress(array.columns, ~is_counter)])
    return replace(array, values=array.values[:, ~is_counter], columns=columns, volume_axis=axis)


def _read(path: Path, variable: str | None) -> Array:
    if require_file(path).stat().st_size > _MOST_BYTES:
        raise DataError(f"{path} is over {_MOST_BYTES >> 20} MB. Give one scan's regions a file.")
    if path.suffix.casefold() not in (".npy", ".mat"):
        return _from_text(path)
    try:
        if path.suffix.casefold() == ".mat":
            return _from_matlab(path, variable)
        return Array(path, _numbers(path, np.lib.format.open_memmap(path, "r")))
    except BidsnetError:
        raise
    except Exception as error:  # these parsers raise nearly any type for a damaged file
        raise DataError(
            f"{path} is not a whole {path.suffix} file of numbers ({error}). Save it again."
        ) from None


def _from_matlab(path: Path, variable: str | None) -> Array:
    from scipy.io import loadmat, matlab, whosmat

    if matlab.matfile_version(path)[0] == 2:  # -v7.3, which is HDF5 with the axes reversed
        import h5py

        with h5py.File(path, "r") as file:
            shapes = {k: v.shape for k, v in file.items() if isinstance(v, h5py.Dataset)}
            name = _variable(path, shapes, variable)
            return Array(path, _numbers(path, file[name]).T, volume_axis=_volume_axis(name))
    others = "char", "cell", "struct", "object"
    shapes = {name: shape for name, shape, kind in whosmat(path) if kind not in others}
    name = _variable(path, shapes, variable)
    _check_shape(path, shapes[name])
    values = _numbers(path, loadmat(path, variable_names=[name])[name])
    return Array(path, values, volume_axis=_volume_axis(name))


def _volume_axis(variable: str) -> int | None:
    return 0 if variable == _DPABI_VARIABLE else None


def _variable(path: Path, shapes: dict[str, tuple[int, ...]], wanted: str | None) -> str:
    arrays = [name for name, shape in shapes.items() if np.prod(shape) > 1]
    found = [
        name
        for name in arrays
        if name in ([wanted] if wanted else (_DPABI_VARIABLE, _CONN_VARIABLE))
    ]
    found = found if found or wanted else arrays
    if len(found) != 1:
        raise DataError(
            f"{path} has these arrays of numbers: {listing(arrays) or 'none'}. Name the one to "
            "read with --variable; it cannot lie within a struct or a cell."
        )
    return found[0]


def _check_shape(path: Path, shape: tuple[int, ...]) -> None:
    if sum(size > 1 for size in shape) > 2 or not 1 < np.prod(shape, dtype=float) <= _MOST_VALUES:
        raise DataError(
            f"{path} holds an array of the shape {shape}. Give each scan a file of its own, with "
            f"two axes and at most {_MOST_VALUES:,} values."
        )


def _numbers(path: Path, stored: Any) -> np.ndarray:
    _check_shape(path, stored.shape)
    if stored.dtype.kind not in "iuf":
        raise DataError(f"{path} holds values of the type {stored.dtype}. Give real numbers.")
    return np.atleast_2d(np.array(stored, np.float64).squeeze())


def _from_text(path: Path) -> Array:
    numbered = [(line, [cell.strip() for cell in row]) for line, row in read_rows(path)]
    if path.suffix.casefold() == ".1d":  # AFNI has no empty values, only stray separators
        numbered = [(line, list(filter(None, row))) for line, row in numbered]
    comments = [row for _, row in numbered if _is_comment(row)]
    headers = [[name for cell in row if (name := cell.lstrip("#% "))] for row in comments]
    body = _without_titles([(line, row) for line, row in numbered if not _is_comment(row)])
    if not body or len(body[-1][1]) not in map(len, headers):  # else an empty column is named
        body = _without_margins(body)
    if not body:
        raise DataError(f"{path} holds no numbers. Restore it, or remove it.")
    lines, rows = [line for line, _ in body], [row for _, row in body]
    width = Counter(map(len, rows[::-1])).most_common(1)[0][0]

    header = None
    if len(rows) > 1 and _are_labels(rows[0], rows):
        header, rows, lines = rows[0], rows[1:], lines[1:]
        header = [""] * (len(header) == width - 1) + header  # R leaves out the corner
    header = header or next((names for names in headers[::-1] if len(names) == width), None)
    for line, row in [
        *([(lines[0] - 1, header)] if header else []),
        *zip(lines, rows, strict=True),
    ]:
        if len(row) != width:
            raise DataError(
                f"{path}, line {line} has {len(row)} values, but most have {width}. Mend or "
                "remove that line; the file may be cut short."
            )

    table = Table(path, header or [str(i + 1) for i in range(width)], rows, lines)
    if header and [fold_name(name) for name in header[:2]] == ["file", "sub-brick"]:  # 3dROIstats
        return Array(path, table.numbers(range(2, width)), None, _telling(header[2:]), 0)
    first = [row[0] for row in rows]
    start = int(width > 1 and len(rows) > 1 and _are_labels(first, rows))
    # A row of numbers may have gaps because they are an atlas's values; an index, by censoring.
    may_count = _may_count(first, True), bool(header and _may_count(header[start:], False))
    return Array(
        path,
        table.numbers(range(1, width) if start else None),
        _telling(first) if start else None,
        (header and _telling(header[start:])) or None,
        may_count=may_count,
    )


def _is_comment(row: list[str]) -> bool:
    first = next(filter(None, row))
    return is_commented(first) or first.startswith("% ")


def _without_titles(body: Rows) -> Rows:
    usual = np.median([sum(map(bool, row)) for _, row in body[-25:]]) if body else 0
    while body and 2 * sum(map(bool, body[0][1])) < usual and _has_words(body[0][1]):
        body = body[1:]
    return body


def _without_margins(body: Rows) -> Rows:
    """Without empty columns to the left and the right."""
    start = min((next(i for i, cell in enumerate(row) if cell) for _, row in body), default=0)
    end = max((len(r) - next(i for i, c in enumerate(r[::-1]) if c) for _, r in body), default=0)
    return [(line, row[start:end]) for line, row in body]


def _number(cell: str) -> float | None:
    try:
        return float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return np.nan if cell.casefold() in MISSING else None


def _has_words(cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells if cell]
    return 2 * sum(_number(cell) is None for cell in filled) > len(filled)


def _are_labels(cells: Sequence[str], rows: Sequence[Sequence[str]]) -> bool:
    """Words, a count of volumes or seconds, or distinct whole codes beside fractions."""
    if _has_words(cells):
        return True
    values = np.array(list(map(_number, cells)), float)
    values = values[1:] if np.isnan(values[0]) else values  # the corner
    if len(values) < 3 or not np.isfinite(values).all():
        return False
    if _is_count(values) or (len(values) > 4 and rises_evenly(values)):
        return True
    is_coded = not np.any(values % 1) and values.min() >= 0 and len(set(values)) == len(values)
    return is_coded and any((_number(cell) or 0) % 1 > 0 for row in rows[1:] for cell in row[1:])


def _is_count(values: np.ndarray) -> bool:
    """Whether they rise in equal steps from 0, or from the first step."""
    return values[0] in (0, values[1] - values[0]) and rises_evenly(values)


def _may_count(cells: Sequence[str], allows_gaps: bool) -> bool:
    """Whether labels could number volumes from any start, as pandas does once some are dropped."""
    matches = [_COUNTER.fullmatch(cell) for cell in cells]
    texts = [match[1] if match else cell for match, cell in zip(matches, cells, strict=True)]
    values = np.array(list(map(_number, texts)), float)
    if len(values) < 3 or not np.isfinite(values).all():
        return False
    return rises_evenly(values) or (allows_gaps and bool(counters(values[:, None])[0]))


def _telling(cells: Sequence[str]) -> tuple[str, ...] | None:
    """The labels, unless they only count. AFNI writes a region's value as #2001 or Mean_2001."""
    labels = [re.sub(r"^#?(?:NZ)?(?:Mean_)?(?=\d+$)", "", cell, flags=re.I) for cell in cells]
    counts = [int(match[1]) for label in labels if (match := _COUNTER.fullmatch(label))]
    is_counted = len(counts) == len(labels)
    numbers = np.array(counts if is_counted else list(map(_number, labels)), float)
    if len(numbers) < 2 or not np.isfinite(numbers).all():
        return tuple(labels)
    if _is_count(numbers):
        return None
    return tuple(labels if is_counted else (f"{number:.12g}" for number in numbers))
