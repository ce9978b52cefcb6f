"""A methods section for a paper, made from what ran, with the BibTeX entries that it cites."""

import inspect
import re
from collections.abc import Iterator, Mapping
from importlib import resources
from typing import Any

from bidsnet.pipelines.pipeline import Pipeline
from bidsnet.pipelines.registry import StepInfo
from bidsnet.report.markdown import escape
from bidsnet.report.methods_of_data import data_paragraph
from bidsnet.report.methods_of_evaluation import evaluation_paragraph
from bidsnet.report.overview import Overview
from bidsnet.results.summary import Results
from bidsnet.util.text import in_words

_WORDS = {
    "True": "yes",
    "False": "no",
    "ledoit-wolf": "by Ledoit and Wolf [@ledoit2004] for series, 0.2 for stored matrices",
    "tuned": "tuned over 0.1, 0.5, 0.9",
    "relative": "tuned, relative to the kernel's variance",
}


def methods_section(overview: Overview, results: Results) -> tuple[str, str]:
    """Markdown with pandoc's `[@key]` citations, and the bibliography."""
    pipelines = list({pipeline.name: pipeline for pipeline in overview.pipelines}.values())
    paragraphs = [
        data_paragraph(overview),
        (_pipeline(pipeline) for pipeline in pipelines),
        evaluation_paragraph(overview, results),
        _explanations(overview, results),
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


def _explanations(overview: Overview, results: Results) -> Iterator[str]:
    for step, values in overview.explainers:
        phrase = _phrase(step, values)
        yield phrase if step.declares("methods_text") else f"We also ran an explainer: {phrase}."
    if "sweep" in results.findings:
        swept = [name for name in results.findings["sweep"].table if "." in name]
        yield (
            f"We also report the held-out score at each of several values of "
            f"{escape(in_words(swept))}, without choosing among them."
        )


def _pipeline(pipeline: Pipeline) -> str:
    def phrases(*steps: StepInfo) -> list[str]:
        return [_phrase(step, pipeline.parameters_of(step)) for step in steps]

    own = [view for view in pipeline.views if view.part == pipeline.views[0].part]
    views = [", then ".join(phrases(view.builder, view.features, *view.transforms)) for view in own]
    joined = "".join(f", and then {text}" for text in phrases(*pipeline.transforms))
    columns = pipeline.candidates()[0].phenotypes
    graph = f", with edges weighted by agreement in {escape(in_words(columns))}" if columns else ""
    return (
        f"The pipeline {escape(pipeline.name)} used {'; and beside that '.join(views)}{joined}. "
        f"Its model was {phrases(pipeline.model)[0]}{graph}."
    )


def _phrase(step: StepInfo, parameters: Mapping[str, Any]) -> str:
    """A step's own words or, without any, its name, package and parameters."""
    values = {**step.defaults, **parameters}
    spelt = {
        name: _value(value, name in step.declares("searches", ()) and name != "widths")
        for name, value in values.items()
    }
    package = f"{escape(step.name)}, from {escape(step.package)} {escape(step.package_version)}"
    words = step.declares("methods_text", "")
    if words:
        return words.format(**spelt) + ("" if step.package == "bidsnet" else f" ({package})")
    given = "".join(
        f", {escape(name)} = {spelt[name]}"
        for name, value in parameters.items()
        if value != step.defaults[name]
    )
    summary = (inspect.getdoc(step.cls) or "").partition("\n")[0].rstrip(".")
    return f"{escape(summary or step.name)} ({package}{given})"


def _value(value: Any, is_searched: bool) -> str:
    if is_searched and value == "median":
        return "tuned around the inverse of the median squared distance"
    if not isinstance(value, list | tuple):
        return f"{value:g}" if isinstance(value, float) else _WORDS.get(str(value), escape(value))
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
