"""What can be asked of a pipeline in a fold. All that is asked at once shares one fit."""

import hashlib
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from bidsnet.errors import DataError
from bidsnet.evaluation.fitting import FoldTask
from bidsnet.pipelines.pipeline import Pipeline
from bidsnet.pipelines.registry import registry
from bidsnet.util.keys import Opaque, digest, is_plain


@dataclass(frozen=True, eq=False)
class Probe:
    """A question to a pipeline in one fold. A subclass implements ``__call__(task, pipeline)``.

    It runs in a worker. Its answer is cached by its class, its package's version and its dataclass
    fields, so a subclass with parameters has to be a dataclass too.

    Attributes
    ----------
    gives_array : bool
        With False, its answer is anything that JSON can hold.
    version : int
        Raise it when its answers change.

    Examples
    --------
    >>> import bidsnet
    >>> from bidsnet.testing import toy_task
    >>> class Weights(bidsnet.Probe):
    ...     def __call__(self, task, pipeline):
    ...         return task.fit(pipeline).model.coef_
    >>> Weights()(*toy_task("pearson+edges+ridge")).shape
    (1, 66)
    """

    gives_array: ClassVar[bool] = True
    version: ClassVar[int] = 1

    def __call__(self, task: FoldTask, pipeline: Pipeline) -> Any:
        raise NotImplementedError

    @cached_property
    def key(self) -> str:
        """A digest of all that decides its answers."""
        values = [_shorten(getattr(self, part.name)) for part in fields(self) if part.compare]
        return digest(registry().code_identity(type(self)), self.version, values)

    @property
    def job(self) -> int:
        """0 if it shares the fold's fit. Probes with another number run as a job of their own."""
        return 0


def _shorten(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.shape, str(value.dtype), hashlib.sha256(value.tobytes()).hexdigest()
    return [_shorten(item) for item in value] if isinstance(value, list) else value


@dataclass(frozen=True)
class Outcome:
    """What a pipeline did in one fold."""

    answers: Any
    """For the held-out rows; see `evaluation.answers`."""
    chosen: dict[str, Any]
    """The tuned values, by STEP.PARAMETER."""
    notes: list[str]
    inner_splits: int = 0
    """How many splits of the training rows there were to tune on."""
    unadjusted: dict[str, int] = field(default_factory=dict)
    """For each site or confound column, the held-out rows that it could not be taken out of."""


class Predictions(Probe):
    """Gives an `Outcome`'s fields, for the held-out rows or, without any, for the unlabelled."""

    gives_array = False

    def __call__(self, task: FoldTask, pipeline: Pipeline) -> dict[str, Any]:
        task = task.quickest(pipeline)
        fitted, warnings, _ = task.timed_fit(pipeline)
        rows = task.fold.test if len(task.fold.test) else np.array(task.fold.unlabelled, int)
        answers = fitted.answers(task.inputs, rows) if len(rows) else np.empty((0, 2))
        if not np.isfinite(answers).all():
            raise DataError(
                f"{pipeline.name} gave scores that are not finite in fold {task.fold.name}. "
                f"Check the parameters of {pipeline.model.name}."
            )
        chosen, notes = {}, set(warnings)
        for name, parameter in pipeline.tuned:
            value = fitted.pipeline.parameters[name][parameter]
            chosen[f"{name}.{parameter}"] = str(value) if isinstance(value, Opaque) else value
        steps = [(stage.name, stage.step) for stage in fitted.stage.lineage()]
        for name, step in [*steps, (pipeline.model.name, fitted.model)]:
            for key, value in getattr(step, "best_params_", {}).items():
                value = value.tolist() if hasattr(value, "tolist") else value
                chosen[f"{name}.{key}"] = value if is_plain(value) else str(Opaque(value, ""))
            notes |= {f"{name}: {note}" for note in getattr(step, "notes_", ())}
        unadjusted = fitted.left_unadjusted(task.inputs, rows)
        outcome = Outcome(answers.tolist(), chosen, sorted(notes), len(task.inner_rows), unadjusted)
        return asdict(outcome)
