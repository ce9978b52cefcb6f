"""Reading a pipeline from text such as ``(pearson+edges,enet+hcc+ks)+pca+logistic``."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from bidsnet import __version__
from bidsnet.errors import UsageError
from bidsnet.pipelines.pipeline import NoModel, Parameters, Pipeline, View
from bidsnet.pipelines.registry import registry
from bidsnet.pipelines.step_info import StepInfo

_PRESET_VIEWS = {"auto": "covariance+tangent", "none": "pearson+fisher-z"}
_PRESET_PARAMETERS: Parameters = {
    "covariance": {"shrinkage": 0.2},
    "tangent": {"reference": "arithmetic"},
    "stored": {"scale": "sqrt"},
}
_NO_MODEL = StepInfo("none", "model", NoModel, "bidsnet", __version__)
_KINDS = ("builder", "features", "transform", "model")
_SHAPE = (
    "Write builder+features[+transforms]+model, such as pearson+edges+pca+logistic, or put "
    "several views in brackets: (pearson+edges,enet+hcc)+logistic."
)


def parse_pipeline(
    spec: str, name: str | None = None, unregistered: Mapping[str, StepInfo] | None = None
) -> Pipeline:
    """Read a pipeline's specification, and refuse one whose steps do not fit together.

    Parameters
    ----------
    spec : str
        "auto", "none", or steps joined by ``+``, as ``--pipeline`` takes them.
    name : str, optional
        Its name in the tables. By default that is `spec`.
    unregistered : mapping, optional
        Steps that `spec` may name, though no plugin has registered them.

    Returns
    -------
    Pipeline

    Examples
    --------
    >>> import bidsnet
    >>> list(bidsnet.parse_pipeline("auto").steps)
    ['covariance', 'tangent', 'ridge']
    """
    if is_preset(spec):
        return preset_pipeline(spec, name)
    text, unregistered = "".join(spec.split()), {"none": _NO_MODEL, **(unregistered or {})}
    try:
        if bracketed := re.fullmatch(r"\(([^()]+)\)\+([^(),]+)", text):
            branches = [_find_steps(view, unregistered) for view in bracketed[1].split(",")]
            *transforms, model = _find_steps(bracketed[2], unregistered)
        elif re.search(r"[(),]", text):
            raise UsageError(f"Its brackets or commas are misplaced. {_SHAPE}")
        else:
            *steps, model = _find_steps(text, unregistered)
            branches, transforms = [steps], []
        if model.kind != "model":
            raise UsageError(f"It ends in {model.name}, which is not a model. {_SHAPE}")
        _expect_transforms(transforms)
        views = tuple(map(_make_view, branches))
        if model is _NO_MODEL and (transforms or any(view.transforms for view in views)):
            raise UsageError("Without a model there are no folds to fit a transform in. Drop it.")
    except UsageError as error:
        raise UsageError(f"Pipeline {spec!r}: {error}") from None
    return Pipeline(name or spec, text, views, tuple(transforms), model)


def is_preset(spec: str) -> bool:
    """Whether a specification is `auto` or `none`, whose steps follow from the cohort."""
    return spec.strip() in _PRESET_VIEWS


def preset_pipeline(
    spec: str, name: str | None, holds_weights: Sequence[bool] = (False,), stacks: bool = False
) -> Pipeline:
    """Return `auto` or `none`, for parts that each hold weights or not.

    `stacks` says that one model is to get several views.
    """
    model = "stacked-ridge" if stacks else "ridge"
    if spec.strip() == "none":
        model = "none"
    views = views_for(holds_weights, _PRESET_VIEWS[spec.strip()])
    pipeline = parse_pipeline(f"{views}+{model}", name or spec)
    steps = pipeline.steps.keys() & _PRESET_PARAMETERS.keys()
    return replace(pipeline, parameters={step: _PRESET_PARAMETERS[step] for step in sorted(steps)})


def views_for(holds_weights: Sequence[bool], functional: str) -> str:
    """Write the views that a cohort's parts need: a `functional` one, stored edges, or both."""
    if not any(holds_weights):
        return functional
    return "stored+edges" if all(holds_weights) else f"({functional},stored+edges)"


def check_fit(gives: str, features: StepInfo, source: str) -> None:
    """Refuse features that cannot read the kind of network that `source` gives."""
    if features.cls.takes != gives:
        fitting = [step.name for step in registry().steps("features") if step.cls.takes == gives]
        raise UsageError(
            f"{source} gives a {gives}, but {features.name} takes a {features.cls.takes}. "
            f"Features that take a {gives}: {', '.join(fitting)}."
        )


def _find_steps(text: str, unregistered: Mapping[str, StepInfo]) -> list[StepInfo]:
    names = text.split("+")
    if not all(names):
        raise UsageError(f"A step's name is empty. {_SHAPE}")
    return [unregistered.get(name) or registry().find(name, _KINDS) for name in names]


def _make_view(steps: Sequence[StepInfo]) -> View:
    if [step.kind for step in steps[:2]] != ["builder", "features"]:
        found = ", ".join(f"{step.name} ({step.kind})" for step in steps[:2]) or "neither"
        raise UsageError(f"A view starts with a builder and features, but has {found}. {_SHAPE}")
    builder, features, *transforms = steps
    check_fit(builder.cls.gives, features, builder.name)
    _expect_transforms(transforms)
    return View(builder, features, tuple(transforms))


def _expect_transforms(steps: Sequence[StepInfo]) -> None:
    for step in steps:
        if step.kind != "transform":
            raise UsageError(f"{step.name} ({step.kind}) stands where a transform can. {_SHAPE}")
