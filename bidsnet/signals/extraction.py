"""Region means of a BOLD run, one volume at a time."""

from collections.abc import Iterable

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
    volumes: Iterable[np.ndarray], regions: list[np.ndarray], mask: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Volumes × regions, over the voxels in the mask, and the share of each region that is.

    A region with under `MIN_COVERAGE` is NaN.
    """
    in_mask = mask.ravel(order="F")
    covered = [voxels[in_mask[voxels]] for voxels in regions]
    counts = np.array([len(voxels) for voxels in covered])
    coverage = counts / np.maximum([len(voxels) for voxels in regions], 1)
    used, columns = np.unique(np.concatenate(covered), return_inverse=True)
    starts = np.append(0, np.cumsum(counts))
    summing = sparse.csr_array((np.ones(len(columns)), columns, starts), (len(regions), len(used)))
    sums = np.array([summing @ volume[used] for volume in volumes])
    return sums / np.where(coverage >= MIN_COVERAGE, counts, np.nan), coverage
