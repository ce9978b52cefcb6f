"""Running pipelines over the folds of a cohort, in parallel, and never twice."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import sklearn

from bidsnet import __version__
from bidsnet.contracts.capabilities import Batching
from bidsnet.evaluation.fitting import FoldTask
from bidsnet.evaluation.probes import Predictions, Probe
from bidsnet.evaluation.shared import SharedView, can_use_kernel, learns_from_half
from bidsnet.evaluation.splits import Fold, Samples, Scheme
from bidsnet.evaluation.stages import Inputs, ViewInput
from bidsnet.parallel import Workers
from bidsnet.pipelines.pipeline import Pipeline
from bidsnet.statistics.scores import Scoring
from bidsnet.util.keys import derive_seed, digest
from bidsnet.util.storage import Cache

# Raise this when fitting or tuning changes what an unchanged pipeline predicts.
_VERSION = 5
_FOLDS_IN_A_BATCH = 20
_HALF_AS_GOOD_AS_ALL = 250
PREDICTIONS = Predictions()


class Request(NamedTuple):
    """One question to one pipeline in one fold. By default it asks for the predictions.

    Examples
    --------
    >>> import bidsnet
    >>> from bidsnet.testing import toy_evaluator
    >>> evaluator, pipeline = toy_evaluator("auto")
    >>> (outcome,) = evaluator.fetch([bidsnet.Request(pipeline, evaluator.folds[0])], "Fold")
    >>> len(outcome["answers"])
    10
    """

    pipeline: Pipeline
    fold: Fold
    probe: Probe = PREDICTIONS


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The rows, how they are split, and what they are judged by."""

    samples: Samples
    scheme: Scheme
    folds: Sequence[Fold]
    seed: int
    scoring: Scoring
    table: pd.DataFrame
    """The columns that pipelines read, for the labelled rows and then the unlabelled."""

    @property
    def main_metric(self) -> str:
        """The name of the metric that the verdict goes by."""
        if not self.samples.classes:
            return "r"
        return "auc" if self.scoring == "roc_auc" else "accuracy"

    @property
    def chance(self) -> float:
        """The main metric without any information: for accuracy, the largest class's share."""
        if self.main_metric != "accuracy":
            return 0.5 if self.main_metric == "auc" else 0.0
        return float(np.bincount(self.samples.labels).max() / len(self.samples.labels))


