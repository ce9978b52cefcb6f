"""A step's parameters: their defaults, their meanings, and the values that they may have."""

import inspect
import re
from functools import cache
from typing import Any, get_type_hints

from pydantic import TypeAdapter, ValidationError

from bidsnet.errors import UsageError

_PARAMETERS = re.compile(r"^Parameters\n-+\n((?:.+\n)+)", re.MULTILINE)
_ENTRY = re.compile(r"^(\w+(?:, \w+)*) : .*\n((?: +.+\n)+)", re.MULTILINE)


def check_parameters(step: Any) -> None:
    """Refuse a value that a step's annotations rule out. Call it in ``fit``.

    scikit-learn's ``set_params`` checks nothing, so a misspelt word in a grid would otherwise pass
    for another choice.
    """
    cls: type = type(step)
    for name in parameter_defaults(cls):
        if name != "random_state":
            check_value(cls, name, getattr(step, name, None), cls.__name__)


def check_value(cls: type, name: str, value: Any, step_name: str) -> Any:
    """Return a parameter's value as its annotation converts it. Without one it is left as it is."""
    adapter = _type_adapter(cls, name)
    try:
        return value if adapter is None else adapter.validate_python(value)
    except ValidationError as error:
        cause = error.errors()[0]["msg"].rstrip(".")
        raise UsageError(f"{step_name}.{name} cannot be {value!r}. {cause}.") from None


@cache
def parameter_defaults(cls: type) -> dict[str, Any]:
    """The parameters of a class that have defaults, with those."""
    parameters = inspect.signature(cls).parameters.values()
    return {p.name: p.default for p in parameters if p.default is not p.empty}


def parameter_meanings(cls: type) -> dict[str, str]:
    """Read the "Parameters" section of a class's numpydoc docstring."""
    section = _PARAMETERS.search(inspect.cleandoc(cls.__doc__ or "") + "\n")
    return {
        name: " ".join(meaning.split())
        for names, meaning in _ENTRY.findall(section[1] if section else "")
        for name in names.split(", ")
    }


@cache
def _type_adapter(cls: Any, name: str) -> TypeAdapter[Any] | None:
    try:
        return TypeAdapter(get_type_hints(cls.__init__, include_extras=True)[name])
    except (KeyError, NameError, TypeError):  # not annotated, or not with a type to check
        return None
