"""Every fit of a pipeline, and the metrics that follow from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from bidsnet.evaluation.estimates import Estimate, estimates
from bidsnet.evaluation.evaluator import Batch, Evaluation, Evaluator, Request, Ticket
from bidsnet.evaluation.metrics import Fit, HeldOut, held_out_folds, held_out_sets
from bidsnet.evaluation.probes import Outcome
from bidsnet.evaluation.splits import Fold
from bidsnet.evaluation.subsets import compare_subsets, estimates_within
from bidsnet.pipelines.pipeline import Pipeline


@dataclass(frozen=True, eq=False)
class Runs:
    """One pipeline's outcomes in all folds and repeats."""

    evaluation: Evaluation
    pipeline: Pipeline
    fits: Sequence[tuple[int, Fold, Outcome]]
    """The repeat, the fold and the outcome of each."""

    @classmethod
    def from_ticket(cls, evaluation: Evaluation, pipeline: Pipeline, ticket: Ticket) -> Self:
        """Gather the answers to `prediction_requests`. A builder's draws count as more repeats."""
        n_repeats = evaluation.folds[-1].repeat
        fits = [
            (
                request.pipeline.draw * n_repeats + request.fold.repeat,
                request.fold,
                Outcome(**answer),
            )
            for request, answer in ticket
        ]
        return cls(evaluation, pipeline, fits)

    @property
    def named(self) -> dict[str, str]:
        """The columns that name it in a table."""
        return {"pipeline": self.pipeline.name, **self.pipeline.conditions}

    @cached_property
    def sets(self) -> list[HeldOut]:
        """The held-out answers, gathered by their test set."""
        return held_out_sets(self.evaluation.samples, self.evaluation.scheme, self._answers)

    @cached_property
    def by_fit(self) -> list[HeldOut]:
        """The held-out answers of each of `fits`."""
        return held_out_folds(self.evaluation.samples, self.evaluation.scheme, self._answers)

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        """Each metric by name, with all that its interval needs."""
        return self._estimates(self.evaluation.seed)

    @cached_property
    def point_estimates(self) -> dict[str, Estimate]:
        """Each metric by name, without the bootstrap that only an interval needs."""
        return self._estimates(None)

    def within(self, is_member: np.ndarray) -> dict[str, Estimate]:
        """Return each metric among some rows. That is empty if too few of them were held out."""
        return estimates_within(
            self._held, is_member, self.evaluation.samples, self.evaluation.seed
        )

    def compare(self, subsets: Sequence[np.ndarray]) -> dict[str, float]:
        """Return each metric's p-value for being the same in some masks that share no row."""
        return compare_subsets(self._held, subsets, self.evaluation.samples, self.evaluation.seed)

    @cached_property
    def _held(self) -> list[tuple[int, HeldOut]]:
        return [(repeat, held) for (repeat, _, _), held in zip(self.fits, self.by_fit, strict=True)]

    @cached_property
    def _answers(self) -> list[Fit]:
        return [(repeat, fold, np.array(outcome.answers)) for repeat, fold, outcome in self.fits]

    def _estimates(self, seed: int | None) -> dict[str, Estimate]:
        return estimates(self.sets, self.evaluation.samples, self.evaluation.scheme, seed)


def prediction_requests(
    evaluator: Evaluator, pipeline: Pipeline, most_draws: int | None = None
) -> list[Request]:
    """Ask for a pipeline's predictions in each fold, for each draw of a random builder."""
    return [
        request for draw in pipeline.draws()[:most_draws] for request in evaluator.requests(draw)
    ]


def run_pipelines(
    evaluator: Evaluator, pipelines: Sequence[Pipeline], label: str, most_draws: int | None = None
) -> list[Runs]:
    """Cross-validate some pipelines."""
    batch = Batch(evaluator)
    tickets = [batch.submit(prediction_requests(evaluator, p, most_draws)) for p in pipelines]
    batch.run(label)
    return [Runs.from_ticket(evaluator, *pair) for pair in zip(pipelines, tickets, strict=True)]
