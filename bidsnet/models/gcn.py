"""The population graph convolutional network, as an inductive classifier."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveInt
from scipy import sparse

from bidsnet.models.base import LogOddsModel, Positive, Splits, class_weights, inner_splits
from bidsnet.models.population_graph import PopulationGraph, Similarity


@dataclass(eq=False, repr=False)
class PopulationGCN(LogOddsModel):
    """Graph convolutional network over subjects; a new subject joins the training graph alone."""

    regularises: ClassVar = {"laplacian": "high", "l2": "high", "dropout": "high"}

    widths: tuple[PositiveInt, ...] = (64,)
    neighbours: PositiveInt = 20
    similarity: Similarity = "gaussian"
    bandwidth: Positive = 1.0
    self_weight: Annotated[float, Field(ge=0, le=1)] = 0.5
    laplacian: NonNegativeFloat = 0.005
    l2: NonNegativeFloat = 1e-4
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.5
    learning_rate: Positive = 0.003
    max_epochs: PositiveInt = 500
    patience: PositiveInt = 30
    random_state: int = 0

    def fit(self, X: Any, y: Any, splits: Splits = None) -> Self:
        """Find when to stop on one inner split, then train that long on all labels."""
        X, labels = self._encoded(X, y)
        split = inner_splits(splits, labels)[0]
        graph = self._graph(X)
        trial = self._graph(split.design.values) if split.design else graph
        _, self.n_epochs_ = self._train(trial, labels, split.train, split.test, self.max_epochs)
        self.layers_, _ = self._train(graph, labels, np.arange(len(X)), None, self.n_epochs_)
        self.graph_ = graph
        self.best_params_ = {"epochs": self.n_epochs_}
        return self

    def _decide(self, X: np.ndarray) -> np.ndarray:
        loops, edges = self.graph_.attach(X)
        own = (self.self_weight + (1 - self.self_weight) * loops)[:, None]
        propagation = self._propagation(self.graph_)
        old, new = _standardised(self.graph_.nodes, self.graph_), _standardised(X, self.graph_)
        for depth, (weights, bias) in enumerate(self.layers_):
            if depth:
                old, new = np.maximum(old, 0), np.maximum(new, 0)
            old, new = old @ weights, new @ weights
            new = own * new + (1 - self.self_weight) * (edges @ old) + bias
            old = propagation @ old + bias
        return new[:, 0]

    def _graph(self, X: np.ndarray) -> PopulationGraph:
        return PopulationGraph(X, self.similarity, self.neighbours, self.bandwidth)

    def _propagation(self, graph: PopulationGraph) -> sparse.csr_array:
        kept = self.self_weight * sparse.eye_array(len(graph.nodes))
        return sparse.csr_array(kept + (1 - self.self_weight) * graph.adjacency())

    def _train(
        self,
        graph: PopulationGraph,
        labels: np.ndarray,
        labelled: np.ndarray,
        validation: np.ndarray | None,
        epochs: int,
    ) -> tuple[list[tuple[np.ndarray, np.ndarray]], int]:
        from bidsnet.models import gcn_training  # torch takes a second to import

        problem = gcn_training.Problem(
            _standardised(graph.nodes, graph),
            self._propagation(graph),
            graph.laplacian(),
            labels,
            class_weights(labels[labelled], "balanced")[labels],
        )
        return gcn_training.train(problem, self, labelled, validation, epochs)


def _standardised(X: np.ndarray, graph: PopulationGraph) -> np.ndarray:
    """Centre on the graph's nodes, with one scale for all columns so that their ranks hold."""
    return (X - graph.nodes.mean(axis=0)) / (np.sqrt(graph.nodes.var(axis=0).mean()) or 1.0)
