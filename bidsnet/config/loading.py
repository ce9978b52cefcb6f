"""From flags, a TOML file or Python keywords to checked `Settings`, and back to plain values."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from bidsnet.config.settings import SETTINGS, PipelineSettings, Settings
from bidsnet.errors import MissingInputError, UsageError
from bidsnet.util.text import listing, suggest

FORMAT_VERSION = 1
_IN_EVERY_RECORD = {"target", "cv", "repeats", "seed", "tune_by", "balance_loo", "refit_inner"}
_TARGET_TYPES = {"categorical": "classes", "classification": "classes", "regression": "continuous"}


def load_settings(options: Mapping[str, Any], config: str | Path | None = None) -> Settings:
    """Lay `options` over a config file or a bundled study."""
    stored = _read_config(config) if config else {}
    return override(_validate(stored, f"{config}: "), options)


def override(settings: Settings, options: Mapping[str, Any]) -> Settings:
    """Lay `options` over some settings. None means that one was not given."""
    given = {name: value for name, value in options.items() if value is not None}
    flags = _validate(given, "--")
    changes = {name: getattr(flags, name) for name in given}
    changes["set"] = settings.set + flags.set
    changes["parameters"] = settings.parameters | {
        step: settings.parameters.get(step, {}) | values
        for step, values in flags.parameters.items()
    }
    stored = tuple(_yield_to(entry, flags, "balance_loo" in given) for entry in settings.pipeline)
    if "pipeline" in given:
        changes["pipeline"] = tuple(_look_up(entry, stored) for entry in flags.pipeline)
    else:
        changes["pipeline"] = stored
    # A run's record has this only if nobody gave the number of repeats.
    has_default_repeats = settings.explained_repeats == 1
    if flags.repeats or (has_default_repeats and "cv" in given and flags.cv != settings.cv):
        changes["repeats"] = flags.repeats  # the file's number was chosen for its own scheme
        changes["explained_repeats"] = flags.explained_repeats
    if settings.target and flags.target not in (None, settings.target):
        changes["classes"] = flags.classes  # the file's are those of another column
        changes["target_type"] = flags.target_type
    return replace(settings, **changes)


def refuse_other_options(options: Mapping[str, Any], allowed: Sequence[Any], function: str) -> None:
    """Refuse a keyword that is not among the `allowed` fields of a function of the Python API."""
    names = [setting.name for setting in allowed]
    if others := sorted(options.keys() - set(names)):
        hint = suggest(others[0], names)
        if others[0] in (*SETTINGS, "config", "output_dir"):
            hint = f"Give it to load_cohort; {function} takes {listing(names)}."
        raise UsageError(f"{others[0]} is not an option of {function}. {hint}")


def plain_values(settings: Settings, **options: Any) -> dict[str, Any]:
    """Return settings as numbers, text, lists and dicts. `options` are pydantic's, as `exclude`."""
    return _adapter().dump_python(settings, mode="json", **options)


def _yield_to(entry: PipelineSettings, flags: Settings, sets_balance: bool) -> PipelineSettings:
    """Drop those values of a file's pipeline that the flags give for every pipeline."""
    parameters = {
        step: {name: x for name, x in values.items() if name not in flags.parameters.get(step, {})}
        for step, values in entry.parameters.items()
    }
    balance_loo = None if sets_balance else entry.balance_loo
    return replace(entry, parameters=parameters, balance_loo=balance_loo)


def _look_up(entry: PipelineSettings, stored: tuple[PipelineSettings, ...]) -> PipelineSettings:
    """A bare name on the command line stands for the config file's pipeline of that name."""
    if entry != PipelineSettings(entry.spec):
        return entry
    by_name = {"".join((other.name or other.spec).split()): other for other in stored}
    return by_name.get("".join(entry.spec.split()), entry)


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
        stored.setdefault("halves", False)  # it is from before folds were drawn in halves
    return stored


@cache
def _adapter() -> TypeAdapter[Settings]:
    return TypeAdapter(Settings)


def _validate(values: Mapping[str, Any], place: str) -> Settings:
    """`place` goes before a setting's name in an error: "--", or the name of a file."""
    try:
        return _adapter().validate_python({name: _tidy(name, x) for name, x in values.items()})
    except ValidationError as error:
        fault = error.errors()[0]
    path = [str(part) for part in fault["loc"]]
    name = ".".join(path)
    where = place + (name.replace("_", "-") if place == "--" else name)
    if fault["type"] == "unexpected_keyword_argument":
        known = [setting.name for setting in fields(PipelineSettings if path[1:] else Settings)]
        raise UsageError(f"{where} is not a setting. {suggest(path[-1], known)}")
    if fault["type"] == "string_pattern_mismatch":
        fault["msg"] = "It names a folder, so use letters, digits and . + - _ only"
    raise UsageError(f"{where} cannot be {fault['input']!r}. {fault['msg']}.")


def _tidy(name: str, value: Any) -> Any:
    """Accept one value in place of a list of them, and other words for a target's type."""
    if name == "pipeline":
        return [{"spec": item} if isinstance(item, str) else item for item in _as_list(value)]
    if name == "sweeps" and isinstance(value, dict):
        return {sweep: _as_list(texts) for sweep, texts in value.items()}
    if name == "target_type":
        return _TARGET_TYPES.get(str(value), value)
    takes_several = name in SETTINGS and isinstance(SETTINGS[name].default, tuple)
    return _as_list(value) if takes_several else value


def _as_list(value: Any) -> list[Any]:
    items = value if isinstance(value, list | tuple) else [value]
    return [str(item) if isinstance(item, Path) else item for item in items]
