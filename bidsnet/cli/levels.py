"""`bidsnet BIDS_DIR OUT participant|group`."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from bidsnet import __version__
from bidsnet.cli.arguments import LEVELS
from bidsnet.cli.descriptor import show_descriptor
from bidsnet.cli.flags import flag, flag_name, takes_flags
from bidsnet.config.settings import SETTINGS, Settings
from bidsnet.errors import DataError, ExitCode, UnknownLevelError
from bidsnet.util.text import listing, suggest

logger = logging.getLogger(__name__)
app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)

_OPTIONS = {name: setting.metadata["option"] for name, setting in SETTINGS.items()}
_FLAGS = [name for name, option in _OPTIONS.items() if option.metavar is not None]
_HELPS = {
    name: f"({option.level}) {option.help}" for name, option in _OPTIONS.items() if option.level
}
_OTHER_COMMANDS = """\b
Other commands:
  bidsnet demo DIR                    Simulate a cohort, run both levels, name the report.
  bidsnet import PATTERN BIDS_DIR     Make a dataset of loose series or matrices.
  bidsnet predict MODEL BIDS_DIR OUT  Apply a saved model to another dataset.
  bidsnet atlas                       List atlases, or fetch them for offline use.
  bidsnet plugins                     List every step, its kind, parameters and package."""


def _show_version(is_asked: bool) -> None:
    if is_asked:
        print(f"bidsnet {__version__}")
        raise typer.Exit


@app.command(epilog=_OTHER_COMMANDS, context_settings={"help_option_names": ["-h", "--help"]})
@takes_flags(_FLAGS, _HELPS)
def run(
    bids_dir: Annotated[Path, typer.Argument(help="A dataset with derivatives/, or a derivative.")],
    output_dir: Annotated[Path, typer.Argument(help="Where results go.")],
    level: Annotated[str, typer.Argument(help="participant or group.")],
    config: Annotated[
        str | None, flag("NAME_OR_TOML", "Settings, hyper-network or population-gcn.")
    ] = None,
    bids_exec_spec: Annotated[
        bool,
        typer.Option(
            "--bids-exec-spec",
            callback=show_descriptor,
            is_eager=True,
            help="Print the Boutiques descriptor.",
        ),
    ] = False,
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
    **options: Any,
) -> ExitCode:
    """Take preprocessed fMRI to a validated prediction.

    The participant level writes each scan's region series and networks. The group level
    cross-validates pipelines, and first extracts the series of images that have none yet.
    """
    if level not in LEVELS:
        raise UnknownLevelError(f"{level!r} is not an analysis level. {suggest(level, LEVELS)}")
    given = [name for name, value in options.items() if value is not None]
    if unused := [flag_name(name) for name in given if _OPTIONS[name].level not in (None, level)]:
        logger.warning("The %s level does not use %s.", level, listing(unused))
    return run_level(level, bids_dir, output_dir, options, config)


def run_level(
    level: str, bids_dir: Path, output_dir: Path, options: dict[str, Any], config: str | None = None
) -> ExitCode:
    """Run one analysis level, and show what came of it."""
    from bidsnet.cli import console
    from bidsnet.config.loading import load_settings

    settings = load_settings(options, config)
    run_it = _run_participant if level == "participant" else _run_group
    code = run_it(bids_dir, output_dir, settings)
    if settings.dry_run:
        console.say("The checks passed. Nothing was written, since this is a dry run.")
    return code


def _run_participant(bids_dir: Path, output_dir: Path, settings: Settings) -> ExitCode:
    from bidsnet.cli import console
    from bidsnet.workflows.participant import run_participant

    with console.keeping_log(None if settings.dry_run else output_dir, "participant"):
        statuses = run_participant(bids_dir, output_dir, settings, console.progress)
        if statuses:
            console.show_scans(statuses)
            console.say(f"Results: {output_dir}")
            if not any(status.is_usable for status in statuses):
                raise DataError("No scan could be used; the reasons are above.")
    return exit_code(statuses)


def _run_group(bids_dir: Path, output_dir: Path, settings: Settings) -> ExitCode:
    from bidsnet.cli import console
    from bidsnet.workflows.receipts import Receipt

    # This comes before the other imports, which take longer than all the rest of a repeated run.
    receipt = Receipt.of_command(bids_dir, output_dir, settings)
    if receipt and (earlier := receipt.load()):
        logger.info("Nothing has changed since this command was last run.")
        for warning in earlier["warnings"]:
            logger.warning("%s", warning)
        console.show_summary(earlier)
        return ExitCode.OK

    from bidsnet.workflows.group import run_group
    from bidsnet.workflows.watched import leave_receipt

    with console.keeping_log(None if settings.dry_run else output_dir, "group"):
        with console.collecting_warnings() as warnings:
            group = run_group(bids_dir, output_dir, settings, console.progress)
        if group is None:
            return ExitCode.OK
        summary = console.summarise_group(group, warnings)
        if receipt:
            leave_receipt(receipt, group.cohort, group.report.parent, summary)
        console.show_summary(summary)
    return exit_code(group.cohort.statuses)


def exit_code(statuses: Iterable[Any]) -> ExitCode:
    """Return the exit code of a run that finished. It is an error if any scan failed."""
    return ExitCode.BAD_DATA if any(s.state == "failed" for s in statuses) else ExitCode.OK
