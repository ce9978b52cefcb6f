"""Giving an analysis's data to its explainers, and gathering what they find."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from bidsnet.analysis.design import ColumnRoles, Conditions, StudyDesign, by_condition
from bidsnet.analysis.explainer_choice import ChosenExplainer, covariates_to_describe
from bidsnet.cohort.feature_store import FeatureStore
from bidsnet.cohort.selection import Row, Selection
from bidsnet.cohort.subsets import subgroup_table, training_groups
from bidsnet.cohort.variables import Variables
from bidsnet.contracts.steps import Columns
from bidsnet.evaluation.evaluator import Evaluator, Request, Ticket
from bidsnet.evaluation.runs import Runs
from bidsnet.explainers.contract import Context, Explainer
from bidsnet.pipelines.pipeline import Pipeline, View
from bidsnet.results.finding import Finding
from bidsnet.scans.store import ScanStore
from bidsnet.signals.atlas import Atlas
from bidsnet.statistics.scores import mean_of_defined


def features_to_explain(
    explainers: Sequence[ChosenExplainer], cohort: Selection, specified: Sequence[Pipeline]
) -> list[Pipeline]:
    """List the pipelines whose features the explainers will ask for."""
    tasks = _tasks(explainers, cohort, specified)
    return [p for explainer, _, pipelines in tasks for p in explainer.features_used(pipelines)]


@dataclass(frozen=True, eq=False)
class Explanation:
    """One explainer's work on one task and atlas."""

    explainer: Explainer
    conditions: Conditions
    context: Context

    def requests(self) -> Sequence[Request]:
        """What it wants of the folds."""
        return self.explainer.requests(self.context)

    def explain(self, runs: Sequence[Runs], ticket: Ticket) -> list[tuple[Conditions, Finding]]:
        """Give the explainer the scores and the answers to its requests."""
        context = replace(self.context, runs=runs, answers=list(ticket))
        return [(self.conditions, finding) for finding in self.explainer.explain(context)]


def plan_explanations(
    explainers: Sequence[ChosenExplainer],
    design: StudyDesign,
    features: FeatureStore,
    evaluator: Evaluator,
) -> list[Explanation]:
    """List what each explainer is to do, with its context."""
    if not explainers:
        return []
    # A person's sessions are not independent, so descriptions have a row for each person.
    people = _People(design.cohort.by_person(), design, features, evaluator)
    return [
        Explanation(explainer, conditions, people.context(explainer, pipelines))
        for explainer, conditions, pipelines in _tasks(explainers, design.cohort, design.specified)
    ]


def merge_findings(findings: Sequence[tuple[Conditions, Finding]]) -> list[Finding]:
    """Join findings of one name, with a column for each condition and a figure for each value."""
    by_name: dict[str, list[Finding]] = {}
    for conditions, finding in findings:
        by_name.setdefault(finding.name, []).append(_mark_conditions(finding, conditions))
    return [
        replace(
            parts[0],
            table=pd.concat([part.table for part in parts], ignore_index=True),
            excerpt=None if parts[0].excerpt is None else pd.concat([p.excerpt for p in parts]),
            cautions=list(dict.fromkeys(text for part in parts for text in part.cautions)),
            summary=[text for part in parts for text in part.summary],
            methods=list(dict.fromkeys(text for part in parts for text in part.methods)),
            figures={name: figure for part in parts for name, figure in part.figures.items()},
        )
        for parts in by_name.values()
    ]


def _mark_conditions(finding: Finding, conditions: Conditions) -> Finding:
    if not conditions:
        return finding
    words = "; ".join(f"{key}: {value}" for key, value in conditions.items())
    for figure in finding.figures.values():
        figure.suptitle(f"{figure.get_suptitle()} {words}".strip(), parse_math=False, fontsize=11)
    where = f"For the {' and the '.join(f'{key} {value}' for key, value in conditions.items())}"
    suffix = "".join(f"-{re.sub(r'[^A-Za-z0-9+]', '', value)}" for value in conditions.values())
    return replace(
        finding,
        table=finding.table.assign(**conditions),
        summary=[f"{where}: {finding.summary[0]}", *finding.summary[1:]] if finding.summary else (),
        excerpt=None if finding.excerpt is None else finding.excerpt.assign(**conditions),
        figures={name + suffix: figure for name, figure in finding.figures.items()},
    )


def _tasks(
    explainers: Sequence[ChosenExplainer], cohort: Selection, specified: Sequence[Pipeline]
) -> Iterator[tuple[Explainer, Conditions, list[Pipeline]]]:
    for _, explainer in explainers:
        for conditions, pipelines in by_condition(cohort, specified, explainer.explains_models):
            if explained := list(filter(explainer.applies_to, pipelines)):
                yield explainer, conditions, explained


