"""`analysis.toml`: every choice and default, so that a run repeats if later defaults differ."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from bidsnet.analysis.preparation import Analysis
from bidsnet.cohort.relatives import FAMILY_NAMES
from bidsnet.config.overrides import explainer_parameters
from bidsnet.config.scan_settings import LIMITS
from bidsnet.config.settings import FORMAT_VERSION
from bidsnet.pipelines.pipeline import recorded
from bidsnet.signals.quality import Limits

# Where and how fast a run happens is no part of its result.
_UNRECORDED = {
    *("name", "n_cpus", "mem_mb", "scheduler", "device", "work_dir", "dry_run"),
    *("connectivity", "outputs", "no_scan_reports", "set"),
}


def resolved_settings(analysis: Analysis) -> dict[str, Any]:
    cohort, settings = analysis.cohort, analysis.settings
    extractions = [part.store.extraction for part in cohort.parts]
    values = settings.model_dump(mode="json", exclude=_UNRECORDED) | {
        "atlas": list(dict.fromkeys(extraction.atlas_option for extraction in extractions)),
        "denoise": _shared((extraction.denoise for extraction in extractions), settings.denoise),
        "space": _shared((extraction.space for extraction in extractions), settings.space),
        "target": cohort.target,
        "classes": cohort.classes.as_option(),
        "phenotype": [str(Path(path).absolute()) for path in settings.phenotype],
        "sweeps": {k: v for k, v in settings.sweeps.items() if k in settings.sweep},
        "parameters": settings.parameters | recorded(explainer_parameters(settings)),
        "pipeline": [
            {
                "name": pipeline.name,
                "spec": pipeline.spec,
                "balance_loo": pipeline.balance_loo,
                "parameters": pipeline.all_parameters,
            }
            for pipeline in analysis.specified
        ],
    }
    if not (analysis.relatives.family_column or cohort.phenotypes.usual(FAMILY_NAMES)):
        values["keep_together"] = None
    # One value of each limit can be recorded. Atlases that differ take theirs over again.
    if len({part.store.limits for part in cohort.parts}) == 1:
        values["take_over_limits"] = None
    for name in LIMITS:  # with those that were taken over from the participant level
        applied = _shared((getattr(part.store.limits, name) for part in cohort.parts), None)
        if applied != getattr(Limits, name) and applied is not None:
            values[name] = applied
    given = {key: value for key, value in values.items() if value not in (None, [], {})}
    return {"format_version": FORMAT_VERSION, **given}


def _shared(values: Iterable[Any], otherwise: Any) -> Any:
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else otherwise
