"""Pipeline specifications: their grammar, their parameters, and the variants to tune over."""

import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from bidsnet.errors import UsageError
from bidsnet.pipelines.registry import StepInfo, registry
from bidsnet.util.keys import digest

PRESETS: dict[str, tuple[str, "Parameters"]] = {
    "auto": (
        "covariance+tangent+ridge",
        {"covariance": {"shrinkage": 0.2}, "tangent": {"reference": "arithmetic"}},
    )
}
MAX_CANDIDATES = 10_000
_KINDS = ("builder", "features", "transform", "model")
_SHAPE = (
    "Write builder+features[+transforms]+model, such as pearson+edges+pca+logistic, or put "
    "several views in brackets: (pearson+edges,enet+hcc)+logistic."
)

Parameters = Mapping[str, Mapping[str, Any]]
"""Step name → parameter name → value. A list holds values to tune over."""


@dataclass(frozen=True)
class View:
    builder: StepInfo
    features: StepInfo
    transforms: tuple[StepInfo, ...]
    part: int = 0
    """Which of the cohort's tasks and atlases it reads."""


@dataclass(frozen=True)
class Pipeline:
    """Views, the transforms of their concatenation, and a model."""

    name: str
    spec: str
    views: tuple[View, ...]
    transforms: tuple[StepInfo, ...]
    model: StepInfo
    parameters: Parameters = field(default_factory=dict)
    balance_loo: bool = True
    draw: int = 0
    """Which of a random builder's networks it uses."""
    conditions: Mapping[str, str] = field(default_factory=dict)
    """Its task and atlas, where several are compared."""
    confounds: tuple[str, ...] = ()
    harmonize: str | None = None
    """The column of sites to harmonise the features over."""
    covariates: tuple[str, ...] = ()
    """The columns that a pipeline without views has for its features."""

    @property
    def label(self) -> str:
        return (
            f"{self.name} [{', '.join(self.conditions.values())}]" if self.conditions else self.name
        )

    @property
    def is_transductive(self) -> bool:
        return bool(self._model_option("transductive"))

    @property
    def phenotypes(self) -> tuple[str, ...]:
        """The table columns that its model is given beside the features."""
        return tuple(self._model_option("phenotypes") or ())

    @property
    def adjusted_for(self) -> list[str]:
        """The confounds and sites that are taken out of its features."""
        return list(dict.fromkeys([*self.confounds, *([self.harmonize] if self.harmonize else [])]))

    @cached_property
    def columns(self) -> list[str]:
        """Every table column that it reads."""
        phenotypes = [name for candidate in self.candidates() for name in candidate.phenotypes]
        return list(dict.fromkeys([*self.adjusted_for, *self.covariates, *phenotypes]))

    @cached_property
    def identity(self) -> str:
        """All of the pipeline that decides its predictions."""
        parts, steps = [view.part for view in self.views], self.key(*self.steps.values())
        return digest(self.spec, steps, parts, self.confounds, self.harmonize, self.covariates)

    @property
    def all_parameters(self) -> dict[str, dict[str, Any]]:
        return recorded((step, self.parameters_of(step)) for step in self.steps.values())

    def on_parts(self, parts: Sequence[int], conditions: Mapping[str, str]) -> Self:
        """With each view once for each of these parts of the cohort."""
        views = tuple(replace(view, part=part) for part in parts for view in self.views)
        return replace(self, views=views, conditions=conditions)

    def _model_option(self, name: str) -> Any:
        return self.parameters_of(self.model).get(name, self.model.declares(name))

    @property
    def steps(self) -> dict[str, StepInfo]:
        """Its steps by name. A step that occurs twice has the same parameters in both places."""
        in_views = [s for v in self.views for s in (v.builder, v.features, *v.transforms)]
        return {step.name: step for step in (*in_views, *self.transforms, self.model)}

    def parameters_of(self, step: StepInfo) -> Mapping[str, Any]:
        return self.parameters.get(step.name, {})

    def make(self, step: StepInfo, seed: int) -> Any:
        return step.make(self.parameters_of(step), seed)

    def with_parameters(self, changes: Parameters) -> Self:
        """Apply checked values to those of the named steps that this pipeline has."""
        merged = {
            name: {**self.parameters.get(name, {}), **changes.get(name, {})} for name in self.steps
        }
        return replace(self, parameters=merged)

    @property
    def tuned(self) -> dict[tuple[str, str], list[Any]]:
        """The values to try for each (step, parameter), the most regularised first."""
        return {
            (name, parameter): _by_regularisation(step, parameter, values)
            for name, step in self.steps.items()
            for parameter, values in self.parameters_of(step).items()
            if isinstance(values, list)
        }

    def candidates(self) -> list[Self]:
        """One pipeline for each combination of the tuned values."""
        return self.variants(self.tuned)

    def draws(self) -> list[Self]:
        """One pipeline for each whole evaluation that a random builder asks for."""
        first = self.candidates()[0]
        count = max((first.make(view.builder, 0).draws for view in self.views), default=1)
        return [replace(self, draw=draw) for draw in range(count)]

    def variants(self, grid: Mapping[tuple[str, str], list[Any]]) -> list[Self]:
        variants = []
        for values in itertools.product(*grid.values()):
            changes: dict[str, dict[str, Any]] = {}
            for (step, parameter), value in zip(grid, values, strict=True):
                changes.setdefault(step, {})[parameter] = value
            variants.append(self.with_parameters(changes))
            if len(variants) > MAX_CANDIDATES:
                raise UsageError(
                    f"{self.name} has over {MAX_CANDIDATES} combinations of values. Give fewer."
                )
        return variants

    def key(self, *steps: StepInfo) -> str:
        """Identifies the given steps, with their parameters here."""
        draw = self.draw if any(s.kind == "builder" and s.is_seeded for s in steps) else 0
        return digest([step.identity(self.parameters_of(step)) for step in steps], draw)

    def view_key(self, view: View) -> str:
        """Identifies the features that a view starts from."""
        return f"{self.key(view.builder, view.features)}-{view.part}"


