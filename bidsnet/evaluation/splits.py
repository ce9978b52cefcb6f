"""Cross-validation schemes. A group (a person, or a family) is never on both sides of a split."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from sklearn.model_selection import train_test_split

from bidsnet.errors import DataError, UsageError
from bidsnet.evaluation.adjusted_target import AdjustedTarget
from bidsnet.evaluation.stratifying import quantile_strata, stratified_tests
from bidsnet.statistics.scores import is_continuous
from bidsnet.util.keys import derive_seed, digest
from bidsnet.util.text import class_count, listing, suggest

DEFAULT_FOLDS = 10
INNER_FOLDS = 5
PEOPLE_FOR_ONE_REPEAT, MOST_DEFAULT_REPEATS = 5000, 80
FEWEST_FOR_R = 3
ENOUGH_TO_TUNE_ON = 2500
"""Once the inner splits have held out this many rows, the others are left out."""
_FORMS = {
    "kfold": "kfold:10",
    "loo": "loo",
    "holdout": "holdout:0.5",
    "by": "by:COLUMN",
    "split": "split:COLUMN",
}
_SHARE = r"0?\.\d*[1-9]\d*"
_ROLES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "val", "valid"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


class TooFewError(DataError):
    """A training fold cannot be split again."""


@dataclass(frozen=True)
class Scheme:
    """A way to split a cohort, as `--cv` names it."""

    kind: str
    """One of `--cv`'s, `external` for a saved model on another dataset, or `none` for no folds."""
    folds: int | None = None
    test_share: float = 0.5
    validation_share: float = 0.0
    column: str | None = None
    splitter: str | None = None
    """The name of the scikit-learn splitter that drew `drawn`. `kind` is then its nearest kin."""
    drawn: Sequence["Fold"] = field(default=(), compare=False, repr=False)

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read the value of `--cv`."""
        kind, _, argument = (part.strip() for part in text.partition(":"))
        if kind.isdecimal():
            raise UsageError(f"--cv {text} names no scheme. For {kind} folds, write kfold:{kind}.")
        if kind not in _FORMS:
            raise UsageError(f"--cv {text}: no scheme is named {kind!r}. {suggest(kind, _FORMS)}")
        if kind in ("by", "split") and argument:
            return cls(kind, column=argument)
        if kind in ("kfold", "loo", "holdout") and not argument:
            return cls(kind)
        if kind == "kfold" and argument.isdecimal() and int(argument) >= 2:
            return cls(kind, folds=int(argument))
        if kind == "holdout" and re.fullmatch(f"{_SHARE}(:{_SHARE})?", argument):
            test, validation = (float(share or 0) for share in argument.partition(":")[::2])
            if test + validation < 1:
                return cls(kind, test_share=test, validation_share=validation)
        raise UsageError(
            f"--cv {text} is not valid. Write it as {_FORMS[kind]}; a number of folds is at "
            "least 2, and a held-out share is between 0 and 1."
        )

    @property
    def is_random(self) -> bool:
        """Whether each repeat holds out other people."""
        return self.kind in ("kfold", "holdout")


@dataclass(frozen=True, eq=False)
class Samples:
    """The rows of an analysis."""

    labels: np.ndarray
    groups: np.ndarray
    classes: tuple[str, ...]
    """Empty for a continuous target."""
    column: np.ndarray | None = None
    """Each row's text in the column that the scheme names."""
    unlabelled_groups: tuple[str, ...] = ()
    """Of the rows without a label, which follow the others."""
    people: np.ndarray | None = None
    """Equal for the rows of one person, or of one scan. None if each row is another person."""
    adjusted: AdjustedTarget | None = None
    """Where sites or confounds are taken out of the features."""
    may_part_families: bool = False
    """Whether a column that fixes the folds may put relatives into different ones."""
    may_train: np.ndarray | None = None
    """Whether each row meets `--train-where`. None if everyone may be trained on."""

    def offsets(self, fold: "Fold") -> np.ndarray:
        """What a fold's adjustment for sites and confounds takes off each held-out row's score."""
        if not self.adjusted:
            return np.zeros(len(fold.test))
        return self.adjusted.offsets(self.labels, fold.train, fold.test)

    def among_trainers(self, rows: np.ndarray) -> np.ndarray:
        """Return those of some rows that may be trained on."""
        return rows if self.may_train is None else rows[self.may_train[rows]]


