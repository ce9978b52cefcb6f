"""The two-sample Kolmogorov-Smirnov test, against its exact permutation null.

Reading a sorted column from left to right is a walk that counts the members of one class seen
so far. Under the null each step is a draw without replacement. The p-value is the chance that
the walk strays as far as the observed one did, looking only where the value changes, which
makes it exact under ties.
"""

import numpy as np

from bidsnet.numerics.jit import kernel


def ks_test(X: np.ndarray, is_positive: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Test whether each feature is distributed alike in two classes.

    Parameters
    ----------
    X : ndarray of shape (n_subjects, n_features)
        The features.
    is_positive : ndarray of bool, of shape (n_subjects,)
        Whether each subject is in the positive class.

    Returns
    -------
    statistics, pvalues : ndarray of shape (n_features,)
        The largest gap between the two distribution functions, and its two-sided p.
    """
    columns = np.ascontiguousarray(X.T, dtype=np.float64)
    orders = np.argsort(columns, axis=1).view(np.uint64)
    return _test_columns(columns, orders, is_positive.astype(np.int64))


@kernel
def _test_columns(
    columns: np.ndarray, orders: np.ndarray, is_positive: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    n_columns, total = columns.shape
    positives = is_positive.sum()
    statistics, pvalues = np.empty(n_columns), np.empty(n_columns)
    value_changes = np.empty(total, np.bool_)
    untied_pvalues = {0: 1.0}
    for c in range(n_columns):
        seen = distance = 0
        has_ties = False
        for t in range(total):
            row = orders[c, t]
            seen += is_positive[row]
            value_changes[t] = t == total - 1 or columns[c, row] != columns[c, orders[c, t + 1]]
            if value_changes[t]:
                distance = max(distance, abs(seen * total - (t + 1) * positives))
            else:
                has_ties = True
        statistics[c] = distance / (positives * (total - positives))
        if has_ties and distance:
            pvalues[c] = _chance_of_straying(distance, positives, value_changes)
        else:
            if distance not in untied_pvalues:
                untied_pvalues[distance] = _chance_of_straying(distance, positives, value_changes)
            pvalues[c] = untied_pvalues[distance]
    return statistics, pvalues


@kernel
def _chance_of_straying(distance: int, positives: int, value_changes: np.ndarray) -> float:
    total = len(value_changes)
    # chance[i + 1]: of having seen i positives without straying yet; only low..high can be > 0.
    chance, updated = np.zeros(positives + 3), np.zeros(positives + 3)
    chance[1] = 1.0
    low = high = 0
    strayed = 0.0
    for t in range(total):
        share = 1.0 / (total - t)
        chance[low] = chance[high + 2] = 0.0
        high = min(high + 1, positives)
        before, after = chance[low : high + 2], updated[low + 1 : high + 2]
        negatives_left, positives_left = total - t - positives + low, positives - low + 1
        for i in range(len(after)):
            stays = before[i + 1] * (negatives_left + i)
            after[i] = (stays + before[i] * (positives_left - i)) * share
        chance, updated = updated, chance
        if value_changes[t]:
            expected = (t + 1) * positives
            while low <= high and expected - low * total >= distance:
                strayed += chance[low + 1]
                low += 1
            while low <= high and high * total - expected >= distance:
                strayed += chance[high + 1]
                high -= 1
            if low > high:
                break
    return min(strayed, 1.0)
