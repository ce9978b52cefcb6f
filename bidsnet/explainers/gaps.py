"""Each person's gap between a predicted and an observed score, such as the brain-age gap.

Any model draws its predictions towards the mean, so the raw gap falls as the score rises. Each
fold learns that line from its own training people, and takes it off its held-out people's gaps.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np
import pandas as pd
from pydantic import Field

from bidsnet import Context, Finding, FoldTask, ModelExplainer, Pipeline, Probe
from bidsnet.explainers import gap_words as words
from bidsnet.explainers.adjustment import Adjustment
from bidsnet.figures.performance import gaps_figure
from bidsnet.statistics.feature_models import FeatureModel
from bidsnet.statistics.linear import correlation
from bidsnet.statistics.multiple import holm

_FEWEST_FOR_A_LINE = 6
_FEWEST_TO_COMPARE = 3
_LEAST_SLOPE = 0.1
_OF_THE_TEST = ["difference", "ci_low", "ci_high", "p", "rescaled_difference"]
_COLUMNS = {
    "truth": "The observed value.",
    "predicted": "The held-out prediction, as a mean over the repeats. Under --harmonize or "
    "--confounds, what those columns predict is added back.",
    "gap": "The predicted value less the observed one.",
    "corrected_gap": "The gap, less the line that the fold's training people show between their "
    "gaps and their observed values.",
    "rescaled_gap": "The corrected gap over the slope of predicted on observed values, which "
    "undoes the shrinking of a true gap. It is n/a where that slope is under 0.1.",
    "group": "The person's group. The first is that of those who are trained on.",
    "n": "The people in the group who were held out.",
    "mae": "The mean size of their raw gaps.",
    "gap_r": "The correlation of their raw gaps with the target.",
    "corrected_r": "That of their corrected gaps.",
    "mean": "Their mean corrected gap.",
    "sd": "Its standard deviation.",
    "difference": "That mean less the first group's, with the target and the covariates fixed.",
    "rescaled_difference": "That difference in the rescaled gap.",
    "p": "The difference's two-sided p-value, with Holm's correction over groups and pipelines.",
}


@dataclass(frozen=True, eq=False)
class _BiasLine(Probe):
    """Gives the slope and intercept of the gap on the target, among the training rows."""

    inner_folds: int

    def __call__(self, task: FoldTask, pipeline: Pipeline) -> np.ndarray:
        if len(np.unique(task.groups)) < _FEWEST_FOR_A_LINE:
            return np.full(2, np.nan)
        # A model fits its own training rows too well to show its bias there.
        tuned = task.quickest(pipeline).fit(pipeline).pipeline
        positions, answers = task.inner_answers(tuned, self.inner_folds)
        truth = task.labels[positions]
        if not np.ptp(truth):
            return np.full(2, np.nan)
        return np.polyfit(truth, answers[:, -1] - truth, 1)


@dataclass
class Gaps(ModelExplainer):
    """Predicted less observed, corrected for its bias in each fold, and compared between groups.

    Parameters
    ----------
    inner_folds : int
        The folds in which each training set is predicted, to find the bias. Fewer are quicker, but
        their models are weaker than the fold's own, so they correct a little too much.
    """

    methods_text = (
        "A person's gap was their held-out prediction less their observed value. To correct its "
        "bias [@beheshti2019], each fold's training people were predicted in up to {inner_folds} "
        "inner folds, and the line of their gaps on the target was subtracted from the gaps of "
        "those held out."
    )
    targets: ClassVar = "continuous"
    uses_all_repeats: ClassVar[bool] = True
    runs_with = "train_where"

    inner_folds: Annotated[int, Field(ge=2, le=100)] = 20

    def probe(self, context: Context, pipeline: Pipeline) -> Probe:
        return _BiasLine(self.inner_folds)

    def explain(self, context: Context) -> list[Finding]:
        groups = context.training_groups()
        by_pipeline = [self._gaps(context, pipeline, groups) for pipeline in context.pipelines]
        rows = by_pipeline[0].index
        covariates = context.row_confounders().drop(columns=[groups.name], errors="ignore")
        covariates[context.target] = context.evaluator.samples.labels
        adjustments = dict(_adjustments(groups[rows], covariates.loc[rows]))
        compared = pd.DataFrame(
            [row for gaps in by_pipeline for row in _compare(context, gaps, adjustments)]
        )
        # Without a prediction of the target, a gap would be only some other mixture of features.
        idle = [
            p.name
            for p in context.pipelines
            if not context.runs_of(p).estimates["r"].interval()[0] > 0
        ]
        compared.loc[compared["pipeline"].isin(idle), _OF_THE_TEST] = np.nan
        compared["p"] = holm(compared["p"].to_numpy(float))
        table = pd.concat(by_pipeline, ignore_index=True)
        caption = (
            f"The gap is the held-out prediction of {context.target} less its observed value. "
            "Predictions are drawn towards the mean, so the raw gap falls as the target rises. The "
            "corrected gap is without the line that each fold's training people show. It uses "
            "the person's own value, so it is no prediction, and no measure of accuracy. A true "
            "gap shrinks as the predictions do, which the rescaled gap undoes."
        )
        shown = ["pipeline", "group", "n", "mae", "mean", "difference", "ci_low", "ci_high", "p"]
        return [
            Finding(
                "gaps",
                "Gaps between predicted and observed",
                caption,
                table,
                _COLUMNS,
                {"gaps": gaps_figure(table, context.target)},
                compared[shown].rename(columns={"mean": "corrected gap"}),
                cautions=list(words.cautions(context, compared, adjustments, idle)),
                summary=list(words.summary(context, compared, adjustments, groups.name)),
                methods=list(words.methods(adjustments, groups.name)),
            ),
            Finding("gaps-groups", "", "The gaps of each group.", compared, _COLUMNS),
        ]

    def _gaps(self, context: Context, pipeline: Pipeline, groups: pd.Series) -> pd.DataFrame:
        """A row for each one whom a fold with a line holds out, indexed as the evaluator's are."""
        samples = context.evaluator.samples
        predictions = [
            pd.Series(np.array(outcome.answers)[:, -1] + samples.offsets(fold), fold.test)
            for _, fold, outcome in context.runs_of(pipeline).fits
        ]
        lines = []
        for fold, (slope, intercept) in self.probed(context, pipeline):
            trend = intercept + slope * (samples.labels[fold.test] - samples.offsets(fold))
            lines.append(pd.DataFrame({"trend": trend, "slope": 1 + slope}, fold.test))
        line = pd.concat(lines).groupby(level=0).mean()
        rows = line.index
        predicted = pd.concat(predictions).groupby(level=0).mean()[rows]
        gap = predicted - samples.labels[rows]
        slope = line["slope"].mean()
        return context.identities.loc[rows].assign(
            pipeline=pipeline.name,
            truth=samples.labels[rows],
            predicted=predicted,
            gap=gap,
            corrected_gap=gap - line["trend"],
            rescaled_gap=(gap - line["trend"]) / (slope if slope >= _LEAST_SLOPE else np.nan),
            group=groups[rows],
        )


