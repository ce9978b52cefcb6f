"""The held-out score against the number of people who are trained on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar

import numpy as np
import pandas as pd
from pydantic import Field

from bidsnet import Context, Explainer, Finding, Fold, Pipeline, Request
from bidsnet.figures.names import METRIC_NAMES
from bidsnet.figures.performance import learning_curve_figure

_FEWEST_PEOPLE, _FEWEST_GROUPS_IN_A_CLASS = 10, 3
_COLUMNS = {
    "n_train": "The number of people who were trained on, as a mean over the folds.",
    "share": "That number, over the size of a whole training set.",
    "mean": "The held-out metric. Every size is scored on the same people.",
    "sd": "Its standard deviation over the folds.",
}


@dataclass
class LearningCurve(Explainer):
    """The held-out score of each pipeline, trained on more and more people.

    Parameters
    ----------
    sizes : sequence of float
        The smaller training sets: as shares of a whole one or, from 2 on, as numbers of people.
        A size is skipped if it has under 10 people, or under 3 people or families of a class.
    random_state : int
        The seed.
    """

    methods_text = (
        "For a learning curve, every step of a pipeline was fitted again on nested random subsets "
        "of each training set, which kept families whole and the classes' shares, and was scored "
        "on the same held-out people."
    )
    targets: ClassVar = "any"
    explains_models: ClassVar[bool] = True

    sizes: tuple[Annotated[float, Field(gt=0, allow_inf_nan=False)], ...] = (0.1, 0.25, 0.5, 0.75)
    random_state: int = 0

    def requests(self, context: Context) -> list[Request]:
        """Ask for each pipeline's predictions at each size, in the order of its folds."""
        return [
            Request(pipeline, fold)
            for pipeline in context.pipelines
            for folds in self._folds_by_size(context, pipeline)
            for fold in folds
        ]

    def explain(self, context: Context) -> list[Finding]:
        table = pd.DataFrame([row for p in context.pipelines for row in self._rows(context, p)])
        metric, chance = context.evaluator.main_metric, context.evaluator.chance
        main = table[table["metric"] == metric]
        caption = (
            "Each pipeline was trained on random parts of each training set, and scored on the "
            "same held-out people. The band is the 95% interval. A curve that still climbs at its "
            "end would gain from a larger cohort."
        )
        cautions = []
        if main["n_train"].nunique() < 2:
            cautions = ["The training sets are too small for a learning curve of these sizes."]
        summary = [
            f"The {METRIC_NAMES[metric]} of {name} is {rows['mean'].iloc[0]:z.2f} when it trains "
            f"on {rows['n_train'].iloc[0]:,} people, and {rows['mean'].iloc[-1]:z.2f} on "
            f"{rows['n_train'].iloc[-1]:,}."
            for name, rows in main.groupby("pipeline", sort=False)
            if len(rows) > 1
        ]
        figures = {"learning-curve": learning_curve_figure(main, metric, chance)}
        excerpt = main.drop(columns=["share", "sd"]).rename(columns={"n_train": "trained on"})
        return [
            Finding(
                "learning-curve",
                "Would more people help?",
                caption,
                table,
                _COLUMNS,
                figures,
                excerpt,
                cautions=cautions,
                summary=summary,
            )
        ]

    def _rows(self, context: Context, pipeline: Pipeline) -> Iterator[dict[str, Any]]:
        whole = context.evaluator.folds_of(pipeline)
        answered = [pair for pair in context.answers if pair[0].pipeline.name == pipeline.name]
        for start in range(0, len(answered), len(whole)):
            requests, outcomes = zip(*answered[start : start + len(whole)], strict=True)
            # With the whole folds, each interval allows for the people that the test sets share.
            answers = zip(whole, (outcome["answers"] for outcome in outcomes), strict=True)
            count = _mean_people(context, [request.fold for request in requests])
            size = {"n_train": round(count), "share": count / _mean_people(context, whole)}
            for metric, estimate in context.estimate(answers).items():
                low, high = estimate.interval()
                yield {
                    "pipeline": pipeline.name,
                    **size,
                    "metric": metric,
                    "mean": estimate.mean,
                    "sd": estimate.sd,
                    "ci_low": low,
                    "ci_high": high,
                }

    def _folds_by_size(self, context: Context, pipeline: Pipeline) -> Iterator[list[Fold]]:
        """The folds of each size that can be trained on, and last the whole ones."""
        samples, whole = context.evaluator.samples, list(context.evaluator.folds_of(pipeline))
        classes = samples.labels if context.classes else np.zeros(len(samples.labels), int)
        places = [
            _places(classes[fold.train], samples.groups[fold.train], [self.random_state, number])
            for number, fold in enumerate(whole)
        ]

        def can_train(rows: np.ndarray) -> bool:
            by_class = (samples.groups[rows[classes[rows] == c]] for c in range(classes.max() + 1))
            fewest = min(len(np.unique(groups)) for groups in by_class)
            n_people = context.identities["participant_id"].iloc[rows].nunique()
            return n_people >= _FEWEST_PEOPLE and fewest >= _FEWEST_GROUPS_IN_A_CLASS

        count = _mean_people(context, whole)
        for share in sorted({size if size < 2 else size / count for size in self.sizes}):
            trains = [fold.train[place < share] for fold, place in zip(whole, places, strict=True)]
            is_smaller = sum(map(len, trains)) < sum(len(fold.train) for fold in whole)
            if is_smaller and all(map(can_train, trains)):
                # Without its half, a fold learns nothing at all from those who are left out.
                yield [
                    replace(fold, train=train, validation=None, omitted=(), half=None)
                    for fold, train in zip(whole, trains, strict=True)
                ]
        yield whole


def _places(classes: np.ndarray, groups: np.ndarray, seed: list[int]) -> np.ndarray:
    """Give each row its group's place, from 0 to 1, in a random order of that class's groups."""
    _, first_rows, group_of = np.unique(groups, return_index=True, return_inverse=True)
    generator, places = np.random.default_rng(seed), np.empty(len(first_rows))
    for label in np.unique(classes[first_rows]):
        members = np.flatnonzero(classes[first_rows] == label)
        places[members] = (generator.permutation(len(members)) + 0.5) / len(members)
    return places[group_of]


def _mean_people(context: Context, folds: Sequence[Fold]) -> float:
    people = context.identities["participant_id"].factorize()[0]
    return float(np.mean([len(np.unique(people[fold.train])) for fold in folds]))
