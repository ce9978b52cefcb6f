"""How much a score gains when features are selected before cross-validation.

This file leaks labels on purpose. Its results go to a table of their own, and nowhere else.
"""

from dataclasses import dataclass, fields, replace
from typing import Annotated, Any, ClassVar

import numpy as np
import pandas as pd
from pydantic import Field

from bidsnet import (
    Context,
    Evaluator,
    Explainer,
    Finding,
    Fold,
    FoldTask,
    Pipeline,
)
from bidsnet.figures.performance import optimism_figure

_COLUMNS = {
    "selection": "`in fold` is the honest way; under `all subjects` it saw the held-out labels.",
    "labels": "`true`, or `shuffled` between people, where any score above chance is false.",
    "runs": "The number of evaluations that are averaged.",
    "mean": "The metric's mean over those evaluations.",
    "sd": "Its standard deviation over them.",
}


@dataclass
class Optimism(Explainer):
    """The score when selection sees all subjects, beside the honest one, and both on shuffles.

    Parameters
    ----------
    shuffles : int
        How many shuffles of the labels to evaluate both ways.
    random_state : int
        The seed.
    """

    methods_text = (
        "To measure the leak, features were also selected on all people before cross-validation, "
        "under the true labels and {shuffles} shuffles; those scores are no performance."
    )
    needs: ClassVar[str] = "a pipeline with a transform that uses labels, such as ks"
    explains_models: ClassVar[bool] = True

    shuffles: Annotated[int, Field(ge=1, le=1000)] = 10
    random_state: int = 0

    def applies_to(self, pipeline: Pipeline) -> bool:
        return pipeline.uses_labels_before_model

    def explain(self, context: Context) -> list[Finding]:
        generator = np.random.default_rng(self.random_state)
        shuffles = [generator.permutation(context.labels) for _ in range(self.shuffles)]
        evaluators = [("true", context.evaluator)]
        evaluators += [("shuffled", context.relabelled(labels)) for labels in shuffles]
        rows = []
        for number, (labels, honest) in enumerate(evaluators, 1):
            # Under another key, its results can never be taken for honest ones.
            leaky = _LeakyEvaluator(**_fields(honest, inputs_key=f"{honest.inputs_key} leaky"))
            for selection, evaluator in (("in fold", honest), ("all subjects", leaky)):
                label = f"Optimism {number} of {len(evaluators)}, {selection}"
                scores = context.cross_validate(evaluator, label)
                for pipeline, metrics in zip(context.pipelines, scores, strict=True):
                    rows += [(pipeline.name, selection, labels, *pair) for pair in metrics.items()]
        keys = ["pipeline", "selection", "labels", "metric"]
        grouped = pd.DataFrame(rows, columns=[*keys, "value"]).groupby(keys, sort=False)["value"]
        table = grouped.agg(runs="count", mean="mean", sd="std").reset_index()
        metric = context.evaluator.main_metric
        caption = (
            "The hyper-network paper selects features on all subjects before it cross-validates, "
            "so held-out labels shape the model. That score is not a performance. Under shuffled "
            "labels there is nothing to find, so the gap between the two bars is the leak alone. "
            "The dotted line is what guessing can reach, and vertical lines are the standard "
            f"deviation of {self.shuffles} shuffles. Of random clusterings, the first is used."
        )
        excerpt = table[table["metric"] == metric]
        figures = {"optimism": optimism_figure(excerpt, context.evaluator.chance)}
        title = "What selecting on all subjects would claim"
        return [Finding("optimism", title, caption, table, _COLUMNS, figures, excerpt)]


@dataclass(eq=False, kw_only=True)
class _LeakyTask(FoldTask):
    """Fits the steps before the model on everyone's labels, and only the model in the fold."""

    all_labels: np.ndarray

    def fit_stages(self, pipeline: Pipeline, visible: np.ndarray) -> Any:
        """Fit them with the held-out rows after the training rows."""
        labelled = visible[visible < len(self.all_labels)]
        rows = np.concatenate([labelled, np.setdiff1d(np.arange(len(self.all_labels)), labelled)])
        everyone = replace(self, labels=self.all_labels[rows], label_free={})
        return FoldTask.fit_stages(everyone, pipeline, rows).with_output_of(self.inputs, visible)


class _LeakyEvaluator(Evaluator):
    def task(self, fold: Fold, inputs: Any) -> FoldTask:
        """Hand the fold every label. Its selection is then not repeated in the inner splits."""
        honest = _fields(super().task(fold, inputs), refit_inner=False)
        return _LeakyTask(**honest, all_labels=self.samples.labels)


def _fields(instance: Any, **changes: Any) -> dict[str, Any]:
    return {field.name: getattr(instance, field.name) for field in fields(instance)} | changes
