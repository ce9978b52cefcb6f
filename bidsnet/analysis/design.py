"""How a cohort is to be analysed: the roles of its columns, its pipelines, and its folds.

A run works this out twice. From names and tables alone, it refuses early what cannot work. Once the
scans have been read, it allows for who had to be excluded, and for copies.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bidsnet.cohort.relatives import Copies, Relatives
from bidsnet.cohort.selection import Selection
from bidsnet.cohort.subsets import find_trainers
from bidsnet.cohort.variables import Variables
from bidsnet.config.settings import Settings
from bidsnet.errors import UsageError
from bidsnet.evaluation.adjusted_target import AdjustedTarget
from bidsnet.evaluation.baselines import linear_pipeline
from bidsnet.evaluation.halves import folds_in_halves
from bidsnet.evaluation.splits import Fold, Samples, Scheme, default_repeats, outer_folds
from bidsnet.evaluation.splitters import Splitter
from bidsnet.pipelines.pipeline import Pipeline

Conditions = Mapping[str, str]
"""A task and an atlas, or whichever of them tells one part of a cohort from the others."""


@dataclass(frozen=True, eq=False, kw_only=True)
class ColumnRoles:
    """What each of a cohort's columns is used for."""

    usual: dict[str, str]
    """By role, the columns that were found by their names, such as age and motion."""
    site: str | None
    confounds: tuple[str, ...]
    predictors: tuple[str, ...]
    named_covariates: list[str]
    """Those of `--covariates`."""
    covariates: list[str]
    """Those of the covariates-only model, which also gets every column that a pipeline reads."""


@dataclass(frozen=True, eq=False, kw_only=True)
class StudyDesign:
    """A cohort, with the pipelines to score on it and the folds to score them in."""

    cohort: Selection
    relatives: Relatives
    roles: ColumnRoles
    specified: list[Pipeline]
    """The pipelines as they were given, with the columns to take out of their features."""
    scheme: Scheme
    samples: Samples
    repeats: int
    folds: list[Fold]

    @property
    def predicts(self) -> bool:
        """False under `--pipeline none`, which has no folds."""
        return self.specified[0].predicts

    @property
    def explained_repeats(self) -> int:
        """How many repeats the permutations, explainers and sweeps use, which multiply the work."""
        settings = self.cohort.settings
        is_given = settings.repeats or self.scheme.splitter
        return min(settings.explained_repeats or (self.repeats if is_given else 1), self.repeats)

    @property
    def pipelines(self) -> list[Pipeline]:
        """The specified pipelines for each task and atlas or, under --fuse, on all of them."""
        return [p for _, pipelines in by_condition(self.cohort, self.specified) for p in pipelines]

    @property
    def linear_baselines(self) -> list[Pipeline]:
        """One for each task and atlas, unless a pipeline has a linear model already."""
        if not self.predicts or any(pipeline.model.is_linear for pipeline in self.specified):
            return []
        like = self.specified[0]
        linear = replace(
            linear_pipeline(self.cohort.holds_weights),
            confounds=like.confounds,
            harmonize=like.harmonize,
            harmonizer=like.harmonizer,
        )
        if like.harmonizer:
            linear = linear.with_parameters(
                {like.harmonizer.name: like.parameters_of(like.harmonizer)}
            )
        return [pipelines[0] for _, pipelines in by_condition(self.cohort, [linear])]

    @property
    def sites(self) -> list[str] | None:
        """The site of each row that has a label, if the cohort has sites."""
        if not self.roles.site:
            return None
        sites = Variables(self.cohort).lenient.texts(self.roles.site)
        return sites.fillna("n/a").tolist()[: len(self.cohort.labels)]

    def draw_folds(self, samples: Samples, scheme: Scheme) -> list[Fold]:
        """Draw folds as the explained repeats were drawn, for other labels or another scheme."""
        return _draw_folds(scheme, samples, self.explained_repeats, self.cohort.settings)


