"""Metrics of held-out predictions."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bidsnet.evaluation.answers import predicted_in, scores_in
from bidsnet.evaluation.splits import FEWEST_FOR_R, Fold, Samples, Scheme
from bidsnet.statistics.scores import indicators, is_continuous, macro_auc, mean_of_defined

CLASS_METRICS = ("accuracy", "balanced_accuracy", "sensitivity", "specificity", "auc")
SCALE_METRICS = ("r", "r2", "mae")
Fit = tuple[int, Fold, np.ndarray]
"""A repeat, a fold, and the answers for its held-out rows: any axes × rows × (outputs + 1)."""


def metric_names(samples: Samples) -> tuple[str, ...]:
    """The metrics of this kind of target, in the order of every array of them."""
    return CLASS_METRICS if samples.classes else SCALE_METRICS


@dataclass(frozen=True, eq=False)
class HeldOut:
    """One set of held-out rows, and the answers of every run that held out just those."""

    rows: np.ndarray
    n_train: int
    """Had everyone been allowed to train. It tells what share of a cohort the set holds out."""
    repeat: int
    """Which random draw of the folds it comes from; 0 where the folds are fixed."""
    truth: np.ndarray
    weights: np.ndarray
    """Like `truth`, any axes × rows."""
    answers: np.ndarray
    """Runs × any axes × rows × (outputs + 1)."""
    size: np.ndarray
    """Any axes: its weight in a mean over the sets. Unless rows are weighted, their number."""
    stands_alone: bool = False
    """Whether it is a population of its own, such as a site, with its own variance for R²."""


def held_out_folds(
    samples: Samples, scheme: Scheme, fits: Iterable[Fit], labels: np.ndarray | None = None
) -> list[HeldOut]:
    """Each fit with what it is scored against. `labels` stand in for those of `samples`."""
    truth = samples.labels if labels is None else labels
    weights, adjusted, fits = np.ones(truth.shape), samples.adjusted, list(fits)
    if adjusted:
        truth, weights = adjusted.truth(truth), adjusted.weights(truth)
    sizes = [len(fold.test) for _, fold, _ in fits]
    stands_alone = scheme.kind == "by" and bool(np.median(sizes) >= FEWEST_FOR_R)
    trainers_share = 1 if samples.may_train is None else samples.may_train.mean()
    is_settled, folds = adjusted and adjusted.settles(samples.labels), []
    for _, fold, answers in fits:
        if is_settled:  # there is nothing left to predict, so any answer is a guess
            answers = np.zeros_like(answers)
        elif adjusted and is_continuous(truth):
            answers = adjusted.centred(answers, truth, fold.train, fold.test)
        place = (
            fold.test,
            round(len(fold.train) / trainers_share),
            fold.repeat if scheme.is_random else 0,
        )
        scored = truth[..., fold.test], weights[..., fold.test]
        size = np.full(truth.shape[:-1], float(len(fold.test)))
        if adjusted and samples.classes:
            size *= _weight_of_a_pair(*scored, len(samples.classes))
        folds.append(HeldOut(*place, *scored, answers[None], size, stands_alone))
    return folds


def _weight_of_a_pair(truth: np.ndarray, weights: np.ndarray, n_classes: int) -> np.ndarray:
    """A small fold's metrics undo its rows' weights, so the fold itself has to carry them."""
    members = truth[..., None, :] == np.arange(n_classes)[:, None]
    with np.errstate(invalid="ignore"):
        by_class = _mean(weights[..., None, :], members)
    return np.exp(2 * mean_of_defined(np.log(by_class), axis=-1))


def held_out_sets(
    samples: Samples, scheme: Scheme, fits: Iterable[Fit], labels: np.ndarray | None = None
) -> list[HeldOut]:
    """The fits, gathered by their test set. Leave-one-out pools its folds into one."""
    fits = list(fits)
    sets: dict[tuple[int, str], dict[int, list[HeldOut]]] = {}
    for (run, fold, _), held in zip(
        fits, held_out_folds(samples, scheme, fits, labels), strict=True
    ):
        key = held.repeat, "" if scheme.kind == "loo" else fold.name
        sets.setdefault(key, {}).setdefault(run, []).append(held)
    by_run = [[pool(folds) for folds in runs.values()] for runs in sets.values()]
    return [replace(runs[0], answers=np.vstack([run.answers for run in runs])) for runs in by_run]


def pool(sets: Sequence[HeldOut]) -> HeldOut:
    """The rows of several sets as one."""
    return replace(
        sets[0],
        rows=np.concatenate([held.rows for held in sets]),
        truth=np.concatenate([held.truth for held in sets], axis=-1),
        weights=np.concatenate([held.weights for held in sets], axis=-1),
        answers=np.concatenate([held.answers for held in sets], axis=-2),
        size=np.sum([held.size for held in sets], axis=0),
    )


def values_by_set(sets: Sequence[HeldOut]) -> np.ndarray:
    """Sets × runs × any axes × metrics. R² is relative to the variance of all the sets."""
    variance = None
    if is_continuous(sets[0].truth):
        variance = np.average(variances(sets), 0, [len(held.rows) for held in sets])
    # Many small sets are scored sooner as one array, which those of one shape can be.
    alike = defaultdict(list)
    for held in sets:
        alike[held.answers.shape].append(held)
    values: dict[HeldOut, np.ndarray] = {}
    for group in alike.values():
        answers = np.array([held.answers for held in group])
        truth = _stack([held.truth for held in group], answers.ndim - 1)
        weights = _stack([held.weights for held in group], answers.ndim - 1)
        values.update(zip(group, metric_values(truth, answers, weights, variance), strict=True))
    return np.array([values[held] for held in sets])


def _stack(arrays: Sequence[np.ndarray], n_axes: int) -> np.ndarray:
    """Stack arrays along a new first axis, and add axes after that one until there are `n_axes`."""
    return np.expand_dims(np.array(arrays), tuple(range(1, n_axes - arrays[0].ndim)))


def mean_metrics(sets: Sequence[HeldOut]) -> np.ndarray:
    """Any axes × metrics: the means of `metrics.tsv`."""
    values = np.moveaxis(values_by_set(sets).mean(axis=1), 0, -1)
    sizes = np.stack([held.size for held in sets], axis=-1)
    return mean_of_defined(values, -1, sizes[..., None, :])


def variances(sets: Sequence[HeldOut]) -> np.ndarray:
    """Each set's mean squared distance from the mean of all or, if it stands alone, its own."""
    centres = [_mean(held.truth, held.weights) for held in sets]
    if not sets[0].stands_alone:
        centres = [np.average(centres, 0, [len(held.rows) for held in sets])] * len(sets)
    pairs = zip(sets, centres, strict=True)
    return np.array([_mean((s.truth - centre[..., None]) ** 2, s.weights) for s, centre in pairs])


