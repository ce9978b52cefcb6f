"""A fitted pipeline, and the answers that it gives.

Answers are rows × (outputs + 1): the scores, then the predicted class's number or value.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bidsnet.evaluation.stages import Inputs, Stage
from bidsnet.pipeline import Pipeline
from bidsnet.statistics.scores import as_outputs, decided, scores_of
from bidsnet.transforms.adjustment import ComBat


@dataclass(frozen=True, eq=False)
class FittedPipeline:
    pipeline: Pipeline
    """With the values that tuning chose."""
    stage: Stage
    model: Any
    visible: np.ndarray
    """The rows that it was fitted on, with or without their labels."""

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
            return transduced(self.model, self.stage.output.values)[self.positions(rows)]
        side = side_inputs(self.pipeline, inputs, rows)
        return answered(self.model, self.stage.apply(inputs, rows), side)

    def leaves_unharmonised(self, inputs: Inputs, rows: np.ndarray) -> bool:
        adjustments = self.stage.sources[0].adjustments
        return any(
            isinstance(a, ComBat) and a.leaves_out(inputs.table.iloc[rows]) for a in adjustments
        )

    def has_seen(self, rows: np.ndarray) -> bool:
        return hasattr(self.model, "transduction_") and bool(np.isin(rows, self.visible).all())

    def positions(self, rows: np.ndarray) -> np.ndarray:
        """Where rows that it has seen are among the visible ones."""
        order = np.argsort(self.visible)
        return order[np.searchsorted(self.visible, rows, sorter=order)]


def side_inputs(pipeline: Pipeline, inputs: Inputs, rows: np.ndarray) -> dict[str, Any]:
    """What the model takes beside the features."""
    columns = list(pipeline.phenotypes)
    return {"phenotypes": inputs.table.iloc[rows][columns]} if columns else {}


def answered(model: Any, X: np.ndarray, side: dict[str, Any]) -> np.ndarray:
    if hasattr(model, "decisions"):  # spares the built-in models a second pass
        return from_decisions(model, model.decisions(X, **side))
    return np.column_stack([scores_of(model, X), model.predict(X)])


def transduced(model: Any, X: np.ndarray) -> np.ndarray:
    if hasattr(model, "node_decisions_"):
        return from_decisions(model, model.node_decisions_)
    if hasattr(model, "label_distributions_"):
        return np.column_stack([as_outputs(model.label_distributions_), model.transduction_])
    return np.column_stack([scores_of(model, X), model.transduction_])


def from_decisions(model: Any, decisions: np.ndarray) -> np.ndarray:
    predicted = decided(decisions) if hasattr(model, "classes_") else decisions[..., 0]
    return np.concatenate([decisions, predicted[..., None]], axis=-1)
