"""A methods section for a paper, made from what ran, with the BibTeX entries that it cites."""

import inspect
import re
from collections.abc import Iterator, Mapping
from importlib import resources
from typing import Any

from bidsnet import __version__
from bidsnet.evaluation.results import Results
from bidsnet.evaluation.saved import Acquisition
from bidsnet.figures.style import METRIC_NAMES
from bidsnet.pipeline import Pipeline
from bidsnet.registry import StepInfo
from bidsnet.report.overview import Overview, in_words
from bidsnet.signals.recipes import parse_recipe

_MARKDOWN = re.compile(r"([\\`*_\[\]<>$@&])")
_WORDS = {
    "True": "yes",
    "False": "no",
    "ledoit-wolf": "by Ledoit and Wolf [@ledoit2004] for series, 0.2 for stored matrices",
    "tuned": "tuned over 0.1, 0.5, 0.9",
    "relative": "tuned, relative to the kernel's variance",
}
_RECIPE = {
    "drop": "the first {:g} volumes were dropped",
    "fd": "volumes with a framewise displacement over {:g} mm were censored",
    "dvars": "volumes with a standardised DVARS over {:g} were censored",
    "min_segment": "stretches of under {:g} volumes were censored",
    "high_pass": "frequencies under {:g} Hz were removed",
    "low_pass": "frequencies over {:g} Hz were removed",
    "max_translation": "runs with a translation over {:g} mm were excluded",
    "max_rotation": "runs with a rotation over {:g}° were excluded",
}
_REGRESSORS = {
    "motion": "{:g} motion terms",
    "wm_csf": "{:g} white-matter and CSF terms",
    "gsr": "the global signal ({:g} in all with its expansions)",
    "compcor": "anatomical CompCor components",
    "cosines": "fMRIPrep's cosine drifts",
    "detrend": "a linear trend",
}


def methods_section(overview: Overview, results: Results) -> tuple[str, str]:
    """Markdown with pandoc's `[@key]` citations, and the bibliography."""
    pipelines = list({pipeline.name: pipeline for pipeline in overview.pipelines}.values())
    paragraphs = [
        _data(overview),
        (_pipeline(pipeline) for pipeline in pipelines),
        _evaluation(overview, results),
        (
            _phrase(step, values)
            for step, values in overview.explainers
            if step.declares("methods_text")
        ),
    ]
    text = "\n\n".join(["# Methods", *filter(None, map(" ".join, paragraphs))]) + "\n"
    if not overview.class_sizes:
        text = re.sub(r"; class weights: \w+", "", text)
    steps = [s for p in pipelines for s in p.steps.values()] + [s for s, _ in overview.explainers]
    own = (resources.files(__package__) / "references.bib").read_text("utf-8")
    known = "\n".join([own, *(step.declares("bibtex", "") for step in steps)])
    entries = {
        found[2]: found[1].strip()
        for found in re.finditer(r"(@\w+\{([^,]+),.*?)(?=^\s*@|\Z)", known, re.S | re.M)
    }
    cited = dict.fromkeys(re.findall(r"(?<!\\)@([\w:-]+)", text))
    return text, "".join(f"{entries[key]}\n\n" for key in cited if key in entries)


def plain(markdown: str) -> list[str]:
    """The paragraphs, for the report."""
    cited = re.sub(r"(?<!\\)\[(@[^]]+)\]", lambda found: f"[{found[1].replace('@', '')}]", markdown)
    return re.sub(r"\\(.)", r"\1", cited).strip().split("\n\n")[1:]


def _text(value: object) -> str:
    return _MARKDOWN.sub(r"\\\1", str(value))


def _data(overview: Overview) -> Iterator[str]:
    settings, classes = overview.settings, overview.classes
    tasks = f" (task: {_text(in_words(overview.tasks))})" if overview.tasks else ""
    yield (
        f"We used bidsnet {__version__} to predict {_text(overview.target)} from functional "
        f"MRI{tasks} in {_text(overview.who)}."
    )
    if settings.get("where"):
        yield f"They were selected by {_text(' and '.join(settings['where']))}."
    if classes.cuts:
        yield (
            f"The classes were the bottom and top {settings['extremes']:.0%} of the score: up to "
            f"{classes.cuts[0]:g}, and from {classes.cuts[1]:g}, with everyone who tied at a cut."
        )
    yield from dict.fromkeys(map(_signals, overview.acquisitions))
    if settings.get("max_mean_fd"):
        yield (
            f"Runs with a mean framewise displacement over {settings['max_mean_fd']:g} mm were "
            "excluded."
        )
    if overview.has_sessions:
        separate = settings.get("sessions") == "separate"
        yield (
            "Each session was predicted, and a person's sessions were never split."
            if separate
            else "The features of a person's sessions were averaged."
        )
    if settings.get("unlabelled"):
        yield "People without a value of the target joined the graph of any semi-supervised model."
    if settings.get("fuse"):
        yield "The features of all tasks and atlases were given to one model."


def _signals(own: Acquisition) -> str:
    cited = " [@power2011]" if own.atlas.casefold() == "power264" else ""
    regions = f"{len(own.regions)} regions of the atlas {_text(own.atlas)}{cited}"
    if not own.from_images:
        kind = "Pearson matrices" if own.from_matrices else "time series"
        return f"Stored {kind} of {regions} were used without further denoising."
    recipe = vars(parse_recipe(own.denoise or "none"))
    regressors = [text.format(recipe[key]) for key, text in _REGRESSORS.items() if recipe[key]]
    regressors += map(_text, recipe["columns"])
    done = [f"{in_words(regressors)} were regressed out"] if regressors else []
    done += [text.format(recipe[key]) for key, text in _RECIPE.items() if recipe[key]]
    return (
        f"Mean signals were extracted from {regions}; "
        f"{'; '.join(done) or 'they were not denoised'}."
    )


