"""What a scan has to look like when it is given as an array, and not as a file."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from bidsnet.errors import DataError
from bidsnet.networks import Signals, missing_regions
from bidsnet.numerics.counters import counters, is_named_like_a_counter
from bidsnet.util.text import listing

# Of 2,479 real scans, none was that much smoother across its regions than along its volumes.
_SMOOTH, _CLEARLY_SMOOTHER, _STEADY_DRIFT = 0.5, 0.2, 1.4
_MOST_SCANS_JUDGED, _FEWEST_TO_JUDGE = 15, 8
_SHORT_SCAN = 50
_TURN_IT = "Give volumes × regions, as with series.T."


@dataclass(frozen=True, eq=False)
class ScanArrays:
    """Several scans' series or matrices, with the same regions in the same order."""

    values: list[np.ndarray]
    regions: tuple[str, ...]


def check_series_list(scans: Any, regions: Sequence[str] | None = None) -> ScanArrays:
    """Take a list of volumes × regions arrays or DataFrames, and refuse what is no such thing.

    A DataFrame's named columns are matched to `regions` by name. Without `regions`, those of the
    first scan are taken, or else the regions are numbered from 1. One that only counts the
    volumes, as ``reset_index`` makes, is left out.
    """
    arrays = _numbers_of_each(scans, "series", "volumes × regions")
    scans = list(scans)
    for number, (scan, values) in enumerate(zip(scans, arrays, strict=True)):
        label = _label("series", number, arrays)
        if counting := _counter_columns(scan, values):
            if not _column_names(scan):
                raise DataError(
                    f"Column {counting[0]} of {label} counts the volumes, and is no region. "
                    "Leave it out."
                )
            kept = np.delete(np.arange(values.shape[1]), counting)
            scans[number], arrays[number] = scan.iloc[:, kept], values[:, kept]
        if _is_matrix(arrays[number]):
            raise DataError(
                f"{label} is square and symmetric, so it is a matrix and no series. Give "
                "correlation matrices as Cohort.from_arrays(matrices=...), and others as weights=."
            )
        if _names(getattr(scan, "index", None), True) and not _names(scan.columns, True):
            raise DataError(f"{label} names its rows, so it seems transposed. {_TURN_IT}")
    is_named = regions is not None or _column_names(next(iter(scans))) is not None
    if sign := _sign_of_transposition(arrays, regions, is_named):
        raise DataError(f"The series seem to be transposed: {sign}. {_TURN_IT}")
    orders, names = _match_regions(scans, arrays, regions, "series")
    return ScanArrays([x[:, order] for x, order in zip(arrays, orders, strict=True)], names)


def check_matrix_list(scans: Any, regions: Sequence[str] | None = None) -> ScanArrays:
    """Take a list or stack of regions × regions matrices, as `check_series_list` takes series."""
    arrays = _numbers_of_each(scans, "matrices", "regions × regions")
    for number, values in enumerate(arrays):
        if values.shape[0] != values.shape[1]:
            raise DataError(
                f"matrices[{number}] has the shape {values.shape}, but a matrix is square. Give "
                "volumes × regions as series."
            )
    orders, names = _match_regions(scans, arrays, regions, "matrices")
    return ScanArrays([x[order][:, order] for x, order in zip(arrays, orders, strict=True)], names)


def as_signals(scans: Any, regions: Sequence[str] | None, are_weights: bool) -> list[Signals]:
    """Check a list of series, or of matrices of weights, and make each one's signals."""
    checked = (check_matrix_list if are_weights else check_series_list)(scans, regions)
    make = Signals.from_weights if are_weights else Signals.from_series
    return [make([values], checked.regions) for values in checked.values]


def _numbers_of_each(scans: Any, name: str, shape: str) -> list[np.ndarray]:
    is_one_scan = getattr(scans, "ndim", None) == 2
    if is_one_scan or isinstance(scans, str | dict) or not hasattr(scans, "__len__"):
        raise DataError(f"{name} has to be a list with one array of {shape} for each scan.")
    if not len(scans):
        raise DataError(f"{name} is empty. Give an array of {shape} for each scan.")
    arrays = []
    for number, scan in enumerate(scans):
        label = _label(name, number, scans)
        try:
            if isinstance(scan, np.ma.MaskedArray):
                scan = np.ma.filled(scan.astype(np.float64), np.nan)
            values = np.asarray(scan, dtype=np.float64)
        except (TypeError, ValueError) as error:
            raise DataError(f"{label} has to hold only numbers, as {shape}: {error}") from None
        if values.ndim != 2:
            raise DataError(f"{label} has the shape {values.shape}. Give {shape}.")
        arrays.append(values)
    return arrays


def _counter_columns(scan: Any, values: np.ndarray) -> list[int]:
    """The columns that count volumes or time: at either end, or named so, as in a file."""
    start = values[:_FEWEST_TO_JUDGE]
    rising = np.flatnonzero((start[1:] > start[:-1]).all(axis=0))  # most scans need no more
    names = getattr(scan, "columns", None)
    counting = []
    for column in rising.tolist():
        name = "" if names is None else "_".join(str(names[column]).casefold().split())
        is_suspect = column in (0, values.shape[1] - 1) or is_named_like_a_counter(name)
        if is_suspect and counters(values[:, [column]])[0]:
            counting.append(column)
    return counting


