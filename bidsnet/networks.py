"""What flows into and out of a builder: region signals, and the two kinds of network."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from bidsnet.errors import DataError, UnusableScanError
from bidsnet.util.text import listing

MAX_REGIONS = 2000
MIN_VOLUMES = 3
BEYOND_ONE = "has values beyond ±1"
_ROUNDING_OF_STORED_MATRICES = 0.01


def missing_regions(series: np.ndarray) -> np.ndarray:
    """Which columns of volumes × regions are n/a, or constant up to rounding."""
    high, low = series.max(axis=0), series.min(axis=0)
    return ~(high - low > 1e-12 * np.abs(high))


@dataclass(frozen=True, eq=False)
class Signals:
    """One scan's region signals, or those of several runs joined. Missing regions are NaN."""

    regions: tuple[str, ...]
    missing: np.ndarray
    runs: tuple[np.ndarray, ...] = ()
    """Volumes × regions, each run z-scored. Empty where only a matrix was stored."""
    stored_correlation: np.ndarray | None = None

    def __post_init__(self) -> None:
        if len(self.regions) > MAX_REGIONS:
            raise DataError(
                f"There are {len(self.regions)} regions, and the limit is {MAX_REGIONS}. "
                "Check that rows are volumes, or use a coarser atlas."
            )
        if np.count_nonzero(~self.missing) < 2:
            raise UnusableScanError("Fewer than two regions have a signal.")

    @classmethod
    def from_series(cls, runs: Sequence[np.ndarray], regions: Sequence[str]) -> Self:
        """Z-score each run. A region that any run lacks is missing."""
        missing = np.zeros(len(regions), bool)
        for run in runs:
            check_series(run, regions)
            missing |= missing_regions(run)
        scored = []
        for run in runs:
            centred = run - run.mean(axis=0)
            spread = np.sqrt(np.einsum("ij,ij->j", centred, centred) / len(run))
            centred /= np.where(missing, np.nan, spread)
            scored.append(centred)
        return cls(tuple(regions), missing, tuple(scored))

    @classmethod
    def from_matrices(cls, matrices: Sequence[np.ndarray], regions: Sequence[str]) -> Self:
        """Average stored Pearson matrices as Fisher z, and undo what rounding did to them."""
        missing = np.any([_missing_in_matrix(matrix) for matrix in matrices], axis=0)
        present = np.ix_(~missing, ~missing)
        blocks = [_checked_correlation(matrix[present]) for matrix in matrices]
        block = blocks[0]
        if len(blocks) > 1:
            fisher = np.arctanh(np.clip(blocks, -1 + 1e-12, 1 - 1e-12))
            block = _nearest_correlation(np.tanh(fisher.mean(axis=0)))[0]
        correlation = np.full((len(regions), len(regions)), np.nan)
        correlation[present] = block
        return cls(tuple(regions), missing, stored_correlation=correlation)

    @cached_property
    def series(self) -> np.ndarray:
        """Volumes × regions, with the runs end to end."""
        return self.runs[0] if len(self.runs) == 1 else np.concatenate(self.runs)

    @cached_property
    def correlation(self) -> np.ndarray:
        """The Pearson matrix, regions × regions."""
        if self.stored_correlation is not None:
            return self.stored_correlation
        matrix = self.series.T @ self.series / len(self.series)
        np.fill_diagonal(matrix, np.where(self.missing, np.nan, 1.0))
        return np.clip(matrix, -1.0, 1.0, out=matrix)


def check_series(series: np.ndarray, regions: Sequence[str]) -> None:
    """Refuse a series that is too short, or that has gaps within a region."""
    if len(series) < MIN_VOLUMES:
        raise UnusableScanError(f"It has {len(series)} volumes; at least {MIN_VOLUMES} are needed.")
    is_finite = np.isfinite(series)
    if is_finite.all():
        return
    gaps = ~is_finite & ~np.isnan(series).all(axis=0)
    if gaps.any():
        volume, region = np.argwhere(gaps)[0]
        raise DataError(
            f"Region {regions[region]!r} has no finite value in volume {volume + 1}. "
            "Remove that volume, or make the whole region n/a."
        )


