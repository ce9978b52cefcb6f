"""The multi-layer perceptron, and all that the GCN shares with it: search and early stopping."""

import ctypes
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise, product
from typing import Annotated, Any, ClassVar, Self, TypeAlias, TypeVar

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt

from bidsnet import InnerSplit
from bidsnet.models.base import (
    BaseModel,
    ClassWeight,
    Positive,
    Splits,
    class_weights,
    inner_splits,
)
from bidsnet.models.neural.problems import Device, Precision, Problem, Schedule, Trained
from bidsnet.statistics.candidates import list_candidates, most_regularised_first
from bidsnet.statistics.scores import Scoring, classes_of, indicators
from bidsnet.statistics.search import Search
from bidsnet.statistics.target_types import TargetType

Value = TypeVar("Value")
OneOrMore: TypeAlias = Value | tuple[Value, ...]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Widths = Annotated[tuple[Annotated[int, Field(ge=1, le=16384)], ...], Field(min_length=1)]
Candidate = dict[str, Any]
# The features are scaled to this root mean square length, so that `l2` means one thing.
_LENGTH = 10.0
_SLOW_PRODUCTS = 1e11


@dataclass(eq=False)
class Training:
    """What one fit works on, from its first networks to its last."""

    X: np.ndarray
    labels: np.ndarray
    labelled: np.ndarray
    """The positions of the rows that have a label."""
    splits: list[InnerSplit]
    shared: dict[Any, Any] = field(default_factory=dict)
    """What its networks have in common, such as a graph, so that it is made once."""


