"""What the built-in models share. `statistics.scores` gives the shapes of labels and decisions."""

from collections.abc import Callable, Iterable
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.utils import RegressorTags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from bidsnet import InnerSplit
from bidsnet.errors import DataError
from bidsnet.statistics.scores import (
    Scoring,
    classes_of,
    is_continuous,
)
from bidsnet.statistics.search import Search
from bidsnet.statistics.target_types import looks_continuous
from bidsnet.util.parameters import check_parameters

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Grid = Positive | tuple[Positive, ...]
ClassWeight = Literal["balanced", "none"]
Splits = Iterable[Any] | None


def _classifies(model: "BaseModel") -> bool:
    return not model.regresses


def _has_probabilities(model: "BaseModel") -> bool:
    return not model.regresses and model.log_odds_per_unit_ is not None


class BaseModel(ClassifierMixin, BaseEstimator):
    """A classifier of two or more classes or, if it has `target_type`, a regressor as well.

    A subclass implements `fit` and `_decide`.
    """

    regression: ClassVar[bool] = False
    shares_input: ClassVar = True
    saves_private: ClassVar = False
    square_matrices: ClassVar[tuple[float, float]] = (5, np.inf)
    _precisions: ClassVar[Any] = [np.float64]
    log_odds_per_unit_: float | None = 1.0
    """What turns decisions into log odds, at equal class sizes if the classes are balanced."""

    @property
    def regresses(self) -> bool:
        """Whether its target is continuous: as it was fitted or, before that, as it is told."""
        if hasattr(self, "n_outputs_"):
            return not hasattr(self, "classes_")
        return getattr(self, "target_type", None) == "continuous"

    def predict(self, X: Any, **side: Any) -> np.ndarray:
        """Return each row's class or value."""
        return self._predict_from(self.decisions(X, **side))

    @available_if(_classifies)
    def decision_function(self, X: Any, **side: Any) -> np.ndarray:
        """Return each row's score for the second class or, of more classes, rows × classes."""
        decisions = self.decisions(X, **side)
        return decisions[:, 0] if self.n_outputs_ == 1 else decisions

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any, **side: Any) -> np.ndarray:
        """Return rows × classes."""
        return self._probabilities(self.decisions(X, **side))

    def decisions(self, X: Any, **side: Any) -> np.ndarray:
        """Return rows × outputs, from which the scores and the predictions follow."""
        check_is_fitted(self, "n_outputs_")
        is_ready = self._is_clean(X) and not hasattr(self, "feature_names_in_")
        if not (is_ready and X.shape[1] == getattr(self, "n_features_in_", None)):
            X = validate_data(self, X, dtype=self._precisions, reset=False)
        return self._decide(X, **side)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy or, for a continuous target, R²."""
        if self.regresses:
            return r2_score(y, self.predict(X), sample_weight=sample_weight)
        return super().score(X, y, sample_weight)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if self.regresses:
            tags.estimator_type, tags.classifier_tags = "regressor", None
            tags.regressor_tags = RegressorTags()
        return tags

    def _decide(self, X: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _predict_from(self, decisions: np.ndarray) -> np.ndarray:
        return decisions[..., 0] if self.regresses else self.classes_[classes_of(decisions)]

    def _probabilities(self, decisions: np.ndarray) -> np.ndarray:
        return softmax(_for_each_class(decisions) * (self.log_odds_per_unit_ or 1.0), axis=1)

    def _check_data(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the checked features, and the labels as class numbers or floats."""
        check_parameters(self)
        is_vector = type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "if"
        if is_vector and self._is_clean(X) and len(y) == len(X) and np.isfinite(y).all():
            self.__dict__.pop("feature_names_in_", None)
            self.n_features_in_ = X.shape[1]
        else:
            X, y = validate_data(self, X, y, dtype=self._precisions)
        return X, self._encode_labels(y)

    def _is_clean(self, X: Any) -> bool:
        """Whether scikit-learn's checks, which outlast a small fit, would leave X as it is."""
        is_matrix = type(X) is np.ndarray and X.ndim == 2 and X.size > 0
        return is_matrix and X.dtype in self._precisions and bool(np.isfinite(X.sum()))

    def _encode_labels(self, y: np.ndarray) -> np.ndarray:
        name = type(self).__name__
        self.__dict__.pop("classes_", None)
        if self._is_scale(y):
            if not self.regression:
                raise DataError(f"{name} tells classes apart, but y is continuous. Use ridge.")
            self.n_outputs_ = 1
            return y.astype(np.float64)
        classes, labels = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise DataError(f"{name} needs two classes or more, but y has one class.")
        self.classes_ = classes
        self.n_outputs_ = len(classes) if len(classes) > 2 else 1
        return labels

    def _is_scale(self, y: np.ndarray) -> bool:
        target_type = getattr(self, "target_type", "auto")
        if target_type != "auto" or y.dtype.kind not in "iuf":
            return target_type == "continuous"
        return looks_continuous(y) if self.regression else bool(np.any(y % 1))

    def _search(
        self,
        decide: Callable[[InnerSplit], np.ndarray],
        splits: Splits,
        labels: np.ndarray,
        scoring: Scoring,
    ) -> tuple[int, np.ndarray, np.ndarray]:
        """Score each candidate on the inner splits, and keep the scores.

        `decide` gives one split's decisions, as candidates × test rows × outputs. Returns the
        position of the best candidate, its held-out decisions, and their labels.
        """
        splits = inner_splits(splits, labels)
        decisions = [decide(split) for split in splits]
        truths = [labels[split.test] for split in splits]
        search = Search.of(scoring, truths, decisions)
        best = int(search.best)
        self.inner_scores_, self.best_score_ = search.scores, search.scores[best]
        return best, np.vstack([of_split[best] for of_split in decisions]), np.concatenate(truths)


def calibrated_slope(decisions: np.ndarray, labels: np.ndarray) -> float:
    """The factor that makes held-out decisions the likeliest log odds, with balanced classes.

    As in Platt's method, the labels are softened by one pseudo-count, so that it is finite.
    """
    logits = _for_each_class(decisions)
    spread, n_classes = decisions.std() or 1.0, logits.shape[1]
    counts = np.bincount(labels, minlength=n_classes)[labels, None]
    targets = (np.eye(n_classes)[labels] * counts + 1) / (counts + n_classes) / counts

    def loss(slope: float) -> float:
        return -np.sum(targets * log_softmax(logits * slope / spread, axis=1))

    return float(minimize_scalar(loss, bounds=(1e-3, 50), method="bounded").x / spread)


def inner_splits(splits: Splits, labels: np.ndarray) -> list[InnerSplit]:
    """The given splits or, outside an evaluation, scikit-learn's default five."""
    if splits is None:
        smallest = len(labels) if is_continuous(labels) else np.bincount(labels).min()
        if smallest < 2:
            raise DataError(
                "Tuning needs two subjects of each class, and has only 1 sample. "
                "Give single values."
            )
        splitter = KFold if is_continuous(labels) else StratifiedKFold
        splits = splitter(min(5, smallest)).split(labels, labels)
    return [s if isinstance(s, InnerSplit) else InnerSplit(s[0], s[1]) for s in splits]


def class_weights(labels: np.ndarray, class_weight: ClassWeight) -> np.ndarray:
    """The weight of each class."""
    counts = np.bincount(labels, minlength=2)
    if class_weight == "none":
        return np.ones(len(counts))
    return len(labels) / (len(counts) * np.maximum(counts, 1))


def _for_each_class(decisions: np.ndarray) -> np.ndarray:
    return np.hstack([0 * decisions, decisions]) if decisions.shape[1] == 1 else decisions
