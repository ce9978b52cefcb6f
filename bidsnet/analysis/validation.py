"""The first stage of an analysis: refuse whatever cannot work, before any work is done."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from bidsnet.analysis.design import StudyDesign, assign_roles, design_study
from bidsnet.analysis.estimator_checks import check_estimators
from bidsnet.analysis.explainer_choice import ChosenExplainer, choose_explainers
from bidsnet.analysis.explaining import features_to_explain
from bidsnet.analysis.forecast import announce_duration, memory_need
from bidsnet.analysis.recipe import write_recipe
from bidsnet.analysis.sweeps import Sweep, resolve_sweeps
from bidsnet.cohort.eligibility import exclude_without_value
from bidsnet.cohort.predictors import find_predictors
from bidsnet.cohort.selection import Selection
from bidsnet.cohort.subsets import subgroup_table
from bidsnet.config.settings import Settings
from bidsnet.contracts.capabilities import Batching
from bidsnet.errors import DataError, UsageError
from bidsnet.evaluation.baselines import BASELINES
from bidsnet.evaluation.splits import Scheme
from bidsnet.evaluation.splitters import Splitter
from bidsnet.parallel import Workers
from bidsnet.parallel.memory import within_memory
from bidsnet.pipelines.grammar import views_for
from bidsnet.pipelines.pipeline import Pipeline
from bidsnet.pipelines.registry import registry
from bidsnet.scans.store import Builders, builders_for

logger = logging.getLogger(__name__)
MAX_ROWS = 50_000


@dataclass(frozen=True, eq=False, kw_only=True)
class Plan:
    """An analysis that has passed every check that needs no scan to be read."""

    draft: StudyDesign
    """The design, unless reading the scans excludes someone or finds copies."""
    cv: Scheme | Splitter
    explainers: list[ChosenExplainer]
    sweeps: list[Sweep]
    workers: Workers
    """As many as fit in memory."""
    recipe: dict[str, Any]
    """The content of `analysis.toml`."""


def validate(
    cohort: Selection,
    pipelines: Sequence[Pipeline],
    workers: Workers,
    splitter: Splitter | None = None,
    explains_by_default: bool = True,
) -> Plan:
    """Check a cohort, its settings and the pipelines against each other. Nothing is written."""
    cv = splitter or Scheme.parse(cohort.settings.cv)
    if not all(pipeline.predicts for pipeline in pipelines):
        _check_without_model(pipelines, cohort.settings)
        cv, explains_by_default = Scheme("none"), True
    if isinstance(cv, Scheme) and cv.column:
        cohort = exclude_without_value(cohort, cv.column)
    if len(cohort.units) > MAX_ROWS:
        raise DataError(f"The limit is {MAX_ROWS} rows. Choose fewer with --where.")
    for pipeline in pipelines:
        _check_steps(pipeline, cohort)
        check_estimators(pipeline, cohort.classes.names)
    check_builders(cohort, pipelines)
    roles = assign_roles(cohort, pipelines, find_predictors(cohort))
    draft = design_study(cohort, roles, pipelines, cv)
    repeats = f" in {draft.repeats} repeats" if draft.repeats > 1 else ""
    work = f"{len(draft.folds)} folds{repeats}" if draft.predicts else "no prediction"
    logger.info("%s: %s; %s.", cohort.target, cohort, work)

    if cohort.settings.subgroups:
        subgroup_table(cohort)  # refuses a bad column before any work
    explainers = choose_explainers(draft, explains_by_default)
    need = memory_need(draft, features_to_explain(explainers, cohort, draft.specified))
    workers = within_memory(workers, need, cohort.settings.mem_mb)
    sweeps = resolve_sweeps(draft)
    check_builders(cohort, [cell for sweep in sweeps for cell in sweep.cells])
    if draft.predicts:
        announce_duration(draft, sweeps, workers)
    return Plan(
        draft=draft,
        cv=cv,
        explainers=explainers,
        sweeps=sweeps,
        workers=workers,
        recipe=write_recipe(draft, explains_by_default),
    )


def check_builders(cohort: Selection, pipelines: Sequence[Pipeline]) -> None:
    """Refuse a builder that does not fit the cohort's scans or atlases."""
    for pipeline in pipelines:
        _check_views_fit(pipeline, cohort)
    builders = builders_of(c for pipeline in pipelines for c in pipeline.candidates())
    for part in cohort.parts:
        part.store.check(builders_for(part.scans, builders), part.scans)


def _check_views_fit(pipeline: Pipeline, cohort: Selection) -> None:
    """Each part needs a view that can read it, and each view a part."""
    for part in cohort.parts:
        if all(view.reads_weights != part.holds_weights for view in pipeline.views):
            holds = "holds weights" if part.holds_weights else "is a functional scan"
            fitting = views_for(cohort.holds_weights, "pearson+edges")
            raise UsageError(
                f"{pipeline.name} cannot read {part.scans[0].path}, which {holds}. Use auto, or "
                f"start the pipeline as in {fitting}+ridge."
            )
    for view in pipeline.views:
        if view.reads_weights not in cohort.holds_weights:
            needs = "weights" if view.reads_weights else "functional scans"
            raise UsageError(
                f"{view.builder.name} needs {needs}, and this analysis has none. Add their task "
                f"with --task and --fuse, or leave that view out of {pipeline.name}."
            )


def builders_of(pipelines: Iterable[Pipeline]) -> Builders:
    """List each distinct builder of some pipelines, with its parameters."""
    by_key = {
        pipeline.key(view.builder): (view.builder, pipeline.parameters_of(view.builder))
        for pipeline in pipelines
        for view in pipeline.views
    }
    return list(by_key.values())


def _check_without_model(pipelines: Sequence[Pipeline], settings: Settings) -> None:
    if any(pipeline.predicts for pipeline in pipelines):
        raise UsageError("--pipeline none does not go with one that predicts. Leave one out.")
    for name in ("train_where", "subgroups", "predictors", "unlabelled", "fuse", "sweep"):
        if getattr(settings, name) not in (False, (), ("none",)):
            raise UsageError(
                f"--{name.replace('_', '-')} needs a model, and --pipeline none has none. "
                "Leave one of them out."
            )


def _check_steps(pipeline: Pipeline, cohort: Selection) -> None:
    if pipeline.name in BASELINES:
        raise UsageError(f"{pipeline.name} is the name of a baseline. Rename that pipeline.")
    is_continuous = cohort.is_continuous
    for step in pipeline.steps.values():
        if not step.takes_target(is_continuous):
            able = [s.name for s in registry().steps(step.kind) if s.takes_target(is_continuous)]
            what = "is continuous" if is_continuous else "has classes"
            raise UsageError(
                f"{step.name} does not work with {cohort.target}, which {what}. Use one of "
                f"{', '.join(able)}; or change the target with --extremes or --target-type."
            )
    if cohort.settings.device == "cuda" and pipeline.model.implements(Batching):
        pipeline.candidates()[0].make(pipeline.model, 0, device="cuda").trains_on_gpu()
