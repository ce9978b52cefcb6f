"""What each view of a stacked model is given, and what it adds."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bidsnet import Context, Finding, FoldTask, ModelExplainer, Pipeline, Probe, Request, Stacking
from bidsnet.figures.names import METRIC_NAMES
from bidsnet.util.text import in_words

_COLUMNS = {
    "view": "The builder and features, with any task and atlas; or the predictors.",
    "weight": "Its weight times the spread of its decisions, as a share of all views'. It is the "
    "mean over the folds.",
    "sd": "That share's standard deviation over the folds.",
    "alone": "The held-out metric of this view alone.",
    "adds": "The held-out metric of all views, less that of all but this one.",
    "p": "The two-sided p-value of that difference, without correction.",
}


class _Views(Probe):
    """Gives each view's share, and the answers of all views, of each alone, and without each."""

    gives_array = False

    def __call__(self, task: FoldTask, pipeline: Pipeline) -> dict[str, Any]:
        fitted = task.quickest(pipeline).fit(pipeline)
        model, held_out = fitted.model, fitted.stage.apply(task.inputs, task.fold.test)

        def answers(views: list[int]) -> Any:
            decide = partial(model.decisions_of_views, views=views)
            return fitted.answers_by(decide, held_out).tolist()

        every = list(range(len(model.view_shares())))
        return {
            "shares": model.view_shares().tolist(),
            "all": answers(every),
            "alone": [answers([view]) for view in every],
            "without": [answers([other for other in every if other != view]) for view in every],
        }


@dataclass
class ViewWeights(ModelExplainer):
    """Each view's learnt weight, its score alone, and what the model loses without it."""

    needs = "a pipeline with several views, no transform, and the model stacked-ridge"
    is_default = True
    methods_text = (
        "What a view added was the paired difference between the held-out scores with it and "
        "without it, for which the weights of the other views were fitted again."
    )

    def applies_to(self, pipeline: Pipeline) -> bool:
        has_transforms = any(step.kind == "transform" for step in pipeline.steps.values())
        return pipeline.model.implements(Stacking) and not has_transforms

    def probe(self, context: Context, pipeline: Pipeline) -> Probe:
        return _Views()

    def requests(self, context: Context) -> list[Request]:
        """Ask nothing of a pipeline that has one view."""
        return super().requests(replace(context, pipelines=_with_several_views(context)))

    def explain(self, context: Context) -> list[Finding]:
        rows = [row for p in _with_several_views(context) for row in self._rows(context, p)]
        if not rows:
            return []
        table = pd.DataFrame(rows)
        metric = METRIC_NAMES[context.evaluator.main_metric]
        caption = (
            "Each fold learns a weight for each view, from its own training people. A view adds "
            f"what the {metric} loses without it. Two views that know the same can each add "
            "nothing, though both predict well alone. The p-values are not corrected."
        )
        summary = []
        for name, views in table.groupby("pipeline", sort=False):
            runs = context.runs_of(next(p for p in context.pipelines if p.name == name))
            if not runs.estimates[views["metric"].iloc[0]].interval()[0] > context.evaluator.chance:
                summary.append(f"The weights of {name} mean little: it is not clear of chance.")
                continue
            weights = [f"{row.view} at {row.weight:.0%}" for row in views.itertuples()]
            summary.append(f"The pipeline {name} weighs {in_words(weights)}.")
        return [
            Finding(
                "view-weights",
                "What does each view add?",
                caption,
                table,
                _COLUMNS,
                excerpt=table.drop(columns=["sd", "metric"]),
                summary=summary,
            )
        ]

    def _rows(self, context: Context, pipeline: Pipeline) -> Iterator[dict[str, Any]]:
        by_fold, metric = self.probed(context, pipeline), context.evaluator.main_metric
        shares = np.array([answer["shares"] for _, answer in by_fold])
        whole = context.estimate((fold, answer["all"]) for fold, answer in by_fold)[metric]
        for number, name in enumerate(_view_names(context, pipeline)):
            alone, without = (
                context.estimate((fold, answer[key][number]) for fold, answer in by_fold)[metric]
                for key in ("alone", "without")
            )
            gain = whole - without
            low, high = gain.interval()
            yield {
                "pipeline": pipeline.name,
                "view": name,
                "weight": shares[:, number].mean(),
                "sd": shares[:, number].std(ddof=1) if len(shares) > 1 else np.nan,
                "metric": metric,
                "alone": alone.mean,
                "adds": gain.mean,
                "ci_low": low,
                "ci_high": high,
                "p": gain.p_of_zero(),
            }


def _with_several_views(context: Context) -> list[Pipeline]:
    return [p for p in context.pipelines if len(_view_names(context, p)) > 1]


def _view_names(context: Context, pipeline: Pipeline) -> list[str]:
    """Name what a model weighs: each type of feature in each view, and then the predictors."""
    names = []
    for view, columns in zip(pipeline.views, context.columns(pipeline), strict=True):
        name, types = context.name_view(view), np.unique(columns.blocks)
        names += [f"{name}, type {number + 1}" if len(types) > 1 else name for number in types]
    return [*names, "predictors"] if pipeline.predictors else names