@dataclass(frozen=True, eq=False)
class Half:
    """The rows that many folds may all train on, and the seed of what is learnt from them."""

    rows: np.ndarray
    seed: int

    @cached_property
    def key(self) -> str:
        """A digest, which is equal for equal halves."""
        return digest(self.rows, self.seed)


@dataclass(frozen=True, eq=False)
class Fold:
    """One split of a cohort's rows.

    Attributes
    ----------
    repeat : int
        Which repeat of the scheme it belongs to, from 1.
    name : str
        Its name in the tables.
    train, test : ndarray of int
        The positions of its rows in the cohort.
    validation : ndarray of int or None
        The positions within `train` that a fixed split sets aside for tuning.
    omitted : tuple of int
        Rows that leave-one-out drops from `train`, to even out the class counts.
    unlabelled : tuple of int
        Rows without a label that a model may learn from: no held-out row is of their group.
    is_pooled : bool
        Whether its scores are compared with those of other folds, as under leave-one-out.
    half : Half or None
        ``half.rows`` are about half of the cohort. They are held out neither here nor in the other
        folds that have this half, so those can share what is learnt from them without labels.

    Examples
    --------
    >>> from bidsnet.testing import toy_task
    >>> fold = toy_task("auto")[0].fold
    >>> fold.name, len(fold.train), len(fold.test)
    ('1', 20, 10)
    """

    repeat: int
    name: str
    train: np.ndarray
    test: np.ndarray
    validation: np.ndarray | None = None
    omitted: tuple[int, ...] = ()
    unlabelled: tuple[int, ...] = ()
    is_pooled: bool = False
    half: Half | None = None

    def unbalanced(self) -> Self:
        """The same fold, with its omitted rows back among the training rows."""
        train = np.union1d(self.train, np.array(self.omitted, int))
        return replace(self, train=train, omitted=()) if self.omitted else self


def outer_folds(scheme: Scheme, samples: Samples, repeats: int, seed: int) -> list[Fold]:
    """Draw the folds of all repeats, and refuse any that leaves too few people to train on."""
    numbers = range(1, repeats + 1)
    return [fold for repeat in numbers for fold in folds_of_repeat(scheme, samples, repeat, seed)]


def folds_of_repeat(scheme: Scheme, samples: Samples, repeat: int, seed: int) -> list[Fold]:
    """Draw the folds of one repeat. They do not depend on how many repeats there are."""
    repeat_seed = derive_seed(seed, "folds", repeat)
    folds = _draw_repeat(scheme, samples, repeat, repeat_seed)
    if scheme.kind == "loo" and samples.classes:
        folds = _even_out_classes(folds, samples.labels, repeat_seed)
    return complete_folds(folds, samples)


def default_repeats(scheme: Scheme, samples: Samples) -> int:
    """How often a scheme is repeated, so that its score hardly depends on the seed.

    That dependence falls with the number of people, and with the balance of their classes.
    """
    if scheme.drawn:
        return scheme.drawn[-1].repeat
    if not scheme.is_random:
        return 1
    sizes = np.maximum(_groups_per_class(samples.labels, samples.groups, len(samples.classes)), 1)
    as_if_balanced = len(sizes) ** 2 / np.sum(1 / sizes)
    return min(math.ceil(PEOPLE_FOR_ONE_REPEAT / as_if_balanced), MOST_DEFAULT_REPEATS)


def complete_folds(folds: Sequence[Fold], samples: Samples) -> list[Fold]:
    """Refuse a fold with too few people to train on, and give each its unlabelled rows."""
    for fold in folds:
        _check_trainable(fold, samples)
    return [_with_unlabelled(fold, samples) for fold in folds]


def _draw_repeat(scheme: Scheme, samples: Samples, repeat: int, seed: int) -> list[Fold]:
    if scheme.drawn:
        drawn = (fold for fold in scheme.drawn if fold.repeat == repeat)
        return [replace(fold, train=samples.among_trainers(fold.train)) for fold in drawn]
    if scheme.kind == "split":
        return [_fixed_split(scheme, samples, repeat)]
    folds = [
        Fold(repeat, name, training_rows(test, samples), test, is_pooled=scheme.kind == "loo")
        for name, test in _test_sets(scheme, samples, seed).items()
    ]
    return [_with_validation(folds[0], scheme, samples, seed)] if scheme.validation_share else folds


