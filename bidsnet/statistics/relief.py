"""Relief (Kira and Rendell 1992), in its form with several neighbours and every subject."""

import numpy as np
from scipy.spatial.distance import pdist, squareform


def relief_weights(X: np.ndarray, labels: np.ndarray, neighbours: int) -> np.ndarray:
    """Measure how much more each feature differs from the nearest misses than from the hits.

    A hit is a subject of the same class, and a miss is one of another. Differences are absolute, as
    a share of the feature's range, and their sum is the distance.

    Parameters
    ----------
    X : ndarray of shape (n_subjects, n_features)
    labels : ndarray of shape (n_subjects,)
    neighbours : int
        How many of the nearest hits, and of the nearest misses, each subject is compared with.

    Returns
    -------
    ndarray of shape (n_features,)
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
