"""A saved model's metrics and calibration on people whom it was not trained on."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from bidsnet.bids.group_outputs import AnalysisFolder
from bidsnet.evaluation.baselines import guessing
from bidsnet.evaluation.evaluator import Evaluation
from bidsnet.evaluation.probes import Outcome
from bidsnet.evaluation.results import summarise
from bidsnet.evaluation.runs import Runs
from bidsnet.evaluation.saved import SavedModel
from bidsnet.evaluation.splits import Fold, Samples, Scheme
from bidsnet.explainers.contract import Finding
from bidsnet.figures.results import calibration_figure
from bidsnet.statistics.calibration import calibration_bins, calibration_line
from bidsnet.workflows.cohort import Cohort
from bidsnet.workflows.publishing import overview_of, publish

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
    cohort: Cohort,
    predictions: pd.DataFrame,
    rows: np.ndarray,
    answers: np.ndarray,
    probabilities: np.ndarray | None,
    cautions: list[str],
) -> tuple[list[str], Path]:
    """`rows` have a label, and are new to the model."""
    people = np.array([person for person, _ in cohort.units[: len(cohort.labels)]])
    samples, fold = (
        Samples(cohort.labels, people, cohort.classes.names),
        Fold(1, "external", rows, rows),
    )
    evaluation = Evaluation(samples, Scheme("split"), [fold], model.about.seed, "roc_auc")
    runs = Runs(evaluation, model.fitted.pipeline, [(1, fold, Outcome(answers[rows], {}, []))])
    results = summarise([runs], [guessing(evaluation)], [None], cohort.identities, None)
    findings = _calibration(
        model,
        cohort.labels[rows],
        answers[rows],
        None if probabilities is None else probabilities[rows],
    )
    unused = dict.fromkeys(("folds", "tuning", "baselines"), pd.DataFrame())
    results = replace(
        results, predictions=predictions, findings={f.name: f for f in findings}, **unused
    )
    scored = replace(cohort, label_of={cohort.units[row]: cohort.labels[row] for row in rows})
    facts = {"scheme": None, "n_folds": 1, "settings": folder.settings, "cautions": cautions}
    return publish(
        folder, overview_of(scored, [model.fitted.pipeline], **facts), results, cohort, {}
    )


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
