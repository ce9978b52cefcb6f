"""Sweeps: every value of a parameter is reported, and none is chosen."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import pandas as pd

from bidsnet.analysis.design import Conditions, StudyDesign, by_condition
from bidsnet.config.overrides import Assignment
from bidsnet.errors import UsageError
from bidsnet.evaluation.evaluator import Evaluator
from bidsnet.evaluation.metrics import metric_names
from bidsnet.evaluation.runs import Runs, run_pipelines
from bidsnet.evaluation.splits import Scheme
from bidsnet.pipelines.pipeline import Pipeline
from bidsnet.pipelines.registry import registry
from bidsnet.results.finding import Finding
from bidsnet.results.tables import as_text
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
    def varies_scheme(self) -> bool:
        """Whether it is of the labelled share, and not of a step."""
        return self.step == LABELLED_SHARE[0]

    @property
    def n_schemes(self) -> int:
        """How many sets of folds each of its cells is evaluated in."""
        return len(self.values[LABELLED_SHARE[1]]) if self.varies_scheme else 1

    def on(self, placed: Mapping[str, Pipeline]) -> Self:
        """The same sweep on one task and atlas, where a pipeline may lack the swept view."""
        pipelines = [placed[pipeline.name] for pipeline in self.pipelines]
        return replace(
            self, pipelines=[p for p in pipelines if self.varies_scheme or self.step in p.steps]
        )

    @property
    def cells(self) -> list[Pipeline]:
        """Each pipeline at each combination of the values."""
        if self.varies_scheme:
            return self.pipelines
        grid = {(self.step, name): values for name, values in self.values.items()}
        return [cell for pipeline in self.pipelines for cell in pipeline.variants(grid)]


def resolve_sweeps(design: StudyDesign) -> list[Sweep]:
    """List the sweeps. A name stands for a config file's, and one step's parameters are crossed."""
    settings, pipelines = design.cohort.settings, design.specified
    typed = [text for text in settings.sweep if "=" in text]
    names = [text for text in dict.fromkeys(settings.sweep) if "=" not in text and text != "none"]
    if unknown := [name for name in names if name not in settings.sweeps]:
        hint = suggest(unknown[0], settings.sweeps) if settings.sweeps else ""
        raise UsageError(f"--sweep {unknown[0]} is no named sweep, nor STEP.PARAMETER=LIST. {hint}")
    sweeps: list[Sweep] = []
    for texts in (typed, *(settings.sweeps[name] for name in names)):
        by_step: dict[tuple[str | None, str], Sweep] = {}
        for given in map(Assignment.parse, texts):
            if (given.step, given.parameter) == LABELLED_SHARE:
                sweeps.append(_of_labelled_share(given, design))
                continue
            swept = given.addressed(pipelines)
            sweep = by_step.setdefault((given.pipeline, given.step), Sweep(given.step, {}, swept))
            sweep.values[given.parameter] = _values(given)
            if len(sweep.values) > 2:
                raise UsageError(
                    f"A sweep crosses two parameters at most: {listing(sweep.values)}."
                )
        sweeps += by_step.values()
    return sweeps


def run_sweeps(
    sweeps: Sequence[Sweep], design: StudyDesign, evaluator: Evaluator
) -> Iterator[tuple[Conditions, Finding]]:
    """Evaluate every cell of every sweep, on each task and atlas."""
    if not sweeps:
        return
    for conditions, pipelines in by_condition(design.cohort, design.specified):
        by_name = {pipeline.name: pipeline for pipeline in pipelines}
        placed = {number: sweep.on(by_name) for number, sweep in enumerate(sweeps, 1)}
        if placed := {number: sweep for number, sweep in placed.items() if sweep.pipelines}:
            yield conditions, _finding(placed, design, evaluator)


def _finding(sweeps: Mapping[int, Sweep], design: StudyDesign, evaluator: Evaluator) -> Finding:
    from bidsnet.figures.performance import sweep_figure  # matplotlib is slow to import

    metrics = metric_names(design.samples)
    tables, figures = [], {}
    described: dict[str, str] = {}
    for number, sweep in sweeps.items():
        columns = [f"{sweep.step}.{name}" for name in sweep.values]
        rows = []
        for values, runs in _evaluate(sweep, design, evaluator):
            means = [estimate.mean for estimate in runs.point_estimates.values()]
            sd = runs.point_estimates[evaluator.main_metric].sd
            rows.append((number, runs.pipeline.name, *map(as_text, values), *means, sd))
        tables.append(pd.DataFrame(rows, columns=["sweep", "pipeline", *columns, *metrics, "sd"]))
        figures[f"sweep-{number}"] = sweep_figure(
            tables[-1], columns, evaluator.main_metric, evaluator.chance
        )
        described |= dict.fromkeys(columns, "The value in this cell; n/a in other sweeps.")
    caption = (
        "The held-out score with a parameter fixed at each value; vertical lines are standard "
        "deviations over folds or clusterings, and the dotted line is what guessing can reach. "
        "The best cell is not a performance: picking it uses the held-out labels. To choose a "
        "value fairly, give its list to --set, which tunes it inside each training fold."
    )
    table = pd.concat(tables, ignore_index=True)[["sweep", "pipeline", *described, *metrics, "sd"]]
    described["sd"] = (
        f"The SD of {evaluator.main_metric} over the folds or clusterings of the sweep."
    )
    described["sweep"] = "The sweep's number, as in the name of its figure."
    return Finding("sweep", "Sweeps", caption, table, described, figures)


def _evaluate(
    sweep: Sweep, design: StudyDesign, evaluator: Evaluator
) -> Iterator[tuple[list[Any], Runs]]:
    cells = sweep.cells
    if sweep.varies_scheme:
        for share in sweep.values[LABELLED_SHARE[1]]:
            scheme = _holdout(design.scheme, share)
            other = replace(
                evaluator, scheme=scheme, folds=design.draw_folds(design.samples, scheme)
            )
            for runs in run_pipelines(other, cells, f"Sweep, with {share:.0%} labelled"):
                yield [share], runs
        return
    changes_features = cells[0].steps[sweep.step].kind in ("builder", "features")
    size = _FEATURE_SETS_AT_ONCE if changes_features else len(cells)
    for start in range(0, len(cells), size):
        batch = cells[start : start + size]
        label = f"Sweep of {sweep.step}, up to cell {start + len(batch)} of {len(cells)}"
        for runs in run_pipelines(evaluator, batch, label):
            yield [runs.pipeline.parameters[sweep.step][name] for name in sweep.values], runs


def _of_labelled_share(given: Assignment, design: StudyDesign) -> Sweep:
    shares = given.value if isinstance(given.value, list) else []
    if not shares or not all(isinstance(share, float) and 0 < share < 1 for share in shares):
        raise UsageError(
            f"--sweep {given.text} needs a list of shares, as in 'cv.labelled=[0.3,0.5]'."
        )
    if design.scheme.kind != "holdout" or design.scheme.splitter:
        raise UsageError(f"--sweep {given.text} needs --cv holdout.")
    for share in shares:
        design.draw_folds(design.samples, _holdout(design.scheme, share))
    return Sweep(given.step, {given.parameter: shares}, given.named(design.specified))


def _holdout(scheme: Scheme, labelled: float) -> Scheme:
    """The scheme with another labelled share, of which the same fraction validates."""
    validation = scheme.validation_share * labelled / (1 - scheme.test_share)
    return replace(scheme, test_share=round(1 - labelled, 9), validation_share=validation)


def _values(given: Assignment) -> list[Any]:
    if not isinstance(given.value, list) or not given.value:
        raise UsageError(f"--sweep {given.text} needs a list, as in 'enet.l2=[0.1,0.2,0.4]'.")
    step = registry().find(given.step)
    values = [
        step.check_parameters({given.parameter: value})[given.parameter] for value in given.value
    ]
    return list({as_text(value): value for value in values}.values())
