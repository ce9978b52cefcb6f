"""`analysis.toml`: every choice and default, so that a run repeats if later defaults differ."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from bidsnet.analysis.design import StudyDesign
from bidsnet.cohort.relatives import FAMILY_NAMES
from bidsnet.config.loading import FORMAT_VERSION, plain_values
from bidsnet.config.overrides import resolve_explainers
from bidsnet.config.settings import LIMITS, SETTINGS
from bidsnet.signals.quality import Limits
from bidsnet.util.keys import is_plain

_UNRECORDED = {name for name, field in SETTINGS.items() if not field.metadata["option"].is_recorded}


def write_recipe(design: StudyDesign, explains_by_default: bool) -> dict[str, Any]:
    """Return the settings as they were resolved, in values that TOML can hold."""
    cohort, settings = design.cohort, design.cohort.settings
    extractions = [part.store.extraction for part in cohort.parts]
    # A default explainer leaves no trace unless it is changed, so a new one moves no folder.
    explainers = {
        step.name: step.recorded_parameters(given)
        for step, given in resolve_explainers(settings, explains_by_default)
        if given or step.name in settings.explain
    }
    pipelines = [
        {
            "name": p.name,
            "spec": p.spec,
            "balance_loo": p.balance_loo,
            "parameters": p.all_parameters,
        }
        for p in design.specified
    ]
    values = plain_values(replace(settings, parameters={}, pipeline=()), exclude=_UNRECORDED) | {
        "atlas": list(dict.fromkeys(extraction.atlas_option for extraction in extractions)),
        "denoise": _common((extraction.denoise for extraction in extractions), settings.denoise),
        "space": _common((extraction.space for extraction in extractions), settings.space),
        "target": cohort.target,
        "classes": cohort.classes.as_option(),
        "phenotype": [str(Path(path).absolute()) for path in settings.phenotype],
        "halves": settings.halves or None,  # a record without it has none
        "repeats": design.repeats,  # this holds its place, so that a repeated run's text is equal
        "cv": design.scheme.splitter or settings.cv,
        "sweeps": {
            name: texts for name, texts in settings.sweeps.items() if name in settings.sweep
        },
        "parameters": _as_toml(settings.parameters | {n: x for n, x in explainers.items() if x}),
        "pipeline": _as_toml(pipelines),
    }
    if not (design.relatives.family_column or cohort.phenotypes.usual(FAMILY_NAMES)):
        values["keep_together"] = None
    # One value of each limit can be recorded. Atlases that differ take theirs over again.
    if len({part.store.limits for part in cohort.parts}) == 1:
        values["take_over_limits"] = None
    for name in LIMITS:  # with those that were taken over from the participant level
        applied = _common((getattr(part.store.limits, name) for part in cohort.parts), None)
        if applied not in (getattr(Limits, name), None):
            values[name] = applied
    given = {name: value for name, value in values.items() if value not in (None, [], {})}
    return with_repeats_of(design, {"format_version": FORMAT_VERSION, **given})


def with_repeats_of(design: StudyDesign, recipe: dict[str, Any]) -> dict[str, Any]:
    """Put in the numbers of repeats. By default they follow from who is left after the reading."""
    recipe = recipe | {"repeats": design.repeats}
    recipe.pop("explained_repeats", None)
    if design.explained_repeats < design.repeats:
        recipe["explained_repeats"] = design.explained_repeats
    return recipe


def is_repeatable(design: StudyDesign) -> bool:
    """Whether the recipe is all that the command needs. Python's objects do not fit in one."""
    if design.cohort.source_root is None or design.scheme.splitter:
        return False
    return all(
        is_plain(p.all_parameters) and all(step.is_registered for step in p.steps.values())
        for p in design.specified
    )


def _common(values: Iterable[Any], otherwise: Any) -> Any:
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else otherwise


def _as_toml(value: Any) -> Any:
    """A value that TOML cannot hold, such as a function, is only named."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {str(name): _as_toml(item) for name, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_as_toml(item) for item in value]
    return value if is_plain(value) else getattr(value, "__name__", str(value))