def _pipeline(pipeline: Pipeline) -> str:
    def phrases(*steps: StepInfo) -> list[str]:
        return [_phrase(step, pipeline.parameters_of(step)) for step in steps]

    own = [view for view in pipeline.views if view.part == pipeline.views[0].part]
    views = [", then ".join(phrases(view.builder, view.features, *view.transforms)) for view in own]
    joined = "".join(f", and then {text}" for text in phrases(*pipeline.transforms))
    columns = pipeline.candidates()[0].phenotypes
    graph = f", with edges weighted by agreement in {_text(in_words(columns))}" if columns else ""
    return (
        f"The pipeline {_text(pipeline.name)} used {'; and beside that '.join(views)}{joined}. Its "
        f"model was {phrases(pipeline.model)[0]}{graph}."
    )


def _phrase(step: StepInfo, parameters: Mapping[str, Any]) -> str:
    """A step's own words or, without any, its name, package and parameters."""
    values = {**step.defaults, **parameters}
    spelt = {
        name: _value(value, name in step.declares("searches", ()) and name != "widths")
        for name, value in values.items()
    }
    package = f"{_text(step.name)}, from {_text(step.package)} {_text(step.package_version)}"
    words = step.declares("methods_text", "")
    if words:
        return words.format(**spelt) + ("" if step.package == "bidsnet" else f" ({package})")
    given = "".join(
        f", {_text(name)} = {spelt[name]}"
        for name, value in parameters.items()
        if value != step.defaults[name]
    )
    summary = (inspect.getdoc(step.cls) or "").partition("\n")[0].rstrip(".")
    return f"{_text(summary or step.name)} ({package}{given})"


def _value(value: Any, is_searched: bool) -> str:
    if not isinstance(value, list | tuple):
        return f"{value:g}" if isinstance(value, float) else _WORDS.get(str(value), _text(value))
    items = [_value(item, False) for item in value]
    listed = (
        ", ".join(items)
        if len(items) < 6
        else f"{len(items)} values from {items[0]} to {items[-1]}"
    )
    return (
        f"tuned over {listed}"
        if len(items) > 1 and (is_searched or isinstance(value, list))
        else listed
    )


def _evaluation(overview: Overview, results: Results) -> Iterator[str]:
    settings, first, scheme = overview.settings, overview.pipelines[0], overview.scheme
    yield f"To estimate performance, {_text(overview.splitting)}."
    if scheme and scheme.kind == "loo" and overview.class_sizes:
        thinned = dict.fromkeys(_text(p.name) for p in overview.pipelines if p.balance_loo)
        if thinned:
            yield (
                f"For {in_words(list(thinned))}, people were left out of each training set at "
                "random until all had the same class counts."
            )
    if family := settings.get("keep_together"):
        yield f"People who share a value of {_text(family)} were never split."
    joint = dict.fromkeys(
        _text(p.name) for p in overview.pipelines if p.candidates()[0].is_transductive
    )
    validates = scheme and (scheme.validation_share or scheme.kind == "split")
    by = METRIC_NAMES[results.main_metric] if overview.class_sizes else "squared error"
    yield (
        "Every step that learns from more than one person was fitted on the training people alone"
        + (
            f", except that the label-free steps and the graph of {in_words(list(joint))} saw "
            "everyone's features"
            if joint
            else ""
        )
        + f". Parameters were tuned by {by} "
        f"{'on a validation set' if validates else 'in up to 5 inner folds'} within the "
        "training people."
    )
    fitted_on = "in each training set" + (
        ", or on everyone for a transductive pipeline" if joint else ""
    )
    if first.harmonize:
        yield (
            f"Features were harmonised over {_text(first.harmonize)} by ComBat [@johnson2007; "
            f"@fortin2018], fitted without the target {fitted_on}."
        )
    if first.confounds:
        yield (
            f"We regressed {_text(in_words(first.confounds))} out of each feature, with slopes "
            f"found {fitted_on}."
        )
    if overview.covariates:
        model = "logistic" if overview.class_sizes else "ridge"
        yield (
            f"As a baseline, {model} regression on {_text(in_words(overview.covariates))} alone "
            "was scored on the same splits. What connectivity adds to it was tested by the "
            "partial correlation of the held-out score with the target, given the baseline's "
            "score."
        )
    if overview.is_bootstrapped:
        widened = (
            ", widened by √2 for the shared training sets"
            if scheme and scheme.kind == "loo"
            else ""
        )
        yield (
            "Intervals (95%) and comparisons come from 2,000 bootstrap samples of the held-out "
            f"people{widened}."
        )
    else:
        yield (
            "Scores are size-weighted means over the splits; intervals (95%) and paired t-tests "
            "use the corrected variance of Nadeau and Bengio [@nadeau2003]."
        )
    if len(results.comparisons) > 1:
        yield "Comparisons have Holm's correction."
    for note in results.notes.itertuples():
        yield f"In {note.folds} of {note.of} fits of {_text(note.pipeline)}: {_text(note.note)}."
    if len(results.permutations):
        within = f" within each {_text(overview.site)}" if overview.site else ""
        yield (
            f"Permutation p-values come from {results.permutations['permutation'].max():,} "
            f"exchanges of the labels between people{within}, on the same splits."
        )
