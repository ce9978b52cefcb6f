"""Running pipelines over the folds of a cohort, in parallel, and never twice."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property

from bidsnet import __version__
from bidsnet.evaluation.fitting import FoldTask, Outcome
from bidsnet.evaluation.splits import Fold, Samples, Scheme
from bidsnet.evaluation.stages import Inputs
from bidsnet.keys import derive_seed, digest
from bidsnet.parallel import Workers
from bidsnet.pipeline import Pipeline
from bidsnet.statistics.scores import Scoring
from bidsnet.storage import Cache

# Raise this when fitting or tuning changes what an unchanged pipeline predicts.
_VERSION = 1


@dataclass(frozen=True, eq=False)
class Evaluator:
    samples: Samples
    scheme: Scheme
    folds: Sequence[Fold]
    load_inputs: Callable[[Sequence[Pipeline]], Inputs]
    inputs_key: str
    """Identifies the scans behind the rows."""
    seed: int
    scoring: Scoring
    refit_inner: bool
    workers: Workers
    cache: Cache

    @property
    def main_metric(self) -> str:
        return "auc" if self.scoring == "roc_auc" else "accuracy"

    @property
    def chance(self) -> float:
        """The main metric without any information: for accuracy, the larger class's share."""
        share = float(self.samples.labels.mean())
        return 0.5 if self.scoring == "roc_auc" else max(share, 1 - share)

    def folds_of(self, pipeline: Pipeline) -> Sequence[Fold]:
        return self.folds if pipeline.balance_loo else self._unbalanced_folds

    @cached_property
    def _unbalanced_folds(self) -> list[Fold]:
        return [fold.unbalanced() for fold in self.folds]

    def run(self, pipelines: Sequence[Pipeline], label: str) -> list[list[Outcome]]:
        """Each pipeline's outcome in each fold."""
        shared = digest(__version__, _VERSION, self.inputs_key, self.seed, self.scoring)
        shared = digest(shared, self.samples.labels, self.samples.groups, self.refit_inner)
        folds = {fold for pipeline in pipelines for fold in self.folds_of(pipeline)}
        fold_keys = {fold: digest(shared, asdict(fold)) for fold in folds}
        keys = []
        for pipeline in pipelines:
            own = digest(pipeline.spec, pipeline.key(*pipeline.steps.values()))
            keys.append([digest(own, fold_keys[fold]) for fold in self.folds_of(pipeline)])
        found = {key: self.cache.load(key) for row in keys for key in row}

        # Pipelines that start from the same features share a job, and so their fitted stages.
        due: dict[tuple[str, tuple[str, ...], Fold], dict[str, Pipeline]] = {}
        for pipeline, row in zip(pipelines, keys, strict=True):
            views = _view_keys(pipeline)
            for fold, key in zip(self.folds_of(pipeline), row, strict=True):
                if found[key] is None:
                    due.setdefault((pipeline.spec, views, fold), {})[key] = pipeline
        needed = {id(p): p for by_key in due.values() for p in by_key.values()}
        inputs = self.load_inputs([c for p in needed.values() for c in p.candidates()])
        jobs = [
            _Job(self.task(fold, {v: inputs[v] for v in views}), by_key, self.cache)
            for (_, views, fold), by_key in due.items()
        ]
        for done in self.workers.map(_Job.run, jobs, label):
            found |= done
        return [[Outcome(**found[key]) for key in row] for row in keys]

    def task(self, fold: Fold, inputs: Inputs) -> FoldTask:
        """The one place where labels leave the evaluator: those of the training rows."""
        labels, groups = self.samples.labels[fold.train], self.samples.groups[fold.train]
        seed = derive_seed(self.seed, "fit", fold.repeat, fold.name)
        return FoldTask(fold, labels, groups, inputs, seed, self.scoring, self.refit_inner)


@dataclass(frozen=True, eq=False)
class _Job:
    task: FoldTask
    pipelines: dict[str, Pipeline]
    cache: Cache

    def run(self) -> dict[str, object]:
        task = replace(self.task)  # so that the job list keeps no fitted stages
        for key, pipeline in self.pipelines.items():
            self.cache.save(key, asdict(task.outcome(pipeline)))
        # Read back, so that a fresh result is the same as a reused one in every detail.
        return {key: self.cache.load(key) for key in self.pipelines}


def _view_keys(pipeline: Pipeline) -> tuple[str, ...]:
    return tuple(sorted({c.view_key(view) for c in pipeline.candidates() for view in c.views}))
