"""How loose arrays are laid out: series or matrices, which way round, and with which regions.

Each is settled by the user's word or by evidence from the whole set of files, never by a guess.
"""

import logging
import math
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self, get_args

import numpy as np

from bidsnet.errors import DataError, UsageError
from bidsnet.io.formats.arrays import Array
from bidsnet.io.formats.files import naming_in_errors
from bidsnet.io.formats.series import without_gaps
from bidsnet.networks import MAX_REGIONS, Signals, check_series
from bidsnet.signals.atlas import Atlas, aal, yeo_networks

logger = logging.getLogger(__name__)
Kind = Literal["series", "matrix"]
Orientation = Literal["volumes-by-regions", "regions-by-volumes"]
Triangle = Literal["upper", "lower"]
"""The half of a matrix that a vector holds, row by row."""
Values = Literal["r", "fisher-z"]
_HIGHEST_R = 1.001


@dataclass(frozen=True)
class Outline:
    """What one file says of the layout, without its values."""

    path: Path
    shape: tuple[int, ...]
    labels: tuple[tuple[str, ...] | None, tuple[str, ...] | None]
    """Of the rows, and of the columns."""
    may_count: tuple[bool, bool]
    volume_axis: int | None
    is_symmetric: bool
    diagonal: Literal["ones", "zeros", "empty", "other"]
    is_beyond_one: bool
    """Whether any value off the diagonal is."""
    triangles: dict[Triangle, int]
    """For a vector: the readings that give a correlation matrix, with its number of regions."""

    @classmethod
    def of(cls, array: Array, holds: Values | None) -> Self:
        values = _mirrored(array.values)
        is_square = len(set(values.shape)) == 1
        is_symmetric = is_square and np.allclose(values, values.T, atol=1e-3, equal_nan=True)
        triangles = {}
        for triangle in get_args(Triangle) if 1 in values.shape else ():
            with suppress(DataError):
                triangles[triangle] = len(
                    _checked_matrix(array.path, _unfolded(array, triangle), holds)
                )
        off_diagonal = values[~np.eye(len(values), dtype=bool)] if is_square else values
        return cls(
            array.path,
            values.shape,
            (array.rows, array.columns),
            array.may_count,
            array.volume_axis,
            is_symmetric,
            _kind_of_diagonal(values) if is_square else "other",
            bool(np.any(np.abs(off_diagonal) > _HIGHEST_R)),
            triangles,
        )


@dataclass(frozen=True)
class Layout:
    kind: Kind
    atlas: Atlas
    orientation: Orientation | None = None
    triangle: Triangle | None = None
    holds: Values = "r"

    def __str__(self) -> str:
        regions = f"{len(self.atlas.names)} regions ({self.atlas.label})"
        if self.kind == "series":
            return f"series of {regions}, stored as {self.orientation}"
        return f"{'Fisher-z ' if self.holds == 'fisher-z' else ''}matrices of {regions}" + (
            f", as {self.triangle} triangles" if self.triangle else ""
        )

    def values(self, array: Array) -> np.ndarray:
        """Volumes × regions or regions × regions, checked and in the atlas's order."""
        if self.kind == "series":
            is_turned = self.orientation == "regions-by-volumes"
            series = (array.transposed() if is_turned else array).series(self.atlas)
            with naming_in_errors(array.path):
                check_series(without_gaps(series), self.atlas.names)
            return series
        if self.triangle and 1 in array.values.shape:
            array = Array(array.path, _unfolded(array, self.triangle))
        whole = replace(array, values=_mirrored(array.values))
        return _checked_matrix(array.path, whole.matrix(self.atlas), self.holds)


