"""A pipeline: its steps, their parameters, and the variants to tune over."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from bidsnet.errors import UsageError
from bidsnet.pipelines.step_info import StepInfo
from bidsnet.statistics.candidates import list_candidates, most_regularised_first
from bidsnet.util.keys import digest

MAX_CANDIDATES = 10_000
Parameters = Mapping[str, Mapping[str, Any]]
"""Step name → parameter name → value. A list holds values to tune over."""


class NoModel:
    """What `none` stands for in a model's place. It is never made."""

    linear = False


@dataclass(frozen=True)
class View:
    """One way of looking at a scan: a builder, its features, and any transforms of those.

    Attributes
    ----------
    builder, features : StepInfo
    transforms : tuple of StepInfo
    part : int
        Which of the cohort's tasks and atlases it reads.

    Examples
    --------
    >>> import bidsnet
    >>> (view,) = bidsnet.parse_pipeline("enet+hcc+ks+svm-rbf").views
    >>> view.builder.name, view.features.name
    ('enet', 'hcc')
    """

    builder: StepInfo
    features: StepInfo
    transforms: tuple[StepInfo, ...] = ()
    part: int = 0

    @property
    def reads_weights(self) -> bool:
        """Whether it is for stored weights, and not for functional scans."""
        return bool(self.builder.cls.needs == "weights")


