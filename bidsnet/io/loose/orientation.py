"""How loose arrays are laid out: series or matrices, which way round, and with which regions.

Each is settled by the user's word or by evidence from the whole set of files, never by a guess.
"""

import logging
import math
from collections import Counter
from collections.abc import Callable, Sequence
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
from bidsnet.util.stored_matrices import check_no_thousands_points, mirror_half

logger = logging.getLogger(__name__)
Kind = Literal["series", "matrix"]
Orientation = Literal["volumes-by-regions", "regions-by-volumes"]
Triangle = Literal["upper", "lower"]
"""The half of a matrix that a vector holds, row by row."""
Values = Literal["r", "fisher-z", "weights"]
Diagonal = Literal["ones", "zeros", "empty", "other"]
_HIGHEST_R = 1.001


@dataclass(frozen=True)
class Outline:
    """What one file says of the layout, without its values."""

    path: Path
    shape: tuple[int, ...]
    labels: tuple[tuple[str, ...] | None, tuple[str, ...] | None]
    """The labels of the rows, and of the columns."""
    may_count: tuple[bool, bool]
    volume_axis: int | None
    is_symmetric: bool
    diagonal: Diagonal
    is_beyond_one: bool
    """Whether any value off the diagonal lies beyond ±1."""
    looks_like_weights: bool
    """Whether its diagonal has no ones, and it has many zeros but no negative value."""
    triangles: dict[Triangle, int]
    """For a vector: the readings that give a correlation matrix, with its number of regions."""

    @classmethod
    def of(cls, array: Array, holds: Values | None) -> Self:
        """Outline an array. `holds` is what the user says that its values are, if anything."""
        values = mirror_half(array.values)
        is_square = len(set(values.shape)) == 1
        is_symmetric = is_square and np.allclose(values, values.T, atol=1e-3, equal_nan=True)
        triangles = {}
        if 1 in values.shape and holds != "weights":
            for triangle in get_args(Triangle):
                with suppress(DataError):
                    matrix = _to_correlations(array.path, _unfold(array, triangle), holds)
                    triangles[triangle] = len(matrix)
        off_diagonal = values[~np.eye(len(values), dtype=bool)] if is_square else values
        diagonal = _kind_of_diagonal(values) if is_square else "other"
        is_sparse = not np.any(off_diagonal < 0) and np.mean(off_diagonal == 0) > 0.1
        return cls(
            array.path,
            values.shape,
            (array.rows, array.columns),
            array.may_count,
            array.volume_axis,
            is_symmetric,
            diagonal,
            bool(np.any(np.abs(off_diagonal) > _HIGHEST_R)),
            bool(is_sparse and diagonal != "ones"),
            triangles,
        )


@dataclass(frozen=True)
class Layout:
    """How to read all the files of one atlas."""

    kind: Kind
    atlas: Atlas
    orientation: Orientation | None = None
    triangle: Triangle | None = None
    holds: Values = "r"

    def __str__(self) -> str:
        regions = f"{len(self.atlas.names)} regions ({self.atlas.label})"
        if self.kind == "series":
            return f"series of {regions}, stored as {self.orientation}"
        matrices = {"r": "matrices", "fisher-z": "Fisher-z matrices", "weights": "weights"}
        storage = f", as {self.triangle} triangles" if self.triangle else ""
        return f"{matrices[self.holds]} of {regions}{storage}"

    def values(self, array: Array) -> np.ndarray:
        """Return volumes × regions or regions × regions, checked and in the atlas's order."""
        if self.kind == "series":
            if self.orientation == "regions-by-volumes":
                array = array.transposed()
            series = array.series(self.atlas)
            with naming_in_errors(array.path):
                check_series(without_gaps(series), self.atlas.names)
            return series
        if self.triangle and 1 in array.values.shape:
            array = Array(array.path, _unfold(array, self.triangle))
        whole = replace(array, values=mirror_half(array.values))
        matrix = whole.matrix(self.atlas)
        if self.holds == "weights":
            with naming_in_errors(array.path):
                if array.path.suffix.casefold() not in (".npy", ".mat"):
                    check_no_thousands_points(matrix)
                return Signals.from_weights([matrix], self.atlas.names).weights
        return _to_correlations(array.path, matrix, self.holds)


