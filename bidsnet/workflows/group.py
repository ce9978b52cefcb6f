"""The group level: from a dataset to the folder of one analysis."""

from dataclasses import dataclass
from pathlib import Path

from bidsnet.analysis.outcomes import evaluate
from bidsnet.analysis.preparation import prepare
from bidsnet.analysis.summary import summarise
from bidsnet.analysis.validation import validate
from bidsnet.cohort.eligibility import select_cohort
from bidsnet.cohort.selection import Selection
from bidsnet.config.overrides import resolve_pipelines
from bidsnet.config.settings import Settings
from bidsnet.parallel import Progress, Workers
from bidsnet.pipelines.grammar import parse_pipeline
from bidsnet.results.folders import choose_analysis_folder
from bidsnet.results.results import Results


@dataclass(frozen=True)
class GroupRun:
    """What a finished run has to show."""

    cohort: Selection
    results: Results
    report: Path


def run_group(
    bids_dir: Path, output_dir: Path, settings: Settings, progress: Progress | None = None
) -> GroupRun | None:
    """Select, validate, prepare, evaluate, summarise and write. A dry run ends with None.

    `bidsnet.evaluate` goes through the same stages.
    """
    for entry in settings.pipeline:
        parse_pipeline(entry.spec)  # refuses a slip before the dataset is searched
    workers = Workers(settings.n_cpus, progress, settings.scheduler)
    cohort = select_cohort(bids_dir, output_dir, settings)

    pipelines = resolve_pipelines(settings, holds_weights=cohort.holds_weights)
    plan = validate(cohort, pipelines, workers)
    explainers = [step.name for step, _ in plan.explainers]
    folder = choose_analysis_folder(output_dir, settings.name, plan.recipe, explainers)
    if settings.dry_run:
        return None

    analysis = prepare(plan)
    if analysis.recipe != plan.recipe:
        folder = choose_analysis_folder(output_dir, settings.name, analysis.recipe, explainers)
    outcomes = evaluate(analysis, saves_models=True)
    results = summarise(analysis, outcomes)
    results.save(folder)
    return GroupRun(analysis.design.cohort, results, folder / "report.html")
