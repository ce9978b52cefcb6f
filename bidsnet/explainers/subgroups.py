"""Whether a model works as well for one part of the cohort as for another."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from bidsnet import Context, Explainer, Finding, Pipeline
from bidsnet.figures.names import METRIC_NAMES, p_text
from bidsnet.figures.performance import subgroups_figure
from bidsnet.statistics.multiple import holm
from bidsnet.util.text import in_words

logger = logging.getLogger(__name__)
_LEVEL = 0.05
_COLUMNS = {
    "column": "The column that the subgroups come from.",
    "value": "The subgroup: one of its values, or a band of them.",
    "n": "Its people who were held out.",
    "mean": "The metric of their held-out predictions, pooled over the folds and averaged over "
    "the repeats. R² is relative to the variance within the subgroup.",
    "p_uncorrected": "Of the test that this metric is the same in all of the column's subgroups.",
    "p": "That p-value after Holm's correction over the columns and pipelines.",
}


@dataclass
class Subgroups(Explainer):
    """The metrics within `--subgroups`, or by sex and age, and a test of their difference."""

    methods_text = (
        "The held-out predictions were also scored within subgroups, pooled over the folds. "
        "Whether a metric differed between them was tested by Cochran's Q, with "
        "Holm's correction over the columns and pipelines."
    )
    targets: ClassVar = "any"
    explains_models: ClassVar[bool] = True
    uses_all_repeats: ClassVar[bool] = True
    runs_with = "subgroups"

    def explain(self, context: Context) -> list[Finding]:
        subgroups = context.subgroups()
        if subgroups.columns.empty:
            logger.warning("Left out: subgroups found no sex or age. Give --subgroups COLUMN.")
            return []
        tables = [_score(context, p, subgroups[n]) for p in context.pipelines for n in subgroups]
        table = _with_corrected_p(pd.concat(tables, ignore_index=True))
        shown = [context.evaluator.main_metric, *([] if context.classes else ["mae"])]
        excerpt = table[table["metric"].isin(shown)]
        caption = (
            "The held-out predictions of the same models, scored within each subgroup. p tests "
            "whether the subgroups of a column differ. A small subgroup has a wide interval, so a "
            "high p does not show that a model works alike in all."
        )
        if not context.classes:
            caption += " r is lower wherever the target varies less, so read the error beside it."
        lacking = [f"{n:,} without {name}" for name, n in subgroups.isna().sum().items() if n]
        if lacking:
            caption += f" In no subgroup are {in_words(lacking)}."
        return [
            Finding(
                "subgroups",
                "Does it work alike for everyone?",
                caption,
                table,
                _COLUMNS,
                {"subgroups": subgroups_figure(excerpt, context.evaluator.chance)},
                excerpt.drop(columns="p_uncorrected").replace({"metric": METRIC_NAMES}),
                summary=list(_summary(excerpt)),
                methods=[f"The subgroups were by {_describe(subgroups)}."],
            )
        ]


def _score(context: Context, pipeline: Pipeline, column: pd.Series) -> pd.DataFrame:
    """The rows of one pipeline and one column."""
    runs, rows = context.runs_of(pipeline), []
    people = context.identities["participant_id"].to_numpy()[: len(column)]
    was_held_out = np.isin(column.index, np.concatenate([fold.test for _, fold, _ in runs.fits]))
    members = {value: (column == value).to_numpy(bool) for value in column.cat.categories}
    for value, is_member in members.items():
        estimates, n = runs.within(is_member), len(set(people[is_member & was_held_out]))
        for metric in runs.point_estimates:
            numbers: Sequence[float] = [np.nan] * 3
            if estimates:
                numbers = estimates[metric].mean, *estimates[metric].interval()
            rows.append((pipeline.name, column.name, value, n, metric, *numbers))
    names = ["pipeline", "column", "value", "n", "metric", "mean", "ci_low", "ci_high"]
    table = pd.DataFrame(rows, columns=names)
    return table.assign(p_uncorrected=table["metric"].map(runs.compare(list(members.values()))))


def _with_corrected_p(table: pd.DataFrame) -> pd.DataFrame:
    keys = ["pipeline", "column", "metric"]
    tests = table.drop_duplicates(keys)
    p = tests.groupby("metric")["p_uncorrected"].transform(lambda p: holm(p.to_numpy()))
    return table.merge(tests[keys].assign(p=p), on=keys, how="left")


def _summary(table: pd.DataFrame) -> Iterator[str]:
    """Name each difference that is shown, and then the columns without one."""
    differences = table[table["p"] < _LEVEL].groupby(["pipeline", "column", "metric"], sort=False)
    for (pipeline, column, metric), rows in differences:
        # The extremes by their means would be the smallest subgroups, whose means are noise.
        ends = (rows.loc[row] for row in (rows["ci_high"].idxmin(), rows["ci_low"].idxmax()))
        low, high = (f"{_number(e['mean'])} for {e['value']} ({e['n']:,} people)" for e in ends)
        yield (
            f"The {METRIC_NAMES[metric]} of {pipeline} differs by {column} "
            f"(p {p_text(rows['p'].iloc[0])}): it is {low}, and {high}."
        )
    lowest = table.groupby("column", sort=False)["p"].min()
    metrics = " or ".join(METRIC_NAMES[metric] for metric in table["metric"].unique())
    if alike := lowest.index[lowest >= _LEVEL].tolist():
        yield f"The {metrics} is not shown to differ by {' or '.join(alike)}."
    for column in lowest.index[lowest.isna()]:
        yield f"Too few subgroups of {column} have a score for them to be compared."


def _number(value: Any) -> str:
    return f"{value:z.2f}" if not 0 < abs(value) < 0.01 else f"{value:.2g}"


def _describe(subgroups: pd.DataFrame) -> str:
    return in_words([f"{name} ({'; '.join(subgroups[name].cat.categories)})" for name in subgroups])
