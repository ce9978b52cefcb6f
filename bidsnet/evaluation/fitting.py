"""Tuning and fitting a pipeline in one fold. Nothing here can reach a held-out label."""

import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import has_fit_parameter

from bidsnet.contracts import Design, InnerSplit
from bidsnet.evaluation.fitted import FittedPipeline, answers_of, inferred_answers, side_inputs
from bidsnet.evaluation.splits import Fold, inner_folds
from bidsnet.evaluation.stages import Inputs, LabelFree, Stage, fit_stages
from bidsnet.pipelines.archive import pack, unpack
from bidsnet.pipelines.pipeline import Pipeline
from bidsnet.statistics.scores import (
    Scoring,
    first_best,
    is_continuous,
    mean_over_splits,
    tuning_score,
)
from bidsnet.util.keys import digest
from bidsnet.util.storage import Cache


class Fit(NamedTuple):
    """A fitted pipeline, what its steps warned of, and the time that its model took."""

    fitted: FittedPipeline
    warnings: list[str]
    seconds: float


class _Prepared(NamedTuple):
    stage: Stage
    splits: list[InnerSplit]
    visible: np.ndarray


@dataclass(eq=False)
class FoldTask:
    """One fold, with the labels and groups of its training rows only."""

    fold: Fold
    labels: np.ndarray
    groups: np.ndarray
    inputs: Inputs
    seed: int
    scoring: Scoring
    refit_inner: bool
    device: str = "cpu"
    slow_models: tuple[Cache, str] | None = None
    """Where models that are slow to train are kept, and this fold's key there."""
    label_free: LabelFree = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._prepared: dict[Any, _Prepared] = {}
        self._latest: dict[str, Fit] = {}
        self._seconds = 0.0

    def fit(self, pipeline: Pipeline) -> FittedPipeline:
        return self.recorded_fit(pipeline).fitted

    def recorded_fit(self, pipeline: Pipeline) -> Fit:
        """The latest is kept, since several probes ask for it in turn."""
        if pipeline.identity not in self._latest:
            self._seconds = 0.0
            with collected_warnings() as said:
                candidates = pipeline.candidates()
                scores = [self._inner_score(c) for c in candidates] if len(candidates) > 1 else [0]
                fitted = self._fit_candidate(candidates[first_best(np.array(scores))])
            self._latest = {pipeline.identity: Fit(self._poolable(fitted), said, self._seconds)}
        return self._latest[pipeline.identity]

    @staticmethod
    def fit_together(tasks: Sequence["FoldTask"], pipeline: Pipeline) -> None:
        """Fit an untuned pipeline in several folds, as one batch of its model."""
        fits = [task._arguments(pipeline) for task in tasks]
        due = [
            (task, fit)
            for task, fit in zip(tasks, fits, strict=True)
            if task._cached_model(pipeline) is None
        ]
        started = time.perf_counter()
        pipeline.model.cls.fit_together([fit for _, fit in due])
        seconds = (time.perf_counter() - started) / max(len(due), 1)
        for task, (model, X, *_) in due:
            task._keep_model(pipeline, model, X)
            stage, _, visible = task.prepare(pipeline)
            fitted = FittedPipeline(pipeline, stage, model, visible)
            task._latest = {pipeline.identity: Fit(task._poolable(fitted), [], seconds)}

    @cached_property
    def inner_rows(self) -> list[tuple[np.ndarray, np.ndarray]]:
        return inner_folds(self.labels, self.groups, self.fold.validation, self.seed)

    def prepare(self, pipeline: Pipeline) -> _Prepared:
        """The fitted stages, kept for the next candidate if only its model differs."""
        rows = [self.fold.train]
        if pipeline.is_transductive or pipeline.model.declares("semi_supervised"):
            rows.append(np.array(self.fold.unlabelled, int))
        visible = np.concatenate([*rows, self.fold.test] if pipeline.is_transductive else rows)
        steps = [step for step in pipeline.steps.values() if step.kind != "model"]
        key = pipeline.spec, pipeline.key(*steps), pipeline.views, len(visible)
        if key not in self._prepared:
            self._prepared.clear()
            self._prepared[key] = _Prepared(*self._fit_stages(pipeline, visible), visible)
        return self._prepared[key]

    def _poolable(self, fitted: FittedPipeline) -> FittedPipeline:
        if self.fold.is_pooled and is_continuous(self.labels):
            return fitted.standardising(self.inputs, len(self.labels))
        return fitted

    def _fit_stages(
        self, pipeline: Pipeline, visible: np.ndarray
    ) -> tuple[Stage, list[InnerSplit]]:
        stage = fit_stages(pipeline, self.inputs, visible, self.labels, self.seed, self.label_free)
        refit = stage.refitted if stage.depends_on_labels and self.refit_inner else None
        return stage, [InnerSplit(train, test, refit) for train, test in self.inner_rows]

    def _fit_candidate(self, pipeline: Pipeline) -> FittedPipeline:
        stage, _, visible = self.prepare(pipeline)
        model = self._cached_model(pipeline)
        if model is None:
            model = self._trained(*self._arguments(pipeline))
            self._keep_model(pipeline, model, stage.output.values)
        return FittedPipeline(pipeline, stage, model, visible)

    def _inner_score(self, pipeline: Pipeline) -> float:
        if pipeline.model.declares("searches"):
            searched = self._fit_candidate(pipeline).model
            if hasattr(searched, "best_score_"):  # from the same inner splits
                return searched.best_score_
        stage, splits, visible = self.prepare(pipeline)
        scores = []
        for split in splits:
            X = (split.design or stage.output).values
            model = self._trained(*self._arguments(pipeline, split))
            if pipeline.is_transductive:
                answers = inferred_answers(model, X)[split.test]
            else:
                side = side_inputs(pipeline, self.inputs, visible[split.test])
                answers = answers_of(model, X[split.test], side)
            truth = self.labels[split.test]
            scores.append(tuning_score(self.scoring, truth, answers[:, :-1], answers[:, -1]))
        return float(mean_over_splits(np.array(scores)))

    def _arguments(
        self, pipeline: Pipeline, split: InnerSplit | None = None
    ) -> tuple[Any, np.ndarray, np.ndarray, dict[str, Any]]:
        """An unfitted model, and what to fit it on: the training fold, or one split of it."""
        stage, splits, visible = self.prepare(pipeline)
        design: Design = (split.design if split else None) or stage.output
        labelled = split.train if split else np.arange(len(self.labels))
        unlabelled = np.arange(len(self.labels), len(visible))
        rows = np.arange(len(visible)) if pipeline.is_transductive else np.r_[labelled, unlabelled]
        place = labelled if pipeline.is_transductive else np.arange(len(labelled))
        y = np.full(len(rows), np.nan if is_continuous(self.labels) else -1)
        y[place] = self.labels[labelled]

        info = pipeline.model
        run = {"target_type": "continuous" if is_continuous(self.labels) else "classes"}
        run |= {"scoring": self.scoring} if info.declares("searches") else {}
        run |= {"device": self.device} if hasattr(info.cls, "uses_gpu") else {}
        model = info.make(pipeline.parameters_of(info), self.seed, **run)
        extras = side_inputs(pipeline, self.inputs, visible[rows])
        if info.declares("takes_views"):
            extras["blocks"] = design.blocks
        if has_fit_parameter(model, "splits"):
            if split:
                nested = inner_folds(self.labels[labelled], self.groups[labelled], None, self.seed)
                splits = [InnerSplit(place[train], place[test]) for train, test in nested]
            extras["splits"] = splits
        is_whole = len(rows) == len(visible) and info.package == "bidsnet"  # ours change no input
        return model, design.values if is_whole else design.values[rows], y, extras

    def _trained(self, model: Any, X: np.ndarray, y: np.ndarray, extras: dict[str, Any]) -> Any:
        started = time.perf_counter()
        model.fit(X, y, **extras)
        self._seconds += time.perf_counter() - started
        return model

    def _cached_model(self, pipeline: Pipeline) -> Any:
        if not (self.slow_models and hasattr(pipeline.model.cls, "is_slow")):
            return None
        cache, key = self.slow_models
        stored = cache.load_array(digest(key, pipeline.identity))
        if stored is None:
            return None
        self._seconds = np.nan
        return unpack(stored.tobytes())

    def _keep_model(self, pipeline: Pipeline, model: Any, X: np.ndarray) -> None:
        if self.slow_models and hasattr(model, "is_slow") and model.is_slow(*X.shape):
            cache, key = self.slow_models
            cache.save_array(digest(key, pipeline.identity), np.frombuffer(pack(model), np.uint8))


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """Such as a failure to converge, rather than a library's word to programmers."""
    said: list[str] = []
    with warnings.catch_warnings(record=True, action="default") as caught:
        yield said
    said += [
        str(warning.message).strip().partition("\n")[0]
        for warning in caught or ()
        if issubclass(warning.category, UserWarning | RuntimeWarning)
    ]
