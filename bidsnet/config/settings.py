"""Every option of a run. Flags, config files and the Python API are all made from this list."""

from dataclasses import Field, dataclass, field, fields
from pathlib import Path
from typing import Any, ClassVar, Literal

from bidsnet.config.options import Scope, option

LIMITS = "max_mean_fd", "min_volumes", "min_dof", "min_coverage"
Texts = tuple[str, ...]
StepParameters = dict[str, dict[str, Any]]
_STRICT = {"extra": "forbid", "coerce_numbers_to_str": True}


@dataclass(frozen=True)
class PipelineSettings:
    """One `--pipeline`, or one `[[pipeline]]` table of a config file."""

    __pydantic_config__: ClassVar = _STRICT

    spec: str
    name: str | None = None
    balance_loo: bool | None = None
    parameters: StepParameters = field(default_factory=dict)


@dataclass(frozen=True)
class Settings:
    """The settings of a run. A field is a flag with underscores, and a key of a config file.

    `analysis.toml` lists them in this order, and a run is known again by that file's text.
    """

    __pydantic_config__: ClassVar = _STRICT

    participant_label: Texts = option((), "scans", "LABEL ...", "Only these participants.")
    session_label: Texts = option((), "scans", "LABEL ...", "Only these sessions.")
    task: Texts = option((), "scans", "LABEL ...", "Only these tasks.", "--task-id")
    space: str | None = option(None, "scans", "SPACE[:res-R]", "The space, if there are several.")
    derivatives: Path | None = option(None, "scans", "DIR", "The preprocessed dataset.")
    bids_filter_file: Path | None = option(None, "scans", "JSON", "Entities that scans must have.")
    skip_bids_validation: bool = option(
        False, "scans", "", "Do not check dataset_description.json."
    )
    atlas: Texts = option(
        (),
        "scans",
        "NAME_OR_FILE ...",
        "power264 (default), aal90, aal116, schaefer100 to schaefer1000, a file, or stored "
        "series' atlas.",
    )
    regions: str | dict[str, str] | None = option(
        None, "scans", "1-90", "Only these regions, by position."
    )
    denoise: str | None = option(
        None,
        "scans",
        "NAME",
        "simple (default), scrubbing, compcor, 24P, 36P, hyper-network, population-gcn or none, "
        "with more terms as in simple+gsr. For stored series, their variant.",
    )
    max_mean_fd: float | None = option(None, "scans", "MM", "Exclude runs with more motion.", gt=0)
    min_volumes: int | None = option(
        None, "scans", "N", "Exclude runs with fewer volumes (default 16).", ge=0
    )
    min_dof: int | None = option(
        None, "scans", "N", "Exclude runs with fewer degrees of freedom (default 15).", ge=0
    )
    min_coverage: float | None = option(
        None, "scans", "SHARE", "A region with less is missing (default 0.5).", ge=0, le=1
    )
    connectivity: Texts = option(
        ("pearson", "enet"),
        "participant",
        "NAME ...",
        "The networks to write (default: pearson enet).",
        is_recorded=False,
    )
    outputs: Literal["all", "minimal"] = option(
        "all", "participant", "all|minimal", "minimal omits hyper-edge tables.", is_recorded=False
    )
    no_scan_reports: bool = option(
        False, "scans", "", "Write no page for each participant.", is_recorded=False
    )

    target: str | None = option(None, "cohort", "[TABLE.]COLUMN[@SESSION]", "What to predict.")
    target_type: Literal["auto", "classes", "continuous"] = option(
        "auto", "cohort", "classes|continuous", "What the target holds, where that is unclear."
    )
    classes: Texts = option(
        (), "cohort", "NEGATIVE POSITIVE ...", "The target's classes, or as control=2 autism=1."
    )
    extremes: float | None = option(
        None, "cohort", "0.2", "A score's bottom and top share, as classes.", gt=0, le=0.5
    )
    where: Texts = option(
        (), "cohort", "EXPRESSION ...", "Who to analyse, such as 'age < 18 and mean_fd < 0.3'."
    )
    phenotype: Texts = option((), "cohort", "FILE ...", "More tables (TSV, CSV, xlsx).")
    unlabelled: bool = option(False, "cohort", "", "Also predict those without a target.")
    compare_tasks: bool = option(False, "cohort", None, "Take every task, where none is named.")
    missing: Texts = option((), "cohort", "VALUE ...", "Codes for a missing value.")
    sessions: Literal["average", "separate"] = option(
        "average", "cohort", "average|separate", "A row for each person (default) or session."
    )

    pipeline: tuple[PipelineSettings, ...] = option(
        (PipelineSettings("auto"),),
        "evaluation",
        "SPEC ...",
        "What to fit, such as enet+hcc+ks+svm-rbf (default: auto). none only describes the cohort.",
        min_length=1,
    )
    fuse: bool = option(False, "evaluation", "", "Give several tasks or atlases to one model.")
    cv: str = option(
        "kfold",
        "evaluation",
        "SCHEME",
        "kfold:10 (default), loo, holdout:0.5, by:COLUMN, split:COLUMN.",
    )
    repeats: int | None = option(
        None, "evaluation", "N", "Repeats (default: more in a smaller cohort).", ge=1, le=1000
    )
    explained_repeats: int | None = option(
        None,
        "evaluation",
        None,
        "Repeats for permutations, explainers and sweeps (default: 1, or all of --repeats).",
        ge=1,
    )
    halves: bool = option(
        True, "evaluation", None, "Let folds share what half of the people teach (default: true)."
    )
    keep_together: str = option(
        "auto", "evaluation", "COLUMN", "Families never to split (default: by name), or none."
    )
    take_over_limits: bool = option(
        True, "cohort", None, "Apply the participant level's quality limits (default: true)."
    )
    tune_by: Literal["auc", "accuracy"] = option(
        "auc", "evaluation", None, "What tuning maximises for classes: auc (default) or accuracy."
    )
    balance_loo: bool = option(
        True, "evaluation", None, "Even out leave-one-out's class counts (default: true)."
    )
    refit_inner: bool = option(
        True, "evaluation", None, "Select features anew in each inner split (default: true)."
    )
    site: str | None = option(None, "evaluation", "COLUMN", "The sites (default: by name).")
    covariates: Texts = option(
        (), "evaluation", "COLUMN ...", "The baseline's columns (default: by name), or none."
    )
    predictors: Texts = option(
        (), "evaluation", "COLUMN ...", "Table columns to predict from too; * and ? are wildcards."
    )
    confounds: Texts = option((), "evaluation", "COLUMN ...", "Regress these out of the features.")
    harmonize: bool = option(False, "evaluation", "", "Remove site differences, by ComBat.")
    harmonizer: str | None = option(
        None, "evaluation", "NAME", "Remove them by a plugin's harmonizer instead."
    )
    permutations: int | None = option(
        None, "evaluation", "N", "Shuffles for the permutation p-value.", ge=0, le=100_000
    )
    train_where: Texts = option(
        (), "evaluation", "EXPRESSION ...", "Train only on these people, and predict everyone."
    )
    subgroups: Texts = option(
        (), "evaluation", "COLUMN[:CUTS] ...", "Score within each value, or band: sex age:12,18."
    )
    explain: Texts = option(
        (), "evaluation", "NAME ...", "Explainers to add. none drops the default ones."
    )
    sweep: Texts = option(
        (), "evaluation", "STEP.PARAMETER=LIST ...", "Report every value; or a study's sweep."
    )
    sweeps: dict[str, Texts] = option({}, "evaluation", None, "Sweeps that `sweep` may name.")

    parameters: StepParameters = option(
        {}, "run", None, "Each step's parameters, as {'enet': {'l2': 0.4}}. A list is tuned."
    )
    set: Texts = option(
        (),
        "run",
        "[PIPELINE:]STEP.PARAMETER=VALUE ...",
        "A step's parameter, as a TOML value. A list is tuned.",
        is_recorded=False,
    )
    seed: int = option(0, "run", "N", "The seed (default 0).", "--random-seed", ge=0, lt=2**63)
    name: str | None = option(
        None,
        "cohort",
        "NAME",
        "The analysis's folder (default: the target).",
        is_recorded=False,
        pattern=r"^\w[\w.+-]*$",
        max_length=100,
    )
    n_cpus: int | None = option(
        None, "run", "N", "Processes (default: all cores).", "--nprocs", is_recorded=False, gt=0
    )
    mem_mb: int | None = option(
        None,
        "run",
        "MB",
        "Use fewer cores to stay within this memory, or refuse.",
        "--mem",
        is_recorded=False,
        gt=0,
    )
    device: Literal["auto", "cpu", "cuda"] = option(
        "auto", "evaluation", "auto|cpu|cuda", "Where models are trained.", is_recorded=False
    )
    scheduler: str | None = option(
        None,
        "run",
        "ADDRESS",
        "A Dask scheduler, as tcp://HOST:8786 (needs the dask extra).",
        is_recorded=False,
    )
    work_dir: Path | None = option(
        None, "run", "DIR", "The cache (default: OUT/.cache).", is_recorded=False
    )
    dry_run: bool = option(
        False, "scans", "", "Check everything; write nothing.", is_recorded=False
    )

    @property
    def limits(self) -> dict[str, Any]:
        """The quality limits that were given."""
        return {name: getattr(self, name) for name in LIMITS if getattr(self, name) is not None}


SETTINGS = {setting.name: setting for setting in fields(Settings)}


def settings_of(*scopes: Scope) -> list[Field[Any]]:
    """The fields that bear on any of these scopes."""
    return [setting for setting in SETTINGS.values() if setting.metadata["option"].scope in scopes]
