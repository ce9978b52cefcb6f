"""From settings to steps: `--set`, and the parameter tables of a config file."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from bidsnet.config.settings import PipelineSettings, Settings
from bidsnet.errors import UsageError
from bidsnet.pipelines.builtin import DEFAULT_HARMONIZER
from bidsnet.pipelines.grammar import is_preset, parse_pipeline, preset_pipeline
from bidsnet.pipelines.pipeline import Parameters, Pipeline
from bidsnet.pipelines.registry import registry
from bidsnet.pipelines.step_info import StepInfo
from bidsnet.util.text import listing, suggest


@dataclass(frozen=True)
class Assignment:
    """One value of `--set` or `--sweep`: `[PIPELINE:]STEP.PARAMETER=VALUE`."""

    text: str
    pipeline: str | None
    step: str
    parameter: str
    value: Any

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read the text. Its value is TOML, or else a bare word."""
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

    def named(self, pipelines: Sequence[Pipeline]) -> list[Pipeline]:
        """The pipelines that its `PIPELINE:` names: all, if it has none."""
        names = [pipeline.name for pipeline in pipelines]
        if self.pipeline and self.pipeline not in names:
            hint = suggest(self.pipeline, names)
            raise UsageError(f"{self.text}: no pipeline is named {self.pipeline!r}. {hint}")
        return [pipeline for pipeline in pipelines if self.pipeline in (None, pipeline.name)]

    def addressed(self, pipelines: Sequence[Pipeline]) -> list[Pipeline]:
        """Those of the named pipelines that have its step. It is refused if there is none."""
        registry().find(self.step)
        addressed = [pipeline for pipeline in self.named(pipelines) if self.step in pipeline.steps]
        if not addressed:
            names = self.pipeline or listing(pipeline.name for pipeline in pipelines)
            steps = listing(dict.fromkeys(name for p in self.named(pipelines) for name in p.steps))
            raise UsageError(
                f"{self.text}: {self.step} is not a step of {names}. Add it with --pipeline, or "
                f"leave this out (a config file's sweep: --sweep none). The steps are {steps}."
            )
        return addressed


def resolve_pipelines(
    settings: Settings,
    unregistered: Mapping[str, StepInfo] | None = None,
    holds_weights: Sequence[bool] = (False,),
) -> list[Pipeline]:
    """List the pipelines to evaluate. Flags beat a config file, and the specific beats the general.

    `unregistered` are the estimators that a caller in Python gave as they are. `holds_weights` is
    the cohort's, which decides the views of `auto` and `none`.
    """
    pipelines: dict[str, Pipeline] = {}
    for entry in settings.pipeline:
        pipeline = _resolve_pipeline(entry, settings, unregistered, holds_weights)
        if pipeline.name in pipelines:
            raise UsageError(f"The pipeline {pipeline.name} is given several times. Give it once.")
        pipelines[pipeline.name] = pipeline

    assignments = [Assignment.parse(text) for text in settings.set]
    assignments = [a for a in assignments if registry().find(a.step).kind != "explainer"]
    for assignment in sorted(assignments, key=lambda a: a.pipeline is not None):
        change = _check({assignment.step: {assignment.parameter: assignment.value}})
        for pipeline in assignment.addressed(list(pipelines.values())):
            pipelines[pipeline.name] = pipeline.with_parameters(change)
    return list(pipelines.values())


def resolve_builders(settings: Settings) -> list[tuple[StepInfo, dict[str, Any]]]:
    """List the participant level's builders, each with its parameters."""
    return _single_steps(settings, "builder", settings.connectivity, "--connectivity")


def resolve_explainers(
    settings: Settings, with_defaults: bool
) -> list[tuple[StepInfo, dict[str, Any]]]:
    """List the explainers to try, each with its parameters.

    They are the default ones, unless `--explain` says none; those that an option asks for; and
    those that are named.
    """
    with_defaults = with_defaults and "none" not in settings.explain
    given = [option for option in ("train_where", "subgroups") if getattr(settings, option)]
    # To ask an explainer anything imports it, and matplotlib with it.
    candidates = registry().steps("explainer") if with_defaults or given else []
    unnamed = [
        step.name
        for step in candidates
        if (with_defaults and step.declares("is_default")) or step.declares("runs_with") in given
    ]
    named = [name for name in settings.explain if name != "none"]
    return _single_steps(settings, "explainer", [*unnamed, *named], "--explain")


def _resolve_pipeline(
    entry: PipelineSettings,
    settings: Settings,
    unregistered: Mapping[str, StepInfo] | None,
    holds_weights: Sequence[bool],
) -> Pipeline:
    if is_preset(entry.spec):
        stacks = bool(settings.fuse or settings.predictors)
        pipeline = preset_pipeline(entry.spec, entry.name, holds_weights, stacks)
    else:
        pipeline = parse_pipeline(entry.spec, entry.name, unregistered)
    if settings.harmonize or settings.harmonizer:
        harmonizer = registry().find(settings.harmonizer or DEFAULT_HARMONIZER, ["harmonizer"])
        pipeline = replace(pipeline, harmonizer=harmonizer)
    if strangers := sorted(entry.parameters.keys() - pipeline.steps):
        hint = suggest(strangers[0], pipeline.steps)
        raise UsageError(f"{pipeline.name} has no step {strangers[0]!r}. {hint}")
    balance_loo = settings.balance_loo if entry.balance_loo is None else entry.balance_loo
    pipeline = replace(pipeline, balance_loo=balance_loo)
    for parameters in (settings.parameters, entry.parameters):
        pipeline = pipeline.with_parameters(_check(parameters))
    return pipeline


def _single_steps(
    settings: Settings, kind: str, names: Sequence[str], flag: str
) -> list[tuple[StepInfo, dict[str, Any]]]:
    """List steps that stand outside a pipeline, and so cannot be tuned."""
    steps = {name: registry().find(name, [kind]) for name in names}
    parameters = {n: s.check_parameters(settings.parameters.get(n, {})) for n, s in steps.items()}
    for assignment in map(Assignment.parse, settings.set):
        step = steps.get(assignment.step) or registry().find(assignment.step)
        change = step.check_parameters({assignment.parameter: assignment.value})
        if step.kind != kind or (assignment.pipeline and kind == "builder"):
            continue
        if step.name not in steps:
            raise UsageError(f"{assignment.text}: add {step.name} to {flag}, or leave this out.")
        parameters[step.name] |= change
    for name, values in parameters.items():
        if lists := [key for key, value in values.items() if isinstance(value, list)]:
            raise UsageError(
                f"{name}.{lists[0]} has several values, which only the group level can tune, in "
                "a pipeline. Give one."
            )
    return [(step, parameters[name]) for name, step in steps.items()]


def _check(parameters: Parameters) -> Parameters:
    return {name: registry().find(name).check_parameters(x) for name, x in parameters.items()}
