"""The command line's flags, made from the fields of `Settings`."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, get_args

import typer

from bidsnet.config.options import Function, add_parameters
from bidsnet.config.settings import SETTINGS


def flag(metavar: str, description: str, *names: str) -> Any:
    """Declare a flag that is no setting."""
    return typer.Option(*names, metavar=metavar, help=description, show_default=False)


def flag_name(setting: str) -> str:
    """Spell a setting as on the command line."""
    return f"--{setting.replace('_', '-')}"


def takes_flags(
    names: Iterable[str], helps: Mapping[str, str] | None = None
) -> Callable[[Function], Function]:
    """Give a command these settings as flags, which reach it in its `**options`.

    One that is not given arrives as None. `helps` replace some of their usual descriptions.
    """
    parameters = [_parameter(name, (helps or {}).get(name)) for name in names]
    return lambda command: add_parameters(command, parameters)


def _parameter(name: str, description: str | None) -> inspect.Parameter:
    setting = SETTINGS[name]
    option = setting.metadata["option"]
    types = get_args(setting.type) or [setting.type]
    kind: Any = next((simple for simple in (bool, int, float, Path) if simple in types), str)
    if isinstance(setting.default, tuple):
        kind = list[str]
    declaration = flag(option.metavar, description or option.help, flag_name(name), *option.aliases)
    annotation = Annotated[kind | None, declaration]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )
