"""The commands beside the two analysis levels."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from bidsnet.cli.flags import takes_flags
from bidsnet.cli.importing import import_
from bidsnet.cli.levels import run_level
from bidsnet.cli.predict import predict
from bidsnet.errors import ExitCode, UsageError
from bidsnet.util.text import suggest

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
app.command("import")(import_)
app.command()(predict)


@app.command()
@takes_flags(["seed", "n_cpus"])
def demo(
    directory: Annotated[Path, typer.Argument(help="Where the data and the results go.")],
    subjects: Annotated[int, typer.Option(min=8, max=1000, help="How many to simulate.")] = 48,
    **options: Any,
) -> ExitCode:
    """Simulate a cohort with a known effect, run both levels, and name the report."""
    from bidsnet.cli import console
    from bidsnet.config.loading import load_settings
    from bidsnet.parallel import Workers
    from bidsnet.workflows.demo import PIPELINES, PLANTED_NETWORK, simulate_dataset

    settings = load_settings(options)
    bids_dir, output_dir = directory / "bids", directory / "out"
    console.say(
        f"These data are simulated: {subjects} people, with a more tightly coupled "
        f"{PLANTED_NETWORK} network in the patients."
    )
    simulate_dataset(bids_dir, subjects, settings.seed, Workers(settings.n_cpus, console.progress))
    run_level("participant", bids_dir, output_dir, options)
    analysis = {"target": "diagnosis", "pipeline": PIPELINES, "name": "demo", "repeats": 1}
    return run_level("group", bids_dir, output_dir, options | analysis)


@app.command()
def atlas(
    action: Annotated[Literal["list", "fetch"], typer.Argument(help="list or fetch.")] = "list",
    names: Annotated[list[str] | None, typer.Argument(help="Default: all.")] = None,
    data_dir: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The cache (default: nilearn's).")
    ] = None,
) -> ExitCode:
    """List the built-in atlases, or fetch them for machines without a network."""
    from bidsnet.cli import console
    from bidsnet.io.atlases.catalogue import NAMED

    if unknown := [name for name in names or () if name.casefold() not in NAMED]:
        raise UsageError(f"{unknown[0]} is no built-in atlas. {suggest(unknown[0], NAMED)}")
    rows = []
    for entry in (NAMED[name.casefold()] for name in names or NAMED):
        if action == "fetch":
            entry.load(data_dir)
        place = (entry.cached(data_dir) or "not fetched") if entry.image else "built in"
        rows.append([entry.name, entry.count, entry.description, place])
    console.show_table(["Atlas", "Regions", "Source", "Image"], rows)
    if data_dir:
        console.say(f"To use this cache, set NILEARN_DATA={data_dir.absolute()}")
    return ExitCode.OK


@app.command()
def plugins() -> ExitCode:
    """List every step, with its kind, parameters and package."""
    from bidsnet.cli import console
    from bidsnet.pipelines.registry import HOOKS, registry

    rows = []
    for step in (step for kind in HOOKS for step in registry().steps(kind)):
        defaults = (
            f"{name}={json.dumps(value, default=repr, separators=(',', ':'))}"
            for name, value in step.defaults.items()
        )
        details = "\n".join(filter(None, [step.summary, "  ".join(defaults)]))
        rows.append([step.name, step.kind, f"{step.package} {step.package_version}", details])
    console.show_table(["Step", "Kind", "Package", "What it does, and its parameters"], rows)
    return ExitCode.OK
