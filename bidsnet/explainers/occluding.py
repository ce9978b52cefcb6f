"""A fitted pipeline's answers with sets of regions blanked out. Nothing is refitted."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bidsnet import FittedPipeline, FoldTask, OnGraph, Pipeline, Probe

_VALUES_AT_ONCE = 2**21


@dataclass(frozen=True, eq=False)
class Occluded(Probe):
    """Gives the answers without each set of regions: sets × held-out rows × answers."""

    sets: np.ndarray
    """Sets × regions."""
    regions: Sequence[np.ndarray]
    """The regions of each view's columns."""

    def __call__(self, task: FoldTask, pipeline: Pipeline) -> np.ndarray:
        return task.fit(pipeline).finish(self._answers(task, pipeline))

    def _answers(self, task: FoldTask, pipeline: Pipeline) -> np.ndarray:
        fitted, test = task.fit(pipeline), task.fold.test
        model = fitted.model
        # Subjects who share a graph lose the regions together, and the graph is drawn anew.
        is_joint = fitted.has_seen(test) and isinstance(model, OnGraph)
        rows = fitted.visible if is_joint else test
        sources = fitted.stage.sources
        of_scans, of_tables = sources[: len(pipeline.views)], sources[len(pipeline.views) :]
        views = [
            _View(
                source,
                source.read(task.inputs, rows),
                regions,
                view.features.cls.occluded_value,
            )
            for source, regions, view in zip(of_scans, self.regions, pipeline.views, strict=True)
        ]
        kept = {source: source.read(task.inputs, rows) for source in of_tables}
        whole = fitted.stage.output_for(kept | {view.source: view.values for view in views})

        def answer(stack: np.ndarray) -> np.ndarray:
            if is_joint:
                side = fitted.side_inputs(task.inputs, rows)
                decisions = np.array([model.transduce(X, **side)[0] for X in stack])
                return fitted.answer_decisions(decisions[:, fitted.positions(test)])
            answers = fitted.answer_features(
                np.concatenate(stack), task.inputs, np.tile(rows, len(stack))
            )
            return answers.reshape(len(stack), len(rows), -1)

        # Where the steps are linear, blanking a set only shifts the decisions or the features.
        n_regions = self.sets.shape[1]
        if pipeline.model.is_linear:
            shift = _shift(fitted, views, np.atleast_2d(model.coef_).T, n_regions=n_regions)
            if shift:
                return fitted.answer_decisions(answer(whole[None])[..., :-1] + shift(self.sets))
        width = sum(view.values.shape[1] for view in views)
        if 2 * whole.shape[1] < width:
            shift = _shift(fitted, views, np.eye(whole.shape[1]), n_regions=n_regions)
            if shift:
                return np.concatenate([answer(whole + shift(s)) for s in self._chunks(whole.size)])
        answers = []
        for sets in self._chunks(len(rows) * width):
            features = {source: np.tile(values, (len(sets), 1)) for source, values in kept.items()}
            X = fitted.stage.output_for(features | {v.source: v.without(sets) for v in views})
            answers.append(answer(X.reshape(len(sets), *whole.shape)))
        return np.concatenate(answers)

    def _chunks(self, values_each: int) -> list[np.ndarray]:
        size = max(_VALUES_AT_ONCE // values_each, 1)
        return [self.sets[start : start + size] for start in range(0, len(self.sets), size)]


@dataclass(frozen=True, eq=False)
class _View:
    """One view's untransformed features of the rows to answer for."""

    source: Any
    values: np.ndarray
    regions: np.ndarray
    blank: float | None

    @cached_property
    def blanks(self) -> Any:
        """What is written in place of each feature."""
        return self.source.output.values.mean(axis=0) if self.blank is None else self.blank

    def without(self, sets: np.ndarray) -> np.ndarray:
        """Repeat the rows for each set, with that set's features blanked out."""
        is_touched = np.any(sets[:, None, self.regions], axis=-1)
        return np.concatenate(np.where(is_touched, self.blanks, self.values))

    def shift(self, weights: Any, n_regions: int) -> Callable[[np.ndarray], np.ndarray]:
        """How sets change `values @ weights`.

        Each region's change is found once. A set's is their sum, less that of the pairs within
        it, which have been counted twice.
        """
        weights = np.ascontiguousarray(weights)
        changes = np.ascontiguousarray((self.blanks - self.values).T)
        first, last = self.regions[:, 0], self.regions[:, -1]
        is_pair = first != last

        def of(columns: np.ndarray) -> np.ndarray:
            kept = np.flatnonzero(columns)
            return changes[kept].T @ weights[kept]

        by_region = np.array([of((first == r) | (last == r)) for r in range(n_regions)])

        def shifted(sets: np.ndarray) -> np.ndarray:
            twice = np.array([of(is_pair & members[first] & members[last]) for members in sets])
            return np.tensordot(sets.astype(float), by_region, 1) - twice

        return shifted


def _shift(
    fitted: FittedPipeline, views: Sequence[_View], weights: np.ndarray, n_regions: int
) -> Any:
    """How sets change the model's input times `weights`; None unless the path to it is linear."""
    pulled = fitted.stage.pull_back(weights)
    if pulled is None or any(view.regions.shape[1] > 2 for view in views):
        return None
    shifts = [view.shift(pulled[view.source], n_regions) for view in views]
    return lambda sets: sum(shift(sets) for shift in shifts)