@dataclass(frozen=True, eq=False, kw_only=True)
class Evaluator(Evaluation):
    """Answers requests about a cohort's folds, in parallel, and keeps every answer in the cache.

    An explainer has one as ``context.evaluator``.

    Attributes
    ----------
    samples : Samples
        ``samples.labels`` and ``samples.groups`` have a value for each row with a label.
    folds : sequence of Fold
    seed : int
    table : DataFrame
        The columns that pipelines read.
    main_metric : {"auc", "accuracy", "r"}
    chance : float
        What guessing scores on that metric.

    Examples
    --------
    >>> from bidsnet.testing import toy_evaluator
    >>> evaluator, pipeline = toy_evaluator("auto")
    >>> len(evaluator.fetch(evaluator.requests(pipeline), "Folds")), evaluator.main_metric
    (3, 'auc')
    """

    load_views: Callable[[Sequence[Pipeline]], Mapping[str, ViewInput]]
    inputs_key: str
    """Identifies the scans behind the rows."""
    refit_inner: bool
    workers: Workers
    cache: Cache
    device: str = "cpu"

    def folds_of(self, pipeline: Pipeline) -> Sequence[Fold]:
        """A pipeline's folds. They differ only where leave-one-out is not to be balanced."""
        return self.folds if pipeline.balance_loo else self._unbalanced_folds

    def first_repeats(self, count: int | None) -> Self:
        """Return an evaluator of the first repeats alone or, given None, of all."""
        if count is None or count >= self.folds[-1].repeat:
            return self
        return replace(self, folds=[fold for fold in self.folds if fold.repeat <= count])

    @cached_property
    def everyone(self) -> Fold:
        """The fold of the final model: it trains on all who may, and holds nobody out.

        In a large cohort it shares the first fold's half, which spares a pass over everyone.
        """
        rows = np.arange(len(self.samples.labels) + len(self.samples.unlabelled_groups))
        labelled, unlabelled = np.split(rows, [len(self.samples.labels)])
        half = self.folds[0].half
        if half and len(half.rows) < _HALF_AS_GOOD_AS_ALL:
            half = None
        train = self.samples.among_trainers(labelled)
        return Fold(0, "all", train, rows[:0], unlabelled=tuple(unlabelled.tolist()), half=half)

    def requests(self, pipeline: Pipeline, probe: Probe = PREDICTIONS) -> list[Request]:
        """List a request for each of a pipeline's folds."""
        return [Request(pipeline, fold, probe) for fold in self.folds_of(pipeline)]

    def fetch(self, requests: Sequence[Request], label: str) -> list[Any]:
        """Return each request's answer, computing those that the cache lacks under a `label`."""
        keys = list(map(self._key, requests))
        distinct = dict(zip(keys, requests, strict=True))
        answers = {key: self._load(key, request) for key, request in distinct.items()}
        if due := {key: distinct[key] for key, answer in answers.items() if answer is None}:
            self._compute(due, label)
            answers |= {key: self._load(key, request) for key, request in due.items()}
        return [answers[key] for key in keys]

    def load_inputs(self, pipelines: Sequence[Pipeline]) -> Inputs:
        """Load everyone's features for some pipelines, none of whose parameters may be a list."""
        return Inputs(self.load_views(pipelines), self.table)

    def task(self, fold: Fold, inputs: Inputs) -> FoldTask:
        """Make one fold's task. Only here do labels leave the evaluator: the training rows'."""
        labels = self.samples.labels[fold.train]
        if self.samples.adjusted:
            labels = self.samples.adjusted.for_training(labels, fold.train)
        fold_key = digest(self._fold_key(fold), self._table_key(self.table.columns))
        return FoldTask(
            fold=fold,
            labels=labels,
            groups=self.samples.groups[fold.train],
            inputs=inputs,
            seed=derive_seed(self.seed, "fit", fold.repeat, fold.name),
            scoring=self.scoring,
            refit_inner=self.refit_inner,
            device=self.device,
            cache=self.cache,
            key=fold_key,
        )

    def batches_on_gpu(self, pipeline: Pipeline) -> bool:
        """Whether a pipeline's folds are trained together, in this process."""
        if self.device == "cpu" or self.workers.scheduler or pipeline.tuned:
            return False
        if not pipeline.model.implements(Batching):
            return False
        return pipeline.make(pipeline.model, 0, device=self.device).trains_on_gpu()

    def _load(self, key: str, request: Request) -> Any:
        return self.cache.load_array(key) if request.probe.gives_array else self.cache.load(key)

    def _compute(self, due: Mapping[str, Request], label: str) -> None:
        pipelines = {request.pipeline.identity: request.pipeline for request in due.values()}
        view_keys = {name: _view_keys(pipeline) for name, pipeline in pipelines.items()}
        on_gpu = {name for name, pipeline in pipelines.items() if self.batches_on_gpu(pipeline)}
        inputs = self.load_inputs([c for p in pipelines.values() for c in p.candidates()])

        # Pipelines that start from the same features share a job, and so their fitted stages.
        jobs: dict[tuple[Any, ...], _Job] = {}
        batches: dict[str | None, list[_Job]] = {}
        for key, request in due.items():
            name = request.pipeline.identity
            batch = name if name in on_gpu and not request.probe.job else None
            place = request.pipeline.spec, view_keys[name], request.fold, request.probe.job, batch
            if place not in jobs:
                views = {view: inputs.views[view] for view in view_keys[name]}
                task = self.task(request.fold, replace(inputs, views=views))
                jobs[place] = _Job(task, {})
                batches.setdefault(batch, []).append(jobs[place])
            jobs[place].requests[key] = request
        self.workers.map(_run_in_turn, self._bundle(batches.pop(None, [])), label)
        chunks = [
            batch_jobs[start : start + _FOLDS_IN_A_BATCH]
            for batch_jobs in batches.values()
            for start in range(0, len(batch_jobs), _FOLDS_IN_A_BATCH)
        ]
        this_process = Workers(1, self.workers.progress)
        this_process.map(_run_together, chunks, f"{label}, in batches on the GPU")

    def _bundle(self, jobs: Sequence["_Job"]) -> list[list["_Job"]]:
        """Put the jobs that share features into one worker, or a few where workers are to spare."""
        by_half: dict[tuple[str, ...], list[_Job]] = {}
        alone = []
        for job in jobs:
            if job.task.fold.half and job.shares_features:
                place = job.task.fold.half.key, *job.task.inputs.views
                by_half.setdefault(place, []).append(job)
            else:
                alone.append([job])
        count = math.ceil(self.workers.count / max(len(by_half), 1))
        bundles = [of_half[start::count] for of_half in by_half.values() for start in range(count)]
        return [*filter(None, bundles), *alone]

    def _key(self, request: Request) -> str:
        pipeline, fold, probe = request
        columns = self._table_key(pipeline.columns)
        return digest(pipeline.identity, columns, self._fold_key(fold), probe.key)

    def _fold_key(self, fold: Fold) -> str:
        if fold not in self._known:
            half = fold.half and fold.half.key
            self._known[fold] = digest(self._shared_key, vars(fold) | {"half": half})
        return self._known[fold]

    def _table_key(self, columns: Sequence[str]) -> str:
        names = tuple(columns)
        if names not in self._known:
            self._known[names] = digest([self.table[name].tolist() for name in names])
        return self._known[names]

    @cached_property
    def _known(self) -> dict[Any, str]:
        return {}

    @cached_property
    def _shared_key(self) -> str:
        options = self.inputs_key, self.seed, self.scoring, self.refit_inner
        samples = self.samples
        adjusted = self._table_key(list(samples.adjusted.table)) if samples.adjusted else None
        versions = __version__, _VERSION, sklearn.__version__
        return digest(versions, options, samples.labels, samples.groups, adjusted)

    @cached_property
    def _unbalanced_folds(self) -> list[Fold]:
        return [fold.unbalanced() for fold in self.folds]


