"""Corrections for multiple tests. A NaN p-value stays NaN and is not counted."""

import numpy as np


def benjamini_hochberg(pvalues: np.ndarray) -> np.ndarray:
    """Return the lowest false-discovery rate at which each test is significant.

    `pvalues` and the result have shape (n_tests,).
    """
    order = _ascending_order(pvalues)
    scaled = pvalues[order] * len(order) / np.arange(1, len(order) + 1)
    return _restore_order(pvalues, order, np.minimum.accumulate(scaled[::-1])[::-1])


def holm(pvalues: np.ndarray) -> np.ndarray:
    """Return the lowest family-wise error rate at which each test is significant.

    `pvalues` and the result have shape (n_tests,).
    """
    order = _ascending_order(pvalues)
    scaled = pvalues[order] * np.arange(len(order), 0, -1)
    return _restore_order(pvalues, order, np.maximum.accumulate(scaled))


def _ascending_order(pvalues: np.ndarray) -> np.ndarray:
    return np.argsort(pvalues)[: np.count_nonzero(~np.isnan(pvalues))]


def _restore_order(pvalues: np.ndarray, order: np.ndarray, corrected: np.ndarray) -> np.ndarray:
    result = np.full(len(pvalues), np.nan)
    result[order] = np.minimum(corrected, 1.0)
    return result
