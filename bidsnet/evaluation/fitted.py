"""A pipeline that has been fitted in one fold, or on everyone."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bidsnet.evaluation.answers import (
    answers_of,
    from_decisions,
    inferred_answers,
    predicted_in,
    scores_in,
    standardise_scores,
)
from bidsnet.evaluation.stages import Inputs, Stage
from bidsnet.pipelines.pipeline import Pipeline


@dataclass(frozen=True, eq=False)
class FittedPipeline:
    """A pipeline's fitted steps. A `Probe` gets one from ``task.fit(pipeline)``.

    Its methods take ``task.inputs``, and rows as positions in the cohort. Answers are
    rows × (outputs + 1): the scores, and then the predicted class's number or value.

    Attributes
    ----------
    pipeline : Pipeline
        With the values that tuning chose.
    stage : Stage
        All that comes before the model. ``stage.output.values`` is what the model was fitted on,
        ``stage.apply(inputs, rows)`` gives the same for other rows, and ``stage.sources`` has a
        stage for each view's untransformed features.
    model : estimator
    visible : ndarray of int
        The rows that it was fitted on: first those with a label, and then any without.
    training_scores : ndarray or None
        Its scores for its own training rows, if others are to be standardised by them.

    Examples
    --------
    >>> from bidsnet.testing import toy_task
    >>> task, pipeline = toy_task("auto")
    >>> scores, predicted = task.fit(pipeline).predict(task.inputs, task.fold.test)
    >>> scores.shape, predicted.shape
    ((10,), (10,))
    """

    pipeline: Pipeline
    stage: Stage
    model: Any
    visible: np.ndarray
    training_scores: np.ndarray | None = None

    def predict(self, inputs: Inputs, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the scores and the predictions. Only more than two classes have a column each."""
        answers = self.answers(inputs, rows)
        scores, predicted = scores_in(answers), predicted_in(answers)
        if hasattr(self.model, "classes_"):
            predicted = predicted.astype(int)
        return scores[:, 0] if scores.shape[1] == 1 else scores, predicted

    def answers(self, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        """Answer for some rows. Any that it saw without a label get what it inferred then."""
        if self.has_seen(rows):
            inferred = inferred_answers(self.model, self.stage.output.values)
            return self.finish(inferred[self.positions(rows)])
        return self.finish(self.answer_features(self.stage.apply(inputs, rows), inputs, rows))

    def answer_features(self, X: np.ndarray, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        """Return the model's answers, had these rows had the features `X`. See `finish`."""
        return answers_of(self.model, X, self.side_inputs(inputs, rows))

    def answer_decisions(self, decisions: np.ndarray) -> np.ndarray:
        """Return the answers that follow from some decisions of its model. See `finish`."""
        return from_decisions(self.model, decisions)

    def answers_by(self, decide: Callable[[np.ndarray], np.ndarray], X: np.ndarray) -> np.ndarray:
        """Return the finished answers for features `X`, had the model decided as `decide` does."""
        other = self
        if self.training_scores is not None:
            other = replace(self, training_scores=decide(self.stage.output.values)[:, 0])
        return other.finish(self.answer_decisions(decide(X)))

    def finish(self, answers: np.ndarray) -> np.ndarray:
        """Standardise its model's answers, if they are to be pooled with those of other folds."""
        if self.training_scores is None:
            return answers
        return standardise_scores(answers, self.training_scores)

    def side_inputs(self, inputs: Inputs, rows: np.ndarray) -> dict[str, Any]:
        """The keywords that its model takes beside the features of these rows."""
        return inputs.beside_features(self.pipeline, rows)

    def with_standard_scores(self, inputs: Inputs, n_labelled: int) -> Self:
        """Return a copy that gives each score as a z among its training scores."""
        rows, X = self.visible[:n_labelled], self.stage.output.values
        if self.has_seen(rows):
            answers = inferred_answers(self.model, X)[:n_labelled]
        else:
            answers = self.answer_features(X[:n_labelled], inputs, rows)
        return replace(self, training_scores=scores_in(answers)[:, 0])

    def left_unadjusted(self, inputs: Inputs, rows: np.ndarray) -> dict[str, int]:
        """Count, for each site or confound column, the rows that it is not taken out of."""
        counts: dict[str, int] = {}
        if not self.pipeline.adjusted_for:
            return counts
        for adjustment in self.stage.sources[0].adjustments:
            for name, count in adjustment.left_out(inputs.table.iloc[rows]).items():
                counts[name] = min(count, counts.get(name, count))
        return counts

    def has_seen(self, rows: np.ndarray) -> bool:
        """Whether its model is transductive, and was fitted on all of these rows."""
        return hasattr(self.model, "transduction_") and bool(np.isin(rows, self.visible).all())

    def positions(self, rows: np.ndarray) -> np.ndarray:
        """Where rows that it has seen are among the visible ones."""
        order = np.argsort(self.visible)
        return order[np.searchsorted(self.visible, rows, sorter=order)]
