"""The metrics of some of the held-out rows, such as those of one sex."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bidsnet.evaluation.estimates import Estimate, estimates
from bidsnet.evaluation.metrics import HeldOut, mean_metrics, metric_names, pool
from bidsnet.evaluation.splits import FEWEST_FOR_R, Samples, Scheme
from bidsnet.statistics.intervals import p_of_equality
from bidsnet.statistics.scores import mean_of_defined

Fits = Sequence[tuple[int, HeldOut]]
"""Each fit's repeat, and its answers."""


def estimates_within(
    fits: Fits, is_member: np.ndarray, samples: Samples, seed: int
) -> dict[str, Estimate]:
    """Estimate each metric among the members. The result is empty if too few were held out."""
    is_held_out_in_turn = len(fits) > 1 and fits[0][0] == fits[1][0]
    # Members who train each other's models count twice, as everyone does in `overlap`.
    widening = 1 + is_member.mean() if is_held_out_in_turn else 1.0
    return {
        name: replace(
            estimate,
            count=estimate.count / widening,
            resampled=None if estimate.resampled is None else estimate.resampled * widening**0.5,
        )
        for name, estimate in _given_the_models(fits, is_member, samples, seed).items()
    }


def compare_subsets(
    fits: Fits, subsets: Sequence[np.ndarray], samples: Samples, seed: int
) -> dict[str, float]:
    """Test, for each metric, whether it is the same in some subsets that share no row.

    The luck of the models is common to them all, and cancels. So nothing is widened for it here.
    """
    found = [_given_the_models(fits, is_member, samples, seed) for is_member in subsets]
    p_values = {}
    for name in metric_names(samples):
        numbers = [(each[name].mean, *each[name].interval()) for each in found if each]
        p_values[name] = p_of_equality(*np.reshape(numbers, (-1, 3)).T)
    return p_values


def _given_the_models(
    fits: Fits, is_member: np.ndarray, samples: Samples, seed: int
) -> dict[str, Estimate]:
    """Each metric among the members, with the uncertainty that comes from who they are.

    A fold may hold few members, so the folds of a repeat are pooled, unless each is a population of
    its own. Repeats steady the mean, but hold out the same people again, so the interval is that of
    one.
    """
    by_repeat = []
    for _, of_repeat in itertools.groupby(fits, lambda fit: fit[0]):
        whole = [held for _, held in of_repeat]
        whole = whole if whole[0].stands_alone else [pool(whole)]
        sets = [_among(held, is_member[held.rows]) for held in whole if is_member[held.rows].any()]
        if sum(len(held.rows) for held in sets) >= FEWEST_FOR_R:
            by_repeat.append(sets)
    if not by_repeat:
        return {}
    means = mean_of_defined(np.array([mean_metrics(sets) for sets in by_repeat]))
    first = estimates(by_repeat[0], samples, Scheme("external"), seed)
    return {
        name: replace(estimate, values=estimate.values - estimate.mean + mean)
        for (name, estimate), mean in zip(first.items(), means, strict=True)
    }


def _among(held: HeldOut, is_kept: np.ndarray) -> HeldOut:
    return replace(
        held,
        rows=held.rows[is_kept],
        n_train=0,
        truth=held.truth[is_kept],
        weights=held.weights[is_kept],
        answers=held.answers[:, is_kept],
        size=held.size * is_kept.mean(),
    )
