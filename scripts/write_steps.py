"""Write docs/steps.md from the registry. A test fails while the two differ."""

import json
from collections.abc import Callable
from pathlib import Path

from bidsnet.pipelines.registry import registry
from bidsnet.pipelines.step_info import StepInfo

PAGE = Path(__file__).resolve().parents[1] / "docs/steps.md"
_OPENING = """<!-- Written by `make docs` from the steps' docstrings and defaults. Edit those. -->

# Steps

The built-in steps of a [pipeline](pipelines.md). Set a parameter with `--set STEP.NAME=VALUE`.
[Methods](methods.md) and [Explainers](explainers.md) say what they compute.
`bidsnet plugins` lists your plugins' steps too.
"""
_NETWORKS = {"matrix": "matrix", "hypergraph": "hyper-network"}
_INPUTS = {
    "series": "series only",
    "correlation": "series or matrices",
    "weights": "imported weights",
}
_Columns = dict[str, Callable[[StepInfo], str]]
_TARGET: _Columns = {"Target": lambda step: "any" if step.takes_target(True) else "classes"}
_SECTIONS: dict[str, tuple[str, _Columns]] = {
    "builder": (
        "Builders",
        {
            "Takes": lambda step: _INPUTS[step.declares("needs")],
            "Gives": lambda step: _NETWORKS[step.declares("gives")],
        },
    ),
    "features": ("Features", {"Takes": lambda step: _NETWORKS[step.declares("takes")]}),
    "harmonizer": ("Harmonizers", {}),
    "transform": ("Transforms", _TARGET),
    "model": ("Models", _TARGET),
    "explainer": ("Explainers", {}),
}


def step_reference() -> str:
    return "\n".join([_OPENING, *map(_section, _SECTIONS)])


def _section(kind: str) -> str:
    title, further_columns = _SECTIONS[kind]
    columns: _Columns = {
        "Step": lambda step: f"`{step.name}`",
        "What it does": lambda step: step.summary,
        **further_columns,
    }
    steps = [step for step in registry().steps(kind) if step.package == "bidsnet"]
    rows = [[cell(step) for cell in columns.values()] for step in steps]
    parameters = [_parameters(step) for step in steps if step.defaults]
    return "\n".join([f"## {title}\n", _table(list(columns), rows), *parameters])


def _parameters(step: StepInfo) -> str:
    rows = [
        [f"`{name}`", f"`{json.dumps(default)}`", step.meanings[name].replace("``", "`")]
        for name, default in step.defaults.items()
    ]
    return f"### {step.name}\n\n" + _table(["Parameter", "Default", "Meaning"], rows)


def _table(header: list[str], rows: list[list[str]]) -> str:
    rows = [header, ["---"] * len(header), *rows]
    escaped = [[cell.replace("|", r"\|") for cell in row] for row in rows]
    return "".join(f"| {' | '.join(row)} |\n" for row in escaped)


if __name__ == "__main__":
    PAGE.write_text(step_reference(), encoding="utf-8")
