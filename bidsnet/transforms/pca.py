"""Principal components."""

from dataclasses import dataclass
from typing import Annotated, ClassVar, Self

import numpy as np
from pydantic import Field
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.extmath import randomized_svd
from sklearn.utils.validation import check_is_fitted, validate_data

from bidsnet.numerics.linalg import FLOATS, MANY_ROWS, principal_scores
from bidsnet.util.parameters import check_parameters

MOST_OF_A_LARGE_COHORT = 1000
_Share = Annotated[float, Field(gt=0, lt=1)]
_Count = Annotated[int, Field(ge=1, strict=True)]


@dataclass(eq=False, repr=False)
class PrincipalComponents(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Principal components, not whitened: a share of the variance (below 1) or a number.

    Parameters
    ----------
    n_components : float or int
        Below 1, the share of the variance to keep. Otherwise, the number of components.
    """

    methods_text = "principal components (share of the variance, or number: {n_components})"
    uses_labels: ClassVar = False
    square_matrices: ClassVar = (4, MANY_ROWS)
    regularises: ClassVar = {"n_components": "low"}

    n_components: _Share | _Count = 0.9

    def fit(self, X: np.ndarray, y: object = None) -> Self:
        """Find the principal axes of rows × features."""
        check_parameters(self)
        X = validate_data(self, X, dtype=FLOATS)
        self.mean_ = X.mean(axis=0, dtype=np.float64)
        centred = X - self.mean_.astype(X.dtype)
        total = np.einsum("ij,ij->i", centred, centred).sum(dtype=np.float64)
        is_large = min(X.shape) > MANY_ROWS
        if is_large:
            most = MOST_OF_A_LARGE_COHORT if self.n_components < 1 else int(self.n_components)
            _, lengths, axes = randomized_svd(centred, most, n_iter=2, random_state=0)
            squares = lengths.astype(np.float64) ** 2
        else:
            scores, squares = principal_scores(centred)
        shares = squares / (total or 1)
        count = int(self.n_components)
        if self.n_components < 1:
            count = int(np.searchsorted(np.cumsum(shares), self.n_components, side="right")) + 1
        axes = axes[:count] if is_large else (scores[:, :count] / squares[:count]).T @ centred
        self.notes_ = []
        if is_large and count > len(shares):
            self.notes_.append(f"in a cohort this large it keeps {len(shares)} components at most")
        # An eigenvector's sign is arbitrary; scikit-learn's rule makes it repeatable.
        largest = axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)]
        self.components_ = axes * np.sign(largest)[:, None]
        self.explained_variance_ratio_ = shares[:count]
        return self

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def linear_map(self) -> np.ndarray:
        """Return features × components."""
        return self.components_.T

    def transform(self, X: np.ndarray) -> np.ndarray:
        """Return rows × components."""
        check_is_fitted(self)
        X = validate_data(self, X, dtype=FLOATS, reset=False)
        return (X - self.mean_.astype(X.dtype)) @ self.components_.T
