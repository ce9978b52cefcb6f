"""The population-GCN paper's table: each model against the last, with its training time."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bidsnet.evaluation.probes import Probe, TrainingTime
from bidsnet.evaluation.runs import run_pipelines
from bidsnet.explainers.contract import Context, Finding, ModelExplainer
from bidsnet.pipelines.pipeline import Pipeline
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


@dataclass
class ModelTable(ModelExplainer):
    """Each pipeline's score, its test against the last pipeline, and its training time."""

    methods_text = (
        "Each pipeline was compared with the last one on the same splits, and its training timed."
    )

    def probe(self, context: Context, pipeline: Pipeline) -> Probe:
        return TrainingTime()

    def explain(self, context: Context) -> list[Finding]:
        metric, rows = context.evaluator.main_metric, []
        runs = run_pipelines(context.evaluator, context.pipelines, "Folds")
        for own in runs:
            score, key = own.estimates[metric], f"{own.pipeline.model.name}.epochs"
            p = np.nan if own is runs[-1] else (score - runs[-1].estimates[metric]).p_of_zero()
            seconds = np.concatenate([values for _, values in self.probed(context, own.pipeline)])
            epochs = np.mean([outcome.chosen.get(key, np.nan) for *_, outcome in own.fits])
            rows.append(
                (
                    own.pipeline.name,
                    metric,
                    score.mean,
                    score.sd,
                    p,
                    mean_of_defined(seconds),
                    epochs,
                )
            )
        table = pd.DataFrame(rows, columns=["pipeline", "metric", *_COLUMNS])
        table["p"] = holm(table["p"].to_numpy(float))
        caption = (
            f"The mean and standard deviation over the splits. p compares each pipeline with "
            f"{runs[-1].pipeline.name}. It allows for the people that splits share, which a "
            "two-sample t-test does not, so it is much larger. Seconds are for training one model."
        )
        return [
            Finding("model-table", "The models side by side", caption, table, _COLUMNS, {}, table)
        ]
