"""The fitted path from a pipeline's inputs to the features that its model sees."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin, clone

from bidsnet.contracts import Design
from bidsnet.errors import DataError
from bidsnet.networks import Network
from bidsnet.pipelines.pipeline import Pipeline, View
from bidsnet.pipelines.registry import StepInfo
from bidsnet.statistics.scores import mean_of_defined
from bidsnet.transforms.adjustment import ComBat, ConfoundRegression, Encoding


@dataclass(frozen=True, eq=False)
class Input:
    """What a view starts from, for every row of the analysis."""

    types: np.ndarray
    values: Any = None
    """Rows × columns, from stateless features. Indexing may read them from disk."""
    networks: Any = ()
    """For features that are fitted in the fold: each session's network, by its number."""
    starts: Any = ()
    """The number of each row's first session, and the count of all."""

    def sessions(self, rows: np.ndarray) -> "_Sessions":
        numbers = [n for row in rows for n in range(self.starts[row], self.starts[row + 1])]
        return _Sessions(self.networks, numbers)


@dataclass(frozen=True, eq=False)
class _Sessions(Sequence[Network]):
    """Networks that are fetched one by one, since together they may not fit in memory."""

    networks: Any
    numbers: list[int]

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, position: Any) -> Any:
        if isinstance(position, slice):
            return [self.networks[number] for number in self.numbers[position]]
        return self.networks[self.numbers[position]]


@dataclass(frozen=True, eq=False)
class Inputs:
    """It holds no labels."""

    views: Mapping[str, Input]
    """By `Pipeline.view_key`."""
    table: pd.DataFrame
    """The columns that the pipelines read."""