def settle_layout(
    outlines: Sequence[Outline],
    atlas: Atlas | None,
    label: str | None,
    kind: Kind | None,
    orientation: Orientation | None,
    triangle: Triangle | None,
    holds: Values | None,
) -> Layout:
    """Without an atlas, the regions are the files' own, under the name `label`."""
    vectors = [outline for outline in outlines if 1 in outline.shape]
    matrices = len(vectors) + sum(outline.is_symmetric for outline in outlines)
    kind = kind or ("matrix" if 2 * matrices > len(outlines) else "series")
    if kind == "series" and holds:
        raise UsageError(
            f"--values is for matrices, and {outlines[0].path} is read as series. Leave it out, "
            "or give --kind matrix."
        )
    if triangle and (kind == "series" or not vectors):
        raise UsageError(
            f"--triangle is for half matrices that are stored as vectors, and {outlines[0].path} "
            "is none. Leave it out."
        )
    if holds == "fisher-z" and all(o.diagonal == "ones" and not o.is_beyond_one for o in outlines):
        raise UsageError(
            f"{outlines[0].path} has ones on its diagonal and no value beyond ±1, as Pearson's r "
            "has and Fisher z has not. Leave --values out."
        )
    if kind == "series":
        orientation = orientation or _orientation(outlines, atlas)
        axis = int(orientation == "volumes-by-regions")
        regions = [outline.labels[axis] or outline.shape[axis] for outline in outlines]
        return Layout(kind, atlas or _own_regions(regions, label), orientation)
    holds = holds or _plain_correlations(outlines)
    triangle = _triangle(vectors, triangle) if vectors else None
    regions = [o.labels[1] or o.labels[0] or o.shape[1] for o in outlines if 1 not in o.shape]
    regions += [o.triangles[triangle] for o in vectors if triangle in o.triangles]
    return Layout(kind, atlas or _own_regions(regions, label), triangle=triangle, holds=holds)


def _plain_correlations(outlines: Sequence[Outline]) -> Values:
    """Fisher z can lie within ±1 too, so one file past that speaks for all that are like it."""
    usual = Counter(outline.diagonal for outline in outlines).most_common(1)[0][0]
    alike = [outline for outline in outlines if outline.diagonal == usual]
    beyond = [outline.path for outline in alike if outline.is_beyond_one]
    if beyond or usual == "empty":
        sign = f"{beyond[0]} has values beyond ±1" if beyond else f"{alike[0].path} has no diagonal"
        raise UsageError(
            f"{sign}, as Fisher z does. If that is what the files hold, give --values fisher-z. "
            "If they hold Pearson's r, give --values r. Covariances cannot be imported."
        )
    return "r"


def _kind_of_diagonal(matrix: np.ndarray) -> Literal["ones", "zeros", "empty", "other"]:
    """A missing region has no say."""
    diagonal = matrix.diagonal()[np.isfinite(matrix.diagonal())]
    if not len(diagonal):
        return "empty"
    if not diagonal.any():
        return "zeros"
    return "ones" if np.allclose(diagonal[diagonal != 0], 1, atol=1e-3) else "other"


def _mirrored(values: np.ndarray) -> np.ndarray:
    """A square with one half left empty, made whole. Anything else stays as it is."""
    if len(set(values.shape)) > 1 or len(values) < 3:
        return values
    for matrix in (values, values.T):
        is_lower = np.tri(len(matrix), k=-1, dtype=bool)
        if not np.nan_to_num(matrix[is_lower]).any():
            return np.where(is_lower, matrix.T, matrix)
    return values


def _orientation(outlines: Sequence[Outline], atlas: Atlas | None) -> Orientation:
    def mostly(flags: list[bool]) -> bool:
        return 2 * sum(flags) > len(flags)

    sizes = [[outline.shape[axis] for outline in outlines] for axis in (0, 1)]
    # For the rows and for the columns: whether they look like the regions, by each kind of sign.
    signs = [
        [
            mostly([bool(o.labels[axis]) and not o.may_count[axis] for o in outlines])
            for axis in (0, 1)
        ],
        [mostly([outline.volume_axis == 1 - axis for outline in outlines]) for axis in (0, 1)],
    ]
    if atlas:
        signs.append([mostly([n == len(atlas.names) for n in counts]) for counts in sizes])
        if not any(signs[-1]):
            raise DataError(
                f"{outlines[0].path} has {' × '.join(map(str, outlines[0].shape))} values, which "
                f"does not match the {len(atlas.names)} regions of {atlas.label}. Give the atlas "
                "that the series were made with."
            )
    # Scans differ in length, never in their regions. But a file may have lost a few regions,
    # so a small difference is no sign.
    if not any(rows != columns for rows, columns in signs):
        varies = [np.ptp(counts) > max(2, 0.1 * max(counts)) for counts in sizes]
        signs.append([len(set(sizes[axis])) == 1 and varies[1 - axis] for axis in (0, 1)])
    verdicts = {columns for rows, columns in signs if rows != columns}
    if len(verdicts) != 1:
        raise UsageError(
            f"{outlines[0].path} has {' × '.join(map(str, outlines[0].shape))} values, and the "
            "orientation is ambiguous: either axis could be the regions. Give "
            f"{'' if atlas else '--atlas, or '}--orientation {' or '.join(get_args(Orientation))}."
        )
    return "volumes-by-regions" if verdicts.pop() else "regions-by-volumes"


