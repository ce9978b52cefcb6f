"""The folds of a scikit-learn splitter, as a scheme that intervals and tests can allow for."""

import warnings
from collections import Counter
from collections.abc import Sized
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bidsnet.errors import UsageError
from bidsnet.evaluation.splits import Fold, Samples, Scheme

MOST_SPLITS = 50_000


@dataclass(frozen=True, eq=False)
class Splitter:
    """A user's splitter or list of (train, test) positions, and any groups that go with it."""

    cv: Any
    groups: np.ndarray | None = None
    groups_name: str = "group"

    @property
    def name(self) -> str:
        """What the methods text calls it."""
        return type(self.cv).__name__ if hasattr(self.cv, "split") else "a given list"

    def draw(self, samples: Samples) -> Scheme:
        """Draw its splits, and refuse any that would leak.

        A new repeat starts wherever someone would be held out for a second time.
        """
        folds: list[Fold] = []
        repeat, number, was_held_out = 1, 0, np.zeros(len(samples.labels), bool)
        for first, second in self.splits(samples):
            train, test = self._check_split(np.asarray(first), np.asarray(second), samples)
            if was_held_out[test].any():
                repeat, number, was_held_out[:] = repeat + 1, 0, False
            number, was_held_out[test] = number + 1, True
            folds.append(Fold(repeat, str(number), train, test))
            if len(folds) > MOST_SPLITS:
                raise UsageError(f"cv gives over {MOST_SPLITS:,} splits. Use fewer.")
        if not folds:
            raise UsageError("cv gives no split. Give a splitter, or a number of folds.")
        kind = _nearest_kind(folds, samples)
        if kind == "kfold" and repeat == 1 and (names := self._groups_held_out(folds)):
            folds = [replace(fold, name=name) for fold, name in zip(folds, names, strict=True)]
            return Scheme("by", column=self.groups_name, splitter=self.name, drawn=folds)
        folds = [replace(fold, is_pooled=kind == "loo") for fold in folds]
        return Scheme(kind, splitter=self.name, drawn=folds)

    def _groups_held_out(self, folds: list[Fold]) -> list[str]:
        """Each fold's group, if each holds out one of the user's, as ``by:COLUMN`` does."""
        if self.groups is None:
            return []
        held_out = [set(self.groups[fold.test]) for fold in folds]
        if any(len(groups) > 1 for groups in held_out):
            return []
        names = [str(groups.pop()) for groups in held_out]
        return names if len(set(names)) == len(names) else []

    def splits(self, samples: Samples) -> Any:
        """Yield its (train, test) pairs, unchecked."""
        if not hasattr(self.cv, "split"):
            for split in self.cv:
                if not isinstance(split, Sized) or len(split) != 2:
                    raise UsageError(
                        "cv has to be a list of (train, test) pairs. Give one split as "
                        "[(train, test)], and each row's fold as PredefinedSplit(folds)."
                    )
                yield split
            return
        groups = samples.groups if self.groups is None else self.groups
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "The groups parameter is ignored")
                yield from self.cv.split(np.zeros((len(groups), 1)), samples.labels, groups)
        except ValueError as error:
            raise UsageError(f"{self.name} cannot split this cohort: {error}") from None

    def _check_split(
        self, train: np.ndarray, test: np.ndarray, samples: Samples
    ) -> tuple[np.ndarray, np.ndarray]:
        n_rows = len(samples.labels)
        for rows in (train, test):
            is_valid = rows.ndim == 1 and rows.dtype.kind in "iu" and len(rows)
            if not (is_valid and rows.min() >= 0 and rows.max() < n_rows):
                raise UsageError(
                    f"cv has to give positions from 0 to {n_rows - 1} on both sides of each split. "
                    "They count the rows of cohort.participants, which lacks those excluded."
                )
        if np.isin(test, train).any():
            raise UsageError("cv holds out rows that it also trains on. Give another splitter.")
        parted = np.intersect1d(samples.groups[train], samples.groups[test])
        if len(parted):
            raise UsageError(
                f"{self.name} puts {parted[0]} on both sides of a split. A person's sessions, "
                "relatives and copies of a scan have to stay together. Give cv a number of folds, "
                "or a splitter such as StratifiedGroupKFold, which is told these groups."
            )
        return np.unique(train), np.unique(test)


def takes_groups(cv: Any) -> bool:
    """Whether `cv` is a splitter that reads groups. Any that is not scikit-learn's may do so."""
    if isinstance(cv, str) or not hasattr(cv, "split"):
        return False
    if not type(cv).__module__.startswith("sklearn."):
        return True
    return bool(cv.get_metadata_routing().consumes("split", ["groups"]))


def give_groups(model: Any, labels: np.ndarray, groups: np.ndarray) -> None:
    """Draw the splits of a model whose own `cv` takes groups. Few can be given them in ``fit``."""
    if takes_groups(getattr(model, "cv", None)):
        samples = Samples(labels=labels, groups=groups, classes=())
        model.cv = list(Splitter(model.cv).splits(samples))


def _nearest_kind(folds: list[Fold], samples: Samples) -> str:
    sizes = Counter(fold.repeat for fold in folds)
    if max(sizes.values()) == 1:
        return "holdout"
    is_one_by_one = all(len(set(samples.groups[fold.test])) == 1 for fold in folds)
    return "loo" if is_one_by_one and len(sizes) == 1 else "kfold"
