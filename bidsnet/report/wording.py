"""The verdict in plain words. Nothing is decided here: `results.verdict` has done that."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from bidsnet.evaluation.baselines import CHANCE, COVARIATES, LINEAR, alone_name, connectome_alone
from bidsnet.figures.names import METRIC_NAMES, p_text
from bidsnet.report.cautions import list_cautions
from bidsnet.report.overview import Overview
from bidsnet.results.record import Record
from bidsnet.results.results import Results
from bidsnet.results.verdict import LEVEL
from bidsnet.util.text import count_of, in_words


def add_wording(overview: Overview, results: Results) -> Results:
    """Return the results, with the headline, evidence and cautions of their verdict filled in."""
    if overview.record.predicts:
        headline, evidence = _headline(overview, results), list(_evidence(overview, results))
    else:
        found = [text for finding in results.findings.values() for text in finding.summary]
        if found and (count := len(overview.acquisitions)) > 1:
            found.insert(0, f"{count} tasks or atlases were each tested, and corrected, alone.")
        headline, *evidence = found or ["The cohort was described, and nothing was predicted."]
    cautions = list_cautions(overview, results)
    verdict = replace(results.verdict, headline=headline, evidence=evidence, cautions=cautions)
    return replace(results, verdict=verdict)


def describe_splits(overview: Overview, record: Record) -> str:
    """Say who was held out, as a clause."""
    scheme = record.scheme
    if scheme.splitter:
        splits = count_of(len(scheme.drawn), "split")
        return f"people were held out in {splits} from {scheme.splitter}"
    unit = ("person", "people") if overview.n_rows == overview.n_people else ("session", "sessions")
    held_out = count_of(record.n_held_out, *unit)
    is_grouped = bool(overview.families or overview.copies)
    text = {
        "kfold": f"{record.n_folds} stratified folds were held out in turn",
        "loo": f"each {'person or group of them' if is_grouped else 'person'} was held out in turn",
        "holdout": f"a stratified random sample of {held_out} was held out",
        "by": f"each of the {record.n_folds} values of {scheme.column} was held out in turn",
        "split": f"the column {scheme.column} fixed a test set of {held_out}",
        "external": "a saved model was applied, unchanged, to another dataset",
        "none": "nobody was held out",
    }[scheme.kind]
    if record.n_validation:
        text += f" and {record.n_validation} more were set aside for validation"
    return text + (f", {record.n_repeats} times over" if record.n_repeats > 1 else "")


def scope(overview: Overview, record: Record) -> str:
    """Say who is not trained on, and which differences count in no metric. It may be empty."""
    sentences = []
    if record.n_trainers is not None:
        rows = "people" if overview.n_rows == overview.n_people else "sessions"
        sentences.append(
            f"Only the {record.n_trainers:,} {rows} with "
            f"{' and '.join(overview.settings['train_where'])} were trained on, and the scores are "
            "of all who were held out."
        )
    if record.within:
        sentences.append(
            f"Every metric was computed within each held-out {record.within}, and then averaged."
        )
    if record.adjusted_for and overview.class_sizes:
        sentences.append(
            "For every metric, people were weighted so that the classes were alike in "
            f"{in_words(record.adjusted_for)}."
        )
    elif record.adjusted_for:
        sentences.append(
            f"Models were trained and scored on how {overview.target} varies "
            f"{_describe_adjustment(overview)}."
        )
    return " ".join(sentences)


def _describe_adjustment(overview: Overview) -> str:
    adjusted_for = overview.record.adjusted_for
    parts = ["within sites"] if overview.site in adjusted_for else []
    if others := [name for name in adjusted_for if name != overview.site]:
        parts.append(f"with {in_words(others)} held fixed")
    return " and ".join(parts)


def _headline(overview: Overview, results: Results) -> str:
    verdict, record, target = results.verdict, overview.record, overview.target
    if verdict.obstacle == "undefined":
        return (
            f"The {METRIC_NAMES[verdict.metric]} is undefined in every fold; the cautions say why."
        )
    if verdict.obstacle in ("error", "threshold"):
        said = "values are too far off" if verdict.obstacle == "error" else "classes are lopsided"
        return (
            f"The model fails to predict {target} here: it ranks people in the right order, but "
            f"its predicted {said}."
        )
    fixed = f" {_describe_adjustment(overview)}" if record.adjusted_for else ""
    if record.scheme.kind == "external" and overview.pipelines[0].predictors:
        verb = "predict" if verdict.beats_chance else "are not shown to predict"
        return f"Connectivity and the predictors together {verb} {target} better than chance."
    if not verdict.beats_chance:
        return f"These data do not show that {target} can be predicted from connectivity{fixed}."
    claim = f"{target} better than chance{fixed}"
    if record.within and record.within == overview.site and record.resamples_people:
        claim += f"{',' if fixed else ''} at these {record.n_folds} sites"
    if verdict.adds_to_covariates is None:
        return f"Connectivity predicts {claim}."
    if verdict.adds_to_covariates:
        return f"Connectivity predicts {claim}, and adds to the covariates."
    return f"The scans predict {claim}, but connectivity is not shown to add to the covariates."


def _evidence(overview: Overview, results: Results) -> Iterator[str]:
    verdict, record = results.verdict, overview.record
    if verdict.obstacle == "undefined":
        return
    conditions = ", ".join(verdict.conditions.values())
    label = f"{verdict.pipeline} ({conditions})" if conditions else verdict.pipeline
    label = label.replace(") (", "; ")
    which = f"The pipeline {label}"
    if verdict.pipelines_tried > 1:
        which = f"The highest of the {verdict.pipelines_tried} pipelines, {label},"
    score = with_interval(metric_row(results, verdict.pipeline, verdict.metric))
    yield (
        f"{which} has a held-out {METRIC_NAMES[verdict.metric]} of {score}; guessing gives "
        f"{verdict.chance:.2f}."
    )
    if sentences := scope(overview, record):
        yield sentences
    if record.within and record.resamples_people:
        yield (
            f"The interval comes from the people within these {record.n_folds} values of "
            f"{record.within}, and does not speak of a new one."
        )
    yield from _against_luck(overview, results)
    yield from _errors(overview, results)
    yield from _against_covariates(overview, results)
    if (linear := metric_row(results, LINEAR, verdict.metric)) is not None:
        model = f"ridge on {overview.linear_features}"
        yield f"A plain linear model, {model}, reaches {with_interval(linear)}."


def _against_luck(overview: Overview, results: Results) -> Iterator[str]:
    verdict = results.verdict
    tried = verdict.pipelines_tried
    if verdict.obstacle == "selection":
        yield f"As the highest of {tried}, it does not clear chance by enough."
    if not np.isnan(verdict.permutation_p):
        within = f" within each {overview.site}" if overview.site else ""
        allowing = f", allowing for {tried} pipelines" if tried > 1 else ""
        yield (
            f"Labels shuffled{within} give {verdict.permutation_mean:z.2f} on average, and p "
            f"{p_text(verdict.permutation_p)}{allowing}."
        )
    if verdict.obstacle == "chance" and verdict.permutation_p < LEVEL:
        yield (
            "That p is not enough here: the shuffled labels score below guessing, so they are "
            "easier to beat than guessing is, and the interval does not clear it."
        )
    if verdict.obstacle == "columns":
        pipeline = next(
            p for p in overview.pipelines if verdict.pipeline in (p.name, alone_name(p))
        )
        columns = connectome_alone(pipeline).columns
        yield (
            f"That score could come from {in_words(columns)}, which the pipeline reads: given "
            "those values, it is not shown to go with the target."
        )


def _errors(overview: Overview, results: Results) -> Iterator[str]:
    verdict, is_external = results.verdict, overview.record.scheme.kind == "external"

    def mean(metric: str, pipeline: str = verdict.pipeline) -> float:
        return metric_row(results, pipeline, metric)["mean"]

    if overview.class_sizes:
        if is_external:
            yield (
                f"Its balanced accuracy is {mean('balanced_accuracy'):.2f}, with a sensitivity of "
                f"{mean('sensitivity'):.2f} and a specificity of {mean('specificity'):.2f}."
            )
        return
    yield (
        f"Its R² is {mean('r2'):z.2f}, and its mean absolute error is {mean('mae'):.3g}; guessing "
        f"{describe_guess(overview)} gives {mean('mae', CHANCE):.3g}."
    )
    if is_external or verdict.obstacle == "error":
        direction = "high" if verdict.bias > 0 else "low"
        yield f"On average its predictions are {abs(verdict.bias):.3g} too {direction}."


def describe_guess(overview: Overview) -> str:
    """Say what the baseline `chance` predicts."""
    what = "commonest class" if overview.class_sizes else "mean"
    if overview.record.adjusted_for and not overview.class_sizes:
        return "the cohort's mean"
    return f"the training {what}" if overview.knows_training_guess else f"this dataset's own {what}"


def _against_covariates(overview: Overview, results: Results) -> Iterator[str]:
    verdict, record = results.verdict, overview.record
    if verdict.adds_to_covariates is None:
        if record.scheme.kind != "external":
            yield "No covariates were used, so there is no covariates-only model to beat."
        return
    names = in_words(overview.covariates)
    if (baseline := metric_row(results, COVARIATES, verdict.metric)) is None:
        yield f"The covariates are {names}."
    else:
        yield f"The covariates alone ({names}) reach {with_interval(baseline)}."
    if not verdict.beats_chance:
        return
    if np.isnan(verdict.added_r):
        yield "With them held fixed, too little variation is left to test what connectivity adds."
        return
    finding = "adds to them"
    if not verdict.adds_to_covariates:
        finding = "adds nothing to them that this analysis can show"
    corrected = "corrected " if verdict.pipelines_tried > 1 else ""
    numbers = f"partial r = {verdict.added_r:z.2f}, {corrected}p {p_text(verdict.added_p)}"
    if record.n_tested < record.n_held_out:
        numbers += f", leaving out {record.n_held_out - record.n_tested} with a missing covariate"
    is_joined = record.scheme.kind == "external" and overview.pipelines[0].predictors
    yield f"{'The model' if is_joined else 'Connectivity'} {finding} ({numbers})."
    yield from describe_filled_in(record)


def describe_filled_in(record: Record) -> Iterator[str]:
    """Yield a sentence for each covariate that could not be held fixed in everyone tested."""
    for name, count in record.filled_in.items():
        yield (
            f"Too few people have {name} to test them alone, so it was filled in for "
            f"{count_of(count, 'row')}, and is not held fixed there."
        )


def metric_row(results: Results, pipeline: str, metric: str) -> Any:
    """Find a pipeline's row of `metrics.tsv`, if any, for the verdict's task and atlas."""
    table = results.metrics
    rows = table[(table["pipeline"] == pipeline) & (table["metric"] == metric)]
    for key, value in results.verdict.conditions.items():
        rows = rows[(rows[key] == value) | rows[key].isna()]
    return rows.iloc[0] if len(rows) else None


def with_interval(row: Any) -> str:
    """Give the mean of a row of `metrics.tsv`, and its interval if it has one."""
    interval = f" (95% interval {row['ci_low']:z.3f} to {row['ci_high']:z.3f})"
    return f"{row['mean']:z.3f}" + ("" if np.isnan(row["ci_low"]) else interval)
