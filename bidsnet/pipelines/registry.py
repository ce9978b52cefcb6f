"""The steps that are installed: finding them by name, checking their parameters, making them."""

import inspect
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from typing import Any, get_type_hints

import pluggy
from pydantic import TypeAdapter, ValidationError

from bidsnet import __version__
from bidsnet.errors import UsageError
from bidsnet.pipelines import builtin, hooks
from bidsnet.util import compat
from bidsnet.util.text import suggest

logger = logging.getLogger(__name__)

HOOKS = {
    "builder": "bidsnet_builders",
    "features": "bidsnet_features",
    "transform": "bidsnet_transforms",
    "model": "bidsnet_models",
    "explainer": "bidsnet_explainers",
}
SET_BY_THE_RUN = ("random_state", "target_type", "device")


@dataclass(frozen=True)
class StepInfo:
    """A registered step."""

    name: str
    kind: str
    cls: Any
    package: str
    package_version: str

    @property
    def defaults(self) -> dict[str, Any]:
        """Its parameters, other than those that the run sets, with their default values."""
        found = _signature_defaults(self.cls)
        return {name: value for name, value in found.items() if name not in SET_BY_THE_RUN}

    @property
    def is_seeded(self) -> bool:
        return "random_state" in _signature_defaults(self.cls)

    def declares(self, attribute: str, default: Any = False) -> Any:
        return getattr(self.cls, attribute, default)

    def checked(self, parameters: Mapping[str, Any]) -> dict[str, Any]:
        """Validate parameters. In the result, a list is always a set of values to try."""
        return {name: self._checked(name, value) for name, value in parameters.items()}

    def make(self, parameters: Mapping[str, Any], seed: int, **run: Any) -> Any:
        """The step gets those of the seed and `run` that it has a parameter for."""
        taken = _signature_defaults(self.cls)
        offered = {name: v for name, v in {"random_state": seed, **run}.items() if name in taken}
        return self.cls(**(offered | dict(parameters)))

    @property
    def is_linear(self) -> bool:
        return self.declares("linear", compat.is_linear_in_scikit_learn(self.cls))

    def takes_target(self, is_continuous: bool) -> bool:
        """A bare scikit-learn estimator goes by what it inherits from."""
        from sklearn.base import ClassifierMixin, RegressorMixin

        if self.kind not in ("transform", "model"):
            return True
        if hasattr(self.cls, "regression"):
            return self.cls.regression or not is_continuous
        return not issubclass(self.cls, ClassifierMixin if is_continuous else RegressorMixin)

    def identity(self, parameters: Mapping[str, Any]) -> list[Any]:
        """All that decides this step's results, for cache keys."""
        version = self.package, self.package_version, self.declares("version", 1)
        return [self.name, version, {**self.defaults, **parameters}]

    def _checked(self, name: str, value: Any) -> Any:
        defaults = self.defaults
        if name not in defaults:
            raise UsageError(f"{self.name} has no parameter {name!r}. {suggest(name, defaults)}")
        if hasattr(value, "tolist"):
            value = value.tolist()
        if not isinstance(value, list | tuple | range):
            return self._checked_value(name, value)
        if not value:
            raise UsageError(f"{self.name}.{name} is an empty list. Give at least one value.")
        if name in self.declares("searches", ()):
            return self._checked_value(name, tuple(value))
        is_nested = isinstance(value[0], list | tuple)
        if isinstance(defaults[name], tuple) and not is_nested:
            return self._checked_value(name, tuple(value))
        values = [self._checked_value(name, tuple(v) if isinstance(v, list) else v) for v in value]
        return values if len(values) > 1 else values[0]

    def _checked_value(self, name: str, value: Any) -> Any:
        try:
            if adapter := _type_adapter(self.cls, name):
                return adapter.validate_python(value)
            compat.check_scikit_learn_parameter(self.cls, name, value)
            return value
        except ValidationError as error:
            cause = error.errors()[0]["msg"]
        except ValueError as error:
            cause = str(error)
        raise UsageError(f"{self.name}.{name} cannot be {value!r}. {cause.rstrip('.')}.")


@cache
def _signature_defaults(cls: type) -> dict[str, Any]:
    parameters = inspect.signature(cls).parameters.values()
    return {p.name: p.default for p in parameters if p.default is not p.empty}


@cache
def _type_adapter(cls: Any, parameter: str) -> TypeAdapter[Any] | None:
    try:
        return TypeAdapter(get_type_hints(cls.__init__, include_extras=True)[parameter])
    except (KeyError, NameError, TypeError):  # not annotated, or not with a type to check
        return None


class Registry:
    """The built-in plugin, and those of the `bidsnet` entry-point group."""

    def __init__(self) -> None:
        self._manager = pluggy.PluginManager("bidsnet")
        self._manager.add_hookspecs(hooks)
        self._packages: dict[str | None, tuple[str, str]] = {}
        self._steps: dict[str, list[StepInfo]] = {}
        self._broken: dict[str, str] = {}
        self.register(builtin, "bidsnet", __version__)
        for entry in entry_points(group="bidsnet"):
            package = (entry.dist.name, entry.dist.version) if entry.dist else (entry.name, "")
            try:
                self.register(entry.load(), *package)
            except Exception as error:  # a broken plugin stops only what needs it
                self._note_broken(package[0], error)

    def register(self, plugin: object, package: str, version: str) -> None:
        self._packages[self._manager.register(plugin)] = package, version
        self._steps.clear()

    def steps(self, kind: str) -> list[StepInfo]:
        if kind not in self._steps:
            self._steps[kind] = []
            for hook in getattr(self._manager.hook, HOOKS[kind]).get_hookimpls():
                package = self._packages[hook.plugin_name]
                try:
                    found = hook.function() or {}
                except Exception as error:
                    self._note_broken(package[0], error)
                    continue
                self._steps[kind] += [StepInfo(n, kind, c, *package) for n, c in found.items()]
        return self._steps[kind]

    def find(self, name: str, kinds: Sequence[str] = tuple(HOOKS)) -> StepInfo:
        steps: list[StepInfo] = []
        matches: list[StepInfo] = []
        for kind in kinds:
            if kind == "explainer" and matches:  # spare the import of their plotting libraries
                break
            steps += self.steps(kind)
            matches = [step for step in steps if step.name == name]
        if len(matches) > 1:
            packages = " and ".join(step.package for step in matches)
            raise UsageError(f"{packages} both have a step named {name!r}. Uninstall one.")
        if not matches:
            what = f"{kinds[0]} step" if len(kinds) == 1 else "step"
            hint = suggest(name, (step.name for step in steps))
            raise UsageError(
                " ".join([f"No {what} is named {name!r}.", hint, *self._broken.values()])
            )
        return matches[0]

    def _note_broken(self, package: str, error: Exception) -> None:
        self._broken[package] = f"The plugin {package} failed to load: {error!r}."
        logger.warning(self._broken[package])


@cache
def registry() -> Registry:
    return Registry()


def register_plugin(plugin: object, version: str = "0") -> None:
    """Add a module or object with hooks to this process, without installing it.

    Change `version` when its code changes, or results cached under the old code are reused.
    """
    registry().register(plugin, getattr(plugin, "__name__", type(plugin).__name__), version)
