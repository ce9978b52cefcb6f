"""Hyper-network clustering coefficients (Guo et al. 2018).

S(v) is the set of hyper-edges that hold v, N(v) the other nodes in them, and n = |N(v)|.

    HCC1 = share of the pairs in N(v) that lie together in some hyper-edge without v
    HCC2 = share of the pairs in N(v) that lie together in some hyper-edge with v
    HCC3 = (Σ_{e in S(v)} (|e| − 1) − n) / (n·(|S(v)| − 1))

A coefficient with a zero denominator is 0.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bidsnet import Columns, Features, Hypergraph
from bidsnet.features.bits import ONE, count_bits
from bidsnet.features.regional import regional_columns
from bidsnet.numerics.jit import kernel

MEASURES = ("HCC1", "HCC2", "HCC3")


@dataclass
class ClusteringCoefficients(Features):
    """Three hyper-network clustering coefficients of each region."""

    methods_text = "each region's three hypergraph clustering coefficients"
    takes = "hypergraph"

    def transform(self, networks: Sequence[Hypergraph]) -> np.ndarray:
        """Return networks × (coefficients × regions)."""
        rows = []
        for network in networks:
            edges = network.incidence
            coefficients = clustering_coefficients(edges.indptr, edges.indices, edges.shape[0])
            coefficients[:, network.missing] = np.nan
            rows.append(coefficients.ravel())
        return np.array(rows)

    def columns(self, regions: Sequence[str]) -> Columns:
        """Name each coefficient of each region."""
        return regional_columns(MEASURES, regions)


def clustering_coefficients(starts: np.ndarray, nodes: np.ndarray, n_nodes: int) -> np.ndarray:
    """3 × nodes, where hyper-edge e holds `nodes[starts[e]:starts[e + 1]]` in any order."""
    return _coefficients(starts.astype(np.int64), nodes.astype(np.int64), n_nodes)


@kernel
def _coefficients(starts: np.ndarray, nodes: np.ndarray, n_nodes: int) -> np.ndarray:
    n_edges, n_words = len(starts) - 1, (n_nodes + 63) // 64
    edge_sets = np.zeros((n_edges, n_words), np.uint64)
    neighbours = np.zeros((n_nodes, n_words), np.uint64)
    edges_of = np.empty((n_nodes, n_edges), np.int32)
    degree = np.zeros(n_nodes, np.int64)
    overlap = np.zeros(n_nodes, np.int64)
    for e in range(n_edges):
        for v in nodes[starts[e] : starts[e + 1]]:
            edge_sets[e, v >> 6] |= ONE << np.uint64(v & 63)
            edges_of[v, degree[v]] = e
            degree[v] += 1
            overlap[v] += starts[e + 1] - starts[e] - 1
    for v in range(n_nodes):
        for e in edges_of[v, : degree[v]]:
            for k in range(n_words):
                neighbours[v, k] |= edge_sets[e, k]
        neighbours[v, v >> 6] &= ~(ONE << np.uint64(v & 63))

    # A pair (u, w) lies in an edge with v if v is in the union of the edges that hold the pair,
    # and in an edge without v unless v is in their intersection. Each count is doubled.
    with_v = np.zeros(n_nodes, np.int64)
    without_v = np.zeros(n_nodes, np.int64)
    union = np.empty((n_nodes, n_words), np.uint64)
    common = np.empty((n_nodes, n_words), np.uint64)
    for u in range(n_nodes):
        union[u:] = 0
        common[u:] = ~np.uint64(0)
        for e in edges_of[u, : degree[u]]:
            for block in range(u >> 6, n_words):
                later = edge_sets[e, block]
                if block == u >> 6:
                    later &= ~ONE << np.uint64(u & 63)
                while later:
                    w = 64 * block + count_bits(~later & (later - ONE))
                    later &= later - ONE
                    for k in range(n_words):
                        union[w, k] |= edge_sets[e, k]
                        common[w, k] &= edge_sets[e, k]
        for w in range(u + 1, n_nodes):
            if not neighbours[u, w >> 6] >> np.uint64(w & 63) & ONE:
                continue
            together, triangles = -2, 0
            for k in range(n_words):
                shared = neighbours[u, k] & neighbours[w, k]
                together += count_bits(union[w, k])
                triangles += count_bits(shared)
                always = shared & common[w, k]
                while always:
                    without_v[64 * k + count_bits(~always & (always - ONE))] -= 2
                    always &= always - ONE
            for v in (u, w):
                with_v[v] += together
                without_v[v] += triangles

    coefficients = np.zeros((3, n_nodes))
    for v in range(n_nodes):
        n = 0
        for k in range(n_words):
            n += count_bits(neighbours[v, k])
        if n > 1:
            coefficients[0, v] = without_v[v] / (n * (n - 1))
            coefficients[1, v] = with_v[v] / (n * (n - 1))
        if n > 0 and degree[v] > 1:
            coefficients[2, v] = (overlap[v] - n) / (n * (degree[v] - 1))
    return coefficients
