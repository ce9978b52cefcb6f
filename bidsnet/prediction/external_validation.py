"""A saved model's metrics and calibration on people whom it was not trained on."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bidsnet.analysis.counting import count_overview
from bidsnet.analysis.publishing import report_files
from bidsnet.cohort.relatives import Relatives
from bidsnet.cohort.variables import Variables
from bidsnet.evaluation.answers import predicted_in
from bidsnet.evaluation.baselines import best_guess, run_guessing
from bidsnet.evaluation.evaluator import Evaluation
from bidsnet.evaluation.probes import Outcome
from bidsnet.evaluation.runs import Runs
from bidsnet.evaluation.splits import Fold, Samples, Scheme
from bidsnet.figures.results import calibration_figure
from bidsnet.prediction.applying import Application
from bidsnet.report.wording import add_wording
from bidsnet.results.added_value import ConditionalTest
from bidsnet.results.finding import Finding
from bidsnet.results.record import Record
from bidsnet.results.results import Results
from bidsnet.results.tables import tabulate
from bidsnet.results.verdict import Verdict
from bidsnet.statistics.calibration import calibration_bins, calibration_line

_COLUMNS = {
    "n": "The people in this bin of the predictions.",
    "predicted": "Their mean predicted probability, or value.",
    "observed": "The share of them for whom it came true, or their mean observed value.",
    "slope": "Of the observed on the predicted (for classes, in log odds); 1 is ideal, and less is "
    "overconfident.",
    "intercept": "Of that line; 0 is ideal.",
    "brier": "The mean squared error of the probabilities.",
}


def validate_externally(
    application: Application,
    predictions: pd.DataFrame,
    rows: np.ndarray,
    relatives: Relatives,
    settings: Mapping[str, Any],
    cautions: Sequence[str],
) -> tuple[Verdict, dict[str, bytes]]:
    """Judge a model on `rows`, which have a label and are new to it. Also return the files."""
    model, cohort = application.model, application.cohort
    runs = _as_runs(application, rows, relatives)
    samples = runs.evaluation.samples
    guess = best_guess(samples.labels) if model.about.guess is None else model.about.guess
    variables = Variables(cohort).lenient
    covariates = variables.default_covariates(variables.usual() | variables.of_the_scans())
    test = None
    if covariates:
        test = ConditionalTest(samples, variables.covariate_table(covariates).iloc[rows])
    overview = count_overview(
        relatives,
        [runs.pipeline],
        settings,
        rows.tolist(),
        record=Record.of([runs], test),
        covariates=covariates,
        cautions=[*cautions, *Variables(cohort).doubts_of_usual()],
        knows_training_guess=model.about.guess is not None,
    )
    scored = tabulate(
        [runs],
        [run_guessing(runs.evaluation, guess)],
        [None],
        record=overview.record,
        identities=cohort.identities.iloc[rows],
        sites=None,
        conditional_test=test,
    )
    results = Results(
        verdict=scored.verdict,
        metrics=scored.metrics,
        predictions=predictions,
        comparisons=scored.comparisons,
        roc=scored.roc,
        confusion=scored.confusion,
        notes=scored.notes,
        cohort=relatives.cohort_table(),
        findings={finding.name: finding for finding in _calibration(application, rows)},
    )
    results = add_wording(overview, results)
    return results.verdict, report_files(overview, results, {})


def _as_runs(application: Application, rows: np.ndarray, relatives: Relatives) -> Runs:
    """Cast the answers as those of one fold, which trains on nobody here and holds out `rows`."""
    model, cohort = application.model, application.cohort
    fold = Fold(1, "external", train=np.arange(0), test=np.arange(len(rows)))
    groups, people = relatives.groups[rows], relatives.people[rows]
    evaluation = Evaluation(
        samples=Samples(cohort.labels[rows], groups, cohort.classes.names, people=people),
        scheme=Scheme("external"),
        folds=[fold],
        seed=model.about.seed,
        scoring="roc_auc",
        table=application.inputs.table.iloc[rows],
    )
    outcome = Outcome(application.answers[rows], chosen={}, notes=[])
    return Runs(evaluation, model.fitted.pipeline, [(fold.repeat, fold, outcome)])


def _calibration(application: Application, rows: np.ndarray) -> list[Finding]:
    fitted, classes = application.model.fitted, application.model.about.classes
    labels, weights = application.cohort.labels[rows], np.ones(len(rows))
    caption = (
        "People in bins by their prediction. On the dotted line, a prediction means what it says."
    )
    if not classes:
        predicted, observed = predicted_in(application.answers[rows]), labels
    elif application.probabilities is None:
        return []
    else:
        probabilities = application.probabilities[rows]
        chosen, whose = np.ones(len(rows), int), classes[1]
        if len(classes) > 2:
            chosen, whose = probabilities.argmax(axis=1), "the predicted class"
        predicted, observed = probabilities[np.arange(len(rows)), chosen], labels == chosen
        caption += f" The probability is that of {whose}."
        is_weighted = fitted.model.get_params().get("class_weight") == "balanced"
        if is_weighted or fitted.pipeline.model.tags.balances_classes:
            weights = 1 / np.bincount(labels)[labels]
            caption += (
                " The model's probabilities assume classes of equal size, so here they are "
                "weighted to be."
            )
    by_bin = calibration_bins(predicted, observed, weights)
    bins = pd.DataFrame(by_bin, columns=["n", "predicted", "observed"])
    line = pd.DataFrame([calibration_line(predicted, observed, weights)])
    figures = {"calibration": calibration_figure(bins, not classes)}
    return [
        Finding("calibration", "Calibration", caption, bins, _COLUMNS, figures, line),
        Finding("calibration-summary", "", "Calibration over all people.", line, _COLUMNS),
    ]