def _triangle(vectors: Sequence[Outline], given: Triangle | None) -> Triangle:
    """In the wrong order, real correlations make a matrix that no series could give."""
    valid = Counter(triangle for outline in vectors for triangle in outline.triangles)
    if not valid or (given and not valid[given]):
        raise DataError(
            f"{vectors[0].path} has {math.prod(vectors[0].shape)} values in a line, and they are "
            f"not the {given or 'upper or lower'} triangle of a correlation matrix. Give Pearson "
            "correlations, or Fisher z with --values fisher-z, and nothing thresholded."
        )
    if given is None and valid["upper"] == valid["lower"]:
        raise UsageError(
            f"{vectors[0].path} is a triangle of a matrix, and its order is ambiguous. Give "
            "--triangle upper (NumPy's triu_indices; MATLAB's tril and squareform) or --triangle "
            "lower (nilearn's vectors; NumPy's tril_indices; MATLAB's triu)."
        )
    return given or valid.most_common(1)[0][0]


def _unfolded(array: Array, triangle: Triangle) -> np.ndarray:
    """The diagonal is there if its places all hold one value: 1, 0, or nilearn's 1/√2."""
    vector = array.values.ravel()
    side = math.isqrt(2 * len(vector))
    if side * (side + 1) != 2 * len(vector) or side >= MAX_REGIONS:
        raise DataError(f"{array.path} has {len(vector)} values, which make no triangle.")
    is_upper = triangle == "upper"
    rows, columns = np.triu_indices(side) if is_upper else np.tril_indices(side)
    diagonal = vector[rows == columns]
    diagonal = diagonal[np.isfinite(diagonal) & (diagonal != 0)] if side > 1 else diagonal
    has_diagonal = any(np.allclose(diagonal, value, atol=1e-3) for value in (1, 0.5**0.5))
    if not has_diagonal:
        rows, columns = rows + (not is_upper), columns + is_upper
    matrix = np.ones((side + (not has_diagonal),) * 2)
    matrix[rows, columns] = matrix[columns, rows] = vector
    np.fill_diagonal(matrix, 1)
    return matrix


def _checked_matrix(path: Path, matrix: np.ndarray, holds: Values | None) -> np.ndarray:
    if holds == "fisher-z":
        matrix = np.tanh(matrix)
        np.fill_diagonal(matrix, 1)
    with naming_in_errors(path):
        missing = Signals.from_matrices([matrix], [""] * len(matrix)).missing
    matrix = np.where(missing | missing[:, None], np.nan, matrix)
    np.fill_diagonal(matrix, np.where(missing, np.nan, 1))
    return matrix


def _own_regions(found: Sequence[tuple[str, ...] | int], label: str | None) -> Atlas:
    """The commonest labels or number. A whole set of AAL's codes or names is that atlas."""
    counts = Counter(found)
    regions = max(counts, key=lambda x: (counts[x], x if isinstance(x, int) else len(x)))
    names = tuple(map(str, range(1, regions + 1))) if isinstance(regions, int) else regions
    if not 2 <= len(names) <= MAX_REGIONS:
        raise DataError(
            f"The files have {len(names)} regions, and 2 to {MAX_REGIONS} can be used. Check "
            "--orientation, or use a coarser atlas."
        )
    for known in (aal(90), aal(116)):
        if set(names) in (set(known.names), set(map(str, known.indices))):
            logger.info("The labels are those of %s, all %d.", known.label, len(names))
            return known
    indices = tuple(range(1, len(names) + 1))
    return Atlas(label or f"custom{len(names)}", names, indices, networks=yeo_networks(names))
