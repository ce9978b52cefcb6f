"""What `associations` says of its tables: the summary, the caption, cautions and methods."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from bidsnet import Pipeline
from bidsnet.explainers.association_tables import LEVEL, TestedView, Tester
from bidsnet.figures.names import p_text
from bidsnet.util.text import count_of, in_words

_MOST_COMPONENTS_NAMED = 4
_FEWEST_UNITS = 8
"""Fewer have so few sets of signs that a flip too often repeats the data."""


def summary(tester: Tester, views: Sequence[TestedView]) -> Iterator[str]:
    """Say what was found. The first sentence can stand alone, as a headline."""
    yield from _of_connections(tester, views[0].features)
    for view in views[1:]:
        table = view.features
        tested, found, discovered = _counts(tester, table)
        noun = "connections" if view.has_connections else "features"
        components = table[table["p_nbs"] < LEVEL].filter(["contrast", "component"])
        count = count_of(len(components.drop_duplicates()), "significant component")
        yield (
            f"Of the {tested:,} {noun} of {table['view'].iloc[0]}, {_passing(found)} the "
            f"family-wise test and {_passing(discovered)} the false-discovery rate"
            + (f"; they have {count}." if view.has_connections else ".")
        )


def _of_connections(tester: Tester, table: pd.DataFrame) -> Iterator[str]:
    target, held_fixed = tester.context.target, tester.adjustment.phrase
    tested, found, discovered = _counts(tester, table)
    if not tested:
        yield f"None of the connections could be tested against {target}, {held_fixed}."
        return
    claim = f"{found:,} of {tested:,} connections {'goes' if found == 1 else 'go'} with {target}"
    if not found:
        claim = f"No single one of the {tested:,} connections is shown to go with {target}"
    has_component = (table["p_nbs"] < LEVEL).any()
    ending = ", but a component of them is" if has_component and not found else ""
    yield f"{claim} at a family-wise error rate of 0.05{ending}."
    yield from _directions(tester, table[table["p_fwe"] < LEVEL])
    yield f"Every test is {held_fixed}."
    yield f"At a false-discovery rate of 0.05, {_passing(discovered)}."
    yield _components(tester, table)


def summary_of_networks(tester: Tester, tables: Sequence[pd.DataFrame]) -> Iterator[str]:
    """Say how many pairs of networks go with the target."""
    for number, table in enumerate(tables):
        tested, found, _ = _counts(tester, table)
        if tested:
            view = f" in {table['view'].iloc[0]}" if number else ""
            yield f"Of {tested:,} pairs of networks{view}, {_passing(found)} the family-wise test."


def caption(tester: Tester) -> str:
    """Say what the table and the figures show."""
    return (
        f"A linear model of each feature on {tester.context.target}. "
        "It describes this cohort, and no predictive model has seen it. A feature that passes the "
        "family-wise test can be reported by itself. A significant component of the network-based "
        "statistic shows that some of its connections go with the target, but not which. Both "
        f"tests rest on {tester.permutations:,} random sign flips, and each view is corrected by "
        "itself."
    )


def panel_title(rows: pd.DataFrame) -> str:
    """Name the view and the contrast of some rows."""
    return ": ".join(rows.filter(["view", "contrast"]).iloc[0])


def cautions(tester: Tester) -> Iterator[str]:
    """Say what keeps the tests from being whole."""
    target, adjustment = tester.context.target, tester.adjustment
    yield from adjustment.shortfalls("The test of each connection")
    testable = [contrast for contrast in tester.contrasts if contrast.model.is_testable]
    if untestable := [c.name for c in tester.contrasts if not c.model.is_testable]:
        cause = "there are too few people"
        if adjustment.terms:
            cause = (
                f"{adjustment.phrase}, too little variation in {target} is left. Name fewer with "
                "`--covariates`, but the site always stays"
            )
        yield f"Connections could not be tested for {in_words(untestable)}: {cause}."
    weights = [contrast.model.unit_weights for contrast in testable]
    if weights and min(1 / np.sum(shares**2) for shares in weights) < _FEWEST_UNITS:
        yield (
            "The family-wise tests of connections rest mostly on a few people or families, so "
            "they can miss even a large effect."
        )


def methods(tester: Tester, views: Sequence[TestedView]) -> Iterator[str]:
    """Say what happened, to follow the explainer's own sentences in the methods text."""
    context, rows = tester.context, tester.adjustment.rows
    yield _describe_connections(views[0].view)
    if others := [view.features["view"].iloc[0] for view in views[1:]]:
        yield f"Those of {in_words(others)} were tested too, and each set was corrected by itself."
    yield from tester.adjustment.describe()
    if len(tester.contrasts) > 1:
        names = in_words([contrast.name for contrast in tester.contrasts])
        yield f"We compared {names}, and corrected over all of these."
    if len(np.unique(context.families[rows])) < len(rows):
        yield "The residuals of relatives, or of scans of one person, were flipped together."
    table = pd.concat([view.features for view in views]).dropna(subset="t")
    if (table["n"] < len(rows)).any():
        yield "Someone who lacked a region was left out for the features that involve it."
    if widened := int(table["sandwich"].sum()):
        which = "all tests" if widened == len(table) else f"{widened:,} of {len(table):,} tests"
        yield (
            f"For {which}, the uncorrected p-values and the intervals used the larger of the "
            "least-squares variance and the sandwich variance."
        )


