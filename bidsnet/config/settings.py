"""The validated, immutable settings of a run, from flags, a TOML file or Python."""

import tomllib
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PositiveInt, ValidationError

from bidsnet.config.scan_settings import ScanSettings, Strict, Texts, several
from bidsnet.errors import MissingInputError, UsageError
from bidsnet.util.text import suggest

FORMAT_VERSION = 1
_IN_EVERY_RECORD = {"target", "cv", "repeats", "seed", "tune_by", "balance_loo", "refit_inner"}


def _pipelines(value: Any) -> Any:
    return [{"spec": item} if isinstance(item, str) else item for item in several(value)]


def _target_type(value: Any) -> Any:
    spellings = {"categorical": "classes", "classification": "classes", "regression": "continuous"}
    return spellings.get(str(value), value)


TargetType = Literal["auto", "classes", "continuous"]
StepParameters = dict[str, dict[str, Any]]


class PipelineSettings(Strict):
    spec: str
    name: str | None = None
    balance_loo: bool | None = None
    parameters: StepParameters = Field(default_factory=dict)

    def yielding_to(self, flags: "Settings") -> Self:
        """Without those of its own values that `flags` give for every pipeline."""
        kept = {
            step: {n: v for n, v in values.items() if n not in flags.parameters.get(step, {})}
            for step, values in self.parameters.items()
        }
        balance_loo = None if "balance_loo" in flags.model_fields_set else self.balance_loo
        return self.model_copy(update={"parameters": kept, "balance_loo": balance_loo})


class Settings(ScanSettings):
    """A field is a flag with underscores, and a key of a `--config` file."""

    target: str | None = None
    target_type: Annotated[TargetType, BeforeValidator(_target_type)] = "auto"
    classes: Texts = ()
    extremes: Annotated[float, Field(gt=0, le=0.5)] | None = None
    where: Texts = ()
    phenotype: Texts = ()
    unlabelled: bool = False
    compare_tasks: bool = False
    missing: Texts = ()
    sessions: Literal["average", "separate"] = "average"
    pipeline: Annotated[
        tuple[PipelineSettings, ...], BeforeValidator(_pipelines), Field(min_length=1)
    ] = (PipelineSettings(spec="auto"),)
    fuse: bool = False
    cv: str = "kfold"
    repeats: Annotated[int, Field(ge=1, le=1000)] = 1
    keep_together: str = "auto"
    take_over_limits: bool = True
    tune_by: Literal["auc", "accuracy"] = "auc"
    balance_loo: bool = True
    refit_inner: bool = True
    site: str | None = None
    covariates: Texts = ()
    confounds: Texts = ()
    harmonize: bool = False
    permutations: Annotated[int, Field(ge=0, le=100_000)] | None = None
    explain: Texts = ()
    sweep: Texts = ()
    sweeps: dict[str, Texts] = Field(default_factory=dict)

    parameters: StepParameters = Field(default_factory=dict)
    set: Texts = ()
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0

    name: Annotated[str, Field(pattern=r"^\w[\w.+-]*$", max_length=100)] | None = None
    n_cpus: PositiveInt | None = None
    mem_mb: PositiveInt | None = None
    device: Literal["auto", "cpu", "cuda"] = "auto"
    scheduler: str | None = None
    work_dir: Path | None = None
    dry_run: bool = False

    def overridden(self, options: Mapping[str, Any]) -> Self:
        """Lay `options` over these settings. None means that one was not given."""
        given = {key: value for key, value in options.items() if value is not None}
        flags = _validated(given, "--")
        changes = {key: getattr(flags, key) for key in given}
        changes["set"] = self.set + flags.set
        changes["parameters"] = self.parameters | {
            step: self.parameters.get(step, {}) | values
            for step, values in flags.parameters.items()
        }
        stored = [pipeline.yielding_to(flags) for pipeline in self.pipeline]
        changes["pipeline"] = tuple(stored)
        if "pipeline" in given:  # a name from the file stands for that pipeline
            named = {"".join((p.name or p.spec).split()): p for p in stored}
            changes["pipeline"] = tuple(
                named.get("".join(typed.spec.split()), typed)
                if typed.model_fields_set == {"spec"}
                else typed
                for typed in flags.pipeline
            )
        if self.target and flags.target not in (None, self.target):
            changes["classes"] = flags.classes  # the file's are those of another column
            changes["target_type"] = flags.target_type
        return self.model_copy(update=changes)


def load_settings(options: Mapping[str, Any], config: str | Path | None = None) -> Settings:
    """Lay `options` over a config file or a bundled study."""
    stored = _read_config(config) if config else {}
    return _validated(stored, f"{config}: ").overridden(options)


def _read_config(config: str | Path) -> dict[str, Any]:
    studies = {
        entry.name.removesuffix(".toml"): entry
        for entry in (resources.files("bidsnet") / "studies").iterdir()
        if entry.name.endswith(".toml")
    }
    source = studies.get(str(config), Path(config))
    if not source.is_file():
        raise MissingInputError(
            f"--config {config} is neither a file nor a bundled study. "
            + suggest(str(config), studies)
        )
    try:
        stored = tomllib.loads(source.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise UsageError(f"{config} is not valid TOML in UTF-8: {error}") from None
    stored = {key.replace("-", "_"): value for key, value in stored.items()}
    version = stored.pop("format_version", FORMAT_VERSION)
    if str(version) != str(FORMAT_VERSION):
        raise UsageError(
            f"{config} has format version {version}, and this bidsnet reads {FORMAT_VERSION}. "
            "Upgrade bidsnet."
        )
    if stored.keys() >= _IN_EVERY_RECORD:
        # A run's own analysis.toml names any families that it kept together, and its limits.
        stored.setdefault("keep_together", "none")
        stored.setdefault("take_over_limits", False)
    return stored


def _validated(values: Mapping[str, Any], place: str) -> Settings:
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        fault = error.errors()[0]
    path = [str(part) for part in fault["loc"]]
    name = ".".join(path)
    where = place + (name.replace("_", "-") if place == "--" else name)
    if fault["type"] == "extra_forbidden":
        known = (Settings if len(path) == 1 else PipelineSettings).model_fields
        raise UsageError(f"{where} is not a setting. {suggest(path[-1], known)}")
    if fault["type"] == "string_pattern_mismatch":
        fault["msg"] = "It names a folder, so use letters, digits and . + - _ only"
    raise UsageError(f"{where} cannot be {fault['input']!r}. {fault['msg']}.")