def _missing_in_matrix(matrix: np.ndarray) -> np.ndarray:
    related = np.nan_to_num(matrix, nan=0.0) != 0
    np.fill_diagonal(related, False)
    return ~related.any(axis=0)


def _checked_correlation(matrix: np.ndarray) -> np.ndarray:
    if not matrix.size:
        return matrix
    matrix = matrix.copy()
    np.fill_diagonal(matrix, np.where(np.abs(matrix.diagonal()) > 1e-3, matrix.diagonal(), 1))
    faults = {
        "has n/a between regions that are present": not np.isfinite(matrix).all(),
        "is not symmetric": np.abs(matrix - matrix.T).max() > 1e-3,
        BEYOND_ONE: np.abs(matrix).max() > 1.001,
        "does not have ones on its diagonal": np.abs(matrix.diagonal() - 1).max() > 1e-3,
    }
    if not any(faults.values()):
        repaired, lowest = _nearest_correlation((matrix + matrix.T) / 2)
        if lowest > -_ROUNDING_OF_STORED_MATRICES:
            return repaired
        faults = {f"has an eigenvalue of {lowest:.3g}, which rounding cannot explain": True}
    raise DataError(
        f"The matrix {listing(fault for fault, found in faults.items() if found)}. Give plain "
        "Pearson correlations: not Fisher z, covariances or thresholded values."
    )


def _nearest_correlation(matrix: np.ndarray) -> tuple[np.ndarray, float]:
    """Clip negative eigenvalues and restore the diagonal; also return the lowest eigenvalue."""
    values, vectors = np.linalg.eigh(matrix)
    if values.size and values[0] < 0:
        root = vectors * np.sqrt(values.clip(min=0))
        root /= np.linalg.norm(root, axis=1, keepdims=True)
        matrix = root @ root.T
    np.fill_diagonal(matrix, 1.0)
    return matrix, values.min(initial=0.0)


@dataclass(frozen=True, eq=False)
class MatrixNetwork:
    """Pairwise relations, regions × regions. Missing regions' rows and columns are NaN."""

    regions: tuple[str, ...]
    missing: np.ndarray
    matrix: np.ndarray


@dataclass(frozen=True, eq=False)
class Hypergraph:
    """One hyper-edge for each centroid and level: the centroid, and its weighted members.

    Hyper-edge `e = centroid * len(levels) + level` has the members
    `members[starts[e]:starts[e + 1]]`, in ascending order. A missing region is in none.
    """

    regions: tuple[str, ...]
    missing: np.ndarray
    levels: np.ndarray
    starts: np.ndarray
    members: np.ndarray
    values: np.ndarray

    @classmethod
    def from_weights(cls, signals: Signals, levels: Sequence[float], weights: np.ndarray) -> Self:
        """Make one from a dense [centroid, level, member] array, with levels ascending."""
        rows = sparse.csr_array(weights.reshape(-1, len(signals.regions)))
        arrays = np.asarray(levels, float), rows.indptr, rows.indices, rows.data
        return cls(signals.regions, signals.missing, *arrays)

    @cached_property
    def edge_of_member(self) -> np.ndarray:
        """The hyper-edge that each entry of `members` belongs to."""
        return np.repeat(np.arange(len(self.starts) - 1, dtype=np.int32), np.diff(self.starts))

    @cached_property
    def weights(self) -> sparse.coo_array:
        """The regression weights as a sparse [centroid, level, member] array."""
        centroid, level = np.divmod(self.edge_of_member, len(self.levels))
        shape = len(self.regions), len(self.levels), len(self.regions)
        return sparse.coo_array((self.values, (centroid, level, self.members)), shape=shape)

    @cached_property
    def incidence(self) -> sparse.csc_array:
        """Regions × hyper-edges, sparse: 1 where the region is the centroid or a member."""
        shape = len(self.regions), len(self.starts) - 1
        centroids = np.repeat(np.arange(shape[0]), len(self.levels))
        is_present = ~self.missing[centroids]
        members = np.insert(self.members, self.starts[:-1][is_present], centroids[is_present])
        starts = self.starts + np.concatenate([[0], np.cumsum(is_present)])
        return sparse.csc_array((np.ones(len(members), np.int32), members, starts), shape=shape)


Network = MatrixNetwork | Hypergraph
