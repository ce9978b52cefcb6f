"""The tables of an evaluation."""

import itertools
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_curve

from bidsnet.errors import listing
from bidsnet.evaluation.evaluator import Evaluator
from bidsnet.evaluation.fitting import Outcome
from bidsnet.evaluation.metrics import (
    METRICS,
    Estimate,
    HeldOut,
    estimates,
    held_out_sets,
    metric_values,
)
from bidsnet.evaluation.splits import Fold, Samples
from bidsnet.pipeline import Pipeline
from bidsnet.statistics.multiple import holm

Runs = Sequence[tuple[int, Fold, Outcome]]
"""The repeat, the fold and the outcome of each fit of one pipeline."""


@dataclass(frozen=True, eq=False)
class Results:
    """Each DataFrame is the table of that name in the analysis's folder."""

    metrics: pd.DataFrame
    predictions: pd.DataFrame
    comparisons: pd.DataFrame
    folds: pd.DataFrame
    tuning: pd.DataFrame
    roc: pd.DataFrame
    notes: pd.DataFrame
    findings: Mapping[str, Any] = field(default_factory=dict)
    """The `Finding`s of explainers and sweeps, by name."""

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        return {name: value for name, value in vars(self).items() if name != "findings"}


def run_pipelines(
    evaluator: Evaluator, pipelines: Sequence[Pipeline], label: str, most_draws: int | None = None
) -> list[Runs]:
    """Each draw of a random builder counts as further repeats."""
    draws = [pipeline.draws()[:most_draws] for pipeline in pipelines]
    outcomes = iter(evaluator.run([draw for several in draws for draw in several], label))
    repeats = evaluator.folds[-1].repeat
    return [
        [
            (draw.draw * repeats + fold.repeat, fold, outcome)
            for draw in several
            for fold, outcome in zip(evaluator.folds_of(draw), next(outcomes), strict=True)
        ]
        for several in draws
    ]


def point_estimates(
    evaluator: Evaluator, pipelines: Sequence[Pipeline], label: str, most_draws: int | None = None
) -> list[dict[str, Estimate]]:
    """Each pipeline's metrics, without the bootstrap."""
    return [
        estimates(held_out_sets(evaluator.scheme, runs), evaluator.samples, 0, bootstraps=0)
        for runs in run_pipelines(evaluator, pipelines, label, most_draws)
    ]


def as_text(value: object) -> str:
    """A parameter's value, for a table."""
    return value if isinstance(value, str) else json.dumps(value)


def summarise(evaluator: Evaluator, runs: Mapping[str, Runs], identities: pd.DataFrame) -> Results:
    """`runs` is by pipeline name, and `identities` holds the columns that name each row."""
    samples = evaluator.samples
    sets = {name: held_out_sets(evaluator.scheme, fits) for name, fits in runs.items()}
    found = {name: estimates(held, samples, evaluator.seed) for name, held in sets.items()}
    metrics = [
        (name, metric, estimate.mean, estimate.sd, *np.clip(estimate.interval(), 0, 1), np.nan)
        for name, by_metric in found.items()
        for metric, estimate in by_metric.items()
    ]
    compared = evaluator.main_metric
    is_pooled = evaluator.scheme.kind == "loo"
    return Results(
        metrics=_table(metrics, "pipeline metric mean sd ci_low ci_high p"),
        predictions=pd.concat(
            [_predictions(name, fits, samples, identities) for name, fits in runs.items()],
            ignore_index=True,
        ),
        comparisons=_comparisons({name: found[name][compared] for name in runs}, compared),
        folds=_folds(runs, samples),
        tuning=_tuning(runs),
        roc=pd.concat([_roc(n, held, samples) for n, held in sets.items()], ignore_index=True),
        notes=_notes(runs, samples, is_pooled),
    )


def _table(rows: Sequence[tuple[object, ...]], columns: str) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=columns.split())


def _predictions(name: str, runs: Runs, samples: Samples, identities: pd.DataFrame) -> pd.DataFrame:
    rows = np.concatenate([fold.test for _, fold, _ in runs])
    sizes = [len(fold.test) for _, fold, _ in runs]
    classes = np.array(samples.classes)
    return identities.iloc[rows].assign(
        pipeline=name,
        repeat=np.repeat([repeat for repeat, _, _ in runs], sizes),
        fold=np.repeat([fold.name for _, fold, _ in runs], sizes),
        truth=classes[samples.labels[rows]],
        predicted=classes[np.concatenate([outcome.predicted for *_, outcome in runs])],
        score=np.concatenate([outcome.scores for *_, outcome in runs]),
    )


def _comparisons(by_pipeline: Mapping[str, Estimate], metric: str) -> pd.DataFrame:
    rows = []
    for first, second in itertools.combinations(by_pipeline, 2):
        change = by_pipeline[first] - by_pipeline[second]
        rows.append((first, second, metric, change.mean, *change.interval(), change.p_of_zero()))
    table = _table(rows, "pipeline_a pipeline_b metric difference ci_low ci_high p_uncorrected")
    return table.assign(p=holm(table["p_uncorrected"].to_numpy(float)))


def _folds(runs: Mapping[str, Runs], samples: Samples) -> pd.DataFrame:
    rows = []
    for name, fits in runs.items():
        for repeat, fold, outcome in fits:
            answers = np.array([outcome.predicted]), np.array([outcome.scores])
            values = metric_values(samples.labels[fold.test], *answers)
            rows.append((name, repeat, fold.name, len(fold.train), len(fold.test), *values))
    return _table(rows, "pipeline repeat fold n_train n_test " + " ".join(METRICS))


def _tuning(runs: Mapping[str, Runs]) -> pd.DataFrame:
    rows = [
        (name, repeat, fold.name, parameter, as_text(value))
        for name, fits in runs.items()
        for repeat, fold, outcome in fits
        for parameter, value in outcome.chosen.items()
    ]
    return _table(rows, "pipeline repeat fold parameter value")


def _roc(name: str, sets: Sequence[HeldOut], samples: Samples) -> pd.DataFrame:
    """The folds' curves, averaged as their AUCs are: their scores need not share a scale."""
    grid = np.linspace(0, 1, 201)
    curves, sizes = [], []
    for held in sets:
        truth = samples.labels[held.rows]
        for scores in held.scores if np.ptp(truth) else ():
            curves.append(np.interp(grid, *roc_curve(truth, scores)[:2]))
            sizes.append(len(truth))
    mean = np.average(curves, axis=0, weights=sizes) if curves else np.nan
    return pd.DataFrame({"pipeline": name, "false_positive_rate": grid, "true_positive_rate": mean})


def _notes(runs: Mapping[str, Runs], samples: Samples, is_pooled: bool) -> pd.DataFrame:
    rows = []
    for name, fits in runs.items():
        counts = Counter(note for *_, outcome in fits for note in outcome.notes)
        one_class = [fold.name for _, fold, _ in fits if not np.ptp(samples.labels[fold.test])]
        if one_class and not is_pooled:
            named = listing(dict.fromkeys(one_class), 50)
            counts[f"one class was held out, which gives no AUC (fold {named})"] = len(one_class)
        unanimous = [o for *_, o in fits if len(o.predicted) >= 10 and not np.ptp(o.predicted)]
        if unanimous:
            counts["every held-out person was given the same class"] = len(unanimous)
        rows += [(name, note, count, len(fits)) for note, count in counts.items()]
    return _table(rows, "pipeline note folds of")
