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
    stratified_tests,
)
from bidsnet.util.keys import derive_seed

_FEWEST_FOLDS, _FEWEST_IN_A_HALF = 4, 10


def folds_in_halves(scheme: Scheme, samples: Samples, repeats: int, seed: int) -> list[Fold]:
    """Draw the folds of all repeats, and give each the half that it shares with others.

    The first repeat is that of `outer_folds`, and its folds are dealt into two sides. Later
    repeats of random folds draw each side's folds again among its rows.
    """
    folds: list[Fold] = []
    sides: list[list[Fold]] = []
    for repeat in range(1, repeats + 1):
        halving, place = divmod(repeat - 1, repeats_of_a_halving(samples))
        if sides and place and is_redrawn(scheme):
            folds += _redraw(sides, samples, repeat, derive_seed(seed, "folds", repeat))
            continue
        of_repeat = folds_of_repeat(scheme, samples, repeat, seed)
        halves = {}
        if len(of_repeat) >= _FEWEST_FOLDS:
            # The folds of a column are not random, so their score should not follow the seed.
            its_seed = 0 if scheme.kind == "by" else seed
            halves = _find_halves(of_repeat, derive_seed(its_seed, "halves", halving))
        of_repeat = [replace(fold, half=halves.get(fold)) for fold in of_repeat]
        sides = [[f for f in of_repeat if f.half is h] for h in dict.fromkeys(halves.values())]
        folds += of_repeat
    return folds


def repeats_of_a_halving(samples: Samples) -> int:
    """How many repeats keep the same halves.

    People in different halves never meet in a test set, which shows in a small cohort's score.
    """
    return 4 if len(samples.labels) < 100 else 10


def is_redrawn(scheme: Scheme) -> bool:
    """Whether a scheme's later repeats are drawn within the halves."""
    return scheme.kind == "kfold" and not scheme.drawn


def _find_halves(folds: Sequence[Fold], seed: int) -> dict[Fold, Half]:
    """Each fold's half, or nothing if either half would be too small to learn from."""
    halves: dict[Fold, Half] = {}
    for side in _deal(folds, seed):
        trains = [fold.unbalanced().train for fold in side]
        rows = reduce(np.intersect1d, trains)
        if len(rows) < max(_FEWEST_IN_A_HALF, max(map(len, trains)) / 3):
            return {}
        halves |= dict.fromkeys(side, Half(rows, seed))
    return halves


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


def _redraw(sides: list[list[Fold]], samples: Samples, repeat: int, seed: int) -> list[Fold]:
    everyone = np.arange(len(samples.labels))
    folds: list[Fold] = []
    for side in sides:
        rows = np.sort(np.concatenate([fold.test for fold in side]))
        tests = [np.arange(len(rows))]
        if len(side) > 1:
            tests = stratified_tests(samples.labels[rows], samples.groups[rows], len(side), seed)
        for test in (rows[test] for test in tests if len(test)):
            name = str(len(folds) + 1)
            folds.append(Fold(repeat, name, np.delete(everyone, test), test, half=side[0].half))
    return complete_folds(folds, samples)
