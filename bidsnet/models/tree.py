"""A decision tree."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import PositiveInt
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from bidsnet.contracts import TargetType
from bidsnet.models.base import ClassWeight, Model


@dataclass(eq=False, repr=False)
class Tree(Model):
    """Decision tree, split by Gini impurity or, for a continuous target, by squared error."""

    methods_text = (
        "a decision tree (greatest depth: {max_depth}; smallest leaf: {min_samples_leaf})"
    )
    regression: ClassVar = True
    regularises: ClassVar = {"max_depth": "low", "min_samples_leaf": "high"}

    max_depth: PositiveInt = 100
    min_samples_leaf: PositiveInt = 1
    class_weight: ClassWeight = "balanced"
    target_type: TargetType = "auto"
    random_state: int = 0

    def fit(self, X: Any, y: Any) -> Self:
        X, labels = self._encoded(X, y)
        self.log_odds_per_unit_ = None
        options = {n: getattr(self, n) for n in ("max_depth", "min_samples_leaf", "random_state")}
        if self.regresses:
            self.estimator_ = DecisionTreeRegressor(**options).fit(X, labels)
        else:
            weight = None if self.class_weight == "none" else self.class_weight
            self.estimator_ = DecisionTreeClassifier(class_weight=weight, **options).fit(X, labels)
        return self

    def _decide(self, X: np.ndarray) -> np.ndarray:
        if self.regresses:
            return self.estimator_.predict(X)[:, None]
        return self.estimator_.predict_proba(X)[:, -self.n_outputs_ :] - 0.5