def _describe_connections(pipeline: Pipeline) -> str:
    (view,) = pipeline.views
    if not view.reads_weights:
        return "A functional connection was tested as the Fisher z of its Pearson correlation."
    scale = pipeline.all_parameters[view.builder.name]["scale"]
    words = view.builder.tags.value_words["scale"][scale]
    return f"Each pair of regions had its stored weight tested (scale: {words})."


def _counts(tester: Tester, table: pd.DataFrame) -> list[int]:
    """The features that are tested, that pass max-T, and that pass the FDR, in any contrast."""
    passes = np.array([table["t"].notna(), table["p_fwe"] < LEVEL, table["p_fdr"] < LEVEL])
    return passes.reshape(3, len(tester.contrasts), -1).any(axis=1).sum(axis=1).tolist()


def _passing(count: int) -> str:
    return {0: "none passes", 1: "one passes"}.get(count, f"{count:,} pass")


def _directions(tester: Tester, found: pd.DataFrame) -> Iterator[str]:
    if found.empty:
        return
    if len(tester.contrasts) > 1:
        counts = [f"{n:,} for {name}" for name, n in found["contrast"].value_counts().items()]
        yield f"The significant connections number {in_words(counts)}."
        return
    higher, lower = int(np.sum(found["t"] > 0)), int(np.sum(found["t"] < 0))
    where = tester.contrasts[0].higher
    if higher and lower:
        verb = "is" if higher == 1 else "are"
        those = f"those {len(found):,} connections"
        yield f"Of {those}, {higher:,} {verb} higher {where}, and {lower:,} lower."
    else:
        subject = "That connection is" if len(found) == 1 else "Those connections are"
        yield f"{subject} {'higher' if higher else 'lower'} {where}."


def _components(tester: Tester, table: pd.DataFrame) -> str:
    found = []
    for contrast, rows in tester.by_contrast(table):
        for _, edges in rows[rows["p_nbs"] < LEVEL].groupby("component"):
            direction = f"{'higher' if edges['t'].iloc[0] > 0 else 'lower'} {contrast.higher}"
            name = f"{contrast.name}, " if len(tester.contrasts) > 1 else ""
            size, p = count_of(len(edges), "connection"), p_text(edges["p_nbs"].iloc[0])
            found.append(f"a component of {size}, {direction} ({name}p {p})")
    if len(found) > _MOST_COMPONENTS_NAMED:
        found = [f"{len(found)} significant components"]
    result = "; and ".join(found) or "no significant component"
    return f"The network-based statistic, at |t| > {tester.threshold:g}, finds {result}."
