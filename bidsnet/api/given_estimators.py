"""From a user's scikit-learn estimators to the pipelines that an analysis works with."""

import sys
from dataclasses import dataclass, field
from typing import Any

from sklearn.pipeline import FeatureUnion, Pipeline

from bidsnet.api.estimators import FillMissing
from bidsnet.contracts.steps import Builder, Features
from bidsnet.errors import UsageError
from bidsnet.pipelines.registry import registry
from bidsnet.pipelines.step_info import StepInfo
from bidsnet.util.keys import digest_object

_DEFAULT_VIEW = ["pearson", "edges"]


def describe_pipelines(given: Any) -> tuple[list[Any] | None, dict[str, StepInfo]]:
    """Turn specifications and estimators into the `pipeline` setting and unregistered steps."""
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
        entry = _Translation(unregistered).entry(item)
        names = [other.get("name") if isinstance(other, dict) else other for other in entries]
        if entry["name"] in names:
            entry["name"] += f" ({len(entries) + 1})"
        entries.append(entry)
    return entries, unregistered


@dataclass
class _Translation:
    """Turns one estimator into a specification and its steps' parameters."""

    unregistered: dict[str, StepInfo]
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
            names = [*([] if has_view else _DEFAULT_VIEW), *map(self._name, before)]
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
        if name in self.unregistered:
            name += f"-{len(self.unregistered) + 1}"
        module = type(estimator).__module__.partition(".")[0]
        package = "scikit-learn" if module == "sklearn" else module
        version = str(getattr(sys.modules.get(module), "__version__", ""))
        self.unregistered[name] = StepInfo(
            name, kind, estimator, package, version, digest_object(estimator)
        )
        return name


def _flatten(estimator: Any) -> list[Any]:
    """List a scikit-learn pipeline's steps. An analysis fills missing values by itself."""
    if isinstance(estimator, Pipeline):
        return [step for _, inner in estimator.steps for step in _flatten(inner)]
    return [] if estimator is None or isinstance(estimator, str | FillMissing) else [estimator]


def _is_same(value: Any, default: Any) -> bool:
    return value is default or (type(value) is type(default) and value == default)
