"""From settings to steps: `--set`, and the parameter tables of a config file."""

import tomllib
from collections import Counter
from dataclasses import dataclass
from typing import Any, Self

from bidsnet.errors import UsageError, listing, suggest
from bidsnet.pipeline import Parameters, Pipeline, parse_pipeline
from bidsnet.registry import StepInfo, registry
from bidsnet.settings import Settings


@dataclass(frozen=True)
class Assignment:
    """`[PIPELINE:]STEP.PARAMETER=VALUE`."""

    text: str
    pipeline: str | None
    step: str
    parameter: str
    value: Any

    @classmethod
    def parse(cls, text: str) -> Self:
        address, equals, literal = text.partition("=")
        pipeline, _, address = address.strip().rpartition(":")
        step, _, parameter = address.partition(".")
        if not (equals and step and parameter):
            raise UsageError(f"{text!r} is not [PIPELINE:]STEP.PARAMETER=VALUE, as in enet.l2=0.4.")
        try:
            value = tomllib.loads(f"value = {literal}")["value"]
        except tomllib.TOMLDecodeError:
            value = literal.strip()  # a word whose quotes the shell took
        return cls(text, pipeline or None, step, parameter, value)

    def addresses(self, pipelines: list[Pipeline]) -> list[bool]:
        """Which pipelines it applies to. It is refused if there is none."""
        registry().find(self.step)
        names = [pipeline.name for pipeline in pipelines]
        if self.pipeline and self.pipeline not in names:
            hint = suggest(self.pipeline, names)
            raise UsageError(f"{self.text}: no pipeline is named {self.pipeline!r}. {hint}")
        found = [self.pipeline in (None, p.name) and self.step in p.steps for p in pipelines]
        if not any(found):
            raise UsageError(
                f"{self.text}: {self.step} is not a step of {self.pipeline or listing(names)}. "
                "Add it with --pipeline, or leave this out."
            )
        return found


def resolve_pipelines(settings: Settings) -> list[Pipeline]:
    """The pipelines to evaluate. Flags beat a config file, and the specific beats the general."""
    shared = _checked(settings.parameters)
    pipelines = []
    for entry in settings.pipeline:
        pipeline = parse_pipeline(entry.spec, entry.name).with_parameters(shared)
        for step in entry.parameters.keys() - pipeline.steps:
            raise UsageError(
                f"{pipeline.name} has no step {step!r}. {suggest(step, pipeline.steps)}"
            )
        pipelines.append(pipeline.with_parameters(_checked(entry.parameters)))
    for name, count in Counter(pipeline.name for pipeline in pipelines).items():
        if count > 1:
            raise UsageError(f"The pipeline {name} is given {count} times. Give it once.")

    assignments = [Assignment.parse(text) for text in settings.set]
    for given in sorted(assignments, key=lambda given: given.pipeline is not None):
        change = _checked({given.step: {given.parameter: given.value}})
        pipelines = [
            pipeline.with_parameters(change) if applies else pipeline
            for pipeline, applies in zip(pipelines, given.addresses(pipelines), strict=True)
        ]
    return pipelines


def resolve_builders(settings: Settings) -> list[tuple[StepInfo, dict[str, Any]]]:
    """The participant level's builders, each with its parameters."""
    builders = [registry().find(name, ["builder"]) for name in dict.fromkeys(settings.connectivity)]
    parameters = {b.name: b.checked(settings.parameters.get(b.name, {})) for b in builders}
    for given in map(Assignment.parse, settings.set):
        if given.step in parameters and not given.pipeline:
            builder = registry().find(given.step, ["builder"])
            parameters[given.step] |= builder.checked({given.parameter: given.value})
            continue
        step = registry().find(given.step)
        step.checked({given.parameter: given.value})
        if step.kind == "builder" and not given.pipeline:
            raise UsageError(f"{given.text}: add {step.name} to --connectivity, or leave this out.")
    for name, values in parameters.items():
        for parameter in (key for key, value in values.items() if isinstance(value, list)):
            raise UsageError(
                f"{name}.{parameter} has several values, which only the group level can tune. "
                "Give one."
            )
    return [(builder, parameters[builder.name]) for builder in builders]


def _checked(parameters: Parameters) -> Parameters:
    return {step: registry().find(step).checked(values) for step, values in parameters.items()}
