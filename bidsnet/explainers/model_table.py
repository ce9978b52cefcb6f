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
        metric, reference = context.evaluator.main_metric, context.pipelines[-1]
        reference_score = context.runs_of(reference).estimates[metric]
        rows = []
        for pipeline in context.pipelines:
            runs = context.runs_of(pipeline)
            score = runs.estimates[metric]
            p = np.nan if pipeline is reference else (score - reference_score).p_of_zero()
            times = [seconds for _, seconds in self.probed(context, pipeline)]
            seconds = mean_of_defined(np.concatenate(times))
            key = f"{pipeline.model.name}.epochs"
            epochs = np.mean([outcome.chosen.get(key, np.nan) for *_, outcome in runs.fits])
            rows.append((pipeline.name, metric, score.mean, score.sd, p, seconds, epochs))
        table = pd.DataFrame(rows, columns=["pipeline", "metric", *_COLUMNS])
        table["p"] = holm(table["p"].to_numpy(float))
        caption = (
            "The mean and standard deviation over the splits. p compares each pipeline with "
            f"{reference.name}. It allows for the people that splits share, which a "
            "two-sample t-test does not, so it is much larger. Seconds are for training one model."
        )
        title = "The models side by side"
        return [Finding("model-table", title, caption, table, _COLUMNS, excerpt=table)]