@dataclass(frozen=True)
class Pipeline:
    """What to fit: some views, the transforms of their joined features, and a model.

    It describes steps, and holds none that is fitted. `make_pipeline` gives an estimator.

    Attributes
    ----------
    name : str
        Its name in every table.
    spec : str
        Its steps' names, joined by ``+``.
    views : tuple of View
    transforms : tuple of StepInfo
    model : StepInfo
    parameters : mapping
        For each step's name, the parameters that differ from its defaults. A list is tuned.
    balance_loo : bool
        Whether leave-one-out evens out the class counts of its training sets.
    draw : int
        Which of a random builder's networks it uses.
    conditions : mapping
        Its task and atlas, where several are compared.
    confounds : tuple of str
        The columns that are regressed out of its features.
    harmonize : str or None
        The column of sites that `harmonizer` takes out of its features.
    harmonizer : StepInfo or None
    covariates : tuple of str
        The columns that a pipeline without views has for its features.
    predictors : tuple of str
        The columns that follow its views, as one more.

    Examples
    --------
    >>> import bidsnet
    >>> pipeline = bidsnet.parse_pipeline("enet+hcc+ridge")
    >>> len(pipeline.with_parameters({"enet": {"l2": [0.1, 0.4]}}).candidates())
    2
    """

    name: str
    spec: str
    views: tuple[View, ...]
    transforms: tuple[StepInfo, ...]
    model: StepInfo
    parameters: Parameters = field(default_factory=dict)
    balance_loo: bool = True
    draw: int = 0
    conditions: Mapping[str, str] = field(default_factory=dict)
    confounds: tuple[str, ...] = ()
    harmonize: str | None = None
    harmonizer: StepInfo | None = None
    covariates: tuple[str, ...] = ()
    predictors: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        """Its name, with its task and atlas where several are compared."""
        if not self.conditions:
            return self.name
        return f"{self.name} [{', '.join(self.conditions.values())}]"

    @property
    def steps(self) -> dict[str, StepInfo]:
        """Its steps by name. A step that occurs twice has the same parameters in both places."""
        in_views = [s for v in self.views for s in (v.builder, v.features, *v.transforms)]
        steps = (*in_views, self.harmonizer, *self.transforms, self.model)
        return {step.name: step for step in steps if step}

    @property
    def predicts(self) -> bool:
        """False if it ends in ``none``, and so only gives the explainers its views."""
        return self.model.source is not NoModel

    @property
    def parts(self) -> list[int]:
        """The numbers of the cohort's tasks and atlases that it reads."""
        return sorted({view.part for view in self.views})

    @property
    def uses_labels_before_model(self) -> bool:
        """Whether any of its transforms may learn from the labels."""
        return any(step.uses_labels for step in self.steps.values())

    @property
    def is_transductive(self) -> bool:
        """Whether its model is fitted on the held-out rows too, without their labels."""
        parameters = self.parameters_of(self.model)
        return bool(parameters.get("transductive", self.model.tags.transductive))

    @property
    def sees_unlabelled(self) -> bool:
        """Whether its model learns from people without a label."""
        return self.is_transductive or self.model.tags.semi_supervised

    @property
    def phenotypes(self) -> tuple[str, ...]:
        """The table columns that its model is given beside the features."""
        default = self.model.defaults.get("phenotypes")
        return tuple(self.parameters_of(self.model).get("phenotypes", default) or ())

    @property
    def adjusted_for(self) -> list[str]:
        """The confounds and sites that are taken out of its features."""
        return list(dict.fromkeys(filter(None, [*self.confounds, self.harmonize])))

    @cached_property
    def columns(self) -> list[str]:
        """Every table column that it reads."""
        phenotypes = [name for candidate in self.candidates() for name in candidate.phenotypes]
        read = *self.adjusted_for, *self.covariates, *phenotypes, *self.predictors
        return list(dict.fromkeys(read))

    def parameters_of(self, step: StepInfo) -> Mapping[str, Any]:
        """The parameters that were given for one of its steps."""
        return self.parameters.get(step.name, {})

    @property
    def all_parameters(self) -> dict[str, dict[str, Any]]:
        """Each step's parameters, with the defaults that a record has to hold."""
        by_step = {n: s.recorded_parameters(self.parameters_of(s)) for n, s in self.steps.items()}
        return {name: parameters for name, parameters in by_step.items() if parameters}

    def make(self, step: StepInfo, seed: int, **run: Any) -> Any:
        """Make one of its steps, unfitted. None of that step's parameters may be a list."""
        return step.make(self.parameters_of(step), seed, **run)

    def with_parameters(self, changes: Parameters) -> Self:
        """Return a copy with checked values laid over those of the steps that it has."""
        parameters = {
            name: {**self.parameters.get(name, {}), **changes.get(name, {})} for name in self.steps
        }
        return replace(self, parameters=parameters)

    def on_parts(
        self,
        parts: Sequence[int],
        conditions: Mapping[str, str],
        holds_weights: Sequence[bool] = (),
    ) -> Self:
        """Return a copy that has each view once for each of these parts of the cohort.

        With `holds_weights`, which has a value for every part, a part gets only the views that
        can read it.
        """
        views = tuple(
            replace(view, part=part)
            for part in parts
            for view in self.views
            if not holds_weights or view.reads_weights == holds_weights[part]
        )
        return replace(self, views=views, conditions=conditions)

    @property
    def tuned(self) -> dict[tuple[str, str], list[Any]]:
        """The values to try for each (step, parameter)."""
        return {
            (name, parameter): values
            for name, step in self.steps.items()
            for parameter, values in self.parameters_of(step).items()
            if isinstance(values, list)
        }

    def candidates(self) -> list[Self]:
        """List a pipeline for each combination of the tuned values, the most regularised first."""
        options = {
            (name, parameter): most_regularised_first(
                values, self.steps[name].tags.regularises.get(parameter)
            )
            for (name, parameter), values in self.tuned.items()
        }
        return self.variants(options)

    def variants(self, options: Mapping[tuple[str, str], list[Any]]) -> list[Self]:
        """List a pipeline for each combination of the values for each (step, parameter)."""
        if math.prod(map(len, options.values())) > MAX_CANDIDATES:
            raise UsageError(
                f"{self.name} has over {MAX_CANDIDATES} combinations of values. Give fewer."
            )
        variants = []
        for candidate in list_candidates(options):
            changes: dict[str, dict[str, Any]] = {}
            for (step, parameter), value in candidate.items():
                changes.setdefault(step, {})[parameter] = value
            variants.append(self.with_parameters(changes))
        return variants

    def draws(self) -> list[Self]:
        """List a pipeline for each whole evaluation that a random builder asks for."""
        first = self.candidates()[0]
        count = max((first.make(view.builder, 0).draws for view in self.views), default=1)
        return [replace(self, draw=draw) for draw in range(count)]

    def key(self, *steps: StepInfo) -> str:
        """A digest of some of its steps, with their parameters here."""
        draw = self.draw if any(s.kind == "builder" and s.is_seeded for s in steps) else 0
        return digest([step.identity(self.parameters_of(step)) for step in steps], draw)

    def view_key(self, view: View) -> str:
        """A digest of the features that a view starts from."""
        return f"{self.key(view.builder, view.features)}-{view.part}"

    @cached_property
    def identity(self) -> str:
        """A digest of everything in it that decides its predictions."""
        parts, steps = [view.part for view in self.views], self.key(*self.steps.values())
        columns = self.confounds, self.harmonize, self.covariates, self.predictors
        return digest(self.spec, steps, parts, *columns)
