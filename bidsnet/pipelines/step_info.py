"""One registered step: its tags, checking its parameters, and making it."""

import copy
import inspect
import pkgutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from bidsnet.contracts.tags import StepTags
from bidsnet.errors import UsageError
from bidsnet.util import compat
from bidsnet.util.keys import Opaque, is_plain, reuse_key
from bidsnet.util.parameters import check_value, parameter_defaults, parameter_meanings
from bidsnet.util.text import suggest

SET_BY_THE_RUN = ("random_state", "target_type", "device")
"""A step that has a parameter of one of these names gets its value from the run."""


@dataclass(frozen=True)
class StepInfo:
    """What bidsnet knows of a step, before one is made.

    Attributes
    ----------
    name : str
        Its name in a pipeline or an option.
    kind : str
        "reader", "builder", "features", "harmonizer", "transform", "model" or "explainer".
    source : type, str or estimator
        Its class, or "module:Class", or an estimator to make copies of.
    package, package_version : str
        Where it comes from.
    code_key : str
        A key of `source`, where no package's version vouches for its code.

    Examples
    --------
    >>> import bidsnet
    >>> ridge = bidsnet.parse_pipeline("auto").model
    >>> ridge.name, ridge.tags.searches, ridge.defaults["alpha"]
    ('ridge', ('alpha',), 'relative')
    """

    name: str
    kind: str
    source: Any = field(compare=False)
    package: str
    package_version: str
    code_key: str = ""

    @cached_property
    def cls(self) -> Any:
        """Its class, which is imported now if it was registered by name."""
        if isinstance(self.source, str):
            return pkgutil.resolve_name(self.source)
        return self.source if isinstance(self.source, type) else type(self.source)

    @property
    def is_registered(self) -> bool:
        """False for an estimator that the user gave as it is."""
        return isinstance(self.source, type | str)

    @property
    def module(self) -> str:
        """The name of the module that defines it. Nothing is imported to find that out."""
        is_by_name = isinstance(self.source, str)
        return self.source.partition(":")[0] if is_by_name else self.cls.__module__

    @property
    def tags(self) -> StepTags:
        """What it declares."""
        return StepTags.of(self.cls)

    def declares(self, attribute: str, default: Any = False) -> Any:
        """Return one of its class's attributes, such as a builder's ``gives``."""
        return getattr(self.cls, attribute, default)

    def implements(self, protocol: type) -> bool:
        """Whether it has the methods of a protocol, such as `Relabelling`."""
        return issubclass(self.cls, protocol)

    @property
    def summary(self) -> str:
        """The first line of its docstring."""
        return (inspect.getdoc(self.cls) or "").partition("\n")[0]

    @property
    def defaults(self) -> dict[str, Any]:
        """Its parameters, other than those that the run sets, with their default values."""
        return {name: value for name, value in self._settable.items() if name not in SET_BY_THE_RUN}

    @property
    def meanings(self) -> dict[str, str]:
        """What each parameter means, from the numpydoc docstrings of its class and its bases."""
        found: dict[str, str] = {}
        for cls in reversed(self.cls.__mro__):
            found |= parameter_meanings(cls)
        return {name: found[name] for name in self.defaults if name in found}

    @property
    def is_seeded(self) -> bool:
        """Whether it has a ``random_state``."""
        return "random_state" in self._settable

    @property
    def uses_labels(self) -> bool:
        """Whether it is a transform that may learn from the labels."""
        return self.kind == "transform" and self.tags.uses_labels

    @property
    def is_linear(self) -> bool:
        """Whether it is a model whose decisions are ``X @ coef_.T`` plus a constant."""
        if self.tags.linear is None:
            return compat.is_linear_in_scikit_learn(self.cls)
        return self.tags.linear

    def takes_target(self, is_continuous: bool) -> bool:
        """Whether it works with a continuous target or, given False, with classes."""
        from sklearn.base import ClassifierMixin, RegressorMixin, is_classifier, is_regressor

        if self.kind not in ("transform", "model"):
            return True
        if self.tags.regression is not None:
            return self.tags.regression or not is_continuous
        if not self.is_registered:
            return not (is_classifier if is_continuous else is_regressor)(self.source)
        return not issubclass(self.cls, ClassifierMixin if is_continuous else RegressorMixin)

    def check_parameters(self, parameters: Mapping[str, Any]) -> dict[str, Any]:
        """Validate parameters, and return them. There, a list always holds values to try."""
        return {name: self._check_parameter(name, value) for name, value in parameters.items()}

    def make(self, parameters: Mapping[str, Any], seed: int, **run: Any) -> Any:
        """Make the step. It gets those of `seed` and `run` that it has a parameter for."""
        if not self.is_registered:
            return _seeded_copy(self.source, seed)
        if run.get("device") == "auto":  # few libraries know that word, so the default stays
            del run["device"]
        offered = {"random_state": seed, **run}
        taken = {name: value for name, value in offered.items() if name in self._settable}
        return self.cls(**(taken | unwrap(parameters)))

    @property
    def code_identity(self) -> tuple[Any, ...]:
        """What changes when its code does."""
        return self.package, self.package_version, self.code_key

    def identity(self, parameters: Mapping[str, Any]) -> list[Any]:
        """All that decides its results under these parameters, for cache keys."""
        # Any other default is fixed by the code.
        defaults = {name: value for name, value in self.defaults.items() if is_plain(value)}
        return [self.name, self.code_identity, self.tags.version, defaults | dict(parameters)]

    def recorded_parameters(self, parameters: Mapping[str, Any]) -> dict[str, Any]:
        """`parameters`, and those defaults that a file has to hold so that the run repeats."""
        defaults = {name: x for name, x in self.defaults.items() if is_plain(x) and x != ()}
        if self.tags.searches:
            defaults.pop("scoring", None)  # it follows `tune_by` unless it is set
        return defaults | dict(parameters)

    @property
    def _settable(self) -> dict[str, Any]:
        return parameter_defaults(self.cls) if self.is_registered else {}

    def _check_parameter(self, name: str, value: Any) -> Any:
        defaults = self.defaults
        if name not in defaults:
            raise UsageError(f"{self.name} has no parameter {name!r}. {suggest(name, defaults)}")
        if hasattr(value, "tolist"):
            value = value.tolist()
        if not isinstance(value, list | tuple | range):
            return self._check_value(name, value)
        if not value:
            raise UsageError(f"{self.name}.{name} is an empty list. Give at least one value.")
        is_one_tuple = isinstance(defaults[name], tuple) and not isinstance(value[0], list | tuple)
        if is_one_tuple or name in self.tags.searches:
            return self._check_value(name, tuple(value))
        values = [self._check_value(name, tuple(x) if isinstance(x, list) else x) for x in value]
        return values if len(values) > 1 else values[0]

    def _check_value(self, name: str, value: Any) -> Any:
        value = check_value(self.cls, name, value, self.name)
        try:
            compat.check_scikit_learn_parameter(self.cls, name, value)
        except ValueError as error:
            cause = str(error).rstrip(".")
            raise UsageError(f"{self.name}.{name} cannot be {value!r}. {cause}.") from None
        if value is None or is_plain(value):
            return value
        with suppress(TypeError):  # a copy, where it can have one, outlasts the caller's changes
            value = copy.deepcopy(value)
        return Opaque(value, reuse_key(value))


def unwrap(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Return checked parameters as their step takes them, without the digests of opaque ones."""
    return {name: x.value if isinstance(x, Opaque) else x for name, x in parameters.items()}


def _seeded_copy(estimator: Any, seed: int) -> Any:
    """An unfitted copy, in which every `random_state` that the user left open is the seed."""
    from sklearn.base import clone

    unfitted = clone(estimator)
    unseeded = [
        name
        for name, value in unfitted.get_params().items()
        if name.rpartition("__")[2] == "random_state" and value is None
    ]
    return unfitted.set_params(**dict.fromkeys(unseeded, seed))
