"""The answer in plain words, and the cautions that this run's own data call for."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.stats import norm

from bidsnet.errors import counted_in
from bidsnet.evaluation.baselines import BASELINES, COVARIATES
from bidsnet.evaluation.results import Results
from bidsnet.figures.style import METRIC_NAMES, labels_of
from bidsnet.report.overview import Overview, in_words

LEVEL = 0.05
_FEW_PEOPLE, _FEW_IN_CLASS, _WIDE_INTERVAL = 100, 20, 0.2
_LOW_NULL = 0.03


def verdict(overview: Overview, results: Results) -> list[str]:
    """A headline, then the sentences that bear it out."""
    metric, table = results.main_metric, results.metrics
    rows = table.assign(label=labels_of(table))[table["metric"] == metric]
    scored = rows[~rows["pipeline"].isin(BASELINES)].dropna(subset="mean")
    if scored.empty:
        return [f"No fold gives a {METRIC_NAMES[metric]}; the cautions say why."]
    best = scored.loc[scored["mean"].idxmax()]
    which = (
        f"The highest of the {len(scored)} pipelines, {best['label']},"
        if len(scored) > 1
        else f"The pipeline {best['label']}"
    )
    score = (
        f"{which} has a held-out {METRIC_NAMES[metric]} of {_with_interval(best)}; guessing gives "
        f"{results.chance:.2f}."
    )
    beats_chance, evidence = _against_chance(overview, results, best, len(scored))
    headline = (
        f"Connectivity predicts {overview.target} better than chance"
        if beats_chance
        else f"These data do not show that {overview.target} can be predicted from connectivity"
    )
    sentences = [" ".join([score, *evidence])]
    against = results.comparisons[results.comparisons["pipeline_b"] == COVARIATES]
    if len(against):
        own = against.iloc[labels_of(against, "_a").index(best["label"])]
        baseline = rows[rows["pipeline"] == COVARIATES].iloc[0]
        adds, said = _against_covariates(overview, results, baseline, own, beats_chance)
        sentences.append(said)
        if beats_chance and adds is not None:
            headline += (
                ", and adds to the covariates"
                if adds
                else ", but is not shown to add to the covariates"
            )
    elif overview.scheme:
        sentences.append("No covariates were used, so there is no covariates-only model to beat.")
    return [f"{headline}.", *sentences]


def _against_chance(
    overview: Overview, results: Results, best: Any, tried: int
) -> tuple[bool, list[str]]:
    """The highest of several is high by luck, so p or the interval gets Bonferroni's factor."""
    widening = norm.isf(LEVEL / 2 / tried) / norm.isf(LEVEL / 2)
    clears = best["mean"] - widening * (best["mean"] - best["ci_low"]) > results.chance
    if np.isnan(best["p"]):
        is_close = best["ci_low"] > results.chance and not clears
        return clears, [f"As the highest of {tried}, it does not clear that by enough."] * bool(
            is_close
        )
    table = results.permutations
    null = table[results.main_metric][np.array(labels_of(table)) == best["label"]].mean()
    within = f" within each {overview.site}" if overview.site else ""
    corrected = min(best["p"] * tried, 1)
    said = f"Labels shuffled{within} give {null:.2f} on average, and p {p_text(best['p'])}"
    said += f"; allowing for {tried} pipelines, p {p_text(corrected)}." if tried > 1 else "."
    # Shuffles that score below guessing are easier to beat than guessing is.
    return corrected < LEVEL and (clears or null > results.chance - _LOW_NULL), [said]


def _against_covariates(
    overview: Overview, results: Results, baseline: Any, own: Any, beats_chance: bool
) -> tuple[bool | None, str]:
    """Whether connectivity adds to them; None if they have nothing to add to."""
    said = (
        f"The covariates alone ({in_words(overview.covariates)}) reach {_with_interval(baseline)}"
    )
    if baseline["mean"] <= results.chance:
        return None, f"{said}, which is no better than guessing."
    adds = bool(own["added_r"] > 0 and own["added_p"] < LEVEL)
    if adds and not beats_chance:
        return False, f"{said}."
    finding = "adds to them" if adds else "adds nothing to them that this analysis can show"
    numbers = f"partial r = {own['added_r']:.2f}, corrected p {p_text(own['added_p'])}"
    return adds, f"{said}. Connectivity {finding} ({numbers})."


