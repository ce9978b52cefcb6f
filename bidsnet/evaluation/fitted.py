"""A fitted pipeline, and the answers that it gives.

Answers are rows × (outputs + 1): the scores, then the predicted class's number or value.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bidsnet.evaluation.stages import Inputs, Stage
from bidsnet.pipelines.pipeline import Pipeline
from bidsnet.statistics.scores import as_outputs, classes_of, scores_of


@dataclass(frozen=True, eq=False)
class FittedPipeline:
    pipeline: Pipeline
    """With the values that tuning chose."""
    stage: Stage
    model: Any
    visible: np.ndarray
    """The rows that it was fitted on, with or without their labels."""
    training_scores: np.ndarray | None = None
    """Its scores for its own training rows, if others are to be standardised by them."""

    def standardising(self, inputs: Inputs, n_labelled: int) -> Self:
        """With scores that can be pooled with those of other folds: see `standardised`."""
        rows, X = self.visible[:n_labelled], self.stage.output.values
        if self.has_seen(rows):
            answers = inferred_answers(self.model, X)[:n_labelled]
        else:
            answers = answers_of(
                self.model, X[:n_labelled], side_inputs(self.pipeline, inputs, rows)
            )
        return replace(self, training_scores=answers[:, 0])

    def finished(self, answers: np.ndarray) -> np.ndarray:
        """Its model's answers, standardised if it does that."""
        if self.training_scores is None:
            return answers
        return standardise_scores(answers, self.training_scores)

    def predict(self, inputs: Inputs, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The scores and the predictions. Only more than two classes have a column each."""
        answers = self.answers(inputs, rows)
        predicted = (
            answers[:, -1].astype(int) if hasattr(self.model, "classes_") else answers[:, -1]
        )
        return answers[:, 0] if answers.shape[1] == 2 else answers[:, :-1], predicted

    def answers(self, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        """Rows that the model saw without their labels get what it inferred for them then."""
        if self.has_seen(rows):
            inferred = inferred_answers(self.model, self.stage.output.values)
            return self.finished(inferred[self.positions(rows)])
        side = side_inputs(self.pipeline, inputs, rows)
        return self.finished(answers_of(self.model, self.stage.apply(inputs, rows), side))

    def left_unadjusted(self, inputs: Inputs, rows: np.ndarray) -> dict[str, int]:
        """For each site or confound column, how many of the rows it is not taken out of."""
        counts: dict[str, int] = {}
        for adjustment in self.stage.sources[0].adjustments:
            for name, count in adjustment.left_out(inputs.table.iloc[rows]).items():
                counts[name] = min(count, counts.get(name, count))
        return counts

    def has_seen(self, rows: np.ndarray) -> bool:
        return hasattr(self.model, "transduction_") and bool(np.isin(rows, self.visible).all())

    def positions(self, rows: np.ndarray) -> np.ndarray:
        """Where rows that it has seen are among the visible ones."""
        order = np.argsort(self.visible)
        return order[np.searchsorted(self.visible, rows, sorter=order)]


def standardise_scores(answers: np.ndarray, training_scores: np.ndarray) -> np.ndarray:
    """A continuous target's answers, with each score as a z among the model's training scores.

    Leaving out a high value lowers the training mean, and so that person's prediction. Leaving
    out someone who does not fit makes the model bolder, and so their error larger. Pooled over
    the folds, both would push r below zero.
    """
    level, spread = (f(training_scores, axis=-1, keepdims=True) for f in (np.mean, np.std))
    scores = (answers[..., 0] - level) / np.where(spread > 1e-12 * np.abs(level), spread, np.inf)
    return np.stack([scores, answers[..., 1]], axis=-1)


def side_inputs(pipeline: Pipeline, inputs: Inputs, rows: np.ndarray) -> dict[str, Any]:
    """What the model takes beside the features."""
    columns = list(pipeline.phenotypes)
    return {"phenotypes": inputs.table.iloc[rows][columns]} if columns else {}


def answers_of(model: Any, X: np.ndarray, side: dict[str, Any]) -> np.ndarray:
    if hasattr(model, "decisions"):  # spares the built-in models a second pass
        return from_decisions(model, model.decisions(X, **side))
    return np.column_stack([scores_of(model, X), model.predict(X)])


def inferred_answers(model: Any, X: np.ndarray) -> np.ndarray:
    if hasattr(model, "node_decisions_"):
        return from_decisions(model, model.node_decisions_)
    if hasattr(model, "label_distributions_"):
        return np.column_stack([as_outputs(model.label_distributions_), model.transduction_])
    return np.column_stack([scores_of(model, X), model.transduction_])


def from_decisions(model: Any, decisions: np.ndarray) -> np.ndarray:
    predicted = classes_of(decisions) if hasattr(model, "classes_") else decisions[..., 0]
    return np.concatenate([decisions, predicted[..., None]], axis=-1)
