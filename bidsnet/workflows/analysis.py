"""An analysis: a cohort and pipelines, checked against each other and then evaluated."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from bidsnet.errors import DataError
from bidsnet.evaluation.evaluator import Evaluator
from bidsnet.evaluation.results import Results, run_pipelines, summarise
from bidsnet.evaluation.splits import Fold, Samples, Scheme, outer_folds
from bidsnet.keys import digest
from bidsnet.overrides import explainer_parameters
from bidsnet.parallel import Workers
from bidsnet.pipeline import Pipeline
from bidsnet.registry import StepInfo
from bidsnet.settings import FORMAT_VERSION, Settings
from bidsnet.storage import Cache
from bidsnet.workflows.cohort import Cohort
from bidsnet.workflows.features import load_inputs
from bidsnet.workflows.scans import Builders

logger = logging.getLogger(__name__)
MAX_ROWS = 50_000
# Where and how fast a run happens is no part of its result.
_UNRECORDED = {
    "name",
    "n_cpus",
    "scheduler",
    "no_scan_reports",
    "work_dir",
    "dry_run",
    "connectivity",
    "outputs",
    "set",
}


@dataclass(frozen=True, eq=False)
class Analysis:
    cohort: Cohort
    pipelines: list[Pipeline]
    settings: Settings
    workers: Workers

    def checked(self) -> Self:
        """Refuse what cannot work, before any work; exclude those whom the scheme cannot place."""
        analysis = replace(self, cohort=self.cohort.requiring(self.scheme.column))
        if len(analysis.cohort.rows) > MAX_ROWS:
            raise DataError(f"The limit is {MAX_ROWS} rows. Choose fewer with --participant-label.")
        analysis.check_builders(self.pipelines)
        logger.info("%s: %r; %d folds.", self.cohort.target, analysis.cohort, len(analysis.folds))
        return analysis

    def check_builders(self, pipelines: Iterable[Pipeline]) -> None:
        candidates = [candidate for pipeline in pipelines for candidate in pipeline.candidates()]
        self.cohort.store.check(_builders_of(candidates), self.cohort.scans)

    @property
    def builders(self) -> Builders:
        """The networks to write for each scan. Variants that are being tuned are only cached."""
        return [
            (builder, parameters)
            for builder, parameters in _builders_of(self.pipelines)
            if not any(isinstance(value, list) for value in parameters.values())
        ]

    @cached_property
    def scheme(self) -> Scheme:
        return Scheme.parse(self.settings.cv)

    @cached_property
    def samples(self) -> Samples:
        return self.cohort.samples(self.scheme, self.settings.keep_together)

    @cached_property
    def folds(self) -> list[Fold]:
        return self._folds_of(self.samples)

    @cached_property
    def evaluator(self) -> Evaluator:
        cohort, settings = self.cohort, self.settings
        cache = Cache(settings.work_dir or cohort.store.derivatives.root / ".cache")
        return Evaluator(
            self.samples,
            self.scheme,
            self.folds,
            partial(load_inputs, cohort, self.workers, cache),
            digest([cohort.key_of(row) for row in cohort.rows]),
            settings.seed,
            "roc_auc" if settings.tune_by == "auc" else "accuracy",
            settings.refit_inner,
            self.workers,
            cache,
        )

    def evaluator_for(self, labels: np.ndarray) -> Evaluator:
        """The same evaluation under other labels, with folds that are stratified by those."""
        samples = replace(self.samples, labels=labels)
        return replace(self.evaluator, samples=samples, folds=self._folds_of(samples))

    def _folds_of(self, samples: Samples) -> list[Fold]:
        return outer_folds(self.scheme, samples, self.settings.repeats, self.settings.seed)

    def evaluate(self) -> Results:
        runs = run_pipelines(self.evaluator, self.pipelines, "Folds")
        named = {pipeline.name: fits for pipeline, fits in zip(self.pipelines, runs, strict=True)}
        return summarise(self.evaluator, named, self.cohort.identities)

    def resolved_settings(self) -> dict[str, Any]:
        """Every choice and default, so that the run repeats even if later defaults differ."""
        extraction = self.cohort.store.extraction
        values = self.settings.model_dump(mode="json", exclude=_UNRECORDED) | {
            "atlas": [extraction.atlas_option],
            "denoise": extraction.denoise,
            "space": extraction.space,
            "target": self.cohort.target,
            "classes": self.cohort.classes.as_option(),
            "sweeps": {k: v for k, v in self.settings.sweeps.items() if k in self.settings.sweep},
            "parameters": self.settings.parameters | _recorded(explainer_parameters(self.settings)),
            "pipeline": [
                {
                    "name": pipeline.name,
                    "spec": pipeline.spec,
                    "balance_loo": pipeline.balance_loo,
                    "parameters": _recorded(
                        (s, pipeline.parameters_of(s)) for s in pipeline.steps.values()
                    ),
                }
                for pipeline in self.pipelines
            ],
        }
        given = {key: value for key, value in values.items() if value not in (None, [], {})}
        return {"format_version": FORMAT_VERSION, **given}


def _builders_of(pipelines: Iterable[Pipeline]) -> Builders:
    found = {
        pipeline.key(view.builder): (view.builder, pipeline.parameters_of(view.builder))
        for pipeline in pipelines
        for view in pipeline.views
    }
    return list(found.values())


def _recorded(steps: Iterable[tuple[StepInfo, Mapping[str, Any]]]) -> dict[str, dict[str, Any]]:
    recorded = {}
    for step, parameters in steps:
        # `scoring` follows `tune_by` unless it is set.
        defaults = {k: v for k, v in step.defaults.items() if _is_plain(v) and k != "scoring"}
        recorded[step.name] = defaults | dict(parameters)
    return {name: values for name, values in recorded.items() if values}


def _is_plain(value: Any) -> bool:
    if isinstance(value, tuple):
        return bool(value) and all(map(_is_plain, value))
    return isinstance(value, str | int | float)
