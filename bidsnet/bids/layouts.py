"""How loose arrays are laid out: series or matrices, which way round, and with which regions.

Each is settled by the user's word or by evidence from the whole set of files, never by a guess.
"""

import logging
import math
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self, get_args

import numpy as np

from bidsnet.bids.arrays import DPABI_VARIABLE, Array
from bidsnet.bids.reading import about
from bidsnet.errors import DataError, UsageError
from bidsnet.networks import MAX_REGIONS, Signals, check_series
from bidsnet.signals.atlas import Atlas, aal, yeo_networks

logger = logging.getLogger(__name__)
Kind = Literal["series", "matrix"]
Orientation = Literal["volumes-by-regions", "regions-by-volumes"]
Triangle = Literal["upper", "lower"]
"""The half of a matrix that a vector holds, row by row."""


@dataclass(frozen=True)
class Outline:
    """What one file says of the layout, without its values."""

    path: Path
    shape: tuple[int, ...]
    labels: tuple[tuple[str, ...] | None, tuple[str, ...] | None]
    """Of the rows, and of the columns."""
    is_symmetric: bool
    is_from_dpabi: bool
    triangles: dict[Triangle, int]
    """For a vector: the readings that give a correlation matrix, with its number of regions."""

    @classmethod
    def of(cls, array: Array) -> Self:
        values = array.values
        is_square = len(set(values.shape)) == 1
        is_symmetric = is_square and np.allclose(values, values.T, atol=1e-3, equal_nan=True)
        triangles = {}
        for triangle in get_args(Triangle) if 1 in values.shape else ():
            with suppress(DataError):
                triangles[triangle] = len(_checked_matrix(array.path, _unfolded(array, triangle)))
        labels, is_dpabi = (array.rows, array.columns), array.variable == DPABI_VARIABLE
        return cls(array.path, values.shape, labels, is_symmetric, is_dpabi, triangles)


@dataclass(frozen=True)
class Layout:
    kind: Kind
    atlas: Atlas
    orientation: Orientation | None = None
    triangle: Triangle | None = None

    def __str__(self) -> str:
        regions = f"{len(self.atlas.names)} regions ({self.atlas.label})"
        if self.kind == "series":
            return f"series of {regions}, stored as {self.orientation}"
        return f"matrices of {regions}" + (
            f", as {self.triangle} triangles" if self.triangle else ""
        )

    def values(self, array: Array) -> np.ndarray:
        """Volumes × regions or regions × regions, checked and in the atlas's order."""
        if self.kind == "series":
            is_turned = self.orientation == "regions-by-volumes"
            series = (array.transposed() if is_turned else array).series(self.atlas)
            with about(array.path):
                check_series(series[~np.isnan(series).all(axis=1)], self.atlas.names)
            return series
        if self.triangle and 1 in array.values.shape:
            array = Array(array.path, _unfolded(array, self.triangle))
        return _checked_matrix(array.path, array.matrix(self.atlas))


def settle_layout(
    outlines: Sequence[Outline],
    atlas: Atlas | None,
    label: str | None,
    kind: Kind | None,
    orientation: Orientation | None,
    triangle: Triangle | None,
) -> Layout:
    """Without an atlas, the regions are the files' own, under the name `label`."""
    vectors = [outline for outline in outlines if 1 in outline.shape]
    matrices = len(vectors) + sum(outline.is_symmetric for outline in outlines)
    kind = kind or ("matrix" if 2 * matrices > len(outlines) else "series")
    if kind == "series":
        orientation = orientation or _orientation(outlines, atlas)
        axis = int(orientation == "volumes-by-regions")
        regions = [outline.labels[axis] or outline.shape[axis] for outline in outlines]
        return Layout(kind, atlas or _own_regions(regions, label), orientation)
    triangle = _triangle(vectors, triangle) if vectors else None
    regions = [o.labels[1] or o.labels[0] or o.shape[1] for o in outlines if 1 not in o.shape]
    regions += [o.triangles[triangle] for o in vectors if triangle in o.triangles]
    return Layout(kind, atlas or _own_regions(regions, label), triangle=triangle)


def _orientation(outlines: Sequence[Outline], atlas: Atlas | None) -> Orientation:
    def mostly(flags: list[bool]) -> bool:
        return 2 * sum(flags) > len(flags)

    sizes = [[outline.shape[axis] for outline in outlines] for axis in (0, 1)]
    # For the rows and for the columns: whether they look like the regions, by each kind of sign.
    signs = [
        [mostly([outline.labels[axis] is not None for outline in outlines]) for axis in (0, 1)],
        [False, mostly([outline.is_from_dpabi for outline in outlines])],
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
            f"not the {given or 'upper or lower'} triangle of a correlation matrix. Give plain "
            "Pearson correlations: not Fisher z, covariances or thresholded values."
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
    diagonal = diagonal[np.nan_to_num(diagonal) != 0] if side > 1 else diagonal
    has_diagonal = any(np.allclose(diagonal, value, atol=1e-3) for value in (1, 0.5**0.5))
    if not has_diagonal:
        rows, columns = rows + (not is_upper), columns + is_upper
    matrix = np.ones((side + (not has_diagonal),) * 2)
    matrix[rows, columns] = matrix[columns, rows] = vector
    np.fill_diagonal(matrix, 1)
    return matrix


def _checked_matrix(path: Path, matrix: np.ndarray) -> np.ndarray:
    with about(path):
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
