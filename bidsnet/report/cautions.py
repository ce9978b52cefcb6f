"""The cautions that a run's own data call for."""

from collections.abc import Callable, Iterator

import numpy as np

from bidsnet.evaluation.baselines import BASELINES
from bidsnet.figures.names import labels_of, p_text
from bidsnet.pipelines.pipeline import Pipeline
from bidsnet.report.overview import Overview
from bidsnet.results.results import Results
from bidsnet.results.verdict import LEVEL
from bidsnet.util.text import count_of, in_words, listing

_FEW_PEOPLE = 100
_FEW_IN_CLASS = 20
_WIDE_INTERVAL = 0.2
_MOST_COPIES_NAMED = 20


def list_cautions(overview: Overview, results: Results) -> list[str]:
    """List the cautions, as whole sentences. Options and column names stand between backticks."""
    of_findings = [text for finding in results.findings.values() for text in finding.cautions]
    if not overview.record.predicts:
        return [*overview.cautions, *_of_relatives(overview), *of_findings]
    return [
        *overview.cautions,
        *_of_relatives(overview),
        *_of_size(overview, results),
        *_of_covariates(overview, results),
        *_of_design(overview),
        *of_findings,
        *_of_fits(results),
    ]


def _of_relatives(overview: Overview) -> Iterator[str]:
    treated = {"external": "counted as one in every interval", "none": "treated as one family"}.get(
        overview.record.scheme.kind, "kept in one fold"
    )
    if overview.copies:
        named = listing((" = ".join(people) for people in overview.copies), _MOST_COPIES_NAMED)
        yield (
            f"The same recording is under several ids: {named}. Each such set was {treated}, and "
            "cohort.tsv marks it. Find out whose scan it is, and remove the other id."
        )
    if column := overview.parted_column:
        yield (
            f"People who share a value of {column} were treated as unrelated. If they are "
            f"relatives, give `--keep-together {column}`."
        )
    if withheld := overview.record.n_relatives_withheld:
        yield (
            f"The column {overview.record.scheme.column} parts some families of "
            f"{overview.family_column}. Relatives of held-out people were left out of training, "
            f"which cost a training set up to {count_of(withheld, 'row')}."
        )


def _of_size(overview: Overview, results: Results) -> Iterator[str]:
    table = results.metrics[~results.metrics["pipeline"].isin(BASELINES)]
    rows = table[table["metric"] == results.main_metric]
    width = (rows["ci_high"] - rows["ci_low"]).max()
    name, size = min(overview.class_sizes.items(), key=lambda pair: pair[1], default=("", np.inf))
    wide = f"An interval here is up to {width:.2f} wide" if width > _WIDE_INTERVAL else ""
    if overview.n_people < _FEW_PEOPLE or size < _FEW_IN_CLASS:
        few = f"{size} in the class {name}" if size < _FEW_IN_CLASS else str(overview.n_people)
        risk = f"with {few}, it can move far by chance"
        text = f"There are too few people for a precise score: {risk}."
        yield f"{text} {wide}." if wide else text
    elif wide:
        yield f"{wide}, so the score is not precise."


def _of_covariates(overview: Overview, results: Results) -> Iterator[str]:
    record = overview.record
    for name, count in record.unadjusted.items():
        if count:
            who = "any" if count == record.n_held_out else f"{count}"
            yield (
                f"{name} could not be taken out of the features of {who} of the "
                f"{record.n_held_out} who were held out: their value is missing, or their "
                "training set has too few people with it."
            )
    for check in results.checks.itertuples():
        if not check.p < LEVEL:
            continue
        said = (
            f"The target is tied to {check.covariate} ({check.measure} = {check.effect:.2f}, p "
            f"{p_text(check.p)})"
        )
        if check.covariate in record.held_fixed:
            yield f"{said}. The scores leave out that tie, and with it any true signal that it has."
            continue
        remedy = f"`--confounds {check.covariate}`"
        if check.role == "site":
            remedy = f"`--harmonize`, or `--cv by:{check.covariate}`"
        yield f"{said}, so a part of the score may come from that. Compare with {remedy}."


def _of_design(overview: Overview) -> Iterator[str]:
    def names_where(is_wanted: Callable[[Pipeline], object]) -> str:
        return in_words(list(dict.fromkeys(p.name for p in overview.pipelines if is_wanted(p))))

    kind = overview.record.scheme.kind
    if kind != "external" and (names := names_where(lambda p: p.candidates()[0].is_transductive)):
        yield (
            f"Transductive: {names}. The model and every step before it saw the held-out people's "
            "features, though never their labels. A new person may be predicted less well."
        )
    if names := names_where(lambda p: p.candidates()[0].phenotypes):
        columns = dict.fromkeys(c for p in overview.pipelines for c in p.candidates()[0].phenotypes)
        yield (
            f"The model of {names} also uses {in_words(list(columns))}, so its score is not that "
            "of connectivity alone."
        )
    if overview.n_without_predictors:
        yield (
            f"{overview.n_without_predictors:,} of {overview.n_rows:,} lack over half of the "
            "predictors, which were filled with the training mean. If that is not expected, check "
            "the ids in their table."
        )
    names = names_where(lambda p: not p.balance_loo)
    if kind == "loo" and overview.class_sizes and names:
        yield (
            "Leaving one person out tilts each training set against that person's class. Where "
            "there is little signal, that can push a score below chance. As in the hyper-network "
            f"paper, it is not corrected for {names}."
        )


def _of_fits(results: Results) -> Iterator[str]:
    notes = results.notes.assign(label=labels_of(results.notes))
    for note, rows in notes.groupby("note", sort=False):
        counts = (f"in {row.folds} of {row.of} fits of {row.label}" for row in rows.itertuples())
        # A note with a colon starts with a step's name, which keeps its case.
        sentence = note if ": " in note else note[:1].upper() + note[1:]
        yield f"{sentence}. That happened {'; '.join(counts)}."
