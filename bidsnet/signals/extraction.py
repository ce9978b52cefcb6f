"""Region means of a BOLD run, a piece at a time."""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
from scipy import sparse

MIN_COVERAGE = 0.5


def label_voxels(labels: np.ndarray, indices: Iterable[int]) -> list[np.ndarray]:
    """Find the voxels of each region of a 3-D label image. `indices` are the regions' labels.

    Voxels are positions in a volume that is flattened in Fortran order.
    """
    flat = labels.ravel(order="F")
    voxels = np.flatnonzero(flat)
    voxels = voxels[np.argsort(flat[voxels], kind="stable")]
    values = flat[voxels]
    return [voxels[values.searchsorted(i) : values.searchsorted(i, "right")] for i in indices]


def sphere_voxels(
    centres: np.ndarray, radius: float, shape: tuple[int, ...], affine: np.ndarray
) -> list[np.ndarray]:
    """Find the voxels whose centres lie within each sphere, and always the one nearest its centre.

    Parameters
    ----------
    centres : ndarray of shape (n_regions, 3)
        In mm.
    radius : float
        In mm.
    shape : tuple of int
        The shape of one volume.
    affine : ndarray of shape (4, 4)
        From voxels to mm.

    Returns
    -------
    list of ndarray
        Each region's voxels, as `label_voxels` gives them.
    """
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
    """Average each volume over the covered voxels of each region.

    A voxel is covered if it is in the mask and the first volume has a number there.

    Parameters
    ----------
    volumes : iterator of ndarray of shape (n_voxels,)
        Each volume, flattened in Fortran order.
    regions : list of ndarray
        Each region's voxels, as positions in such a volume.
    mask : ndarray of bool
        The brain mask, in the shape of one volume.

    Returns
    -------
    means : ndarray of shape (n_volumes, n_regions)
        NaN for a region of which nothing is covered.
    coverage : ndarray of shape (n_regions,)
        The share of each region that is covered.
    """
    first = next(volumes)
    is_covered = mask.ravel(order="F") & np.isfinite(first)
    summing = _membership_matrix([voxels[is_covered[voxels]] for voxels in regions], len(first))
    # Only the voxels in use are converted to double precision.
    used = np.unique(summing.indices).astype(np.intp)
    summing = summing[:, used]
    sums = np.array([summing @ volume.take(used) for volume in chain([first], volumes)])
    return _means_and_coverage(sums, np.diff(summing.indptr), [len(voxels) for voxels in regions])


def grayordinate_means(
    blocks: Iterable[np.ndarray], regions: list[np.ndarray], n_grayordinates: int
) -> tuple[np.ndarray, np.ndarray]:
    """Average a CIFTI run over the covered grayordinates of each region.

    A grayordinate is covered if its signal varies.

    Parameters
    ----------
    blocks : iterable of ndarray of shape (n_in_block, n_volumes)
        The run's grayordinates, in order, a block at a time.
    regions : list of ndarray
        The positions of each region's grayordinates. -1 is one that the run lacks.
    n_grayordinates : int
        How many there are in all the blocks.

    Returns
    -------
    means : ndarray of shape (n_volumes, n_regions)
        NaN for a region of which nothing is covered.
    coverage : ndarray of shape (n_regions,)
        The share of each region that is covered.
    """
    present = [members[members >= 0] for members in regions]
    summing = _membership_matrix(present, n_grayordinates).tocsc()
    sums, counts = np.zeros((len(regions), 1)), np.zeros(len(regions))
    start = 0
    for block in blocks:
        is_covered = block.max(axis=1) > block.min(axis=1)
        part = summing[:, start + np.flatnonzero(is_covered)]
        sums = sums + part @ block[is_covered]
        counts += part.sum(axis=1)
        start += len(block)
    return _means_and_coverage(sums.T, counts, [len(members) for members in regions])


def _membership_matrix(regions: list[np.ndarray], size: int) -> sparse.csr_array:
    starts = np.cumsum([0, *map(len, regions)])
    members = np.concatenate(regions)
    return sparse.csr_array((np.ones(len(members)), members, starts), (len(regions), size))


def _means_and_coverage(
    sums: np.ndarray, counts: np.ndarray, sizes: list[int]
) -> tuple[np.ndarray, np.ndarray]:
    return sums / np.where(counts > 0, counts, np.nan), counts / np.maximum(sizes, 1)
