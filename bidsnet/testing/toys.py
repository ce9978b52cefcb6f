"""A small simulated cohort, for the conformance checks, for examples and for trying a plugin."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bidsnet.analysis.explainer_choice import ChosenExplainer
from bidsnet.analysis.explaining import plan_explanations
from bidsnet.analysis.preparation import Analysis, prepare
from bidsnet.analysis.validation import validate
from bidsnet.api.cohorts import Cohort
from bidsnet.config.loading import override
from bidsnet.config.overrides import resolve_pipelines
from bidsnet.evaluation.evaluator import Evaluator
from bidsnet.evaluation.fitting import FoldTask
from bidsnet.evaluation.runs import run_pipelines
from bidsnet.explainers.contract import Context, Explainer
from bidsnet.io.formats.tsv import series_tsv
from bidsnet.networks import Signals
from bidsnet.parallel import Workers
from bidsnet.pipelines.pipeline import Pipeline
from bidsnet.pipelines.registry import built_in_step
from bidsnet.util.storage import write_atomically

PEOPLE = 30
INCOMPLETE_PERSON, MISSING_REGION = 3, 4
REGIONS = tuple(f"R{number}" for number in range(1, 13))


def toy_series(person: int) -> np.ndarray:
    """Simulate 70 volumes × 12 regions. Odd people have three coupled, and one lacks a region."""
    generator = np.random.default_rng(person)
    values = generator.normal(size=(70, len(REGIONS)))
    if person % 2:
        values[:, :3] += generator.normal(size=(70, 1))
    if person == INCOMPLETE_PERSON:
        values[:, MISSING_REGION] = np.nan
    return values


def toy_weights(series: np.ndarray) -> np.ndarray:
    """Make a matrix of weights of some series: the sizes of their correlations."""
    return np.abs(Signals.from_series([series], REGIONS).correlation)


def toy_table() -> pd.DataFrame:
    """Make the people's table. `relabelled` and `rescored` change the targets in fold 1 alone."""
    people = np.arange(PEOPLE)
    is_patient, is_in_first_fold = people % 2 == 1, people % 3 == 0
    score = np.where(is_patient, 10, 0) + people / 7
    return pd.DataFrame(
        {
            "participant_id": [f"sub-{person:02d}" for person in people],
            "fold": people % 3 + 1,
            "group": np.where(is_patient, "patient", "control"),
            "relabelled": np.where(is_patient != is_in_first_fold, "patient", "control"),
            "score": score,
            "rescored": np.where(is_in_first_fold, score - 25, score),
            "age": 20 + people * 7 % 11,
            "mean_fd": 0.1 + people * 3 % 7 / 50,
            "centre": np.where(people < PEOPLE / 2, "A", "B"),
        }
    )


@cache
def toy_cohort(target: str = "group", other_scan: bool = False, weights: bool = False) -> Cohort:
    """Return 30 people, whose `target` is "group" or "score".

    With `other_scan`, the first person has another scan. With `weights`, the scans are matrices of
    weights.

    Examples
    --------
    >>> from bidsnet.testing import toy_cohort
    >>> toy_cohort().class_sizes
    {'control': 15, 'patient': 15}
    """
    series = [toy_series(person) for person in range(PEOPLE)]
    if other_scan:
        series[0] = series[0].cumsum(axis=0)
    if weights:
        matrices = list(map(toy_weights, series))
        return Cohort.from_arrays(None, target, toy_table(), REGIONS, weights=matrices, n_cpus=1)
    return Cohort.from_arrays(series, target, toy_table(), REGIONS, n_cpus=1)


def toy_dataset(root: str | Path) -> Path:
    """Write the same people as a dataset in the folder `root`, and return that.

    Examples
    --------
    >>> from bidsnet.testing import toy_dataset
    >>> len(list(toy_dataset("data").glob("sub-*")))
    30
    """
    table = toy_table()
    for person, name in enumerate(table["participant_id"]):
        path = Path(root, name, "func", f"{name}_task-rest_atlas-Toy_stat-mean_timeseries.tsv")
        write_atomically(path, series_tsv(toy_series(person), REGIONS))
    write_atomically(Path(root, "participants.tsv"), table.to_csv(sep="\t", index=False))
    return Path(root)


def toy_analysis(cohort: Cohort, **options: Any) -> Analysis:
    """Prepare an analysis of a toy cohort, in the three folds of its column `fold`."""
    settings = override(cohort.selection.settings, {"cv": "by:fold", **options})
    selection = cohort.selection.with_settings(settings)
    pipelines = resolve_pipelines(settings, holds_weights=selection.holds_weights)
    return prepare(validate(selection, pipelines, Workers(1), explains_by_default=False))


def toy_evaluator(spec: str) -> tuple[Evaluator, Pipeline]:
    """Return the evaluator of the toy cohort's three folds, and a pipeline to ask it about.

    Examples
    --------
    >>> from bidsnet.testing import toy_evaluator
    >>> evaluator, pipeline = toy_evaluator("pearson+edges+ridge")
    >>> len(evaluator.folds), pipeline.model.name
    (3, 'ridge')
    """
    analysis = toy_analysis(toy_cohort(), pipeline=spec)
    return analysis.evaluator, analysis.design.pipelines[0]


def toy_task(spec: str) -> tuple[FoldTask, Pipeline]:
    """Return the toy cohort's first fold, and a pipeline: the arguments of a `Probe`.

    Examples
    --------
    >>> from bidsnet.testing import toy_task
    >>> task, pipeline = toy_task("pearson+edges+ridge")
    >>> task.fit(pipeline).model.coef_.shape
    (1, 66)
    """
    evaluator, pipeline = toy_evaluator(spec)
    inputs = evaluator.load_inputs(pipeline.candidates())
    return evaluator.task(evaluator.folds[0], inputs), pipeline


def toy_context(spec: str, explainer: Explainer | None = None) -> Context:
    """Return what an explainer is given for the toy cohort, with the answers to its requests.

    Examples
    --------
    >>> from bidsnet.testing import toy_context
    >>> toy_context("auto").labels.shape
    (30,)
    """
    analysis = toy_analysis(toy_cohort(), pipeline=spec)
    evaluator, step = analysis.evaluator, built_in_step("explainer", "demographics")
    chosen = ChosenExplainer(step, explainer or step.make({}, 0))
    (explanation,) = plan_explanations([chosen], analysis.design, analysis.features, evaluator)
    requests = explanation.requests()
    answers = list(zip(requests, evaluator.fetch(requests, "Folds"), strict=True))
    runs = run_pipelines(evaluator, analysis.design.pipelines, "Folds")
    return replace(explanation.context, answers=answers, runs=runs)