@dataclass(eq=False)
class Ticket:
    """Some requests of a `Batch` and, once that has run, their answers."""

    requests: Sequence[Request]
    answers: list[Any] = field(default_factory=list)

    def __iter__(self) -> Iterator[tuple[Request, Any]]:
        return zip(self.requests, self.answers, strict=True)


@dataclass(eq=False)
class Batch:
    """Gathers requests, so that one fit in each fold answers them all."""

    evaluator: Evaluator
    tickets: list[Ticket] = field(default_factory=list)

    def submit(self, requests: Sequence[Request]) -> Ticket:
        """Add requests. Their answers are on the ticket after `run`."""
        self.tickets.append(Ticket(requests))
        return self.tickets[-1]

    def run(self, label: str) -> None:
        """Answer everything that was submitted."""
        requests = [request for ticket in self.tickets for request in ticket.requests]
        answers = iter(self.evaluator.fetch(requests, label))
        for ticket in self.tickets:
            ticket.answers = [next(answers) for _ in ticket.requests]


@dataclass(frozen=True, eq=False)
class _Job:
    """All that is asked in one fold of the pipelines that start from the same features."""

    task: FoldTask
    requests: dict[str, Request]

    @property
    def shares_features(self) -> bool:
        """Whether it needs features that are the same in every fold of its half."""
        pipelines = {id(request.pipeline): request.pipeline for request in self.requests.values()}
        return any(
            can_use_kernel(pipeline, self.task.inputs)
            or any(learns_from_half(pipeline.candidates()[0], view) for view in pipeline.views)
            for pipeline in pipelines.values()
        )

    def fresh_task(self, shared: dict[tuple[str, str], SharedView]) -> FoldTask:
        """Copy the task, so that the list of jobs keeps no fitted stages."""
        return replace(self.task, label_free={}, shared=shared)

    def run(self, task: FoldTask) -> None:
        """Put each answer into the cache."""
        for key in sorted(self.requests, key=lambda key: self.requests[key].pipeline.identity):
            pipeline, _, probe = self.requests[key]
            save = task.cache.save_array if probe.gives_array else task.cache.save
            save(key, probe(task, pipeline))


def _run_in_turn(jobs: Sequence[_Job]) -> None:
    shared: dict[tuple[str, str], SharedView] = {}
    for job in jobs:
        job.run(job.fresh_task(shared))


def _run_together(jobs: Sequence[_Job]) -> None:
    shared: dict[tuple[str, str], SharedView] = {}
    tasks = [job.fresh_task(shared) for job in jobs]
    FoldTask.fit_together(tasks, next(iter(jobs[0].requests.values())).pipeline)
    for job, task in zip(jobs, tasks, strict=True):
        job.run(task)


def _view_keys(pipeline: Pipeline) -> tuple[str, ...]:
    return tuple(sorted({c.view_key(view) for c in pipeline.candidates() for view in c.views}))