def _label(name: str, number: int, scans: Sequence[Any]) -> str:
    return f"{name}[{number}]" if len(scans) > 1 else name


def _names(labels: Any, only_words: bool = False) -> tuple[str, ...] | None:
    """A DataFrame's labels, unless they only count from 0, as those that pandas makes up do."""
    if labels is None or callable(labels) or list(labels) == list(range(len(labels))):
        return None
    if only_words and not all(isinstance(label, str) for label in labels):
        return None
    return tuple(map(str, labels))


def _column_names(scan: Any) -> tuple[str, ...] | None:
    return _names(getattr(scan, "columns", None))


@cache
def _numbered(count: int) -> tuple[str, ...]:
    return tuple(str(number) for number in range(1, count + 1))


def _match_regions(
    scans: Any, arrays: list[np.ndarray], regions: Sequence[str] | None, name: str
) -> tuple[list[Any], tuple[str, ...]]:
    """For each scan, the index that puts its columns in the regions' order; and those regions."""
    if regions:
        wanted = tuple(map(str, regions))
    else:
        wanted = _column_names(next(iter(scans))) or _numbered(arrays[0].shape[1])
    if len(set(wanted)) < len(wanted):
        repeated = sorted({region for region in wanted if wanted.count(region) > 1})
        raise DataError(f"Several regions are named {listing(repeated, 3)}. Make each unique.")
    orders: list[Any] = []
    for number, (scan, values) in enumerate(zip(scans, arrays, strict=True)):
        label, columns = _label(name, number, arrays), _column_names(scan)
        if columns is None or columns == wanted:
            if values.shape[1] != len(wanted):
                raise DataError(
                    f"{label} has {values.shape[1]} regions, where {len(wanted)} are expected. "
                    "Every scan needs all regions, with NaN for one that is missing."
                )
            orders.append(slice(None))
        elif lacking := sorted(set(wanted) - set(columns)):
            raise DataError(
                f"{label} lacks the regions {listing(lacking, 3)}; its columns are "
                f"{listing(columns, 3)}. Rename them, or give a plain array in the regions' order."
            )
        elif regions is None and len(columns) > len(wanted):
            raise DataError(f"{label} has more regions than the first. Give each scan the same.")
        else:
            orders.append([columns.index(region) for region in wanted])
    return orders, wanted


def _is_matrix(values: np.ndarray) -> bool:
    if values.shape[0] != values.shape[1] or len(values) < 2:
        return False
    tolerance = 1e-3 * np.abs(np.nan_to_num(values, posinf=0, neginf=0)).max()
    return bool(np.allclose(values, values.T, rtol=0, atol=tolerance, equal_nan=True))


def _sign_of_transposition(
    arrays: list[np.ndarray], regions: Sequence[str] | None, is_named: bool
) -> str | None:
    """Say why rows seem to be regions, if they plainly do. Fewer volumes than regions is usual."""
    heights, widths = ({values.shape[axis] for values in arrays} for axis in (0, 1))
    if len(heights) > 1:
        return None
    if regions is not None and heights == {len(regions)} and widths != heights:
        return f"they have {len(regions)} rows, one for each region"
    if max(widths) - min(widths) > 2:
        return f"all have {min(heights)} rows, but from {min(widths)} to {max(widths)} columns"
    could_be_volumes = min(widths) > min(heights) or min(widths) >= _SHORT_SCAN
    if is_named or min(heights) < _FEWEST_TO_JUDGE or not could_be_volumes:
        return None
    judged = arrays[:_MOST_SCANS_JUDGED]
    # An atlas that pairs the hemispheres hides the sign in many scans, so a share is enough.
    if 4 * sum(map(_varies_like_time_across, judged)) > len(judged):
        return (
            "their values change smoothly from column to column, as they do in time. If the "
            "columns are regions all the same, name them"
        )
    return None


def _varies_like_time_across(values: np.ndarray) -> bool:
    if _is_plainly_rough(values[:_FEWEST_TO_JUDGE]):
        return False
    values = values[np.isfinite(values).all(axis=1)]
    if len(values) < _FEWEST_TO_JUDGE:
        return False
    # A raw signal's baseline changes smoothly from region to region, and says nothing of time.
    values = values - values.mean(axis=0)
    values -= values.mean(axis=1, keepdims=True)
    across, down = _roughness(values.T, 1), _roughness(values, 1)
    # Neighbours in one network are alike too, but no more so than those two places apart.
    drifts = _roughness(values.T, 2) > _STEADY_DRIFT * across
    return drifts and across < 1 - _SMOOTH and across < down - _CLEARLY_SMOOTHER


def _is_plainly_rough(rows: np.ndarray) -> bool:
    """A quick look, which spares most scans the full one: do these rows jump about?"""
    rows = rows - rows.mean(axis=0)
    steps, centred = rows[:, 1:] - rows[:, :-1], rows - rows.mean(axis=1, keepdims=True)
    return bool(np.vdot(steps, steps) > 2 * (1 - _SMOOTH) * np.vdot(centred, centred))


def _roughness(series: np.ndarray, lag: int) -> float:
    """One minus the typical correlation of rows that are `lag` apart."""
    series = series[:, ~missing_regions(series)]
    if not series.size:
        return 1.0
    scored = (series - series.mean(axis=0)) / series.std(axis=0)
    return float(np.median(np.mean((scored[lag:] - scored[:-lag]) ** 2, axis=1)) / 2)
