"""The last stage of an analysis: its files, from the tables to the report."""

from collections.abc import Mapping

import tomli_w

from bidsnet.figures.results import draw
from bidsnet.figures.style import to_svg
from bidsnet.report.methods import methods_section
from bidsnet.report.overview import Overview
from bidsnet.report.page import render_report
from bidsnet.results.results import Results
from bidsnet.results.table_files import table_files, verdict_file


def analysis_files(
    overview: Overview, results: Results, models: Mapping[str, bytes]
) -> dict[str, bytes]:
    """Return every file of an analysis, by its path within the folder."""
    methods, bibliography = methods_section(overview, results)
    return {
        "methods.md": methods.encode(),
        "methods.bib": bibliography.encode(),
        "analysis.toml": tomli_w.dumps(overview.settings).encode(),
        **report_files(overview, results, models, methods),
    }


def report_files(
    overview: Overview, results: Results, models: Mapping[str, bytes], methods: str = ""
) -> dict[str, bytes]:
    """Return the files that an external validation has too: tables, figures, verdict and report."""
    figures = {name: to_svg(figure) for name, figure in draw(results).items()}
    findings = list(results.findings.values())
    return {
        **models,
        "verdict.json": verdict_file(results.verdict),
        "report.html": render_report(overview, results, figures, methods).encode(),
        **table_files(results.tables, overview.provenance, findings, figures, list(models)),
    }
