"""The multi-layer perceptron, and all that the GCN shares with it: search and early stopping."""

import ctypes
import math
import time
from collections.abc import Generator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Annotated, Any, ClassVar, Self, TypeAlias, TypeVar

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt

from bidsnet.contracts import InnerSplit, TargetType
from bidsnet.models.base import (
    BaseModel,
    ClassWeight,
    Positive,
    Splits,
    class_weights,
    inner_splits,
)
from bidsnet.models.neural.problems import Device, Precision, Problem, Schedule, Trained
from bidsnet.statistics.scores import Scoring, classes_of, indicators

Value = TypeVar("Value")
OneOrMore: TypeAlias = Value | tuple[Value, ...]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Widths = Annotated[tuple[Annotated[int, Field(ge=1, le=16384)], ...], Field(min_length=1)]
Candidate = dict[str, Any]
Fitting = Generator[list[Problem], list[Trained], None]
"""Yields networks to train, and is sent them trained."""

# The features are scaled to this root mean square length, so that `l2` means one thing.
_LENGTH = 10.0
_SLOW_PRODUCTS = 1e11


@dataclass(eq=False, repr=False)
class Perceptron(BaseModel):
    """Multi-layer perceptron: the network of `gcn` without its graph."""

    methods_text = (
        "a multi-layer perceptron (hidden widths: {widths}; skip path: {skip}; L2: {l2}; Adam at "
        "{learning_rate}, stopped early within {max_epochs} epochs)"
    )
    version: ClassVar = 2
    regression: ClassVar = True
    square_matrices: ClassVar[tuple[float, float]] = (0, 0)
    searches: ClassVar[tuple[str, ...]] = ("l2", "dropout", "widths", "learning_rate")
    regularises: ClassVar[dict[str, str]] = {"l2": "high", "dropout": "high"}

    widths: OneOrMore[Widths] = (16,)
    skip: bool = True
    l2: OneOrMore[NonNegative] = (30.0, 3.0, 0.3)
    dropout: OneOrMore[Annotated[float, Field(ge=0, lt=1)]] = 0.0
    learning_rate: OneOrMore[Positive] = 0.01
    decay: Annotated[float, Field(gt=0, le=1)] = 0.9
    max_epochs: PositiveInt = 100
    patience: PositiveInt = 15
    refit: bool = True
    trials: NonNegativeInt = 0
    class_weight: ClassWeight = "balanced"
    precision: Precision = "float32"
    scoring: Scoring = "roc_auc"
    target_type: TargetType = "auto"
    device: Device = "auto"
    random_state: int = 0

    def fit(self, X: Any, y: Any, splits: Splits = None) -> Self:
        self.fit_together([(self, X, y, {"splits": splits})])
        return self

    @staticmethod
    def fit_together(fits: Sequence[tuple[Any, Any, Any, dict[str, Any]]]) -> None:
        """`model.fit(X, y, **extras)` of each, with their networks trained in batches."""
        from bidsnet.models.neural.training import train  # torch takes a second to import

        runs: list[Fitting] = [model._fitting(X, y, **extras) for model, X, y, extras in fits]
        asked = {run: next(run) for run in runs}
        while asked:
            trained = iter(train([problem for problems in asked.values() for problem in problems]))
            for run, problems in list(asked.items()):
                del asked[run]
                with suppress(StopIteration):
                    asked[run] = run.send([next(trained) for _ in problems])

    def embed(self, X: Any, **side: Any) -> np.ndarray:
        """The last hidden layer."""
        return self._apply(np.asarray(X, np.float64), **side)[1]

    def uses_gpu(self) -> bool:
        if self.device == "auto" and not _has_cuda_driver():  # which spares torch's import
            return False
        from bidsnet.models.neural.training import resolve_device

        return resolve_device(self.device) == "cuda"

    def is_slow(self, n_rows: int, n_columns: int) -> bool:
        """Whether a fit is worth a forecast before it, and a place in the cache after."""
        sizes = pairwise([n_columns, *self._options("widths")[0]])
        return 3 * self._most_epochs(1) * n_rows * sum(a * b for a, b in sizes) > _SLOW_PRODUCTS

    def longest_seconds(self, n_rows: int, n_columns: int, n_splits: int) -> float:
        """How long a fit takes if nothing stops early, from timing a few epochs."""
        X = np.random.default_rng(0).normal(size=(n_rows, n_columns))
        y, splits = np.arange(n_rows) % 2, [(np.arange(2, n_rows), np.arange(2))]
        first = self._candidates()[0]
        short = replace(self, **first, refit=False, patience=99, target_type="classes")
        seconds = []
        for count in (2, 2, 12):
            started = time.perf_counter()
            Perceptron.fit(replace(short, max_epochs=count), X, y, splits)
            seconds.append(time.perf_counter() - started)
        return max(seconds[2] - seconds[1], 0.0) / 10 * self._most_epochs(n_splits)

    def _most_epochs(self, n_splits: int) -> int:
        searched = len(self._candidates())
        return self.max_epochs * (searched * n_splits + 1 if self.refit else searched)

    def _fitting(self, X: Any, y: Any, splits: Splits = None) -> Fitting:
        X, labels = self._encoded(X, y)
        yield from self._searching(X, labels, np.arange(len(X)), inner_splits(splits, labels))

    def _searching(
        self, X: np.ndarray, labels: np.ndarray, labelled: np.ndarray, splits: list[InnerSplit]
    ) -> Fitting:
        """Stop each candidate early on each split; with `refit`, train the best on all labels."""
        self.mean_, self.scale_ = _standardisation(X)
        self.target_scale_ = 0.0, 1.0
        if self.regresses:
            self.target_scale_ = labels[labelled].mean(), labels[labelled].std() or 1.0
        candidates = self._candidates()
        splits = splits if self.refit else [InnerSplit(*splits[0])]
        shared: dict[Any, Any] = {}
        trained = yield [
            self._problem(c, s.design.values if s.design else X, labels, s, shared)
            for c in candidates
            for s in splits
        ]
        by_split = [trained[i :: len(splits)] for i in range(len(splits))]
        decisions = [
            self._unscaled(np.array([network.outputs[split.test] for network in networks]))
            for split, networks in zip(splits, by_split, strict=True)
        ]
        best = self._best(decisions, [labels[split.test] for split in splits], self.scoring)
        self.candidate_, final = candidates[best], by_split[0][best]
        self.history_, epochs = final.history, final.epoch
        if self.refit:
            epochs = max(1, round(float(np.mean([row[best].epoch for row in by_split]))))
            everyone = InnerSplit(labelled, labelled[:0])
            problem = self._problem(self.candidate_, X, labels, everyone, shared)
            (final,) = yield [replace(problem, epochs=epochs)]
        self._finish(X, final, shared)
        tuned = [name for name in self.searches if len(self._options(name)) > 1]
        self.best_params_ = {name: self.candidate_[name] for name in tuned} | {"epochs": epochs}
        self.notes_ = []
        if not self.regresses and not np.ptp(classes_of(final.outputs[labelled])):
            self.notes_.append("did not converge: it gives every training subject the same class")

    def _finish(self, X: np.ndarray, final: Trained, shared: dict[Any, Any]) -> None:
        self.parameters_ = final.parameters

    def _options(self, name: str) -> list[Any]:
        """The values to try, the most regularised first."""
        value = getattr(self, name)
        is_several = isinstance(value, tuple | list) and (name != "widths" or np.ndim(value[0]))
        values = list(value) if is_several else [value]
        end = self.regularises.get(name)
        return sorted(values, reverse=end == "high") if end else values

    def _candidates(self) -> list[Candidate]:
        """Every combination of the listed values, or `trials` of them at random."""
        options = [self._options(name) for name in self.searches]
        shape = [len(values) for values in options]
        picks = np.arange(math.prod(shape))
        if 0 < self.trials < len(picks):
            generator = np.random.default_rng(self.random_state)
            picks = np.sort(generator.choice(len(picks), self.trials, replace=False))
        return [
            {name: values[i] for name, values, i in zip(self.searches, options, at, strict=True)}
            for at in zip(*np.unravel_index(picks, shape), strict=True)
        ]

    def _problem(
        self,
        candidate: Candidate,
        X: np.ndarray,
        labels: np.ndarray,
        split: InnerSplit,
        shared: dict[Any, Any],
    ) -> Problem:
        """`shared` keeps what the problems of one fit have in common."""
        if id(X) not in shared:
            mean, scale = _standardisation(X)
            shared[id(X)] = (X - mean) / scale
        weights, targets = np.zeros((len(X), 2)), np.zeros((len(X), self.n_outputs_))
        for column, rows in enumerate(split):
            if self.regresses:
                centre, spread = self.target_scale_
                weights[rows, column], targets[rows, 0] = 1, (labels[rows] - centre) / spread
            elif len(rows):
                weights[rows, column] = class_weights(labels[rows], self.class_weight)[labels[rows]]
                targets[rows] = indicators(labels[rows], self.n_outputs_)
        schedule = Schedule(
            widths=tuple(candidate["widths"]),
            order=candidate.get("order", 1),
            skip=self.skip,
            is_regression=self.regresses,
            dropout=candidate["dropout"],
            learning_rate=candidate["learning_rate"],
            decay=self.decay,
            patience=self.patience,
            precision=self.precision,
            device=self.device,
        )
        l2, epochs, seed = candidate["l2"], self.max_epochs, self.random_state
        return Problem(schedule, shared[id(X)], l2, targets, weights, epochs, seed)

    def _decide(self, X: np.ndarray, **side: Any) -> np.ndarray:
        return self._apply(X, **side)[0]

    def _apply(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._forward(X, None)

    def _forward(
        self, X: np.ndarray, operator: Any, dtype: type = np.float64
    ) -> tuple[np.ndarray, np.ndarray]:
        from bidsnet.models.neural.layers import apply_network

        features, order = (
            ((X - self.mean_) / self.scale_).astype(dtype),
            self.candidate_.get("order", 1),
        )
        outputs, hidden = apply_network(self.parameters_, features, operator, order)
        return self._unscaled(outputs), hidden

    def _unscaled(self, outputs: np.ndarray) -> np.ndarray:
        return self.target_scale_[0] + self.target_scale_[1] * outputs


def _has_cuda_driver() -> bool:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


def _standardisation(X: np.ndarray) -> tuple[np.ndarray, float]:
    """One scale for all columns, so that principal components keep their ranks."""
    return X.mean(axis=0), float(np.sqrt(X.var(axis=0).sum()) / _LENGTH) or 1.0