def metric_values(
    truth: np.ndarray, answers: np.ndarray, weights: np.ndarray, variance: np.ndarray | None = None
) -> np.ndarray:
    """The metrics, along a new last axis. Leading axes of the arguments broadcast.

    A metric that needs a class which `truth` lacks is NaN. R² is relative to `variance`, by
    default that of `truth`.
    """
    scores, predicted = scores_in(answers), predicted_in(answers)
    with np.errstate(invalid="ignore", divide="ignore"):
        if is_continuous(truth):
            if variance is None:
                variance = _mean(_centred(truth, weights) ** 2, weights)
            errors = predicted - truth
            varies = variance > 1e-20 * _mean(truth**2, weights)
            explained = np.where(varies, 1 - _mean(errors**2, weights) / variance, np.nan)
            r = _correlation(truth, scores[..., 0], weights)
            values = [r, explained, _mean(np.abs(errors), weights)]
        else:
            n_outputs = scores.shape[-1]
            members = indicators(truth, n_outputs).swapaxes(-1, -2)
            is_right = members == indicators(predicted, n_outputs).swapaxes(-1, -2)
            sensitivity, specificity = (
                mean_of_defined(_mean(is_right, rows * weights[..., None, :]), axis=-1)
                for rows in (members, ~members)
            )
            balanced = (sensitivity + specificity) / 2 if n_outputs == 1 else sensitivity
            accuracy, auc = _mean(predicted == truth, weights), macro_auc(truth, scores, weights)
            values = [accuracy, balanced, sensitivity, specificity, auc]
    return np.stack(np.broadcast_arrays(*values), axis=-1)


def _correlation(truth: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """0 for scores that do not vary."""
    x, y = _centred(truth, weights), _centred(scores, weights)
    spreads = _mean(x * x, weights), _mean(y * y, weights)
    r = _mean(x * y, weights) / np.sqrt(spreads[0] * spreads[1])
    truth_varies = spreads[0] > 1e-20 * _mean(truth**2, weights)
    scores_vary = spreads[1] > 1e-20 * _mean(scores**2, weights)
    is_defined = truth_varies & (truth.shape[-1] >= FEWEST_FOR_R)
    return np.where(is_defined, np.where(scores_vary, r, 0), np.nan)


def _mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.sum(values * weights, axis=-1) / weights.sum(axis=-1)


def _centred(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return values - _mean(values, weights)[..., None]
