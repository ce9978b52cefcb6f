"""Scores of predictions, for many candidates or labellings at once.

Labels are integers for classes, with 1 the positive of two, and floats for a continuous target.
Decisions are rows × outputs: one output for two classes or a continuous target, else one for
each class. Leading axes broadcast.
"""

from typing import Any, Literal

import numpy as np

from bidsnet.numerics.jit import kernel

Scoring = Literal["roc_auc", "accuracy"]


def is_continuous(labels: np.ndarray) -> bool:
    """Tell whether the labels are the values of a continuous target, and not classes."""
    return labels.dtype.kind == "f"


def indicators(labels: np.ndarray, n_outputs: int) -> np.ndarray:
    """Mark whether each row is in the class of each output.

    `labels` has shape (..., n_rows), and the result (..., n_rows, n_outputs).
    """
    return labels[..., None] == (np.arange(n_outputs) if n_outputs > 1 else 1)


def classes_of(decisions: np.ndarray) -> np.ndarray:
    """Turn decisions of shape (..., n_rows, n_outputs) into classes of shape (..., n_rows)."""
    if decisions.shape[-1] == 1:
        return (decisions[..., 0] > 0).astype(int)
    return decisions.argmax(axis=-1)


def scores_of(model: Any, X: Any) -> np.ndarray:
    """Return any fitted estimator's decisions on `X`, as rows × outputs.

    They come from `decision_function`, else `predict_proba`, else `predict`.
    """
    if hasattr(model, "decision_function"):
        return np.asarray(model.decision_function(X), float).reshape(len(X), -1)
    if hasattr(model, "predict_proba"):
        return as_outputs(np.asarray(model.predict_proba(X), float))
    predicted = np.ravel(model.predict(X))
    n_classes = len(getattr(model, "classes_", ()))
    return (indicators(predicted, n_classes) if n_classes > 2 else predicted[:, None]).astype(float)


def as_outputs(probabilities: np.ndarray) -> np.ndarray:
    """Turn rows × classes into rows × outputs: of two classes, only the positive one stays."""
    return probabilities[:, 1:] if probabilities.shape[1] == 2 else probabilities


