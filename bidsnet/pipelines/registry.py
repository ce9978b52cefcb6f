"""The steps that plugins have registered, and finding one by its name."""

import logging
from collections.abc import Callable, Sequence
from functools import cache
from importlib.metadata import entry_points
from typing import Any, NamedTuple

import pluggy

from bidsnet import __version__
from bidsnet.contracts import hooks
from bidsnet.errors import UsageError
from bidsnet.pipelines import builtin
from bidsnet.pipelines.step_info import StepInfo
from bidsnet.util.keys import digest_object, reuse_key
from bidsnet.util.text import suggest

logger = logging.getLogger(__name__)

HOOKS = {
    "builder": "bidsnet_builders",
    "features": "bidsnet_features",
    "harmonizer": "bidsnet_harmonizers",
    "transform": "bidsnet_transforms",
    "model": "bidsnet_models",
    "explainer": "bidsnet_explainers",
    "reader": "bidsnet_readers",
}


class _Package(NamedTuple):
    name: str
    version: str
    key_of: Callable[[Any], str] | None = None
    """What tells its steps' code apart, if it is not installed."""


_BUILT_IN = _Package("bidsnet", __version__)


class Registry:
    """The built-in plugin, those of the `bidsnet` entry-point group, and any added since.

    A plugin or a step that fails to load is named in a warning, and stops only what needs it.
    """

    def __init__(self) -> None:
        self._manager = pluggy.PluginManager("bidsnet")
        self._manager.add_hookspecs(hooks)
        self._packages: dict[str | None, _Package] = {}
        self._listed: dict[str, list[StepInfo]] = {}
        self._failures: dict[str, str] = {}
        self.register(builtin, _BUILT_IN)
        for entry in entry_points(group="bidsnet"):
            name, version = (
                (entry.dist.name, entry.dist.version) if entry.dist else (entry.name, "")
            )
            try:
                self.register(entry.load(), _Package(name, version))
            except Exception as error:
                self._note_failure(f"The plugin {name}", error)

    def register(self, plugin: object, package: _Package) -> None:
        """Add a plugin. Its steps replace any of the same names from the same package."""
        if self._manager.is_registered(plugin):
            self._manager.unregister(plugin)
        self._packages[self._manager.register(plugin, f"plugin-{len(self._packages)}")] = package
        self._listed.clear()

    def listed(self, kinds: Sequence[str] = tuple(HOOKS)) -> list[StepInfo]:
        """The steps of some kinds, without importing any."""
        for kind in kinds:
            if kind not in self._listed:
                self._listed[kind] = self._ask_plugins(kind)
        return [step for kind in kinds for step in self._listed[kind]]

    def steps(self, kind: str) -> list[StepInfo]:
        """The steps of one kind that can be imported."""
        return [step for step in self.listed([kind]) if self._loads(step)]

    def find(self, name: str, kinds: Sequence[str] = tuple(HOOKS)[:-1]) -> StepInfo:
        """The one step of this name. Readers are not looked for unless `kinds` asks for them."""
        steps = self.listed(kinds)
        matches = [step for step in steps if step.name == name]
        if len(matches) > 1:
            packages = " and ".join(step.package for step in matches)
            raise UsageError(f"{packages} both have a step named {name!r}. Uninstall one.")
        if not matches:
            what = f"{kinds[0]} step" if len(kinds) == 1 else "step"
            hint = suggest(name, (step.name for step in steps))
            raise UsageError(
                " ".join([f"No {what} is named {name!r}.", hint, *self._failures.values()])
            )
        if not self._loads(matches[0]):
            failure = self._failures[f"The step {name}"]
            raise UsageError(f"{failure} Upgrade {matches[0].package}, or use another step.")
        return matches[0]

    def find_class(self, cls: type) -> StepInfo | None:
        """The step that this very class is registered as, if any."""
        candidates = (step for step in self.listed() if step.module == cls.__module__)
        return next((step for step in candidates if self._loads(step) and step.cls is cls), None)

    def code_identity(self, cls: type) -> list[Any]:
        """What changes when the code of a class does, if it comes with a plugin's steps."""
        top = cls.__module__.partition(".")[0]
        neighbours = (step for step in self.listed() if step.module.partition(".")[0] == top)
        return [digest_object(cls), sorted({step.code_identity for step in neighbours})]

    def _ask_plugins(self, kind: str) -> list[StepInfo]:
        steps = {}
        for hook in getattr(self._manager.hook, HOOKS[kind]).get_hookimpls():
            package = self._packages[hook.plugin_name]
            try:
                sources = hook.function() or {}
            except Exception as error:
                self._note_failure(f"The plugin {package.name}", error)
                continue
            for name, source in sources.items():
                code_key = package.key_of(source) if package.key_of else ""
                step = StepInfo(name, kind, source, package.name, package.version, code_key)
                steps[package.name, name] = step
        return list(steps.values())

    def _loads(self, step: StepInfo) -> bool:
        try:
            return bool(step.cls)
        except Exception as error:
            self._note_failure(f"The step {step.name}", error)
            return False

    def _note_failure(self, what: str, error: Exception) -> None:
        if what not in self._failures:
            self._failures[what] = f"{what} failed to load: {error!r}."
            logger.warning(self._failures[what])


@cache
def registry() -> Registry:
    """This process's registry."""
    return Registry()


def built_in_step(kind: str, name: str) -> StepInfo:
    """One of bidsnet's steps, even if a plugin has another of that name. Baselines need these."""
    source = getattr(builtin, HOOKS[kind])()[name]
    return StepInfo(name, kind, source, _BUILT_IN.name, _BUILT_IN.version)


def register_plugin(plugin: object, version: str | None = None) -> None:
    """Add a plugin to this process without installing it, as in a notebook.

    Registering it again replaces its steps.

    Parameters
    ----------
    plugin : module or object
        It has hooks such as ``bidsnet_models``, each marked with `hookimpl`.
    version : str, optional
        Without it, results of your own classes are reused only until you register them again.
        With it they are kept, so change it when you edit a module. Classes that are defined in a
        notebook or a script are also told apart by their code.

    Examples
    --------
    >>> import bidsnet
    >>> from sklearn.naive_bayes import GaussianNB
    >>> class MySteps:
    ...     @bidsnet.hookimpl
    ...     def bidsnet_models(self):
    ...         return {"bayes": GaussianNB}
    >>> bidsnet.register_plugin(MySteps())
    >>> bidsnet.make_step("bayes")
    GaussianNB()
    """
    name = getattr(plugin, "__name__", type(plugin).__name__)
    package = _Package(name, version, digest_object) if version else _Package(name, "0", reuse_key)
    registry().register(plugin, package)
