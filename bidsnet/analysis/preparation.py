"""The second stage of an analysis: read the scans, settle who is in it, and draw the folds."""

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bidsnet.analysis.design import StudyDesign, assign_roles, design_study
from bidsnet.analysis.explainer_choice import ChosenExplainer, drop_without_input
from bidsnet.analysis.explaining import features_to_explain
from bidsnet.analysis.recipe import with_repeats_of
from bidsnet.analysis.validation import Plan, builders_of
from bidsnet.cohort.feature_store import FeatureStore
from bidsnet.cohort.relatives import find_copied_scans
from bidsnet.cohort.variables import Variables, describe_usual
from bidsnet.evaluation.evaluator import Evaluator
from bidsnet.statistics.copies import outlines
from bidsnet.util.keys import digest

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False, kw_only=True)
class Analysis:
    """An analysis that is ready to be evaluated."""

    plan: Plan
    design: StudyDesign
    explainers: list[ChosenExplainer]
    """Those of the plan for which the scans have what they need."""
    features: FeatureStore
    evaluator: Evaluator
    covariates: pd.DataFrame
    """The columns of the covariates-only model, for every row."""
    outlines: list[np.ndarray]
    """For each part, what a saved model keeps of the training runs, to know them again."""

    @property
    def recipe(self) -> dict[str, Any]:
        """The content of `analysis.toml`."""
        return with_repeats_of(self.design, self.plan.recipe)


def prepare(plan: Plan) -> Analysis:
    """Read the scans, compute every row's label-free features, and settle the design."""
    draft, features = plan.draft, _read_scans(plan)
    cohort = features.cohort
    roles = assign_roles(cohort, draft.specified, draft.roles.predictors)
    explainers = drop_without_input(plan.explainers, cohort, roles)
    sketches = features.sketches()
    copies = find_copied_scans(cohort, sketches)

    design = design_study(cohort, roles, draft.specified, plan.cv, copies)
    _log_design(design)
    covariates = Variables(cohort).covariate_table(roles.covariates)
    trainers = design.samples.among_trainers(np.arange(len(cohort.labels)))
    training_runs = [[run for row in trainers for run in by_row[row]] for by_row in sketches]
    return Analysis(
        plan=plan,
        design=design,
        explainers=explainers,
        features=features,
        evaluator=_make_evaluator(design, features, covariates),
        covariates=covariates,
        outlines=[outlines(runs) for runs in training_runs],
    )


def _read_scans(plan: Plan) -> FeatureStore:
    """Read each scan once, and compute all that will be wanted of it."""
    draft = plan.draft
    scored = [*draft.pipelines, *draft.linear_baselines]
    expected = [c for pipeline in scored for draw in pipeline.draws() for c in draw.candidates()]
    expected += features_to_explain(plan.explainers, draft.cohort, draft.specified)
    if draft.cohort.is_prepared:
        return FeatureStore(draft.cohort, plan.workers, expected)
    # A scan that a builder refuses is left out, unless that builder is being tuned.
    builders = [
        (builder, parameters)
        for builder, parameters in builders_of(draft.specified)
        if not any(isinstance(value, list) for value in parameters.values())
    ]
    return FeatureStore.read(draft.cohort, plan.workers, expected, builders)


def _log_design(design: StudyDesign) -> None:
    if not design.cohort.settings.covariates:
        logger.info(describe_usual(design.roles.usual))
    if families := design.relatives.families:
        column = design.relatives.family_column
        logger.info("Families, kept together by %s: %d.", column, len(families))


def _make_evaluator(
    design: StudyDesign, features: FeatureStore, covariates: pd.DataFrame
) -> Evaluator:
    cohort, settings = design.cohort, design.cohort.settings
    read = Variables(cohort).table([name for p in design.specified for name in p.columns])
    by_part = zip(cohort.parts, cohort.rows_by_part, strict=True)
    return Evaluator(
        samples=design.samples,
        scheme=design.scheme,
        folds=design.folds,
        seed=settings.seed,
        scoring="roc_auc" if settings.tune_by == "auc" else "accuracy",
        table=covariates.join(read.drop(columns=covariates.columns, errors="ignore")),
        load_views=features.load,
        inputs_key=digest([[part.key_of(row) for row in rows] for part, rows in by_part]),
        refit_inner=settings.refit_inner,
        workers=features.workers,
        cache=features.cache,
        device=settings.device,
    )