def class_midpoints(decisions: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Find each output's threshold, halfway between the mean decisions in and out of its class.

    Parameters
    ----------
    decisions : ndarray of shape (..., n_rows, n_outputs)
    members : ndarray of bool, of shape (..., n_rows, n_outputs)
        The `indicators` of the true classes.

    Returns
    -------
    ndarray of shape (..., n_outputs)
        Zero where either side has no rows.
    """
    inside = mean_of_defined(np.where(members, decisions, np.nan), axis=-2)
    outside = mean_of_defined(np.where(~members, decisions, np.nan), axis=-2)
    return np.nan_to_num((inside + outside) / 2)


def auc(truth: np.ndarray, scores: np.ndarray, weights: np.ndarray | float = 1.0) -> np.ndarray:
    """Compute the area under the ROC curve along the last axis.

    Parameters
    ----------
    truth : ndarray of shape (..., n_rows)
        1 or true for the positive class, and 0 or false for the other.
    scores : ndarray of shape (..., n_rows)
        Higher for the positive class.
    weights : float, or ndarray of shape (..., n_rows)

    Returns
    -------
    ndarray of shape (...)
        NaN without both classes.
    """
    arrays = np.broadcast_arrays(truth, scores, weights, np.argsort(scores, axis=-1))
    shape = arrays[0].shape
    rows = (
        np.array(values, kind, order="C").reshape(-1, shape[-1])
        for values, kind in zip(arrays, (np.int8, np.float64, np.float64, np.int64), strict=True)
    )
    return _auc(*rows).reshape(shape[:-1])


def roc_points(
    is_positive: np.ndarray, scores: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the false and the true positive rates at each threshold, from (0, 0) to (1, 1).

    scikit-learn's `roc_curve` gives the same, but its checks take ten times as long as a fold's
    curve does.
    """
    order = np.argsort(-scores, kind="stable")
    is_last_of_its_score = np.append(np.diff(scores[order]) != 0, True)
    false, true = (
        np.append(0, np.cumsum(weights[order] * members[order])[is_last_of_its_score])
        for members in (~is_positive, is_positive)
    )
    return false / false[-1], true / true[-1]


def macro_auc(
    truth: np.ndarray, decisions: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """Average the AUC of each class against the rest, over the classes that are present.

    Parameters
    ----------
    truth : ndarray of shape (..., n_rows)
    decisions : ndarray of shape (..., n_rows, n_outputs)
    weights : ndarray of shape (..., n_rows), optional

    Returns
    -------
    ndarray of shape (...)
    """
    members = indicators(truth, decisions.shape[-1]).swapaxes(-1, -2)
    by_output = 1.0 if weights is None else weights[..., None, :]
    return mean_of_defined(auc(members, decisions.swapaxes(-1, -2), by_output), axis=-1)


def tuning_score(
    scoring: Scoring, truth: np.ndarray, decisions: np.ndarray, predicted: np.ndarray | None = None
) -> np.ndarray:
    """Compute the score by which candidates are ranked. Higher is better.

    Parameters
    ----------
    scoring : {"roc_auc", "accuracy"}
        For classes. A continuous target always goes by its negated mean squared error.
    truth : ndarray of shape (..., n_rows)
    decisions : ndarray of shape (..., n_rows, n_outputs)
    predicted : ndarray of shape (..., n_rows), optional
        The classes for the accuracy. By default, they are `classes_of(decisions)`.

    Returns
    -------
    ndarray of shape (...)
    """
    if is_continuous(truth):
        return -np.mean((decisions[..., 0] - truth) ** 2, axis=-1)
    if scoring == "roc_auc":
        return macro_auc(truth, decisions)
    classes = classes_of(decisions) if predicted is None else predicted
    return (classes == truth).mean(axis=-1)


def mean_of_defined(
    values: np.ndarray, axis: int = 0, weights: np.ndarray | float = 1.0
) -> np.ndarray:
    """Take the weighted mean along `axis`, without NaN. It is NaN where there is nothing else.

    `weights` broadcasts against `values`.
    """
    is_defined = ~np.isnan(values)
    total = np.sum(values if np.isscalar(weights) else values * weights, axis, where=is_defined)
    count = np.sum(is_defined if np.isscalar(weights) else is_defined * weights, axis)
    with np.errstate(invalid="ignore"):
        return total / count


def mean_over_splits(scores: np.ndarray) -> np.ndarray:
    """Average scores of shape (n_splits, ...) over the splits.

    A split that had one class has no score, and is left out. The mean is 0 if none has a score.
    """
    return np.nan_to_num(mean_of_defined(scores))


def first_best(scores: np.ndarray, axis: int | None = None) -> Any:
    """Find the position of the first highest score. Rounding does not break a tie.

    The position is along `axis` or, without one, in the flattened array.
    """
    best = scores.max(axis=axis, keepdims=True)
    return np.argmax(scores >= best - 1e-12 * np.abs(best), axis=axis)


def near_best(scores: np.ndarray) -> np.ndarray:
    """Mark the candidates whose mean score is within a standard error of the best.

    `scores` has shape (n_splits, n_candidates, ...), and the result (n_candidates, ...).
    """
    means = mean_over_splits(scores)
    winner = np.expand_dims(first_best(means, axis=0), (0, 1))
    winner_scores = np.take_along_axis(scores, winner, axis=1)
    best = means.max(axis=0)
    error = np.sqrt(mean_over_splits((winner_scores - best) ** 2) / max(len(scores) - 1, 1))
    return means >= best - error - 1e-12


@kernel
def _auc(
    truths: np.ndarray, rows: np.ndarray, weights: np.ndarray, orders: np.ndarray
) -> np.ndarray:
    n = rows.shape[1]
    areas = np.empty(len(rows))
    for r in range(len(rows)):
        won = positives = lower_negatives = tied_negatives = tied_positives = 0.0
        for t in range(n):
            row = orders[r, t]
            tied_positives += weights[r, row] * truths[r, row]
            tied_negatives += weights[r, row] * (1 - truths[r, row])
            if t == n - 1 or rows[r, row] != rows[r, orders[r, t + 1]]:
                won += tied_positives * (lower_negatives + tied_negatives / 2)
                lower_negatives += tied_negatives
                positives += tied_positives
                tied_negatives = tied_positives = 0.0
        areas[r] = won / (lower_negatives * positives)
    return areas
