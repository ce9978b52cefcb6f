"""The group report: one HTML file that needs nothing else."""

import base64
from collections.abc import Mapping
from typing import Any

import pandas as pd
import tomli_w

from bidsnet.figures.names import METRIC_NAMES, labels_of
from bidsnet.report import templates
from bidsnet.report.markdown import plain_paragraphs
from bidsnet.report.methods_of_evaluation import interval_method
from bidsnet.report.overview import Overview
from bidsnet.report.wording import describe_guess, describe_splits, scope
from bidsnet.results.results import Results

_P_VALUES = ("p", "p_fdr", "p_fwe", "p_nbs", "added_p")
# The mean absolute error has the target's unit, and so may be tiny.
_ALWAYS_THREE_DECIMALS = {*_P_VALUES, *METRIC_NAMES} - {"mae"}
_HEADINGS = {
    "p": "p",
    "p_fdr": "p, FDR-corrected",
    "p_fwe": "p, family-wise",
    "p_nbs": "p, of its component",
    "ci_low": "95% interval from",
    "ci_high": "to",
    "t": "t",
    "sd": "SD",
    "r": "r",
    "median_abs_r": "Median |r|",
    "median_abs_r_by_chance": "By chance",
    "n": "n",
}


def render_report(
    overview: Overview, results: Results, figures: Mapping[str, bytes], methods: str = ""
) -> str:
    """Fill in the page. `figures` are SVG, and `methods` is Markdown."""
    environment = templates.environment()
    environment.filters |= {
        "shown": _format_cell,
        "embedded": _embed,
        "heading": _heading,
        "labelled": _name_conditions,
    }
    environment.tests["missing"] = pd.isna
    return environment.get_template("report.html").render(
        overview=overview,
        results=results,
        cohort=results.cohort,
        splitting=describe_splits(overview, overview.record),
        scope=scope(overview, overview.record),
        guess=describe_guess(overview),
        interval_method=interval_method(overview, overview.record),
        findings=[finding for finding in results.findings.values() if finding.title],
        figures=figures,
        methods=plain_paragraphs(methods),
        settings=tomli_w.dumps(overview.settings),
    )


def _name_conditions(table: pd.DataFrame) -> pd.DataFrame:
    """Put each pipeline's task and atlas into its name."""
    sides = [side for side in ("", "_a", "_b") if f"pipeline{side}" in table]
    names = {f"pipeline{side}": labels_of(table, side) for side in sides}
    merged = [key + side for key in ("task", "atlas") for side in sides]
    return table.assign(**names).drop(columns=merged, errors="ignore")


def _heading(column: str) -> str:
    words = METRIC_NAMES.get(column) or column.replace("_", " ")
    return _HEADINGS.get(column) or words[:1].upper() + words[1:]


def _format_cell(value: Any, column: str = "") -> Any:
    if pd.isna(value):
        return "n/a"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not isinstance(value, float):
        return value
    if column in _P_VALUES and value < 0.001:
        return "< 0.001"
    if 0 < abs(value) < 0.01 and column not in _ALWAYS_THREE_DECIMALS:
        return f"{value:.2g}"
    return f"{value:.3f}" if abs(value) < 100 else f"{value:.0f}"


def _embed(svg: bytes) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"
