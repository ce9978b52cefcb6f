"""How sure a held-out metric is.

Two variances are weighed. One follows from how many people were held out, and is known even when
every prediction is right. The other is measured, over the test sets or by resampling people, and
sees what counts cannot: relatives, outliers and sites that differ. It can only widen an interval.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtri, stdtrit

from bidsnet.evaluation.metrics import (
    CLASS_METRICS,
    SCALE_METRICS,
    HeldOut,
    mean_metrics,
    metric_names,
    values_by_set,
    variances,
)
from bidsnet.evaluation.splits import Samples, Scheme
from bidsnet.statistics import intervals
from bidsnet.statistics.scores import mean_of_defined
from bidsnet.util.keys import derive_seed

BOOTSTRAPS = 500
_BOOTSTRAPS_AT_ONCE = 100
_FEWEST_RANDOM_SETS, _FEWEST_SITES = 5, 10
_SMALLEST_P = 1e-16
_HIGHEST_CORRELATION = 0.9
"""Of two test sets' scores. It keeps the variance finite under any splitter."""


def resamples_people(sets: Sequence[HeldOut], scheme: Scheme) -> bool:
    """Whether there are too few test sets to measure a variance over them."""
    informative = sum(bool(np.ptp(held.truth)) for held in sets)
    return informative < (_FEWEST_SITES if scheme.kind == "by" else _FEWEST_RANDOM_SETS)


def overlap(sets: Sequence[HeldOut], scheme: Scheme) -> float:
    """The variance of a mean over the test sets, as a multiple of that of independent sets.

    Without signal, a score comes from pairs of a training person and a held-out one. Where
    everyone is held out in turn, each pair counts in both orders, which doubles the variance.
    Each further draw of the folds repeats many of the pairs.
    """
    repeats = len({held.repeat for held in sets})
    share = len(sets[0].rows) / (len(sets[0].rows) + sets[0].n_train)
    if scheme.kind in ("holdout", "split", "external"):
        return 1 + (repeats - 1) * max(share, 2 * share * (1 - share))
    return 2 + 2 * (repeats - 1) * (1 - share)


@dataclass(frozen=True, eq=False)
class Estimate:
    """One metric of one pipeline or, if `metric` is None, the difference between two."""

    metric: str | None
    values: np.ndarray
    """One for each test set."""
    sizes: np.ndarray
    by_run: np.ndarray
    """The first test set's value in each repeat or draw."""
    count: float
    """How many independent observations the held-out people are worth."""
    shared_variance: float
    """What the test sets have in common, as a multiple of the variance between them."""
    resampled: np.ndarray | None
    """Bootstrap values, spread out for the overlap of the test sets."""

    def __sub__(self, other: Self) -> Self:
        resampled = None
        if self.resampled is not None and other.resampled is not None:
            resampled = self.resampled - other.resampled
        return replace(self, metric=None, values=self.values - other.values, resampled=resampled)

    @property
    def mean(self) -> float:
        """Over the test sets, weighted by their sizes."""
        return float(mean_of_defined(self.values, 0, self.sizes))

    @property
    def sd(self) -> float:
        """Over the test sets or, where there is only one, over its repeats."""
        if len(self.values) == 1 and len(self.by_run) > 1:
            return float(self.by_run.std(ddof=1))
        values, shares = self._defined()
        if len(values) < 2:
            return np.nan
        return float(np.sqrt(shares @ (values - self.mean) ** 2 / (1 - shares @ shares)))

    def interval(self, alpha: float = 0.05) -> intervals.Interval:
        """It misses the true value with the chance `alpha`."""
        mean = self.mean
        if np.isnan(mean):
            return np.nan, np.nan
        if self.metric is None:
            # A difference of d needs the pipelines to disagree on at least that share of people.
            least = (abs(mean) + 1 / self.count) / self.count
            half = -ndtri(alpha / 2) / np.sqrt(self._effective_count(1.0, alpha, 1 / least))
            return mean - half, mean + half
        if self.metric == "r":
            return intervals.fisher(mean, self._effective_count((1 - mean**2) ** 2, alpha), alpha)
        if self.metric == "mae":
            count = self._effective_count(
                mean**2, alpha, self.count / (np.pi / 2 - 1)
            )  # of normal errors
            return intervals.log_normal(mean, count, alpha)
        if self.metric == "r2":
            expected = self.count / (4 * max(mean, 0) + 4 / self.count)
            count = self._effective_count((1 - mean) ** 2, alpha, expected)
            low, high = intervals.log_normal(1 - mean, count, alpha)
            return 1 - high, 1 - low
        of_share = intervals.wilson if self.metric == "auc" else intervals.clopper_pearson
        return of_share(mean, self._effective_count(mean * (1 - mean), alpha), alpha)

    def p_of_zero(self) -> float:
        """The two-sided p-value of a difference: the `alpha` whose interval just reaches zero."""
        if np.isnan(self.mean):
            return np.nan

        def margin(log_alpha: float) -> float:
            return self.interval(np.exp(log_alpha))[1] - self.mean - abs(self.mean)

        ends = np.log(_SMALLEST_P), -1e-6
        if margin(ends[0]) <= 0:
            return _SMALLEST_P
        return 1.0 if margin(ends[1]) >= 0 else float(np.exp(brentq(margin, *ends)))

    def _effective_count(
        self, variance_of_one: float, alpha: float, expected: float | None = None
    ) -> float:
        """The effective count, lowered where the measured variance is above the expected one.

        That excess is itself uncertain, so it is weighed by Student's t.
        """
        expected = expected or self.count
        measured, degrees = self._measured_variance()
        ratio = measured * expected / max(variance_of_one, 1e-12)
        if not ratio > intervals.NOISE_IN_A_VARIANCE:
            return expected
        return expected / (1 + (ratio - 1) * (stdtrit(degrees, alpha / 2) / ndtri(alpha / 2)) ** 2)

    def _measured_variance(self) -> tuple[float, float]:
        """The variance of the mean as the data show it, and its degrees of freedom."""
        if self.resampled is not None:
            defined = self.resampled[np.isfinite(self.resampled)]
            return defined.var() if len(defined) else np.nan, max(self.count - 1, 2)
        _, shares = self._defined()
        # Nadeau and Bengio's. Σ share² is 1 / folds where the folds are of one size.
        return self.sd**2 * (shares @ shares + self.shared_variance), len(shares) - 1

    def _defined(self) -> tuple[np.ndarray, np.ndarray]:
        is_defined = ~np.isnan(self.values)
        return self.values[is_defined], self.sizes[is_defined] / self.sizes[is_defined].sum()


