"""The methods paragraph on who was analysed and how their signals were made, with counts."""

from collections.abc import Iterator, Mapping

from bidsnet.evaluation.saved import Acquisition
from bidsnet.report.markdown import escape
from bidsnet.report.overview import Overview, Volumes
from bidsnet.report.phrases import SOFTWARE
from bidsnet.signals.recipes import parse_recipe
from bidsnet.util.text import count_of, in_words

_REGRESSORS = {
    "motion": "{:g} motion terms",
    "wm_csf": "{:g} white-matter and CSF terms",
    "gsr": "the global signal ({:g} in all with its expansions)",
    "compcor": "anatomical CompCor components",
    "cosines": "fMRIPrep's cosine drifts",
    "detrend": "a linear trend",
}
_FILTERS = {
    "high_pass": "frequencies under {:g} Hz were removed",
    "low_pass": "frequencies over {:g} Hz were removed",
}
_CENSORING = {
    "drop": "the first {:g} volumes",
    "fd": "volumes with a framewise displacement over {:g} mm",
    "dvars": "volumes with a standardised DVARS over {:g}",
    "min_segment": "stretches of under {:g} volumes",
}


def data_paragraph(overview: Overview) -> Iterator[str]:
    """Yield the paragraph's sentences, in Markdown."""
    settings, classes = overview.settings, overview.classes
    tasks = f" (task: {escape(in_words(overview.tasks))})" if overview.tasks else ""
    target = escape(overview.target)
    aim = f"predict {target} from" if overview.record.predicts else f"relate {target} to"
    scans = overview.by_kind_of_scan("functional MRI", "weighted connectomes")
    yield f"We used {SOFTWARE} to {aim} {scans}{tasks} in {escape(overview.who)}."
    if settings.get("where"):
        yield f"All of them met {escape(' and '.join(settings['where']))}."
    if classes.cuts:
        yield (
            f"The classes were the bottom and top {100 * settings['extremes']:g}% of the score in "
            f"the {len(classes.scores)} who had one: up to {classes.cuts[0]:g}, and from "
            f"{classes.cuts[1]:g}, with everyone who tied at a cut."
        )
    yield from _exclusions(overview)
    yield from dict.fromkeys(map(_describe_signals, overview.acquisitions, overview.volumes))
    if overview.n_with_sessions:
        who = count_of(overview.n_with_sessions, "person", "people")
        if settings.get("sessions") == "separate" and not overview.record.predicts:
            yield f"{who} had several sessions."
        elif settings.get("sessions") == "separate":
            yield f"{who} had several sessions; each was predicted, and they were never split."
        else:
            yield f"{who} had several sessions, whose features were averaged."
    if overview.n_unlabelled:
        yield _describe_unlabelled(overview)
    if settings.get("fuse"):
        yield "The features of all tasks and atlases were given to one model."


def _exclusions(overview: Overview) -> Iterator[str]:
    people, runs = overview.excluded_people, overview.excluded_runs
    if people:
        yield f"Of {overview.n_found:,} people in the dataset, we excluded {_by_cause(people)}."
    if runs:
        total = count_of(sum(runs.values()), "run")
        yield f"The people who were analysed lost {total}: {_by_cause(runs)}."
    for cause in overview.motion_limits:
        if cause not in people and cause not in runs:
            yield f"No run that was analysed had {escape(cause)}."


def _by_cause(counts: Mapping[str, int]) -> str:
    return in_words([f"{count:,} for {escape(cause)}" for cause, count in counts.items()])


def _describe_signals(source: Acquisition, volumes: Volumes) -> str:
    cited = " [@power2011]" if source.atlas.casefold() == "power264" else ""
    regions = f"{len(source.regions)} regions of the atlas {escape(source.atlas)}{cited}"
    removed = f"{volumes.discarded:,} of {volumes.kept + volumes.discarded:,} volumes"
    if source.from_weights:
        return f"The weighted connectomes were stored matrices of {regions}."
    if not source.from_images:
        kind = "Pearson matrices" if source.from_matrices else "time series"
        censored = f", less the {removed} that were marked as censored" if volumes.discarded else ""
        return f"Stored {kind} of {regions} were used without further denoising{censored}."
    recipe = vars(parse_recipe(source.denoise or "none"))

    def phrases_in_use(phrases: Mapping[str, str]) -> list[str]:
        return [text.format(recipe[key]) for key, text in phrases.items() if recipe[key]]

    regressors = [*phrases_in_use(_REGRESSORS), *map(escape, recipe["columns"])]
    done = [f"{in_words(regressors)} were regressed out"] if regressors else []
    denoising = "; ".join([*done, *phrases_in_use(_FILTERS)]) or "they were not denoised"
    text = f"Mean signals were extracted from {regions}; {denoising}."
    censoring = phrases_in_use(_CENSORING)
    if censoring or volumes.discarded:
        rules = in_words([*censoring, "any volumes before the steady state"])
        text += f" The rule to leave out {rules} removed {removed}."
    return text


def _describe_unlabelled(overview: Overview) -> str:
    who = count_of(overview.n_unlabelled, "person", "people")
    names = (p.name for p in overview.pipelines if p.candidates()[0].sees_unlabelled)
    readers = escape(in_words(list(dict.fromkeys(names))))
    joined = f", and their features were seen by {readers}" if readers else ""
    return f"A further {who} had no value of the target. They were predicted{joined}."
