"""Feature selection by Relief weights."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import PositiveInt

from bidsnet.statistics.relief import relief_weights
from bidsnet.transforms.selector import Selector


@dataclass(eq=False, repr=False)
class Relief(Selector):
    """Keep the features that best tell a subject from its nearest ones in other classes.

    Parameters
    ----------
    n_features : int
        How many features to keep.
    neighbours : int
        How many of each person's nearest hits and misses a weight rests on.
    """

    methods_text = "selection by Relief weights (features: {n_features})"
    square_matrices: ClassVar = (3, np.inf)
    regularises: ClassVar = {"n_features": "low"}

    n_features: PositiveInt = 15
    neighbours: PositiveInt = 10

    def fit(self, X: Any, y: Any) -> Self:
        """Weigh each feature, and mark the highest."""
        X, labels = self._check_data(X, y)
        self.weights_ = relief_weights(X, labels, self.neighbours)
        self.support_ = np.zeros(X.shape[1], bool)
        self.support_[np.argsort(-self.weights_, kind="stable")[: self.n_features]] = True
        return self