@dataclass(eq=False, repr=False)
class Perceptron(BaseModel):
    """Multi-layer perceptron: the network of `gcn` without its graph.

    Parameters
    ----------
    widths : sequence of int
        The size of each hidden layer.
    skip : bool
        Whether a linear path leads from the input straight to the output.
    l2 : float or sequence of float
        The penalty on the squared weights.
    dropout : float or sequence of float
        The share of hidden units that each training step leaves out.
    learning_rate : float or sequence of float
        Adam's step size.
    decay : float
        The factor by which that falls every 1,000 epochs.
    max_epochs : int
        The longest training.
    patience : int
        Training stops after this many epochs without a lower validation loss.
    refit : bool
        Whether to stop early on every inner split, and then train that long on all labels. Without
        it, the best epoch on the first split is kept.
    trials : int
        How many combinations of the listed values to try, at random. With 0, all are tried.
    class_weight : {"balanced", "none"}
        With "balanced", each class counts as much as any other, whatever its size.
    precision : {"float32", "bfloat16"}
        The number type in training. bfloat16 is quicker on a CPU that has it.
    scoring : {"roc_auc", "accuracy"}
        What tuning maximises for classes. In an analysis it follows `tune_by` unless it is set.
    target_type : {"auto", "classes", "continuous"}
        With "auto", numbers are continuous if they have fractions or over 10 values.
    device : {"auto", "cpu", "cuda"}
        Where it is trained.
    random_state : int
        The seed.
    """

    methods_text = (
        "a multi-layer perceptron (hidden widths: {widths}; skip path: {skip}; L2: {l2}; Adam at "
        "{learning_rate}, stopped early within {max_epochs} epochs)"
    )
    version: ClassVar = 2
    regression: ClassVar = True
    square_matrices: ClassVar[tuple[float, float]] = (0, 0)
    searches: ClassVar[tuple[str, ...]] = ("l2", "dropout", "widths", "learning_rate")
    sequences: ClassVar = ("widths",)
    library_megabytes: ClassVar = 300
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
        """Fit on rows × features. `splits` are the (train, test) positions to stop early on."""
        self.fit_together([(self, X, y, {"splits": splits})])
        return self

    @staticmethod
    def fit_together(fits: Sequence[tuple[Any, Any, Any, dict[str, Any]]]) -> None:
        """Do `model.fit(X, y, **extras)` for each, with all their networks trained in batches."""
        jobs = [(model, model._start(X, y, **extras)) for model, X, y, extras in fits]
        trials = _train_groups([model._trial_problems(training) for model, training in jobs])
        winners = [m._choose(t, networks) for (m, t), networks in zip(jobs, trials, strict=True)]
        refits = _train_groups([model._refit_problems(training) for model, training in jobs])
        for (model, training), winner, refit in zip(jobs, winners, refits, strict=True):
            model._finish(training, refit[0] if refit else winner)

    def embed(self, X: Any, **side: Any) -> np.ndarray:
        """Return rows × the units of the last hidden layer."""
        _, hidden = self._apply(np.asarray(X, np.float64), **side)
        return hidden

    def training_history(self) -> np.ndarray:
        """Return the chosen candidate's losses and accuracies on its first split, by epoch."""
        return self.history_.reshape(-1, 4)

    def trains_on_gpu(self) -> bool:
        """Say whether it will use a GPU."""
        if self.device == "auto" and not _has_cuda_driver():  # which spares torch's import
            return False
        from bidsnet.models.neural.training import resolve_device

        return resolve_device(self.device) == "cuda"

    def is_slow(self, n_rows: int, n_columns: int) -> bool:
        """Say whether a fit is worth a forecast before it, and a place in the cache after."""
        sizes = pairwise([n_columns, *self._options("widths")[0]])
        return 3 * self._most_epochs(1) * n_rows * sum(a * b for a, b in sizes) > _SLOW_PRODUCTS

    def longest_seconds(self, n_rows: int, n_columns: int, n_splits: int) -> float:
        """Estimate how long a fit takes if nothing stops early, by timing a few epochs."""
        X = np.random.default_rng(0).normal(size=(n_rows, n_columns))
        y, splits = np.arange(n_rows) % 2, [(np.arange(2, n_rows), np.arange(2))]
        first = self._candidates()[0]
        short = replace(self, **first, refit=False, patience=99, target_type="classes")
        seconds = {}
        for epochs in (2, 2, 12):  # the first fit only warms up
            started = time.perf_counter()
            Perceptron.fit(replace(short, max_epochs=epochs), X, y, splits)
            seconds[epochs] = time.perf_counter() - started
        return max(seconds[12] - seconds[2], 0.0) / 10 * self._most_epochs(n_splits)

    def _most_epochs(self, n_splits: int) -> int:
        searched = len(self._candidates())
        return self.max_epochs * (searched * n_splits + 1 if self.refit else searched)

    def _start(self, X: Any, y: Any, splits: Splits = None) -> Training:
        X, labels = self._check_data(X, y)
        return Training(X, labels, np.arange(len(X)), inner_splits(splits, labels))

    def _trial_problems(self, training: Training) -> list[Problem]:
        """Learn the scales, and list a network for each candidate and split."""
        self.mean_, self.scale_ = _standardisation(training.X)
        self.target_scale_ = 0.0, 1.0
        if self.regresses:
            targets = training.labels[training.labelled]
            self.target_scale_ = targets.mean(), targets.std() or 1.0
        if not self.refit:
            training.splits = [InnerSplit(*training.splits[0])]
        problems = []
        for candidate, split in product(self._candidates(), training.splits):
            X = split.design.values if split.design else training.X
            problems.append(self._problem(candidate, X, training, split))
        return problems

    def _choose(self, training: Training, trials: list[Trained]) -> Trained:
        """Pick a candidate and a number of epochs. Return its network of the first split."""
        splits = training.splits
        by_split = [trials[i :: len(splits)] for i in range(len(splits))]
        decisions = [
            self._unscale(np.array([network.outputs[split.test] for network in networks]))
            for split, networks in zip(splits, by_split, strict=True)
        ]
        search = Search.of(self.scoring, [training.labels[s.test] for s in splits], decisions)
        best = self._pick(search)
        self.inner_scores_, self.best_score_ = search.scores, search.scores[best]
        self.candidate_, winner = self._candidates()[best], by_split[0][best]
        self.history_, epochs = winner.history, winner.epoch
        if self.refit:
            epochs = max(1, round(float(np.mean([row[best].epoch for row in by_split]))))
        tuned = [name for name in self.searches if len(self._options(name)) > 1]
        self.best_params_ = {name: self.candidate_[name] for name in tuned} | {"epochs": epochs}
        return winner

    def _pick(self, search: Search) -> int:
        return int(search.best)

    def _refit_problems(self, training: Training) -> list[Problem]:
        """List the network that trains on all labels, if there is to be one."""
        if not self.refit:
            return []
        everyone = InnerSplit(training.labelled, training.labelled[:0])
        problem = self._problem(self.candidate_, training.X, training, everyone)
        return [replace(problem, epochs=self.best_params_["epochs"])]

    def _finish(self, training: Training, final: Trained) -> None:
        self.parameters_ = final.parameters
        self.notes_ = []
        if not self.regresses and not np.ptp(classes_of(final.outputs[training.labelled])):
            self.notes_.append("did not converge: it gives every training subject the same class")

    def _options(self, name: str) -> list[Any]:
        """List one parameter's values to try, the most regularised first."""
        value = getattr(self, name)
        is_several = isinstance(value, tuple | list)
        if name in self.sequences:
            is_several = np.ndim(value[0]) > 0
        return most_regularised_first(value if is_several else [value], self.regularises.get(name))

    def _candidates(self) -> list[Candidate]:
        options = {name: self._options(name) for name in self.searches}
        return list_candidates(options, self.trials, self.random_state)

    def _problem(
        self, candidate: Candidate, X: np.ndarray, training: Training, split: InnerSplit
    ) -> Problem:
        labels, shared = training.labels, training.shared
        if id(X) not in shared:
            mean, scale = _standardisation(X)
            shared[id(X)] = (X - mean) / scale
        weights, targets = np.zeros((len(X), 2)), np.zeros((len(X), self.n_outputs_))
        for column, rows in enumerate((split.train, split.test)):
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
        decisions, _ = self._apply(X, **side)
        return decisions

    def _apply(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._forward(X, None)

    def _forward(
        self, X: np.ndarray, operator: Any, dtype: type = np.float64
    ) -> tuple[np.ndarray, np.ndarray]:
        from bidsnet.models.neural.layers import apply_network

        features = ((X - self.mean_) / self.scale_).astype(dtype)
        order = self.candidate_.get("order", 1)
        outputs, hidden = apply_network(self.parameters_, features, operator, order)
        return self._unscale(outputs), hidden

    def _unscale(self, outputs: np.ndarray) -> np.ndarray:
        centre, spread = self.target_scale_
        return centre + spread * outputs


def _train_groups(groups: Sequence[Sequence[Problem]]) -> list[list[Trained]]:
    """Train all groups' networks at once, and return them in the same groups."""
    from bidsnet.models.neural import training  # torch takes a second to import

    problems = [problem for group in groups for problem in group]
    networks = iter(training.train(problems) if problems else ())
    return [[next(networks) for _ in group] for group in groups]


def _has_cuda_driver() -> bool:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


def _standardisation(X: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the means, and one scale for all columns, so that components keep their ranks."""
    return X.mean(axis=0), float(np.sqrt(X.var(axis=0).sum()) / _LENGTH) or 1.0
