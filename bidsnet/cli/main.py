"""The entry point: picks the command, and turns errors into messages and exit codes."""

import os
import sys
from collections.abc import Sequence
from typing import Any

import typer

from bidsnet.cli import levels, tools
from bidsnet.cli.arguments import normalise
from bidsnet.errors import BidsnetError, ExitCode

_THREAD_LIMITS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


def main() -> None:
    # --n-cpus counts processes, so a library must not start a thread for each core as well.
    os.environ.update(dict.fromkeys(_THREAD_LIMITS, "1"))
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    sys.exit(int(run(sys.argv[1:])))


def run(arguments: Sequence[str]) -> int:
    try:
        return _dispatch(list(arguments)) or ExitCode.OK
    except BidsnetError as error:
        return _fail(str(error), error.exit_code)
    except typer.TyperException as error:
        return _fail(f"{error.format_message()} See bidsnet --help.", ExitCode.USAGE)
    except (KeyboardInterrupt, typer.Abort):
        return _fail("Interrupted. Run the same command to carry on.", ExitCode.INTERRUPTED)
    except OSError as error:
        remedy = "Mend that, and run the same command to carry on."
        return _fail(
            f"{error.filename or 'A file'}: {error.strerror or error}. {remedy}", ExitCode.IO
        )


def _dispatch(arguments: list[str]) -> Any:
    command: Any = typer.main.get_command(tools.app)
    if arguments and arguments[0] in command.commands:
        arguments = [text.replace("_", "-") if text[:2] == "--" else text for text in arguments]
    else:
        command = typer.main.get_command(levels.app)
        options = [p for p in command.params if p.param_type_name == "option"]
        lists = {name for option in options if option.multiple for name in option.opts}
        switches = {name for option in options if option.is_flag for name in option.opts}
        arguments = normalise(arguments or ["--help"], lists, switches | {"-h", "--help"})
    from bidsnet.cli.console import showing_log

    with showing_log():
        return command.main(arguments, "bidsnet", standalone_mode=False)


def _fail(message: str, code: ExitCode) -> ExitCode:
    print(f"Error: {message}", file=sys.stderr)
    return code
