"""The commands beside the two analysis levels."""

import inspect
import json
from pathlib import Path
from typing import Annotated

import typer

from bidsnet.cli.levels import Cpus, Seed, run_level
from bidsnet.errors import ExitCode

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


@app.command()
def demo(
    directory: Annotated[Path, typer.Argument(help="Where the data and the results go.")],
    subjects: Annotated[int, typer.Option(min=8, max=1000, help="How many to simulate.")] = 48,
    seed: Seed = None,
    n_cpus: Cpus = None,
) -> ExitCode:
    """Simulate a cohort with a known effect, run both levels, and name the report."""
    from bidsnet.cli import console
    from bidsnet.parallel import Workers
    from bidsnet.settings import load_settings
    from bidsnet.workflows.demo import PIPELINES, PLANTED_NETWORK, simulate_dataset

    options = {"seed": seed, "n_cpus": n_cpus}
    settings = load_settings(options)
    bids_dir, output_dir = directory / "bids", directory / "out"
    console.say(
        f"These data are simulated: {subjects} people, with a more tightly coupled "
        f"{PLANTED_NETWORK} network in the patients."
    )
    simulate_dataset(bids_dir, subjects, settings.seed, Workers(n_cpus, console.progress))
    run_level("participant", bids_dir, output_dir, options)
    analysis = {"target": "diagnosis", "pipeline": PIPELINES, "name": "demo"}
    return run_level("group", bids_dir, output_dir, options | analysis)


@app.command()
def plugins() -> ExitCode:
    """List every step, with its kind, parameters and package."""
    from bidsnet.cli import console
    from bidsnet.registry import HOOKS, registry

    rows = []
    for step in (step for kind in HOOKS for step in registry().steps(kind)):
        summary = (inspect.getdoc(step.cls) or "").partition("\n")[0]
        defaults = (
            f"{name}={json.dumps(value, default=repr, separators=(',', ':'))}"
            for name, value in step.defaults.items()
        )
        details = "\n".join(filter(None, [summary, "  ".join(defaults)]))
        rows.append([step.name, step.kind, f"{step.package} {step.package_version}", details])
    console.show_table(["Step", "Kind", "Package", "What it does, and its parameters"], rows)
    return ExitCode.OK
