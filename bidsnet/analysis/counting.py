"""Counting who and what an analysis took in, for its verdict, report and methods text."""

import platform
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from importlib import metadata
from typing import Any

import pandas as pd

from bidsnet.analysis.saving import acquisition_of
from bidsnet.cohort.relatives import Relatives
from bidsnet.cohort.selection import Part, Selection
from bidsnet.cohort.variables import Variables
from bidsnet.pipelines.pipeline import Pipeline
from bidsnet.report.overview import Overview, Volumes
from bidsnet.results.table_files import Provenance
from bidsnet.signals.quality import excursion_cause
from bidsnet.signals.recipes import parse_recipe

_LIBRARIES = ("numpy", "scipy", "scikit-learn", "numba", "nilearn", "torch")
_QUALITY = {
    "mean_fd": "Mean framewise displacement (mm)",
    "volumes_kept": "Volumes used",
    "dof": "Degrees of freedom after denoising",
    "coverage": "Share of the regions' voxels covered",
    "missing_regions": "Missing regions",
}


def count_overview(
    relatives: Relatives,
    pipelines: Sequence[Pipeline],
    settings: Mapping[str, Any],
    scored: Sequence[int] | None = None,
    **facts: Any,
) -> Overview:
    """Count the rows in `scored`, or all with a label. `facts` are the other fields."""
    cohort = relatives.cohort
    rows = range(len(cohort.labels)) if scored is None else scored
    units = [cohort.units[row] for row in rows]
    sessions = {(s.person, session) for s in cohort.subjects for session in s.sessions}
    steps = [step for pipeline in pipelines for step in pipeline.steps.values()]
    steps += [step for step, _ in facts.get("explainers", ())]
    versions = {step.package: step.package_version for step in steps}
    versions |= {"Python": platform.python_version()} | {n: metadata.version(n) for n in _LIBRARIES}
    excluded_people, excluded_runs = cohort.count_exclusions()
    people = {person for person, _ in units}
    families = [[p for p in members if p in people] for members in relatives.families]
    return Overview(
        target=cohort.target,
        classes=cohort.classes,
        class_sizes=replace(cohort, label_of={u: cohort.label_of[u] for u in units}).class_sizes,
        n_people=len(people),
        n_rows=len(units),
        n_found=len(cohort.everyone),
        n_unlabelled=len({person for person, _ in cohort.units} - people),
        n_with_sessions=int((pd.Series([p for p, _ in sessions]).value_counts() > 1).sum()),
        excluded_people=excluded_people,
        excluded_runs=excluded_runs,
        motion_limits=list(dict.fromkeys(c for p in cohort.parts for c in _motion_limits(p))),
        family_column=relatives.family_column,
        parted_column=relatives.parted_column,
        families=[members for members in families if len(members) > 1],
        copies=relatives.copies,
        acquisitions=list(map(acquisition_of, cohort.parts)),
        volumes=list(map(_volumes, cohort.parts)),
        pipelines=pipelines,
        is_simulated=cohort.is_simulated,
        provenance=Provenance(settings, versions, list(cohort.phenotypes.used), cohort.source_root),
        quality=_quality(cohort),
        **facts,
    )


def _motion_limits(part: Part) -> Iterator[str]:
    limits, extraction = part.store.limits, part.store.extraction
    if limits.max_mean_fd is not None:
        yield limits.motion_cause
    if extraction.from_images:
        recipe = parse_recipe(extraction.denoise or "none")
        for limit, unit in ((recipe.max_translation, " mm"), (recipe.max_rotation, "°")):
            if limit:
                yield excursion_cause(limit, unit)


def _volumes(part: Part) -> Volumes:
    qualities = [part.statuses[scan.path].quality for scan in part.scans]
    measures = "volumes_kept", "volumes_discarded"
    return Volumes(*(int(sum(run.get(name, 0) for run in qualities)) for name in measures))


def _quality(cohort: Selection) -> pd.DataFrame:
    variables = Variables(cohort)
    measures = {
        text: variables.numbers(f"quality.{name}").dropna() for name, text in _QUALITY.items()
    }
    rows = []
    for text, values in measures.items():
        if len(values):
            ends = [f"{x:.3g}" if x < 100 else f"{x:.0f}" for x in values.quantile([0, 0.5, 1])]
            rows.append((text, len(values), *ends))
    return pd.DataFrame(rows, columns=["measure", "people", "lowest", "median", "highest"])
