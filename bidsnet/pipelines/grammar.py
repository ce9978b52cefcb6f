"""Reading a pipeline from text such as ``(pearson+edges,enet+hcc+ks)+pca+logistic``."""

import re
from collections.abc import Mapping, Sequence

from bidsnet import __version__
from bidsnet.errors import UsageError
from bidsnet.pipelines.pipeline import NoModel, Parameters, Pipeline, View
from bidsnet.pipelines.registry import registry
from bidsnet.pipelines.step_info import StepInfo

PRESETS: dict[str, tuple[str, Parameters]] = {
    "auto": (
        "covariance+tangent+ridge",
        {"covariance": {"shrinkage": 0.2}, "tangent": {"reference": "arithmetic"}},
    ),
    "none": ("pearson+fisher-z+none", {}),
}
AUTO_FOR_SEVERAL_VIEWS = "covariance+tangent+stacked-ridge"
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
    expanded, parameters = PRESETS.get(spec.strip(), (spec, {}))
    text, unregistered = "".join(expanded.split()), {"none": _NO_MODEL, **(unregistered or {})}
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
    return Pipeline(name or spec, text, views, tuple(transforms), model, parameters)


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
