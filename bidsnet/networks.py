"""What flows into and out of a builder: region signals, and the two kinds of network."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from bidsnet.errors import DataError, UnusableScanError
from bidsnet.util.stored_matrices import (
    check_weights,
    mirror_half,
    missing_in_matrix,
    nearest_correlation,
    repair_correlation,
)

MAX_REGIONS = 2000
MIN_VOLUMES = 3


def missing_regions(series: np.ndarray) -> np.ndarray:
    """Mark the columns of volumes × regions that are n/a, or constant up to rounding."""
    high, low = series.max(axis=0), series.min(axis=0)
    return ~(high - low > 1e-12 * np.abs(high))


@dataclass(frozen=True, eq=False)
class Signals:
    """One scan's region signals, or those of several runs joined: what a builder receives.

    Make one with `from_series`, `from_matrices` or `from_weights`. A missing region keeps its
    place, and is NaN in `runs`, `series`, `correlation` and `weights`.

    Attributes
    ----------
    regions : tuple of str
        The regions' names.
    missing : ndarray of bool, of shape (n_regions,)
        Whether each region lacks a signal in this scan.
    runs : tuple of ndarray of shape (n_volumes, n_regions)
        Each run, z-scored. It is empty where only a matrix was stored.
    stored_correlation : ndarray of shape (n_regions, n_regions), or None
        That stored matrix. Read `correlation`, which works in both cases.
    stored_weights : ndarray of shape (n_regions, n_regions), or None
        The `weights`, if that is what the scan holds. It then has no series, and no `correlation`.
    series : ndarray of shape (n_volumes_of_all_runs, n_regions)
        The runs, end to end. It needs at least one run.
    correlation : ndarray of shape (n_regions, n_regions)
        The Pearson matrix.

    Examples
    --------
    >>> import numpy as np
    >>> import bidsnet
    >>> run = np.random.default_rng(0).normal(size=(100, 3))
    >>> run[:, 2] = 0  # a constant region is missing
    >>> signals = bidsnet.Signals.from_series([run], ["a", "b", "c"])
    >>> signals.series.shape, signals.correlation.shape
    ((100, 3), (3, 3))
    >>> signals.missing.tolist()
    [False, False, True]
    """

    regions: tuple[str, ...]
    missing: np.ndarray
    runs: tuple[np.ndarray, ...] = ()
    stored_correlation: np.ndarray | None = None
    stored_weights: np.ndarray | None = None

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
        """Make the signals from time series, by z-scoring each run.

        Parameters
        ----------
        runs : sequence of ndarray of shape (n_volumes, n_regions)
            Floats. The runs may differ in length. A region that is constant or all NaN in any run
            is missing.
        regions : sequence of str
            The name of each column.

        Returns
        -------
        Signals

        Raises
        ------
        BidsnetError
            If a run has under 3 volumes or a gap within a region, if fewer than two regions have a
            signal, or if there are over 2,000 regions.
        """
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
        """Make the signals from stored Pearson matrices, by averaging them as Fisher z.

        What rounding did to the matrices is undone, so the result is positive semi-definite.

        Parameters
        ----------
        matrices : sequence of ndarray of shape (n_regions, n_regions)
            One for each run. A region is missing if, in any of them, all its correlations with the
            others are zero or NaN.
        regions : sequence of str
            The name of each row and column.

        Returns
        -------
        Signals
            It has a `correlation`, and no `runs`.

        Raises
        ------
        BidsnetError
            If a matrix does not hold plain Pearson correlations, if fewer than two regions have a
            signal, or if there are over 2,000 regions.
        """
        missing = np.any([missing_in_matrix(matrix) for matrix in matrices], axis=0)
        present = np.ix_(~missing, ~missing)
        blocks = [repair_correlation(matrix[present]) for matrix in matrices]
        block = blocks[0]
        if len(blocks) > 1:
            fisher = np.arctanh(np.clip(blocks, -1 + 1e-12, 1 - 1e-12))
            block = nearest_correlation(np.tanh(fisher.mean(axis=0)))[0]
        correlation = np.full((len(regions), len(regions)), np.nan)
        correlation[present] = block
        return cls(tuple(regions), missing, stored_correlation=correlation)

    @classmethod
    def from_weights(cls, matrices: Sequence[np.ndarray], regions: Sequence[str]) -> Self:
        """Make the signals from matrices of weights, such as streamline counts, by averaging them.

        Parameters
        ----------
        matrices : sequence of ndarray of shape (n_regions, n_regions)
            One for each run: symmetric, or with one half empty. Zero is a weight like any other. A
            region is missing if, in any of them, all its weights with the others are NaN.
        regions : sequence of str
            The name of each row and column.

        Returns
        -------
        Signals
            It has `weights`, and neither `runs` nor a `correlation`.

        Raises
        ------
        BidsnetError
            If a matrix is not symmetric, has a negative weight or has none, or if there are over
            2,000 regions.
        """
        matrices, is_diagonal = list(map(mirror_half, matrices)), np.eye(len(regions), dtype=bool)
        missing = np.any([(np.isnan(x) | is_diagonal).all(axis=0) for x in matrices], axis=0)
        present = np.ix_(~missing, ~missing)
        weights = np.full(is_diagonal.shape, np.nan)
        weights[present] = np.mean([check_weights(x[present]) for x in matrices], axis=0)
        return cls(tuple(regions), missing, stored_weights=weights)

    @property
    def weights(self) -> np.ndarray:
        """The stored weights, regions × regions."""
        if self.stored_weights is None:
            raise DataError("These scans hold no weights. Use a builder such as pearson.")
        return self.stored_weights

    @property
    def matrix(self) -> np.ndarray:
        """The weights or, of any other scan, the Pearson matrix."""
        return self.correlation if self.stored_weights is None else self.stored_weights

    @cached_property
    def series(self) -> np.ndarray:
        """Volumes × regions, with the runs end to end."""
        return self.runs[0] if len(self.runs) == 1 else np.concatenate(self.runs)

    @cached_property
    def correlation(self) -> np.ndarray:
        """The Pearson matrix, regions × regions."""
        if self.stored_weights is not None:
            raise DataError("These scans hold weights, not correlations. Use the builder stored.")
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


@dataclass(frozen=True, eq=False)
class MatrixNetwork:
    """A network of pairwise relations between regions: one of the two things a builder returns.

    Attributes
    ----------
    regions : tuple of str
        The regions' names.
    missing : ndarray of bool, of shape (n_regions,)
        Whether each region lacks a signal in this scan.
    matrix : ndarray of shape (n_regions, n_regions)
        The relation of each pair. The rows and columns of missing regions are NaN.

    Examples
    --------
    >>> import numpy as np
    >>> import bidsnet
    >>> run = np.random.default_rng(0).normal(size=(100, 3))
    >>> signals = bidsnet.Signals.from_series([run], ["a", "b", "c"])
    >>> network = bidsnet.MatrixNetwork(signals.regions, signals.missing, signals.correlation**2)
    >>> network.matrix.shape
    (3, 3)
    """

    regions: tuple[str, ...]
    missing: np.ndarray
    matrix: np.ndarray


@dataclass(frozen=True, eq=False)
class Hypergraph:
    """A network whose edges join several regions: one of the two things a builder returns.

    There is one hyper-edge for each centroid region and level. It holds the centroid and its
    weighted members. Hyper-edge `e = centroid * len(levels) + level` has the members
    `members[starts[e]:starts[e + 1]]`, in ascending order. A missing region is in none.

    Attributes
    ----------
    regions : tuple of str
        The regions' names.
    missing : ndarray of bool, of shape (n_regions,)
        Whether each region lacks a signal in this scan.
    levels : ndarray of shape (n_levels,)
        The levels, such as those of a penalty, in ascending order.
    starts : ndarray of int, of shape (n_regions * n_levels + 1,)
        Where each hyper-edge starts in `members` and `values`.
    members : ndarray of int, of shape (n_entries,)
        The positions of the members of each hyper-edge in turn, without its centroid.
    values : ndarray of shape (n_entries,)
        The weight of each entry of `members`.
    edge_of_member : ndarray of int, of shape (n_entries,)
        The hyper-edge of each entry of `members`.
    weights : scipy.sparse.coo_array of shape (n_regions, n_levels, n_regions)
        The weights, by centroid, level and member.
    incidence : scipy.sparse.csc_array of shape (n_regions, n_regions * n_levels)
        1 where a region is the centroid or a member of a hyper-edge.

    Examples
    --------
    >>> import numpy as np
    >>> import bidsnet
    >>> run = np.random.default_rng(0).normal(size=(100, 3))
    >>> signals = bidsnet.Signals.from_series([run], ["a", "b", "c"])
    >>> weights = np.zeros((3, 1, 3))
    >>> weights[0, 0, 2] = 0.4  # c is a member of the hyper-edge of a
    >>> network = bidsnet.Hypergraph.from_weights(signals, [0.5], weights)
    >>> network.incidence.toarray().tolist()
    [[1, 0, 0], [0, 1, 0], [1, 0, 1]]
    """

    regions: tuple[str, ...]
    missing: np.ndarray
    levels: np.ndarray
    starts: np.ndarray
    members: np.ndarray
    values: np.ndarray

    @classmethod
    def from_weights(cls, signals: Signals, levels: Sequence[float], weights: np.ndarray) -> Self:
        """Make a hypergraph from dense weights. Each weight that is not zero makes a member.

        Parameters
        ----------
        signals : Signals
            The scan, which gives the regions and says which are missing.
        levels : sequence of float
            The levels, in ascending order.
        weights : ndarray of shape (n_regions, n_levels, n_regions)
            By centroid, level and member. It has to be zero for a centroid itself, and for missing
            regions.

        Returns
        -------
        Hypergraph
        """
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
