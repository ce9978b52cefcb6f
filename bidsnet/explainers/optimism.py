"""How much a score gains when features are selected before cross-validation.

This file leaks labels on purpose. Its results go to a table of their own, and nowhere else.
"""

from dataclasses import dataclass, fields
from typing import Annotated, ClassVar

import numpy as np
import pandas as pd
from pydantic import Field

from bidsnet.contracts import Design, InnerSplit
from bidsnet.evaluation.evaluator import Evaluator
from bidsnet.evaluation.fitting import FoldTask
from bidsnet.evaluation.runs import run_pipelines
from bidsnet.evaluation.splits import Fold
from bidsnet.evaluation.stages import Inputs, Stage, fit_stages, uses_labels
from bidsnet.explainers.contract import Context, Explainer, Finding
from bidsnet.figures.performance import optimism_figure
from bidsnet.pipelines.pipeline import Pipeline

_COLUMNS = {
    "selection": "`in fold` is the honest way; under `all subjects` it saw the held-out labels.",
    "labels": "`true`, or `shuffled` between people, where any score above chance is false.",
    "runs": "The number of evaluations that are averaged.",
    "mean": "The metric's mean over those evaluations.",
    "sd": "Its standard deviation over them.",
}


@dataclass
class Optimism(Explainer):
    """The score when selection sees all subjects, beside the honest one, and both on shuffles."""

    methods_text = (
        "To measure the leak, features were also selected on all people before cross-validation, "
        "under the true labels and {shuffles} shuffles; those scores are no performance."
    )
    needs: ClassVar[str] = "a pipeline with a transform that uses labels, such as ks"
    explains_models: ClassVar[bool] = True

    shuffles: Annotated[int, Field(ge=1, le=1000)] = 10
    random_state: int = 0

    def applies_to(self, pipeline: Pipeline) -> bool:
        return any(map(uses_labels, pipeline.steps.values()))

    def explain(self, context: Context) -> list[Finding]:
        generator = np.random.default_rng(self.random_state)
        shuffles = [generator.permutation(context.labels) for _ in range(self.shuffles)]
        evaluators = [("true", context.evaluator)]
        evaluators += [("shuffled", context.relabelled(labels)) for labels in shuffles]
        rows = []
        for number, (labels, honest) in enumerate(evaluators, 1):
            given = {field.name: getattr(honest, field.name) for field in fields(honest)}
            given["inputs_key"] += " leaky"  # its results must not be taken for honest ones
            leaky = _LeakyEvaluator(**given)
            for selection, evaluator in (("in fold", honest), ("all subjects", leaky)):
                label = f"Optimism {number} of {len(evaluators)}, {selection}"
                # One clustering: all of them, for each shuffle, would take hours.
                for runs in run_pipelines(evaluator, context.pipelines, label, most_draws=1):
                    rows += [
                        (runs.pipeline.name, selection, labels, metric, estimate.mean)
                        for metric, estimate in runs.point_estimates.items()
                    ]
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
    all_labels: np.ndarray

    def _fit_stages(
        self, pipeline: Pipeline, visible: np.ndarray
    ) -> tuple[Stage, list[InnerSplit]]:
        labelled = visible[visible < len(self.all_labels)]
        rows = np.concatenate([labelled, np.setdiff1d(np.arange(len(self.all_labels)), labelled)])
        stage = fit_stages(pipeline, self.inputs, rows, self.all_labels[rows], self.seed, {})
        stage._output = Design(stage.apply(self.inputs, visible), stage.output.blocks)
        return stage, [InnerSplit(*split) for split in self.inner_rows]


class _LeakyEvaluator(Evaluator):
    def task(self, fold: Fold, inputs: Inputs) -> FoldTask:
        honest = super().task(fold, inputs)
        given = {field.name: getattr(honest, field.name) for field in fields(honest)}
        return _LeakyTask(**given, all_labels=self.samples.labels)
