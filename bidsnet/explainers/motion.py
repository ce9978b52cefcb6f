"""QC-FC: how far head motion still shapes each correlation, by distance too."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd
from scipy import stats

from bidsnet import Context, Explainer, Finding, Pipeline, parse_pipeline
from bidsnet.figures.cohort import motion_figure
from bidsnet.statistics.linear import column_correlations, correlation
from bidsnet.statistics.multiple import benjamini_hochberg

_WORRYING_SHARE = 0.25
_EDGES_AT_ONCE = 1000
_COLUMNS = {
    "feature": "The pair of regions.",
    "distance": "Between their centres, in mm; n/a without coordinates.",
    "r": "The correlation across people of their Pearson correlation with mean motion.",
    "p": "Its two-sided p-value.",
    "p_fdr": "That p-value after Benjamini-Hochberg correction over the pairs.",
    "people": "Those whose motion is on record.",
    "median_abs_r": "The median of |r| over the pairs.",
    "median_abs_r_by_chance": "What that median would be if motion had no effect.",
    "share_significant": "The share of pairs with an uncorrected p under 0.05.",
    "distance_dependence": "Spearman's correlation of r with distance.",
}


@dataclass
class MotionAndEdges(Explainer):
    """QC-FC: each Pearson edge's correlation with mean motion, and its dependence on distance."""

    methods_text = (
        "Each Pearson correlation was correlated with mean head motion across people (QC-FC)."
    )
    targets: ClassVar = "any"
    is_default = True
    uses_motion = True
    needs = "functional scans"

    def applies_to(self, pipeline: Pipeline) -> bool:
        return not all(view.reads_weights for view in pipeline.views)

    def features_used(self, pipelines: Sequence[Pipeline]) -> list[Pipeline]:
        """Ask for the Pearson edges, whatever the pipelines are."""
        return [parse_pipeline("pearson+edges+ridge").on_parts([pipelines[0].views[0].part], {})]

    def explain(self, context: Context) -> list[Finding]:
        assert context.motion is not None
        (pearson,) = self.features_used(context.pipelines)
        (columns,) = context.columns(pearson)
        people = context.motion.notna().to_numpy()
        edges, motion = context.features(pearson), context.motion.to_numpy(float)[people]
        starts = range(0, edges.shape[1], _EDGES_AT_ONCE)
        blocks = (edges[people, start : start + _EDGES_AT_ONCE].astype(float) for start in starts)
        r, p = np.hstack([column_correlations(block, motion) for block in blocks])
        distance = np.full_like(r, np.nan)
        if context.atlas.coordinates:
            ends = np.array(context.atlas.coordinates)[columns.regions]
            distance = np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1).round(1)
        table = pd.DataFrame({"feature": columns.names, "distance": distance, "r": r, "p": p})
        table["p_fdr"] = benjamini_hochberg(p)
        tested = table.dropna(subset="r")
        median_t = stats.t.ppf(0.75, len(motion) - 2)  # of |t|, if motion has no effect
        share = (tested["p"] < 0.05).mean()
        dependence, _ = correlation(*tested[["r", "distance"]].rank().to_numpy().T)
        summary = {
            "people": len(motion),
            "median_abs_r": tested["r"].abs().median(),
            "median_abs_r_by_chance": median_t / np.sqrt(median_t**2 + len(motion) - 2),
            "share_significant": share,
            "distance_dependence": dependence,
        }
        caption = (
            "Each connection's correlation, across people, with mean head motion (QC-FC). After "
            "good denoising these centre on zero, about 5% are significant, and they do not depend "
            "on the distance between the regions."
        )
        cautions = []
        if share > _WORRYING_SHARE:
            risk = "a model can read motion from them"
            if not context.evaluator.folds:
                risk = "what is left of it can pass for an effect"
            cautions.append(
                f"Head motion is tied to {share:.0%} of the connections, where chance gives 5%, "
                f"so {risk}."
            )
        figures, overall = {"qc-fc": motion_figure(tested)}, pd.DataFrame([summary])
        title = "Does motion shape the connections?"
        return [
            Finding("qc-fc", title, caption, table, _COLUMNS, figures, overall, cautions),
            Finding("qc-fc-summary", "", "QC-FC over all pairs of regions.", overall, _COLUMNS),
        ]