def _adjustments(
    groups: pd.Series, covariates: pd.DataFrame
) -> Iterator[tuple[str, tuple[pd.Series, Adjustment]]]:
    first, *others = groups.cat.categories
    for name in others:
        is_member = groups[groups.isin([first, name])] == name
        if min(is_member.sum(), (~is_member).sum()) >= _FEWEST_TO_COMPARE:
            # The gap is often curved in the target, which groups seldom match in every respect.
            table = covariates.loc[is_member.index]
            adjustment = Adjustment.of(table, is_member.to_numpy(int), "always")
            yield name, (is_member.iloc[adjustment.rows], adjustment)


def _compare(
    context: Context, gaps: pd.DataFrame, adjustments: words.Adjustments
) -> Iterator[dict[str, Any]]:
    """Describe each group, and test it against the first."""
    for name, rows in gaps.groupby("group", observed=True):
        truth, corrected = rows["truth"].to_numpy(), rows["corrected_gap"]
        difference = low = high = rescaled = p = np.nan
        if name in adjustments:
            is_member, adjustment = adjustments[name]
            families = context.evaluator.samples.groups[is_member.index]
            units = np.unique(families, return_inverse=True)[1]
            model = FeatureModel(is_member.to_numpy(float), adjustment.span(), units)
            values = gaps.loc[is_member.index, ["corrected_gap", "rescaled_gap"]].to_numpy()
            effects = model.fit([values])
            (difference, rescaled), p = effects.slope, effects.p[0]
            low, high = (end[0] for end in effects.slope_interval())
        yield {
            "pipeline": rows["pipeline"].iloc[0],
            "group": name,
            "n": rows["participant_id"].nunique(),
            "mae": rows["gap"].abs().mean(),
            "gap_r": correlation(rows["gap"].to_numpy(), truth)[0],
            "corrected_r": correlation(corrected.to_numpy(), truth)[0],
            "mean": corrected.mean(),
            "sd": corrected.std(),
            "difference": difference,
            "ci_low": low,
            "ci_high": high,
            "p": p,
            "rescaled_difference": rescaled,
        }