@dataclass(frozen=True, eq=False)
class _People:
    """The analysis with a row for each person, as a `Context` shows it."""

    cohort: Selection
    design: StudyDesign
    store: FeatureStore
    evaluator: Evaluator
    loaded: dict[str, Any] = field(default_factory=dict)

    def context(self, explainer: Explainer, pipelines: list[Pipeline]) -> Context:
        """The context of one explainer, for pipelines that read the same tasks and atlases."""
        cohort, roles = self.cohort, self.design.roles
        parts = [cohort.parts[number] for number in pipelines[0].parts]
        atlases = list({part.store.atlas.label: part.store.atlas for part in parts}.values())
        covariates = pd.DataFrame(index=[person for person, _ in cohort.units])
        if explainer.uses_covariates or cohort.settings.covariates:
            covariates = _with_scan_length(
                covariates_to_describe(cohort, roles), cohort, pipelines[0].parts[0]
            )
        motion = None
        if explainer.uses_motion:
            motion = Variables(replace(cohort, parts=parts)).lenient.numbers(roles.usual["motion"])
        return Context(
            pipelines=pipelines,
            atlas=_side_by_side(atlases),
            target=cohort.target,
            classes=cohort.classes.names,
            labels=cohort.labels,
            families=self._families,
            confounders=partial(_confounders, cohort, pipelines[0].parts, roles),
            covariates=covariates,
            motion=motion,
            features=self._features,
            map_networks=self._map_networks,
            columns=partial(self._columns, atlases),
            name_view=partial(self._name_view, len(parts) > 1),
            evaluator=self.evaluator,
            relabelled=self._relabel,
            identities=self.design.cohort.identities,
            row_confounders=partial(_confounders, self.design.cohort, pipelines[0].parts, roles),
            subgroups=partial(subgroup_table, self.design.cohort),
            training_groups=partial(training_groups, self.design.cohort),
        )

    @cached_property
    def _families(self) -> np.ndarray:
        people = (person for person, _ in self.design.cohort.units)
        group_of = dict(zip(people, self.design.relatives.groups, strict=True))
        return np.array([group_of[person] for person, _ in self.cohort.units])

    def _name_view(self, is_fused: bool, view: View) -> str:
        name = f"{view.builder.name}+{view.features.name}"
        conditions = self.cohort.conditions(self.cohort.parts[view.part]).values()
        return f"{name} ({', '.join(conditions)})" if is_fused else name

    def _columns(self, atlases: Sequence[Atlas], pipeline: Pipeline) -> list[Columns]:
        firsts = np.cumsum([0, *(len(atlas.names) for atlas in atlases)])
        first_of = dict(zip((atlas.label for atlas in atlases), firsts, strict=False))
        by_view = []
        for view in pipeline.views:
            atlas = self.cohort.parts[view.part].store.atlas
            columns = pipeline.candidates()[0].make(view.features, 0).columns(atlas.names)
            by_view.append(replace(columns, regions=columns.regions + first_of[atlas.label]))
        return by_view

    def _features(self, pipeline: Pipeline) -> np.ndarray:
        key = pipeline.view_key(pipeline.views[0])
        if key not in self.loaded:
            self.loaded.update(self.store.of_cohort(self.cohort).load([pipeline]))
        return np.asarray(self.loaded[key].values)

    def _map_networks(
        self, pipeline: Pipeline, function: Callable[[Any], np.ndarray]
    ) -> np.ndarray:
        number = pipeline.views[0].part
        job = partial(_apply_to_networks, self.cohort.parts[number].store, pipeline, function)
        rows = self.cohort.rows_by_part[number]
        return np.array(self.store.workers.map(job, rows, f"Networks of {pipeline.name}"))

    def _relabel(self, labels: np.ndarray) -> Evaluator:
        label_of, design = dict(zip(self.cohort.units, labels, strict=True)), self.design
        units = design.cohort.units[: len(design.cohort.labels)]
        by_row = [label_of.get(unit, label_of.get((unit[0], None))) for unit in units]
        samples = replace(design.samples, labels=np.array(by_row))
        return replace(
            self.evaluator, samples=samples, folds=design.draw_folds(samples, design.scheme)
        )


def _confounders(cohort: Selection, parts: Sequence[int], roles: ColumnRoles) -> pd.DataFrame:
    """The run's covariates and its site. Measures of the scans are of these parts' scans alone."""
    if len(parts) < len(cohort.parts):
        cohort = replace(cohort, parts=[cohort.parts[number] for number in parts])
    names = dict.fromkeys(filter(None, [*roles.covariates, roles.site]))
    return Variables(cohort).lenient.table(list(names))[: len(cohort.labels)]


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
    label = "+".join(atlas.label for atlas in atlases)
    return Atlas(label, names, tuple(range(1, len(names) + 1)), **shared)


def _apply_to_networks(
    store: ScanStore, pipeline: Pipeline, function: Callable[[Any], np.ndarray], row: Row
) -> np.ndarray:
    builder = pipeline.views[0].builder
    parameters = pipeline.parameters_of(builder)
    networks = [store.build(builder, parameters, runs, store.signals(runs)) for runs in row.visits]
    return mean_of_defined(np.array([function(network) for network in networks], float))
