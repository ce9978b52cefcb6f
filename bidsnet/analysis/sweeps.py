"""Sweeps: every value of a parameter is reported, and none is chosen."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from bidsnet.analysis.preparation import Analysis
from bidsnet.config.overrides import Assignment
from bidsnet.errors import UsageError
from bidsnet.evaluation.metrics import metric_names
from bidsnet.evaluation.runs import Runs, run_pipelines
from bidsnet.evaluation.splits import Scheme
from bidsnet.explainers.contract import Finding
from bidsnet.pipelines.pipeline import Pipeline
from bidsnet.pipelines.registry import registry
from bidsnet.results.summary import as_text
from bidsnet.util.text import listing, suggest

# Each value of a builder's parameter has its own features, and these are in memory together.
_FEATURE_SETS_AT_ONCE = 9
LABELLED_SHARE = "cv", "labelled"
"""Not a step's parameter: the share of people whose labels a holdout split trains on."""


@dataclass(frozen=True)
class Sweep:
    """One parameter of a step, or two crossed."""

    step: str
    values: dict[str, list[Any]]
    pipelines: list[Pipeline]

    @property
    def cells(self) -> list[Pipeline]:
        if self.step == LABELLED_SHARE[0]:
            return self.pipelines
        grid = {(self.step, name): values for name, values in self.values.items()}
        return [cell for pipeline in self.pipelines for cell in pipeline.variants(grid)]


def resolve_sweeps(analysis: Analysis, pipelines: list[Pipeline]) -> list[Sweep]:
    """A name stands for a config file's sweep. Parameters of one step are crossed."""
    settings = analysis.settings
    typed = [text for text in settings.sweep if "=" in text]
    names = [text for text in dict.fromkeys(settings.sweep) if "=" not in text and text != "none"]
    for name in (name for name in names if name not in settings.sweeps):
        hint = suggest(name, settings.sweeps) if settings.sweeps else ""
        raise UsageError(f"--sweep {name} is no named sweep, nor STEP.PARAMETER=LIST. {hint}")
    sweeps: list[Sweep] = []
    for texts in (typed, *(settings.sweeps[name] for name in names)):
        by_step: dict[tuple[str | None, str], Sweep] = {}
        for given in map(Assignment.parse, texts):
            if (given.step, given.parameter) == LABELLED_SHARE:
                sweeps.append(_of_labelled_share(given, analysis, pipelines))
                continue
            swept = list(itertools.compress(pipelines, given.addresses(pipelines)))
            sweep = by_step.setdefault((given.pipeline, given.step), Sweep(given.step, {}, swept))
            sweep.values[given.parameter] = _values(given)
            if len(sweep.values) > 2:
                raise UsageError(
                    f"A sweep crosses two parameters at most: {listing(sweep.values)}."
                )
        sweeps += by_step.values()
    return sweeps


def run_sweeps(sweeps: list[Sweep], analysis: Analysis) -> Finding:
    from bidsnet.figures.performance import sweep_figure  # matplotlib is slow to import

    evaluator, metrics = analysis.evaluator, metric_names(analysis.samples)
    tables, figures = [], {}
    described: dict[str, str] = {}
    for number, sweep in enumerate(sweeps, 1):
        columns = [f"{sweep.step}.{name}" for name in sweep.values]
        rows = []
        for values, runs in _evaluated(sweep, analysis):
            found = runs.point_estimates
            scores = (
                *(estimate.mean for estimate in found.values()),
                found[evaluator.main_metric].sd,
            )
            rows.append((number, runs.pipeline.name, *map(as_text, values), *scores))
        tables.append(pd.DataFrame(rows, columns=["sweep", "pipeline", *columns, *metrics, "sd"]))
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
    table = pd.concat(tables, ignore_index=True)[["sweep", "pipeline", *described, *metrics, "sd"]]
    described["sd"] = f"The SD of {evaluator.main_metric}, as in metrics.tsv."
    described["sweep"] = "The sweep's number, as in the name of its figure."
    return Finding("sweep", "Sweeps", caption, table, described, figures)


def _evaluated(sweep: Sweep, analysis: Analysis) -> Iterator[tuple[list[Any], Runs]]:
    cells = sweep.cells
    if sweep.step == LABELLED_SHARE[0]:
        for share in sweep.values[LABELLED_SHARE[1]]:
            evaluator = analysis.evaluator_for(scheme=_holdout(analysis.scheme, share))
            for runs in run_pipelines(evaluator, cells, f"Sweep, with {share:.0%} labelled"):
                yield [share], runs
        return
    changes_features = cells[0].steps[sweep.step].kind in ("builder", "features")
    size = _FEATURE_SETS_AT_ONCE if changes_features else len(cells)
    for start in range(0, len(cells), size):
        batch = cells[start : start + size]
        label = f"Sweep of {sweep.step}, up to cell {start + len(batch)} of {len(cells)}"
        for runs in run_pipelines(analysis.evaluator, batch, label):
            yield [runs.pipeline.parameters[sweep.step][name] for name in sweep.values], runs


def _of_labelled_share(given: Assignment, analysis: Analysis, pipelines: list[Pipeline]) -> Sweep:
    shares = given.value if isinstance(given.value, list) else []
    if not shares or not all(isinstance(share, float) and 0 < share < 1 for share in shares):
        raise UsageError(
            f"--sweep {given.text} needs a list of shares, as in 'cv.labelled=[0.3,0.5]'."
        )
    if analysis.scheme.kind != "holdout":
        raise UsageError(f"--sweep {given.text} needs --cv holdout.")
    for share in shares:
        analysis.folds_for(analysis.samples, _holdout(analysis.scheme, share))
    swept = itertools.compress(pipelines, given.names(pipelines))
    return Sweep(given.step, {given.parameter: shares}, list(swept))


def _holdout(scheme: Scheme, labelled: float) -> Scheme:
    """The validation set stays the same share of those who are labelled."""
    validation = scheme.validation_share * labelled / (1 - scheme.test_share)
    return replace(scheme, test_share=round(1 - labelled, 9), validation_share=validation)


def _values(given: Assignment) -> list[Any]:
    if not isinstance(given.value, list) or not given.value:
        raise UsageError(f"--sweep {given.text} needs a list, as in 'enet.l2=[0.1,0.2,0.4]'.")
    step = registry().find(given.step)
    values = [step.checked({given.parameter: value})[given.parameter] for value in given.value]
    return list({as_text(value): value for value in values}.values())
