"""Permutation tests."""

import numpy as np

_FLIPS_AT_ONCE = 1000


def sign_flip_test(differences: np.ndarray, permutations: int, seed: int) -> np.ndarray:
    """Test whether each column of paired differences has mean zero, by flipping signs at random.

    Parameters
    ----------
    differences : ndarray of shape (n_pairs, n_tests)
    permutations : int
        How many sets of signs to draw.
    seed : int

    Returns
    -------
    ndarray of shape (n_tests,)
        The two-sided p-values.
    """
    generator = np.random.default_rng(seed)
    observed = np.abs(differences.sum(axis=0)) * (1 - 1e-12)
    as_extreme = np.zeros(differences.shape[1])
    for done in range(0, permutations, _FLIPS_AT_ONCE):
        shape = min(_FLIPS_AT_ONCE, permutations - done), len(differences)
        signs = generator.choice([-1.0, 1.0], shape)
        as_extreme += (np.abs(signs @ differences) >= observed).sum(axis=0)
    return (1 + as_extreme) / (1 + permutations)


def permutation_p(observed: float, null: np.ndarray, higher_is_better: bool) -> float:
    """Return the share of a null distribution, with `observed` among it, that does as well."""
    null = null[~np.isnan(null)]
    if np.isnan(observed) or not len(null):
        return np.nan
    gains = null - observed if higher_is_better else observed - null
    return (1 + np.sum(gains >= -1e-12)) / (1 + len(null))
