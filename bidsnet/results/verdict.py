"""What an evaluation shows, decided once and as data. `report.wording` puts it into words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

import numpy as np

from bidsnet.evaluation.answers import predicted_in
from bidsnet.evaluation.estimates import Estimate
from bidsnet.evaluation.metrics import metric_names, pool
from bidsnet.evaluation.runs import Runs
from bidsnet.results.added_value import AddedValue, ConditionalTest
from bidsnet.statistics.permutation import permutation_p

LEVEL = 0.05
_LOW_NULL = 0.03
Obstacle = Literal["undefined", "chance", "selection", "columns", "error", "threshold"]


@dataclass(frozen=True)
class Verdict:
    """What a run shows, of its best pipeline. These are the fields of `verdict.json`.

    Attributes
    ----------
    pipeline : str
        The name of the pipeline with the highest score.
    beats_chance : bool or None
        Whether connectivity is shown to predict the target. None under ``--pipeline none``, where
        the sentences are those of the explainers, and every number is NaN.
    adds_to_covariates : bool or None
        Whether it is also shown to do so with the covariates held fixed. None without covariates.
    headline : str
        Both, in one sentence.
    evidence : sequence of str
        The sentences that bear the headline out.
    cautions : sequence of str
        What a reader should know of this cohort and design.
    conditions : mapping
        That pipeline's task and atlas, where several are compared.
    pipelines_tried : int
        The number of pipelines that every test here allows for.
    metric : str
        The name of the score.
    score, ci_low, ci_high, chance : float
        The held-out score, its 95% interval, and what guessing gives.
    permutation_p, permutation_mean : float
        The corrected p-value, and the mean score of shuffled labels. NaN without permutations.
    added_r, added_p : float
        The partial correlation given the covariates, and its corrected p-value.
    bias : float
        For a score, the mean of predicted minus observed.
    obstacle : str or None
        Why `beats_chance` is false. ``undefined``: no fold gives a score. ``chance``: the score
        could be luck. ``selection``: it could be, as the highest of several. ``columns``: the
        table columns that the pipeline reads could account for it. ``error`` and ``threshold``:
        people are put in the right order, but the predicted values or classes are off.
    connectivity_adds, predictors_add : bool or None
        Under ``--predictors``: whether the joined model beats the predictors alone, and whether it
        beats the connectome alone. `score` and its interval are then the joined model's, and every
        other test here is of the best connectome alone.

    Examples
    --------
    >>> import bidsnet
    >>> from bidsnet.testing import toy_cohort
    >>> bidsnet.evaluate(toy_cohort(), cv=3).verdict.headline
    'Connectivity predicts group better than chance, and adds to the covariates.'
    """

    pipeline: str
    beats_chance: bool | None
    adds_to_covariates: bool | None
    headline: str
    evidence: Sequence[str]
    cautions: Sequence[str]
    conditions: Mapping[str, str]
    pipelines_tried: int
    metric: str
    score: float
    ci_low: float
    ci_high: float
    chance: float
    permutation_p: float
    permutation_mean: float
    added_r: float
    added_p: float
    bias: float
    obstacle: Obstacle | None
    connectivity_adds: bool | None = None
    predictors_add: bool | None = None


def judge(
    runs: Sequence[Runs],
    guessing: Runs,
    nulls: Mapping[Runs, np.ndarray | None],
    added: Mapping[Runs, AddedValue],
) -> Verdict:
    """Decide the verdict, still without its words.

    `nulls` are permutations × metrics. `added` is empty without covariates, and its p-values are
    already corrected for the number of pipelines.
    """
    evaluation = guessing.evaluation
    metric = evaluation.main_metric
    scored = [run for run in runs if not np.isnan(run.estimates[metric].mean)]
    best = best_of(runs)
    score, tried = best.estimates[metric], max(len(scored), 1)

    null = nulls.get(best)
    if null is not None:
        null = null[:, metric_names(evaluation.samples).index(metric)]
        null = null[~np.isnan(null)]
    p = mean_of_null = null_error = np.nan
    # Too few shuffles could never reach the level, and so would deny any effect.
    if null is not None and tried / (len(null) + 1) < LEVEL:
        p, mean_of_null = min(permutation_p(score.mean, null, True) * tried, 1), null.mean()
        null_error = null.std() / np.sqrt(len(null))

    obstacle = (
        _luck(score, evaluation.chance, tried, p, mean_of_null + 2 * null_error)
        or _credit_of_columns(best, tried)
        or _inaccuracy(best, guessing)
    )
    added_r, added_p = added.get(best, (np.nan, np.nan))
    adds = bool(obstacle is None and added_r > 0 and added_p < LEVEL)
    held, (low, high) = pool(best.sets), score.interval()
    bias = (
        np.nan if evaluation.samples.classes else np.mean(predicted_in(held.answers) - held.truth)
    )
    return Verdict(
        pipeline=best.pipeline.name,
        beats_chance=obstacle is None,
        adds_to_covariates=adds if added else None,
        headline="",
        evidence=(),
        cautions=(),
        conditions=dict(best.pipeline.conditions),
        pipelines_tried=tried,
        metric=metric,
        score=score.mean,
        ci_low=float(low),
        ci_high=float(high),
        chance=evaluation.chance,
        permutation_p=float(p),
        permutation_mean=float(mean_of_null),
        added_r=float(added_r),
        added_p=float(added_p),
        bias=float(bias),
        obstacle=obstacle,
    )


def best_of(runs: Sequence[Runs]) -> Runs:
    """Return the pipeline with the highest score or, if none has a score, the first."""
    scores = [run.estimates[run.evaluation.main_metric].mean for run in runs]
    return runs[int(np.argmax(np.nan_to_num(scores, nan=-np.inf)))]


def abstain() -> Verdict:
    """Return the verdict of a run that predicts nothing, still without its words."""
    numbers: dict[str, Any] = {f.name: np.nan for f in fields(Verdict) if f.type is float}
    return Verdict(
        pipeline="none",
        beats_chance=None,
        adds_to_covariates=None,
        headline="",
        evidence=(),
        cautions=(),
        conditions={},
        pipelines_tried=0,
        metric="",
        obstacle=None,
        **numbers,
    )


def _luck(
    score: Estimate, chance: float, tried: int, p: float, highest_null_mean: float
) -> Obstacle | None:
    """Say if the score could be luck. The highest of several gets Bonferroni's factor."""
    if np.isnan(score.mean):
        return "undefined"
    clears = score.interval(LEVEL / tried)[0] > chance
    if np.isnan(p):
        if clears:
            return None
        return "selection" if score.interval()[0] > chance else "chance"
    # Shuffles that score below guessing are easier to beat than guessing is.
    is_fair = highest_null_mean > chance - _LOW_NULL and score.mean > chance
    return None if p < LEVEL and (clears or is_fair) else "chance"


