"""Metrics of held-out predictions, with their uncertainty."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import stats

from bidsnet.evaluation.splits import FEWEST_FOR_R, Fold, Samples, Scheme
from bidsnet.keys import derive_seed
from bidsnet.statistics.scores import indicators, macro_auc, mean_of_defined

CLASS_METRICS = ("accuracy", "balanced_accuracy", "sensitivity", "specificity", "auc")
SCALE_METRICS = ("r", "r2", "mae")
BOUNDS = dict.fromkeys(CLASS_METRICS, (0.0, 1.0))
BOUNDS |= {"r": (-1.0, 1.0), "r2": (-np.inf, 1.0), "mae": (0.0, np.inf)}
BOOTSTRAPS = 2000
# Leave-one-out's models share their training rows. Under Nadeau and Bengio's formula that doubles
# the variance, which a bootstrap of the predictions cannot see.
_LOO_WIDENING = np.sqrt(2)


def metric_names(samples: Samples) -> tuple[str, ...]:
    return CLASS_METRICS if samples.classes else SCALE_METRICS


def metric_values(
    truth: np.ndarray, answers: np.ndarray, variance: np.ndarray | None = None
) -> np.ndarray:
    """The metrics, along a new last axis. Leading axes of `truth` and `answers` broadcast.

    A metric that needs a class which `truth` lacks is NaN. r² is relative to `variance`, by
    default that of `truth`.
    """
    scores, predicted = answers[..., :-1], answers[..., -1]
    with np.errstate(invalid="ignore", divide="ignore"):
        if truth.dtype.kind == "f":
            errors = predicted - truth
            explained = 1 - np.mean(errors**2, -1) / (
                truth.var(-1) if variance is None else variance
            )
            values = [_correlation(truth, scores[..., 0]), explained, np.abs(errors).mean(-1)]
        else:
            n_outputs = scores.shape[-1]
            members, chosen = indicators(truth, n_outputs), indicators(predicted, n_outputs)
            sensitivity, specificity = (
                mean_of_defined(np.sum(rows & (members == chosen), -2) / rows.sum(-2), axis=-1)
                for rows in (members, ~members)
            )
            balanced = (sensitivity + specificity) / 2 if n_outputs == 1 else sensitivity
            accuracy = (predicted == truth).mean(-1)
            values = [accuracy, balanced, sensitivity, specificity, macro_auc(truth, scores)]
    return np.stack(np.broadcast_arrays(*values), axis=-1)


def _correlation(truth: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """0 for scores that do not vary."""
    x, y = (values - values.mean(-1, keepdims=True) for values in (truth, scores))
    r = np.sum(x * y, -1) / np.sqrt(np.sum(x * x, -1) * np.sum(y * y, -1))
    is_defined = (np.ptp(truth, axis=-1) > 0) & (truth.shape[-1] >= FEWEST_FOR_R)
    return np.where(is_defined, np.where(np.ptp(scores, axis=-1) > 0, r, 0), np.nan)


@dataclass(frozen=True, eq=False)
class HeldOut:
    """One set of held-out rows, and the answers of every run that held out just those."""

    rows: np.ndarray
    n_train: int
    answers: np.ndarray
    """Runs × any axes × rows × (outputs + 1)."""


def held_out_sets(scheme: Scheme, runs: Iterable[tuple[int, Fold, np.ndarray]]) -> list[HeldOut]:
    """Gather (repeat, fold, answers) by test set. Leave-one-out pools its folds into one."""
    sets: dict[tuple[int, str], dict[int, list[tuple[Fold, np.ndarray]]]] = {}
    for repeat, fold, answers in runs:
        key = fold.repeat if scheme.is_random else 0, "" if scheme.kind == "loo" else fold.name
        sets.setdefault(key, {}).setdefault(repeat, []).append((fold, answers))
    gathered = []
    for by_repeat in sets.values():
        parts = list(by_repeat.values())
        rows = np.concatenate([fold.test for fold, _ in parts[0]])
        stack = np.array([np.concatenate([own for _, own in part], axis=-2) for part in parts])
        gathered.append(HeldOut(rows, len(parts[0][0][0].train), stack))
    return gathered


def values_by_set(sets: Sequence[HeldOut], labels: np.ndarray) -> np.ndarray:
    """Sets × runs × any axes × metrics. The weighted mean of r² is that of pooled predictions."""
    variance = labels[..., np.concatenate([held.rows for held in sets])].var(axis=-1)
    return np.array([metric_values(labels[..., s.rows], s.answers, variance) for s in sets])


def mean_metrics(sets: Sequence[HeldOut], labels: np.ndarray) -> np.ndarray:
    """Any axes × metrics: the means of `metrics.tsv`."""
    values = np.moveaxis(values_by_set(sets, labels).mean(axis=1), 0, -1)
    return mean_of_defined(values, -1, np.array([len(held.rows) for held in sets]))


@dataclass(frozen=True, eq=False)
class Estimate:
    """One metric of one pipeline, or the difference between two pipelines."""

    values: np.ndarray
    """One for each test set."""
    sizes: np.ndarray
    test_to_train: float
    resampled: np.ndarray | None
    """Bootstrap values, where there is a single test set."""
    by_run: np.ndarray
    """The first test set's value in each repeat or draw."""

    def __sub__(self, other: Self) -> Self:
        resampled = None
        if self.resampled is not None and other.resampled is not None:
            resampled = self.resampled - other.resampled
        return replace(self, values=self.values - other.values, resampled=resampled)

    @property
    def mean(self) -> float:
        values, shares = self._defined()
        return float(values @ shares) if len(values) else np.nan

    @property
    def sd(self) -> float:
        """Over the test sets or, where there is only one, over its repeats."""
        if len(self.values) == 1 and len(self.by_run) > 1:
            return float(self.by_run.std(ddof=1))
        values, shares = self._defined()
        if len(values) < 2:
            return np.nan
        return float(np.sqrt(shares @ (values - self.mean) ** 2 / (1 - shares @ shares)))

    def interval(self) -> tuple[float, float]:
        """95%: by the bootstrap's percentiles, or by the Nadeau-Bengio variance over folds."""
        if self.resampled is not None:
            defined = self.resampled[~np.isnan(self.resampled)]
            low, high = np.percentile(defined, [2.5, 97.5]) if len(defined) else (np.nan, np.nan)
            return low, high
        error, degrees = self._standard_error()
        half = stats.t.ppf(0.975, degrees) * error
        return self.mean - half, self.mean + half

    def p_of_zero(self) -> float:
        """The two-sided p-value that matches `interval`."""
        if self.resampled is not None:
            defined = self.resampled[~np.isnan(self.resampled)]
            rarer = min(np.sum(defined <= 1e-12), np.sum(defined >= -1e-12))
            return min(1.0, 2 * (rarer + 1) / (len(defined) + 1)) if len(defined) else np.nan
        error, degrees = self._standard_error()
        if error == 0:
            return float(self.mean == 0)
        return float(2 * stats.t.sf(abs(self.mean) / error, degrees))

    def _defined(self) -> tuple[np.ndarray, np.ndarray]:
        is_defined = ~np.isnan(self.values)
        return self.values[is_defined], self.sizes[is_defined] / self.sizes[is_defined].sum()

    def _standard_error(self) -> tuple[float, int]:
        _, shares = self._defined()
        # Σ share² is 1 / folds where the folds are of one size.
        return self.sd * np.sqrt(shares @ shares + self.test_to_train), len(shares) - 1


