"""CIFTI runs and atlases. Their grayordinates are matched by vertex and voxel, not by position."""

import logging
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from bidsnet.errors import DataError
from bidsnet.io.formats.images import reading_image, stored_pieces
from bidsnet.signals.atlas import Atlas
from bidsnet.signals.extraction import label_voxels

_VALUES_IN_A_BLOCK = 2**21
_CIFTI_EXTENSION = 32


class DenseSeries:
    """A CIFTI run (`.dtseries.nii`), whose values are read a block at a time."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.layout, _, self._grayordinates = _open_cifti(path, "SeriesAxis")
        self.n_volumes, self.n_grayordinates = self.layout.shape[4:]

    def stored_blocks(self) -> Iterator[np.ndarray]:
        """Yield the unscaled values in blocks of grayordinates × volumes.

        The file holds one grayordinate's whole series after another.
        """
        length = self.n_volumes * max(1, _VALUES_IN_A_BLOCK // self.n_volumes)
        for piece in stored_pieces(self.path, self.layout, length):
            yield piece.reshape(-1, self.n_volumes)

    def members(self, atlas: Atlas) -> list[np.ndarray]:
        """Find each region's positions in this run, with -1 for a grayordinate that it lacks."""
        labels, _, atlas_axis = read_labels(atlas.image, atlas.image_fingerprint)
        run_axis = self._grayordinates
        for surface in sorted(run_axis.nvertices.keys() & atlas_axis.nvertices.keys()):
            if run_axis.nvertices[surface] != atlas_axis.nvertices[surface]:
                raise DataError(
                    f"{self.path} has {run_axis.nvertices[surface]} vertices on a surface "
                    f"where the atlas {atlas.label} has {atlas_axis.nvertices[surface]}. "
                    "Use an atlas of the run's density."
                )
        has_voxels = run_axis.affine is not None and atlas_axis.affine is not None
        if has_voxels and not np.allclose(run_axis.affine, atlas_axis.affine, atol=1e-3):
            raise DataError(
                f"{self.path} and the atlas {atlas.label} have their subcortex on different "
                "grids. Use an atlas of the run's density."
            )
        position = {place: i for i, place in enumerate(_places(run_axis))}
        in_run = np.array([position.get(place, -1) for place in _places(atlas_axis)])
        return [in_run[members] for members in label_voxels(labels, atlas.indices)]


@lru_cache(maxsize=4)
def read_labels(path: Path, _fingerprint: str) -> tuple[np.ndarray, dict[int, str], Any]:
    """Read a dlabel file: each grayordinate's value, the values' names, and the grayordinates.

    `_fingerprint` only keys the cache, so that a file that has changed is read again.
    """
    layout, maps, grayordinates = _open_cifti(path, "LabelAxis")
    if len(maps) != 1:
        raise DataError(f"{path} holds {len(maps)} parcellations. Save the one to use by itself.")
    with reading_image(path):
        labels = np.nan_to_num(np.asarray(layout)).ravel().round().astype(np.int64)
    return labels, {int(value): entry[0] for value, entry in maps.label[0].items()}, grayordinates


def _open_cifti(path: Path, rows: str) -> tuple[Any, Any, Any]:
    """Return the array proxy and the two axes. `rows` names the class of the first axis.

    The file is opened as NIfTI-2, since nibabel's CIFTI class refuses the zero voxel sizes that
    Schaefer's published files have.
    """
    from nibabel import Nifti2Image, cifti2, imageglobals

    with reading_image(path):
        level = imageglobals.logger.level
        imageglobals.logger.setLevel(logging.ERROR)  # it reports those sizes
        try:
            image = Nifti2Image.from_filename(path)
        finally:
            imageglobals.logger.setLevel(level)
        extensions = image.header.extensions
        headers = [each.get_content() for each in extensions if each.get_code() == _CIFTI_EXTENSION]
        axes = [header.get_axis(i) for header in headers for i in header.mapped_indices]
    kinds = [getattr(cifti2, rows), cifti2.BrainModelAxis]
    if list(map(type, axes)) != kinds or tuple(map(len, axes)) != image.shape[4:]:
        raise DataError(f"{path} is not the dense CIFTI-2 file that its name says. Replace it.")
    return image.dataobj, axes[0], axes[1]


def _places(axis: Any) -> Iterator[Any]:
    """Yield what identifies each grayordinate.

    A vertex counts with its surface. A voxel is the same in whichever structure it is put.
    """
    columns = axis.name.tolist(), axis.vertex.tolist(), axis.voxel.tolist()
    for structure, vertex, voxel in zip(*columns, strict=True):
        yield (structure, vertex) if vertex >= 0 else tuple(voxel)
