"""Sweeps: every value of a parameter is reported, and none is chosen."""

import itertools
from dataclasses import dataclass
from typing import Any

import pandas as pd

from bidsnet.errors import UsageError, listing, suggest
from bidsnet.evaluation.evaluator import Evaluator
from bidsnet.evaluation.metrics import METRICS
from bidsnet.evaluation.results import as_text, point_estimates
from bidsnet.explainers.contract import Finding
from bidsnet.overrides import Assignment
from bidsnet.pipeline import Pipeline
from bidsnet.registry import registry
from bidsnet.settings import Settings

# Each value of a builder's parameter has its own features, and these are in memory together.
_FEATURE_SETS_AT_ONCE = 9


@dataclass(frozen=True)
class Sweep:
    """One parameter of a step, or two crossed."""

    step: str
    values: dict[str, list[Any]]
    pipelines: list[Pipeline]

    @property
    def cells(self) -> list[Pipeline]:
        grid = {(self.step, name): values for name, values in self.values.items()}
        return [cell for pipeline in self.pipelines for cell in pipeline.variants(grid)]


def resolve_sweeps(settings: Settings, pipelines: list[Pipeline]) -> list[Sweep]:
    """A name stands for a config file's sweep. Parameters of one step are crossed."""
    typed = [text for text in settings.sweep if "=" in text]
    names = [text for text in dict.fromkeys(settings.sweep) if "=" not in text and text != "none"]
    for name in (name for name in names if name not in settings.sweeps):
        hint = suggest(name, settings.sweeps) if settings.sweeps else ""
        raise UsageError(f"--sweep {name} is no named sweep, nor STEP.PARAMETER=LIST. {hint}")
    sweeps: list[Sweep] = []
    for texts in (typed, *(settings.sweeps[name] for name in names)):
        by_step: dict[tuple[str | None, str], Sweep] = {}
        for given in map(Assignment.parse, texts):
            swept = list(itertools.compress(pipelines, given.addresses(pipelines)))
            sweep = by_step.setdefault((given.pipeline, given.step), Sweep(given.step, {}, swept))
            sweep.values[given.parameter] = _values(given)
            if len(sweep.values) > 2:
                raise UsageError(
                    f"A sweep crosses two parameters at most: {listing(sweep.values)}."
                )
        sweeps += by_step.values()
    return sweeps


def run_sweeps(sweeps: list[Sweep], evaluator: Evaluator) -> list[Finding]:
    from bidsnet.figures.performance import sweep_figure  # matplotlib is slow to import

    tables, figures = [], {}
    described: dict[str, str] = {}
    for number, sweep in enumerate(sweeps, 1):
        cells = sweep.cells
        columns = [f"{sweep.step}.{name}" for name in sweep.values]
        changes_features = cells[0].steps[sweep.step].kind in ("builder", "features")
        size = _FEATURE_SETS_AT_ONCE if changes_features else len(cells)
        rows = []
        for start in range(0, len(cells), size):
            batch = cells[start : start + size]
            label = f"Sweep of {sweep.step}, up to cell {start + len(batch)} of {len(cells)}"
            for cell, found in zip(batch, point_estimates(evaluator, batch, label), strict=True):
                values = [as_text(cell.parameters[sweep.step][name]) for name in sweep.values]
                means = [estimate.mean for estimate in found.values()]
                rows.append((number, cell.name, *values, *means, found[evaluator.main_metric].sd))
        tables.append(pd.DataFrame(rows, columns=["sweep", "pipeline", *columns, *METRICS, "sd"]))
        figures[f"sweep-{number}"] = sweep_figure(
            tables[-1], columns, evaluator.main_metric, evaluator.chance
        )
        described |= dict.fromkeys(columns, "The value in this cell; n/a in other sweeps.")
    caption = (
        "The held-out score with a parameter fixed at each value; vertical lines are standard "
        "deviations over folds or clusterings, and the dotted line is what guessing can reach. "
        "The best cell is not a "
        "performance: picking it uses the held-out labels. To choose a value fairly, give its list "
        "to --set, which tunes it inside each training fold."
    )
    table = pd.concat(tables, ignore_index=True)[["sweep", "pipeline", *described, *METRICS, "sd"]]
    described["sd"] = f"The SD of {evaluator.main_metric}, as in metrics.tsv."
    described["sweep"] = "The sweep's number, as in the name of its figure."
    return [Finding("sweep", "Sweeps", caption, table, described, figures)]


def _values(given: Assignment) -> list[Any]:
    if not isinstance(given.value, list) or not given.value:
        raise UsageError(f"--sweep {given.text} needs a list, as in 'enet.l2=[0.1,0.2,0.4]'.")
    step = registry().find(given.step)
    values = [step.checked({given.parameter: value})[given.parameter] for value in given.value]
    return list({as_text(value): value for value in values}.values())
