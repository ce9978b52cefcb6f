"""Folds that are held out within one half of a cohort, so that they share the other half.

No scan of that other half is held out in any of these folds. What is learnt from it without labels
therefore serves them all, and two passes over the scans do the work of one for each fold.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from bidsnet.evaluation.splits import (
    Fold,
    Half,
    Samples,
    Scheme,
    complete_folds,
    folds_of_repeat,
    training_rows,
)
from bidsnet.evaluation.stratifying import stratified_tests
from bidsnet.util.keys import derive_seed

_FEWEST_FOLDS, _FEWEST_IN_A_HALF = 4, 10
_REPEATS_OF_A_HALVING, _REPEATS_IN_A_SMALL_COHORT, _SMALL_COHORT = 10, 4, 100


def folds_in_halves(scheme: Scheme, samples: Samples, repeats: int, seed: int) -> list[Fold]:
    """Draw the folds of all repeats, and give each the half that it shares with others.

    The first repeat is that of `outer_folds`, and its folds are dealt into two sides. Later
    repeats of random folds draw each side's folds again among its rows.
    """
    folds: list[Fold] = []
    span = repeats_of_a_halving(samples)
    # Folds that the user has fixed should give a score that does not follow the seed.
    is_fixed = scheme.kind == "by" or scheme.drawn
    for halving, start in enumerate(range(1, repeats + 1, span)):
        halving_seed = derive_seed(0 if is_fixed else seed, "halves", halving)
        first = _with_halves(folds_of_repeat(scheme, samples, start, seed), halving_seed)
        folds += first
        for repeat in range(start + 1, min(start + span, repeats + 1)):
            if first[0].half and is_redrawn(scheme):
                folds += _redraw(first, samples, repeat, derive_seed(seed, "folds", repeat))
            else:
                folds += _with_halves(folds_of_repeat(scheme, samples, repeat, seed), halving_seed)
    return folds


def repeats_of_a_halving(samples: Samples) -> int:
    """How many repeats keep the same halves.

    People in different halves never meet in a test set, which shows in a small cohort's score.
    """
    is_small = len(samples.labels) < _SMALL_COHORT
    return _REPEATS_IN_A_SMALL_COHORT if is_small else _REPEATS_OF_A_HALVING


def is_redrawn(scheme: Scheme) -> bool:
    """Whether a scheme's later repeats are drawn within the halves."""
    return scheme.kind == "kfold" and not scheme.drawn


def _with_halves(folds: list[Fold], seed: int) -> list[Fold]:
    """Give each fold its half, unless either half would be too small to learn from."""
    if len(folds) < _FEWEST_FOLDS:
        return folds
    halves: dict[Fold, Half] = {}
    for side in _deal(folds, seed):
        trains = [fold.unbalanced().train for fold in side]
        rows = reduce(np.intersect1d, trains)
        if len(rows) < max(_FEWEST_IN_A_HALF, max(map(len, trains)) / 3):
            return folds
        halves |= dict.fromkeys(side, Half(rows, seed))
    return [replace(fold, half=halves[fold]) for fold in folds]


def _deal(folds: Sequence[Fold], seed: int) -> list[list[Fold]]:
    """Two sides with about as many held-out rows. They are random, as ids may follow the labels."""
    sides: list[list[Fold]] = [[], []]
    sizes = [0, 0]
    shuffled = [folds[i] for i in np.random.default_rng(seed).permutation(len(folds))]
    for fold in sorted(shuffled, key=lambda fold: -len(fold.test)):
        smaller = int(sizes[1] < sizes[0])
        sides[smaller].append(fold)
        sizes[smaller] += len(fold.test)
    return sides


def _redraw(earlier: list[Fold], samples: Samples, repeat: int, seed: int) -> list[Fold]:
    """Draw new folds among the rows that the `earlier` folds of each half held out."""
    folds: list[Fold] = []
    for half in dict.fromkeys(fold.half for fold in earlier):
        side = [fold for fold in earlier if fold.half is half]
        rows = np.sort(np.concatenate([fold.test for fold in side]))
        tests = [np.arange(len(rows))]
        if len(side) > 1:
            tests = stratified_tests(samples.labels[rows], samples.groups[rows], len(side), seed)
        for test in (rows[test] for test in tests if len(test)):
            name = str(len(folds) + 1)
            folds.append(Fold(repeat, name, training_rows(test, samples), test, half=half))
    return complete_folds(folds, samples)
