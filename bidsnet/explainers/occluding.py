"""A fitted pipeline's answers with sets of regions blanked out. Nothing is refitted."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from bidsnet.evaluation.fitted import FittedPipeline, answers_of, from_decisions, side_inputs
from bidsnet.evaluation.fitting import FoldTask
from bidsnet.evaluation.probes import Probe
from bidsnet.evaluation.stages import Source
from bidsnet.pipelines.pipeline import Pipeline

_VALUES_AT_ONCE = 2**21


@dataclass(frozen=True, eq=False)
class Occluded(Probe):
    """Sets × held-out rows × answers."""

    sets: np.ndarray
    """Sets × regions."""
    regions: Sequence[np.ndarray]
    """Of each view's columns."""

    def __call__(self, task: FoldTask, pipeline: Pipeline) -> np.ndarray:
        return task.fit(pipeline).finished(self._answers(task, pipeline))

    def _answers(self, task: FoldTask, pipeline: Pipeline) -> np.ndarray:
        fitted, test = task.fit(pipeline), task.fold.test
        model = fitted.model
        # Subjects who share a graph lose the regions together, and the graph is drawn anew.
        is_joint = fitted.has_seen(test) and hasattr(model, "transduce")
        rows = fitted.visible if is_joint else test
        views = [
            _View(
                source,
                source.read(task.inputs, rows),
                regions,
                view.features.declares("occluded_value", None),
            )
            for source, regions, view in zip(
                fitted.stage.sources, self.regions, pipeline.views, strict=True
            )
        ]
        whole = fitted.stage.given({view.source: view.values for view in views})

        def answer(stack: np.ndarray) -> np.ndarray:
            if is_joint:
                side = side_inputs(fitted.pipeline, task.inputs, rows)
                decisions = np.array([model.transduce(X, **side)[0] for X in stack])
                return from_decisions(model, decisions[:, fitted.positions(test)])
            side = side_inputs(fitted.pipeline, task.inputs, np.tile(rows, len(stack)))
            return answers_of(model, np.concatenate(stack), side).reshape(len(stack), len(rows), -1)

        shift_of = partial(_shift, fitted, views, n_regions=self.sets.shape[1])
        if pipeline.model.is_linear and (shift := shift_of(np.atleast_2d(model.coef_).T)):
            return from_decisions(model, answer(whole[None])[..., :-1] + shift(self.sets))
        width = sum(view.values.shape[1] for view in views)
        if 2 * whole.shape[1] < width and (shift := shift_of(np.eye(whole.shape[1]))):
            return np.concatenate([answer(whole + shift(s)) for s in self._chunks(whole.size)])
        return np.concatenate(
            [
                answer(
                    fitted.stage.given({v.source: v.without(sets) for v in views}).reshape(
                        len(sets), *whole.shape
                    )
                )
                for sets in self._chunks(len(rows) * width)
            ]
        )

    def _chunks(self, values_each: int) -> list[np.ndarray]:
        size = max(_VALUES_AT_ONCE // values_each, 1)
        return [self.sets[start : start + size] for start in range(0, len(self.sets), size)]


@dataclass(frozen=True, eq=False)
class _View:
    source: Source
    values: np.ndarray
    regions: np.ndarray
    blank: float | None

    @cached_property
    def blanks(self) -> Any:
        return self.source.output.values.mean(axis=0) if self.blank is None else self.blank

    def without(self, sets: np.ndarray) -> np.ndarray:
        """The rows once for each set."""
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
            twice = np.array([of(is_pair & own[first] & own[last]) for own in sets])
            return np.tensordot(sets.astype(float), by_region, 1) - twice

        return shifted


def _shift(
    fitted: FittedPipeline, views: Sequence[_View], weights: np.ndarray, n_regions: int
) -> Any:
    """How sets change the model's input times `weights`; None unless the path to it is linear."""
    pulled = fitted.stage.pulled_back(weights)
    if pulled is None or any(view.regions.shape[1] > 2 for view in views):
        return None
    shifts = [view.shift(pulled[view.source], n_regions) for view in views]
    return lambda sets: sum(shift(sets) for shift in shifts)
