"""Tuning and fitting a pipeline in one fold. Nothing here can reach a held-out label."""

import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import has_fit_parameter

from bidsnet.contracts.capabilities import Slow
from bidsnet.contracts.tuning import Design, InnerSplit
from bidsnet.evaluation.answers import answers_of, inferred_answers, predicted_in, scores_in
from bidsnet.evaluation.fitted import FittedPipeline
from bidsnet.evaluation.shared import Kernel, SharedView, can_use_kernel, learns_from_half
from bidsnet.evaluation.splits import Fold, inner_folds
from bidsnet.evaluation.splitters import give_groups
from bidsnet.evaluation.stages import Inputs, LabelFree, Predictors, Stage, fit_stages
from bidsnet.pipelines.archive import UnsavableError, pack, unpack
from bidsnet.pipelines.pipeline import Pipeline, View
from bidsnet.statistics.scores import Scoring, is_continuous, tuning_score
from bidsnet.statistics.search import Search
from bidsnet.util.keys import digest
from bidsnet.util.storage import Cache


class Fit(NamedTuple):
    """A fitted pipeline, what its steps warned of, and the time that its model took."""

    fitted: FittedPipeline
    warnings: list[str]
    seconds: float


class Preparation(NamedTuple):
    """All that a model is fitted on: the stages before it, the inner splits, and their rows."""

    stage: Stage
    splits: list[InnerSplit]
    visible: np.ndarray


class _FitCall(NamedTuple):
    """An unfitted model, and the arguments of its `fit`."""

    model: Any
    X: np.ndarray
    y: np.ndarray
    extras: dict[str, Any]


