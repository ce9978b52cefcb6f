"""From results to the folder of an analysis: tables, figures, models, methods and the report."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

import pandas as pd

from bidsnet.cohort.selection import Selection
from bidsnet.figures.results import draw
from bidsnet.figures.style import to_svg
from bidsnet.pipelines.pipeline import Pipeline
from bidsnet.report.methods import methods_section
from bidsnet.report.overview import Overview
from bidsnet.report.page import render_report
from bidsnet.results.folder import AnalysisFolder, model_names, verdict_file
from bidsnet.results.summary import Results


def write_analysis(
    folder: AnalysisFolder,
    cohort: Selection,
    overview: Overview,
    results: Results,
    models: Sequence[tuple[Pipeline, bytes]],
) -> Path:
    """Returns the report's path."""
    methods, bibliography = methods_section(overview, results)
    files = {"methods.md": methods.encode(), "methods.bib": bibliography.encode()}
    names = model_names([[p.name, *p.conditions.values()] for p, _ in models])
    files |= {name: content for name, (_, content) in zip(names, models, strict=True)}
    return publish(folder, overview, results, cohort, files, methods)


def publish(
    folder: AnalysisFolder,
    overview: Overview,
    results: Results,
    cohort: Selection,
    files: Mapping[str, bytes],
    methods: str = "",
) -> Path:
    figures = {name: to_svg(figure) for name, figure in draw(results).items()}
    people = _with_copies(cohort.table, overview.copies)
    page = render_report(overview, results, people, figures, methods)
    tables, findings = results.tables | {"cohort": people}, list(results.findings.values())
    files = {**files, "verdict.json": verdict_file(asdict(results.verdict))}
    files["report.html"] = page.encode()
    sources = list(cohort.phenotypes.used)
    return (
        folder.write(tables, findings, figures, files, sources, overview.versions) / "report.html"
    )


def _with_copies(people: pd.DataFrame, copies: Sequence[Sequence[str]]) -> pd.DataFrame:
    others = {p: ", ".join(q for q in sharing if q != p) for sharing in copies for p in sharing}
    return people.assign(same_scan_as=people["participant_id"].map(others)) if others else people
