"""Connectome-based predictive modelling (Shen et al. 2017).

The features that correlate with the target at a p-value are summed into two strengths, one for
each sign. The target is then fitted on those: by least squares or, for classes, by logistic
regression. One matrix product gives the correlations under any number of labellings.
"""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field
from scipy.special import stdtrit

from bidsnet.models.base import BaseModel, ClassWeight
from bidsnet.numerics.jit import kernel
from bidsnet.numerics.linalg import FLOATS
from bidsnet.numerics.logistic_newton import fit_each
from bidsnet.statistics.linear import Method, correlands
from bidsnet.statistics.scores import indicators, is_continuous
from bidsnet.statistics.target_types import TargetType

_NETWORKS = {"positive": (1, 0), "negative": (0, 1), "both": (1, 1)}
_FEATURES_AT_ONCE, _ROWS_AT_ONCE = 512, 32
# Edges that were chosen in the training rows often separate them. This keeps the weights finite.
_LOGISTIC_PENALTY = 1e-3


@dataclass(eq=False, repr=False)
class ConnectomeModel(BaseModel):
    """Connectome-based predictive modelling: sums of the edges that go with the target.

    Parameters
    ----------
    p : float
        The two-sided p-value of its correlation with the target under which an edge is chosen.
    network : {"both", "positive", "negative"}
        Which of the two sums the target is fitted on.
    method : {"pearson", "spearman"}
        The correlation by which edges are chosen.
    class_weight : {"balanced", "none"}
        With "balanced", each class counts alike in the logistic regression.
    target_type : {"auto", "classes", "continuous"}
        With "auto", numbers are continuous if they have fractions or over 10 values.
    """

    _CHOICE: ClassVar = (
        "connectome-based predictive modelling [@shen2017]: the features whose {method} "
        "correlation with the target had a two-sided p under the threshold ({p}) were summed "
        "into a positive and a negative network, and the target was fitted on {network} by "
    )
    methods_text = _CHOICE + "logistic regression (class weights: {class_weight})"
    regression_text = _CHOICE + "least squares"
    value_words: ClassVar = {
        "method": {"pearson": "Pearson", "spearman": "Spearman"},
        "network": {"both": "both sums", "positive": "the first", "negative": "the second"},
    }
    regression: ClassVar = True
    linear: ClassVar = True
    regularises: ClassVar = {"p": "low"}
    square_matrices: ClassVar = (0, 0)
    _precisions: ClassVar = FLOATS
    # The sums are fitted on the rows that chose their edges, so their log odds are far too bold.
    log_odds_per_unit_ = None

    p: Annotated[float, Field(gt=0, le=1)] = 0.01
    network: Literal["both", "positive", "negative"] = "both"
    method: Method = "pearson"
    class_weight: ClassWeight = "balanced"
    target_type: TargetType = "auto"

    def fit(self, X: Any, y: Any) -> Self:
        """Choose the two networks, and fit the target on each and on both."""
        X, labels = self._check_data(X, y)
        targets, means = self._targets(labels[None]), X.mean(axis=0, dtype=np.float64)
        self.signs_ = np.zeros((len(targets), X.shape[1]), np.int8)
        strengths = self._strengths(X, X[:0], targets, self.signs_)
        masks = np.stack([self.signs_ > 0, self.signs_ < 0], axis=1)
        self.coefs_, self.intercepts_ = {}, {}
        for network in _NETWORKS:
            weights, intercepts = self._regress(strengths, targets, network)
            self.coefs_[network] = np.einsum("on,onf->of", weights, masks)
            self.intercepts_[network] = intercepts - self.coefs_[network] @ means
        self.coef_, self.intercept_ = self.coefs_[self.network], self.intercepts_[self.network]
        self.notes_ = [] if self.coef_.any() else [f"no edge had p < {self.p:g}, so it guessed"]
        return self

    def decide_for_labellings(
        self, X: np.ndarray, labels: np.ndarray, new: np.ndarray, splits: Any, blocks: Any = None
    ) -> np.ndarray:
        """The decisions for `new` had this fitted model been given each row of `labels`."""
        targets = self._targets(labels)
        strengths = self._strengths(X, new, targets)
        weights, intercepts = self._regress(strengths[..., : len(X)], targets, self.network)
        decisions = np.einsum("tn,tnr->tr", weights, strengths[..., len(X) :]) + intercepts[:, None]
        return decisions.reshape(len(labels), self.n_outputs_, len(new)).swapaxes(1, 2)

    def network_signs(self) -> np.ndarray:
        """Return outputs × features: 1 in the positive network, −1 in the negative, and else 0."""
        return self.signs_

    def decisions_by_network(self, X: np.ndarray) -> dict[str, np.ndarray]:
        """Return the decisions of a fit on the positive network, on the negative, and on both."""
        return {name: X @ self.coefs_[name].T + self.intercepts_[name] for name in _NETWORKS}

    def _decide(self, X: np.ndarray) -> np.ndarray:
        return X @ self.coef_.T + self.intercept_

    def _targets(self, labels: np.ndarray) -> np.ndarray:
        """A row for each labelling and output: the score, or whether each row is of the class."""
        if is_continuous(labels):
            return labels
        members = indicators(labels, self.n_outputs_).swapaxes(1, 2)
        return np.ascontiguousarray(members).reshape(-1, labels.shape[1])

    def _strengths(
        self, X: np.ndarray, new: np.ndarray, targets: np.ndarray, signs: np.ndarray | None = None
    ) -> np.ndarray:
        """Return targets × networks × the rows of `X` and `new`, less the mean of `X`.

        `signs` is filled with each feature's network.
        """
        X, new = np.ascontiguousarray(X), np.ascontiguousarray(new, X.dtype)
        degrees = max(len(X) - 2, 1)
        t = -stdtrit(degrees, self.p / 2)
        least = t / np.sqrt(degrees + t**2)
        standard = correlands(targets.T, self.method).T.astype(np.float32, order="C")
        strengths = np.zeros((len(targets), 2, len(X) + len(new)), np.float32)
        for start in range(0, X.shape[1], _FEATURES_AT_ONCE):
            block = slice(start, start + _FEATURES_AT_ONCE)
            features, lengths = _centre_and_turn(X, new, start, block.stop)
            compared = features[:, : len(X)].T
            if self.method != "pearson":
                compared, lengths[:] = correlands(X[:, block], self.method).astype(np.float32), 1
            products, limits = standard @ compared, (least * lengths).astype(np.float32)
            _add_chosen(features, products, limits, strengths)
            if signs is not None:
                signs[:, block] = np.sign(products) * (np.abs(products) > limits)
        return strengths

    def _regress(
        self, strengths: np.ndarray, targets: np.ndarray, network: str
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each target's weights of the two strengths, and its intercept."""
        sums = strengths.astype(np.float64)
        spreads = np.sqrt(np.einsum("tnr,tnr->tn", sums, sums) / sums.shape[2])
        scales = np.array(_NETWORKS[network]) / np.where(spreads > 0, spreads, np.inf)
        sums *= scales[..., None]
        if self.regresses:
            means = targets.mean(axis=1)
            inverses = np.linalg.pinv(sums @ sums.swapaxes(1, 2), 1e-10, hermitian=True)
            weights = inverses @ (sums @ (targets - means[:, None])[..., None])
            return weights[..., 0] * scales, means
        shares = targets.mean(axis=1, keepdims=True)
        row_weights = np.ones(targets.shape)
        if self.class_weight == "balanced":
            row_weights = 0.5 / np.where(targets, shares, 1 - shares)
        solutions = fit_each(sums, targets, row_weights, _LOGISTIC_PENALTY)
        return solutions[:, :2] * scales, solutions[:, 2]


@kernel
def _centre_and_turn(
    X: np.ndarray, new: np.ndarray, start: int, stop: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return some features × the rows of both arrays, centred as in `X`, and their lengths there.

    A constant feature becomes exact zeros in `X`, so it is never chosen.
    """
    count = min(stop, X.shape[1]) - start
    first = X[0, start : start + count].astype(np.float64)
    sums, squares = np.zeros(count), np.zeros(count)
    for row in range(len(X)):
        values = X[row, start : start + count]
        for i in range(count):
            sums[i] += values[i] - first[i]
            squares[i] += (values[i] - first[i]) ** 2
    means = first + sums / len(X)
    features = np.empty((count, len(X) + len(new)), np.float32)
    _turn(X, start, means, features, 0)
    _turn(new, start, means, features, len(X))
    return features, np.sqrt(np.maximum(squares - sums**2 / len(X), 0))


@kernel
def _turn(X: np.ndarray, start: int, means: np.ndarray, features: np.ndarray, offset: int) -> None:
    """Copy centred columns into rows, a few at a time so that what is read stays in the cache."""
    for low in range(0, len(X), _ROWS_AT_ONCE):
        rows = X[low : low + _ROWS_AT_ONCE, start : start + len(means)]
        for i in range(len(means)):
            feature = features[i, offset + low :]
            for row in range(len(rows)):
                feature[row] = rows[row, i] - means[i]


@kernel
def _add_chosen(
    features: np.ndarray, products: np.ndarray, limits: np.ndarray, strengths: np.ndarray
) -> None:
    """Add each feature to one strength of every target whose product with it is past its limit."""
    chosen = np.empty(len(limits), np.int64)
    for target in range(len(products)):
        of_target, count = products[target], 0
        for feature in range(len(limits)):
            chosen[count] = feature
            count += abs(of_target[feature]) > limits[feature]
        for feature in chosen[:count]:
            strength, values = strengths[target, int(of_target[feature] < 0)], features[feature]
            for row in range(len(values)):
                strength[row] += values[row]
