"""One step of each kind. Copy this package, rename it, and keep what you need."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import pandas as pd
from pydantic import Field, PositiveInt
from scipy import stats
from sklearn.base import BaseEstimator, ClassifierMixin, OneToOneFeatureMixin, TransformerMixin
from sklearn.linear_model import LogisticRegression

import bidsnet


@dataclass
class Spearman(bidsnet.Builder):
    """Spearman's rank correlation of each pair of regions."""

    methods_text = "Spearman's rank correlation of each pair of regions"

    def build(self, signals: bidsnet.Signals) -> bidsnet.MatrixNetwork:
        # A missing region is NaN throughout, and its ranks and correlations stay so.
        ranks = [stats.rankdata(run, axis=0) for run in signals.runs]
        matrix = bidsnet.Signals.from_series(ranks, signals.regions).correlation
        return bidsnet.MatrixNetwork(signals.regions, signals.missing, matrix)


@dataclass
class HeatKernel(bidsnet.Features):
    """Each region's heat-kernel signature, from the spectrum of the hypergraph's Laplacian."""

    takes = "hypergraph"
    methods_text = "each region's heat-kernel signature at the times {times}"

    times: tuple[PositiveInt, ...] = (1, 4, 16)  # a tuple is one value; a list would be tuned

    def transform(self, networks: Sequence[bidsnet.Hypergraph]) -> np.ndarray:
        return np.array([self._signature(network).ravel() for network in networks])

    def columns(self, regions: Sequence[str]) -> bidsnet.Columns:
        names = [f"heat{time}_{region}" for time in self.times for region in regions]
        positions = [[position] for _ in self.times for position in range(len(regions))]
        return bidsnet.Columns(names, np.array(positions))  # each column involves one region

    def _signature(self, network: bidsnet.Hypergraph) -> np.ndarray:
        """Return times × regions, with NaN for a missing region."""
        incidence = network.incidence.toarray()
        degrees = np.outer(incidence.sum(axis=1), incidence.sum(axis=0))
        walk = incidence / np.sqrt(degrees.clip(min=1))
        values, vectors = np.linalg.eigh(np.eye(len(walk)) - walk @ walk.T)
        signature = np.exp(-np.outer(self.times, values)) @ (vectors**2).T
        return np.where(network.missing, np.nan, signature)


@dataclass(eq=False, repr=False)
class Winsorize(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Clip each feature at its quantiles in the training fold."""

    uses_labels: ClassVar = False
    methods_text = "clipping of each feature's outer {share} on either side"

    share: Annotated[float, Field(gt=0, lt=0.5)] = 0.025

    def fit(self, X: np.ndarray, y: Any = None) -> Self:
        self.low_, self.high_ = np.quantile(X, [self.share, 1 - self.share], axis=0)
        return self

    def transform(self, X: np.ndarray) -> np.ndarray:
        return np.clip(X, self.low_, self.high_)


@dataclass(eq=False, repr=False)
class ConnectomeModel(ClassifierMixin, BaseEstimator):
    """Connectome-based predictive modelling: sums of the edges that go with the class."""

    regularises: ClassVar = {"p": "low"}
    methods_text = "connectome-based predictive modelling [@shen2017] (edges with p under {p})"
    bibtex = """@article{shen2017,
      author = {Shen, X. and others},
      title = {Using connectome-based predictive modeling to predict individual behavior from brain
        connectivity},
      journal = {Nature Protocols}, volume = {12}, number = {3}, pages = {506--518}, year = {2017}
    }"""

    p: Annotated[float, Field(gt=0, le=1)] = 0.01

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        self.classes_ = np.unique(y)
        # Of two classes, testing one against the other is enough.
        tested = self.classes_[1:] if len(self.classes_) == 2 else self.classes_
        masks = []
        for label in tested:
            t, p = stats.ttest_ind(X[y == label], X[y != label])
            masks += [(p < self.p) & (t > 0), (p < self.p) & (t < 0)]
        self.masks_ = np.array(masks)
        self.notes_ = [] if self.masks_.any() else ["no edge passed, so it guesses"]
        self.head_ = LogisticRegression(class_weight="balanced").fit(X @ self.masks_.T, y)
        return self

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        return self.head_.decision_function(X @ self.masks_.T)

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.head_.predict(X @ self.masks_.T)


@dataclass
class Hubs(bidsnet.Explainer):
    """Each region's mean absolute connection, by class."""

    needs = "a pipeline whose first view has a matrix"

    def applies_to(self, pipeline: bidsnet.Pipeline) -> bool:
        return pipeline.views[0].builder.declares("gives") == "matrix"

    def explain(self, context: bidsnet.Context) -> list[bidsnet.Finding]:
        from matplotlib.figure import Figure  # slow to import, so only when it is needed

        pipeline = context.pipelines[0].candidates()[0]  # with the first of any tuned values
        strengths = pd.DataFrame(context.map_networks(pipeline, _strengths))
        negative, positive = (strengths[is_member].mean() for _, is_member in context.groups())
        regions = context.atlas.names
        table = pd.DataFrame({"region": regions, "negative": negative, "positive": positive})

        figure = Figure(figsize=(3.5, 3.5), layout="constrained")
        axes = figure.subplots()
        axes.scatter(negative, positive, s=12)
        negative_name, positive_name = context.classes
        axes.set_xlabel(f"Strength in {negative_name}", parse_math=False)
        axes.set_ylabel(f"Strength in {positive_name}", parse_math=False)

        finding = bidsnet.Finding(
            name="hubs",
            title="Hubs",
            caption="Each region's mean absolute connection to the others, in each class.",
            table=table,
            columns={
                "region": "The region.",
                "negative": "Its strength in the negative class.",
                "positive": "Its strength in the positive class.",
            },
            figures={"hubs": figure},
            excerpt=table.nlargest(5, "positive"),
        )
        return [finding]


def _strengths(network: bidsnet.MatrixNetwork) -> np.ndarray:
    total = np.nansum(np.abs(network.matrix), axis=1) - np.abs(network.matrix.diagonal())
    return total / (np.sum(~network.missing) - 1)


@bidsnet.hookimpl
def bidsnet_builders() -> dict[str, type]:
    return {"spearman": Spearman}


@bidsnet.hookimpl
def bidsnet_features() -> dict[str, type]:
    return {"heat-kernel": HeatKernel}


@bidsnet.hookimpl
def bidsnet_transforms() -> dict[str, type]:
    return {"winsorize": Winsorize}


@bidsnet.hookimpl
def bidsnet_models() -> dict[str, type]:
    return {"cpm": ConnectomeModel}


@bidsnet.hookimpl
def bidsnet_explainers() -> dict[str, type]:
    return {"hubs": Hubs}
