"""A decision tree."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import PositiveInt
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from bidsnet.models.base import BaseModel, ClassWeight
from bidsnet.statistics.target_types import TargetType


@dataclass(eq=False, repr=False)
class Tree(BaseModel):
    """Decision tree, split by Gini impurity or, for a continuous target, by squared error.

    Parameters
    ----------
    max_depth : int
        The most splits from the root to a leaf.
    min_samples_leaf : int
        The fewest training people in a leaf.
    class_weight : {"balanced", "none"}
        With "balanced", each class counts as much as any other, whatever its size.
    target_type : {"auto", "classes", "continuous"}
        With "auto", numbers are continuous if they have fractions or over 10 values.
    random_state : int
        The seed.
    """

    methods_text = (
        "a decision tree (greatest depth: {max_depth}; smallest leaf: {min_samples_leaf})"
    )
    regression: ClassVar = True
    square_matrices: ClassVar = (0, 0)
    regularises: ClassVar = {"max_depth": "low", "min_samples_leaf": "high"}
    log_odds_per_unit_ = None  # a leaf's shares are no calibrated probabilities

    max_depth: PositiveInt = 100
    min_samples_leaf: PositiveInt = 1
    class_weight: ClassWeight = "balanced"
    target_type: TargetType = "auto"
    random_state: int = 0

    def fit(self, X: Any, y: Any) -> Self:
        """Grow the tree on rows × features."""
        X, labels = self._check_data(X, y)
        options = {n: getattr(self, n) for n in ("max_depth", "min_samples_leaf", "random_state")}
        if self.regresses:
            tree = DecisionTreeRegressor(**options).fit(X, labels).tree_
        else:
            weight = None if self.class_weight == "none" else self.class_weight
            tree = DecisionTreeClassifier(class_weight=weight, **options).fit(X, labels).tree_
        # Plain arrays, so that a saved model outlives scikit-learn's own layout.
        self.children_ = np.column_stack([tree.children_left, tree.children_right])
        self.features_, self.thresholds_ = tree.feature.copy(), tree.threshold.copy()
        self.values_ = tree.value[:, 0, -self.n_outputs_ :] - (0 if self.regresses else 0.5)
        return self

    def _decide(self, X: np.ndarray) -> np.ndarray:
        nodes = np.zeros(len(X), int)
        for _ in self.children_:
            rows = np.flatnonzero(self.children_[nodes, 0] > 0)
            if not len(rows):
                break
            at = nodes[rows]
            is_right = X[rows, self.features_[at]].astype(np.float32) > self.thresholds_[at]
            nodes[rows] = self.children_[at, is_right.astype(int)]
        return self.values_[nodes]
