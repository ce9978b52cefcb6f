"""Simulated cohorts of Fisher-z edges, and what `associations` finds in them without any scans."""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pandas as pd

from bidsnet import Atlas
from bidsnet.explainers.adjustment import Adjustment
from bidsnet.explainers.association_tables import Tester
from bidsnet.features.edges import pair_columns

REGIONS = tuple(f"R{number}" for number in range(24))
ATLAS = Atlas("Toy", REGIONS, tuple(range(1, 25)), networks=tuple(np.repeat(list("ABCD"), 6)))
COLUMNS = pair_columns(REGIONS)


@dataclass
class Edges:
    generator: np.random.Generator
    size: int = 60

    def __post_init__(self):
        self.values = self.draw(self.size)
        self.labels = np.arange(self.size) % 2
        self.families = np.arange(self.size)
        self.table = pd.DataFrame({"age": self.generator.uniform(20, 60, self.size)})

    def draw(self, count):
        """As in real scans, edges share their regions' noise and a level for the whole brain."""
        normal = self.generator.normal
        by_region = normal(size=(count, len(REGIONS)))[:, COLUMNS.regions].sum(axis=2)
        return (
            0.1 * normal(size=by_region.shape) + 0.04 * by_region + 0.05 * normal(size=(count, 1))
        )

    def shift(self, cause):
        self.values += np.outer(cause, self.generator.normal(0, 0.2, self.values.shape[1]))

    def test(self, permutations=199, curves="auto"):
        context = SimpleNamespace(
            target="y",
            classes=[]
            if self.labels.dtype.kind == "f"
            else list("abcdefg"[: self.labels.max() + 1]),
            labels=self.labels,
            families=self.families,
            atlas=ATLAS,
            columns=lambda view: [COLUMNS],
            features=lambda view: self.values,
        )
        adjustment = Adjustment.of(self.table, self.labels, curves, self.values)
        seed = int(self.generator.integers(2**31))
        return Tester(context, adjustment, permutations, 3.1, seed).test(SimpleNamespace(name="z"))


def plain(edges):
    pass


def confounded_by_site(edges):
    """Sites differ in their edges' means and spreads, and in their share of patients."""
    site = np.arange(edges.size) % 3
    edges.labels = (edges.generator.random(edges.size) < np.array([0.2, 0.5, 0.8])[site]) * 1
    edges.values *= np.array([0.7, 1, 1.6])[site, None]
    edges.shift(site)
    edges.table["site"] = site.astype(str)


def families(edges):
    """Sibships of one to four share their class, and half of their edges' variance."""
    sizes = edges.generator.integers(1, 5, edges.size)
    edges.families = np.repeat(np.arange(edges.size), sizes)[: edges.size]
    edges.labels = edges.families % 2
    edges.values += edges.draw(edges.size)[edges.families]


def unequal_variances(edges):
    edges.labels = (np.arange(edges.size) < edges.size // 4) * 1
    edges.values *= np.where(edges.labels, 2.5, 1)[:, None]


def missing_regions(edges):
    """Patients more often lack a region, and its edges are far above the others."""
    has_region = np.isin(COLUMNS.regions, [0, 7]).any(axis=1)
    lacks = edges.generator.random(edges.size) < np.where(edges.labels, 0.6, 0.1)
    edges.values += has_region
    edges.values[np.ix_(lacks, has_region)] = np.nan


def age_in_a_u(edges):
    cause = ((edges.table["age"].to_numpy() - 40) / 12) ** 2
    edges.labels = 1.5 * cause + edges.generator.normal(size=edges.size)
    edges.shift(cause)


def faint_u_in_the_score(edges):
    """The curve is too faint in the score to be found there, but strong in the edges."""
    cause = ((edges.table["age"].to_numpy() - 40) / 12) ** 2
    edges.labels = 3 * cause / np.sqrt(edges.size) + edges.generator.normal(size=edges.size)
    edges.shift(cause)


def sparse_features(edges):
    edges.labels = (np.arange(edges.size) < edges.size // 5) * 1
    edges.values *= edges.generator.random(edges.values.shape) < 0.1
    edges.values = np.abs(edges.values)


def three_classes(edges):
    edges.labels = np.arange(edges.size) % 3


def planted(edges):
    """The edges among six regions are higher in patients, by 1.1 standard deviations."""
    edges.values[np.ix_(edges.labels == 1, (COLUMNS.regions < 6).all(axis=1))] += 0.14


def rates(scenario, cohorts, size=60):
    """The share of cohorts with any finding: by max-T, by NBS, in the pairs of networks, by FDR."""
    found = []
    for seed in range(cohorts):
        edges = Edges(np.random.default_rng([seed, size]), size)
        scenario(edges)
        view = edges.test()
        p_values = view.features["p_fwe"], view.features["p_nbs"], view.networks["p_fwe"]
        found.append([(p <= 0.05).any() for p in (*p_values, view.features["p_fdr"])])
    return pd.Series(np.mean(found, axis=0), ["max-T", "NBS", "networks", "FDR"])
