"""The graph of the population GCN, whose nodes are subjects."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from scipy import sparse

from bidsnet.numerics.linalg import MANY_ROWS, squared_distances, typical_squared_distance

Similarity = Literal["gaussian", "cosine", "median"]
SIMILARITIES = get_args(Similarity)
_SAMPLED_PAIRS = 100


@dataclass(frozen=True, eq=False)
class Nodes:
    """Subjects' features, and any phenotypes that weigh their edges."""

    features: np.ndarray
    phenotypes: np.ndarray
    """Rows × columns, NaN where missing. Two values agree if they are less than 1 apart."""


@dataclass(eq=False)
class PopulationGraph:
    """A graph that joins each subject to its most similar ones. New ones attach one at a time."""

    saves_private = False

    nodes: Nodes
    similarity: Similarity
    neighbours: int | Literal["all"]
    bandwidth: float
    """The Gaussian's β, as a multiple of the median distance."""

    def __post_init__(self) -> None:
        X = self.nodes.features
        sample = X if len(X) <= MANY_ROWS else X[:: len(X) // MANY_ROWS + 1]
        distances = squared_distances(sample, sample)
        self.variance = self.bandwidth**2 * typical_squared_distance(distances)
        self._all_distances = distances if sample is X else None
        self.widths = None
        if self.similarity == "median":
            blocks = (block for _, block in self._distances())
            self.widths = np.concatenate([self._local_widths(block) for block in blocks])
        strongest, generator, self._sampled = [], np.random.default_rng(0), []
        for rows, distances in self._distances():
            block = Nodes(X[rows], self.nodes.phenotypes[rows])
            self._affinity = self._similarities(block, distances)
            self._affinity[np.arange(len(rows)), rows] = 0
            strongest.append(self._strongest(self._affinity))
            if self._all_distances is None:
                columns = generator.integers(len(X), size=(len(rows), _SAMPLED_PAIRS))
                self._sampled.append(_keep_columns(self._affinity, columns))
        cut = sparse.vstack(strongest, format="csr")
        self.edges = cut.maximum(cut.T)
        self._all_distances = None  # to free its memory

    def adjacency(self, loop: float = 1.0) -> sparse.csr_array:
        """Return D^-½ (A + loop·I) D^-½ of the graph cut to each node's strongest edges."""
        scale = _inverse_root_degrees(self.edges, loop)
        return sparse.csr_array(scale @ (self.edges + loop * sparse.eye_array(len(self))) @ scale)

    def laplacian(self) -> np.ndarray | sparse.csr_array:
        """Return I − D^-½ A D^-½ of the uncut graph or, past `MANY_ROWS`, of sampled edges."""
        if not self._sampled:
            scale = _inverse_root_degrees(self._affinity, 0).diagonal()
            return np.diag(scale > 0) - scale[:, None] * self._affinity * scale
        edges = sparse.vstack(self._sampled, format="csr")
        scale = _inverse_root_degrees(edges + edges.T, 0)
        return sparse.csr_array(scale.sign() - scale @ (edges + edges.T) @ scale)

    def adjacency_with(self, new: Nodes, loop: float = 1.0) -> sparse.csr_array:
        """Return `adjacency` with a further row and column for each new subject.

        A new subject hears its neighbours, and nobody hears it. So it is as if it alone had
        joined a graph that stays as it is.
        """
        edges = self._strongest(self.similarities(new))
        scale = _inverse_root_degrees(edges, loop)
        heard = scale @ edges @ _inverse_root_degrees(self.edges, loop)
        blocks = [[self.adjacency(loop), None], [heard, loop * scale @ scale]]
        return sparse.block_array(blocks, format="csr")

    def similarities(self, new: Nodes) -> np.ndarray:
        """Return new subjects × nodes: the weight that each edge would have."""
        return self._similarities(new, squared_distances(new.features, self.nodes.features))

    @property
    def pair_weights(self) -> np.ndarray:
        """The similarity of every pair of nodes, or of the sampled ones, before the cut."""
        if self._sampled:
            return np.concatenate([block.data for block in self._sampled])
        return self._affinity[np.triu_indices(len(self), 1)]

    def __len__(self) -> int:
        return len(self.nodes.features)

    @property
    def _count(self) -> int:
        return len(self) - 1 if self.neighbours == "all" else min(self.neighbours, len(self) - 1)

    def _distances(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield blocks of rows with their squared distances. A node's to itself is infinite."""
        X = self.nodes.features
        for rows in np.array_split(np.arange(len(X)), math.ceil((len(X) / MANY_ROWS) ** 2)):
            distances = self._all_distances
            if distances is None:
                distances = squared_distances(X[rows], X)
            distances[np.arange(len(rows)), rows] = np.inf
            yield rows, distances

    def _local_widths(self, distances: np.ndarray) -> np.ndarray:
        nearest = np.partition(distances, self._count - 1, axis=1)[:, : self._count]
        return np.maximum(np.median(np.sqrt(nearest), axis=1), 1e-150)

    def _similarities(self, rows: Nodes, distances: np.ndarray) -> np.ndarray:
        X, members = rows.features, self.nodes.features
        if self.similarity == "gaussian":
            weights = np.exp(distances / (-2 * self.variance))
        elif self.widths is not None:
            with np.errstate(over="ignore"):
                weights = np.exp(-distances / np.outer(self._local_widths(distances), self.widths))
        else:
            lengths = np.outer(np.linalg.norm(X, axis=1), np.linalg.norm(members, axis=1))
            weights = np.abs(X @ members.T) / np.maximum(lengths, 1e-300)
        pairs = list(zip(rows.phenotypes.T, self.nodes.phenotypes.T, strict=True))
        if pairs:
            weights *= (1 + sum(np.abs(a[:, None] - b) < 1 for a, b in pairs)) / (1 + len(pairs))
        return weights

    def _strongest(self, similarities: np.ndarray) -> sparse.csr_array:
        count = similarities.shape[1] if self.neighbours == "all" else self._count
        return _keep_columns(
            similarities, np.argpartition(-similarities, count - 1, axis=1)[:, :count]
        )


def _keep_columns(matrix: np.ndarray, columns: np.ndarray) -> sparse.csr_array:
    """Return a sparse copy of a matrix, with only the given columns of each row."""
    values = np.take_along_axis(matrix, columns, axis=1)
    starts = np.arange(len(matrix) + 1) * columns.shape[1]
    return sparse.csr_array((values.ravel(), columns.ravel(), starts), matrix.shape)


def _inverse_root_degrees(edges: sparse.csr_array | np.ndarray, loop: float) -> sparse.dia_array:
    roots = np.sqrt(edges.sum(axis=1) + loop)
    return sparse.diags_array(np.divide(1, roots, out=np.zeros_like(roots), where=roots > 1e-150))
