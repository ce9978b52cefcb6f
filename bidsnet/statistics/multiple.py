"""Corrections for multiple tests. A NaN p-value stays NaN and is not counted."""

import numpy as np


def benjamini_hochberg(pvalues: np.ndarray) -> np.ndarray:
    """The lowest false-discovery rate at which each test is significant."""
    order = _ascending(pvalues)
    scaled = pvalues[order] * len(order) / np.arange(1, len(order) + 1)
    return _restored(pvalues, order, np.minimum.accumulate(scaled[::-1])[::-1])


def holm(pvalues: np.ndarray) -> np.ndarray:
    order = _ascending(pvalues)
    scaled = pvalues[order] * np.arange(len(order), 0, -1)
    return _restored(pvalues, order, np.maximum.accumulate(scaled))


def _ascending(pvalues: np.ndarray) -> np.ndarray:
    return np.argsort(pvalues)[: np.count_nonzero(~np.isnan(pvalues))]


def _restored(pvalues: np.ndarray, order: np.ndarray, corrected: np.ndarray) -> np.ndarray:
    result = np.full(len(pvalues), np.nan)
    result[order] = np.minimum(corrected, 1.0)
    return result
