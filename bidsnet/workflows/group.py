"""The group level: cohort → features → folds → tables → report."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from bidsnet.analysis.counting import overview_of
from bidsnet.analysis.covariate_checks import covariate_checks
from bidsnet.analysis.explaining import Explaining, groups_of, merged, resolve_explainers
from bidsnet.analysis.forecast import announce_duration, memory_need
from bidsnet.analysis.preparation import Analysis
from bidsnet.analysis.recipe import resolved_settings
from bidsnet.analysis.saving import model_requests, saved_models
from bidsnet.analysis.sweeps import resolve_sweeps, run_sweeps
from bidsnet.cohort.eligibility import compute_missing_scans, select_cohort
from bidsnet.cohort.relatives import find_copied_scans
from bidsnet.cohort.selection import Selection
from bidsnet.cohort.variables import describe_usual
from bidsnet.config.overrides import resolve_pipelines
from bidsnet.config.settings import Settings
from bidsnet.evaluation.baselines import run_guessing
from bidsnet.evaluation.evaluator import Request
from bidsnet.evaluation.runs import run_pipelines
from bidsnet.explainers.contract import Explainer
from bidsnet.parallel import Progress, Workers
from bidsnet.parallel.memory import within_memory
from bidsnet.report.overview import Overview
from bidsnet.results.folder import AnalysisFolder
from bidsnet.results.summary import Results, answer_columns, summarise

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class GroupRun:
    cohort: Selection
    results: Results
    report: Path


def run_group(
    bids_dir: Path, output_dir: Path, settings: Settings, progress: Progress | None = None
) -> GroupRun | None:
    """None for a dry run."""
    pipelines = resolve_pipelines(settings)
    workers = Workers(settings.n_cpus, progress, settings.scheduler)
    cohort = select_cohort(bids_dir, output_dir, settings)
    analysis = affordable(Analysis(cohort, pipelines, settings, workers).checked())
    plan = Plan.of(analysis, with_defaults=True)
    derivatives, resolved = cohort.store.derivatives, resolved_settings(analysis)
    folder = AnalysisFolder.of_analysis(derivatives, settings.name, resolved, plan.explainers)
    if settings.dry_run:
        return None
    analysis = replace(
        analysis, cohort=compute_missing_scans(analysis.cohort, analysis.builders, analysis.workers)
    )
    analysis = plan.find_copies(analysis)
    overview, results = plan.evaluate(analysis, model_requests(analysis))
    from bidsnet.analysis.publishing import write_analysis  # matplotlib is slow to import

    report = write_analysis(folder, analysis.cohort, overview, results, saved_models(analysis))
    return GroupRun(analysis.cohort, results, report)


def affordable(analysis: Analysis) -> Analysis:
    workers = within_memory(analysis.workers, memory_need(analysis), analysis.settings.mem_mb)
    return analysis if workers is analysis.workers else replace(analysis, workers=workers)


@dataclass(frozen=True)
class Plan:
    """Explainers and sweeps that have been checked, to be run once the cohort is prepared."""

    explainers: dict[str, Explainer]

    @classmethod
    def of(cls, analysis: Analysis, with_defaults: bool) -> Self:
        explainers = resolve_explainers(analysis, with_defaults)
        sweeps = resolve_sweeps(analysis, analysis.adjusted)
        analysis.check_builders(cell for sweep in sweeps for cell in sweep.cells)
        announce_duration(analysis, sweeps)
        return cls(explainers)

    def find_copies(self, analysis: Analysis) -> Analysis:
        """That reads every scan, so the features are computed in the same pass."""
        pipelines = [*analysis.pipelines, *analysis.linear_baselines]
        needed = [c for p in pipelines for draw in p.draws() for c in draw.candidates()]
        needed += Explaining(analysis, self.explainers).features_used()
        analysis = replace(
            analysis, copies=find_copied_scans(replace(analysis.features, alongside=needed))
        )
        analysis.features.alongside.extend(needed)  # in case only the sketches were cached
        return analysis

    def evaluate(
        self, analysis: Analysis, also: Sequence[Request] = ()
    ) -> tuple[Overview, Results]:
        """`also` is asked in the same pass over the folds."""
        doubts = []
        if not analysis.settings.covariates:
            logger.info(describe_usual(analysis.usual))
            doubts = list(analysis.variables.doubts_of_usual())
        if families := analysis.relatives.families:
            column = analysis.relatives.family_column
            logger.info("Families, kept together by %s: %d.", column, len(families))
        explaining = Explaining(analysis, self.explainers)
        results = self._results(analysis, explaining, also)
        overview = overview_of(
            analysis.relatives,
            analysis.pipelines,
            settings=resolved_settings(analysis),
            site=analysis.site,
            covariates=analysis.covariates,
            explainers=explaining.ran(),
            cautions=doubts,
        )
        from bidsnet.report.wording import add_wording  # it imports matplotlib, which is slow

        return overview, add_wording(overview, results)

    def _results(
        self, analysis: Analysis, explaining: Explaining, also: Sequence[Request]
    ) -> Results:
        evaluator, pipelines = analysis.evaluator, analysis.pipelines
        test = analysis.permutation_test
        scored = [*pipelines, *analysis.linear_baselines, *analysis.covariates_only]
        requests = [r for p in scored for draw in p.draws() for r in evaluator.requests(draw)]
        requests += [request for pipeline in pipelines for request in test.requests(pipeline)]
        final = [Request(p, evaluator.everyone) for p in pipelines if evaluator.everyone.unlabelled]
        evaluator.fetch([*also, *requests, *final, *explaining.requests()], "Folds")

        runs = run_pipelines(evaluator, scored, "Folds")
        baselines = [*runs[len(pipelines) :], run_guessing(evaluator)]
        nulls = [test.null(pipeline) for pipeline in pipelines]
        about_rows = analysis.cohort.identities, analysis.sites, analysis.conditional_test
        results = summarise(runs[: len(pipelines)], baselines, nulls, *about_rows)
        swept = [
            (conditions, run_sweeps(sweeps, analysis))
            for conditions, own in groups_of(analysis, may_be_fused=True)
            if (sweeps := resolve_sweeps(analysis, own))
        ]
        return replace(
            results,
            checks=covariate_checks(analysis),
            unlabelled=_unlabelled(analysis, final),
            findings={finding.name: finding for finding in explaining.findings() + merged(swept)},
        )


def _unlabelled(analysis: Analysis, requests: Sequence[Request]) -> pd.DataFrame:
    people = analysis.cohort.identities[len(analysis.cohort.labels) :]
    tables = [
        people.assign(
            pipeline=request.pipeline.name,
            **request.pipeline.conditions,
            **answer_columns(np.array(outcome["answers"]), analysis.samples.classes),
        )
        for request, outcome in zip(
            requests, analysis.evaluator.fetch(requests, "Folds"), strict=True
        )
    ]
    return pd.concat(tables or [pd.DataFrame()], ignore_index=True)