def inner_folds(
    labels: np.ndarray,
    groups: np.ndarray,
    validation: np.ndarray | None,
    seed: int,
    most: int = INNER_FOLDS,
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Splits of one training fold, given that fold's labels and groups alone."""
    rows = np.arange(len(labels))
    if validation is not None:
        tests = [validation]
    else:
        count = max(min(most, *_groups_per_class(labels, groups)), 2)
        tests = list(stratified_tests(labels, groups, count, seed))
    splits = [(np.delete(rows, test), rows[test]) for test in tests]
    needed = 1 if is_continuous(labels) else len(np.unique(labels))
    usable = [
        (train, test)
        for train, test in splits
        if len(test) and len(set(labels[train].tolist())) >= needed
    ]
    if not usable:
        raise TooFewError("No inner split has every class to train on. More people are needed.")
    enough = np.searchsorted(np.cumsum([len(test) for _, test in usable]), ENOUGH_TO_TUNE_ON)
    return usable[: enough + 1]


def training_rows(test: np.ndarray, samples: Samples) -> np.ndarray:
    """List the rows that may train a model of `test`: neither those rows, nor their relatives."""
    if samples.may_part_families and samples.column is not None:
        rows = np.flatnonzero(~np.isin(samples.groups, samples.groups[test]))
    else:
        rows = np.delete(np.arange(len(samples.labels)), test)
    return samples.among_trainers(rows)


def _test_sets(scheme: Scheme, samples: Samples, seed: int) -> dict[str, np.ndarray]:
    labels, groups = samples.labels, samples.groups
    if scheme.kind == "by":
        column = _unsplit_column(scheme, samples)
        values = sorted(set(column.tolist()), key=natural_order)
        if len(values) < 2:
            raise DataError(f"--cv by:{scheme.column} needs several values; all are {values[0]}.")
        return {value: np.flatnonzero(column == value) for value in values}
    if scheme.kind == "loo":
        tests = [np.flatnonzero(groups == group) for group in np.unique(groups)]
    elif scheme.kind == "holdout":
        tests = [_held_out(samples, scheme.test_share, seed)]
    else:
        smallest = min(_groups_per_class(labels, groups))
        each = 1 if samples.classes else FEWEST_FOR_R
        count = scheme.folds or max(min(DEFAULT_FOLDS, smallest // each), 2)
        if count * each > smallest:
            where = " in each class" if samples.classes else ""
            remedy = "fewer folds, or --cv loo" if count > 2 else "--cv loo"
            raise DataError(
                f"{count} folds need {count * each} people or families{where}, but there are "
                f"{_class_sizes(samples)}. Use {remedy}."
            )
        tests = [test for test in stratified_tests(labels, groups, count, seed) if len(test)]
    return {str(number): test for number, test in enumerate(tests, 1)}


def _held_out(samples: Samples, share: float, seed: int) -> np.ndarray:
    names, group_of = np.unique(samples.groups, return_inverse=True)
    means = np.bincount(group_of, samples.labels) / np.bincount(group_of)
    strata = np.ceil(means - 0.5)
    if not samples.classes:
        strata = quantile_strata(means, int(len(means) * min(share, 1 - share)))
    try:
        _, held = train_test_split(names, test_size=share, stratify=strata, random_state=seed)
    except ValueError:
        raise DataError(
            f"--cv holdout:{share:g} cannot put each class on both sides, with "
            f"{_class_sizes(samples)}. Use a share nearer 0.5, or --cv loo."
        ) from None
    return np.flatnonzero(np.isin(samples.groups, held))


def _with_validation(fold: Fold, scheme: Scheme, samples: Samples, seed: int) -> Fold:
    training = replace(
        samples, labels=samples.labels[fold.train], groups=samples.groups[fold.train]
    )
    fewest = max(len(samples.classes), 2) / len(set(training.groups))
    share = max(scheme.validation_share / (1 - scheme.test_share), fewest)
    return replace(fold, validation=_held_out(training, share, seed))


def _with_unlabelled(fold: Fold, samples: Samples) -> Fold:
    if not samples.unlabelled_groups:
        return fold
    is_free = ~np.isin(samples.unlabelled_groups, samples.groups[fold.test])
    return replace(fold, unlabelled=tuple((len(samples.labels) + np.flatnonzero(is_free)).tolist()))


def _even_out_classes(folds: list[Fold], labels: np.ndarray, seed: int) -> list[Fold]:
    """Thin the training sets, so that their class counts do not reveal the held-out label."""
    counts = np.min(
        [np.bincount(labels[f.train], minlength=labels.max() + 1) for f in folds], axis=0
    )
    thinned = []
    for number, fold in enumerate(folds):
        spare = fold.train[surplus(labels[fold.train], counts, [seed, number])]
        train = np.setdiff1d(fold.train, spare)
        thinned.append(replace(fold, train=train, omitted=tuple(spare.tolist())))
    return thinned


def surplus(labels: np.ndarray, counts: np.ndarray, seed: int | list[int]) -> np.ndarray:
    """Random positions, without which no class has more than its count."""
    rows = np.random.default_rng(seed).permutation(len(labels))
    return np.concatenate([rows[labels[rows] == label][n:] for label, n in enumerate(counts)])


def _fixed_split(scheme: Scheme, samples: Samples, repeat: int) -> Fold:
    column = _unsplit_column(scheme, samples)
    roles = np.array([_ROLES.get(value.casefold(), "") for value in column])
    if "" in roles or "train" not in roles or "test" not in roles:
        raise DataError(
            f"--cv split:{scheme.column} needs the values train, test and optionally validation, "
            f"but the column holds {listing(np.unique(column))}."
        )
    test = np.flatnonzero(roles == "test")
    train = training_rows(test, samples)
    is_validation = roles[train] == "validation"
    validation = np.flatnonzero(is_validation) if is_validation.any() else None
    return Fold(repeat, "test", train, test, validation)


def _unsplit_column(scheme: Scheme, samples: Samples) -> np.ndarray:
    assert samples.column is not None
    first: dict[str, str] = {}
    whole = samples.people if samples.may_part_families else samples.groups
    for group, value in zip(np.asarray(whole).tolist(), samples.column.tolist(), strict=True):
        if first.setdefault(group, value) != value:
            raise DataError(
                f"{group} has to stay together, but has both {first[group]} and {value} in the "
                f"column {scheme.column}. Mend the column, or use --cv kfold."
            )
    return samples.column


def _check_trainable(fold: Fold, samples: Samples) -> None:
    labels, groups = samples.labels[fold.train], samples.groups[fold.train]
    sizes = _groups_per_class(labels, groups, len(samples.classes))
    if min(sizes) < 2:
        smallest = samples.classes[np.argmin(sizes)] if samples.classes else "people"
        left = class_count(min(sizes), smallest)
        is_tiny = min(_groups_per_class(samples.labels, samples.groups, len(samples.classes))) < 3
        remedy = "Use another --cv scheme."
        if samples.may_train is not None:
            remedy = "Let more people meet --train-where, or use another --cv scheme."
        if is_tiny:
            remedy = (
                "Every scheme needs 3 in each class. --classes leaves a class out, and a score "
                "needs --target-type continuous."
            )
        raise DataError(
            f"Fold {fold.name} leaves {left} to train on, and 2 people or families are the least. "
            f"The cohort has {_class_sizes(samples)}. {remedy}"
        )


def _groups_per_class(labels: np.ndarray, groups: np.ndarray, n_classes: int = 0) -> list[int]:
    if is_continuous(labels):
        return [len(set(groups.tolist()))]
    return [len(set(groups[labels == c].tolist())) for c in range(n_classes or labels.max() + 1)]


def _class_sizes(samples: Samples) -> str:
    sizes = _groups_per_class(samples.labels, samples.groups, len(samples.classes))
    pairs = zip(sizes, samples.classes or ["people or families"], strict=True)
    return " and ".join(class_count(n, name) for n, name in pairs)


def natural_order(text: str) -> list[int | str]:
    """A sort key under which "site 2" comes before "site 10"."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", text)]