def settle_layout(
    outlines: Sequence[Outline],
    atlas: Atlas | None,
    label: str | None,
    kind: Kind | None,
    orientation: Orientation | None,
    triangle: Triangle | None,
    holds: Values | None,
) -> Layout:
    """Decide how a set of files is laid out, or raise an error that says which option to give.

    Parameters
    ----------
    outlines : sequence of Outline
        One for each file.
    atlas : Atlas or None
        Without an atlas, the regions are the files' own.
    label : str or None
        The name of those regions.
    kind, orientation, triangle, holds : str or None
        What the user has said. None leaves it to the evidence.
    """
    vectors = [outline for outline in outlines if 1 in outline.shape]
    n_matrices = len(vectors) + sum(outline.is_symmetric for outline in outlines)
    are_matrices = holds == "weights" or 2 * n_matrices > len(outlines)
    kind = kind or ("matrix" if are_matrices else "series")
    if holds == "weights" and 2 * len(vectors) > len(outlines):
        raise DataError(
            f"{vectors[0].path} has its values in a line, and nothing shows their order. Save "
            "weights as square matrices."
        )
    if kind == "series" and holds:
        raise UsageError(
            f"--values is for matrices, and {outlines[0].path} is read as series. "
            "Leave it out, or give --kind matrix."
        )
    if triangle and (kind == "series" or not vectors):
        raise UsageError(
            "--triangle is for half matrices that are stored as vectors, "
            f"and {outlines[0].path} is none. Leave it out."
        )
    look_like_r = all(file.diagonal == "ones" and not file.is_beyond_one for file in outlines)
    if holds == "fisher-z" and look_like_r:
        raise UsageError(
            f"{outlines[0].path} has ones on its diagonal and no value beyond ±1, as Pearson's r "
            "has and Fisher z has not. Leave --values out."
        )
    if kind == "series":
        orientation = orientation or _settle_orientation(outlines, atlas)
        axis = int(orientation == "volumes-by-regions")
        regions = [outline.labels[axis] or outline.shape[axis] for outline in outlines]
        return Layout(kind, atlas or _atlas_from_labels(regions, label), orientation)
    holds = holds or _require_plain_correlations(outlines)
    triangle = _settle_triangle(vectors, triangle) if vectors and holds != "weights" else None
    squares = [outline for outline in outlines if 1 not in outline.shape]
    regions = [square.labels[1] or square.labels[0] or square.shape[1] for square in squares]
    regions += [vector.triangles[triangle] for vector in vectors if triangle in vector.triangles]
    return Layout(kind, atlas or _atlas_from_labels(regions, label), triangle=triangle, holds=holds)


def _require_plain_correlations(outlines: Sequence[Outline]) -> Values:
    """Return "r", unless the files may hold Fisher z: then the user has to say.

    Fisher z can lie within ±1 too, so one file past that speaks for all that are like it.
    """
    if 2 * sum(outline.looks_like_weights for outline in outlines) > len(outlines):
        raise UsageError(
            f"{outlines[0].path} has many zeros and no negative value, as a structural connectome "
            "has. If the files hold such weights, give --values weights. If they hold Pearson's "
            "r, give --values r."
        )
    usual = Counter(outline.diagonal for outline in outlines).most_common(1)[0][0]
    alike = [outline for outline in outlines if outline.diagonal == usual]
    beyond = [outline.path for outline in alike if outline.is_beyond_one]
    if beyond or usual == "empty":
        sign = f"{beyond[0]} has values beyond ±1" if beyond else f"{alike[0].path} has no diagonal"
        raise UsageError(
            f"{sign}, as Fisher z does. If that is what the files hold, give --values fisher-z. "
            "If they hold Pearson's r, give --values r, and for a measure that is never negative, "
            "--values weights. Covariances cannot be imported."
        )
    return "r"


def _kind_of_diagonal(matrix: np.ndarray) -> Diagonal:
    """Say what a matrix has on its diagonal. A missing region has no say."""
    diagonal = matrix.diagonal()[np.isfinite(matrix.diagonal())]
    if not len(diagonal):
        return "empty"
    if not diagonal.any():
        return "zeros"
    return "ones" if np.allclose(diagonal[diagonal != 0], 1, atol=1e-3) else "other"