def parse_pipeline(spec: str, name: str | None = None) -> Pipeline:
    """Read a specification, and refuse one whose steps do not fit together."""
    expanded, parameters = PRESETS.get(spec.strip(), (spec, {}))
    text = "".join(expanded.split())
    try:
        if bracketed := re.fullmatch(r"\(([^()]+)\)\+([^(),]+)", text):
            views = [_steps(view) for view in bracketed[1].split(",")]
            tail = _steps(bracketed[2])
        elif re.search(r"[(),]", text):
            raise UsageError(f"Its brackets or commas are misplaced. {_SHAPE}")
        else:
            steps = _steps(text)
            views, tail = [steps[:-1]], steps[-1:]
        if tail[-1].kind != "model":
            raise UsageError(f"It ends in {tail[-1].name}, which is not a model. {_SHAPE}")
        _expect_transforms(tail[:-1])
        parsed = tuple(_view(steps) for steps in views)
    except UsageError as error:
        raise UsageError(f"Pipeline {spec!r}: {error}") from None
    return Pipeline(name or spec, text, parsed, tuple(tail[:-1]), tail[-1], parameters)


def check_fit(gives: str, features: StepInfo, source: str) -> None:
    """Refuse features that cannot read the kind of network that `source` gives."""
    if features.declares("takes") != gives:
        fitting = [s.name for s in registry().steps("features") if s.declares("takes") == gives]
        raise UsageError(
            f"{source} gives a {gives}, but {features.name} takes a {features.declares('takes')}. "
            f"Features that take a {gives}: {', '.join(fitting)}."
        )


def recorded(steps: Iterable[tuple[StepInfo, Mapping[str, Any]]]) -> dict[str, dict[str, Any]]:
    """Each step's parameters, with those of its defaults that a file can hold."""
    found = {}
    for step, parameters in steps:
        # `scoring` follows `tune_by` unless it is set.
        defaults = {k: v for k, v in step.defaults.items() if _is_plain(v) and k != "scoring"}
        found[step.name] = defaults | dict(parameters)
    return {name: values for name, values in found.items() if values}


def _is_plain(value: Any) -> bool:
    if isinstance(value, tuple):
        return bool(value) and all(map(_is_plain, value))
    return isinstance(value, str | int | float)


def _steps(text: str) -> list[StepInfo]:
    names = text.split("+")
    if not all(names):
        raise UsageError(f"A step's name is empty. {_SHAPE}")
    return [registry().find(name, _KINDS) for name in names]


def _view(steps: list[StepInfo]) -> View:
    if [step.kind for step in steps[:2]] != ["builder", "features"]:
        found = ", ".join(f"{step.name} ({step.kind})" for step in steps[:2]) or "neither"
        raise UsageError(f"A view starts with a builder and features, but has {found}. {_SHAPE}")
    builder, features, *transforms = steps
    check_fit(builder.declares("gives"), features, builder.name)
    _expect_transforms(transforms)
    return View(builder, features, tuple(transforms))


def _expect_transforms(steps: list[StepInfo]) -> None:
    for step in steps:
        if step.kind != "transform":
            raise UsageError(f"{step.name} ({step.kind}) stands where a transform can. {_SHAPE}")


def _by_regularisation(step: StepInfo, parameter: str, values: list[Any]) -> list[Any]:
    end = step.declares("regularises", {}).get(parameter)
    return sorted(values, reverse=end == "high") if end else values
