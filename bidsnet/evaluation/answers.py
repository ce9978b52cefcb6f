"""A model's answers for some rows.

They are one array, any axes × rows × (outputs + 1), so that they can be cached, stacked and
broadcast whole. The scores come first, and the last column is the predicted class or value.
"""

from typing import Any

import numpy as np

from bidsnet.contracts.capabilities import Deciding, OnGraph
from bidsnet.statistics.scores import as_outputs, classes_of, scores_of


def scores_in(answers: Any) -> np.ndarray:
    """The scores: any axes × rows × outputs."""
    return np.asarray(answers)[..., :-1]


def predicted_in(answers: Any) -> np.ndarray:
    """The predicted class numbers or values, as floats: any axes × rows."""
    return np.asarray(answers)[..., -1]


def answers_of(model: Any, X: np.ndarray, side: dict[str, Any]) -> np.ndarray:
    """Ask a fitted model about rows of features. `side` is what it takes beside them."""
    if isinstance(model, Deciding):
        return from_decisions(model, model.decisions(X, **side))
    return np.column_stack([scores_of(model, X), model.predict(X)])


def inferred_answers(model: Any, X: np.ndarray) -> np.ndarray:
    """Return what a transductive model inferred for the rows `X` that it was fitted on."""
    if isinstance(model, OnGraph):
        return from_decisions(model, model.node_decisions())
    if hasattr(model, "label_distributions_"):
        return np.column_stack([as_outputs(model.label_distributions_), model.transduction_])
    return np.column_stack([scores_of(model, X), model.transduction_])


def from_decisions(model: Any, decisions: np.ndarray) -> np.ndarray:
    """Add the predictions to a model's decisions, which are any axes × rows × outputs."""
    predicted = classes_of(decisions) if hasattr(model, "classes_") else decisions[..., 0]
    return np.concatenate([decisions, predicted[..., None]], axis=-1)


def standardise_scores(answers: np.ndarray, training_scores: np.ndarray) -> np.ndarray:
    """Turn each score of a continuous target into a z among the model's training scores.

    Leaving out a high value lowers the training mean, and so that person's prediction. Leaving
    out someone who does not fit makes the model bolder, and so their error larger. Pooled over
    the folds, both would push r below zero.
    """
    level = np.mean(training_scores, axis=-1, keepdims=True)
    spread = np.std(training_scores, axis=-1, keepdims=True)
    scores = (answers[..., 0] - level) / np.where(spread > 1e-12 * np.abs(level), spread, np.inf)
    return np.stack([scores, predicted_in(answers)], axis=-1)
