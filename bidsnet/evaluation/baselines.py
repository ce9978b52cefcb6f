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
from bidsnet.pipelines.grammar import parse_pipeline, views_for
from bidsnet.pipelines.pipeline import Pipeline
from bidsnet.pipelines.registry import built_in_step

BASELINES = "chance", "covariates", "linear-baseline", "predictors"
CHANCE, COVARIATES, LINEAR, PREDICTORS = BASELINES


@dataclass(eq=False, repr=False)
class _LogisticOrGuess(Logistic):
    """Logistic regression that guesses where the inner splits find nothing.

    Classes that were matched on the covariates would else score far below chance: whatever
    leans one way in a training set leans the other way in its test set.
    """

    def fit(self, X: Any, y: Any, splits: Splits = None) -> Self:
        """Fit as `logistic` does, and then drop weights that did not beat guessing."""
        super().fit(X, y, splits)
        counts = np.bincount(y)
        guessed = 0.5 if self.scoring == "roc_auc" else 1 / len(counts)
        if self.best_score_ <= guessed:
            self.coef_[:] = 0
            self.intercept_[:] = np.log(counts[1] / counts[0] if len(counts) == 2 else counts)
        return self


def covariates_pipeline(columns: Sequence[str], is_continuous: bool) -> Pipeline:
    """Logistic or ridge regression on splines of the columns."""
    model = built_in_step("model", "ridge")
    if not is_continuous:
        model = replace(built_in_step("model", "logistic"), source=_LogisticOrGuess)
    return Pipeline(COVARIATES, COVARIATES, (), (), model, covariates=tuple(columns))


def predictors_alone(joined: Pipeline) -> Pipeline:
    """Ridge on a pipeline's predictors, with its adjustments."""
    ridge = built_in_step("model", "ridge")
    alone = replace(joined, name=PREDICTORS, spec=PREDICTORS, views=(), transforms=(), model=ridge)
    return replace(alone, conditions={}).with_parameters({})


def connectome_alone(joined: Pipeline) -> Pipeline:
    """The same pipeline without its predictors."""
    return replace(joined, name=alone_name(joined), predictors=())


def alone_name(joined: Pipeline) -> str:
    """The name of a pipeline's `connectome_alone`."""
    return f"{joined.name} (connectome alone)"


def linear_pipeline(holds_weights: Sequence[bool]) -> Pipeline:
    """Ridge on Pearson edges, or on stored weights in those parts that hold them."""
    return parse_pipeline(f"{views_for(holds_weights, 'pearson+edges')}+ridge", LINEAR)


def run_guessing(evaluation: Evaluation, guess: float | None = None) -> Runs:
    """Give everyone the same score, and predict `guess` or else each training fold's best."""
    samples, fits = evaluation.samples, []
    n_outputs = len(samples.classes) if len(samples.classes) > 2 else 1
    for fold in evaluation.folds:
        answers = np.zeros((len(fold.test), n_outputs + 1))
        answers[:, -1] = best_guess(samples.labels[fold.train]) if guess is None else guess
        if samples.adjusted and not samples.classes:
            answers[:] = samples.labels.mean()  # Adjusting leaves every site at this mean.
        fits.append((fold.repeat, fold, Outcome(answers, {}, [])))
    return Runs(evaluation, Pipeline(CHANCE, CHANCE, (), (), built_in_step("model", "ridge")), fits)


def best_guess(labels: np.ndarray) -> float:
    """The mean of a score, or the number of the commonest class."""
    return float(labels.mean() if labels.dtype.kind == "f" else np.bincount(labels).argmax())
