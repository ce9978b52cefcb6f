"""The graph of the population GCN, whose nodes are subjects."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import sparse

from bidsnet.linalg import squared_distances, typical_squared_distance

Similarity = Literal["gaussian", "cosine"]


@dataclass
class PopulationGraph:
    """Joins each subject to its most similar ones, and attaches new subjects one at a time."""

    nodes: np.ndarray
    similarity: Similarity
    neighbours: int
    bandwidth: float
    """The Gaussian's β, as a multiple of the median distance."""

    def __post_init__(self) -> None:
        typical = typical_squared_distance(squared_distances(self.nodes, self.nodes))
        self._variance = self.bandwidth**2 * typical
        self.affinity = self._similarities(self.nodes)
        np.fill_diagonal(self.affinity, 0)
        strongest = self._strongest(self.affinity)
        self._edges = strongest.maximum(strongest.T) + sparse.eye_array(len(self.nodes))
        self._degree_scale = sparse.diags_array(self._edges.sum(axis=1) ** -0.5)

    def adjacency(self) -> sparse.csr_array:
        """D^-½ (A + I) D^-½ of the graph cut to each node's strongest edges."""
        return self._degree_scale @ self._edges @ self._degree_scale

    def laplacian(self) -> np.ndarray:
        """I − D^-½ A D^-½ of the uncut graph."""
        degrees = self.affinity.sum(axis=1)
        scale = np.divide(1, np.sqrt(degrees), out=np.zeros_like(degrees), where=degrees > 0)
        return np.diag(degrees > 0) - scale[:, None] * self.affinity * scale

    def attach(self, X: np.ndarray) -> tuple[np.ndarray, sparse.csr_array]:
        """Each new subject's row of `adjacency`, had it alone joined a graph that stays as it is.

        Returns the weight of its self-loop, and those of its edges to the nodes.
        """
        edges = self._strongest(self._similarities(X))
        degrees = edges.sum(axis=1) + 1
        return 1 / degrees, sparse.diags_array(degrees**-0.5) @ edges @ self._degree_scale

    def _similarities(self, X: np.ndarray) -> np.ndarray:
        if self.similarity == "gaussian":
            return np.exp(squared_distances(X, self.nodes) / (-2 * self._variance))
        lengths = np.outer(np.linalg.norm(X, axis=1), np.linalg.norm(self.nodes, axis=1))
        return np.abs(X @ self.nodes.T) / np.maximum(lengths, 1e-300)

    def _strongest(self, similarities: np.ndarray) -> sparse.csr_array:
        count = min(self.neighbours, len(self.nodes) - 1)
        columns = np.argpartition(-similarities, count - 1, axis=1)[:, :count]
        values = np.take_along_axis(similarities, columns, axis=1)
        starts = count * np.arange(len(similarities) + 1)
        return sparse.csr_array((values.ravel(), columns.ravel(), starts), similarities.shape)