def _settle_orientation(outlines: Sequence[Outline], atlas: Atlas | None) -> Orientation:
    """Decide which axis holds the regions. All the signs that tell the axes apart have to agree."""

    def by_axis(holds_regions: Callable[[Outline, int], bool]) -> list[bool]:
        """For the rows and for the columns: whether they look like the regions in most files."""
        counts = [sum(holds_regions(file, axis) for file in outlines) for axis in (0, 1)]
        return [2 * count > len(outlines) for count in counts]

    example = f"{outlines[0].path} has {' × '.join(map(str, outlines[0].shape))} values"
    signs = [
        by_axis(lambda file, axis: bool(file.labels[axis]) and not file.may_count[axis]),
        by_axis(lambda file, axis: file.volume_axis == 1 - axis),
    ]
    if atlas:
        signs.append(by_axis(lambda file, axis: file.shape[axis] == len(atlas.names)))
        if not any(signs[-1]):
            raise DataError(
                f"{example}, which does not match the {len(atlas.names)} regions of {atlas.label}. "
                "Give the atlas that the series were made with."
            )
    # Scans differ in length, never in their regions. But a file may have lost a few regions,
    # so a small difference is no sign.
    if not any(rows != columns for rows, columns in signs):
        sizes = [[outline.shape[axis] for outline in outlines] for axis in (0, 1)]
        varies = [np.ptp(counts) > max(2, 0.1 * max(counts)) for counts in sizes]
        signs.append([len(set(sizes[axis])) == 1 and varies[1 - axis] for axis in (0, 1)])
    verdicts = {columns for rows, columns in signs if rows != columns}
    if len(verdicts) != 1:
        options = "--orientation" if atlas else "--atlas, or --orientation"
        raise UsageError(
            f"{example}, and the orientation is ambiguous: either axis could be the regions. "
            f"Give {options} {' or '.join(get_args(Orientation))}."
        )
    return "volumes-by-regions" if verdicts.pop() else "regions-by-volumes"


def _settle_triangle(vectors: Sequence[Outline], requested: Triangle | None) -> Triangle:
    """Decide which half of a matrix the vectors hold.

    In the wrong order, real correlations make a matrix that no series could give.
    """
    valid = Counter(triangle for outline in vectors for triangle in outline.triangles)
    if not valid or (requested and not valid[requested]):
        half = requested or "upper or lower"
        raise DataError(
            f"{vectors[0].path} has {math.prod(vectors[0].shape)} values in a line, and they are "
            f"not the {half} triangle of a correlation matrix. Give Pearson correlations, "
            "or Fisher z with --values fisher-z, and nothing thresholded."
        )
    if requested is None and valid["upper"] == valid["lower"]:
        raise UsageError(
            f"{vectors[0].path} is a triangle of a matrix, and its order is ambiguous. Give "
            "--triangle upper (NumPy's triu_indices; MATLAB's tril and squareform) or --triangle "
            "lower (nilearn's vectors; NumPy's tril_indices; MATLAB's triu)."
        )
    return requested or valid.most_common(1)[0][0]


def _unfold(array: Array, triangle: Triangle) -> np.ndarray:
    """Make a symmetric matrix of a vector that holds one triangle.

    The vector includes the diagonal if those places all hold one value: 1, 0, or nilearn's 1/√2.
    """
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
        side += 1
        rows, columns = np.triu_indices(side, 1) if is_upper else np.tril_indices(side, -1)
    matrix = np.ones((side, side))
    matrix[rows, columns] = matrix[columns, rows] = vector
    np.fill_diagonal(matrix, 1)
    return matrix


def _to_correlations(path: Path, matrix: np.ndarray, holds: Values | None) -> np.ndarray:
    """Return a matrix as Pearson's r, with NaN for missing regions. Refuse an impossible one."""
    if holds == "fisher-z":
        matrix = np.tanh(matrix)
        np.fill_diagonal(matrix, 1)
    with naming_in_errors(path):
        missing = Signals.from_matrices([matrix], [""] * len(matrix)).missing
    matrix = np.where(missing | missing[:, None], np.nan, matrix)
    np.fill_diagonal(matrix, np.where(missing, np.nan, 1))
    return matrix


def _atlas_from_labels(by_file: Sequence[tuple[str, ...] | int], label: str | None) -> Atlas:
    """Make an atlas of the labels, or the number of regions, that most files have.

    A whole set of AAL's codes or names is that atlas.
    """
    counts = Counter(by_file)
    sizes = {regions: regions if isinstance(regions, int) else len(regions) for regions in counts}
    regions = max(counts, key=lambda regions: (counts[regions], sizes[regions]))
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
