"""Scores of two-class predictions, for many candidates at once. The positive class is 1."""

from typing import Literal

import numpy as np

from bidsnet.jit import kernel

Scoring = Literal["roc_auc", "accuracy"]


def auc(truth: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The area under the ROC curve along the last axis of `scores`; NaN without both classes."""
    rows = np.ascontiguousarray(scores, dtype=np.float64).reshape(-1, len(truth))
    return _auc(truth.astype(np.int64), rows, np.argsort(rows, axis=1)).reshape(scores.shape[:-1])


def tuning_score(
    scoring: Scoring, truth: np.ndarray, scores: np.ndarray, predicted: np.ndarray
) -> np.ndarray:
    return auc(truth, scores) if scoring == "roc_auc" else (predicted == truth).mean(axis=-1)


def mean_over_splits(scores: np.ndarray) -> np.ndarray:
    """The mean along the first axis, without the splits that had one class and so no score."""
    is_scored = ~np.isnan(scores)
    return np.where(is_scored, scores, 0).sum(axis=0) / np.maximum(is_scored.sum(axis=0), 1)


def first_best(scores: np.ndarray) -> int:
    """The flat position of the first highest score; rounding does not break a tie."""
    return int(np.argmax(scores >= scores.max() - 1e-12))


@kernel
def _auc(truth: np.ndarray, rows: np.ndarray, orders: np.ndarray) -> np.ndarray:
    n = len(truth)
    positives = truth.sum()
    areas = np.empty(len(rows))
    for r in range(len(rows)):
        won = 0.0
        lower_negatives = tied_negatives = tied_positives = 0
        for t in range(n):
            tied_positives += truth[orders[r, t]]
            tied_negatives += 1 - truth[orders[r, t]]
            if t == n - 1 or rows[r, orders[r, t]] != rows[r, orders[r, t + 1]]:
                won += tied_positives * (lower_negatives + tied_negatives / 2)
                lower_negatives += tied_negatives
                tied_negatives = tied_positives = 0
        areas[r] = won / (positives * (n - positives))
    return areas
