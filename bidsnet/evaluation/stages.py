"""The fitted path from a pipeline's inputs to the features that its model sees."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import OneToOneFeatureMixin, clone

from bidsnet.contracts import Design
from bidsnet.errors import DataError
from bidsnet.networks import Network
from bidsnet.pipeline import Pipeline, View
from bidsnet.registry import StepInfo


@dataclass(frozen=True, eq=False)
class Input:
    """What a view starts from, for every row of the analysis. It holds no labels."""

    types: np.ndarray
    values: np.ndarray | None = None
    """Rows × columns, from stateless features."""
    networks: Sequence[Sequence[Network]] = ()
    """Each row's sessions, for features that are fitted in the fold."""


Inputs = Mapping[str, Input]
"""By `Pipeline.view_key`."""


def mean_of_present(rows: np.ndarray) -> np.ndarray:
    """Column means without NaN; NaN where a column has nothing else."""
    is_present = ~np.isnan(rows)
    with np.errstate(invalid="ignore"):
        return np.sum(rows, axis=0, where=is_present) / is_present.sum(axis=0)


class Stage:
    """A fitted step, with its output for the rows that it may see.

    The first `len(labels)` of those rows are the training rows. Only a transductive pipeline
    sees more, and then only its label-free steps are fitted on them.
    """

    output: Design
    parents: Sequence["Stage"] = ()
    depends_on_labels = False
    name = ""
    step: Any = None

    def apply(self, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        """The output for other rows."""
        raise NotImplementedError

    def refitted(self, train: np.ndarray) -> Design:
        """`output`, had the steps that use labels been fitted on `train` alone."""
        return self.output

    def lineage(self) -> list["Stage"]:
        return [*(stage for parent in self.parents for stage in parent.lineage()), self]


class Source(Stage):
    """A view's features, with missing values filled by the mean of the visible rows."""

    def __init__(
        self, pipeline: Pipeline, view: View, inputs: Inputs, rows: np.ndarray, seed: int
    ) -> None:
        self.name, self.key = view.features.name, pipeline.view_key(view)
        source = inputs[self.key]
        if source.values is None:
            networks = [network for row in rows for network in source.networks[row]]
            self.step = pipeline.make(view.features, seed).fit(networks)
        values = self._features(source, rows)
        self.means = np.nan_to_num(mean_of_present(values))
        self.output = Design(self._filled(values), source.types)

    def apply(self, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        return self._filled(self._features(inputs[self.key], rows))

    def _features(self, source: Input, rows: np.ndarray) -> np.ndarray:
        if source.values is not None:
            return np.asarray(source.values)[rows]
        return np.array([mean_of_present(self.step.transform(source.networks[r])) for r in rows])

    def _filled(self, values: np.ndarray) -> np.ndarray:
        np.copyto(values, self.means, where=np.isnan(values))
        return values


class Transformed(Stage):
    def __init__(self, info: StepInfo, step: Any, parent: Stage, labels: np.ndarray) -> None:
        self.name, self.parents, self._labels = info.name, [parent], labels
        # A step that does not say otherwise may use labels.
        self._uses_labels = info.declares("uses_labels", True)
        self.depends_on_labels = self._uses_labels or parent.depends_on_labels
        self.step, self._unfitted = step, clone(step)
        self.output = self._fit(self.step, parent.output, np.arange(len(labels)))

    def apply(self, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        return np.asarray(self.step.transform(self.parents[0].apply(inputs, rows)))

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
        self.output = self._join([parent.output for parent in parents])

    def apply(self, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        return np.hstack([parent.apply(inputs, rows) for parent in self.parents])

    def refitted(self, train: np.ndarray) -> Design:
        return self._join([parent.refitted(train) for parent in self.parents])

    @staticmethod
    def _join(designs: list[Design]) -> Design:
        firsts = np.cumsum([0, *(design.blocks.max() + 1 for design in designs[:-1])])
        blocks = [design.blocks + first for design, first in zip(designs, firsts, strict=True)]
        return Design(np.hstack([design.values for design in designs]), np.concatenate(blocks))


def fit_stages(
    pipeline: Pipeline, inputs: Inputs, visible: np.ndarray, labels: np.ndarray, seed: int
) -> Stage:
    """Fit all that comes before the model. `labels` are those of the first `visible` rows."""

    def through(transforms: Sequence[StepInfo], stage: Stage) -> Stage:
        for info in transforms:
            stage = Transformed(info, pipeline.make(info, seed), stage, labels)
        return stage

    views = [
        through(view.transforms, Source(pipeline, view, inputs, visible, seed))
        for view in pipeline.views
    ]
    return through(pipeline.transforms, views[0] if len(views) == 1 else Joined(views))
