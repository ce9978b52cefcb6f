"""`bidsnet BIDS_DIR OUT participant|group`."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from bidsnet import __version__
from bidsnet.cli.arguments import LEVELS
from bidsnet.cli.descriptor import show_descriptor
from bidsnet.errors import DataError, ExitCode, UnknownLevelError
from bidsnet.util.text import listing, suggest

logger = logging.getLogger(__name__)
app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)

_GROUP_ONLY = (
    *("target", "classes", "missing", "sessions", "pipeline", "cv", "repeats", "keep_together"),
    *("target_type", "extremes", "where", "phenotype", "unlabelled", "fuse", "site", "confounds"),
    *("harmonize", "permutations", "device", "covariates", "explain", "sweep", "name"),
)
_OTHER_COMMANDS = """\b
Other commands:
  bidsnet demo DIR                    Simulate a cohort, run both levels, name the report.
  bidsnet import PATTERN BIDS_DIR     Make a dataset of loose series or matrices.
  bidsnet predict MODEL BIDS_DIR OUT  Apply a saved model to another dataset.
  bidsnet atlas                       List atlases, or fetch them for offline use.
  bidsnet plugins                     List every step, its kind, parameters and package."""


def _option(metavar: str, description: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=description, show_default=False)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        print(f"bidsnet {__version__}")
        raise typer.Exit


Values = list[str] | None
Value = str | None
Cpus = Annotated[
    int | None, _option("N", "Processes (default: all cores).", "--n-cpus", "--nprocs")
]
Seed = Annotated[int | None, _option("N", "Seed (default 0).", "--seed", "--random-seed")]


@app.command(epilog=_OTHER_COMMANDS, context_settings={"help_option_names": ["-h", "--help"]})
def run(
    bids_dir: Annotated[Path, typer.Argument(help="A dataset with derivatives/, or a derivative.")],
    output_dir: Annotated[Path, typer.Argument(help="Where results go.")],
    level: Annotated[str, typer.Argument(help="participant or group.")],
    participant_label: Annotated[Values, _option("LABEL ...", "Only these participants.")] = None,
    session_label: Annotated[Values, _option("LABEL ...", "Only these sessions.")] = None,
    task: Annotated[
        Values, _option("LABEL ...", "Only these tasks.", "--task", "--task-id")
    ] = None,
    space: Annotated[Value, _option("SPACE[:res-R]", "The space, if there are several.")] = None,
    derivatives: Annotated[Path | None, _option("DIR", "The preprocessed dataset.")] = None,
    bids_filter_file: Annotated[
        Path | None, _option("JSON", "Entities that scans must have.")
    ] = None,
    skip_bids_validation: Annotated[
        bool | None, _option("", "Do not check dataset_description.json.", "--skip-bids-validation")
    ] = None,
    atlas: Annotated[
        Values,
        _option(
            "NAME_OR_FILE ...",
            "power264 (default), aal90, aal116, schaefer100 to schaefer1000, a file, or stored "
            "series' atlas.",
        ),
    ] = None,
    regions: Annotated[Value, _option("1-90", "Only these regions, by position.")] = None,
    denoise: Annotated[
        Value,
        _option(
            "NAME",
            "simple (default), scrubbing, compcor, 24P, 36P, hyper-network, population-gcn or "
            "none, with more terms as in simple+gsr. For stored series, their variant.",
        ),
    ] = None,
    max_mean_fd: Annotated[float | None, _option("MM", "Exclude runs with more motion.")] = None,
    min_volumes: Annotated[
        int | None, _option("N", "Exclude runs with fewer (default 16).")
    ] = None,
    min_dof: Annotated[
        int | None, _option("N", "The same for degrees of freedom (default 15).")
    ] = None,
    min_coverage: Annotated[
        float | None, _option("SHARE", "A region under it is missing (default 0.5).")
    ] = None,
    connectivity: Annotated[
        Values, _option("NAME ...", "participant: the networks (default: pearson enet).")
    ] = None,
    outputs: Annotated[Value, _option("all|minimal", "minimal omits hyper-edge tables.")] = None,
    no_scan_reports: Annotated[
        bool | None, _option("", "Write no page for each participant.", "--no-scan-reports")
    ] = None,
    target: Annotated[Value, _option("[TABLE.]COLUMN[@SESSION]", "group: what to predict.")] = None,
    target_type: Annotated[
        Value, _option("classes|continuous", "group: needed for 3 to 10 whole numbers.")
    ] = None,
    classes: Annotated[
        Values, _option("NEGATIVE POSITIVE ...", "group: values, or as control=2 autism=1.")
    ] = None,
    extremes: Annotated[
        float | None, _option("0.2", "group: a score's bottom and top share, as classes.")
    ] = None,
    where: Annotated[
        Values, _option("EXPRESSION ...", "group: such as 'age < 18 and mean_fd < 0.3'.")
    ] = None,
    phenotype: Annotated[
        Values, _option("FILE ...", "group: more tables (TSV, CSV, xlsx).")
    ] = None,
    unlabelled: Annotated[
        bool | None, _option("", "group: also predict those without a target.", "--unlabelled")
    ] = None,
    missing: Annotated[Values, _option("VALUE ...", "group: codes for a missing value.")] = None,
    sessions: Annotated[
        Value, _option("average|separate", "group: a row per person (default) or per session.")
    ] = None,
    pipeline: Annotated[
        Values, _option("SPEC ...", "group: such as enet+hcc+ks+svm-rbf (default: auto).")
    ] = None,
    fuse: Annotated[
        bool | None, _option("", "group: give several tasks or atlases to one model.", "--fuse")
    ] = None,
    cv: Annotated[
        Value,
        _option("SCHEME", "group: kfold:10 (default), loo, holdout:0.5, by:COLUMN, split:COLUMN."),
    ] = None,
    repeats: Annotated[int | None, _option("N", "group: repeats of the scheme.")] = None,
    keep_together: Annotated[
        Value, _option("COLUMN", "group: families never to split (default: by name), or none.")
    ] = None,
    site: Annotated[Value, _option("COLUMN", "group: the sites (default: by name).")] = None,
    covariates: Annotated[
        Values, _option("COLUMN ...", "group: for the baseline (default: by name), or none.")
    ] = None,
    confounds: Annotated[
        Values, _option("COLUMN ...", "group: regress these out of the features.")
    ] = None,
    harmonize: Annotated[
        bool | None, _option("", "group: remove site differences by ComBat.", "--harmonize")
    ] = None,
    permutations: Annotated[int | None, _option("N", "group: for the permutation p-value.")] = None,
    device: Annotated[
        Value, _option("auto|cpu|cuda", "group: where gcn and mlp are trained.")
    ] = None,
    explain: Annotated[Values, _option("NAME ...", "group: explainers to run, or none.")] = None,
    sweep: Annotated[
        Values, _option("STEP.PARAMETER=LIST ...", "group: report every value; or a study's sweep.")
    ] = None,
    name: Annotated[Value, _option("NAME", "group: its folder (default: the target).")] = None,
    config: Annotated[
        Value, _option("NAME_OR_TOML", "Settings, hyper-network or population-gcn.")
    ] = None,
    set: Annotated[
        Values, _option("[PIPELINE:]STEP.PARAMETER=VALUE ...", "A TOML value; a list is tuned.")
    ] = None,
    seed: Seed = None,
    n_cpus: Cpus = None,
    mem_mb: Annotated[
        int | None,
        _option("MB", "Use fewer cores to stay within it, or refuse.", "--mem-mb", "--mem"),
    ] = None,
    scheduler: Annotated[
        Value, _option("ADDRESS", "A Dask scheduler, as tcp://HOST:8786 (needs the dask extra).")
    ] = None,
    work_dir: Annotated[Path | None, _option("DIR", "The cache (default: OUT/.cache).")] = None,
    dry_run: Annotated[
        bool | None, _option("", "Check everything; write nothing.", "--dry-run")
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
) -> ExitCode:
    """Take preprocessed fMRI to a validated prediction.

    The participant level writes each scan's region series and networks. The group level
    cross-validates pipelines, and first computes the participant results that are missing.
    """
    not_settings = (
        "bids_dir",
        "output_dir",
        "level",
        "config",
        "version",
        "bids_exec_spec",
        "not_settings",
    )
    options = {
        key: value for key, value in locals().items() if key not in not_settings and value != []
    }
    if level not in LEVELS:
        raise UnknownLevelError(f"{level!r} is not an analysis level. {suggest(level, LEVELS)}")
    unused = _GROUP_ONLY if level == "participant" else ("connectivity",)
    if given := [f"--{key.replace('_', '-')}" for key in unused if options.get(key) is not None]:
        logger.warning("The %s level does not use %s.", level, listing(given))
    return run_level(level, bids_dir, output_dir, options, config)


def run_level(
    level: str, bids_dir: Path, output_dir: Path, options: dict[str, Any], config: str | None = None
) -> ExitCode:
    from bidsnet.cli import console
    from bidsnet.config.settings import load_settings

    settings = load_settings(options, config)
    with console.logged_to(None if settings.dry_run else output_dir, level):
        if level == "participant":
            from bidsnet.workflows.participant import run_participant

            statuses = run_participant(bids_dir, output_dir, settings, console.progress)
            if statuses:
                console.show_scans(statuses)
                console.say(f"Results: {output_dir}")
                if not any(status.is_usable for status in statuses):
                    raise DataError("No scan could be used; the reasons are above.")
        else:
            from bidsnet.workflows.group import run_group

            group = run_group(bids_dir, output_dir, settings, console.progress)
            statuses = group.cohort.statuses if group else []
            if group:
                console.show_group(group)
    if settings.dry_run:
        console.say("The checks passed. Nothing was written, since this is a dry run.")
    return exit_code(statuses)


def exit_code(statuses: Iterable[Any]) -> ExitCode:
    return ExitCode.BAD_DATA if any(s.state == "failed" for s in statuses) else ExitCode.OK
