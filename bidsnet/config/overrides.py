"""From settings to steps: `--set`, and the parameter tables of a config file."""

import tomllib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from bidsnet.config.settings import Settings
from bidsnet.errors import UsageError
from bidsnet.pipelines.pipeline import Parameters, Pipeline, parse_pipeline
from bidsnet.pipelines.registry import StepInfo, registry
from bidsnet.util.text import listing, suggest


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

    def names(self, pipelines: list[Pipeline]) -> list[bool]:
        """Which pipelines its `PIPELINE:` leaves."""
        names = [pipeline.name for pipeline in pipelines]
        if self.pipeline and self.pipeline not in names:
            hint = suggest(self.pipeline, names)
            raise UsageError(f"{self.text}: no pipeline is named {self.pipeline!r}. {hint}")
        return [self.pipeline in (None, name) for name in names]

    def addresses(self, pipelines: list[Pipeline]) -> list[bool]:
        """Which pipelines it applies to. It is refused if there is none."""
        registry().find(self.step)
        names, named = [pipeline.name for pipeline in pipelines], self.names(pipelines)
        found = [
            is_named and self.step in p.steps for p, is_named in zip(pipelines, named, strict=True)
        ]
        if not any(found):
            raise UsageError(
                f"{self.text}: {self.step} is not a step of {self.pipeline or listing(names)}. "
                "Add it with --pipeline, or leave this out (a config file's sweep: --sweep none)."
            )
        return found


def resolve_pipelines(settings: Settings) -> list[Pipeline]:
    """The pipelines to evaluate. Flags beat a config file, and the specific beats the general."""
    shared = _checked(settings.parameters)
    pipelines = []
    for entry in settings.pipeline:
        pipeline = parse_pipeline(entry.spec, entry.name).with_parameters(shared)
        is_balanced = settings.balance_loo if entry.balance_loo is None else entry.balance_loo
        pipeline = replace(pipeline, balance_loo=is_balanced)
        for step in entry.parameters.keys() - pipeline.steps:
            raise UsageError(
                f"{pipeline.name} has no step {step!r}. {suggest(step, pipeline.steps)}"
            )
        pipelines.append(pipeline.with_parameters(_checked(entry.parameters)))
    for name, count in Counter(pipeline.name for pipeline in pipelines).items():
        if count > 1:
            raise UsageError(f"The pipeline {name} is given {count} times. Give it once.")

    assignments = [Assignment.parse(text) for text in settings.set]
    assignments = [a for a in assignments if registry().find(a.step).kind != "explainer"]
    for given in sorted(assignments, key=lambda given: given.pipeline is not None):
        change = _checked({given.step: {given.parameter: given.value}})
        pipelines = [
            pipeline.with_parameters(change) if applies else pipeline
            for pipeline, applies in zip(pipelines, given.addresses(pipelines), strict=True)
        ]
    return pipelines


def resolve_builders(settings: Settings) -> list[tuple[StepInfo, dict[str, Any]]]:
    """The participant level's builders, each with its parameters."""
    return _single_steps(settings, "builder", settings.connectivity, "--connectivity")


def explainer_parameters(settings: Settings) -> list[tuple[StepInfo, dict[str, Any]]]:
    names = [name for name in settings.explain if name != "none"]
    return _single_steps(settings, "explainer", names, "--explain")


def _single_steps(
    settings: Settings, kind: str, names: Sequence[str], flag: str
) -> list[tuple[StepInfo, dict[str, Any]]]:
    """Steps that stand outside a pipeline, and so cannot be tuned."""
    steps = {name: registry().find(name, [kind]) for name in names}
    parameters = {n: step.checked(settings.parameters.get(n, {})) for n, step in steps.items()}
    for given in map(Assignment.parse, settings.set):
        step = steps.get(given.step) or registry().find(given.step)
        change = step.checked({given.parameter: given.value})
        if step.kind != kind or (given.pipeline and kind == "builder"):
            continue
        if step.name not in steps:
            raise UsageError(f"{given.text}: add {step.name} to {flag}, or leave this out.")
        parameters[step.name] |= change
    for name, values in parameters.items():
        for parameter in (key for key, value in values.items() if isinstance(value, list)):
            raise UsageError(
                f"{name}.{parameter} has several values, which only the group level can tune, in "
                "a pipeline. Give one."
            )
    return [(step, parameters[name]) for name, step in steps.items()]


def _checked(parameters: Parameters) -> Parameters:
    return {step: registry().find(step).checked(values) for step, values in parameters.items()}
