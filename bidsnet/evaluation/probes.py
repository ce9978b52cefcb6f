"""What can be asked of a pipeline in a fold. All that is asked at once shares one fit."""

import hashlib
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from bidsnet.errors import DataError
from bidsnet.evaluation.fitting import FoldTask
from bidsnet.pipelines.pipeline import Pipeline
from bidsnet.util.keys import digest


@dataclass(frozen=True, eq=False)
class Probe:
    """Runs in a worker, and is cached by its class and fields. It gives an array, or JSON."""

    gives_array: ClassVar[bool] = True
    version: ClassVar[int] = 1

    def __call__(self, task: FoldTask, pipeline: Pipeline) -> Any:
        raise NotImplementedError

    @cached_property
    def key(self) -> str:
        values = [getattr(self, part.name) for part in fields(self) if part.compare]
        return digest(type(self).__qualname__, self.version, [_summary(v) for v in values])

    @property
    def job(self) -> int:
        """Probes with another number than 0 need no fit, and run as jobs of their own."""
        return 0


@dataclass(frozen=True)
class Outcome:
    """What a pipeline did in one fold."""

    answers: Any
    """For the held-out rows; see `evaluation.fitted`."""
    chosen: dict[str, Any]
    """The tuned values, by STEP.PARAMETER."""
    notes: list[str]
    inner_splits: int = 0
    """How many splits of the training rows there were to tune on."""
    unadjusted: dict[str, int] = field(default_factory=dict)
    """For each site or confound column, the held-out rows that it could not be taken out of."""


def _summary(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.shape, hashlib.sha256(value.tobytes()).hexdigest()
    return [*map(_summary, value)] if isinstance(value, list) else value


class Predictions(Probe):
    """An `Outcome`'s fields: for the held-out rows or, where there are none, the unlabelled."""

    gives_array = False

    def __call__(self, task: FoldTask, pipeline: Pipeline) -> dict[str, Any]:
        fitted, notes, _ = task.recorded_fit(pipeline)
        rows = task.fold.test if len(task.fold.test) else np.array(task.fold.unlabelled, int)
        answers = fitted.answers(task.inputs, rows) if len(rows) else np.empty((0, 2))
        if not np.isfinite(answers).all():
            raise DataError(
                f"{pipeline.name} gave scores that are not finite in fold {task.fold.name}. "
                f"Check the parameters of {pipeline.model.name}."
            )
        steps = [(stage.name, stage.step) for stage in fitted.stage.lineage()]
        steps.append((pipeline.model.name, fitted.model))
        chosen = {f"{s}.{p}": fitted.pipeline.parameters[s][p] for s, p in pipeline.tuned}
        for name, step in steps:
            chosen |= {f"{name}.{p}": v for p, v in getattr(step, "best_params_", {}).items()}
            notes = notes + [f"{name}: {note}" for note in getattr(step, "notes_", ())]
        record = len(task.inner_rows), fitted.left_unadjusted(task.inputs, rows)
        return asdict(Outcome(answers.tolist(), chosen, sorted(set(notes)), *record))


class TrainingTime(Probe):
    """The seconds that the model took, with its tuning; NaN if it had been trained earlier."""

    def __call__(self, task: FoldTask, pipeline: Pipeline) -> np.ndarray:
        return np.array([task.recorded_fit(pipeline).seconds])
