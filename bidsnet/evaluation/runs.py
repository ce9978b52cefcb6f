"""Every fit of a pipeline, and the metrics that follow from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bidsnet.evaluation.estimates import Estimate, estimates
from bidsnet.evaluation.evaluator import Evaluation, Evaluator
from bidsnet.evaluation.metrics import Fit, HeldOut, held_out_folds, held_out_sets
from bidsnet.evaluation.probes import Outcome
from bidsnet.evaluation.splits import Fold
from bidsnet.pipelines.pipeline import Pipeline


@dataclass(frozen=True, eq=False)
class Runs:
    evaluation: Evaluation
    pipeline: Pipeline
    fits: Sequence[tuple[int, Fold, Outcome]]
    """The repeat, the fold and the outcome of each."""

    @property
    def named(self) -> dict[str, str]:
        """The columns that name it in a table."""
        return {"pipeline": self.pipeline.name, **self.pipeline.conditions}

    @cached_property
    def sets(self) -> list[HeldOut]:
        return held_out_sets(self.evaluation.samples, self.evaluation.scheme, self._answers)

    @cached_property
    def by_fit(self) -> list[HeldOut]:
        """In the order of `fits`."""
        return held_out_folds(self.evaluation.samples, self.evaluation.scheme, self._answers)

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        return self._estimates(self.evaluation.seed)

    @cached_property
    def point_estimates(self) -> dict[str, Estimate]:
        """Without the bootstrap."""
        return self._estimates(None)

    @cached_property
    def _answers(self) -> list[Fit]:
        return [(repeat, fold, np.array(outcome.answers)) for repeat, fold, outcome in self.fits]

    def _estimates(self, seed: int | None) -> dict[str, Estimate]:
        return estimates(self.sets, self.evaluation.samples, self.evaluation.scheme, seed)


def run_pipelines(
    evaluator: Evaluator, pipelines: Sequence[Pipeline], label: str, most_draws: int | None = None
) -> list[Runs]:
    """Each draw of a random builder counts as further repeats."""
    draws = [pipeline.draws()[:most_draws] for pipeline in pipelines]
    outcomes = iter(evaluator.run([draw for several in draws for draw in several], label))
    repeats = evaluator.folds[-1].repeat
    return [
        Runs(
            evaluator,
            pipeline,
            [
                (draw.draw * repeats + fold.repeat, fold, outcome)
                for draw in several
                for fold, outcome in zip(evaluator.folds_of(draw), next(outcomes), strict=True)
            ],
        )
        for pipeline, several in zip(pipelines, draws, strict=True)
    ]
