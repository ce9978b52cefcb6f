"""The fitted path from a pipeline's inputs to the features that its model sees."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin, clone

from bidsnet.contracts import Design
from bidsnet.contracts.capabilities import LinearTransform
from bidsnet.errors import DataError
from bidsnet.evaluation.predictors import Standardisation
from bidsnet.networks import Network
from bidsnet.pipelines.pipeline import Pipeline, View
from bidsnet.pipelines.step_info import StepInfo
from bidsnet.statistics.scores import mean_of_defined
from bidsnet.transforms.adjustment import ConfoundRegression, Encoding, Harmonization


@dataclass(frozen=True, eq=False)
class ViewInput:
    """What a view starts from, for every row of the analysis."""

    types: np.ndarray
    values: Any = None
    """Rows × columns, from stateless features. Indexing may read them from disk."""
    networks: Any = ()
    """For features that are fitted in the fold: each session's network, by its number."""
    starts: Any = ()
    """The number of each row's first session, and the count of all."""

    def sessions(self, rows: np.ndarray) -> "_Sessions":
        """The networks of all sessions of some rows."""
        numbers = [n for row in rows for n in range(self.starts[row], self.starts[row + 1])]
        return _Sessions(self.networks, numbers)

    def features(self, step: Any, rows: np.ndarray) -> np.ndarray:
        """Some rows' features: those that it holds, or a fitted step's mean over sessions."""
        if self.values is not None:
            return self.values[rows]
        values = np.asarray(step.transform(self.sessions(rows)))
        values = values if values.dtype.kind == "f" else values.astype(float)
        if len(values) == len(rows):
            return values
        ends = np.cumsum(np.diff(self.starts)[rows])[:-1]
        return np.array([mean_of_defined(sessions) for sessions in np.split(values, ends)])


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
    """The features and table columns that a fold reads, for every row. It holds no labels."""

    views: Mapping[str, ViewInput]
    """By `Pipeline.view_key`."""
    table: pd.DataFrame
    """The columns that the pipelines read."""

    def beside_features(self, pipeline: Pipeline, rows: np.ndarray) -> dict[str, Any]:
        """The keywords that a pipeline's model takes beside the features of these rows."""
        columns = list(pipeline.phenotypes)
        return {"phenotypes": self.table.iloc[rows][columns]} if columns else {}


