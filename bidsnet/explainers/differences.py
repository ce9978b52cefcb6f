"""Which features differ between the classes, in the whole cohort."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
import pandas as pd
from pydantic import Field

from bidsnet import Context, Explainer, Finding, Pipeline
from bidsnet.explainers.views import COLUMNS, distinct_views
from bidsnet.figures.regions import MOST_BARS, MOST_ON_BRAIN, differences_figure
from bidsnet.statistics.ks import ks_test
from bidsnet.statistics.multiple import benjamini_hochberg
from bidsnet.statistics.scores import mean_of_defined
from bidsnet.transforms.ks import rank_by_evidence

Rate = Annotated[float, Field(gt=0, lt=1)]
TOP = 10
_COLUMNS = COLUMNS | {
    "method": "The builder and features. Of tuned values or clusterings, the first is used.",
    "feature": "The feature's name.",
    "region": "The region that it involves, or the first of them.",
    "other_region": "The last region, where it involves several.",
    "mean_negative": "Its mean in the negative class, over those who have the region.",
    "mean_positive": "Its mean in the positive class.",
    "statistic": "The Kolmogorov-Smirnov distance between the classes.",
    "p_fdr": "The p-value after Benjamini-Hochberg correction over the method's features.",
    "significant": "Whether p_fdr is at most q.",
}


@dataclass
class GroupDifferences(Explainer):
    """Features that differ between the classes, with corrected p, on a brain.

    Parameters
    ----------
    q : float
        The false-discovery rate at which a feature counts as significant.
    """

    methods_text = (
        "Each feature was compared between the classes in the whole cohort by an exact "
        "Kolmogorov-Smirnov test, without covariates, at a false-discovery rate of {q}."
    )
    needs: ClassVar[str] = "a pipeline whose features are computed per scan"

    q: Rate = 0.05

    def applies_to(self, pipeline: Pipeline) -> bool:
        return bool(distinct_views([pipeline]))

    def explain(self, context: Context) -> list[Finding]:
        methods = distinct_views(context.pipelines)
        tables = [_test_features(context, method, self.q) for method in methods]
        shown = [t[t["significant"]] if t["significant"].any() else t.head(TOP) for t in tables]
        rows = [
            (table["method"].iloc[0], len(table), table["significant"].sum(), table["p_fdr"].min())
            for table in tables
        ]
        caption = (
            "An exact Kolmogorov-Smirnov test of each feature in the whole cohort, at a "
            f"false-discovery rate of {self.q:g} for each method. Where nothing is significant, "
            f"the top {TOP} are shown in grey. At most {MOST_BARS} are named, and {MOST_ON_BRAIN} "
            "drawn on the brain. These tests take no account of covariates."
        )
        table = pd.concat(tables, ignore_index=True)
        figures = {"group-differences": differences_figure(shown, context.atlas, context.classes)}
        excerpt = pd.DataFrame(rows, columns=["method", "features", "significant", "lowest p_fdr"])
        title = "Where the classes differ"
        return [Finding("group-differences", title, caption, table, _COLUMNS, figures, excerpt)]


def _test_features(context: Context, method: Pipeline, q: float) -> pd.DataFrame:
    """Return a row for each feature that both classes have, the strongest evidence first."""
    values, is_positive = context.features(method), context.labels == 1
    distances, p = np.full((2, values.shape[1]), np.nan)
    # Features that the same people have are tested together.
    patterns, pattern_of = np.unique(~np.isnan(values), axis=1, return_inverse=True)
    for number, people in enumerate(patterns.T):
        if is_positive[people].any() and not is_positive[people].all():
            alike = pattern_of == number
            distances[alike], p[alike] = ks_test(values[people][:, alike], is_positive[people])

    columns = method.make(method.views[0].features, 0).columns(context.atlas.names)
    regions = np.array(context.atlas.names)[columns.regions]
    p_fdr = benjamini_hochberg(p)
    table = pd.DataFrame(
        {
            "method": method.name,
            "feature": columns.names,
            "region": regions[:, 0],
            "other_region": regions[:, -1] if regions.shape[1] > 1 else None,
            "mean_negative": mean_of_defined(values[~is_positive]),
            "mean_positive": mean_of_defined(values[is_positive]),
            "statistic": distances,
            "p": p,
            "p_fdr": p_fdr,
            "significant": p_fdr <= q,
        }
    )
    ranking = rank_by_evidence(fill_with_means(values), is_positive, p)
    return table.iloc[ranking].dropna(subset="p")


def differing_regions(context: Context, method: Pipeline, q: float) -> tuple[list[str], bool]:
    """Return the significant regions and True or, if there are none, the top ones and False."""
    table = _test_features(context, method, q)
    significant = table["region"][table["significant"]].unique().tolist()
    return significant or table["region"].unique().tolist()[:TOP], bool(significant)


def fill_with_means(values: np.ndarray) -> np.ndarray:
    """Fill each missing value with its column's mean."""
    return np.where(np.isnan(values), np.nan_to_num(mean_of_defined(values)), values)
