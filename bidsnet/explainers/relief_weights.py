"""How much the regions that only one method finds are worth for classification."""

from dataclasses import dataclass
from itertools import product

import pandas as pd
from pydantic import PositiveInt

from bidsnet import Context, Finding
from bidsnet.explainers.differences import Rate, differing_regions, fill_with_means
from bidsnet.explainers.views import COLUMNS, HyperExplainer, coefficients, hyper_methods
from bidsnet.features.hcc import MEASURES
from bidsnet.figures.hypernetworks import relief_figure
from bidsnet.statistics.relief import relief_weights

_COLUMNS = COLUMNS | {
    "comparison": "The two methods that are compared.",
    "region": "A region that differs between the classes under only one of them.",
    "found_by": "That one.",
    "weight": "The Relief weight of this coefficient under `method`, among these regions'.",
}


@dataclass
class ReliefWeights(HyperExplainer):
    """Relief weights, by method, of the regions that only one of two methods finds.

    Parameters
    ----------
    q : float
        The false-discovery rate at which a region counts as differing between the classes.
    neighbours : int
        How many of each person's nearest hits and misses a weight rests on.
    """

    methods_text = (
        "Relief weights were computed in the whole cohort for the regions that differed most "
        "between the classes."
    )
    q: Rate = 0.05
    neighbours: PositiveInt = 1

    def explain(self, context: Context) -> list[Finding]:
        values = coefficients(context)
        found, is_significant = {}, {}
        for method in hyper_methods(context):
            name = method.name
            found[name], is_significant[name] = differing_regions(context, method, self.q)
        reference, *others = found
        pairs = [[reference, other] for other in others] or [[reference]]
        rows = []
        for pair in pairs:
            finders = {region: name for name in pair for region in found[name]}
            regions = [r for r in finders if sum(r in found[name] for name in pair) == 1]
            if not regions:
                continue
            positions = [context.atlas.names.index(region) for region in regions]
            features = list(product(MEASURES, regions))
            for name in pair:
                X = fill_with_means(values[name][:, :, positions].reshape(len(context.labels), -1))
                weights = relief_weights(X, context.labels == 1, self.neighbours)
                for (measure, region), weight in zip(features, weights, strict=True):
                    finder = finders[region]
                    about_region = region, finder, is_significant[finder]
                    rows.append((" and ".join(pair), name, *about_region, measure, weight))
        names = ["comparison", "method", "region", "found_by", "significant", "measure", "weight"]
        table = pd.DataFrame(rows, columns=names)
        caption = (
            "The Relief weight of each clustering coefficient of the regions that differ between "
            "the classes under only one of two methods. A higher weight separates the classes "
            "better. The regions were chosen on these same people, so the weights are optimistic."
        )
        if lacking := ", ".join(name for name in found if not is_significant[name]):
            caption += f" No region is significant under {lacking}; top regions stand in."
        if not rows:
            caption += " Here the methods found the same regions."
        figures = {"relief-weights": relief_figure(table)} if rows else {}
        return [Finding("relief-weights", "Relief weights", caption, table, _COLUMNS, figures)]