def estimates(
    sets: Sequence[HeldOut], samples: Samples, scheme: Scheme, seed: int | None
) -> dict[str, Estimate]:
    """Each metric by name. One seed draws the same resamples for every pipeline; None, none."""
    by_run = values_by_set(sets)
    values, sizes = by_run.mean(axis=1), np.array([held.size for held in sets])
    if not samples.classes:
        column = SCALE_METRICS.index("r2")
        values[:, column] = _linearised_r2(values[:, column], sets, sizes)
    shares = np.where(np.isnan(values), 0, sizes[:, None])
    shares = shares / np.maximum(shares.sum(axis=0), 1e-300)
    by_set = np.maximum([_observations(held, samples) for held in sets], 1e-3)
    widening = overlap(sets, scheme)
    counts = 1 / np.maximum(widening * np.sum(shares**2 / by_set, axis=0), 1e-300)
    resampled = None
    if seed is not None and resamples_people(sets, scheme):
        resampled = np.sqrt(widening) * _bootstrap(sets, samples, seed)
    n_train = sum(held.n_train for held in sets)
    ratio = sum(len(held.rows) for held in sets) / n_train if n_train else 0.0
    shared = ratio
    if len({held.repeat for held in sets}) > 1:
        # That ratio would let repeats of ten folds halve the variance, which they do not.
        correlation = min((widening - 1) / (len(sets) - 1), _HIGHEST_CORRELATION)
        shared = max(ratio, correlation / (1 - correlation))
    if samples.classes and widening == 1:
        # These two also move with the threshold, which the one training set has placed.
        counts[np.isin(CLASS_METRICS, ["sensitivity", "specificity"])] /= 1 + ratio
    return {
        name: Estimate(
            name,
            values[:, i],
            sizes,
            by_run[0, :, i],
            counts[i],
            shared,
            None if resampled is None else resampled[:, i],
        )
        for i, name in enumerate(metric_names(samples))
    }


def _observations(held: HeldOut, samples: Samples) -> list[float]:
    """For each metric, how many independent observations one test set is worth."""
    person_of = np.arange(len(held.rows))
    if samples.people is not None:
        person_of = np.unique(samples.people[held.rows], return_inverse=True)[1]

    def worth(is_member: np.ndarray) -> float:
        """Kish's effective size. A person's sessions count as one."""
        weights = np.bincount(person_of[is_member], held.weights[is_member])
        return weights.sum() ** 2 / (weights**2).sum() if len(weights) else np.nan

    everyone = worth(np.ones(len(person_of), bool))
    if not samples.classes:
        return [everyone - 1] * len(SCALE_METRICS)
    classes = range(len(samples.classes))
    members = np.array([worth(held.truth == label) for label in classes])
    others = np.array([worth(held.truth != label) for label in classes])
    balanced = np.sum(~np.isnan(members)) ** 2 / np.nansum(1 / members)
    # At this count, a share of one half has the variance of the Mann-Whitney statistic.
    inverse = (members + others + 1) / (3 * members * others)
    auc = max(np.sum(~np.isnan(inverse)) - 1, 1) / mean_of_defined(inverse)
    sensitivity, specificity = (balanced, everyone) if len(classes) > 2 else members[::-1]
    return list(np.nan_to_num([everyone, balanced, sensitivity, specificity, auc]))


def _linearised_r2(r2: np.ndarray, sets: Sequence[HeldOut], sizes: np.ndarray) -> np.ndarray:
    """Values of the same mean, whose spread leaves out that some folds' targets vary more."""
    shares = variances(sets) / max(np.average(variances(sets), weights=sizes), 1e-300)
    return r2 + (1 - np.average(r2, weights=sizes)) * (shares - 1)


def _bootstrap(sets: Sequence[HeldOut], samples: Samples, seed: int) -> np.ndarray:
    """Resamples × metrics, with people or families drawn anew within each test set."""
    generator = np.random.default_rng(derive_seed(seed, "bootstrap"))
    groups = [np.unique(samples.groups[held.rows], return_inverse=True)[1] for held in sets]

    def resampled(held: HeldOut, group_of: np.ndarray) -> HeldOut:
        count = group_of.max() + 1
        drawn = generator.integers(count, size=(_BOOTSTRAPS_AT_ONCE, count))
        drawn += count * np.arange(_BOOTSTRAPS_AT_ONCE)[:, None]
        times = np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape)
        weights = held.weights * times[:, group_of]
        return replace(held, weights=weights, answers=held.answers[:, None])

    batches = range(BOOTSTRAPS // _BOOTSTRAPS_AT_ONCE)
    return np.vstack([mean_metrics(list(map(resampled, sets, groups))) for _ in batches])
