"""Choosing the explainers of an analysis, and giving them its data."""

import logging
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from bidsnet.analysis.preparation import Analysis
from bidsnet.cohort.selection import Row, Selection
from bidsnet.cohort.variables import Variables
from bidsnet.config.overrides import explainer_parameters
from bidsnet.contracts import Columns
from bidsnet.errors import UsageError
from bidsnet.evaluation.evaluator import Evaluator, Request
from bidsnet.explainers.contract import Context, Explainer, Finding
from bidsnet.pipelines.pipeline import Pipeline
from bidsnet.pipelines.registry import StepInfo, registry
from bidsnet.scans.store import ScanStore
from bidsnet.signals.atlas import Atlas
from bidsnet.statistics.scores import mean_of_defined
from bidsnet.util.keys import derive_seed

logger = logging.getLogger(__name__)
_FEWEST_WITH_MOTION = 5
Conditions = Mapping[str, str]


def resolve_explainers(analysis: Analysis, with_defaults: bool) -> dict[str, Explainer]:
    """Those asked for that can run. The others are named, and it is an error if none is left."""
    asked = explainer_parameters(analysis.settings)
    if with_defaults and not analysis.settings.explain:
        asked = [
            (step, {}) for step in registry().steps("explainer") if step.declares("is_default")
        ]
    explainers, refusals = {}, []
    for step, parameters in asked:
        explainer = step.make(parameters, derive_seed(analysis.settings.seed, step.name))
        if explainer.targets != "any" and len(analysis.cohort.classes.names) != 2:
            refusals.append(f"{step.name} needs a target with two classes.")
        elif not explainer.can_run(list(filter(explainer.applies_to, analysis.specified))):
            refusals.append(f"{step.name} needs {explainer.needs}.")
        else:
            explainers[step.name] = explainer
    if refusals and analysis.settings.explain:
        if not explainers:
            raise UsageError(f"{' '.join(refusals)} Change --pipeline, or --explain.")
        for refusal in refusals:
            logger.warning("Left out: %s", refusal)
    if any(explainer.uses_covariates for explainer in explainers.values()):
        _covariates(
            analysis, analysis.cohort.by_person()
        )  # a bad column is refused before any work
    return explainers


@dataclass(frozen=True, eq=False)
class Explaining:
    analysis: Analysis
    explainers: Mapping[str, Explainer]

    def features_used(self) -> list[Pipeline]:
        return [p for e, _, pipelines in self._jobs() for p in e.features_used(pipelines)]

    def ran(self) -> list[tuple[StepInfo, dict[str, Any]]]:
        """Each explainer that had something to explain, with its parameters."""
        return [
            (registry().find(name, ["explainer"]), explainer.get_params())
            for name, explainer in self.explainers.items()
            if self._has_its_input(explainer)
        ]

    def requests(self) -> list[Request]:
        return [r for explainer, _, context in self._contexts for r in explainer.requests(context)]

    def findings(self) -> list[Finding]:
        return merged([(own, f) for e, own, context in self._contexts for f in e.explain(context)])

    @cached_property
    def _people(self) -> Selection:
        """A person's sessions are not independent, so descriptions have a row for each person."""
        return self.analysis.cohort.by_person()

    @cached_property
    def _contexts(self) -> list[tuple[Explainer, Conditions, Context]]:
        if self.analysis.settings.explain:
            for name, explainer in self.explainers.items():
                if not self._has_its_input(explainer):
                    logger.warning("Left out: %s needs the head motion of five people.", name)
        return [(e, told, self._context(e, pipelines)) for e, told, pipelines in self._jobs()]

    def _jobs(self) -> Iterator[tuple[Explainer, Conditions, list[Pipeline]]]:
        for explainer in filter(self._has_its_input, self.explainers.values()):
            for conditions, pipelines in groups_of(self.analysis, explainer.explains_models):
                yield explainer, conditions, list(filter(explainer.applies_to, pipelines))

    def _has_its_input(self, explainer: Explainer) -> bool:
        if not explainer.uses_motion:
            return True
        motion = self.analysis.usual.get("motion")
        count = Variables(self._people).lenient.numbers(motion).count() if motion else 0
        return count >= _FEWEST_WITH_MOTION

    def _context(self, explainer: Explainer, pipelines: list[Pipeline]) -> Context:
        analysis, people = self.analysis, self._people
        numbers = sorted({view.part for view in pipelines[0].views})
        atlases = {people.parts[n].store.atlas.label: people.parts[n].store.atlas for n in numbers}
        firsts = dict(
            zip(atlases, np.cumsum([0, *(len(a.names) for a in atlases.values())]), strict=False)
        )

        def columns(pipeline: Pipeline) -> list[Columns]:
            first, found = pipeline.candidates()[0], []
            for view in pipeline.views:
                atlas = people.parts[view.part].store.atlas
                own = first.make(view.features, 0).columns(atlas.names)
                found.append(replace(own, regions=own.regions + firsts[atlas.label]))
            return found

        covariates = pd.DataFrame(index=[person for person, _ in people.units])
        if explainer.uses_covariates or analysis.settings.covariates:
            covariates = _with_scan_length(_covariates(analysis, people), people, numbers[0])
        motion = analysis.usual.get("motion") if explainer.uses_motion else None
        own_scans = replace(people, parts=[people.parts[number] for number in numbers])
        return Context(
            pipelines,
            _side_by_side(list(atlases.values())),
            people.classes.names,
            people.labels,
            covariates,
            self._features,
            self._map_networks,
            analysis.evaluator,
            self._relabelled,
            analysis.cohort.identities,
            Variables(own_scans).lenient.numbers(motion) if motion else None,
            columns,
        )

    @cached_property
    def _loaded(self) -> dict[str, Any]:
        return {}

    def _features(self, method: Pipeline) -> np.ndarray:
        key = method.view_key(method.views[0])
        if key not in self._loaded:
            self._loaded.update(
                replace(self.analysis.features, cohort=self._people, alongside=[]).load([method])
            )
        return np.asarray(self._loaded[key].values)

    def _map_networks(self, method: Pipeline, function: Callable[[Any], np.ndarray]) -> np.ndarray:
        part = method.views[0].part
        job = partial(_of_networks, self._people.parts[part].store, method, function)
        rows = self._people.rows_by_part[part]
        return np.array(self.analysis.workers.map(job, rows, f"Networks of {method.name}"))

    def _relabelled(self, labels: np.ndarray) -> Evaluator:
        label_of, cohort = dict(zip(self._people.units, labels, strict=True)), self.analysis.cohort
        units = cohort.units[: len(cohort.labels)]
        return self.analysis.evaluator_for(
            np.array([label_of.get(u, label_of.get((u[0], None))) for u in units])
        )


