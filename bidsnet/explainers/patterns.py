"""The activation patterns of linear models (Haufe et al. 2014).

A weight can be large only to cancel noise. The pattern, cov(feature, score), is large only where
a feature carries what the score does.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import ndtr

from bidsnet import Columns, Context, Finding, FoldTask, ModelExplainer, Pipeline, Probe
from bidsnet.explainers.views import network_pairs
from bidsnet.figures.importance import patterns_figure
from bidsnet.statistics.linear import association_z
from bidsnet.statistics.multiple import benjamini_hochberg
from bidsnet.statistics.scores import indicators, is_continuous

_LEVEL = 0.05
_COLUMNS = {
    "class": "Of more than two classes, the one whose score it is.",
    "view": "The view's number in the pipeline, with its builder and features.",
    "feature": "The feature's name.",
    "region": "The region, or the first that the feature involves.",
    "other_region": "The last region, where it involves several.",
    "network": "The network of a feature's first region.",
    "other_network": "The network of its last region.",
    "features": "How many features are averaged.",
    "pattern": "The covariance of the feature with the standardised score in the training fold, as "
    "a mean over the folds. Positive: higher with the positive class, or with the target.",
    "sd": "Its standard deviation over the folds.",
    "p_fdr": "Whether the feature itself goes with the target in the pattern's direction: the "
    "p-value of that in the training people, after Benjamini-Hochberg correction over the view. "
    "It is 1 where the feature goes the other way.",
    "supported": "How many of those features have a p_fdr under 0.05.",
    "strength": "The root mean square of the features' patterns.",
}


class _Pattern(Probe):
    """Gives (the pattern, z against the target) × outputs × the columns of all views."""

    version: ClassVar[int] = 2

    def __call__(self, task: FoldTask, pipeline: Pipeline) -> np.ndarray:
        fitted = task.quickest(pipeline).fit(pipeline)
        scores = fitted.stage.output.values @ np.atleast_2d(fitted.model.coef_).T
        scores = (scores - scores.mean(axis=0)) / np.maximum(scores.std(axis=0), 1e-300)
        views = [source.output.values for source in fitted.stage.sources]
        patterns = np.hstack([scores.T.astype(X.dtype) @ X for X in views]) / len(scores)
        labels = task.labels
        targets = labels[:, None] if is_continuous(labels) else indicators(labels, scores.shape[1])
        z = np.hstack([association_z(X[: len(labels)], targets, task.groups) for X in views])
        return np.array([patterns, z])


@dataclass
class Patterns(ModelExplainer):
    """Haufe patterns of linear models by edge, region and network pair, with their support."""

    needs = "a pipeline with a linear model, such as ridge or logistic"
    is_default = True
    methods_text = (
        "Linear models were interpreted through their activation patterns [@haufe2014], and each "
        "feature was tested against the target with false-discovery correction."
    )

    def applies_to(self, pipeline: Pipeline) -> bool:
        return pipeline.model.is_linear

    def probe(self, context: Context, pipeline: Pipeline) -> Probe:
        return _Pattern()

    def explain(self, context: Context) -> list[Finding]:
        by_view = [view for p in context.pipelines for view in self._tables(context, p)]
        edges, regions, networks = (
            pd.concat(tables, ignore_index=True) for tables in zip(*by_view, strict=True)
        )
        higher = "in that class" if context.classes else "with the target"
        if len(context.classes) == 2:
            higher = f"in {context.classes[1]}"
        caption = (
            "Each feature's covariance with the model's score (its activation pattern), averaged "
            f"over the training folds. A positive pattern is higher {higher}. The bars give "
            "each region's strength, which has no direction. A model of noise has a pattern too, "
            "so the corrected p says whether the feature itself goes with the target, without "
            f"regard to the covariates: {(edges['p_fdr'] < _LEVEL).sum():,} of {len(edges):,} do "
            "at 0.05. A region paired with itself is the diagonal of tangent features: how much "
            "of its signal the other regions do not share."
        )
        top = pd.concat([features[:10] for features, _, _ in by_view])
        top = top.drop(columns=["region", "other_region", "sd"])
        top = top.drop(columns="view") if top["view"].nunique() == 1 else top
        figures = {"patterns": patterns_figure(by_view, context.atlas, higher)}
        of_regions = "The patterns of each region's features."
        of_networks = "The patterns of each pair of networks."
        findings = [
            Finding("patterns", "Where in the brain?", caption, edges, _COLUMNS, figures, top),
            Finding("patterns-regions", "", of_regions, regions, _COLUMNS),
            Finding("patterns-networks", "", of_networks, networks, _COLUMNS),
        ]
        return [finding for finding in findings if len(finding.table)]

    def _tables(self, context: Context, pipeline: Pipeline) -> list[list[pd.DataFrame]]:
        """Features, regions and network pairs, for each output and view."""
        patterns, z = np.stack([values for _, values in self.probed(context, pipeline)], axis=1)
        z = z.mean(axis=0) * np.sign(patterns.mean(axis=0))
        p_values = np.where(z > 0, 2 * ndtr(-np.abs(z)), 1.0)
        views, tables = context.columns(pipeline), []
        ends = np.cumsum([0, *(len(columns.names) for columns in views)])
        for output in range(patterns.shape[1]):
            for number, view in enumerate(pipeline.views):
                heading = {"pipeline": pipeline.name}
                if patterns.shape[1] > 1:
                    heading["class"] = context.classes[output]
                heading["view"] = f"{number + 1}: {context.name_view(view)}"
                span = slice(ends[number], ends[number + 1])
                by_fold, p = patterns[:, output, span], p_values[output, span]
                of_view = _tabulate_view(by_fold, p, views[number], context)
                tables.append([t.assign(**heading)[[*heading, *t.columns]] for t in of_view])
        return tables


def _tabulate_view(
    by_fold: np.ndarray, p_values: np.ndarray, columns: Columns, context: Context
) -> list[pd.DataFrame]:
    """One view's patterns by feature, by region and by pair of networks."""
    p_fdr, names = benjamini_hochberg(p_values), np.array(context.atlas.names, object)
    first, last = columns.regions[:, 0], columns.regions[:, -1]
    features = pd.DataFrame(
        {
            "feature": columns.names,
            "region": names[first],
            "other_region": np.where(first == last, None, names[last]),
            **_summary(by_fold),
            "p_fdr": p_fdr,
        }
    )
    return [
        features.sort_values("pattern", key=lambda values: -values.abs(), kind="stable"),
        _by_region(by_fold, p_fdr, first, last, names),
        _by_network(by_fold, p_fdr, columns.regions, context.atlas.networks),
    ]


