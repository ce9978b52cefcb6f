"""An estimator's settings that would fail in a fold, or mean something else there."""

from collections.abc import Iterator, Sequence
from typing import Any

from bidsnet.errors import UsageError
from bidsnet.evaluation.splits import natural_order
from bidsnet.evaluation.splitters import takes_groups
from bidsnet.pipelines.pipeline import Pipeline
from bidsnet.pipelines.step_info import StepInfo, unwrap
from bidsnet.util import compat


def check_estimators(pipeline: Pipeline, classes: Sequence[str]) -> None:
    """Refuse such a setting, however deep it lies in one of a pipeline's steps."""
    for step in pipeline.steps.values():
        given = dict(pipeline.parameters_of(step)) if step.is_registered else step.source
        for name, value in settings_within(given):
            _check_values(step, value)
            _check_meaning(step, name, value, classes)
            _check_splitter(step, value)


def settings_within(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Yield a value and all that it holds, in estimators, lists and grids, by parameter name."""
    value = unwrap({name: value})[name]
    yield name, value
    if hasattr(value, "get_params") and not isinstance(value, type):
        value = value.get_params(deep=False)
    if isinstance(value, dict):
        for key, item in value.items():
            yield from settings_within(item, str(key).rpartition("__")[2])
    elif isinstance(value, list | tuple):
        for item in value:
            yield from settings_within(item, name)


def _check_values(step: StepInfo, estimator: Any) -> None:
    try:
        compat.check_scikit_learn_estimator(estimator)
    except ValueError as error:
        raise UsageError(f"{step.name} cannot be fitted. {error}") from None


def _check_splitter(step: StepInfo, cv: Any) -> None:
    if step.is_registered or not type(cv).__module__.startswith("sklearn."):
        return
    is_the_models_cv = step.kind == "model" and cv is getattr(step.source, "cv", None)
    if takes_groups(cv) and not is_the_models_cv:
        raise UsageError(
            f"The {type(cv).__name__} in {step.name} cannot be told the groups: only the cv of "
            "the last step can. Give it a number of folds."
        )


def _check_meaning(step: StepInfo, name: str, value: Any, classes: Sequence[str]) -> None:
    """A model is fitted on class numbers from 0, and has to give one score for each class."""
    if name == "decision_function_shape" and str(value) == "ovo" and len(classes) > 2:
        raise UsageError(
            f"{step.name} scores pairs of classes, but an AUC needs a score for each class. Give "
            "decision_function_shape='ovr', which predicts the same."
        )
    numbers = [str(number) for number in range(len(classes))]
    if value is None or list(classes) in (numbers, ["False", "True"]):
        return
    names_classes = name == "class_weight" and isinstance(value, dict)
    is_reordered = list(classes) != sorted(classes, key=natural_order)
    if names_classes or (name in ("priors", "class_prior") and is_reordered):
        order = ", ".join(f"{label} as {number}" for number, label in enumerate(classes))
        balanced = ", or use class_weight='balanced'" if name == "class_weight" else ""
        raise UsageError(
            f"The {name} of {step.name} would reach the wrong class, since a model is given "
            f"{order}. Code the target with those numbers{balanced}."
        )