class Stage:
    """A fitted step, with its output for the rows that it may see.

    The first `len(labels)` of those rows are the training rows. Only a transductive or
    semi-supervised pipeline sees more, and then only its label-free steps are fitted on them.
    A saved model keeps no attribute that starts with an underscore.
    """

    _output: Design
    parents: Sequence["Stage"] = ()
    depends_on_labels = False
    name = ""
    step: Any = None

    @property
    def output(self) -> Design:
        return self._output

    def apply(self, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        """The output for other rows."""
        return self.given({source: source.read(inputs, rows) for source in self.sources})

    def given(self, features: Mapping["Source", np.ndarray]) -> np.ndarray:
        """The output, had each source given these features."""
        raise NotImplementedError

    def pulled_back(self, weights: Any) -> dict["Source", Any] | None:
        """For each source, what gives `output @ weights` up to a constant; None if not linear."""
        raise NotImplementedError

    def refitted(self, train: np.ndarray) -> Design:
        """`output`, had the steps that use labels been fitted on `train` alone."""
        return self.output

    def lineage(self) -> list["Stage"]:
        return [*(stage for parent in self.parents for stage in parent.lineage()), self]

    @property
    def sources(self) -> list["Source"]:
        return [stage for stage in self.lineage() if isinstance(stage, Source)]


class Source(Stage):
    """A view's features: missing values filled by the visible rows' mean, then adjusted."""

    adjustments: Sequence[ComBat | ConfoundRegression] = ()

    def __init__(
        self, pipeline: Pipeline, view: View, inputs: Inputs, rows: np.ndarray, seed: int
    ) -> None:
        self.name, self._key = view.features.name, pipeline.view_key(view)
        source = inputs.views[self._key]
        if source.values is None:
            self.step = pipeline.make(view.features, seed).fit(source.sessions(rows))
        values = self._features(source, rows)
        self.means = values.mean(axis=0, dtype=np.float64)
        gaps = np.flatnonzero(np.isnan(self.means))
        if len(gaps):
            self.means[gaps] = np.nan_to_num(mean_of_defined(values[:, gaps]))
            np.copyto(values, self.means, where=np.isnan(values))
        self.adjustments = []
        wanted: Any = (ComBat, pipeline.harmonize), (ConfoundRegression, pipeline.confounds)
        for adjustment, columns in wanted:
            if columns:
                self.adjustments.append(adjustment(columns, values, inputs.table.iloc[rows]))
                values[:] = self.adjustments[-1].adjusted(values, inputs.table.iloc[rows])
        self._output = Design(values, source.types)

    def bind(self, key: str) -> None:
        """Name the view of the inputs that a loaded model reads."""
        self._key = key

    def read(self, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        values = self._features(inputs.views[self._key], rows)
        np.copyto(values, self.means, where=np.isnan(values))
        for adjustment in self.adjustments:
            values[:] = adjustment.adjusted(values, inputs.table.iloc[rows])
        return values

    def given(self, features: Mapping["Source", np.ndarray]) -> np.ndarray:
        return features[self]

    def pulled_back(self, weights: Any) -> dict["Source", Any] | None:
        return {self: weights}

    def _features(self, source: Input, rows: np.ndarray) -> np.ndarray:
        if source.values is not None:
            return source.values[rows]
        values = np.asarray(self.step.transform(source.sessions(rows)))
        values = values if values.dtype.kind == "f" else values.astype(float)
        if len(values) == len(rows):
            return values
        ends = np.cumsum(np.diff(source.starts)[rows])[:-1]
        return np.array([mean_of_defined(own) for own in np.split(values, ends)])


class Covariates(Source):
    """Table columns in place of a view."""

    def __init__(self, columns: Sequence[str], inputs: Inputs, rows: np.ndarray) -> None:
        self.name, self.encoding = "covariates", Encoding(columns, inputs.table.iloc[rows])
        values = self.read(inputs, rows)
        self._output = Design(values, np.zeros(values.shape[1], int))

    def read(self, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        return self.encoding.centred(inputs.table.iloc[rows])


class Transformed(Stage):
    def __init__(self, info: StepInfo, step: Any, parent: Stage, labels: np.ndarray) -> None:
        self.name, self.parents, self._labels = info.name, [parent], labels
        self._uses_labels = uses_labels(info)
        self.depends_on_labels = self._uses_labels or parent.depends_on_labels
        self.step, self._unfitted = step, clone(step)
        self._output = self._fit(self.step, parent.output, np.arange(len(labels)))

    def given(self, features: Mapping[Source, np.ndarray]) -> np.ndarray:
        return np.asarray(self.step.transform(self.parents[0].given(features)))

    def pulled_back(self, weights: Any) -> dict[Source, Any] | None:
        matrix = getattr(self.step, "linear_map", None)
        if hasattr(self.step, "get_support"):
            is_kept = self.step.get_support()
            matrix = sparse.eye_array(len(is_kept), format="csc")[:, is_kept]
        return None if matrix is None else self.parents[0].pulled_back(matrix @ weights)

    def refitted(self, train: np.ndarray) -> Design:
        if not self.depends_on_labels:
            return self.output
        return self._fit(clone(self._unfitted), self.parents[0].refitted(train), train)

    def _fit(self, step: Any, given: Design, train: np.ndarray) -> Design:
        if self._uses_labels:
            step.fit(given.values[train], self._labels[train])
        else:
            step.fit(given.values)
        values = np.asarray(step.transform(given.values))
        if not values.shape[1]:
            raise DataError(f"{self.name} left no features. Check its parameters and the data.")
        if hasattr(step, "get_support"):
            return Design(values, given.blocks[step.get_support()])
        if isinstance(step, OneToOneFeatureMixin):
            return Design(values, given.blocks)
        return Design(values, np.zeros(values.shape[1], int))


class Joined(Stage):
    """Several views side by side."""

    def __init__(self, parents: Sequence[Stage]) -> None:
        self.parents = parents
        self.depends_on_labels = any(parent.depends_on_labels for parent in parents)
        self._output = self._join([parent.output for parent in parents])

    def given(self, features: Mapping[Source, np.ndarray]) -> np.ndarray:
        return np.hstack([parent.given(features) for parent in self.parents])

    def pulled_back(self, weights: Any) -> dict[Source, Any] | None:
        found: dict[Source, Any] = {}
        start = 0
        for parent in self.parents:
            end = start + len(parent.output.blocks)
            if (own := parent.pulled_back(weights[start:end])) is None:
                return None
            found, start = found | own, end
        return found

    def refitted(self, train: np.ndarray) -> Design:
        return self._join([parent.refitted(train) for parent in self.parents])

    @staticmethod
    def _join(designs: list[Design]) -> Design:
        firsts = np.cumsum([0, *(design.blocks.max() + 1 for design in designs[:-1])])
        blocks = [design.blocks + first for design, first in zip(designs, firsts, strict=True)]
        return Design(np.hstack([design.values for design in designs]), np.concatenate(blocks))


def uses_labels(step: StepInfo) -> bool:
    """A transform that does not say otherwise may use labels."""
    return step.kind == "transform" and step.declares("uses_labels", True)


LabelFree = dict[tuple[int, int], tuple[Any, Stage]]
"""The latest label-free stage at each view and depth, with what identifies it."""


def fit_stages(
    pipeline: Pipeline,
    inputs: Inputs,
    visible: np.ndarray,
    labels: np.ndarray,
    seed: int,
    kept: LabelFree,
) -> Stage:
    """Fit all that comes before the model. `labels` are those of the first `visible` rows."""

    def reused(place: tuple[int, int], key: Any, fit: Callable[[], Stage]) -> Stage:
        if place in kept and kept[place][0] == key:
            return kept[place][1]
        stage = fit()
        if not stage.depends_on_labels:
            kept[place] = key, stage
        return stage

    def through(transforms: Sequence[StepInfo], stage: Stage, number: int) -> Stage:
        for depth, info in enumerate(transforms, 1):
            fit = partial(Transformed, info, pipeline.make(info, seed), stage, labels)
            stage = reused((number, depth), (stage, pipeline.key(info)), fit)
        return stage

    views = []
    for number, view in enumerate(pipeline.views):
        key = pipeline.view_key(view), pipeline.harmonize, pipeline.confounds, visible.tobytes()
        source = reused((number, 0), key, partial(Source, pipeline, view, inputs, visible, seed))
        views.append(through(view.transforms, source, number))
    views = views or [Covariates(pipeline.covariates, inputs, visible)]
    joined = views[0] if len(views) == 1 else reused((-1, 0), views, partial(Joined, views))
    return through(pipeline.transforms, joined, -1)