def assign_roles(
    cohort: Selection, pipelines: Sequence[Pipeline], predictors: tuple[str, ...]
) -> ColumnRoles:
    """Find the site, confounds and covariates. Refuse any that is the target again."""
    settings, variables = cohort.settings, Variables(cohort)
    confounds = tuple(variables.predictor(name, "--confounds") for name in settings.confounds)
    if settings.site and variables.name_of(settings.site) == cohort.target:
        variables.predictor(settings.site, "--site")
    usual = variables.lenient.usual() | variables.lenient.of_the_scans()
    site, read = usual.get("site"), list(confounds)
    if pipelines[0].harmonizer:
        if not site:
            raise UsageError("--harmonize needs two sites or more. Name their column with --site.")
        read.append(variables.predictor(site, "--harmonize"))
    for pipeline in pipelines:
        option = f"{pipeline.model.name}.phenotypes"
        for name in dict.fromkeys(n for c in pipeline.candidates() for n in c.phenotypes):
            read.append(variables.predictor(name, option))
            variables.check_is_no_give_away(read[-1], option)
    named = [variables.predictor(n, "--covariates") for n in settings.covariates if n != "none"]
    chosen = named if settings.covariates else variables.default_covariates(usual)
    return ColumnRoles(
        usual=usual,
        site=site,
        confounds=confounds,
        predictors=predictors,
        named_covariates=named,
        covariates=list(dict.fromkeys([*chosen, *read])),
    )


def design_study(
    cohort: Selection,
    roles: ColumnRoles,
    pipelines: Sequence[Pipeline],
    cv: Scheme | Splitter,
    copies: Copies = (),
) -> StudyDesign:
    """Adjust the pipelines, and draw folds that keep relatives and `copies` together."""
    columns: dict[str, Any] = {"confounds": roles.confounds, "predictors": roles.predictors}
    specified = [
        replace(p, **columns, harmonize=roles.site if p.harmonizer else None) for p in pipelines
    ]
    relatives, settings = Relatives(cohort, copies), cohort.settings
    column = cv.column if isinstance(cv, Scheme) else None
    samples = _samples(relatives, column, specified[0].adjusted_for)
    scheme = cv if isinstance(cv, Scheme) else cv.draw(samples)
    given = None if scheme.splitter else settings.repeats
    repeats = given or default_repeats(scheme, samples)
    return StudyDesign(
        cohort=cohort,
        relatives=relatives,
        roles=roles,
        specified=specified,
        scheme=scheme,
        samples=samples,
        repeats=repeats,
        folds=_draw_folds(scheme, samples, repeats, settings) if specified[0].predicts else [],
    )


def _draw_folds(scheme: Scheme, samples: Samples, repeats: int, settings: Settings) -> list[Fold]:
    draw = folds_in_halves if settings.halves else outer_folds
    return draw(scheme, samples, repeats, settings.seed)


def by_condition(
    cohort: Selection, pipelines: Sequence[Pipeline], may_fuse: bool = True
) -> Iterator[tuple[Conditions, list[Pipeline]]]:
    """Put the pipelines on each task and atlas in turn or, under --fuse, on all at once."""
    numbers, holds_weights = range(len(cohort.parts)), cohort.holds_weights
    if cohort.settings.fuse and may_fuse:
        yield {}, [pipeline.on_parts(numbers, {}, holds_weights) for pipeline in pipelines]
        return
    for number in numbers:
        conditions = cohort.conditions(cohort.parts[number])
        yield conditions, [p.on_parts([number], conditions, holds_weights) for p in pipelines]


def _samples(relatives: Relatives, fold_column: str | None, adjusted_for: list[str]) -> Samples:
    cohort = relatives.cohort
    variables, count, column = Variables(cohort), len(cohort.labels), None
    if fold_column:
        values = variables.texts(fold_column)[:count].tolist()
        column = np.array(relatives.with_copies_alike(values), str)
    return Samples(
        labels=cohort.labels,
        groups=relatives.groups[:count],
        classes=cohort.classes.names,
        column=column,
        unlabelled_groups=tuple(relatives.groups[count:].tolist()),
        people=relatives.people[:count],
        adjusted=AdjustedTarget(variables.table(adjusted_for)[:count]) if adjusted_for else None,
        may_part_families=cohort.settings.keep_together == "auto",
        may_train=find_trainers(cohort),
    )
