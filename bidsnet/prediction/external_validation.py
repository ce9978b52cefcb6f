"""A saved model's metrics and calibration on people whom it was not trained on."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bidsnet.analysis.counting import overview_of
from bidsnet.analysis.publishing import publish
from bidsnet.cohort.relatives import Relatives
from bidsnet.cohort.variables import Variables
from bidsnet.evaluation.baselines import best_guess, run_guessing
from bidsnet.evaluation.evaluator import Evaluation
from bidsnet.evaluation.probes import Outcome
from bidsnet.evaluation.runs import Runs
from bidsnet.evaluation.saved import SavedModel
from bidsnet.evaluation.splits import Fold, Samples, Scheme
from bidsnet.explainers.contract import Finding
from bidsnet.figures.results import calibration_figure
from bidsnet.report.wording import add_wording
from bidsnet.results.added_value import ConditionalTest
from bidsnet.results.folder import AnalysisFolder
from bidsnet.results.summary import summarise
from bidsnet.results.verdict import Verdict
from bidsnet.statistics.calibration import calibration_bins, calibration_line

_COLUMNS = {
    "n": "The people in this bin of the predictions.",
    "predicted": "Their mean predicted probability, or value.",
    "observed": "The share of them for whom it came true, or their mean observed value.",
    "slope": (
        "Of the observed on the predicted (for classes, in log odds); 1 is ideal, and less is "
        "overconfident."
    ),
    "intercept": "Of that line; 0 is ideal.",
    "brier": "The mean squared error of the probabilities.",
}


def validate(
    folder: AnalysisFolder,
    model: SavedModel,
    relatives: Relatives,
    columns: pd.DataFrame,
    rows: np.ndarray,
    predictions: pd.DataFrame,
    answers: np.ndarray,
    probabilities: np.ndarray | None,
    cautions: list[str],
) -> tuple[Verdict, Path]:
    """`columns` are those that the model reads. `rows` have a label, and are new to the model."""
    cohort, pipeline = relatives.cohort, model.fitted.pipeline
    labels, everyone = cohort.labels[rows], np.arange(len(rows))
    groups, people = relatives.groups[rows], relatives.people[rows]
    samples = Samples(labels, groups, cohort.classes.names, people=people)
    fold, scheme = Fold(1, "external", everyone[:0], everyone), Scheme("external")
    evaluation = Evaluation(
        samples, scheme, [fold], model.about.seed, "roc_auc", columns.iloc[rows]
    )
    runs = Runs(evaluation, pipeline, [(1, fold, Outcome(answers[rows], {}, []))])
    guess = best_guess(labels) if model.about.guess is None else model.about.guess

    variables = Variables(cohort).lenient
    usual = variables.usual() | variables.of_the_scans()
    covariates = variables.default_covariates(usual)
    test = ConditionalTest(samples, variables.covariate_table(covariates).iloc[rows])
    results = summarise(
        [runs],
        [run_guessing(evaluation, guess)],
        [None],
        cohort.identities.iloc[rows],
        None,
        test if covariates else None,
    )
    findings = _calibration(
        model, labels, answers[rows], None if probabilities is None else probabilities[rows]
    )
    unused: dict[str, Any] = dict.fromkeys(("folds", "tuning", "baselines"), pd.DataFrame())
    results = replace(
        results, predictions=predictions, findings={f.name: f for f in findings}, **unused
    )
    overview = overview_of(
        relatives,
        [pipeline],
        rows.tolist(),
        settings=folder.settings,
        covariates=covariates,
        cautions=[*cautions, *Variables(cohort).doubts_of_usual()],
        knows_training_guess=model.about.guess is not None,
    )
    results = add_wording(overview, results)
    return results.verdict, publish(folder, overview, results, cohort, {})


def _calibration(
    model: SavedModel, labels: np.ndarray, answers: np.ndarray, probabilities: np.ndarray | None
) -> list[Finding]:
    classes, estimator, weights = model.about.classes, model.fitted.model, np.ones(len(labels))
    caption = (
        "People in bins by their prediction. On the dotted line, a prediction means what it says."
    )
    if not classes:
        predicted, observed = answers[:, -1], labels
    elif probabilities is None:
        return []
    else:
        chosen = probabilities.argmax(axis=1) if len(classes) > 2 else np.ones(len(labels), int)
        predicted, observed = probabilities[np.arange(len(labels)), chosen], labels == chosen
        caption += (
            " The probability is that of "
            f"{'the predicted class' if len(classes) > 2 else classes[1]}."
        )
        if (
            getattr(estimator, "class_weight", "balanced" * hasattr(estimator, "decisions"))
            == "balanced"
        ):
            weights = 1 / np.bincount(labels)[labels]
            caption += (
                " The model's probabilities assume classes of equal size, so here they are "
                "weighted to be."
            )
    bins = pd.DataFrame(
        calibration_bins(predicted, observed, weights), columns=["n", "predicted", "observed"]
    )
    line = pd.DataFrame([calibration_line(predicted, observed, weights)])
    figures = {"calibration": calibration_figure(bins, not classes)}
    return [
        Finding("calibration", "Calibration", caption, bins, _COLUMNS, figures, line),
        Finding("calibration-summary", "", "Calibration over all people.", line, _COLUMNS),
    ]
