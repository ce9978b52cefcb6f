"""NIfTI images. nibabel reads the headers; a run's volumes are streamed, never held at once."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from bidsnet.bids.reading import require_file
from bidsnet.errors import DataError

Grid = tuple[tuple[int, ...], np.ndarray]
"""The shape and the affine of a volume."""


def load_volume(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """A 3-D image's values and affine."""
    with _readable(path) as image:
        if len(image.shape) < 3 or any(size != 1 for size in image.shape[3:]):
            raise DataError(f"{path} has the shape {image.shape}, but one 3-D volume is needed.")
        return np.nan_to_num(np.asarray(image.dataobj)).reshape(image.shape[:3]), image.affine


def load_on_grid(path: Path, grid: Grid) -> np.ndarray:
    """A label image or mask as integers, resampled to `grid` by nearest neighbour."""
    values, affine = load_volume(path)
    labels = values.round().astype(np.int32)
    if labels.shape == grid[0] and np.allclose(affine, grid[1], atol=1e-4):
        return labels
    from nibabel import Nifti1Image
    from nilearn.image import resample_img
    from nilearn.image.resampling import BoundingBoxError

    try:
        image = resample_img(Nifti1Image(labels, affine), grid[1], grid[0], "nearest")
    except BoundingBoxError:
        raise DataError(f"{path} lies outside the BOLD image. Check their spaces.") from None
    return np.asarray(image.dataobj)


class BoldImage:
    def __init__(self, path: Path) -> None:
        self.path = path
        with _readable(path) as image:
            if len(image.shape) != 4:
                raise DataError(f"{path} has the shape {image.shape}, but a BOLD run is 4-D.")
            self.grid: Grid = image.shape[:3], image.affine
            self.n_volumes: int = image.shape[3]
            self._layout = image.dataobj

    def scaled(self, stored: np.ndarray) -> np.ndarray:
        """Apply the header's scale factors, to stored values or to means of them."""
        return stored * float(self._layout.slope) + float(self._layout.inter)

    def stored_volumes(self) -> Iterator[np.ndarray]:
        """Each volume as it is stored: unscaled, and flat in Fortran order."""
        from isal import igzip

        size = int(np.prod(self.grid[0])) * self._layout.dtype.itemsize
        is_compressed = self.path.suffix == ".gz"
        with (
            _readable(self.path),
            igzip.open(self.path) if is_compressed else self.path.open("rb") as stream,
        ):
            stream.read(self._layout.offset)
            for number in range(self.n_volumes):
                content = stream.read(size)
                if len(content) < size:
                    raise EOFError(f"it ends in volume {number + 1} of {self.n_volumes}")
                yield np.frombuffer(content, self._layout.dtype)
            stream.read(1)  # reaching the end checks the gzip checksum


@contextmanager
def _readable(path: Path) -> Iterator[Any]:
    import nibabel
    from isal import isal_zlib
    from nibabel.filebasedimages import ImageFileError
    from nibabel.spatialimages import HeaderDataError

    damage: Any = ImageFileError, HeaderDataError, EOFError, OSError, zlib.error, isal_zlib.error
    try:
        yield nibabel.load(require_file(path))
    except damage as error:
        raise DataError(f"{path} is not a whole NIfTI image ({error}). Copy it again.") from None
