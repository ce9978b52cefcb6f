"""NIfTI images. nibabel reads the headers; a run's volumes are streamed, never held at once."""

import math
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.parsers.expat import ExpatError

import numpy as np

from bidsnet.errors import BidsnetError, DataError
from bidsnet.io.formats.files import require_file

Grid = tuple[tuple[int, ...], np.ndarray]
"""The shape and the affine of a volume."""

_MOST_VOXELS = 2**27
_VALUES_AT_ONCE = 2**20


def load_volume(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Read a 3-D image's values, with 0 for NaN, and its affine."""
    with reading_image(path):
        image = _load(path)
        if len(image.shape) < 3 or any(size != 1 for size in image.shape[3:]):
            raise DataError(
                f"{path} has the shape {image.shape}, but one 3-D volume is needed. Of a "
                "probabilistic atlas, give the label image of each voxel's likeliest region."
            )
        _check_size(path, image.shape)
        if path.suffix == ".gz":  # read to the end, since nibabel stops short of the checksum
            deque(stored_pieces(path, image.dataobj, _VALUES_AT_ONCE), maxlen=0)
        return np.nan_to_num(np.asarray(image.dataobj)).reshape(image.shape[:3]), image.affine


def load_on_grid(path: Path, grid: Grid) -> np.ndarray:
    """Read a label image or mask as integers, resampled to `grid` by nearest neighbour."""
    values, affine = load_volume(path)
    labels = values.round().astype(np.int32)
    if labels.shape == grid[0] and np.allclose(affine, grid[1], atol=1e-4):
        return labels
    from nibabel import Nifti1Image
    from nibabel.processing import resample_from_to

    resampled = np.asarray(resample_from_to(Nifti1Image(labels, affine), grid, order=0).dataobj)
    if not resampled.any():
        raise DataError(f"{path} lies outside the BOLD image. Check their spaces.")
    return resampled


class BoldImage:
    """A 4-D NIfTI run, whose volumes are read one at a time."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with reading_image(path):
            image = _load(path)
        if len(image.shape) != 4 or min(image.shape) < 1:
            raise DataError(f"{path} has the shape {image.shape}, but a BOLD run is 4-D.")
        _check_size(path, image.shape)
        self.grid: Grid = image.shape[:3], image.affine
        self.n_volumes: int = image.shape[3]
        self.layout = image.dataobj

    def stored_volumes(self) -> Iterator[np.ndarray]:
        """Yield each volume's unscaled values, flat in Fortran order."""
        return stored_pieces(self.path, self.layout, math.prod(self.grid[0]))


def stored_pieces(path: Path, layout: Any, length: int) -> Iterator[np.ndarray]:
    """Yield an image's unscaled values in the file's order, `length` at a time.

    `layout` is nibabel's array proxy. Each piece overwrites the one before.
    """
    from isal import igzip

    if layout.dtype.kind not in "iuf":
        raise DataError(f"{path} holds values of the type {layout.dtype}. Give real numbers.")
    total = math.prod(layout.shape)
    buffer = np.empty(length, layout.dtype)
    with (
        reading_image(path),
        igzip.open(path) if path.suffix == ".gz" else path.open("rb") as stream,
    ):
        stream.read(layout.offset)
        for start in range(0, total, length):
            piece = buffer[: total - start]
            if stream.readinto(piece.view(np.uint8).data) < piece.nbytes:
                raise EOFError(f"it ends after {start / total:.0%} of its values")
            yield piece
        while stream.read(_VALUES_AT_ONCE):  # reaching the end checks the gzip checksum
            pass


def apply_scaling(layout: Any, stored: np.ndarray) -> np.ndarray:
    """Apply the header's scale factors, to stored values or to means of them."""
    return stored * float(layout.slope) + float(layout.inter)


@contextmanager
def reading_image(path: Path) -> Iterator[None]:
    """Name the image in whatever its damage makes the libraries raise."""
    from isal import isal_zlib
    from nibabel.filebasedimages import ImageFileError
    from nibabel.spatialimages import HeaderDataError
    from nibabel.wrapstruct import WrapStructError

    header_errors = ImageFileError, HeaderDataError, WrapStructError, ExpatError, ValueError
    damage: Any = *header_errors, OverflowError, EOFError, OSError, zlib.error, isal_zlib.error
    require_file(path)
    try:
        yield
    except BidsnetError:
        raise
    except damage as error:
        raise DataError(f"{path} is not a whole NIfTI image ({error}). Copy it again.") from None


def _load(path: Path) -> Any:
    import nibabel

    image = nibabel.load(path)
    affine = getattr(image, "affine", np.zeros((4, 4)))
    if not np.isfinite(affine).all() or not np.linalg.det(affine):
        raise DataError(f"{path} does not say where its voxels lie. Give a NIfTI volume.")
    return image


def _check_size(path: Path, shape: tuple[int, ...]) -> None:
    if math.prod(shape[:3]) > _MOST_VOXELS:
        raise DataError(
            f"{path} has volumes of {shape[:3]}, and the limit is {_MOST_VOXELS:,} voxels. "
            "Resample it to a coarser grid."
        )
