"""The population graph convolutional network, whose nodes are subjects."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, PositiveInt
from scipy import sparse
from sklearn.utils.validation import check_consistent_length, column_or_1d, validate_data

from bidsnet import InnerSplit
from bidsnet.errors import DataError
from bidsnet.models.base import Positive, Splits, inner_splits
from bidsnet.models.neural.mlp import Candidate, NonNegative, OneOrMore, Perceptron, Training
from bidsnet.models.neural.population_graph import SIMILARITIES, Nodes, PopulationGraph, Similarity
from bidsnet.models.neural.problems import Problem, Trained
from bidsnet.numerics.linalg import MANY_ROWS
from bidsnet.statistics.scores import first_best
from bidsnet.statistics.search import Search
from bidsnet.util.keys import derive_seed
from bidsnet.util.parameters import check_parameters

_GRAPH = "similarity", "neighbours", "bandwidth"
_AGREEING_SDS = 0.5
_NEW_AT_ONCE = 2000
_SELF_WEIGHTS = [0.1, 0.5, 0.9]


@dataclass(eq=False, repr=False)
class PopulationGCN(Perceptron):
    """Graph convolutional network over subjects; a new subject joins the training graph alone.

    It also has the parameters of `Perceptron`.

    Parameters
    ----------
    neighbours : int or "all"
        How many of its strongest edges each person keeps.
    similarity : {"gaussian", "cosine", "median"}
        How an edge is weighed from two people's features.
    bandwidth : float
        The width of the Gaussian similarity, as a multiple of the median distance.
    self_weight : float or "tuned"
        The share of each layer that a person takes from their own features. "tuned" tries 0.1, 0.5
        and 0.9.
    laplacian : float
        The weight of the loss term that gives similar people similar outputs.
    order : int
        With 1, a layer is one propagation. Above that, it is a Chebyshev filter of this order.
    transductive : bool
        Whether the held-out people join the graph in training, without their labels.
    phenotypes : sequence of str
        Table columns. Two people's edge is the stronger, the more of these they agree in.
    """

    methods_text = (
        "a graph convolutional network over people [@qu2021] (similarity: {similarity}; "
        "neighbours: {neighbours}; a node's own weight: {self_weight}; filter order: {order}; "
        "hidden widths: {widths}; skip path: {skip}; Laplacian term: {laplacian}; L2: {l2}; Adam "
        "at {learning_rate}, stopped early within {max_epochs} epochs)"
    )
    phenotypes_text = "with edges weighted by agreement in {columns}"
    value_words: ClassVar = {"self_weight": {"tuned": "tuned over 0.1, 0.5, 0.9"}}
    saved_types: ClassVar = (Nodes, PopulationGraph)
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
        """Fit on rows × features. Rows whose `y` is -1, or NaN, join the graph without a label.

        `phenotypes` is a DataFrame with a row for each of X, whose columns weigh the edges.
        """
        self.fit_together([(self, X, y, {"splits": splits, "phenotypes": phenotypes})])
        return self

    def node_decisions(self) -> np.ndarray:
        """Return the decisions for the rows that it was fitted on, with or without a label."""
        return self.node_decisions_

    def transduce(self, X: np.ndarray, phenotypes: Any = None) -> tuple[np.ndarray, np.ndarray]:
        """Return the decisions and the last hidden layer, on a graph of these rows alone."""
        graph = replace(self.graph_, nodes=Nodes(X, self._code_phenotypes(phenotypes, len(X))))
        return self._forward(X, _operator(self.candidate_, graph), np.float32)

    def edge_weights(self) -> dict[str, np.ndarray]:
        """Return the weight of every pair of nodes, under each similarity."""
        return {s: replace(self.graph_, similarity=s).pair_weights for s in SIMILARITIES}

    def _start(self, X: Any, y: Any, splits: Splits = None, phenotypes: Any = None) -> Training:
        # An unlabelled row's target may be NaN, which the usual check of y would refuse.
        y_checks = {"ensure_2d": False, "dtype": None, "ensure_all_finite": "allow-nan"}
        check_parameters(self)
        X, y = validate_data(self, X, y, validate_separately=({"dtype": np.float64}, y_checks))
        y = column_or_1d(y, warn=True)
        check_consistent_length(X, y)
        labelled = np.flatnonzero(~self._is_hidden(y))
        known = self._encode_labels(y[labelled])
        labels = np.zeros(len(X), known.dtype)
        labels[labelled] = known
        if splits is None:
            splits = [(labelled[a], labelled[b]) for a, b in inner_splits(None, known)]
        self._labelled_share = len(labelled) / len(X)
        columns = () if phenotypes is None else phenotypes.items()
        self.tolerances_ = {name: _tolerance(column) for name, column in columns}
        self._phenotypes = self._code_phenotypes(phenotypes, len(X))
        return Training(X, labels, labelled, inner_splits(splits, labels))

    def _options(self, name: str) -> list[Any]:
        if name == "self_weight" and self.self_weight == "tuned":
            return _SELF_WEIGHTS if 1 in self._options("order") else [1.0]  # Chebyshev has its own
        return super()._options(name)

    def _pick(self, search: Search) -> int:
        """Of the self-weights that score alike, pick the one nearest the labelled share.

        What a graph adds is its unlabelled nodes, and inner scores are noisy.
        """
        if self.self_weight != "tuned":
            return super()._pick(search)
        weights = np.array([candidate["self_weight"] for candidate in self._candidates()])
        gaps = np.where(search.is_near_best, np.abs(weights - self._labelled_share), np.inf)
        return int(first_best(np.where(gaps == gaps.min(), search.scores, -np.inf)))

    def _is_hidden(self, y: np.ndarray) -> np.ndarray:
        if y.dtype.kind == "f":
            return np.isnan(y)
        # Without another sign of it, the -1 of the labels -1 and 1 is a class.
        is_marker = y.dtype.kind == "i" and (self.transductive or len(np.unique(y)) > 2)
        return y == -1 if is_marker else np.zeros(len(y), bool)

    def _problem(
        self, candidate: Candidate, X: np.ndarray, training: Training, split: InnerSplit
    ) -> Problem:
        shared, graph_key = training.shared, _graph_key(candidate, X)
        if graph_key not in shared:
            settings = {name: candidate[name] for name in _GRAPH}
            graph = PopulationGraph(Nodes(X, self._phenotypes), **settings)
            shared[graph_key] = graph, graph.laplacian()
        graph, laplacian = shared[graph_key]
        operator_key = *graph_key, candidate["order"], candidate["self_weight"]
        if operator_key not in shared:
            shared[operator_key] = _operator(candidate, graph)
        problem = super()._problem(candidate, X, training, split)
        operator, smoothing = shared[operator_key], candidate["laplacian"]
        return replace(problem, operator=operator, laplacian=laplacian, smoothing=smoothing)

    def _finish(self, training: Training, final: Trained) -> None:
        super()._finish(training, final)
        X = training.X
        self.graph_, _ = training.shared[_graph_key(self.candidate_, X)]
        self.node_decisions_, _ = self._forward(X, _operator(self.candidate_, self.graph_))
        self.transduction_ = self._predict_from(self.node_decisions_)
        if not self.regresses:
            self.label_distributions_ = self._probabilities(self.node_decisions_)

    def _apply(self, X: np.ndarray, phenotypes: Any = None) -> tuple[np.ndarray, np.ndarray]:
        coded, old = self._code_phenotypes(phenotypes, len(X)), self.graph_.nodes.features
        parts = []
        for start in range(0, len(X), _NEW_AT_ONCE):
            rows = slice(start, start + _NEW_AT_ONCE)
            new = Nodes(X[rows], coded[rows])
            operator = _operator(self.candidate_, self.graph_, new)
            found = self._forward(np.vstack([old, new.features]), operator)
            parts.append([values[len(old) :] for values in found])
        decisions, hidden = map(np.vstack, zip(*parts, strict=True))
        return decisions, hidden

    def _code_phenotypes(self, phenotypes: Any, n_rows: int) -> np.ndarray:
        """Code the phenotypes as numbers that are less than 1 apart where two subjects agree."""
        if self.tolerances_ and phenotypes is None:
            raise DataError("This gcn was fitted with phenotypes, so it needs them to predict.")
        coded = np.empty((n_rows, len(self.tolerances_)))
        for i, (name, tolerance) in enumerate(self.tolerances_.items()):
            column = phenotypes[name]
            if tolerance is None:
                column = column.map(_category_code, na_action="ignore")
            coded[:, i] = column.to_numpy(float) / (tolerance or 1)
        return coded


def _category_code(category: object) -> int:
    return derive_seed(0, str(category).casefold())


def _tolerance(column: Any) -> float | None:
    """Return how near two of a column's numbers have to be to agree, or None for categories."""
    if column.dtype.kind not in "fiu":
        return None
    return _AGREEING_SDS * float(np.nan_to_num(column.std(ddof=0)) or 1)


def _graph_key(candidate: Candidate, X: np.ndarray) -> tuple[Any, ...]:
    return id(X), *(candidate[name] for name in _GRAPH)


def _operator(
    candidate: Candidate, graph: PopulationGraph, new: Nodes | None = None
) -> sparse.csr_array:
    """Return the propagation or, for Chebyshev filters, the Laplacian rescaled with λmax = 2."""
    is_chebyshev = candidate["order"] > 1
    loop = 0.0 if is_chebyshev else 1.0
    adjacency = graph.adjacency(loop) if new is None else graph.adjacency_with(new, loop)
    if is_chebyshev:
        return -adjacency
    weight, identity = candidate["self_weight"], sparse.eye_array(adjacency.shape[0])
    return sparse.csr_array(weight * identity + (1 - weight) * adjacency)
