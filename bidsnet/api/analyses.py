"""The group level from Python."""

import atexit
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from bidsnet.analysis.preparation import Analysis
from bidsnet.cohort.eligibility import compute_missing_scans, select_cohort
from bidsnet.cohort.selection import Selection
from bidsnet.config.overrides import resolve_pipelines
from bidsnet.config.settings import Settings, load_settings
from bidsnet.errors import UsageError
from bidsnet.parallel import Workers
from bidsnet.results.summary import Results
from bidsnet.util.text import listing, suggest
from bidsnet.workflows.group import Plan, affordable

_EVALUATION_OPTIONS = (
    *("pipeline", "parameters", "set", "cv", "repeats", "keep_together", "tune_by"),
    *("balance_loo", "refit_inner", "covariates", "explain", "sweep", "seed", "n_cpus", "work_dir"),
    *("fuse", "site", "confounds", "harmonize", "permutations", "device", "scheduler", "mem_mb"),
)


def load_cohort(
    bids_dir: str | Path,
    target: str | None = None,
    *,
    output_dir: str | Path | None = None,
    config: str | Path | None = None,
    **options: Any,
) -> Selection:
    """Find a dataset's scans and labels, and compute the region series.

    `options` are the command line's flags, with underscores. Series and cached results go to
    `output_dir` or, without one, to a folder that is deleted when Python ends.
    """
    settings = load_settings({"target": target, **options}, config)
    if output_dir is None:
        output_dir = tempfile.mkdtemp(prefix="bidsnet-")
        atexit.register(shutil.rmtree, output_dir, ignore_errors=True)
    cohort = select_cohort(Path(bids_dir).absolute(), Path(output_dir).absolute(), settings)
    return compute_missing_scans(cohort, [], Workers(settings.n_cpus, None, settings.scheduler))


def evaluate(cohort: Selection, pipeline: Any = None, **options: Any) -> Results:
    """Cross-validate one pipeline or a list of them, as the group level does.

    `options` are flags with underscores, such as `cv="by:site"`, or
    `parameters={"enet": {"l2": [0.1, 0.4]}}`. They add to those given to `load_cohort`.
    """
    for name in options.keys() - set(_EVALUATION_OPTIONS):
        hint = suggest(name, _EVALUATION_OPTIONS)
        if name in (*Settings.model_fields, "config", "output_dir"):
            hint = f"Give it to load_cohort; evaluate takes {listing(_EVALUATION_OPTIONS)}."
        raise UsageError(f"{name} is not an option of evaluate. {hint}")
    settings = cohort.settings.overridden({"pipeline": pipeline, **options})
    parts = [replace(part, store=replace(part.store, seed=settings.seed)) for part in cohort.parts]
    workers = Workers(settings.n_cpus, None, settings.scheduler)
    analysis = Analysis(
        replace(cohort, parts=parts), resolve_pipelines(settings), settings, workers
    )
    analysis = affordable(analysis.checked())
    plan = Plan.of(analysis, with_defaults=False)
    return plan.evaluate(plan.find_copies(analysis))[1]