def _credit_of_columns(runs: Runs, tried: int) -> Obstacle | None:
    """Say if the score could come from columns that the pipeline reads, even to take them out."""
    evaluation, pipeline = runs.evaluation, runs.pipeline
    columns = replace(pipeline, predictors=()).columns  # a verdict that names them may credit them
    if not columns:
        return None
    table = evaluation.table[columns][: len(evaluation.samples.labels)]
    r, p = ConditionalTest(evaluation.samples, table).added_by(runs)
    return None if r > 0 and p / 2 < LEVEL / tried else "columns"


def _inaccuracy(runs: Runs, guessing: Runs) -> Obstacle | None:
    """Say if a model that puts people in the right order is far off in what it says of them."""
    found, is_external = runs.estimates, runs.evaluation.scheme.kind == "external"
    if not runs.evaluation.samples.classes:
        bar = guessing.point_estimates["r2"].mean
        is_off = found["r2"].mean <= 0 if is_external else found["r2"].interval()[1] < bar
        return "error" if is_off else None
    # Within one cohort a lopsided threshold can be the user's choice, as without class weights.
    if not is_external:
        return None
    n_classes = len(runs.evaluation.samples.classes)
    if found["balanced_accuracy"].interval()[0] > 1 / n_classes:
        return None
    held = pool(runs.sets)
    predicted = np.bincount(predicted_in(held.answers[0]).astype(int), minlength=n_classes)
    observed = np.bincount(held.truth, minlength=n_classes)
    is_lopsided = np.any(predicted < np.minimum(observed, len(held.rows) / n_classes) / 2)
    return "threshold" if is_lopsided else None
