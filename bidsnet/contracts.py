"""What each kind of step promises.

Builders and features subclass the classes here. Transforms and models are scikit-learn
estimators, which may declare more with these optional attributes:

uses_labels = False     The transform ignores `y`, so it need not be refitted in each inner split.
regression = True       The step takes a continuous target as well as classes. If it has the
                        parameter `target_type`, that is set to "classes" or "continuous".
searches = ("C",)       The model tries lists of these parameters itself. Its `fit` takes `splits`,
                        a list of `InnerSplit`, and it sets `best_score_` and `best_params_`.
transductive = True     The model is fitted on every row, with hidden labels as -1 (or NaN for a
                        continuous target). It sets `transduction_`, and is scored by
                        `label_distributions_` if it has that. It may also be a parameter.
semi_supervised = True  Under `--unlabelled`, subjects without a label reach `fit` in that way.
takes_views = True      Its `fit` takes `blocks`: for each column, the view and feature type.
linear = True           Its decisions are `X @ coef_.T` plus a constant. scikit-learn's linear
                        models count as that without saying so.
square_matrices         For the estimate of memory: (4, n) if it holds four matrices of rows × rows,
                        of at most n rows.
notes_                  After `fit`: sentences for the results to count over the folds.

Any step may set `version`, to be raised when its results change, and `regularises`, which maps
a parameter to "high" or "low": the end that wins a tie in tuning. `methods_text` is its phrase for
the methods paragraph, with `{parameter}` fields, and `bibtex` holds the entries that it cites.
A parameter's type annotation is checked before any work. `random_state` and `device` are set
from the run's options.
"""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, Self, runtime_checkable

import numpy as np

from bidsnet.networks import Network, Signals

NetworkKind = Literal["matrix", "hypergraph"]
TargetType = Literal["auto", "classes", "continuous"]
MOST_CLASSES = 10
"""A numeric target with more distinct values is continuous."""


class Step:
    """Takes its parameters in `__init__` and only stores them, as a dataclass does."""

    version: ClassVar[int] = 1

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}


class Builder(Step, ABC):
    """Turns one scan's signals into a network."""

    gives: ClassVar[NetworkKind] = "matrix"
    needs: ClassVar[Literal["series", "correlation"]] = "series"
    label: ClassVar[str | None] = None
    """The `stat-` label of its files, where that is not the step's name."""

    @property
    def draws(self) -> int:
        """How many whole evaluations to average, each with another `random_state`."""
        return 1

    def check(self, n_regions: int) -> None:
        """Raise a `BidsnetError` if the parameters do not fit an atlas of this size."""

    @abstractmethod
    def build(self, signals: Signals) -> Network: ...


@dataclass(frozen=True)
class Columns:
    """What each feature is."""

    names: Sequence[str]
    regions: np.ndarray
    """Columns × k: the positions of the regions that each column involves."""
    types: np.ndarray | None = None
    """An integer per column, where the step gives several types of feature."""


class Features(Step, ABC):
    """Turns networks into rows of numbers, with NaN wherever a region is missing."""

    takes: ClassVar[NetworkKind] = "matrix"
    stateless: ClassVar[bool] = True
    """A stateless step runs once per scan. Any other is fitted on each training fold."""
    occluded_value: ClassVar[float | None] = None
    """What occlusion writes into a column; None for its training mean."""

    def fit(self, networks: Sequence[Any]) -> Self:
        return self

    @abstractmethod
    def transform(self, networks: Sequence[Any]) -> np.ndarray: ...

    @abstractmethod
    def columns(self, regions: Sequence[str]) -> Columns: ...


@runtime_checkable
class Transform(Protocol):
    """The least that a transform has. It gets finite rows × features."""

    def get_params(self, deep: bool = True) -> dict[str, Any]: ...
    def fit(self, X: np.ndarray, y: Any = None) -> Self: ...
    def transform(self, X: np.ndarray) -> np.ndarray: ...


@runtime_checkable
class Model(Protocol):
    """The least that a model has. `y` holds class numbers from 0, or floats."""

    def get_params(self, deep: bool = True) -> dict[str, Any]: ...
    def fit(self, X: np.ndarray, y: np.ndarray) -> Self: ...
    def predict(self, X: np.ndarray) -> np.ndarray: ...


class Design(NamedTuple):
    """Rows of features, and the block (view and feature type) of each column."""

    values: np.ndarray
    blocks: np.ndarray


@dataclass(frozen=True, eq=False)
class InnerSplit:
    """Rows to fit on and rows to score, within a training fold. Unpacks as `train, test`."""

    train: np.ndarray
    test: np.ndarray
    refit: Callable[[np.ndarray], Design] | None = None

    def __iter__(self) -> Iterator[np.ndarray]:
        return iter((self.train, self.test))

    @cached_property
    def design(self) -> Design | None:
        """All rows again, with the steps that use labels fitted on `train` alone.

        None where no earlier step uses labels, so that the model's own `X` serves.
        """
        return self.refit(self.train) if self.refit else None