def cautions(overview: Overview, results: Results) -> list[str]:
    notes = results.notes.assign(label=labels_of(results.notes))
    counted = [
        f"{note if ': ' in note else note[:1].upper() + note[1:]}. That happened "
        + "; ".join(f"in {row.folds} of {row.of} fits of {row.label}" for row in rows.itertuples())
        + "."
        for note, rows in notes.groupby("note", sort=False)
    ]
    found = *_of_size(overview, results), *_of_covariates(overview, results), *_of_design(overview)
    raised = [text for finding in results.findings.values() for text in finding.cautions]
    return [*overview.cautions, *found, *raised, *counted]


def p_text(p: float) -> str:
    return "is not defined" if np.isnan(p) else "< 0.001" if p < 0.001 else f"= {p:.3f}"


def _with_interval(row: Any) -> str:
    interval = f" (95% interval {row['ci_low']:.3f} to {row['ci_high']:.3f})"
    return f"{row['mean']:.3f}" + ("" if np.isnan(row["ci_low"]) else interval)


def _of_size(overview: Overview, results: Results) -> Iterator[str]:
    table = results.metrics[~results.metrics["pipeline"].isin(BASELINES)]
    rows = table[table["metric"] == results.main_metric]
    width = (rows["ci_high"] - rows["ci_low"]).max()
    smallest = min(overview.class_sizes.items(), key=lambda pair: pair[1], default=("", np.inf))
    if overview.n_people < _FEW_PEOPLE or smallest[1] < _FEW_IN_CLASS or width > _WIDE_INTERVAL:
        few = (
            f"{overview.n_people} people"
            if smallest[1] >= _FEW_IN_CLASS
            else counted_in(int(smallest[1]), smallest[0])
        )
        wide = f" An interval here is up to {width:.2f} wide." if width > _WIDE_INTERVAL else ""
        yield (
            f"There are too few people for a precise score: with {few}, it can move far by chance, "
            f"and its interval is itself uncertain.{wide}"
        )


def _of_covariates(overview: Overview, results: Results) -> Iterator[str]:
    adjusted = overview.pipelines[0]
    for check in results.checks.itertuples():
        if check.p < LEVEL:
            said = (
                f"The target is tied to {check.covariate} ({check.measure} = "
                f"{check.effect:.2f}, p {p_text(check.p)})"
            )
            if check.covariate in (*adjusted.confounds, adjusted.harmonize):
                yield f"{said}. It was taken out of the features, and some true signal with it."
                continue
            remedy = f"`--confounds {check.covariate}`"
            if check.role == "site":
                is_left_out = overview.scheme and overview.scheme.column == check.covariate
                remedy = (
                    "the scores within each site"
                    if is_left_out
                    else f"`--harmonize`, or `--cv by:{check.covariate}`"
                )
            yield f"{said}, so a model may have learnt that instead. Compare with {remedy}."


def _of_design(overview: Overview) -> Iterator[str]:
    def named(wanted: Any) -> str:
        return in_words(list(dict.fromkeys(p.name for p in overview.pipelines if wanted(p))))

    if overview.scheme and (names := named(lambda p: p.candidates()[0].is_transductive)):
        yield (
            f"Transductive: {names}. The graph and every step before it saw the held-out people's "
            "features, though never their labels. A new person may be predicted less well."
        )
    if names := named(lambda p: p.candidates()[0].phenotypes):
        columns = dict.fromkeys(c for p in overview.pipelines for c in p.candidates()[0].phenotypes)
        yield (
            f"The graph of {names} also uses {in_words(list(columns))}, so its score is not that "
            "of connectivity alone."
        )
    is_loo = overview.scheme and overview.scheme.kind == "loo"
    tilt = "Leaving one person out tilts each training set against that person's"
    if is_loo and not overview.class_sizes:
        yield (
            f"{tilt} value, which pushes r below zero where there is little signal. Prefer "
            "`--cv kfold`."
        )
    elif is_loo and (names := named(lambda p: not p.balance_loo)):
        yield (
            f"{tilt} class. Where there is little signal, that can push a score below chance. As "
            f"in the hyper-network paper, it is not corrected for {names}."
        )
