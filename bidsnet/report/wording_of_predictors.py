"""The verdict of a run with `--predictors`, which keeps apart what they and connectivity add."""

from dataclasses import replace
from typing import Any

from bidsnet.evaluation.baselines import PREDICTORS, alone_name
from bidsnet.figures.names import METRIC_NAMES, p_text
from bidsnet.pipelines.pipeline import Pipeline
from bidsnet.report.wording import metric_row, with_interval
from bidsnet.results.results import Results
from bidsnet.results.verdict import LEVEL


def add_predictors(results: Results, joined: Pipeline) -> Results:
    """Add the best `joined` pipeline to a worded verdict on connectivity alone."""
    alone = results.verdict
    verdict = replace(alone, pipeline=joined.name, conditions=dict(joined.conditions))
    results = replace(results, verdict=verdict)
    scores, baseline = (metric_row(results, n, verdict.metric) for n in (joined.name, PREDICTORS))
    by_connectivity = _comparison(results, joined.name, PREDICTORS)
    by_predictors = _comparison(results, joined.name, alone_name(joined))
    connectivity_adds = bool(alone.beats_chance and _is_a_gain(by_connectivity))
    predictors_add = bool(scores["ci_low"] > verdict.chance and _is_a_gain(by_predictors))
    if connectivity_adds:
        ending = "and they add to it" if predictors_add else "which are not shown to add to it"
        claim = f"It also adds to the predictors, {ending}."
    elif predictors_add:
        claim = "With the predictors the model beats chance, and connectivity is not shown to add."
    elif baseline["ci_low"] > verdict.chance:
        claim = "The predictors beat chance, but joining the two is not shown to beat either."
    else:
        claim = "The predictors are not shown to help."
    evidence = [
        f"With the predictors, {joined.label} has a held-out {METRIC_NAMES[verdict.metric]} of "
        f"{with_interval(scores)}.",
        f"The predictors alone reach {with_interval(baseline)}.",
        f"Joining connectivity to them changes the score by {_change(by_connectivity)}, and "
        f"joining them to connectivity changes it by {_change(by_predictors)}.",
    ]
    verdict = replace(
        verdict,
        headline=f"{alone.headline} {claim}",
        evidence=[*evidence, *alone.evidence],
        score=float(scores["mean"]),
        ci_low=float(scores["ci_low"]),
        ci_high=float(scores["ci_high"]),
        connectivity_adds=connectivity_adds,
        predictors_add=predictors_add,
    )
    return replace(results, verdict=verdict)


def _comparison(results: Results, first: str, second: str) -> Any:
    table = results.comparisons
    rows = table[(table["pipeline_a"] == first) & (table["pipeline_b"] == second)]
    for key, value in results.verdict.conditions.items():
        rows = rows[rows[f"{key}_a"] == value]
    return rows.iloc[0]


def _is_a_gain(row: Any) -> bool:
    return bool(row["difference"] > 0 and row["p"] < LEVEL)


def _change(row: Any) -> str:
    return f"{row['difference']:+z.3f} (p {p_text(row['p'])})"
