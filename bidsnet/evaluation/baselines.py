"""What connectivity has to beat: guessing, and the covariates alone."""

from collections.abc import Sequence

import numpy as np

from bidsnet.evaluation.evaluator import Evaluation
from bidsnet.evaluation.probes import Outcome
from bidsnet.evaluation.runs import Runs
from bidsnet.pipeline import Pipeline
from bidsnet.registry import StepInfo, registry

CHANCE, COVARIATES = BASELINES = "chance", "covariates"


def covariates_pipeline(columns: Sequence[str], is_continuous: bool) -> Pipeline:
    scale, model = (
        _built_in("transform", "scale"),
        _built_in("model", "ridge" if is_continuous else "logistic"),
    )
    return Pipeline(COVARIATES, COVARIATES, (), (scale,), model, covariates=tuple(columns))


def guessing(evaluation: Evaluation) -> Runs:
    """The same score for everyone, and each training fold's commonest class or its mean."""
    samples, fits = evaluation.samples, []
    n_outputs = len(samples.classes) if len(samples.classes) > 2 else 1
    for fold in evaluation.folds:
        labels = samples.labels[fold.train]
        answers = np.zeros((len(fold.test), n_outputs + 1))
        answers[:, -1] = np.bincount(labels).argmax() if samples.classes else labels.mean()
        fits.append((fold.repeat, fold, Outcome(answers, {}, [])))
    return Runs(evaluation, Pipeline(CHANCE, CHANCE, (), (), _built_in("model", "ridge")), fits)


def _built_in(kind: str, name: str) -> StepInfo:
    return next(s for s in registry().steps(kind) if (s.name, s.package) == (name, "bidsnet"))
