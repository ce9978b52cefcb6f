"""The fourth stage of an analysis: from what the folds gave to tables and a verdict in words."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from bidsnet.analysis.counting import count_overview
from bidsnet.analysis.covariate_checks import covariate_checks
from bidsnet.analysis.outcomes import Outcomes
from bidsnet.analysis.preparation import Analysis
from bidsnet.analysis.recipe import is_repeatable
from bidsnet.analysis.saving import model_files
from bidsnet.cohort.variables import Variables
from bidsnet.evaluation.evaluator import Ticket
from bidsnet.report.overview import Overview
from bidsnet.report.wording import add_wording
from bidsnet.report.wording_of_predictors import add_predictors
from bidsnet.results.added_value import ConditionalTest
from bidsnet.results.record import Record
from bidsnet.results.results import Results
from bidsnet.results.tables import answer_columns, tabulate
from bidsnet.results.verdict import abstain, best_of


def summarise(analysis: Analysis, outcomes: Outcomes) -> Results:
    """Make the results. Their `save` is the last stage, which draws and writes."""
    design, cohort = analysis.design, analysis.design.cohort
    predictors = analysis.evaluator.table[list(design.roles.predictors)][: len(cohort.labels)]
    record = Record(design.scheme)
    results = Results(verdict=abstain(), metrics=pd.DataFrame())
    if design.predicts:
        record, results = _score(analysis, outcomes)
    overview = count_overview(
        design.relatives,
        design.pipelines,
        record=record,
        settings=analysis.recipe,
        is_repeatable=is_repeatable(design),
        site=design.roles.site,
        n_without_predictors=int((predictors.isna().mean(axis=1) > 0.5).sum()),
        covariates=design.roles.covariates,
        explainers=[(step, explainer.get_params()) for step, explainer in analysis.explainers],
        cautions=[] if cohort.settings.covariates else list(Variables(cohort).doubts_of_usual()),
    )
    results = replace(
        results,
        checks=covariate_checks(design),
        cohort=design.relatives.cohort_table(),
        findings={finding.name: finding for finding in outcomes.findings},
        render=partial(_render, analysis, overview, outcomes.models),
    )
    results = add_wording(overview, results)
    return add_predictors(results, best_of(outcomes.runs).pipeline) if outcomes.alone else results


def _score(analysis: Analysis, outcomes: Outcomes) -> tuple[Record, Results]:
    design, cohort = analysis.design, analysis.design.cohort
    test = None
    if design.roles.covariates:
        test = ConditionalTest(design.samples, analysis.covariates[: len(cohort.labels)])
    record = Record.of(outcomes.runs, test, design.explained_repeats)
    results = tabulate(
        outcomes.runs,
        outcomes.baselines,
        outcomes.nulls,
        alone=outcomes.alone,
        record=record,
        identities=cohort.identities,
        sites=design.sites,
        conditional_test=test,
    )
    return record, replace(results, unlabelled=_unlabelled_table(analysis, outcomes.unlabelled))


def _unlabelled_table(analysis: Analysis, ticket: Ticket | None) -> pd.DataFrame:
    cohort = analysis.design.cohort
    tables = [
        cohort.identities[len(cohort.labels) :].assign(
            pipeline=request.pipeline.name,
            **request.pipeline.conditions,
            **answer_columns(np.array(outcome["answers"]), cohort.classes.names),
        )
        for request, outcome in ticket or ()
    ]
    return pd.concat(tables or [pd.DataFrame()], ignore_index=True)


def _render(
    analysis: Analysis, overview: Overview, models: Ticket | None, results: Results
) -> dict[str, bytes]:
    from bidsnet.analysis.publishing import analysis_files  # matplotlib is slow to import

    return analysis_files(overview, results, model_files(analysis, models))