@dataclass(eq=False, kw_only=True)
class FoldTask:
    """One fold's work. It has the labels of its training rows, and no others.

    Attributes
    ----------
    fold : Fold
    labels, groups : ndarray of shape (training rows,)
        Their class numbers or scores, and the names of what no split may part.
    inputs : Inputs
        Everyone's features and table columns, to pass to a `FittedPipeline`.
    seed : int
        This fold's seed.
    scoring : {"roc_auc", "accuracy"}
        What tuning maximises for classes.
    refit_inner : bool
        Whether the steps that use labels are fitted again in each inner split.
    device : str
        The value of ``--device``.

    Examples
    --------
    >>> from bidsnet.testing import toy_task
    >>> task, pipeline = toy_task("pearson+edges+logistic")
    >>> len(task.labels), task.fit(pipeline).model.coef_.shape
    (20, (1, 66))
    """

    fold: Fold
    labels: np.ndarray
    groups: np.ndarray
    inputs: Inputs
    seed: int
    scoring: Scoring
    refit_inner: bool
    device: str = "cpu"
    cache: Cache
    key: str | None = None
    """This fold's key in the cache, if models that are slow to train are to be kept there."""
    label_free: LabelFree = field(default_factory=dict)
    """Stages that ignore the labels, which a copy of this task with other labels reuses."""
    shared: dict[tuple[str, str], SharedView] = field(default_factory=dict)
    """By view and half: the features that this task shares with those of other folds."""
    uses_kernel: bool = False
    """Whether its models are fitted on inner products; see `quickest`."""

    def __post_init__(self) -> None:
        self._preparations: dict[Any, Preparation] = {}
        self._latest: dict[str, Fit] = {}
        self._seconds = 0.0

    def fit(self, pipeline: Pipeline) -> FittedPipeline:
        """Tune and fit a pipeline. Asking again for the same one costs nothing."""
        return self.timed_fit(pipeline).fitted

    def quickest(self, pipeline: Pipeline) -> "FoldTask":
        """Return the task that gives a pipeline's answers soonest: often this one.

        An `OnKernel` model may be fitted on inner products that many folds share. Its answers are
        the same, but its ``stage.output`` and ``coef_`` then have a column for each training row.
        """
        if self.fold.half and can_use_kernel(pipeline, self.inputs):
            return self._on_kernel
        return self

    def timed_fit(self, pipeline: Pipeline) -> Fit:
        """As `fit`, with the steps' warnings and the seconds that the model took."""
        if pipeline.identity not in self._latest:
            self._seconds = 0.0
            with _collecting_warnings() as messages:
                fitted = self._fit_candidate(self._tune(pipeline))
            self._keep_latest(pipeline, Fit(fitted, messages, self._seconds))
        return self._latest[pipeline.identity]

    def prepare(self, pipeline: Pipeline) -> Preparation:
        """Fit all that comes before the model. It is kept for a candidate that shares it."""
        rows = [self.fold.train]
        if pipeline.sees_unlabelled:
            rows.append(np.array(self.fold.unlabelled, int))
        if pipeline.is_transductive:
            rows.append(self.fold.test)
        visible = np.concatenate(rows)
        steps = [step for step in pipeline.steps.values() if step.kind != "model"]
        key = pipeline.spec, pipeline.key(*steps), pipeline.views, pipeline.predictors, len(visible)
        if key not in self._preparations:
            self._preparations.clear()
            if self.uses_kernel:
                stage = self._fit_kernel(pipeline)
            else:
                stage = self.fit_stages(pipeline, visible)
            refit = stage.refit if stage.depends_on_labels and self.refit_inner else None
            splits = [InnerSplit(train, test, refit) for train, test in self.inner_rows]
            self._preparations[key] = Preparation(stage, splits, visible)
        return self._preparations[key]

    def fit_stages(self, pipeline: Pipeline, visible: np.ndarray) -> Stage:
        """Fit the features and transforms on some rows, of which the first have `labels`."""

        def shared_view(view: View) -> SharedView | None:
            is_shared = self.fold.half and learns_from_half(pipeline, view)
            return self._shared_view(pipeline, view) if is_shared else None

        return fit_stages(
            pipeline, self.inputs, visible, self.labels, self.seed, self.label_free, shared_view
        )

    @cached_property
    def inner_rows(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """The (train, test) positions among the training rows, to tune on."""
        return inner_folds(self.labels, self.groups, self.fold.validation, self.seed)

    def inner_answers(self, pipeline: Pipeline, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Cross-validate a pipeline among the training rows alone, in up to `count` folds.

        Returns the positions among those rows that were held out, and the answers for them.
        """
        splits, answers = inner_folds(self.labels, self.groups, None, self.seed, count), []
        for train, test in splits:
            rows = {"train": self.fold.train[train], "test": self.fold.train[test]}
            # An unlabelled person may be a relative of someone who is held out here.
            fold = replace(
                self.fold, **rows, validation=None, omitted=(), unlabelled=(), is_pooled=False
            )
            labelled = {"labels": self.labels[train], "groups": self.groups[train]}
            task = replace(self, fold=fold, **labelled, key=None, label_free={})
            answers.append(task.quickest(pipeline).fit(pipeline).answers(self.inputs, fold.test))
        return np.concatenate([test for _, test in splits]), np.vstack(answers)

    @staticmethod
    def fit_together(tasks: Sequence["FoldTask"], pipeline: Pipeline) -> None:
        """Fit an untuned pipeline in several folds, as one batch of its `Batching` model."""
        due = [task for task in tasks if task._load_model(pipeline) is None]
        calls = [task._fit_call(pipeline) for task in due]
        started = time.perf_counter()
        pipeline.model.cls.fit_together(calls)
        seconds = (time.perf_counter() - started) / max(len(due), 1)
        for task, call in zip(due, calls, strict=True):
            task._store_model(pipeline, call)
            stage, _, visible = task.prepare(pipeline)
            fitted = FittedPipeline(pipeline, stage, call.model, visible)
            task._keep_latest(pipeline, Fit(fitted, [], seconds))

    @cached_property
    def _on_kernel(self) -> "FoldTask":
        return replace(self, uses_kernel=True, key=None)

    def _shared_view(self, pipeline: Pipeline, view: View) -> SharedView:
        assert self.fold.half
        key = pipeline.view_key(view), self.fold.half.key
        if key not in self.shared:
            self.shared[key] = SharedView(
                pipeline, view, self.inputs, self.fold.half, self.cache.folder
            )
        return self.shared[key]

    def _fit_kernel(self, pipeline: Pipeline) -> Stage:
        views = [self._shared_view(pipeline, view) for view in pipeline.views]
        # A copy, since a stage that held this task would keep both in memory after the fold.
        fit_features = partial(replace(self).fit_stages, pipeline, self.fold.train)
        predictors, keeps_apart = None, pipeline.model.tags.takes_views
        if pipeline.predictors:
            stage = Predictors(pipeline, self.inputs, self.fold.train, self.seed, [])
            predictors = stage.apply(self.inputs, np.arange(len(self.inputs.table)))
        return Kernel(views, predictors, self.fold.train, fit_features, keeps_apart)

    def _keep_latest(self, pipeline: Pipeline, fit: Fit) -> None:
        if self.fold.is_pooled and is_continuous(self.labels):
            fit = fit._replace(
                fitted=fit.fitted.with_standard_scores(self.inputs, len(self.labels))
            )
        self._latest = {pipeline.identity: fit}

    def _tune(self, pipeline: Pipeline) -> Pipeline:
        candidates = pipeline.candidates()
        if len(candidates) == 1:
            return candidates[0]
        by_candidate = np.array([self._inner_scores(candidate) for candidate in candidates])
        return candidates[Search(by_candidate.T).best]

    def _inner_scores(self, pipeline: Pipeline) -> list[float]:
        """One candidate's score on each inner split."""
        stage, splits, visible = self.prepare(pipeline)
        if pipeline.model.tags.searches:
            model = self._fit_candidate(pipeline).model
            if hasattr(model, "best_score_"):  # it has already been scored on these splits
                return [model.best_score_] * len(splits)
        scores = []
        for split in splits:
            X = (split.design or stage.output).values
            model = self._train(self._fit_call(pipeline, split))
            if pipeline.is_transductive:
                answers = inferred_answers(model, X)[split.test]
            else:
                side = self.inputs.beside_features(pipeline, visible[split.test])
                answers = answers_of(model, X[split.test], side)
            truth = self.labels[split.test]
            score = tuning_score(self.scoring, truth, scores_in(answers), predicted_in(answers))
            scores.append(float(score))
        return scores

    def _fit_candidate(self, pipeline: Pipeline) -> FittedPipeline:
        stage, _, visible = self.prepare(pipeline)
        model = self._load_model(pipeline)
        if model is None:
            call = self._fit_call(pipeline)
            model = self._train(call)
            self._store_model(pipeline, call)
        return FittedPipeline(pipeline, stage, model, visible)

    def _fit_call(self, pipeline: Pipeline, split: InnerSplit | None = None) -> _FitCall:
        """Make the model, and gather what to fit it on: the training fold, or one split of it."""
        stage, splits, visible = self.prepare(pipeline)
        design: Design = (split.design if split else None) or stage.output
        labelled = split.train if split else np.arange(len(self.labels))
        if pipeline.is_transductive:
            rows, places = np.arange(len(visible)), labelled
        else:
            unlabelled = np.arange(len(self.labels), len(visible))
            rows, places = np.r_[labelled, unlabelled], np.arange(len(labelled))
        y = np.full(len(rows), np.nan if is_continuous(self.labels) else -1)
        y[places] = self.labels[labelled]

        model, tags = self._make_model(pipeline), pipeline.model.tags
        give_groups(model, self.labels[labelled], self.groups[labelled])
        extras = self.inputs.beside_features(pipeline, visible[rows])
        if tags.takes_views:
            extras["blocks"] = design.blocks
        if has_fit_parameter(model, "splits"):
            if split:
                nested = inner_folds(self.labels[labelled], self.groups[labelled], None, self.seed)
                splits = [InnerSplit(places[train], places[test]) for train, test in nested]
            extras["splits"] = splits
        needs_no_copy = tags.shares_input and len(rows) == len(visible)
        return _FitCall(model, design.values if needs_no_copy else design.values[rows], y, extras)

    def _make_model(self, pipeline: Pipeline) -> Any:
        target_type = "continuous" if is_continuous(self.labels) else "classes"
        run = {"target_type": target_type, "device": self.device}
        if pipeline.model.tags.searches:
            run["scoring"] = self.scoring
        model = pipeline.make(pipeline.model, self.seed, **run)
        return model.on_kernel() if self.uses_kernel else model

    def _train(self, call: _FitCall) -> Any:
        started = time.perf_counter()
        call.model.fit(call.X, call.y, **call.extras)
        self._seconds += time.perf_counter() - started
        return call.model

    def _load_model(self, pipeline: Pipeline) -> Any:
        """The slow model that an earlier run trained in this fold, or None."""
        if not (self.key and pipeline.model.implements(Slow)):
            return None
        stored = self.cache.load_array(digest(self.key, pipeline.identity))
        if stored is None:
            return None
        self._seconds = np.nan
        return unpack(stored.tobytes(), [pipeline.model])

    def _store_model(self, pipeline: Pipeline, call: _FitCall) -> None:
        if self.key and isinstance(call.model, Slow) and call.model.is_slow(*call.X.shape):
            with suppress(UnsavableError):  # it is then only trained again
                content = np.frombuffer(pack(call.model, [pipeline.model]), np.uint8)
                self.cache.save_array(digest(self.key, pipeline.identity), content)


@contextmanager
def _collecting_warnings() -> Iterator[list[str]]:
    """Collect what concerns the user, such as a failure to converge, but no deprecation."""
    messages: list[str] = []
    with warnings.catch_warnings(record=True, action="default") as caught:
        yield messages
    messages += [
        str(warning.message).strip().partition("\n")[0]
        for warning in caught or ()
        if issubclass(warning.category, UserWarning | RuntimeWarning)
    ]