def groups_of(
    analysis: Analysis, may_be_fused: bool
) -> Iterator[tuple[Conditions, list[Pipeline]]]:
    """The pipelines of each task and atlas."""
    if analysis.settings.fuse and may_be_fused:
        yield {}, analysis.pipelines
        return
    for number, part in enumerate(analysis.cohort.parts):
        conditions = analysis.cohort.conditions(part)
        yield (
            conditions,
            [pipeline.on_parts([number], conditions) for pipeline in analysis.adjusted],
        )


def merged(findings: Sequence[tuple[Conditions, Finding]]) -> list[Finding]:
    """One finding for each name, with a column for each condition and a figure for each value."""
    by_name: dict[str, list[Finding]] = {}
    for conditions, finding in findings:
        suffix = "".join(f"-{re.sub(r'[^A-Za-z0-9+]', '', value)}" for value in conditions.values())
        for figure in finding.figures.values() if conditions else ():
            told = "; ".join(f"{key}: {value}" for key, value in conditions.items())
            figure.suptitle(
                f"{figure.get_suptitle()} {told}".strip(), parse_math=False, fontsize=11
            )
        tables = [
            None if t is None else t.assign(**conditions) for t in (finding.table, finding.excerpt)
        ]
        figures = {name + suffix: figure for name, figure in finding.figures.items()}
        by_name.setdefault(finding.name, []).append(
            replace(finding, table=tables[0], excerpt=tables[1], figures=figures)
        )
    return [
        replace(
            own[0],
            table=pd.concat([f.table for f in own], ignore_index=True),
            excerpt=None if own[0].excerpt is None else pd.concat([f.excerpt for f in own]),
            cautions=list(dict.fromkeys(text for f in own for text in f.cautions)),
            figures={name: figure for f in own for name, figure in f.figures.items()},
        )
        for own in by_name.values()
    ]


def _covariates(analysis: Analysis, people: Selection) -> pd.DataFrame:
    variables = Variables(people)
    names = (
        analysis.named_covariates if analysis.settings.covariates else variables.usual().values()
    )
    return variables.table(list(names)).set_axis([person for person, _ in people.units])


def _side_by_side(atlases: Sequence[Atlas]) -> Atlas:
    """The regions of fused atlases, as one. Networks of one name count as one."""
    if len(atlases) == 1:
        return atlases[0]
    names = tuple(f"{atlas.label} {name}" for atlas in atlases for name in atlas.names)
    shared: dict[str, Any] = {
        key: tuple(value for atlas in atlases for value in getattr(atlas, key))
        for key in ("coordinates", "networks")
        if all(getattr(atlas, key) for atlas in atlases)
    }
    return Atlas(
        "+".join(a.label for a in atlases), names, tuple(range(1, len(names) + 1)), **shared
    )


def _of_networks(
    store: ScanStore, method: Pipeline, function: Callable[[Any], np.ndarray], row: Row
) -> np.ndarray:
    builder = method.views[0].builder
    parameters = method.parameters_of(builder)
    networks = [store.build(builder, parameters, runs, store.signals(runs)) for runs in row.visits]
    return mean_of_defined(np.array([function(network) for network in networks], float))


def _with_scan_length(covariates: pd.DataFrame, people: Selection, part: int) -> pd.DataFrame:
    """Add the volumes that each network was built from, unless only matrices were stored."""
    statuses = people.parts[part].statuses
    volumes = [
        np.mean([sum(statuses[scan.path].volumes or 0 for scan in runs) for runs in row.visits])
        for row in people.rows_by_part[part]
    ]
    if "volumes" in covariates or not all(volumes):
        return covariates
    return covariates.assign(volumes=volumes)
