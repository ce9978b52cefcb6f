"""The hyper-edges themselves: their sizes, and each class's average one."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from bidsnet import Context, Finding, Hypergraph
from bidsnet.explainers.differences import TOP, Rate, differing_regions
from bidsnet.explainers.views import COLUMNS, HyperExplainer, hyper_methods
from bidsnet.figures.hypernetworks import degrees_figure
from bidsnet.figures.regions import hyperedges_figure
from bidsnet.statistics.scores import mean_of_defined

_COLUMNS = COLUMNS | {
    "degree": "The number of regions in the hyper-edge, its centroid included.",
    "share": "The class's mean share of hyper-edges that have this degree, over all levels.",
    "centroid": "The region whose hyper-edge this is.",
    "level": "The builder's level that is nearest to the one asked for.",
    "member": "One of the regions that the class's hyper-edges hold most often.",
    "frequency": "The share of the class whose hyper-edge holds it.",
}


@dataclass
class EdgeDegrees(HyperExplainer):
    """The distribution of hyper-edge sizes, by method and class."""

    methods_text = "The sizes of the hyper-edges were described in each class."

    def explain(self, context: Context) -> list[Finding]:
        rows, means = [], []
        for method in hyper_methods(context):
            shares = context.map_networks(method, _degree_shares)
            degrees = range(1, np.flatnonzero(shares.any(axis=0)).max() + 1)
            for group, is_member in context.groups():
                mean = shares[is_member].mean(axis=0)
                rows += [(method.name, group, degree, mean[degree]) for degree in degrees]
                means.append((method.name, group, mean @ np.arange(len(mean))))
        table = pd.DataFrame(rows, columns=["method", "group", "degree", "share"])
        caption = "How many regions a hyper-edge holds, its centroid included, over all levels."
        excerpt = pd.DataFrame(means, columns=["method", "group", "mean degree"])
        figures = {"edge-degrees": degrees_figure(table)}
        title = "Hyper-edge sizes"
        return [Finding("edge-degrees", title, caption, table, _COLUMNS, figures, excerpt)]


@dataclass
class AverageHyperedges(HyperExplainer):
    """Each class's average hyper-edge of the regions that differ, on a brain.

    Parameters
    ----------
    q : float
        The false-discovery rate at which a region counts as differing between the classes.
    level : float
        The penalty level whose hyper-edges are averaged. The builder's nearest is used.
    """

    methods_text = (
        "Each class's average hyper-edge at level {level} was found for the regions that differed "
        "most between the classes."
    )
    q: Rate = 0.05
    level: Annotated[float, Field(gt=0, le=1)] = 0.3

    def explain(self, context: Context) -> list[Finding]:
        names, rows = context.atlas.names, []
        for method in hyper_methods(context):
            regions, is_significant = differing_regions(context, method, self.q)
            centroids = [names.index(region) for region in regions]
            held = context.map_networks(method, partial(_membership, centroids, self.level))
            for i, centroid in enumerate(centroids):
                for group, is_member in context.groups():
                    (level,), frequencies = np.split(mean_of_defined(held[is_member, i]), [1])
                    members = average_hyperedge(frequencies, centroid)
                    edge = method.name, names[centroid], is_significant, level.round(9), group
                    rows += [(*edge, len(members), names[m], frequencies[m]) for m in members]
        columns = "method centroid significant level group degree member frequency"
        table = pd.DataFrame(rows, columns=columns.split())
        figures = {
            f"hyperedges-{number}": hyperedges_figure(part, context.atlas, context.classes, TOP)
            for number, (_, part) in enumerate(table.groupby("method", sort=False), 1)
        }
        caption = (
            f"For each region that differs between the classes (the first {TOP} are drawn), the "
            f"regions that its hyper-edge holds most often at level {self.level:g}: as many as "
            "that class's hyper-edges hold on average."
        )
        return [Finding("hyperedges", "Average hyper-edges", caption, table, _COLUMNS, figures)]


def average_hyperedge(frequencies: np.ndarray, centroid: int) -> list[int]:
    """List the centroid and its commonest members: as many as the mean degree, rounded up."""
    degree = int(np.ceil(frequencies.sum() - 1e-9))
    others = [int(i) for i in np.argsort(-frequencies, kind="stable") if i != centroid]
    return [centroid, *others[: degree - 1]]


def _degree_shares(network: Hypergraph) -> np.ndarray:
    degrees = network.incidence.sum(axis=0)
    counts = np.bincount(degrees[degrees > 0], minlength=len(network.regions) + 1)
    return counts / counts.sum()


def _membership(centroids: list[int], level: float, network: Hypergraph) -> np.ndarray:
    """Return a row for each centroid: the level used, then whether each region is a member.

    A missing centroid's row is NaN.
    """
    nearest = np.abs(network.levels - level).argmin()
    held = network.incidence[:, np.array(centroids) * len(network.levels) + nearest].toarray().T
    rows = np.column_stack([np.full(len(held), network.levels[nearest]), held])
    rows[network.missing[centroids]] = np.nan
    return rows
