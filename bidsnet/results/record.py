"""What an evaluation did, counted from its folds. Captions and the methods text rest on this."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from bidsnet.evaluation.estimates import overlap, resamples_people
from bidsnet.evaluation.halves import is_redrawn, repeats_of_a_halving
from bidsnet.evaluation.runs import Runs
from bidsnet.evaluation.shared import learns_from_half
from bidsnet.evaluation.splits import Scheme
from bidsnet.results.added_value import ConditionalTest


@dataclass(frozen=True)
class Record:
    """The counts and facts of one evaluation's folds."""

    scheme: Scheme
    n_folds: int = 0
    """In each repeat. A run without a model has none, and keeps every default here."""
    n_repeats: int = 0
    n_explained_repeats: int = 0
    """Those that permutations, explainers and sweeps used."""
    repeats_of_a_halving: int | None = None
    """How many repeats drew their folds within the same halves. None if each drew them freely."""
    learnt_from_half: Sequence[str] = ()
    """The features steps that were fitted on the half of the cohort without the held-out rows."""
    n_held_out: int = 0
    """Rows, over the folds of the first repeat."""
    n_trainers: int | None = None
    """The rows that meet `--train-where`, if that was given."""
    n_validation: int = 0
    """Rows that the first fold set aside to tune on."""
    inner_splits: Sequence[int] = ()
    """Each number of inner splits that a fold had, ascending."""
    resamples_people: bool = False
    """Whether variances were measured by the bootstrap, and not over the test sets."""
    shares_training: bool = False
    """Whether the test sets depend on each other through the people that they train on."""
    within: str | None = None
    """The column within whose values every metric is computed, under `by:`."""
    adjusted_for: Sequence[str] = ()
    """The columns that are taken out of the features, and held fixed in every metric."""
    unadjusted: Mapping[str, int] = field(default_factory=dict)
    """For each of those, the first repeat's held-out rows that it could not be taken out of."""
    thinned: Sequence[str] = ()
    """The pipelines whose training sets were cut to equal class counts."""
    n_relatives_withheld: int = 0
    """The most rows that a training set lost because a relative was held out."""
    n_tested: int = 0
    """The first repeat's held-out rows in the test of what connectivity adds to the covariates."""
    filled_in: Mapping[str, int] = field(default_factory=dict)
    """The covariates that too few people have for that test, and how many rows lack each."""

    @classmethod
    def of(cls, runs: Sequence[Runs], test: ConditionalTest | None, n_explained: int = 1) -> Self:
        """Count them from the pipelines' runs."""
        first, evaluation = runs[0], runs[0].evaluation
        samples, scheme = evaluation.samples, evaluation.scheme
        fits = [(fold, outcome) for repeat, fold, outcome in first.fits if repeat == 1]
        unadjusted: Counter[str] = Counter()
        for _, outcome in fits:
            unadjusted.update(outcome.unadjusted)
        trainers = samples.among_trainers(np.arange(len(samples.labels)))
        used = min(
            len(f.train) + len(f.omitted) + len(samples.among_trainers(f.test)) for f, _ in fits
        )
        validation = fits[0][0].validation
        held_out = np.concatenate([fold.test for fold, _ in fits])
        thinned = [run for run in runs if any(fold.omitted for _, fold, _ in run.fits)]
        n_repeats = evaluation.folds[-1].repeat
        is_halved = any(fold.half for fold in evaluation.folds)
        keeps_halves = is_halved and is_redrawn(scheme) and n_repeats > 1
        from_half = [
            view.features.name
            for run in runs
            for view in run.pipeline.views
            if learns_from_half(run.pipeline.candidates()[0], view)
        ]
        return cls(
            scheme=scheme,
            n_folds=len(fits),
            n_repeats=n_repeats,
            n_explained_repeats=n_explained,
            repeats_of_a_halving=repeats_of_a_halving(samples) if keeps_halves else None,
            learnt_from_half=list(dict.fromkeys(from_half)) if is_halved else [],
            n_held_out=len(held_out),
            n_trainers=None if samples.may_train is None else len(trainers),
            n_validation=0 if validation is None else len(validation),
            inner_splits=sorted({outcome.inner_splits for *_, outcome in first.fits}),
            resamples_people=resamples_people(first.sets, scheme),
            shares_training=overlap(first.sets, scheme) > 1,
            within=scheme.column if first.sets[0].stands_alone else None,
            adjusted_for=list(samples.adjusted.table) if samples.adjusted else [],
            unadjusted=dict(unadjusted),
            thinned=list(dict.fromkeys(run.pipeline.name for run in thinned)),
            n_relatives_withheld=len(trainers) - used if scheme.column else 0,
            n_tested=int(np.isin(held_out, test.rows).sum()) if test else 0,
            filled_in=test.filled_in if test else {},
        )

    @property
    def predicts(self) -> bool:
        """Whether any model was scored."""
        return self.n_folds > 0

    @property
    def held_fixed(self) -> list[str]:
        """The columns whose differences count in no metric."""
        return list(dict.fromkeys([*([self.within] if self.within else []), *self.adjusted_for]))