def _summary(by_fold: np.ndarray) -> dict[str, np.ndarray]:
    mean = by_fold.mean(axis=0)
    spread = by_fold.std(axis=0, ddof=1) if len(by_fold) > 1 else mean * np.nan
    return {"pattern": mean, "sd": spread}


def _group(
    by_fold: np.ndarray, p_fdr: np.ndarray, groups: np.ndarray, columns: np.ndarray
) -> tuple[np.ndarray, pd.DataFrame]:
    """The groups that have columns, and a row for each."""
    present, group_of, counts = np.unique(groups, return_inverse=True, return_counts=True)
    means = sparse.csr_array(
        (1 / counts[group_of], (group_of, columns)), (len(present), by_fold.shape[1])
    )
    strength = np.sqrt(means @ by_fold.mean(axis=0) ** 2)
    summary = {"features": counts, **_summary((means @ by_fold.T).T), "strength": strength}
    summary["supported"] = np.bincount(group_of, p_fdr[columns] < _LEVEL).astype(int)
    return present, pd.DataFrame(summary)


def _by_region(
    by_fold: np.ndarray, p_fdr: np.ndarray, first: np.ndarray, last: np.ndarray, names: np.ndarray
) -> pd.DataFrame:
    pairs = np.flatnonzero(first != last)
    regions, table = _group(
        by_fold, p_fdr, np.r_[first, last[pairs]], np.r_[np.arange(len(first)), pairs]
    )
    table.insert(0, "region", names[regions])
    return table.sort_values("strength", ascending=False, kind="stable")


def _by_network(
    by_fold: np.ndarray, p_fdr: np.ndarray, regions: np.ndarray, networks: tuple[str, ...] | None
) -> pd.DataFrame:
    if not networks:
        return pd.DataFrame()
    pairs, pair_of = network_pairs(regions, networks)
    return pairs.join(_group(by_fold, p_fdr, pair_of, np.arange(len(regions)))[1])
