"""The methods paragraph on how the pipelines were scored and tested, from the record of it."""

from collections import defaultdict
from collections.abc import Iterator

from bidsnet.evaluation.baselines import COVARIATES, LINEAR, PREDICTORS
from bidsnet.evaluation.estimates import BOOTSTRAPS
from bidsnet.report.markdown import escape
from bidsnet.report.overview import Overview
from bidsnet.report.phrases import describe_step
from bidsnet.report.wording import describe_filled_in, describe_splits, scope
from bidsnet.results.record import Record
from bidsnet.results.results import Results
from bidsnet.util.text import count_of, first_repeats, in_words, listing


def evaluation_paragraph(overview: Overview, results: Results) -> Iterator[str]:
    """Yield the paragraph's sentences, in Markdown."""
    record = overview.record
    yield f"To estimate performance, {escape(describe_splits(overview, record))}."
    yield from _halves(record)
    yield from _who_trained(overview, record)
    yield from _tuning(overview, results)
    yield from _adjustments(overview, record)
    yield from _baselines(overview, results)
    yield from _uncertainty(overview, results)
    for note in results.notes.itertuples():
        where = f"In {note.folds} of {note.of} fits of {escape(note.pipeline)}"
        yield f"{where}: {escape(note.note)}."


def interval_method(overview: Overview, record: Record) -> str:
    """How the 95% intervals were made."""
    kinds = (
        "Wilson's for the AUC, and Clopper and Pearson's for shares"
        if overview.class_sizes
        else "Fisher's for r, and log-normal for the errors"
    )
    shared = ", lowered for the people that the splits share" if record.shares_training else ""
    measured = "the variance over the splits, with Nadeau and Bengio's correction,"
    if record.n_repeats > 1 and record.scheme.is_random:
        measured += " enlarged for the people that the repeats share,"
    if record.resamples_people:
        drawn = "families" if overview.families else "people"
        measured = f"{BOOTSTRAPS} bootstrap samples of the held-out {drawn}"
    return (
        f"Intervals (95%) are {kinds}. They rest on the number of people held out{shared}, and "
        f"are widened wherever {measured} showed more spread"
    )


def _halves(record: Record) -> Iterator[str]:
    if count := record.repeats_of_a_halving:
        anew = f", which were drawn anew every {count} repeats" if record.n_repeats > count else ""
        yield f"Each fold was drawn within one of two random halves of the cohort{anew}."
    elif record.learnt_from_half:
        yield "The folds were dealt into two halves of the cohort."
    if record.learnt_from_half:
        names = escape(in_words(record.learnt_from_half))
        yield f"For a fold in one half, the {names} features were learnt from the other half alone."


def _who_trained(overview: Overview, record: Record) -> Iterator[str]:
    if record.thinned:
        yield (
            f"For {escape(in_words(record.thinned))}, people were left out of each training set "
            "at random until all had the same class counts."
        )
    if record.scheme.kind == "loo" and not overview.class_sizes:
        yield "For r, each prediction was standardised by its model's predictions in training."
    if overview.families:
        members = sum(map(len, overview.families))
        families = count_of(len(overview.families), "family", "families")
        yield (
            f"By the column {escape(overview.family_column)}, {members} people formed {families} "
            "of two or more, and no model was scored on a relative of someone it was trained on."
        )
    if overview.copies:
        recordings = count_of(len(overview.copies), "recording")
        yield f"We found {recordings} under more than one id, and kept such ids in one fold."
    joint = _transductive(overview)
    exception = (
        f", except that the label-free steps and the model of {joint} saw everyone's features"
    )
    yield (
        "No step that learns from more than one person was fitted on the held-out people"
        f"{exception if joint else ''}."
    )


def _transductive(overview: Overview) -> str:
    names = (p.name for p in overview.pipelines if p.candidates()[0].is_transductive)
    return escape(in_words(list(dict.fromkeys(names))))


def _tuning(overview: Overview, results: Results) -> Iterator[str]:
    record = overview.record
    by_measure: dict[str, dict[str, None]] = defaultdict(dict)
    self_tuned: dict[str, None] = {}
    for pipeline in overview.pipelines:
        listed = {f"{step}.{parameter}" for step, parameter in pipeline.tuned}
        searching = {name for name, step in pipeline.steps.items() if step.tags.searches}
        measure = "squared error"
        if overview.class_sizes:
            usual = "roc_auc" if results.main_metric == "auc" else "accuracy"
            scoring = pipeline.parameters_of(pipeline.model).get("scoring", usual)
            measure = "AUC" if scoring == "roc_auc" else "accuracy"
        for name in results.tuning["parameter"][results.tuning["pipeline"] == pipeline.name]:
            if name in listed or name.partition(".")[0] in searching:
                by_measure["validation loss" if name.endswith(".epochs") else measure][name] = None
            else:  # as by GridSearchCV, whose splits and measure are its own
                self_tuned[name] = None
    if self_tuned:
        names_in_words = escape(in_words(list(self_tuned)))
        yield f"The estimator's own search chose {names_in_words} within each training set."
    where = "on the validation set"
    if not record.n_validation:
        fewest, most = record.inner_splits[0], record.inner_splits[-1]
        count = (
            count_of(most, "inner split") if fewest == most else f"{fewest} to {most} inner splits"
        )
        where = f"in {count} of each training set"
    for measure, names in by_measure.items():
        yield f"We chose {escape(in_words(list(names)))} by {measure} {where}."


