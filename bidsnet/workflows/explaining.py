"""Choosing the explainers of an analysis, and giving them its data."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bidsnet.bids.covariates import read_covariates
from bidsnet.errors import UsageError
from bidsnet.evaluation.evaluator import Evaluator
from bidsnet.evaluation.stages import Input, mean_of_present
from bidsnet.explainers.contract import Context, Explainer, Finding
from bidsnet.keys import derive_seed
from bidsnet.overrides import explainer_parameters
from bidsnet.pipeline import Pipeline
from bidsnet.workflows.analysis import Analysis
from bidsnet.workflows.cohort import Cohort, Row
from bidsnet.workflows.features import load_inputs
from bidsnet.workflows.scans import ScanStore

logger = logging.getLogger(__name__)


def resolve_explainers(analysis: Analysis) -> dict[str, Explainer]:
    """Those asked for that can run. The others are named, and it is an error if none is left."""
    explainers, refusals = {}, []
    for step, parameters in explainer_parameters(analysis.settings):
        explainer = step.make(parameters, derive_seed(analysis.settings.seed, step.name))
        if explainer.can_run(list(filter(explainer.applies_to, analysis.pipelines))):
            explainers[step.name] = explainer
        else:
            refusals.append(f"{step.name} needs {explainer.needs}.")
    if refusals and not explainers:
        raise UsageError(f"{' '.join(refusals)} Add one with --pipeline, or change --explain.")
    for refusal in refusals:
        logger.warning("Left out: %s", refusal)
    return explainers


def table_covariates(analysis: Analysis, explainers: dict[str, Explainer]) -> pd.DataFrame:
    """By participant. Read before any work, so that a bad column is refused at once."""
    cohort, named = analysis.cohort, analysis.settings.covariates
    people = sorted({row.participant for row in cohort.rows})
    if not named and not any(explainer.uses_covariates for explainer in explainers.values()):
        return pd.DataFrame(index=people)
    return read_covariates(cohort.participants, people, named, cohort.target)


def run_explainers(
    analysis: Analysis, explainers: dict[str, Explainer], covariates: pd.DataFrame
) -> list[Finding]:
    # A person's sessions are not independent, so descriptions have one row for each person.
    by_person = analysis.cohort.settings.model_copy(update={"sessions": "average"})
    people = replace(analysis.cohort, settings=by_person)
    names = [row.participant for row in people.rows]
    covariates = _with_scan_length(covariates.loc[names], people)
    loaded: dict[str, Input] = {}

    def features(method: Pipeline) -> np.ndarray:
        key = method.view_key(method.views[0])
        if key not in loaded:
            loaded.update(load_inputs(people, analysis.workers, analysis.evaluator.cache, [method]))
        return np.asarray(loaded[key].values)

    def map_networks(method: Pipeline, function: Callable[[Any], np.ndarray]) -> np.ndarray:
        job = partial(_of_networks, people.store, method, function)
        return np.array(analysis.workers.map(job, people.rows, f"Networks of {method.name}"))

    def relabelled(labels: np.ndarray) -> Evaluator:
        label_of = dict(zip(names, labels, strict=True))
        return analysis.evaluator_for(
            np.array([label_of[r.participant] for r in analysis.cohort.rows])
        )

    findings: list[Finding] = []
    for explainer in explainers.values():
        context = Context(
            list(filter(explainer.applies_to, analysis.pipelines)),
            people.store.atlas,
            people.classes.names,
            people.labels,
            covariates,
            features,
            map_networks,
            analysis.evaluator,
            relabelled,
        )
        findings += explainer.explain(context)
    return findings


def _of_networks(
    store: ScanStore, method: Pipeline, function: Callable[[Any], np.ndarray], row: Row
) -> np.ndarray:
    builder = method.views[0].builder
    parameters = method.parameters_of(builder)
    networks = [store.build(builder, parameters, runs, store.signals(runs)) for runs in row.visits]
    return mean_of_present(np.array([function(network) for network in networks], float))


def _with_scan_length(covariates: pd.DataFrame, people: Cohort) -> pd.DataFrame:
    """Add the volumes that each network was built from, unless only matrices were stored."""
    volumes = [
        np.mean(
            [sum(people.statuses[scan.path].volumes or 0 for scan in runs) for runs in row.visits]
        )
        for row in people.rows
    ]
    if "volumes" in covariates or not all(volumes):
        return covariates
    return covariates.assign(volumes=volumes)
