"""Region means of a BOLD run, a piece at a time."""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
from scipy import sparse

MIN_COVERAGE = 0.5


def label_voxels(labels: np.ndarray, indices: Iterable[int]) -> list[np.ndarray]:
    """Each region's voxels, as positions in a volume flattened in Fortran order."""
    flat = labels.ravel(order="F")
    voxels = np.flatnonzero(flat)
    voxels = voxels[np.argsort(flat[voxels], kind="stable")]
    values = flat[voxels]
    return [voxels[values.searchsorted(i) : values.searchsorted(i, "right")] for i in indices]


def sphere_voxels(
    centres: np.ndarray, radius: float, shape: tuple[int, ...], affine: np.ndarray
) -> list[np.ndarray]:
    """The voxels whose centres lie within each sphere, and always the one nearest its centre."""
    linear, origin = affine[:3, :3], affine[:3, 3]
    inverse = np.linalg.inv(linear)
    reach = np.ceil(radius * np.linalg.norm(inverse, axis=1)).astype(int) + 1
    steps = np.indices(2 * reach + 1).reshape(3, -1).T - reach
    regions = []
    for centre in centres:
        voxels = np.round(inverse @ (centre - origin)).astype(int) + steps
        is_near = np.linalg.norm(voxels @ linear.T + origin - centre, axis=1) <= radius
        is_inside = ((voxels >= 0) & (voxels < shape)).all(axis=1)
        kept = voxels[(is_near | ~steps.any(axis=1)) & is_inside]
        regions.append(np.ravel_multi_index(tuple(kept.T), shape, order="F"))
    return regions


def region_means(
    volumes: Iterator[np.ndarray], regions: list[np.ndarray], mask: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Volumes × regions, over the voxels that are covered, and the share of each region that is.

    A voxel is covered if it is in the mask and the first volume has a number there.
    """
    first = next(volumes)
    is_covered = mask.ravel(order="F") & np.isfinite(first)
    summing = _membership([voxels[is_covered[voxels]] for voxels in regions], len(first))
    # Only the voxels in use are converted to double precision.
    used = np.unique(summing.indices).astype(np.intp)
    summing = summing[:, used]
    sums = np.array([summing @ volume.take(used) for volume in chain([first], volumes)])
    return _means(sums, np.diff(summing.indptr), [len(voxels) for voxels in regions])


def grayordinate_means(
    blocks: Iterable[np.ndarray], regions: list[np.ndarray], n_grayordinates: int
) -> tuple[np.ndarray, np.ndarray]:
    """The same from blocks of grayordinates × volumes, where -1 is one that the run lacks.

    A grayordinate is covered if its signal varies.
    """
    summing = _membership([members[members >= 0] for members in regions], n_grayordinates).tocsc()
    sums, counts, start = np.zeros((len(regions), 1)), np.zeros(len(regions)), 0
    for block in blocks:
        is_covered = block.max(axis=1) > block.min(axis=1)
        part = summing[:, start + np.flatnonzero(is_covered)]
        sums = sums + part @ block[is_covered]
        counts += part.sum(axis=1)
        start += len(block)
    return _means(sums.T, counts, [len(members) for members in regions])


def _membership(regions: list[np.ndarray], size: int) -> sparse.csr_array:
    starts = np.cumsum([0, *map(len, regions)])
    members = np.concatenate(regions)
    return sparse.csr_array((np.ones(len(members)), members, starts), (len(regions), size))


def _means(sums: np.ndarray, counts: np.ndarray, sizes: list[int]) -> tuple[np.ndarray, np.ndarray]:
    return sums / np.where(counts > 0, counts, np.nan), counts / np.maximum(sizes, 1)
