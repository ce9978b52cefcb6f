"""From results to the folder of an analysis: tables, figures, models, methods and the report."""

import platform
from collections.abc import Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import pandas as pd

from bidsnet.bids.group_outputs import AnalysisFolder, model_names
from bidsnet.evaluation.results import Results
from bidsnet.explainers.contract import Explainer
from bidsnet.figures.results import draw
from bidsnet.figures.style import to_svg
from bidsnet.pipeline import Pipeline
from bidsnet.registry import registry
from bidsnet.report.methods import methods_section
from bidsnet.report.overview import Overview
from bidsnet.report.page import render_report
from bidsnet.report.wording import cautions, verdict
from bidsnet.workflows.analysis import Analysis
from bidsnet.workflows.cohort import Cohort
from bidsnet.workflows.record import resolved_settings
from bidsnet.workflows.saving import acquisition_of
from bidsnet.workflows.variables import Variables

_LIBRARIES = ("numpy", "scipy", "scikit-learn", "numba", "nilearn", "torch")
_QUALITY = {
    "mean_fd": "Mean framewise displacement (mm)",
    "volumes_kept": "Volumes used",
    "dof": "Degrees of freedom after denoising",
    "coverage": "Share of the regions' voxels covered",
}


def write_analysis(
    analysis: Analysis,
    results: Results,
    explainers: Mapping[str, Explainer],
    models: Sequence[tuple[Pipeline, bytes]],
) -> tuple[list[str], Path]:
    """Returns the answer and the cautions in words, and the report's path."""
    cohort, resolved = analysis.cohort, resolved_settings(analysis)
    ran = [
        (registry().find(name, ["explainer"]), own.get_params()) for name, own in explainers.items()
    ]
    overview = overview_of(
        cohort,
        analysis.pipelines,
        scheme=analysis.scheme,
        n_folds=len(analysis.folds),
        settings=resolved,
        site=analysis.site,
        covariates=analysis.covariates,
        explainers=ran,
    )
    methods, bibliography = methods_section(overview, results)
    files = {"methods.md": methods.encode(), "methods.bib": bibliography.encode()}
    names = model_names([[p.name, *p.conditions.values()] for p, _ in models])
    files |= {name: content for name, (_, content) in zip(names, models, strict=True)}
    folder = AnalysisFolder.claim(cohort.store.derivatives, analysis.settings.name, resolved)
    return publish(folder, overview, results, cohort, files, methods)


def publish(
    folder: AnalysisFolder,
    overview: Overview,
    results: Results,
    cohort: Cohort,
    files: Mapping[str, bytes],
    methods: str = "",
) -> tuple[list[str], Path]:
    figures = {name: to_svg(figure) for name, figure in draw(results).items()}
    page = render_report(overview, results, cohort.table, figures, methods)
    tables, findings = results.tables | {"cohort": cohort.table}, list(results.findings.values())
    folder.write(tables, findings, figures, files, list(cohort.phenotypes.used), overview.versions)
    return [*verdict(overview, results), *cautions(overview, results)], folder.write_report(page)


def overview_of(cohort: Cohort, pipelines: Sequence[Pipeline], **facts: Any) -> Overview:
    steps = [step for pipeline in pipelines for step in pipeline.steps.values()]
    steps += [step for step, _ in facts.get("explainers", ())]
    versions = {step.package: step.package_version for step in steps}
    versions |= {"Python": platform.python_version()} | {n: metadata.version(n) for n in _LIBRARIES}
    units = cohort.units[: len(cohort.labels)]
    return Overview(
        target=cohort.target,
        classes=cohort.classes,
        class_sizes=cohort.class_sizes,
        n_people=len({person for person, _ in units}),
        n_rows=len(units),
        acquisitions=list(map(acquisition_of, cohort.parts)),
        pipelines=pipelines,
        is_simulated=cohort.is_simulated,
        has_sessions=len(units) > len(dict(units))
        or any(len(s.sessions) > 1 for s in cohort.subjects),
        versions=versions,
        quality=_quality(cohort),
        **facts,
    )


def _quality(cohort: Cohort) -> pd.DataFrame:
    variables = Variables(cohort)
    measures = {
        text: variables.numbers(f"quality.{name}").dropna() for name, text in _QUALITY.items()
    }
    rows = [
        (
            text,
            len(values),
            *(f"{v:.3g}" if v < 100 else f"{v:.0f}" for v in values.quantile([0, 0.5, 1])),
        )
        for text, values in measures.items()
        if len(values)
    ]
    return pd.DataFrame(rows, columns=["measure", "people", "lowest", "median", "highest"])
