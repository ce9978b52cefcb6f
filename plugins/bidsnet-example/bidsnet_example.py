"""One step of each kind. Copy this package, rename it, and keep what you need."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import pandas as pd
from pydantic import Field, PositiveInt
from scipy import stats
from sklearn.base import BaseEstimator, ClassifierMixin, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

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
class ShrunkenCentroids(ClassifierMixin, BaseEstimator):
    """The nearest class mean, once each mean has been drawn towards the overall one."""

    regularises: ClassVar = {"shrinkage": "high"}
    methods_text = "nearest shrunken centroids [@tibshirani2002] (shrinkage: {shrinkage})"
    bibtex = """@article{tibshirani2002,
      author = {Tibshirani, R. and Hastie, T. and Narasimhan, B. and Chu, G.},
      title = {Diagnosis of multiple cancer types by shrunken centroids of gene expression},
      journal = {PNAS}, volume = {99}, number = {10}, pages = {6567--6572}, year = {2002}
    }"""

    shrinkage: Annotated[float, Field(ge=0)] = 0.1  # in standard deviations

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y)
        check_classification_targets(y)
        self.classes_ = np.unique(y)
        self.mean_, self.sd_ = X.mean(axis=0), X.std(axis=0).clip(min=1e-12)
        offsets = [(X[y == label].mean(axis=0) - self.mean_) / self.sd_ for label in self.classes_]
        self.centroids_ = np.sign(offsets) * (np.abs(offsets) - self.shrinkage).clip(min=0)
        self.notes_ = [] if self.centroids_.any() else ["no feature was left, so it guesses"]
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        nearness = self._nearness(X)
        return nearness[:, 1] - nearness[:, 0] if len(self.classes_) == 2 else nearness

    def predict(self, X: Any) -> np.ndarray:
        nearest = self._nearness(X).argmax(axis=1)
        return self.classes_[nearest]

    def _nearness(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        scaled = (validate_data(self, X, reset=False) - self.mean_) / self.sd_
        return scaled @ self.centroids_.T - np.sum(self.centroids_**2, axis=1) / 2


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
    return {"centroids": ShrunkenCentroids}


@bidsnet.hookimpl
def bidsnet_explainers() -> dict[str, type]:
    return {"hubs": Hubs}
