"""Principal components."""

from dataclasses import dataclass
from typing import Annotated, ClassVar, Self

import numpy as np
from pydantic import Field
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import validate_data

from bidsnet.linalg import principal_scores


@dataclass(eq=False, repr=False)
class PrincipalComponents(TransformerMixin, BaseEstimator):
    """Principal components, not whitened: a share of the variance (below 1) or a number."""

    methods_text = "principal components (share of the variance, or number: {n_components})"
    uses_labels: ClassVar = False
    regularises: ClassVar = {"n_components": "low"}

    n_components: Annotated[float, Field(gt=0, lt=1)] | Annotated[int, Field(ge=1, strict=True)] = (
        0.9
    )

    def fit(self, X: np.ndarray, y: object = None) -> Self:
        X = validate_data(self, X, dtype=np.float64)
        self.mean_ = X.mean(axis=0)
        centred = X - self.mean_
        scores, squares = principal_scores(centred)
        shares = squares / squares.sum()
        count = int(self.n_components)
        if self.n_components < 1:
            count = int(np.searchsorted(np.cumsum(shares), self.n_components, side="right")) + 1
        axes = (scores[:, :count] / squares[:count]).T @ centred
        # An eigenvector's sign is arbitrary; scikit-learn's rule makes it repeatable.
        largest = axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)]
        self.components_ = axes * np.sign(largest)[:, None]
        self.explained_variance_ratio_ = shares[:count]
        return self

    @property
    def linear_map(self) -> np.ndarray:
        return self.components_.T

    def transform(self, X: np.ndarray) -> np.ndarray:
        X = validate_data(self, X, dtype=np.float64, reset=False)
        return (X - self.mean_) @ self.components_.T
