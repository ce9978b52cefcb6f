"""The third stage of an analysis: fit every pipeline in every fold, and collect its answers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bidsnet.analysis.design import StudyDesign
from bidsnet.analysis.explaining import merge_findings, plan_explanations
from bidsnet.analysis.preparation import Analysis
from bidsnet.analysis.saving import model_requests
from bidsnet.analysis.sweeps import run_sweeps
from bidsnet.evaluation.baselines import (
    connectome_alone,
    covariates_pipeline,
    predictors_alone,
    run_guessing,
)
from bidsnet.evaluation.evaluator import Batch, Evaluator, Request, Ticket
from bidsnet.evaluation.permutations import PermutationTest
from bidsnet.evaluation.runs import Runs, prediction_requests
from bidsnet.results.finding import Finding
from bidsnet.util.text import first_repeats


@dataclass(frozen=True, eq=False, kw_only=True)
class Outcomes:
    """Everything that the folds gave. A run without a model has only its findings."""

    findings: list[Finding]
    runs: Sequence[Runs] = ()
    baselines: Sequence[Runs] = ()
    """They end with guessing."""
    alone: Sequence[Runs] = ()
    """Under `--predictors`, each of `runs` without them."""
    nulls: Sequence[np.ndarray | None] = ()
    """For each of `runs`, and then of `alone`: permutations × metrics."""
    unlabelled: Ticket | None = None
    """The final models' answers for the people without a label."""
    models: Ticket | None = None
    """The final models' packed steps, if they were asked for."""


def evaluate(analysis: Analysis, saves_models: bool) -> Outcomes:
    """Run the folds once for the scores, the permutations, the explainers and the final models."""
    design, evaluator = analysis.design, analysis.evaluator
    if not design.predicts:
        return _describe(analysis)
    pipelines, baselines = design.pipelines, design.linear_baselines
    alone = [connectome_alone(pipeline) for pipeline in pipelines if pipeline.predictors]
    if alone:
        baselines.insert(0, predictors_alone(pipelines[0]))
    if columns := list(analysis.covariates):
        baselines.append(covariates_pipeline(columns, design.cohort.is_continuous))
    explaining = evaluator.first_repeats(design.explained_repeats)
    tested, test = [*pipelines, *alone], _permutation_test(design, explaining)
    scored = [*tested, *baselines]
    explanations = plan_explanations(analysis.explainers, design, analysis.features, explaining)
    final_requests = [Request(p, evaluator.everyone) for p in pipelines]

    batch = Batch(evaluator)
    models = batch.submit(model_requests(analysis)) if saves_models else None
    predictions = [batch.submit(prediction_requests(evaluator, pipeline)) for pipeline in scored]
    permutations = [batch.submit(test.requests(pipeline)) for pipeline in tested]
    unlabelled = batch.submit(final_requests if evaluator.everyone.unlabelled else [])
    probes = [batch.submit(explanation.requests()) for explanation in explanations]
    batch.run("Folds")

    runs = [Runs.from_ticket(evaluator, *pair) for pair in zip(scored, predictions, strict=True)]
    swept = [
        (conditions, _with_its_repeats(finding, design))
        for conditions, finding in run_sweeps(analysis.plan.sweeps, design, explaining)
    ]
    explained = []
    for explanation, ticket in zip(explanations, probes, strict=True):
        explainer = explanation.explainer
        uses_first = explainer.explains_models and not explainer.uses_all_repeats
        for conditions, finding in explanation.explain(runs, ticket):
            marked = _with_its_repeats(finding, design) if uses_first else finding
            explained.append((conditions, marked))
    return Outcomes(
        runs=runs[: len(pipelines)],
        alone=runs[len(pipelines) : len(tested)],
        baselines=[*runs[len(tested) :], run_guessing(evaluator)],
        nulls=[test.null(ticket) for ticket in permutations],
        unlabelled=unlabelled,
        models=models,
        findings=merge_findings([*explained, *swept]),
    )


def _describe(analysis: Analysis) -> Outcomes:
    design, features = analysis.design, analysis.features
    explanations = plan_explanations(analysis.explainers, design, features, analysis.evaluator)
    explained = [pair for each in explanations for pair in each.explain([], Ticket([]))]
    return Outcomes(findings=merge_findings(explained))


def _with_its_repeats(finding: Finding, design: StudyDesign) -> Finding:
    """Say so if a finding rests on fewer repeats than the scores that stand beside it."""
    if design.explained_repeats == design.repeats:
        return finding
    first = first_repeats(design.explained_repeats, design.repeats)
    remark = f"Any number here that is not among the main results comes from {first}."
    return replace(finding, caption=f"{finding.caption} {remark}")


def _permutation_test(design: StudyDesign, evaluator: Evaluator) -> PermutationTest:
    cohort = design.cohort
    people = [person for person, _ in cohort.units[: len(cohort.labels)]]
    sites = design.sites or [""] * len(people)
    return PermutationTest(evaluator, people, sites, cohort.settings.permutations)
