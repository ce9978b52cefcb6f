"""The population-GCN paper's table: each model against the last, with its training time."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bidsnet import Context, Finding, FoldTask, ModelExplainer, Pipeline, Probe
from bidsnet.statistics.multiple import holm
from bidsnet.statistics.scores import mean_of_defined

_COLUMNS = {
    "mean": "The held-out score, as in metrics.tsv.",
    "sd": "Its standard deviation over the splits.",
    "p": "Of the paired difference from the last pipeline, with Holm's correction.",
    "seconds": "The model's mean training time in one split, with its tuning. It varies between "
    "runs, and is n/a for a model that an earlier run trained without timing it.",
    "epochs": "For a neural model, the mean epoch that was kept.",
}


class _TrainingTime(Probe):
    """Gives the seconds that the model took, with its tuning; NaN if it was trained earlier."""

    def __call__(self, task: FoldTask, pipeline: Pipeline) -> np.ndarray:
        return np.array([task.timed_fit(pipeline).seconds])


@dataclass
class ModelTable(ModelExplainer):
    """Each pipeline's score, its test against the last pipeline, and its training time."""

    methods_text = (
        "Each pipeline was compared with the last one on the same splits, and its training timed."
    )

    def probe(self, context: Context, pipeline: Pipeline) -> Probe:
        return _TrainingTime()

    def explain(self, context: Context) -> list[Finding]:
        metric, rows = context.evaluator.main_metric, []
        reference = context.pipelines[-1]
        for pipeline in context.pipelines:
            runs, p = context.runs_of(pipeline), np.nan
            score = runs.estimates[metric]
            if pipeline is not reference:
                p = (score - context.runs_of(reference).estimates[metric]).p_of_zero()
            seconds = mean_of_defined(
                np.concatenate([x for _, x in self.probed(context, pipeline)])
            )
            key = f"{pipeline.model.name}.epochs"
            epochs = np.mean([outcome.chosen.get(key, np.nan) for *_, outcome in runs.fits])
            rows.append((pipeline.name, metric, score.mean, score.sd, p, seconds, epochs))
        table = pd.DataFrame(rows, columns=["pipeline", "metric", *_COLUMNS])
        table["p"] = holm(table["p"].to_numpy(float))
        caption = (
            f"The mean and standard deviation over the splits. p compares each pipeline with "
            f"{reference.name}. It allows for the people that splits share, which a "
            "two-sample t-test does not, so it is much larger. Seconds are for training one model."
        )
        return [
            Finding("model-table", "The models side by side", caption, table, _COLUMNS, {}, table)
        ]
