"""Tuning and fitting a pipeline in one fold. Nothing here can reach a held-out label."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.utils.validation import has_fit_parameter

from bidsnet.contracts import Design, InnerSplit
from bidsnet.errors import DataError
from bidsnet.evaluation.splits import Fold, inner_folds
from bidsnet.evaluation.stages import Inputs, Stage, fit_stages
from bidsnet.pipeline import Pipeline
from bidsnet.statistics.scores import Scoring, first_best, mean_over_splits, tuning_score


@dataclass(frozen=True)
class Outcome:
    """What a pipeline did in one fold."""

    scores: list[float]
    predicted: list[int]
    chosen: dict[str, Any]
    """The tuned values, by STEP.PARAMETER."""
    notes: list[str]


@dataclass(frozen=True, eq=False)
class FittedPipeline:
    pipeline: Pipeline
    """With the values that tuning chose."""
    stage: Stage
    model: Any

    def predict(self, inputs: Inputs, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Scores and classes. A transductive model answers for the held-out rows that it saw."""
        if self.pipeline.model.declares("transductive"):
            return _transduced(self.model, self.stage.output.values, np.arange(-len(rows), 0))
        return _predicted(self.model, self.stage.apply(inputs, rows))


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

    def outcome(self, pipeline: Pipeline) -> Outcome:
        with warnings.catch_warnings(record=True, action="default") as caught:
            fitted = self.fit(pipeline)
            scores, predicted = fitted.predict(self.inputs, self.fold.test)
        if not np.isfinite(scores).all():
            raise DataError(
                f"{pipeline.name} gave scores that are not finite in fold {self.fold.name}. "
                f"Check the parameters of {pipeline.model.name}."
            )
        steps = [(stage.name, stage.step) for stage in fitted.stage.lineage()]
        steps.append((pipeline.model.name, fitted.model))
        chosen = {f"{s}.{p}": fitted.pipeline.parameters[s][p] for s, p in pipeline.tuned}
        notes = [
            str(w.message).strip().partition("\n")[0] for w in caught or () if _is_for_users(w)
        ]
        for name, step in steps:
            chosen |= {f"{name}.{p}": v for p, v in getattr(step, "best_params_", {}).items()}
            notes += [f"{name}: {note}" for note in getattr(step, "notes_", ())]
        return Outcome(scores.tolist(), predicted.astype(int).tolist(), chosen, sorted(set(notes)))

    def fit(self, pipeline: Pipeline) -> FittedPipeline:
        candidates = pipeline.candidates()
        best = candidates[0]
        if len(candidates) > 1:
            best = candidates[first_best(np.array([self._inner_score(c) for c in candidates]))]
        return self._fit_candidate(best)

    @cached_property
    def inner_rows(self) -> list[tuple[np.ndarray, np.ndarray]]:
        return inner_folds(self.labels, self.groups, self.fold.validation, self.seed)

    @cached_property
    def _prepared(self) -> dict[str, tuple[Stage, list[InnerSplit]]]:
        return {}

    def _prepare(self, pipeline: Pipeline) -> tuple[Stage, list[InnerSplit]]:
        """The fitted stages, kept for the next candidate if only its model differs."""
        key = pipeline.key(*(step for step in pipeline.steps.values() if step.kind != "model"))
        if key not in self._prepared:
            self._prepared.clear()
            self._prepared[key] = self._fit_stages(pipeline)
        return self._prepared[key]

    def _fit_stages(self, pipeline: Pipeline) -> tuple[Stage, list[InnerSplit]]:
        visible = self.fold.train
        if pipeline.model.declares("transductive"):
            visible = np.concatenate([self.fold.train, self.fold.test])
        stage = fit_stages(pipeline, self.inputs, visible, self.labels, self.seed)
        refit = stage.refitted if stage.depends_on_labels and self.refit_inner else None
        return stage, [InnerSplit(train, test, refit) for train, test in self.inner_rows]

    def _fit_candidate(self, pipeline: Pipeline) -> FittedPipeline:
        stage, splits = self._prepare(pipeline)
        model = self._fit_model(pipeline, stage.output, np.arange(len(self.labels)), splits)
        return FittedPipeline(pipeline, stage, model)

    def _inner_score(self, pipeline: Pipeline) -> float:
        if pipeline.model.declares("searches"):
            searched = self._fit_candidate(pipeline).model
            if hasattr(searched, "best_score_"):  # from the same inner splits
                return searched.best_score_
        stage, splits = self._prepare(pipeline)
        scores = []
        for split in splits:
            design = split.design or stage.output
            model = self._fit_model(pipeline, design, split.train, None)
            if pipeline.model.declares("transductive"):
                answer = _transduced(model, design.values, split.test)
            else:
                answer = _predicted(model, design.values[split.test])
            scores.append(tuning_score(self.scoring, self.labels[split.test], *answer))
        return float(mean_over_splits(np.array(scores)))

    def _fit_model(
        self, pipeline: Pipeline, design: Design, rows: np.ndarray, splits: list[InnerSplit] | None
    ) -> Any:
        """Fit on the labels of `rows`; without `splits`, the model gets new ones within those."""
        info = pipeline.model
        parameters = dict(pipeline.parameters_of(info))
        if info.declares("searches") and "scoring" in info.defaults:
            parameters.setdefault("scoring", self.scoring)
        model = info.make(parameters, self.seed)
        is_transductive = info.declares("transductive")
        if is_transductive:
            X, y = design.values, np.full(len(design.values), -1)
            y[rows] = self.labels[rows]
        else:
            X, y = design.values[rows], self.labels[rows]

        extras: dict[str, Any] = {"blocks": design.blocks} if info.declares("takes_views") else {}
        if has_fit_parameter(model, "splits"):
            if splits is None:
                place = rows if is_transductive else np.arange(len(rows))
                nested = inner_folds(self.labels[rows], self.groups[rows], None, self.seed)
                splits = [InnerSplit(place[train], place[test]) for train, test in nested]
            extras["splits"] = splits
        model.fit(X, y, **extras)
        return model


def _predicted(model: Any, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return _scores(model, X), np.asarray(model.predict(X))


def _transduced(model: Any, X: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if hasattr(model, "label_distributions_"):
        return model.label_distributions_[rows, 1], model.transduction_[rows]
    return _scores(model, X)[rows], model.transduction_[rows]


def _scores(model: Any, X: np.ndarray) -> np.ndarray:
    if hasattr(model, "decision_function"):
        return np.ravel(model.decision_function(X)).astype(float)
    if hasattr(model, "predict_proba"):
        return np.asarray(model.predict_proba(X), float)[:, 1]
    return np.asarray(model.predict(X), float)


def _is_for_users(warning: warnings.WarningMessage) -> bool:
    """Such as a failure to converge, rather than a library's word to programmers."""
    return issubclass(warning.category, UserWarning | RuntimeWarning)
