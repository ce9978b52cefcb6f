"""The group level: cohort → features → folds → tables → report."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from bidsnet.bids.group_outputs import AnalysisFolder
from bidsnet.evaluation.results import Results
from bidsnet.overrides import resolve_pipelines
from bidsnet.parallel import Progress, Workers
from bidsnet.settings import Settings
from bidsnet.workflows.analysis import Analysis
from bidsnet.workflows.cohort import Cohort, select_cohort
from bidsnet.workflows.explaining import resolve_explainers, run_explainers, table_covariates
from bidsnet.workflows.sweeps import resolve_sweeps, run_sweeps


@dataclass(frozen=True)
class GroupRun:
    cohort: Cohort
    results: Results
    report: Path


def run_group(
    bids_dir: Path, output_dir: Path, settings: Settings, progress: Progress | None = None
) -> GroupRun | None:
    """None for a dry run."""
    pipelines = resolve_pipelines(settings)
    workers = Workers(settings.n_cpus, progress, settings.scheduler)
    cohort = select_cohort(bids_dir, output_dir, settings)
    analysis = Analysis(cohort, pipelines, settings, workers).checked()
    complete = plan(analysis)
    if settings.dry_run:
        return None
    analysis = replace(analysis, cohort=analysis.cohort.prepared(analysis.builders, workers))
    results = complete(analysis)
    return GroupRun(analysis.cohort, results, _write(analysis, results))


def plan(analysis: Analysis) -> Callable[[Analysis], Results]:
    """Check the explainers and sweeps now; return what runs everything on the prepared cohort."""
    explainers = resolve_explainers(analysis)
    covariates = table_covariates(analysis, explainers)
    sweeps = resolve_sweeps(analysis.settings, analysis.pipelines)
    analysis.check_builders(cell for sweep in sweeps for cell in sweep.cells)

    def complete(prepared: Analysis) -> Results:
        results = prepared.evaluate()
        findings = run_explainers(prepared, explainers, covariates) if explainers else []
        findings += run_sweeps(sweeps, prepared.evaluator) if sweeps else []
        return replace(results, findings={finding.name: finding for finding in findings})

    return complete


def _write(analysis: Analysis, results: Results) -> Path:
    from bidsnet.figures.performance import roc_figure  # matplotlib is slow to import
    from bidsnet.figures.style import to_svg
    from bidsnet.report.page import Overview, render_report

    cohort, resolved = analysis.cohort, analysis.resolved_settings()
    tables = results.tables | {"cohort": cohort.table}
    overview = Overview(
        target=cohort.target,
        classes=cohort.classes.names,
        class_sizes=[int((cohort.labels == label).sum()) for label in (0, 1)],
        atlas=cohort.store.atlas.label,
        n_regions=len(cohort.store.atlas.names),
        scheme=analysis.scheme,
        n_folds=len(analysis.folds),
        is_simulated=cohort.is_simulated,
        settings=resolved,
    )
    findings = list(results.findings.values())
    drawn = {"roc": roc_figure(results.roc, results.metrics)}
    drawn |= {name: figure for finding in findings for name, figure in finding.figures.items()}
    figures = {name: to_svg(figure) for name, figure in drawn.items()}
    page = render_report(overview, tables, findings, figures)
    folder = AnalysisFolder.claim(cohort.store.derivatives, analysis.settings.name, resolved)
    steps = {name: step for p in analysis.pipelines for name, step in p.steps.items()}
    packages = {step.package: step.package_version for step in steps.values()}
    return folder.write(tables, findings, figures, page, cohort.participants.table.path, packages)
