"""The population graph convolutional network, whose nodes are subjects."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, PositiveInt
from scipy import sparse
from sklearn.utils.validation import validate_data

from bidsnet.contracts import InnerSplit
from bidsnet.errors import DataError
from bidsnet.models.base import Positive, Splits, inner_splits
from bidsnet.models.neural.mlp import Candidate, Fitting, NonNegative, OneOrMore, Perceptron
from bidsnet.models.neural.population_graph import SIMILARITIES, Nodes, PopulationGraph, Similarity
from bidsnet.models.neural.problems import Problem, Trained
from bidsnet.numerics.linalg import MANY_ROWS
from bidsnet.statistics.scores import first_best, near_best
from bidsnet.util.keys import derive_seed

_GRAPH = "similarity", "neighbours", "bandwidth"
_AGREEING_SDS = 0.5
_NEW_AT_ONCE = 2000
_SELF_WEIGHTS = [0.1, 0.5, 0.9]


@dataclass(eq=False, repr=False)
class PopulationGCN(Perceptron):
    """Graph convolutional network over subjects; a new subject joins the training graph alone."""

    methods_text = (
        "a graph convolutional network over people [@qu2021] (similarity: {similarity}; "
        "neighbours: {neighbours}; a node's own weight: {self_weight}; filter order: {order}; "
        "hidden widths: {widths}; skip path: {skip}; Laplacian term: {laplacian}; L2: {l2}; Adam "
        "at {learning_rate}, stopped early within {max_epochs} epochs)"
    )
    semi_supervised: ClassVar = True
    square_matrices: ClassVar = (6, MANY_ROWS)
    searches: ClassVar = (*Perceptron.searches, "self_weight", "laplacian", "order", *_GRAPH)
    regularises: ClassVar = Perceptron.regularises | {"laplacian": "high", "self_weight": "low"}

    l2: OneOrMore[NonNegative] = 30.0
    neighbours: OneOrMore[PositiveInt | Literal["all"]] = 20
    similarity: OneOrMore[Similarity] = "gaussian"
    bandwidth: OneOrMore[Positive] = 1.0
    self_weight: OneOrMore[Annotated[float, Field(ge=0, le=1)]] | Literal["tuned"] = "tuned"
    laplacian: OneOrMore[NonNegative] = 0.005
    order: OneOrMore[Annotated[int, Field(ge=1, le=10)]] = 1
    transductive: bool = False
    phenotypes: tuple[str, ...] = ()

    def fit(self, X: Any, y: Any, splits: Splits = None, phenotypes: Any = None) -> Self:
        """Rows whose `y` is -1, or NaN, join the graph without a label.

        `phenotypes` is a DataFrame with a row for each of X, whose columns weigh the edges.
        """
        self.fit_together([(self, X, y, {"splits": splits, "phenotypes": phenotypes})])
        return self

    def transduce(self, X: np.ndarray, phenotypes: Any = None) -> tuple[np.ndarray, np.ndarray]:
        """The decisions and the last hidden layer, on a graph of these rows alone."""
        graph = replace(self.graph_, nodes=Nodes(X, self._coded(phenotypes, len(X))))
        return self._forward(X, _operator(self.candidate_, graph), np.float32)

    def edge_weights(self) -> dict[str, np.ndarray]:
        """The weight of every pair of nodes, under each similarity."""
        return {s: replace(self.graph_, similarity=s).pair_weights for s in SIMILARITIES}

    def _fitting(self, X: Any, y: Any, splits: Splits = None, phenotypes: Any = None) -> Fitting:
        X, y = validate_data(self, X, dtype=np.float64), np.ravel(y)
        labelled = np.flatnonzero(~self._is_hidden(y))
        known = self._labels(y[labelled])
        labels = np.zeros(len(X), known.dtype)
        labels[labelled] = known
        if splits is None:
            splits = [(labelled[a], labelled[b]) for a, b in inner_splits(None, known)]
        self._labelled_share = len(labelled) / len(X)
        self.tolerances_ = {} if phenotypes is None else _tolerances(phenotypes)
        self._phenotypes = self._coded(phenotypes, len(X))
        yield from self._searching(X, labels, labelled, inner_splits(splits, labels))

    def _options(self, name: str) -> list[Any]:
        if name == "self_weight" and self.self_weight == "tuned":
            return _SELF_WEIGHTS if 1 in self._options("order") else [1.0]  # Chebyshev has its own
        return super()._options(name)

    def _pick(self, by_split: np.ndarray) -> int:
        """What a graph adds is its unlabelled nodes, and inner scores are noisy.

        So of the self-weights that score alike, the one nearest the labelled share wins.
        """
        if self.self_weight != "tuned":
            return super()._pick(by_split)
        weights = np.array([candidate["self_weight"] for candidate in self._candidates()])
        gaps = np.where(near_best(by_split), np.abs(weights - self._labelled_share), np.inf)
        return int(first_best(np.where(gaps == gaps.min(), self.inner_scores_, -np.inf)))

    def _is_hidden(self, y: np.ndarray) -> np.ndarray:
        if y.dtype.kind == "f":
            return np.isnan(y)
        # Without another sign of it, the -1 of the labels -1 and 1 is a class.
        is_marker = y.dtype.kind == "i" and (self.transductive or len(np.unique(y)) > 2)
        return y == -1 if is_marker else np.zeros(len(y), bool)

    def _problem(
        self,
        candidate: Candidate,
        X: np.ndarray,
        labels: np.ndarray,
        split: InnerSplit,
        shared: dict[Any, Any],
    ) -> Problem:
        key = _graph_key(candidate, X)
        if key not in shared:
            graph = PopulationGraph(Nodes(X, self._phenotypes), *key[1:])
            shared[key] = graph, graph.laplacian()
        graph, laplacian = shared[key]
        mixed = *key, candidate["order"], candidate["self_weight"]
        if mixed not in shared:
            shared[mixed] = _operator(candidate, graph)
        problem = super()._problem(candidate, X, labels, split, shared)
        smoothing = candidate["laplacian"]
        return replace(problem, operator=shared[mixed], laplacian=laplacian, smoothing=smoothing)

    def _finish(self, X: np.ndarray, final: Trained, shared: dict[Any, Any]) -> None:
        super()._finish(X, final, shared)
        self.graph_ = shared[_graph_key(self.candidate_, X)][0]
        self.node_decisions_ = self._forward(X, _operator(self.candidate_, self.graph_))[0]
        self.transduction_ = self._predicted(self.node_decisions_)
        if not self.regresses:
            self.label_distributions_ = self._probabilities(self.node_decisions_)

    def _apply(self, X: np.ndarray, phenotypes: Any = None) -> tuple[np.ndarray, np.ndarray]:
        coded, old = self._coded(phenotypes, len(X)), self.graph_.nodes.features
        parts = []
        for start in range(0, len(X), _NEW_AT_ONCE):
            new = Nodes(*(a[start : start + _NEW_AT_ONCE] for a in (X, coded)))
            operator = _operator(self.candidate_, self.graph_, new)
            found = self._forward(np.vstack([old, new.features]), operator)
            parts.append([values[len(old) :] for values in found])
        decisions, hidden = map(np.vstack, zip(*parts, strict=True))
        return decisions, hidden

    def _coded(self, phenotypes: Any, n_rows: int) -> np.ndarray:
        """Numbers that are less than 1 apart where two subjects agree."""
        if self.tolerances_ and phenotypes is None:
            raise DataError("This gcn was fitted with phenotypes, so it needs them to predict.")
        coded = np.empty((n_rows, len(self.tolerances_)))
        for i, (name, tolerance) in enumerate(self.tolerances_.items()):
            column = phenotypes[name]
            if tolerance is None:
                column = column.map(
                    lambda text: derive_seed(0, str(text).casefold()), na_action="ignore"
                )
            coded[:, i] = column.to_numpy(float) / (tolerance or 1)
        return coded


def _tolerances(phenotypes: Any) -> dict[str, float | None]:
    """How near two numbers have to be to agree; None for a column of categories."""
    return {
        name: _AGREEING_SDS * float(np.nan_to_num(column.std(ddof=0)) or 1)
        if column.dtype.kind in "fiu"
        else None
        for name, column in phenotypes.items()
    }


def _graph_key(candidate: Candidate, X: np.ndarray) -> tuple[Any, ...]:
    return id(X), *(candidate[name] for name in _GRAPH)


def _operator(
    candidate: Candidate, graph: PopulationGraph, new: Nodes | None = None
) -> sparse.csr_array:
    """The propagation or, for Chebyshev filters, the Laplacian rescaled with λmax = 2."""
    loop = float(candidate["order"] == 1)
    adjacency = graph.adjacency(loop) if new is None else graph.attached(new, loop)
    if not loop:
        return -adjacency
    own = candidate["self_weight"]
    return sparse.csr_array(own * sparse.eye_array(adjacency.shape[0]) + (1 - own) * adjacency)
