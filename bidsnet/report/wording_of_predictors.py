"""The verdict of a run with `--predictors`, which keeps apart what they and connectivity add."""

from dataclasses import replace
from typing import Any

from bidsnet.evaluation.baselines import PREDICTORS, alone_name
from bidsnet.figures.names import METRIC_NAMES, p_text
from bidsnet.report.overview import Overview
from bidsnet.report.wording import metric_row, with_interval
from bidsnet.results.results import Results
from bidsnet.results.verdict import LEVEL


def add_predictors(overview: Overview, results: Results) -> Results:
    """Turn a worded verdict on connectivity alone into one on the joined model as well."""
    verdict = results.verdict
    joined = next(p for p in overview.pipelines if alone_name(p) == verdict.pipeline)
    scores = metric_row(results, joined.name, verdict.metric)
    by_connectivity = _comparison(results, joined.name, PREDICTORS)
    by_predictors = _comparison(results, joined.name, verdict.pipeline)
    connectivity_adds = bool(verdict.beats_chance and _is_a_gain(by_connectivity))
    predictors_add = _is_a_gain(by_predictors)
    headline = {
        (True, True): "Connectivity and the predictors each add to the other.",
        (True, False): "Connectivity adds to the predictors, which are not shown to add to it.",
        (False, True): "The predictors add to connectivity, which is not shown to add to them.",
        (False, False): "Neither connectivity nor the predictors are shown to add to the other.",
    }[connectivity_adds, predictors_add]
    evidence = [
        f"With the predictors, {joined.name} has a held-out {METRIC_NAMES[verdict.metric]} of "
        f"{with_interval(scores)}.",
        "The predictors alone reach "
        f"{with_interval(metric_row(results, PREDICTORS, verdict.metric))}.",
        f"Joining connectivity to them changes the score by {_change(by_connectivity)}, and "
        f"joining them to connectivity changes it by {_change(by_predictors)}.",
    ]
    verdict = replace(
        verdict,
        pipeline=joined.name,
        headline=f"{verdict.headline} {headline}",
        evidence=[*evidence, *verdict.evidence],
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
