"""Metrics of held-out predictions, with their uncertainty."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import stats

from bidsnet.evaluation.fitting import Outcome
from bidsnet.evaluation.splits import Fold, Samples, Scheme
from bidsnet.keys import derive_seed
from bidsnet.statistics.scores import auc

METRICS = ("accuracy", "balanced_accuracy", "sensitivity", "specificity", "auc")
BOOTSTRAPS = 2000


def metric_values(truth: np.ndarray, predicted: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """`METRICS`, each as its mean over the rows of `predicted` and `scores` (runs × subjects).

    A metric that needs a class which `truth` lacks is NaN.
    """
    correct = (predicted == truth).mean(axis=0)
    with np.errstate(invalid="ignore"):
        specificity, sensitivity = np.bincount(truth, correct, 2) / np.bincount(truth, minlength=2)
    balanced = (sensitivity + specificity) / 2
    return np.array([correct.mean(), balanced, sensitivity, specificity, auc(truth, scores).mean()])


@dataclass(frozen=True, eq=False)
class HeldOut:
    """One set of held-out rows, and the answers of every run that held out just those."""

    rows: np.ndarray
    n_train: int
    predicted: np.ndarray
    scores: np.ndarray


def held_out_sets(scheme: Scheme, runs: Sequence[tuple[int, Fold, Outcome]]) -> list[HeldOut]:
    """Gather (repeat, fold, outcome) by test set. Leave-one-out pools its folds into one."""
    sets: dict[tuple[int, str], dict[int, list[tuple[Fold, Outcome]]]] = {}
    for repeat, fold, outcome in runs:
        key = fold.repeat if scheme.is_random else 0, "" if scheme.kind == "loo" else fold.name
        sets.setdefault(key, {}).setdefault(repeat, []).append((fold, outcome))
    gathered = []
    for by_repeat in sets.values():
        parts = list(by_repeat.values())
        rows = np.concatenate([fold.test for fold, _ in parts[0]])
        predicted = np.array([[p for _, o in part for p in o.predicted] for part in parts])
        scores = np.array([[s for _, o in part for s in o.scores] for part in parts])
        gathered.append(HeldOut(rows, len(parts[0][0][0].train), predicted, scores))
    return gathered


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
    sets: Sequence[HeldOut], samples: Samples, seed: int, bootstraps: int = BOOTSTRAPS
) -> dict[str, Estimate]:
    """Each metric by name. One seed draws the same resamples for every pipeline."""
    values = np.array([metric_values(samples.labels[s.rows], s.predicted, s.scores) for s in sets])
    sizes = np.array([len(s.rows) for s in sets])
    ratio = sizes.sum() / sum(s.n_train for s in sets)
    resampled = _bootstrap(sets[0], samples, seed, bootstraps) if len(sets) == 1 else None
    truth, runs = samples.labels[sets[0].rows], zip(sets[0].predicted, sets[0].scores, strict=True)
    by_run = np.array([metric_values(truth, p[None], s[None]) for p, s in runs])
    return {
        name: Estimate(
            values[:, i], sizes, ratio, None if resampled is None else resampled[:, i], by_run[:, i]
        )
        for i, name in enumerate(METRICS)
    }


def _bootstrap(held: HeldOut, samples: Samples, seed: int, count: int) -> np.ndarray:
    truth = samples.labels[held.rows]
    names, group_of = np.unique(samples.groups[held.rows], return_inverse=True)
    generator = np.random.default_rng(derive_seed(seed, "bootstrap"))
    values = np.empty((count, len(METRICS)))
    for i in range(count):
        draws = np.bincount(generator.integers(len(names), size=len(names)), minlength=len(names))
        rows = np.repeat(np.arange(len(truth)), draws[group_of])
        values[i] = metric_values(truth[rows], held.predicted[:, rows], held.scores[:, rows])
    return values
