"""Relief (Kira and Rendell 1992), in its form with several neighbours and every subject."""

import numpy as np
from scipy.spatial.distance import pdist, squareform


def relief_weights(X: np.ndarray, labels: np.ndarray, neighbours: int) -> np.ndarray:
    """How much more each feature differs from the nearest misses than from the nearest hits.

    Differences are absolute, as a share of the feature's range, and their sum is the distance.
    """
    ranges = np.ptp(X, axis=0)
    scaled = X / np.where(ranges > 0, ranges, np.inf)
    distances = squareform(pdist(scaled, "cityblock"))
    weights = np.zeros(X.shape[1])
    for row, order in enumerate(np.argsort(distances, axis=1, kind="stable")):
        others = order[order != row]
        is_hit = labels[others] == labels[row]
        for sign, nearest in ((-1, others[is_hit]), (1, others[~is_hit])):
            if len(nearest):
                weights += sign * np.abs(scaled[nearest[:neighbours]] - scaled[row]).mean(axis=0)
    return weights / len(X)
