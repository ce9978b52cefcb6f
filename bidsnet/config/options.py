"""How an option is declared, and how a function comes to take some of the options.

This module and `settings` import nothing heavy, so that `--help` is quick.
"""

import inspect
import textwrap
from collections.abc import Callable, Iterable
from dataclasses import Field, dataclass, field
from typing import Any, Literal, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])
Scope = Literal["scans", "participant", "cohort", "evaluation", "run"]
"""What an option bears on. Only the group level has a cohort and an evaluation."""


@dataclass(frozen=True)
class Option:
    """All that the command line, the Python API and `analysis.toml` need to know of a setting."""

    scope: Scope
    metavar: str | None
    """What `--help` shows for its value. Empty for a switch, and None if it has no flag."""
    help: str
    aliases: tuple[str, ...]
    is_recorded: bool
    """False where it only decides where or how fast a run happens."""

    @property
    def level(self) -> str | None:
        """The one analysis level that uses it, or None if both do."""
        levels = {"participant": "participant", "cohort": "group", "evaluation": "group"}
        return levels.get(self.scope)


def option(
    default: Any,
    scope: Scope,
    metavar: str | None,
    help: str,
    *aliases: str,
    is_recorded: bool = True,
    **limits: Any,
) -> Any:
    """Declare a field of `Settings`. `limits` are pydantic's, such as `ge=1`."""
    metadata = {"option": Option(scope, metavar, help, aliases, is_recorded), **limits}
    if isinstance(default, dict):
        return field(default_factory=dict, metadata=metadata)
    return field(default=default, metadata=metadata)


def add_parameters(function: Function, added: Iterable[inspect.Parameter]) -> Function:
    """Show keyword parameters in a function's signature, in place of its `**options`."""
    signature = inspect.signature(function)
    named = {n: p for n, p in signature.parameters.items() if p.kind is not p.VAR_KEYWORD}
    parameters = [*named.values(), *(p for p in added if p.name not in named)]
    function.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    function.__annotations__ |= {p.name: p.annotation for p in parameters if p.name not in named}
    return function


def takes_options(settings: Iterable[Field[Any]]) -> Callable[[Function], Function]:
    """Give a function of the Python API these settings, in its signature and its docstring.

    They take the place of the docstring's line `**options`.
    """

    def decorate(function: Function) -> Function:
        named = inspect.signature(function).parameters
        added = [setting for setting in settings if setting.name not in named]
        entries = [
            f"{setting.name} : optional\n"
            + textwrap.indent(setting.metadata["option"].help, "    ")
            for setting in added
        ]
        function.__doc__ = (inspect.getdoc(function) or "").replace("**options", "\n".join(entries))
        keyword = inspect.Parameter.KEYWORD_ONLY
        return add_parameters(
            function,
            [inspect.Parameter(s.name, keyword, default=None, annotation=Any) for s in added],
        )

    return decorate
