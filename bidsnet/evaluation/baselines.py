"""What a pipeline has to beat: guessing, the covariates alone, and a plain linear model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bidsnet.evaluation.evaluator import Evaluation
from bidsnet.evaluation.probes import Outcome
from bidsnet.evaluation.runs import Runs
from bidsnet.models.base import Splits
from bidsnet.models.logistic import Logistic
from bidsnet.pipelines.pipeline import Pipeline, View
from bidsnet.pipelines.registry import StepInfo, registry

CHANCE, COVARIATES, LINEAR = BASELINES = "chance", "covariates", "linear-baseline"


@dataclass(eq=False, repr=False)
class _LogisticOrGuess(Logistic):
    """Guesses where the inner splits find nothing.

    Classes that were matched on the covariates would else score far below chance: whatever
    leans one way in a training set leans the other way in its test set.
    """

    def fit(self, X: Any, y: Any, splits: Splits = None) -> Self:
        super().fit(X, y, splits)
        counts = np.bincount(y)
        guessed = 0.5 if self.scoring == "roc_auc" else 1 / len(counts)
        if self.best_score_ <= guessed:
            self.coef_[:] = 0
            self.intercept_[:] = np.log(counts[1] / counts[0] if len(counts) == 2 else counts)
        return self


def covariates_pipeline(columns: Sequence[str], is_continuous: bool) -> Pipeline:
    """Logistic or ridge regression on splines of the columns."""
    model = _built_in("model", "ridge")
    if not is_continuous:
        model = replace(_built_in("model", "logistic"), cls=_LogisticOrGuess)
    scale = _built_in("transform", "scale")
    return Pipeline(COVARIATES, COVARIATES, (), (scale,), model, covariates=tuple(columns))


def linear_pipeline() -> Pipeline:
    """Ridge on Pearson edges, which every kind of input allows."""
    view = View(_built_in("builder", "pearson"), _built_in("features", "edges"), ())
    return Pipeline(LINEAR, "pearson+edges+ridge", (view,), (), _built_in("model", "ridge"))


def run_guessing(evaluation: Evaluation, guess: float | None = None) -> Runs:
    """The same score for everyone, and `guess` or else each training fold's best guess."""
    samples, fits = evaluation.samples, []
    n_outputs = len(samples.classes) if len(samples.classes) > 2 else 1
    for fold in evaluation.folds:
        answers = np.zeros((len(fold.test), n_outputs + 1))
        answers[:, -1] = best_guess(samples.labels[fold.train]) if guess is None else guess
        if samples.adjusted and not samples.classes:
            answers[:] = samples.labels.mean()  # Adjusting leaves every site at this mean.
        fits.append((fold.repeat, fold, Outcome(answers, {}, [])))
    return Runs(evaluation, Pipeline(CHANCE, CHANCE, (), (), _built_in("model", "ridge")), fits)


def best_guess(labels: np.ndarray) -> float:
    """The mean of a score, or the number of the commonest class."""
    return float(labels.mean() if labels.dtype.kind == "f" else np.bincount(labels).argmax())


def _built_in(kind: str, name: str) -> StepInfo:
    return next(s for s in registry().steps(kind) if (s.name, s.package) == (name, "bidsnet"))
