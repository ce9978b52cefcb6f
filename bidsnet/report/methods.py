"""A methods section for a paper, made from what ran, with the BibTeX entries that it cites."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib import resources

from bidsnet.pipelines.pipeline import Pipeline
from bidsnet.pipelines.step_info import StepInfo
from bidsnet.report.markdown import escape
from bidsnet.report.methods_of_data import data_paragraph
from bidsnet.report.methods_of_evaluation import evaluation_paragraph
from bidsnet.report.overview import Overview
from bidsnet.report.phrases import describe_step
from bidsnet.results.results import Results
from bidsnet.util.text import in_words

_BIBTEX_ENTRY = re.compile(r"(@\w+\{([^,]+),.*?)(?=^\s*@|\Z)", re.S | re.M)
_CITATION = re.compile(r"(?<!\\)@([\w:-]+)")


def methods_section(overview: Overview, results: Results) -> tuple[str, str]:
    """Return Markdown with pandoc's `[@key]` citations, and the bibliography."""
    pipelines = _one_of_each_name(overview.pipelines)
    paragraphs = [
        data_paragraph(overview),
        (_describe_pipeline(pipeline, not overview.class_sizes) for pipeline in pipelines),
        evaluation_paragraph(overview, results) if overview.record.predicts else (),
        *_explanations(overview, results),
    ]
    text = "\n\n".join(["# Methods", *filter(None, map(" ".join, paragraphs))]) + "\n"
    steps = [step for pipeline in pipelines for step in pipeline.steps.values()]
    steps += [step for step, _ in overview.explainers]
    bundled = (resources.files(__package__) / "references.bib").read_text("utf-8")
    bibtex = "\n".join([bundled, *(step.tags.bibtex for step in steps)])
    entries = {key: entry.strip() for entry, key in _BIBTEX_ENTRY.findall(bibtex)}
    cited = dict.fromkeys(_CITATION.findall(text))
    return text, "".join(f"{entries[key]}\n\n" for key in cited if key in entries)


def _one_of_each_name(placed: Sequence[Pipeline]) -> list[Pipeline]:
    """Each pipeline once, with the distinct views that it has on any task and atlas."""
    by_name: dict[str, Pipeline] = {}
    for pipeline in placed:
        earlier = by_name.get(pipeline.name, pipeline)
        views = (replace(view, part=0) for view in (*earlier.views, *pipeline.views))
        by_name[pipeline.name] = replace(pipeline, views=tuple(dict.fromkeys(views)))
    return list(by_name.values())


def _explanations(overview: Overview, results: Results) -> Iterator[list[str]]:
    """Yield a paragraph for each explainer that says what happened, and one for all the rest."""
    rest = []
    for step, values in overview.explainers:
        phrase = describe_step(step, values)
        opening = phrase if step.tags.methods_text else f"We also ran an explainer: {phrase}."
        findings = (f for n, f in results.findings.items() if f"{n}-".startswith(f"{step.name}-"))
        if details := [escape(text) for finding in findings for text in finding.methods]:
            yield [opening, *details]
        else:
            rest.append(opening)
    if "sweep" in results.findings:
        swept = [name for name in results.findings["sweep"].table if "." in name]
        rest.append(
            f"We also report the held-out score at each of several values of "
            f"{escape(in_words(swept))}, without choosing among them."
        )
    yield rest


def _describe_pipeline(pipeline: Pipeline, is_continuous: bool) -> str:
    def phrases(*steps: StepInfo) -> list[str]:
        return [describe_step(step, pipeline.parameters_of(step), is_continuous) for step in steps]

    views = [", then ".join(phrases(v.builder, v.features, *v.transforms)) for v in pipeline.views]
    used = "; and beside that ".join(views)
    if len({view.reads_weights for view in pipeline.views}) > 1:
        inputs = ("the weights" if v.reads_weights else "functional scans" for v in pipeline.views)
        used = "; and ".join(f"{text}, for {i}" for text, i in zip(views, inputs, strict=True))
    if not pipeline.predicts:
        names = in_words([f"{view.builder.name}+{view.features.name}" for view in pipeline.views])
        return f"The features {escape(names)} used {used}."
    joined = "".join(f", and then {text}" for text in phrases(*pipeline.transforms))
    (model,) = phrases(pipeline.model)
    if columns := pipeline.candidates()[0].phenotypes:
        names = escape(in_words(columns))
        model += ", " + pipeline.model.tags.phenotypes_text.format(columns=names)
    return f"The pipeline {escape(pipeline.name)} used {used}{joined}. Its model was {model}."
