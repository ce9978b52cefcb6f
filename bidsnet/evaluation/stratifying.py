"""Dealing rows into test sets with like labels.

These are the sets of scikit-learn's shuffled `StratifiedKFold` and `StratifiedGroupKFold`, and
tests hold them to that. Those two take longer than a small fit, and a run draws thousands.
"""

import numpy as np

from bidsnet.statistics.scores import is_continuous


def stratified_tests(
    labels: np.ndarray, groups: np.ndarray, count: int, seed: int
) -> list[np.ndarray]:
    """Draw `count` test sets with like labels, which part no group. Some may be empty."""
    strata = quantile_strata(labels, len(labels) // count) if is_continuous(labels) else labels
    generator = np.random.RandomState(seed)
    if len(set(groups.tolist())) == len(groups):
        set_of = _deal_rows(strata, count, generator)
    else:
        set_of = _deal_groups(strata, groups, count, generator)
    return [np.flatnonzero(set_of == number) for number in range(count)]


def quantile_strata(values: np.ndarray, most: int) -> np.ndarray:
    """Cut a continuous target into strata of equal size: ten, or `most` if that is fewer."""
    return values.argsort(kind="stable").argsort() * np.clip(most, 1, 10) // len(values)


def _deal_rows(strata: np.ndarray, count: int, generator: np.random.RandomState) -> np.ndarray:
    """Each row's set. The sets take turns, through one stratum after another."""
    set_of, dealt = np.empty(len(strata), int), 0
    for stratum in dict.fromkeys(strata.tolist()):
        rows = np.flatnonzero(strata == stratum)
        set_of[rows] = generator.permutation(np.sort((dealt + np.arange(len(rows))) % count))
        dealt += len(rows)
    return set_of


def _deal_groups(
    strata: np.ndarray, groups: np.ndarray, count: int, generator: np.random.RandomState
) -> np.ndarray:
    """Each row's set. The most lopsided groups go first, each to the set that it evens out most."""
    _, stratum_of, totals = np.unique(strata, return_inverse=True, return_counts=True)
    group_of = np.unique(groups, return_inverse=True)[1]
    members = np.zeros((group_of.max() + 1, len(totals)))
    np.add.at(members, (group_of, stratum_of), 1)
    shuffled = generator.permutation(len(members))
    order = shuffled[np.argsort(-members[shuffled].std(axis=1), kind="stable")]

    held, set_of_group = np.zeros((count, len(totals))), np.empty(len(members), int)
    into_each_set = np.eye(count)[:, :, None]
    for group in order:
        shares = (held + into_each_set * members[group]) / totals
        unevenness = shares.std(axis=1).mean(axis=1)
        chosen = _least_uneven(unevenness.tolist(), held.sum(axis=1).tolist())
        held[chosen] += members[group]
        set_of_group[group] = chosen
    return set_of_group[group_of]


def _least_uneven(unevenness: list[float], sizes: list[float]) -> int:
    """The best set. One that is all but as good as the best so far wins if it is smaller."""
    best = 0
    for number, value in enumerate(unevenness):
        is_close = value - unevenness[best] <= 1e-8 + 1e-5 * unevenness[best]
        if value < unevenness[best] or (is_close and sizes[number] < sizes[best]):
            best = number
    return best
