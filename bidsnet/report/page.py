"""The group report: one HTML file that needs nothing else."""

import base64
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jinja2
import pandas as pd
import tomli_w

from bidsnet import __version__
from bidsnet.evaluation.splits import Scheme
from bidsnet.explainers.contract import Finding


@dataclass(frozen=True)
class Overview:
    target: str
    classes: Sequence[str]
    class_sizes: Sequence[int]
    atlas: str
    n_regions: int
    scheme: Scheme
    n_folds: int
    is_simulated: bool
    settings: dict[str, Any]


def render_report(
    overview: Overview,
    tables: Mapping[str, pd.DataFrame],
    findings: Sequence[Finding],
    figures: Mapping[str, bytes],
) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("bidsnet.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": _number,
        "p_value": _p_value,
        "embedded": _embedded,
        "cell": _cell,
    }
    return environment.get_template("report.html").render(
        overview=overview,
        tables={name: table.to_dict("records") for name, table in tables.items()},
        findings=[finding for finding in findings if finding.title],
        figures=figures,
        settings=tomli_w.dumps(overview.settings),
        version=__version__,
    )


def _number(value: float) -> str:
    return "n/a" if math.isnan(value) else f"{value:.3f}"


def _p_value(value: float) -> str:
    return "< 0.001" if value < 0.001 else _number(value)


def _cell(value: object) -> object:
    if isinstance(value, float):
        return "n/a" if math.isnan(value) else f"{value:.3g}"
    return value


def _embedded(svg: bytes) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"
