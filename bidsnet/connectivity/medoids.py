"""k-medoids on a distance matrix. Each function returns every point's medoid."""

import numpy as np

from bidsnet.numerics.jit import kernel

STARTS = 10
_TIE = 1e-12


def random_medoids(distances: np.ndarray, k: int, seed: int) -> np.ndarray:
    """Cluster the points in the paper's way, from ten random starts, and keep the best.

    Each start is seeded as k-means++ is, and refined by alternation.

    Parameters
    ----------
    distances : ndarray of shape (n_points, n_points)
    k : int
        The number of clusters.
    seed : int

    Returns
    -------
    ndarray of shape (n_points,)
        The position of each point's medoid.
    """
    return _best_of_starts(distances, np.random.default_rng(seed).random((STARTS, k)))


def stable_medoids(distances: np.ndarray, k: int) -> np.ndarray:
    """Cluster the points by partitioning around medoids: a greedy start, then swaps.

    Nothing in it is random.

    Parameters
    ----------
    distances : ndarray of shape (n_points, n_points)
    k : int
        The number of clusters.

    Returns
    -------
    ndarray of shape (n_points,)
        The position of each point's medoid.
    """
    # Ties go to the more central point, so that the points' order does not matter either.
    order = np.argsort(distances.sum(axis=1), kind="stable")
    medoid_of = np.empty(len(order), np.int64)
    medoid_of[order] = order[_build_and_swap(distances[np.ix_(order, order)], k)]
    return medoid_of


@kernel
def _assign(
    distances: np.ndarray, medoids: np.ndarray, cluster: np.ndarray, second: np.ndarray
) -> np.ndarray:
    """Return each point's distance to its medoid; fill in its `cluster` and the next distance."""
    nearest = np.full(len(distances), np.inf)
    second[:] = np.inf
    for m, medoid in enumerate(medoids):
        for i in range(len(distances)):
            distance = distances[medoid, i]
            second[i] = min(second[i], max(distance, nearest[i]))
            cluster[i] = m if distance < nearest[i] else cluster[i]
            nearest[i] = min(nearest[i], distance)
    cluster[medoids] = np.arange(len(medoids))  # even if another medoid is its copy
    return nearest


@kernel
def _best_of_starts(distances: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    """Cluster once for each row of `uniforms`, whose k random numbers pick the first medoids."""
    n, k = len(distances), uniforms.shape[1]
    medoids, cluster, second = np.empty(k, np.int64), np.zeros(n, np.int64), np.empty(n)
    best, lowest = np.empty(n, np.int64), np.inf
    for draws in uniforms:
        chances = np.ones(n)
        for m in range(k):
            medoid, left = 0, draws[m] * chances.sum()
            for i in range(n):
                if chances[i] > 0 and left >= 0:
                    medoid, left = i, left - chances[i]
            medoids[m] = medoid
            for i in range(n):
                square = distances[medoid, i] ** 2 + _TIE
                chances[i] = min(chances[i], square) if m else square
            chances[medoid] = 0.0
        has_moved = True
        while has_moved:
            cost = _assign(distances, medoids, cluster, second).sum()
            within = np.zeros(n)
            for j in range(n):
                for i in range(n):
                    within[i] += distances[j, i] if cluster[i] == cluster[j] else 0.0
            has_moved = False
            for i in range(n):
                if within[i] < within[medoids[cluster[i]]] - _TIE:
                    medoids[cluster[i]], has_moved = i, True
        if cost < lowest:
            best, lowest = medoids[cluster], cost
    return best


@kernel
def _build_and_swap(distances: np.ndarray, k: int) -> np.ndarray:
    n = len(distances)
    medoids, cluster, second = np.zeros(k, np.int64), np.zeros(n, np.int64), np.empty(n)
    nearest = np.full(n, distances.max())
    gains = (nearest - distances).sum(axis=1)
    for m in range(k):
        medoids[m] = np.argmax(gains >= gains.max() - _TIE)
        for i in range(n):
            closer = distances[medoids[m], i]
            if closer < nearest[i]:
                for j in range(n):
                    gains[j] -= max(nearest[i] - max(distances[i, j], closer), 0.0)
                nearest[i] = closer
        gains[medoids[m]] = -np.inf

    nearest = _assign(distances, medoids, cluster, second)
    losses = np.empty(k)
    candidate = unchanged = 0
    while unchanged < n:
        # What the cost does if `candidate` comes in, for each medoid that could go.
        losses[:] = gain = 0.0
        for i in range(n):
            distance = distances[candidate, i]
            gain += max(nearest[i] - distance, 0.0)
            losses[cluster[i]] += max(min(distance, second[i]) - nearest[i], 0.0)
        leaving = np.argmax(losses <= losses.min() + _TIE)
        unchanged += 1
        if gain > losses[leaving] + _TIE:
            medoids[leaving], unchanged = candidate, 0
            nearest = _assign(distances, medoids, cluster, second)
        candidate = (candidate + 1) % n
    return medoids[cluster]
