"""Running pipelines over the folds of a cohort, in parallel, and never twice."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bidsnet import __version__
from bidsnet.evaluation.fitting import FoldTask
from bidsnet.evaluation.probes import Outcome, Predictions, Probe
from bidsnet.evaluation.splits import Fold, Samples, Scheme
from bidsnet.evaluation.stages import Input, Inputs
from bidsnet.parallel import Workers
from bidsnet.pipelines.pipeline import Pipeline
from bidsnet.statistics.scores import Scoring
from bidsnet.util.keys import derive_seed, digest
from bidsnet.util.storage import Cache

# Raise this when fitting or tuning changes what an unchanged pipeline predicts.
_VERSION = 3
_FOLDS_IN_A_BATCH = 20
PREDICTIONS = Predictions()


class Request(NamedTuple):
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
        if not self.samples.classes:
            return "r"
        return "auc" if self.scoring == "roc_auc" else "accuracy"

    @property
    def chance(self) -> float:
        """The main metric without any information: for accuracy, the largest class's share."""
        if self.main_metric != "accuracy":
            return 0.5 if self.main_metric == "auc" else 0.0
        return float(np.bincount(self.samples.labels).max() / len(self.samples.labels))


@dataclass(frozen=True, eq=False)
class Evaluator(Evaluation):
    load_views: Callable[[Sequence[Pipeline]], Mapping[str, Input]]
    inputs_key: str
    """Identifies the scans behind the rows."""
    refit_inner: bool
    workers: Workers
    cache: Cache
    device: str = "cpu"

    def folds_of(self, pipeline: Pipeline) -> Sequence[Fold]:
        return self.folds if pipeline.balance_loo else self._unbalanced_folds

    @cached_property
    def everyone(self) -> Fold:
        """The fold of the final model: it trains on all labels, and holds nobody out."""
        rows = np.arange(len(self.samples.labels) + len(self.samples.unlabelled_groups))
        labelled, unlabelled = np.split(rows, [len(self.samples.labels)])
        return Fold(0, "all", labelled, rows[:0], unlabelled=tuple(unlabelled.tolist()))

    def requests(self, pipeline: Pipeline, probe: Probe = PREDICTIONS) -> list[Request]:
        return [Request(pipeline, fold, probe) for fold in self.folds_of(pipeline)]

    def run(self, pipelines: Sequence[Pipeline], label: str) -> list[list[Outcome]]:
        """Each pipeline's outcome in each fold."""
        found = iter(self.fetch([r for p in pipelines for r in self.requests(p)], label))
        return [[Outcome(**next(found)) for _ in self.folds] for _ in pipelines]

    def fetch(self, requests: Sequence[Request], label: str) -> list[Any]:
        """What each probe gives: from the cache, or else computed and then read from there."""
        keys = list(map(self._key, requests))
        found = {
            key: _load(self.cache, key, r.probe) for key, r in zip(keys, requests, strict=True)
        }
        due = {key: r for key, r in zip(keys, requests, strict=True) if found[key] is None}
        if due:
            self._compute(due, label)
            found |= {key: _load(self.cache, key, r.probe) for key, r in due.items()}
        return [found[key] for key in keys]

    def load_inputs(self, pipelines: Sequence[Pipeline]) -> Inputs:
        return Inputs(self.load_views(pipelines), self.table)

    def task(self, fold: Fold, inputs: Inputs) -> FoldTask:
        """The one place where labels leave the evaluator: those of the training rows."""
        labels, groups = self.samples.labels[fold.train], self.samples.groups[fold.train]
        if self.samples.adjusted:
            labels = self.samples.adjusted.for_training(labels, fold.train)
        seed = derive_seed(self.seed, "fit", fold.repeat, fold.name)
        slow_models = self.cache, digest(self._fold_key(fold), self._table_key(self.table.columns))
        options = self.scoring, self.refit_inner, self.device, slow_models
        return FoldTask(fold, labels, groups, inputs, seed, *options)

    def batches_on_gpu(self, pipeline: Pipeline) -> bool:
        """Whether its folds are trained together, in this process."""
        if self.device == "cpu" or self.workers.scheduler or pipeline.tuned:
            return False
        model = pipeline.model.make({}, 0, device=self.device)
        return hasattr(model, "uses_gpu") and model.uses_gpu()

    def _compute(self, due: Mapping[str, Request], label: str) -> None:
        pipelines = {request.pipeline.identity: request.pipeline for request in due.values()}
        views = {name: _view_keys(pipeline) for name, pipeline in pipelines.items()}
        on_gpu = {name for name, pipeline in pipelines.items() if self.batches_on_gpu(pipeline)}
        inputs = self.load_inputs([c for p in pipelines.values() for c in p.candidates()])

        # Pipelines that start from the same features share a job, and so their fitted stages.
        jobs: dict[tuple[Any, ...], _Job] = {}
        batches: dict[str | None, list[_Job]] = {}
        for key, request in due.items():
            name = request.pipeline.identity
            batch = name if name in on_gpu and not request.probe.job else None
            place = request.pipeline.spec, views[name], request.fold, request.probe.job, batch
            if place not in jobs:
                own = replace(inputs, views={view: inputs.views[view] for view in views[name]})
                jobs[place] = _Job(self.task(request.fold, own), {}, self.cache)
                batches.setdefault(batch, []).append(jobs[place])
            jobs[place].requests[key] = request
        self.workers.map(_Job.run, batches.pop(None, []), label)
        size = _FOLDS_IN_A_BATCH
        chunks = [own[i : i + size] for own in batches.values() for i in range(0, len(own), size)]
        Workers(1, self.workers.progress).map(
            _run_together, chunks, f"{label}, in batches on the GPU"
        )

    def _key(self, request: Request) -> str:
        pipeline, fold, probe = request
        columns = self._table_key(pipeline.columns)
        return digest(pipeline.identity, columns, self._fold_key(fold), probe.key)

    def _fold_key(self, fold: Fold) -> str:
        if fold not in self._known:
            self._known[fold] = digest(self._shared_key, asdict(fold))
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
        return digest(__version__, _VERSION, options, samples.labels, samples.groups, adjusted)

    @cached_property
    def _unbalanced_folds(self) -> list[Fold]:
        return [fold.unbalanced() for fold in self.folds]


@dataclass(frozen=True, eq=False)
class _Job:
    task: FoldTask
    requests: dict[str, Request]
    cache: Cache

    def fresh_task(self) -> FoldTask:
        """So that the job list keeps no fitted stages."""
        return replace(self.task, label_free={})

    def run(self, task: FoldTask | None = None) -> None:
        task = task or self.fresh_task()
        for key in sorted(self.requests, key=lambda key: self.requests[key].pipeline.identity):
            pipeline, _, probe = self.requests[key]
            save = self.cache.save_array if probe.gives_array else self.cache.save
            save(key, probe(task, pipeline))


def _run_together(jobs: Sequence[_Job]) -> None:
    tasks = [job.fresh_task() for job in jobs]
    FoldTask.fit_together(tasks, next(iter(jobs[0].requests.values())).pipeline)
    for job, task in zip(jobs, tasks, strict=True):
        job.run(task)


def _load(cache: Cache, key: str, probe: Probe) -> Any:
    return cache.load_array(key) if probe.gives_array else cache.load(key)


def _view_keys(pipeline: Pipeline) -> tuple[str, ...]:
    return tuple(sorted({c.view_key(view) for c in pipeline.candidates() for view in c.views}))
