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


class DenseSeries:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.layout, _, self._grayordinates = _load(path, "SeriesAxis")
        self.n_volumes, self.n_grayordinates = self.layout.shape[4:]

    def stored_blocks(self) -> Iterator[np.ndarray]:
        """Grayordinates × volumes: the file holds one grayordinate's whole series after another."""
        length = self.n_volumes * max(1, _VALUES_IN_A_BLOCK // self.n_volumes)
        for piece in stored_pieces(self.path, self.layout, length):
            yield piece.reshape(-1, self.n_volumes)

    def members(self, atlas: Atlas) -> list[np.ndarray]:
        """Each region's positions in this run, with -1 for a grayordinate that the run lacks."""
        labels, _, theirs = read_labels(atlas.image, atlas.image_fingerprint)
        ours = self._grayordinates
        for surface in sorted(ours.nvertices.keys() & theirs.nvertices.keys()):
            if ours.nvertices[surface] != theirs.nvertices[surface]:
                raise DataError(
                    f"{self.path} has {ours.nvertices[surface]} vertices on a surface where the "
                    f"atlas {atlas.label} has {theirs.nvertices[surface]}. Use an atlas of the "
                    "run's density."
                )
        has_voxels = ours.affine is not None and theirs.affine is not None
        if has_voxels and not np.allclose(ours.affine, theirs.affine, atol=1e-3):
            raise DataError(
                f"{self.path} and the atlas {atlas.label} have their subcortex on different "
                "grids. Use an atlas of the run's density."
            )
        position = {place: i for i, place in enumerate(_places(ours))}
        in_run = np.array([position.get(place, -1) for place in _places(theirs)])
        return [in_run[members] for members in label_voxels(labels, atlas.indices)]


@lru_cache(maxsize=4)
def read_labels(path: Path, _fingerprint: str) -> tuple[np.ndarray, dict[int, str], Any]:
    """A dlabel file's value for each grayordinate, the values' names, and the grayordinates."""
    layout, maps, grayordinates = _load(path, "LabelAxis")
    if len(maps) != 1:
        raise DataError(f"{path} holds {len(maps)} parcellations. Save the one to use by itself.")
    with reading_image(path):
        labels = np.nan_to_num(np.asarray(layout)).ravel().round().astype(np.int64)
    return labels, {int(value): entry[0] for value, entry in maps.label[0].items()}, grayordinates


def _load(path: Path, rows: str) -> tuple[Any, Any, Any]:
    """The array proxy and the two axes.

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
        contents = [e.get_content() for e in image.header.extensions if e.get_code() == 32]
        axes = [header.get_axis(i) for header in contents for i in header.mapped_indices]
    kinds = [getattr(cifti2, rows), cifti2.BrainModelAxis]
    if list(map(type, axes)) != kinds or tuple(map(len, axes)) != image.shape[4:]:
        raise DataError(f"{path} is not the dense CIFTI-2 file that its name says. Replace it.")
    return image.dataobj, axes[0], axes[1]


def _places(axis: Any) -> Iterator[Any]:
    """A vertex counts with its surface. A voxel is the same in whichever structure it is put."""
    columns = axis.name.tolist(), axis.vertex.tolist(), axis.voxel.tolist()
    for structure, vertex, voxel in zip(*columns, strict=True):
        yield (structure, vertex) if vertex >= 0 else tuple(voxel)
