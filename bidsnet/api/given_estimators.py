"""From a user's scikit-learn estimators to the pipelines that an analysis works with."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import FeatureUnion, Pipeline

from bidsnet.analysis.estimator_checks import settings_within
from bidsnet.api.estimators import FillMissing
from bidsnet.contracts.steps import Builder, Features
from bidsnet.errors import UsageError
from bidsnet.pipelines.grammar import views_for
from bidsnet.pipelines.registry import registry
from bidsnet.pipelines.step_info import StepInfo
from bidsnet.util.keys import reuse_key

_OUR_SCORINGS = (None, "roc_auc", "neg_mean_squared_error")
_SEARCH_AT_THE_END = (
    "Give lists of values for bidsnet's steps, as in parameters={'enet': {'l2': [0.1, 0.4]}}, and "
    "put any other search last: make_pipeline('enet+hcc', GridSearchCV(SVC(), grid))."
)


def describe_pipelines(
    given: Any, holds_weights: Sequence[bool]
) -> tuple[list[Any] | None, dict[str, StepInfo]]:
    """Turn specifications and estimators into the `pipeline` setting and unregistered steps.

    An estimator without a view gets the Pearson edges, or the stored weights of a part with those.
    """
    if given is None:
        return None, {}
    unregistered: dict[str, StepInfo] = {}
    entries: list[Any] = []
    for item in given if isinstance(given, list | tuple) else [given]:
        if isinstance(item, type):
            raise UsageError(f"pipeline has the class {item.__name__}. Give {item.__name__}().")
        if not hasattr(item, "fit"):
            entries.append(item)
            continue
        try:
            estimator = clone(item)  # the caller may change theirs before the results are saved
        except (TypeError, RuntimeError) as error:
            raise UsageError(
                f"{type(item).__name__} cannot be copied for each fold. Subclass BaseEstimator, "
                f"and only store the parameters in __init__. {error}"
            ) from None
        if isinstance(estimator, GridSearchCV) and _holds_a_view(estimator):
            estimator = _with_grid_as_lists(estimator)
        entry = _Translation(unregistered, views_for(holds_weights, "pearson+edges")).entry(
            estimator
        )
        names = [other.get("name") if isinstance(other, dict) else other for other in entries]
        if entry["name"] in names:
            entry["name"] += f" ({len(entries) + 1})"
        entries.append(entry)
    return entries, unregistered


@dataclass
class _Translation:
    """Turns one estimator into a specification and its steps' parameters."""

    unregistered: dict[str, StepInfo]
    default_view: str
    parameters: dict[str, dict[str, Any]] = field(default_factory=dict)

    def entry(self, estimator: Any) -> dict[str, Any]:
        """Return the estimator as a `[[pipeline]]` table would have it."""
        *before, model = _flatten(estimator)
        if not hasattr(model, "predict"):
            raise UsageError(f"{type(model).__name__} cannot predict. End the pipeline in a model.")
        branches = []
        if before and isinstance(before[0], FeatureUnion):
            branches = [_flatten(branch) for _, branch in before[0].transformer_list]
        if branches and all(isinstance(branch[0], Builder) for branch in branches):
            if before[0].transformer_weights:
                raise UsageError(
                    "The views of a FeatureUnion cannot have transformer_weights here."
                )
            views = ",".join("+".join(map(self._name, branch)) for branch in branches)
            names = [f"({views})", *map(self._name, before[1:])]
        else:
            has_view = bool(before) and isinstance(before[0], Builder | Features)
            names = [*([] if has_view else [self.default_view]), *map(self._name, before)]
        spec = "+".join([*names, self._name(model, "model")])
        return {"spec": spec, "name": spec, "parameters": self.parameters}

    def _name(self, estimator: Any, kind: str = "transform") -> str:
        if step := registry().find_class(type(estimator)):
            values = {name: getattr(estimator, name) for name in step.defaults}
            changed = {
                name: x for name, x in values.items() if not _is_same(x, step.defaults[name])
            }
            if self.parameters.setdefault(step.name, changed) == changed:
                return step.name
        if isinstance(estimator, Builder | Features):
            raise UsageError(
                f"{type(estimator).__name__} has to be added with bidsnet.register_plugin, and to "
                "have the same parameters in every view."
            )
        name = type(estimator).__name__
        if _holds_a_view(estimator):
            raise UsageError(
                f"{name} holds a builder or features, which have to start the pipeline. Put only "
                f"the later steps into it: make_pipeline('enet+hcc', {name}(...)). To tune a "
                "builder, use GridSearchCV."
            )
        if type(estimator).__module__.startswith("nilearn.connectome"):
            raise UsageError(
                f"{name} takes series, but evaluate gives an estimator the Pearson edges. Start "
                "with bidsnet's steps instead: make_pipeline('covariance+tangent', SVC())."
            )
        if earlier := sum(step.cls.__name__ == name for step in self.unregistered.values()):
            name += f"-{earlier + 1}"
        module = type(estimator).__module__.partition(".")[0]
        package = "scikit-learn" if module == "sklearn" else module
        version = str(getattr(sys.modules.get(module), "__version__", ""))
        self.unregistered[name] = StepInfo(
            name, kind, estimator, package, version, reuse_key(estimator)
        )
        return name


def _holds_a_view(estimator: Any) -> bool:
    return any(isinstance(value, Builder | Features) for _, value in settings_within(estimator))


def _with_grid_as_lists(search: GridSearchCV) -> Any:
    """Return a search's pipeline, with the grid as the lists of values that an analysis tunes."""
    pipeline, grid = search.estimator, search.param_grid
    if isinstance(grid, list) and len(grid) == 1:
        grid = grid[0]
    if not isinstance(grid, dict):
        raise UsageError(f"evaluate can tune a builder over only one grid. {_SEARCH_AT_THE_END}")
    if search.scoring not in _OUR_SCORINGS:
        raise UsageError(
            f"evaluate cannot tune a builder by scoring={search.scoring!r}. Leave that out: it "
            "tunes by AUC or squared error, or else by tune_by='accuracy'."
        )
    parts = pipeline.get_params()
    for key, values in grid.items():
        owner, _, parameter = key.rpartition("__")
        step = registry().find_class(type(parts.get(owner)))
        if step is None or parameter not in step.defaults:
            raise UsageError(f"{key} is no parameter of a bidsnet step. {_SEARCH_AT_THE_END}")
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise UsageError(f"The grid has {values!r} for {key}. Give a list of values.")
        values = values.tolist() if hasattr(values, "tolist") else list(values)
        if parameter in step.tags.sequences:  # or [16, 32] would be one network of two layers
            values = [value if isinstance(value, list | tuple) else (value,) for value in values]
        setattr(parts[owner], parameter, values)
    return pipeline


def _flatten(estimator: Any) -> list[Any]:
    """List a scikit-learn pipeline's steps. An analysis fills missing values by itself."""
    if isinstance(estimator, Pipeline):
        return [step for _, inner in estimator.steps for step in _flatten(inner)]
    return [] if estimator is None or isinstance(estimator, str | FillMissing) else [estimator]


def _is_same(value: Any, default: Any) -> bool:
    return value is default or (type(value) is type(default) and value == default)
