"""The graph of the population GCN, whose nodes are subjects."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from scipy import sparse

from bidsnet.linalg import squared_distances, typical_squared_distance

Similarity = Literal["gaussian", "cosine", "median"]
SIMILARITIES = get_args(Similarity)


@dataclass(frozen=True, eq=False)
class Nodes:
    """Subjects' features, and any phenotypes that weigh their edges."""

    features: np.ndarray
    phenotypes: np.ndarray
    """Rows × columns, NaN where missing. Two values agree if they are less than 1 apart."""


@dataclass(eq=False)
class PopulationGraph:
    """Joins each subject to its most similar ones, and attaches new subjects one at a time."""

    nodes: Nodes
    similarity: Similarity
    neighbours: int | Literal["all"]
    bandwidth: float
    """The Gaussian's β, as a multiple of the median distance."""

    def __post_init__(self) -> None:
        X = self.nodes.features
        distances = squared_distances(X, X)
        self.variance = self.bandwidth**2 * typical_squared_distance(distances)
        np.fill_diagonal(distances, np.inf)
        self.widths = self._local_widths(distances) if self.similarity == "median" else None
        self._affinity = self._similarities(self.nodes, distances)
        np.fill_diagonal(self._affinity, 0)
        strongest = self._strongest(self._affinity)
        self.edges = strongest.maximum(strongest.T)

    def adjacency(self, loop: float = 1.0) -> sparse.csr_array:
        """D^-½ (A + loop·I) D^-½ of the graph cut to each node's strongest edges."""
        scale = _inverse_root_degrees(self.edges, loop)
        return sparse.csr_array(scale @ (self.edges + loop * sparse.eye_array(len(self))) @ scale)

    def laplacian(self) -> np.ndarray:
        """I − D^-½ A D^-½ of the uncut graph."""
        scale = _inverse_root_degrees(self._affinity, 0).diagonal()
        return np.diag(scale > 0) - scale[:, None] * self._affinity * scale

    def attached(self, new: Nodes, loop: float = 1.0) -> sparse.csr_array:
        """`adjacency` with a further row and column for each new subject.

        A new subject hears its neighbours, and nobody hears it. So it is as if it alone had
        joined a graph that stays as it is.
        """
        edges = self._strongest(self.similarities(new))
        scale = _inverse_root_degrees(edges, loop)
        heard = scale @ edges @ _inverse_root_degrees(self.edges, loop)
        blocks = [[self.adjacency(loop), None], [heard, loop * scale @ scale]]
        return sparse.block_array(blocks, format="csr")

    def similarities(self, new: Nodes) -> np.ndarray:
        return self._similarities(new, squared_distances(new.features, self.nodes.features))

    @property
    def pair_weights(self) -> np.ndarray:
        """The similarity of every pair of nodes, before the cut."""
        return self._affinity[np.triu_indices(len(self), 1)]

    def __len__(self) -> int:
        return len(self.nodes.features)

    @property
    def _count(self) -> int:
        return len(self) - 1 if self.neighbours == "all" else min(self.neighbours, len(self) - 1)

    def _local_widths(self, distances: np.ndarray) -> np.ndarray:
        nearest = np.partition(distances, self._count - 1, axis=1)[:, : self._count]
        return np.maximum(np.median(np.sqrt(nearest), axis=1), 1e-150)

    def _similarities(self, rows: Nodes, distances: np.ndarray) -> np.ndarray:
        X, own = rows.features, self.nodes.features
        if self.similarity == "gaussian":
            weights = np.exp(distances / (-2 * self.variance))
        elif self.widths is not None:
            with np.errstate(over="ignore"):
                weights = np.exp(-distances / np.outer(self._local_widths(distances), self.widths))
        else:
            lengths = np.outer(np.linalg.norm(X, axis=1), np.linalg.norm(own, axis=1))
            weights = np.abs(X @ own.T) / np.maximum(lengths, 1e-300)
        pairs = list(zip(rows.phenotypes.T, self.nodes.phenotypes.T, strict=True))
        if pairs:
            weights *= (1 + sum(np.abs(a[:, None] - b) < 1 for a, b in pairs)) / (1 + len(pairs))
        return weights

    def _strongest(self, similarities: np.ndarray) -> sparse.csr_array:
        count = similarities.shape[1] if self.neighbours == "all" else self._count
        columns = np.argpartition(-similarities, count - 1, axis=1)[:, :count]
        values = np.take_along_axis(similarities, columns, axis=1)
        starts = count * np.arange(len(similarities) + 1)
        return sparse.csr_array((values.ravel(), columns.ravel(), starts), similarities.shape)


def _inverse_root_degrees(edges: sparse.csr_array | np.ndarray, loop: float) -> sparse.dia_array:
    roots = np.sqrt(edges.sum(axis=1) + loop)
    return sparse.diags_array(np.divide(1, roots, out=np.zeros_like(roots), where=roots > 1e-150))
