"""What `gaps` says of its tables: the summary, cautions and methods."""

from collections.abc import Hashable, Iterator

import numpy as np
import pandas as pd

from bidsnet import Context
from bidsnet.explainers.adjustment import Adjustment
from bidsnet.figures.names import p_text
from bidsnet.util.text import in_words

_WORRYING_R = 0.2
Adjustments = dict[str, tuple[pd.Series, Adjustment]]
"""For each group: which of the compared rows are its members, and those rows' covariates."""


def summary(
    context: Context, table: pd.DataFrame, adjustments: Adjustments, column: Hashable
) -> Iterator[str]:
    """Say how each group's gap differs. `table` has a row for each pipeline and group."""
    for pipeline, rows in table.groupby("pipeline", sort=False):
        first, *others = rows.itertuples()
        trained = _name(first.group, column)
        for row in (row for row in others if not np.isnan(row.p)):
            group, gap = _name(row.group, column), f"The corrected gap of {pipeline}"
            claim = f"{gap} is not shown to differ between {group} and {trained}"
            if row.p < 0.05:
                direction = "higher" if row.difference > 0 else "lower"
                claim = f"{gap} is {direction} in {group} than in {trained}"
            yield (
                f"{claim}, {adjustments[row.group][1].phrase} (difference {row.difference:z.3g}, "
                f"95% interval {row.ci_low:z.3g} to {row.ci_high:z.3g}, p {p_text(row.p)})."
            )
        if not np.isnan(first.corrected_r):
            yield (
                f"In {trained}, the raw gap of {pipeline} correlates {first.gap_r:z.2f} with "
                f"{context.target}, and the corrected gap {first.corrected_r:z.2f}."
            )


def cautions(
    context: Context, table: pd.DataFrame, adjustments: Adjustments, idle: list[str]
) -> Iterator[str]:
    """Say where the gaps cannot be trusted. The `idle` pipelines do not predict the target."""
    if table["mean"].isna().all():
        yield "The training sets are too small for the gaps to be corrected."
        return
    if idle:
        yield (
            f"The gaps of {in_words(idle)} mean nothing, and no groups were compared in them: "
            f"{context.target} is not shown to be predicted."
        )
    table = table[~table["pipeline"].isin(idle)]
    least = np.maximum(_WORRYING_R, 2 / np.sqrt(table["n"]))
    for row in table[table["corrected_r"].abs() > least].itertuples():
        yield (
            f"The corrected gap of {row.pipeline} still correlates {row.corrected_r:.2f} with "
            f"{context.target} in the group {row.group}. Hold {context.target} fixed in any test "
            "of your own."
        )
    for name, (_, adjustment) in adjustments.items():
        yield from adjustment.shortfalls(f"The test of the gap in the group {name}")
        if len(table) and table["p"][table["group"] == name].isna().all():
            yield (
                f"The gap in the group {name} could not be tested: {adjustment.phrase}, nobody is "
                "left to compare them with."
            )


def methods(adjustments: Adjustments, column: Hashable) -> Iterator[str]:
    """Say how the groups were compared. `column` is the one that they come from, if any."""
    for name, (_, adjustment) in adjustments.items():
        group = _name(name, column)
        yield f"A linear model compared the corrected gap in {group} with that in those trained on."
        yield from adjustment.describe()
    if adjustments:
        yield "We used Holm's correction over groups and pipelines."


def _name(group: str, column: Hashable) -> str:
    """A group's name in a sentence. A bare code gets its column's name."""
    return f"{column} {group}" if column and not group[:1].isalpha() else group