def estimates(
    sets: Sequence[HeldOut], samples: Samples, scheme: Scheme, seed: int | None
) -> dict[str, Estimate]:
    """Each metric by name. One seed draws the same resamples for every pipeline; None, none."""
    by_run = values_by_set(sets, samples.labels)
    values, sizes = by_run.mean(axis=1), np.array([len(held.rows) for held in sets])
    if not samples.classes:
        values[:, SCALE_METRICS.index("r2")] = _linearised_r2(values, sets, samples.labels, sizes)
    ratio = sizes.sum() / sum(held.n_train for held in sets)
    resampled = None
    if len(sets) == 1 and seed is not None:
        widening = _LOO_WIDENING if scheme.kind == "loo" else 1.0
        resampled = values[0] + widening * (_bootstrap(sets[0], samples, seed) - values[0])
    return {
        name: Estimate(
            values[:, i],
            sizes,
            ratio,
            None if resampled is None else resampled[:, i],
            by_run[0, :, i],
        )
        for i, name in enumerate(metric_names(samples))
    }


def _linearised_r2(
    values: np.ndarray, sets: Sequence[HeldOut], labels: np.ndarray, sizes: np.ndarray
) -> np.ndarray:
    """Values of the same mean, whose spread leaves out that some folds' targets vary more."""
    own, pooled = (
        values[:, SCALE_METRICS.index("r2")],
        labels[np.concatenate([s.rows for s in sets])],
    )
    shares = np.array([np.mean((labels[s.rows] - pooled.mean()) ** 2) for s in sets]) / pooled.var()
    return own + (1 - np.average(own, weights=sizes)) * (shares - 1)


def _bootstrap(held: HeldOut, samples: Samples, seed: int) -> np.ndarray:
    truth = samples.labels[held.rows]
    names, group_of = np.unique(samples.groups[held.rows], return_inverse=True)
    generator = np.random.default_rng(derive_seed(seed, "bootstrap"))
    by_size: dict[int, list[np.ndarray]] = {}
    for drawn in generator.integers(len(names), size=(BOOTSTRAPS, len(names))):
        rows = np.repeat(np.arange(len(truth)), np.bincount(drawn, minlength=len(names))[group_of])
        by_size.setdefault(len(rows), []).append(rows)
    stacks = [
        np.array(same[i : i + 100]) for same in by_size.values() for i in range(0, len(same), 100)
    ]
    return np.vstack([metric_values(truth[s], held.answers[:, s]).mean(axis=0) for s in stacks])
