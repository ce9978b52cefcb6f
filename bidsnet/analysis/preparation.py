"""An analysis: a cohort and pipelines, checked against each other and ready to evaluate."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from bidsnet.cohort.eligibility import exclude_without_value
from bidsnet.cohort.feature_store import FeatureStore
from bidsnet.cohort.relatives import Copies, Relatives
from bidsnet.cohort.selection import Selection
from bidsnet.cohort.variables import Variables
from bidsnet.config.settings import Settings
from bidsnet.errors import DataError, UsageError
from bidsnet.evaluation.adjusted_target import AdjustedTarget
from bidsnet.evaluation.baselines import BASELINES, covariates_pipeline, linear_pipeline
from bidsnet.evaluation.evaluator import Evaluator
from bidsnet.evaluation.permutations import PermutationTest
from bidsnet.evaluation.splits import Fold, Samples, Scheme, outer_folds
from bidsnet.parallel import Workers
from bidsnet.pipelines.pipeline import Pipeline
from bidsnet.pipelines.registry import registry
from bidsnet.results.added_value import ConditionalTest
from bidsnet.scans.store import Builders
from bidsnet.util.keys import digest
from bidsnet.util.storage import Cache

logger = logging.getLogger(__name__)
MAX_ROWS = 50_000


@dataclass(frozen=True, eq=False)
class Analysis:
    cohort: Selection
    specified: list[Pipeline]
    """The pipelines as they were given, before tasks and atlases multiply them."""
    settings: Settings
    workers: Workers
    copies: Copies = ()
    """They are known only once the scans have been read."""

    def checked(self) -> Self:
        """Refuse what cannot work, before any work; exclude those whom the scheme cannot place."""
        cohort = replace(self.cohort, settings=self.settings)
        analysis = replace(self, cohort=exclude_without_value(cohort, self.scheme.column))
        if len(analysis.cohort.units) > MAX_ROWS:
            raise DataError(f"The limit is {MAX_ROWS} rows. Choose fewer with --where.")
        for pipeline in analysis.pipelines:
            analysis._check_steps(pipeline)
        analysis.check_builders(self.specified)
        analysis.named_covariates  # noqa: B018
        logger.info("%s: %r; %d folds.", cohort.target, analysis.cohort, len(analysis.folds))
        return analysis

    def check_builders(self, pipelines: Iterable[Pipeline]) -> None:
        candidates = [candidate for pipeline in pipelines for candidate in pipeline.candidates()]
        for part in self.cohort.parts:
            part.store.check(builders_of(candidates), part.scans)

    @cached_property
    def adjusted(self) -> list[Pipeline]:
        """`specified`, with the confounds and sites to take out of their features."""
        confounds = [self.variables.predictor(n, "--confounds") for n in self.settings.confounds]
        if self.settings.harmonize and not self.site:
            raise UsageError("--harmonize needs two sites or more. Name their column with --site.")
        harmonize = self.site if self.settings.harmonize else None
        if harmonize:
            self.variables.predictor(harmonize, "--harmonize")
        return [replace(p, confounds=tuple(confounds), harmonize=harmonize) for p in self.specified]

    @cached_property
    def pipelines(self) -> list[Pipeline]:
        """For each task and atlas or, under --fuse, on all of them."""
        return self._on_parts(self.adjusted)

    @cached_property
    def linear_baselines(self) -> list[Pipeline]:
        """One for each task and atlas, unless a pipeline has a linear model already."""
        if any(pipeline.model.is_linear for pipeline in self.specified):
            return []
        like = self.adjusted[0]
        linear = replace(linear_pipeline(), confounds=like.confounds, harmonize=like.harmonize)
        return self._on_parts([linear])

    @property
    def builders(self) -> Builders:
        """The networks to write for each scan. Variants that are being tuned are only cached."""
        return [
            (builder, parameters)
            for builder, parameters in builders_of(self.specified)
            if not any(isinstance(value, list) for value in parameters.values())
        ]

    @cached_property
    def variables(self) -> Variables:
        return Variables(self.cohort)

    @cached_property
    def usual(self) -> dict[str, str]:
        return self.variables.lenient.usual() | self.variables.lenient.of_the_scans()

    @cached_property
    def site(self) -> str | None:
        if self.settings.site and self.variables.name_of(self.settings.site) == self.cohort.target:
            self.variables.predictor(self.settings.site, "--site")
        return self.usual.get("site")

    @cached_property
    def named_covariates(self) -> list[str]:
        names = [name for name in self.settings.covariates if name != "none"]
        return [self.variables.predictor(name, "--covariates") for name in names]

    @cached_property
    def covariates(self) -> list[str]:
        """Of the covariates-only model, which also gets every column that a pipeline reads."""
        usual = self.variables.default_covariates(self.usual)
        read = [name for pipeline in self.adjusted for name in pipeline.columns]
        names = self.named_covariates if self.settings.covariates else usual
        return list(dict.fromkeys([*names, *map(self.variables.name_of, read)]))

    @cached_property
    def covariates_only(self) -> list[Pipeline]:
        columns, is_continuous = list(self._covariate_table), not self.cohort.classes.names
        return [covariates_pipeline(columns, is_continuous)] if columns else []

    @cached_property
    def conditional_test(self) -> ConditionalTest | None:
        """Of what a pipeline adds to the covariates."""
        table = self._covariate_table[: len(self.cohort.labels)]
        return ConditionalTest(self.samples, table) if self.covariates else None

    @cached_property
    def relatives(self) -> Relatives:
        return Relatives(self.cohort, self.copies)

    @cached_property
    def scheme(self) -> Scheme:
        return Scheme.parse(self.settings.cv)

    @cached_property
    def samples(self) -> Samples:
        relatives, count, column = self.relatives, len(self.cohort.labels), None
        if self.scheme.column:
            values = self.variables.texts(self.scheme.column)[:count].tolist()
            column = np.array(relatives.with_copies_alike(values), str)
        taken_out = self.variables.table(self.adjusted[0].adjusted_for)[:count]
        return Samples(
            self.cohort.labels,
            relatives.groups[:count],
            self.cohort.classes.names,
            column,
            tuple(relatives.groups[count:].tolist()),
            relatives.people[:count],
            AdjustedTarget(taken_out) if taken_out.shape[1] else None,
            may_part_families=self.settings.keep_together == "auto",
        )

    @cached_property
    def folds(self) -> list[Fold]:
        return self.folds_for(self.samples, self.scheme)

    def folds_for(self, samples: Samples, scheme: Scheme) -> list[Fold]:
        return outer_folds(scheme, samples, self.settings.repeats, self.settings.seed)

    @cached_property
    def sites(self) -> list[str] | None:
        """Of the rows with a label."""
        if not self.site:
            return None
        sites = self.variables.lenient.texts(self.site)
        return sites.fillna("n/a").tolist()[: len(self.cohort.labels)]

    @cached_property
    def features(self) -> FeatureStore:
        cache = Cache(self.settings.work_dir or self.cohort.store.derivatives.root / ".cache")
        return FeatureStore(self.cohort, self.workers, cache)

    @cached_property
    def evaluator(self) -> Evaluator:
        cohort, settings = self.cohort, self.settings
        read = self.variables.table([name for p in self.pipelines for name in p.columns])
        covariates = self._covariate_table
        rows = zip(cohort.parts, cohort.rows_by_part, strict=True)
        return Evaluator(
            self.samples,
            self.scheme,
            self.folds,
            settings.seed,
            "roc_auc" if settings.tune_by == "auc" else "accuracy",
            covariates.join(read.drop(columns=covariates.columns, errors="ignore")),
            self.features.load,
            digest([[part.key_of(row) for row in own] for part, own in rows]),
            settings.refit_inner,
            self.workers,
            self.features.cache,
            settings.device,
        )

    @cached_property
    def permutation_test(self) -> PermutationTest:
        people = [person for person, _ in self.cohort.units[: len(self.cohort.labels)]]
        sites = self.sites or [""] * len(people)
        return PermutationTest(self.evaluator, people, sites, self.settings.permutations)

    def evaluator_for(
        self, labels: np.ndarray | None = None, scheme: Scheme | None = None
    ) -> Evaluator:
        """The same evaluation under other labels or another scheme, with folds drawn for those."""
        samples = self.samples if labels is None else replace(self.samples, labels=labels)
        scheme = scheme or self.scheme
        folds = self.folds_for(samples, scheme)
        return replace(self.evaluator, samples=samples, scheme=scheme, folds=folds)

    @cached_property
    def _covariate_table(self) -> pd.DataFrame:
        return self.variables.covariate_table(self.covariates)

    def _on_parts(self, pipelines: list[Pipeline]) -> list[Pipeline]:
        parts = self.cohort.parts
        if self.settings.fuse:
            return [pipeline.on_parts(range(len(parts)), {}) for pipeline in pipelines]
        conditions = map(self.cohort.conditions, parts)
        return [p.on_parts([i], own) for i, own in enumerate(conditions) for p in pipelines]

    def _check_steps(self, pipeline: Pipeline) -> None:
        if pipeline.name in BASELINES:
            raise UsageError(f"{pipeline.name} is the name of a baseline. Rename that pipeline.")
        is_continuous = not self.cohort.classes.names
        for step in pipeline.steps.values():
            if not step.takes_target(is_continuous):
                able = [
                    s.name for s in registry().steps(step.kind) if s.takes_target(is_continuous)
                ]
                raise UsageError(
                    f"{step.name} does not work with {self.cohort.target}, which "
                    f"{'is continuous' if is_continuous else 'has classes'}. Use one of "
                    f"{', '.join(able)}; or change the target with --extremes or --target-type."
                )
        for name in (name for candidate in pipeline.candidates() for name in candidate.phenotypes):
            option = f"{pipeline.model.name}.phenotypes"
            self.variables.check_is_no_give_away(self.variables.predictor(name, option), option)
        if self.settings.device == "cuda" and hasattr(pipeline.model.cls, "uses_gpu"):
            pipeline.model.make({}, 0, device="cuda").uses_gpu()


def builders_of(pipelines: Iterable[Pipeline]) -> Builders:
    found = {
        pipeline.key(view.builder): (view.builder, pipeline.parameters_of(view.builder))
        for pipeline in pipelines
        for view in pipeline.views
    }
    return list(found.values())
