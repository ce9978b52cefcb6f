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
    return labels.dtype.kind == "f"


def indicators(labels: np.ndarray, n_outputs: int) -> np.ndarray:
    """Rows × outputs: whether each row is in the class of each output."""
    return labels[..., None] == (np.arange(n_outputs) if n_outputs > 1 else 1)


def classes_of(decisions: np.ndarray) -> np.ndarray:
    """The class of each row."""
    if decisions.shape[-1] == 1:
        return (decisions[..., 0] > 0).astype(int)
    return decisions.argmax(axis=-1)


def scores_of(model: Any, X: Any) -> np.ndarray:
    """Any estimator's decisions: by `decision_function`, else `predict_proba`, else `predict`."""
    if hasattr(model, "decision_function"):
        return np.asarray(model.decision_function(X), float).reshape(len(X), -1)
    if hasattr(model, "predict_proba"):
        return as_outputs(np.asarray(model.predict_proba(X), float))
    predicted, n_classes = np.ravel(model.predict(X)), len(getattr(model, "classes_", ()))
    return (indicators(predicted, n_classes) if n_classes > 2 else predicted[:, None]).astype(float)


def as_outputs(probabilities: np.ndarray) -> np.ndarray:
    return probabilities[:, 1:] if probabilities.shape[1] == 2 else probabilities


def class_midpoints(decisions: np.ndarray, members: np.ndarray) -> np.ndarray:
    """For each output, halfway between its class's mean decision and that of the other rows."""
    means = [mean_of_defined(np.where(m, decisions, np.nan), -2) for m in (members, ~members)]
    return np.nan_to_num((means[0] + means[1]) / 2)


def auc(truth: np.ndarray, scores: np.ndarray, weights: np.ndarray | float = 1.0) -> np.ndarray:
    """The area under the ROC curve along the last axis; NaN without both classes."""
    arrays = np.broadcast_arrays(truth, scores, weights, np.argsort(scores, axis=-1))
    shape = arrays[0].shape
    rows = (
        np.array(values, kind, order="C").reshape(-1, shape[-1])
        for values, kind in zip(arrays, (np.int8, np.float64, np.float64, np.int64), strict=True)
    )
    return _auc(*rows).reshape(shape[:-1])


def macro_auc(
    truth: np.ndarray, decisions: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """The mean over the classes that are present, each against the rest."""
    members = indicators(truth, decisions.shape[-1]).swapaxes(-1, -2)
    by_output = 1.0 if weights is None else weights[..., None, :]
    return mean_of_defined(auc(members, decisions.swapaxes(-1, -2), by_output), axis=-1)


def tuning_score(
    scoring: Scoring, truth: np.ndarray, decisions: np.ndarray, predicted: np.ndarray | None = None
) -> np.ndarray:
    """Higher is better. A continuous target goes by squared error, whatever `scoring` is."""
    if is_continuous(truth):
        return -np.mean((decisions[..., 0] - truth) ** 2, axis=-1)
    if scoring == "roc_auc":
        return macro_auc(truth, decisions)
    return ((classes_of(decisions) if predicted is None else predicted) == truth).mean(axis=-1)


def mean_of_defined(
    values: np.ndarray, axis: int = 0, weights: np.ndarray | float = 1.0
) -> np.ndarray:
    """The weighted mean without NaN; NaN where there is nothing else."""
    is_defined = ~np.isnan(values)
    total = np.sum(values if np.isscalar(weights) else values * weights, axis, where=is_defined)
    count = np.sum(is_defined if np.isscalar(weights) else is_defined * weights, axis)
    with np.errstate(invalid="ignore"):
        return total / count


def mean_over_splits(scores: np.ndarray) -> np.ndarray:
    """The mean along the first axis, without the splits that had one class and so no score."""
    return np.nan_to_num(mean_of_defined(scores))


def first_best(scores: np.ndarray, axis: int | None = None) -> Any:
    """The (flat) position of the first highest score; rounding does not break a tie."""
    best = scores.max(axis=axis, keepdims=True)
    return np.argmax(scores >= best - 1e-12 * np.abs(best), axis=axis)


def near_best(scores: np.ndarray) -> np.ndarray:
    """Of splits × candidates × any axes: the candidates within a standard error of the best."""
    means = mean_over_splits(scores)
    own = np.take_along_axis(scores, np.expand_dims(first_best(means, axis=0), (0, 1)), axis=1)
    best = means.max(axis=0)
    error = np.sqrt(mean_over_splits((own - best) ** 2) / max(len(scores) - 1, 1))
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