class Stage:
    """A fitted step, with its output for the rows that it may see.

    The first `len(labels)` of those rows are the training rows. Only a transductive or
    semi-supervised pipeline sees more, and then only its label-free steps are fitted on them.
    """

    saves_private = False
    _output: Design
    parents: Sequence["Stage"] = ()
    depends_on_labels = False
    name = ""
    step: Any = None

    @property
    def output(self) -> Design:
        """Its features for the rows that it was fitted on."""
        return self._output

    def apply(self, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        """Return its features for any rows."""
        return self.output_for({source: source.read(inputs, rows) for source in self.sources})

    def with_output_of(self, inputs: Inputs, rows: np.ndarray) -> "Stage":
        """Return a copy that is fitted as this one is, but whose `output` is that of other rows."""
        stage = copy.copy(self)
        stage._output = Design(self.apply(inputs, rows), self.output.blocks)
        return stage

    def output_for(self, features: Mapping["Source", np.ndarray]) -> np.ndarray:
        """Return its features, had each source given these features."""
        raise NotImplementedError

    def pull_back(self, weights: Any) -> dict["Source", Any] | None:
        """Return each source's weights that give `output @ weights`, up to a constant.

        That is None if a step on the way is not linear.
        """
        raise NotImplementedError

    def origins(self) -> np.ndarray:
        """Return where each of its columns is among those of all `sources`, side by side.

        It has no meaning past a transform that mixes columns.
        """
        by_parent, start = [], 0
        for parent in self.parents:
            by_parent.append(start + parent.origins())
            start += sum(len(source.output.blocks) for source in parent.sources)
        if not by_parent:
            return np.arange(len(self.output.blocks))
        positions = np.hstack(by_parent)
        return (
            positions[self.step.get_support()] if hasattr(self.step, "get_support") else positions
        )

    def refit(self, train: np.ndarray) -> Design:
        """Return `output`, had the steps that use labels been fitted on `train` alone."""
        return self.output

    def lineage(self) -> list["Stage"]:
        """List the stages that lead to this one, and then itself."""
        return [*(stage for parent in self.parents for stage in parent.lineage()), self]

    @property
    def sources(self) -> list["Source"]:
        """The first stage of each view."""
        return [stage for stage in self.lineage() if isinstance(stage, Source)]


class Source(Stage):
    """A view's features: missing values filled by the visible rows' mean, then adjusted."""

    adjustments: Sequence[Harmonization | ConfoundRegression] = ()
    _shared: Any = None

    def __init__(
        self,
        pipeline: Pipeline,
        view: View,
        inputs: Inputs,
        rows: np.ndarray,
        seed: int,
        shared_view: Callable[[View], Any],
    ) -> None:
        self.name, self._key = view.features.name, pipeline.view_key(view)
        source = inputs.views[self._key]
        self._shared = shared_view(view)
        if self._shared:
            self.step = self._shared.step
        elif source.values is None:
            self.step = pipeline.make(view.features, seed).fit(source.sessions(rows))
        values = self._features(source, rows)
        self.means = values.mean(axis=0, dtype=np.float64)
        gaps = np.flatnonzero(np.isnan(self.means))
        if len(gaps):
            self.means[gaps] = np.nan_to_num(mean_of_defined(values[:, gaps]))
            np.copyto(values, self.means, where=np.isnan(values))
        self._fit_adjustments(pipeline, values, inputs.table.iloc[rows], seed)
        self._output = Design(values, source.types)

    def bind(self, key: str) -> None:
        """Name the view of the inputs that a loaded model reads."""
        self._key = key

    def read(self, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        """Return the filled and adjusted features of some rows."""
        values = self._features(inputs.views[self._key], rows)
        np.copyto(values, self.means, where=np.isnan(values))
        return self._adjust(values, inputs, rows)

    def output_for(self, features: Mapping["Source", np.ndarray]) -> np.ndarray:
        return features[self]

    def pull_back(self, weights: Any) -> dict["Source", Any] | None:
        return {self: weights}

    def _fit_adjustments(
        self, pipeline: Pipeline, values: np.ndarray, table: pd.DataFrame, seed: int
    ) -> None:
        """Learn to take out the sites and confounds, and take them out of `values`."""
        adjustments: list[Harmonization | ConfoundRegression] = []
        if pipeline.harmonize and pipeline.harmonizer:
            harmonizer = pipeline.make(pipeline.harmonizer, seed)
            adjustments.append(Harmonization(pipeline.harmonize, harmonizer, values, table))
            values[:] = adjustments[-1].adjust(values, table)
        if pipeline.confounds:
            adjustments.append(ConfoundRegression(pipeline.confounds, values, table))
            values[:] = adjustments[-1].adjust(values, table)
        self.adjustments = adjustments

    def _adjust(self, values: np.ndarray, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        for adjustment in self.adjustments:
            values[:] = adjustment.adjust(values, inputs.table.iloc[rows])
        return values

    def _features(self, source: ViewInput, rows: np.ndarray) -> np.ndarray:
        if self._shared and source is self._shared.source:
            return self._shared.values[rows]
        return source.features(self.step, rows)


class Covariates(Source):
    """Table columns in place of a view, encoded and scaled as the rows that it may see call for."""

    def __init__(self, columns: Sequence[str], inputs: Inputs, rows: np.ndarray) -> None:
        self.name = "covariates"
        encoding = Encoding(columns, inputs.table.iloc[rows])
        values = encoding.centred(inputs.table)
        spreads = values[rows].std(axis=0)
        self._values = values / np.where(spreads > 1e-12 * np.abs(encoding.means), spreads, 1)
        self._output = Design(self._values[rows], np.zeros(len(spreads), int))

    def read(self, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        """Return the encoded columns of some rows of the table that it was made from."""
        return self._values[rows]


class Predictors(Source):
    """Table columns as a view: standardised, adjusted, and as spread out as the `others`."""

    def __init__(
        self,
        pipeline: Pipeline,
        inputs: Inputs,
        rows: np.ndarray,
        seed: int,
        others: Sequence[Stage],
    ) -> None:
        self.name, table = "predictors", inputs.table.iloc[rows]
        self.standardisation = Standardisation(pipeline.predictors, table)
        values = self.standardisation.apply(table)
        self._fit_adjustments(pipeline, values, table, seed)
        self.factor = 1.0
        if others and not pipeline.model.tags.takes_views:
            # A model that cannot tell views apart would else follow their units.
            spread = np.mean([view.output.values.var(axis=0).sum() for view in others])
            self.factor = float(np.sqrt(spread / (values.var(axis=0).sum() or np.inf)))
        self._output = Design(values * self.factor, np.zeros(values.shape[1], int))

    def read(self, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        """Return the standardised and adjusted columns of some rows."""
        values = self.standardisation.apply(inputs.table.iloc[rows])
        return self._adjust(values, inputs, rows) * self.factor


class Transformed(Stage):
    """A transform, fitted on the output of the stage before it."""

    def __init__(self, info: StepInfo, step: Any, parent: Stage, labels: np.ndarray) -> None:
        self.name, self.parents, self._labels = info.name, [parent], labels
        self._uses_labels = info.uses_labels
        self.depends_on_labels = self._uses_labels or parent.depends_on_labels
        self.step, self._unfitted = step, clone(step)
        self._output = self._fit(self.step, parent.output, np.arange(len(labels)))

    def output_for(self, features: Mapping[Source, np.ndarray]) -> np.ndarray:
        return np.asarray(self.step.transform(self.parents[0].output_for(features)))

    def pull_back(self, weights: Any) -> dict[Source, Any] | None:
        if hasattr(self.step, "get_support"):
            is_kept = self.step.get_support()
            matrix = sparse.eye_array(len(is_kept), format="csc")[:, is_kept]
        elif isinstance(self.step, LinearTransform):
            matrix = self.step.linear_map()
        else:
            return None
        return self.parents[0].pull_back(matrix @ weights)

    def refit(self, train: np.ndarray) -> Design:
        if not self.depends_on_labels:
            return self.output
        return self._fit(clone(self._unfitted), self.parents[0].refit(train), train)

    def _fit(self, step: Any, given: Design, train: np.ndarray) -> Design:
        if self._uses_labels:
            step.fit(given.values[train], self._labels[train])
        else:
            step.fit(given.values)
        values = np.asarray(step.transform(given.values))
        if not values.shape[1]:
            raise DataError(f"{self.name} left no features. Check its parameters and the data.")
        return Design(values, blocks_after(step, given.blocks, values.shape[1]))


class Joined(Stage):
    """Several views side by side."""

    def __init__(self, parents: Sequence[Stage]) -> None:
        self.parents = parents
        self.depends_on_labels = any(parent.depends_on_labels for parent in parents)
        self._output = self._join([parent.output for parent in parents])

    def output_for(self, features: Mapping[Source, np.ndarray]) -> np.ndarray:
        return np.hstack([parent.output_for(features) for parent in self.parents])

    def pull_back(self, weights: Any) -> dict[Source, Any] | None:
        by_source: dict[Source, Any] = {}
        start = 0
        for parent in self.parents:
            end = start + len(parent.output.blocks)
            of_parent = parent.pull_back(weights[start:end])
            if of_parent is None:
                return None
            by_source, start = by_source | of_parent, end
        return by_source

    def refit(self, train: np.ndarray) -> Design:
        return self._join([parent.refit(train) for parent in self.parents])

    @staticmethod
    def _join(designs: list[Design]) -> Design:
        values = np.hstack([design.values for design in designs])
        return Design(values, join_blocks([design.blocks for design in designs]))


def blocks_after(transform: Any, blocks: np.ndarray, n_columns: int) -> np.ndarray:
    """The block of each of a fitted transform's columns. One that mixes columns makes one block."""
    if hasattr(transform, "get_support"):
        return blocks[transform.get_support()]
    return blocks if isinstance(transform, OneToOneFeatureMixin) else np.zeros(n_columns, int)


def join_blocks(by_view: Sequence[np.ndarray]) -> np.ndarray:
    """Put several views' blocks side by side, numbered so that no two views share one."""
    firsts = np.cumsum([0, *(blocks.max() + 1 for blocks in by_view[:-1])])
    return np.concatenate([blocks + first for blocks, first in zip(by_view, firsts, strict=True)])


LabelFree = dict[tuple[int, int], tuple[Any, Stage]]
"""The latest label-free stage at each view and depth, with what identifies it."""


def fit_stages(
    pipeline: Pipeline,
    inputs: Inputs,
    visible: np.ndarray,
    labels: np.ndarray,
    seed: int,
    kept: LabelFree,
    shared_view: Callable[[View], Any],
) -> Stage:
    """Fit all that comes before the model. `labels` are those of the first `visible` rows.

    `shared_view` gives a view's `SharedView`, or None if its features are this fold's alone.
    """

    def reuse_or_fit(place: tuple[int, int], key: Any, fit: Callable[[], Stage]) -> Stage:
        if place in kept and kept[place][0] == key:
            return kept[place][1]
        stage = fit()
        if not stage.depends_on_labels:
            kept[place] = key, stage
        return stage

    def fit_transforms(transforms: Sequence[StepInfo], stage: Stage, number: int) -> Stage:
        for depth, info in enumerate(transforms, 1):
            fit = partial(Transformed, info, pipeline.make(info, seed), stage, labels)
            stage = reuse_or_fit((number, depth), (stage, pipeline.key(info)), fit)
        return stage

    harmonizer = pipeline.harmonizer and pipeline.key(pipeline.harmonizer)
    adjustments = pipeline.harmonize, harmonizer, pipeline.confounds
    views = []
    for number, view in enumerate(pipeline.views):
        key = pipeline.view_key(view), adjustments, visible.tobytes(), pipeline.sees_unlabelled
        fit = partial(Source, pipeline, view, inputs, visible, seed, shared_view)
        source = reuse_or_fit((number, 0), key, fit)
        views.append(fit_transforms(view.transforms, source, number))
    if pipeline.predictors:
        views.append(Predictors(pipeline, inputs, visible, seed, views))
    views = views or [Covariates(pipeline.covariates, inputs, visible)]
    joined = views[0] if len(views) == 1 else reuse_or_fit((-1, 0), views, partial(Joined, views))
    return fit_transforms(pipeline.transforms, joined, -1)
