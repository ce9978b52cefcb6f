"""How the clustering coefficients of different methods compare."""

from dataclasses import dataclass
from itertools import combinations
from typing import Annotated, ClassVar

import numpy as np
import pandas as pd
from pydantic import Field

from bidsnet import Context, Finding
from bidsnet.explainers.views import COLUMNS, HyperExplainer, coefficients
from bidsnet.features.hcc import MEASURES
from bidsnet.figures.hypernetworks import agreement_figure, mean_hcc_figure
from bidsnet.statistics.linear import adjusted_r2, correlation
from bidsnet.statistics.multiple import benjamini_hochberg
from bidsnet.statistics.permutation import sign_flip_test
from bidsnet.statistics.scores import mean_of_defined

_COLUMNS = COLUMNS | {
    "reference": "The method that the other is regressed on: the lasso, or else the first.",
    "measure": "The clustering coefficient; `all` pools the three.",
    "n": "The number of points.",
    "slope": "Of the regression of standardised class means, so also their correlation.",
    "adjusted_r2": "The adjusted R² of that regression.",
    "region": "The region.",
    "z": "The class's mean for the region, standardised over the regions.",
    "method_a": "The first method.",
    "method_b": "The second method.",
    "mean_a": "The class's mean, under the first method, of each person's mean over the regions.",
    "mean_b": "The same under the second method.",
    "sd_a": "The standard deviation between people, under the first method.",
    "sd_b": "The same under the second method.",
}


class _Comparison(HyperExplainer):
    needs: ClassVar[str] = "pipelines with two different hyper-networks"
    fewest_methods: ClassVar[int] = 2


@dataclass
class Agreement(_Comparison):
    """Agreement of regional HCCs between methods, as adjusted R²."""

    methods_text = (
        "The hyper-network methods were compared by the adjusted R² of their regional clustering "
        "coefficients."
    )

    def explain(self, context: Context) -> list[Finding]:
        values = coefficients(context)
        reference, *others = values
        rows, points = [], []
        for group, is_member in context.groups():
            profiles = {name: _profile(array[is_member]) for name, array in values.items()}
            for name, profile in profiles.items():
                points += [
                    (name, group, measure, region, z)
                    for measure, row in zip(MEASURES, profile, strict=True)
                    for region, z in zip(context.atlas.names, row, strict=True)
                ]
            for name in others:
                x, y = profiles[reference], profiles[name]
                pairs = [*zip(MEASURES, x, y, strict=True), ("all", x.ravel(), y.ravel())]
                for measure, of_reference, of_other in pairs:
                    r, n = correlation(of_reference, of_other)
                    rows.append((name, reference, group, measure, n, r, adjusted_r2(r, n)))
        columns = ["method", "reference", "group", "measure", "n", "slope", "adjusted_r2"]
        table = pd.DataFrame(rows, columns=columns)
        regional = pd.DataFrame(points, columns=["method", "group", "measure", "region", "z"])
        caption = (
            "Each point is a region: a class's mean clustering coefficient, standardised over the "
            f"regions, under one method against that under {reference}."
        )
        figures = {"hcc-agreement": agreement_figure(regional, table)}
        title = "Do the methods agree on regions?"
        return [
            Finding("hcc-agreement", title, caption, table, _COLUMNS, figures),
            Finding("hcc-agreement-points", "", "The points of hcc-agreement.", regional, _COLUMNS),
        ]


@dataclass
class MeanCoefficients(_Comparison):
    """Mean HCCs compared between methods within each class, by permutation with FDR.

    Parameters
    ----------
    permutations : int
        The number of sign flips in each test.
    random_state : int
        The seed.
    """

    methods_text = (
        "Mean clustering coefficients were compared between the methods by {permutations} sign "
        "flips, with false-discovery correction."
    )
    permutations: Annotated[int, Field(ge=100, le=1_000_000)] = 10_000
    random_state: int = 0

    def explain(self, context: Context) -> list[Finding]:
        means = {name: np.nanmean(array, axis=2) for name, array in coefficients(context).items()}
        rows = []
        for group, is_member in context.groups():
            for first, second in combinations(means, 2):
                a, b = means[first][is_member], means[second][is_member]
                pvalues = sign_flip_test(a - b, self.permutations, self.random_state)
                summary = a.mean(axis=0), b.mean(axis=0), a.std(0, ddof=1), b.std(0, ddof=1)
                for measure, *numbers in zip(MEASURES, *summary, pvalues, strict=True):
                    rows.append((group, measure, first, second, *numbers))
        columns = "group measure method_a method_b mean_a mean_b sd_a sd_b p"
        table = pd.DataFrame(rows, columns=columns.split())
        table["p_fdr"] = benjamini_hochberg(table["p"].to_numpy())
        caption = (
            "Each person's clustering coefficient, averaged over the regions; bars are the class's "
            "mean and standard deviation. Methods are compared within each class by a paired test "
            f"of {self.permutations} sign flips, with false-discovery correction."
        )
        figures = {"mean-hcc": mean_hcc_figure(table)}
        title, excerpt = "Mean clustering by method", table.drop(columns=["sd_a", "sd_b"])
        return [Finding("mean-hcc", title, caption, table, _COLUMNS, figures, excerpt)]


def _profile(values: np.ndarray) -> np.ndarray:
    """Return measures × regions: the mean over people, standardised over the regions."""
    means = mean_of_defined(values)
    centred = means - np.nanmean(means, axis=1, keepdims=True)
    spread = np.nanstd(means, axis=1, keepdims=True)
    return centred / np.where(spread > 1e-12, spread, np.nan)
