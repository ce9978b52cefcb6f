"""The entry point: picks the command, and turns errors into messages and exit codes."""

import os
import sys
from collections.abc import Sequence
from typing import Any

import typer

from bidsnet.cli import levels, tools
from bidsnet.cli.arguments import normalise
from bidsnet.cli.streams import make_unbreakable
from bidsnet.errors import BidsnetError, ExitCode
from bidsnet.util.command_process import IS_THE_COMMAND
from bidsnet.util.garbage import collect_seldom

_HELP = ["-h", "--help"]
_THREAD_LIMITS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


def main() -> None:
    """Run the `bidsnet` command, and exit with its code."""
    # --n-cpus counts processes, so a library must not start a thread for each core as well.
    os.environ.update(dict.fromkeys(_THREAD_LIMITS, "1"))
    sys.stdout, sys.stderr = make_unbreakable(sys.stdout, 1), make_unbreakable(sys.stderr, 2)
    collect_seldom()
    IS_THE_COMMAND.set(True)
    sys.exit(int(run(sys.argv[1:])))


def run(arguments: Sequence[str]) -> int:
    """Run one command in this process, and return its exit code."""
    try:
        code = _dispatch(list(arguments)) or ExitCode.OK
        if code == ExitCode.INTERRUPTED:  # typer has caught it
            raise KeyboardInterrupt
        return code
    except BidsnetError as error:
        return _fail(str(error), error.exit_code)
    except typer.TyperException as error:
        return _fail(f"{error.format_message()} See bidsnet --help.", ExitCode.USAGE)
    except (KeyboardInterrupt, typer.Abort):
        return _fail("Interrupted. Run the same command to carry on.", ExitCode.INTERRUPTED)
    except OSError as error:
        problem = f"{error.filename or 'A file'}: {error.strerror or error}"
        return _fail(f"{problem}. Mend that, and run the same command to carry on.", ExitCode.IO)


def _dispatch(arguments: list[str]) -> Any:
    commands: Any = typer.main.get_command(tools.app)
    name = "bidsnet"
    command: Any = commands.commands.get(arguments[0]) if arguments else None
    if command:
        name += f" {arguments.pop(0)}"
    else:
        command, arguments = typer.main.get_command(levels.app), arguments or ["--help"]
    options = [p for p in command.params if p.param_type_name == "option"]
    lists = {flag for option in options if option.multiple for flag in option.opts}
    switches = {flag for o in options if o.is_flag for flag in (*o.opts, *o.secondary_opts)}
    required = sum(p.required for p in command.params if p.param_type_name == "argument")
    arguments = normalise(arguments, lists, switches | set(_HELP), required)
    from bidsnet.cli.console import showing_log

    with showing_log():
        return command.main(arguments, name, standalone_mode=False, help_option_names=_HELP)


def _fail(message: str, code: ExitCode) -> ExitCode:
    print(f"Error: {message}", file=sys.stderr)
    return code
