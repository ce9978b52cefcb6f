"""Which connections go with the target in the whole cohort, with the covariates held fixed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar

import pandas as pd
from pydantic import Field

from bidsnet import Context, Explainer, Finding, Pipeline, parse_pipeline
from bidsnet.explainers import association_words as words
from bidsnet.explainers.adjustment import Adjustment, Curves
from bidsnet.explainers.association_tables import LEVEL, TestedView, Tester
from bidsnet.explainers.views import distinct_views
from bidsnet.figures.connections import (
    Panel,
    brain_figure,
    circle_figure,
    feature_figures,
    network_pairs_figure,
)

_ROWS_IN_EXCERPT = 10
_BY_FEATURE = {
    "p_fwe": "with a family-wise p under 0.05",
    "p_fdr": "at a false-discovery rate of 0.05",
}
_BY_NBS = {"p_nbs": "in a significant component"}
_COLUMNS = {
    "view": "The builder and features. Of tuned values or random clusterings, the first is used.",
    "contrast": "Of more than two classes, those that are compared. A positive t is higher in the "
    "first.",
    "feature": "The feature's name.",
    "region_a": "The region that it involves, or the first of them.",
    "region_b": "The last region, where it involves several.",
    "effect": "For classes, the adjusted difference in residual standard deviations (Cohen's d). "
    "For a score, the partial correlation.",
    "ci_low": "The lower end of the effect's 95% interval, which is not corrected.",
    "ci_high": "The upper end of that interval.",
    "t": "The least-squares t. Positive: higher in the positive class, or with the score.",
    "p": "Its two-sided p-value, from the sandwich variance where `sandwich` is true.",
    "p_fdr": "That p-value after Benjamini-Hochberg correction over the view.",
    "p_fwe": "The family-wise p-value over the view, by max-T.",
    "component": "The connected set of edges past the threshold that it is in, from 1 for the "
    "largest. Each direction has components of its own.",
    "p_nbs": "That component's family-wise p-value. It speaks of the component, not of one edge.",
    "n": "The people who were tested: those who have the covariates and the regions.",
    "slope": "The adjusted difference, or the change for one unit of the score, in the feature's "
    "own unit.",
    "sandwich": "Whether p and the interval allow for relatives or unequal variances.",
}
_OF_NETWORKS = _COLUMNS | {
    "feature": "The pair of networks. Its value is each person's mean over its connections.",
    "region_a": "The first network.",
    "region_b": "The second network.",
    "p_fdr": "The p-value after Benjamini-Hochberg correction over the view's pairs of networks.",
    "p_fwe": "The family-wise p-value over those pairs, by max-T.",
    "component": "Always n/a: pairs of networks form no components.",
    "p_nbs": "Always n/a.",
}


@dataclass
class Associations(Explainer):
    """Each feature against the target, with covariates: FDR, max-T, NBS and pairs of networks.

    Parameters
    ----------
    permutations : int
        How many sign flips the family-wise p-values rest on. Under ``--pipeline none``,
        ``--permutations`` sets it too.
    threshold : float
        The size of t past which a connection can join a component of the network-based statistic.
    curves : {"auto", "always", "never"}
        Whether a numeric covariate gets a spline. With "auto" it does where a line could leave
        it a confound.
    random_state : int
        The seed.
    """

    methods_text = (
        "In the whole cohort, each feature was fitted by least squares on the target. We corrected "
        "for the number of features by the false-discovery rate [@benjamini1995], and family-wise "
        "by the largest statistic (max-T) in {permutations} random sign flips of the residuals "
        "[@desantis2025]. Connections with |t| over {threshold} formed the components of the "
        "network-based statistic [@zalesky2010], whose numbers of edges were tested with the same "
        "flips, over both directions at once. Both tests were adjusted for unequal variances, and "
        "gave less weight to any feature that rested on a few extreme values."
    )
    targets: ClassVar = "any"
    is_default = True

    permutations: Annotated[int, Field(ge=100, le=100_000)] = 5000
    threshold: Annotated[float, Field(gt=0, le=100)] = 3.1
    curves: Curves = "auto"
    random_state: int = 0

    def features_used(self, pipelines: Sequence[Pipeline]) -> list[Pipeline]:
        """Ask for the plain connections, and for each other view that a scan has by itself."""
        part = [pipelines[0].views[0].part]
        stateless = [
            replace(p, views=tuple(view for view in p.views if view.features.cls.stateless))
            for p in pipelines
        ]
        if pipelines[0].views[0].reads_weights:
            edges = parse_pipeline("stored+edges+none", pipelines[0].name).on_parts(part, {})
            return distinct_views([edges.with_parameters(pipelines[0].parameters), *stateless])
        fisher, plain = (
            parse_pipeline(f"pearson+{features}+none").on_parts(part, {})
            for features in ("fisher-z", "edges")
        )
        same_but_for_z = plain.view_key(plain.views[0])
        views = distinct_views([fisher, *stateless])
        return [view for view in views if view.view_key(view.views[0]) != same_but_for_z]

    def explain(self, context: Context) -> list[Finding]:
        used = self.features_used(context.pipelines)
        table = context.confounders()
        adjustment = Adjustment.of(table, context.labels, self.curves, context.features(used[0]))
        tester = Tester(context, adjustment, self.permutations, self.threshold, self.random_state)
        views = [tester.test(view) for view in used]
        features = pd.concat([view.features for view in views], ignore_index=True)
        panels = [panel for view in views for panel in _panels(tester, view, _BY_FEATURE)]
        figures = feature_figures("associations", panels, context.atlas)
        by_nbs = (panel for view in views for panel in _panels(tester, view, _BY_NBS))
        if components := [panel for panel in by_nbs if panel.is_found.any()]:
            draw = brain_figure if context.atlas.coordinates else circle_figure
            figures["associations-nbs"] = draw(components, context.atlas)
        findings = [
            Finding(
                "associations",
                f"Which connections go with {context.target}?",
                words.caption(tester),
                features,
                _COLUMNS,
                figures,
                _excerpt([view.features for view in views], context),
                cautions=list(words.cautions(tester)),
                summary=list(words.summary(tester, views)),
                methods=list(words.methods(tester, views)),
            )
        ]
        if tables := [view.networks for view in views if view.networks is not None]:
            findings.append(_of_networks(tester, tables))
        return findings


def _of_networks(tester: Tester, tables: Sequence[pd.DataFrame]) -> Finding:
    grids = [
        (words.panel_title(rows), rows, contrast.higher)
        for table in tables
        for contrast, rows in tester.by_contrast(table)
    ]
    return Finding(
        "associations-networks",
        "Which pairs of networks?",
        "Each person's mean over the connections within a network, or between two, has the same "
        "model as a single connection. A star marks a family-wise p under 0.05, over the pairs.",
        pd.concat(tables, ignore_index=True),
        _OF_NETWORKS,
        {"associations-networks": network_pairs_figure(grids)},
        _excerpt(tables, tester.context).drop(columns="p_nbs"),
        summary=list(words.summary_of_networks(tester, tables)),
        methods=["The means within each pair of networks were tested so too, and corrected apart."],
    )


def _panels(tester: Tester, view: TestedView, tests: Mapping[str, str]) -> Iterator[Panel]:
    """What to draw of each contrast: the features of the first of some `tests` that finds any."""
    for contrast, rows in tester.by_contrast(view.features):
        column = next((name for name in tests if rows[name].min() < LEVEL), next(iter(tests)))
        yield Panel(
            title=words.panel_title(rows),
            regions=view.columns.regions,
            names=view.columns.names,
            values=rows["t"].to_numpy(),
            is_found=(rows[column] < LEVEL).to_numpy(),
            criterion=tests[column],
            higher=contrast.higher,
            has_matrix=view.has_connections,
            nothing_found="no single one is significant",
        )


def _excerpt(tables: Sequence[pd.DataFrame], context: Context) -> pd.DataFrame:
    """The strongest few of each view."""
    top = pd.concat([table.nsmallest(_ROWS_IN_EXCERPT, ["p_fwe", "p"]) for table in tables])
    columns = ["contrast", "feature", "effect", "ci_low", "ci_high", "t", "p_fdr", "p_fwe", "p_nbs"]
    shown: Any = top.filter(["view", *columns] if len(tables) > 1 else columns)
    return shown.rename(columns={"effect": "Cohen's d" if context.classes else "partial r"})