def _adjustments(overview: Overview, record: Record) -> Iterator[str]:
    first, fitted_on = overview.pipelines[0], "in each training set"
    if joint := _transductive(overview):
        fitted_on += f" or, for {joint}, on everyone"
    if first.harmonize and first.harmonizer:
        method = describe_step(first.harmonizer, first.parameters_of(first.harmonizer))
        is_idle = record.unadjusted[first.harmonize] == record.n_held_out
        yield (
            f"{'The training features' if is_idle else 'Features'} were harmonised over "
            f"{escape(first.harmonize)} by {method}, fitted without the target {fitted_on}."
        )
    if first.confounds:
        yield (
            f"We regressed {escape(in_words(first.confounds))} out of each feature, with splines "
            f"for numbers, fitted {fitted_on}."
        )
    for name, count in record.unadjusted.items():
        if count:
            yield (
                f"Of the {record.n_held_out} who were held out, {count} could not be adjusted "
                f"for {escape(name)}."
            )
    if sentence := scope(overview, record):
        yield escape(sentence)
    if record.adjusted_for and overview.class_sizes:
        yield "These were overlap weights [@li2018], from a linear model of the class."


def _baselines(overview: Overview, results: Results) -> Iterator[str]:
    scored, record = set(results.metrics["pipeline"]), overview.record
    if PREDICTORS in scored:
        columns = overview.pipelines[0].predictors
        yield (
            f"Each model was also given {count_of(len(columns), 'table column')} as predictors "
            f"({escape(listing(columns))}). In each training set they were standardised, clipped "
            "at 4 standard deviations, and filled with their mean where they were missing. Each "
            "pipeline without them, and ridge regression on them alone, had the same splits."
        )
    if COVARIATES in scored:
        model = "logistic" if overview.class_sizes else "ridge"
        is_everyone = record.n_tested == record.n_held_out
        who = "" if is_everyone else f", in the {record.n_tested} held out who had them"
        yield (
            f"As a baseline, {model} regression on {escape(in_words(overview.covariates))} alone, "
            "with splines for numbers, was scored on the same splits. What connectivity adds was "
            "tested by the partial correlation of the held-out score with the target, given those "
            f"covariates and any of their splines and interactions that fitted either{who}."
        )
        yield from map(escape, describe_filled_in(record))
    if LINEAR in scored:
        model = f"ridge regression on {overview.linear_features}"
        yield f"As a linear baseline, {model} had the same splits."


def _uncertainty(overview: Overview, results: Results) -> Iterator[str]:
    record = overview.record
    if record.scheme.kind == "loo":
        yield "Scores are those of the pooled predictions."
    elif record.n_folds > 1 or record.n_repeats > 1:
        yield "Scores are weighted means over the splits."
    cited = "" if record.resamples_people else " [@nadeau2003]"
    yield f"{interval_method(overview, record)}{cited}."
    if len(results.comparisons):
        is_corrected = (results.comparisons["p"] > results.comparisons["p_uncorrected"]).any()
        holm = ", with Holm's correction" if is_corrected else ""
        yield f"Models were compared by their paired differences on the same splits{holm}."
    if len(results.permutations):
        yield from _permutations(overview, results)
    if results.findings and record.n_explained_repeats < record.n_repeats:
        first = first_repeats(record.n_explained_repeats, record.n_repeats)
        yield f"Where a sweep or an explainer needed the fitted models, it used those of {first}."


def _permutations(overview: Overview, results: Results) -> Iterator[str]:
    record, table = overview.record, results.permutations
    within = f" within each {escape(overview.site)}" if overview.site else ""
    names = escape(in_words(table["pipeline"].unique().tolist()))
    source = (
        f"For {names}, p-values come from {table['permutation'].max():,} exchanges of the labels "
        f"between people{within}"
    )
    if record.n_explained_repeats == record.n_repeats:
        yield f"{source}, on the same splits."
        return
    first = first_repeats(record.n_explained_repeats, record.n_repeats)
    yield f"{source}, on the splits of {first}."
    yield (
        "The score that they were compared with is the mean of all repeats, which varies less by "
        "chance, so the test is conservative."
    )
