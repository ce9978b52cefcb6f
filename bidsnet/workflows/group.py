"""The group level: cohort → features → folds → tables → report."""

from dataclasses import dataclass, replace
from pathlib import Path

from bidsnet.bids.group_outputs import AnalysisFolder
from bidsnet.evaluation.results import Results
from bidsnet.overrides import resolve_pipelines
from bidsnet.parallel import Progress, Workers
from bidsnet.settings import Settings
from bidsnet.workflows.analysis import Analysis
from bidsnet.workflows.cohort import Cohort, select_cohort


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
    workers = Workers(settings.n_cpus, progress)
    cohort = select_cohort(bids_dir, output_dir, settings)
    analysis = Analysis(cohort, pipelines, settings, workers).checked()
    if settings.dry_run:
        return None
    analysis = replace(analysis, cohort=analysis.cohort.prepared(analysis.builders, workers))
    results = analysis.evaluate()
    return GroupRun(analysis.cohort, results, _write(analysis, results))


def _write(analysis: Analysis, results: Results) -> Path:
    from bidsnet.report.page import Overview, render_report  # matplotlib is slow to import

    cohort, resolved = analysis.cohort, analysis.resolved_settings()
    tables = vars(results) | {"cohort": cohort.table}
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
    page = render_report(overview, tables)
    folder = AnalysisFolder.claim(cohort.store.derivatives, analysis.settings.name, resolved)
    steps = {name: step for p in analysis.pipelines for name, step in p.steps.items()}
    packages = {step.package: step.package_version for step in steps.values()}
    return folder.write(tables, page, cohort.participants.table.path, packages)
