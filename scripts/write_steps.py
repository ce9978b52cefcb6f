"""Write docs/steps.md from the registry. A test fails while the two differ."""

import inspect
import json
from collections.abc import Callable
from pathlib import Path

from bidsnet.pipelines.registry import HOOKS, registry
from bidsnet.pipelines.step_info import StepInfo

PAGE = Path(__file__).resolve().parents[1] / "docs/steps.md"
_OPENING = """<!-- Written by `make docs` from the steps' docstrings and defaults. Edit those. -->

# Steps

The built-in steps of a [pipeline](pipelines.md), with their parameters' defaults.
[Methods](methods.md) and [Explainers](explainers.md) say what they compute.
`bidsnet plugins` lists your plugins' steps too.
"""
_NETWORKS = {"matrix": "matrix", "hypergraph": "hyper-network"}
_INPUTS = {"series": "series only", "correlation": "series or matrices"}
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
    "transform": ("Transforms", _TARGET),
    "model": ("Models", _TARGET),
    "explainer": ("Explainers", {}),
}


def step_reference() -> str:
    return "\n".join([_OPENING, *map(_section, HOOKS)])


def _section(kind: str) -> str:
    title, own = _SECTIONS[kind]
    columns: _Columns = {
        "Step": lambda step: f"`{step.name}`",
        "What it does": lambda step: (inspect.getdoc(step.cls) or "").partition("\n")[0],
        **own,
        "Parameters": _parameters,
    }
    steps = [step for step in registry().steps(kind) if step.package == "bidsnet"]
    rows = [list(columns), ["---"] * len(columns)]
    rows += [[cell(step).replace("|", r"\|") for cell in columns.values()] for step in steps]
    return f"## {title}\n\n" + "".join(f"| {' | '.join(row)} |\n" for row in rows)


def _parameters(step: StepInfo) -> str:
    """As `--set` takes them."""
    return ", ".join(f"`{name}={json.dumps(value)}`" for name, value in step.defaults.items())


if __name__ == "__main__":
    PAGE.write_text(step_reference(), encoding="utf-8")
