"""Which explainers an analysis runs."""

import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd

from bidsnet.analysis.design import ColumnRoles, StudyDesign
from bidsnet.cohort.selection import Selection
from bidsnet.cohort.variables import Variables
from bidsnet.config.overrides import resolve_explainers
from bidsnet.errors import UsageError
from bidsnet.explainers.contract import Explainer
from bidsnet.pipelines.step_info import StepInfo
from bidsnet.util.keys import derive_seed

logger = logging.getLogger(__name__)
_FEWEST_WITH_MOTION = 5


class ChosenExplainer(NamedTuple):
    """An explainer that is to run, and the step that it was made from."""

    step: StepInfo
    explainer: Explainer


def choose_explainers(design: StudyDesign, by_default: bool) -> list[ChosenExplainer]:
    """Make those that can run. Named ones that cannot are reported, or refused if all cannot."""
    cohort, settings = design.cohort, design.cohort.settings
    chosen, refusals = [], []
    for step, parameters in resolve_explainers(settings, by_default):
        if settings.permutations and not design.predicts and "permutations" in step.defaults:
            parameters = _with_permutations(step, settings.permutations) | parameters
        explainer = step.make(parameters, derive_seed(settings.seed, step.name))
        if not (need := _unmet_need(explainer, design)):
            chosen.append(ChosenExplainer(step, explainer))
        elif step.name in settings.explain:
            refusals.append(f"{step.name} needs {need}.")
    if refusals and not any(step.name in settings.explain for step, _ in chosen):
        raise UsageError(f"{' '.join(refusals)} Change --pipeline, or --explain.")
    if not (chosen or design.predicts):
        raise UsageError("With --pipeline none and --explain none, there is nothing to do.")
    for refusal in refusals:
        logger.warning("Left out: %s", refusal)
    if any(explainer.uses_covariates for _, explainer in chosen):
        # This refuses a bad column before any work.
        covariates_to_describe(cohort.by_person(), design.roles)
    return chosen


def _with_permutations(step: StepInfo, count: int) -> dict[str, Any]:
    """Give an explainer the count of `--permutations`, unless that is too few for it."""
    try:
        return step.check_parameters({"permutations": count})
    except UsageError as error:
        logger.warning("%s It keeps its usual number.", error)
        return {}


def _unmet_need(explainer: Explainer, design: StudyDesign) -> str | None:
    """Say what an explainer needs and this analysis lacks, if anything."""
    n_classes = len(design.cohort.classes.names)
    if explainer.targets == "two classes" and n_classes != 2:
        return "a target with two classes"
    if explainer.targets == "continuous" and n_classes:
        return "a continuous target"
    if explainer.explains_models and not design.predicts:
        return "a pipeline with a model"
    if not explainer.can_run(list(filter(explainer.applies_to, design.specified))):
        return explainer.needs
    return None


def drop_without_input(
    explainers: Sequence[ChosenExplainer], cohort: Selection, roles: ColumnRoles
) -> list[ChosenExplainer]:
    """Drop the explainers that need head motion, if a prepared cohort has too little on record."""
    needy = [step.name for step, explainer in explainers if explainer.uses_motion]
    motion = roles.usual.get("motion") if needy else None
    n_with_motion = Variables(cohort.by_person()).lenient.numbers(motion).count() if motion else 0
    if n_with_motion >= _FEWEST_WITH_MOTION:
        return list(explainers)
    if named := [name for name in needy if name in cohort.settings.explain]:
        logger.warning("Left out: %s needs the head motion of five people.", " and ".join(named))
    return [chosen for chosen in explainers if chosen.step.name not in needy]


def covariates_to_describe(people: Selection, roles: ColumnRoles) -> pd.DataFrame:
    """The named covariates or, without any, the usual ones, for each person."""
    variables = Variables(people)
    names = roles.named_covariates if people.settings.covariates else variables.usual().values()
    return variables.table(list(names)).set_axis([person for person, _ in people.units])
