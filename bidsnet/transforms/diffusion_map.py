"""Diffusion maps (Coifman and Lafon 2006), with α = 1 and t = 1."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import PositiveInt
from scipy.linalg import eigh
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from bidsnet.numerics.linalg import squared_distances, typical_squared_distance
from bidsnet.util.parameters import check_parameters


@dataclass(eq=False, repr=False)
class DiffusionMap(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Diffusion coordinates from a Gaussian kernel at the median distance, extended by Nyström.

    Parameters
    ----------
    n_components : int
        How many coordinates to keep.
    """

    methods_text = "a diffusion map (dimensions: {n_components})"
    uses_labels: ClassVar = False
    square_matrices: ClassVar = (5, np.inf)
    regularises: ClassVar = {"n_components": "low"}

    n_components: PositiveInt = 50

    def fit(self, X: Any, y: object = None) -> Self:
        """Find the slowest modes of a random walk over the rows of `X`."""
        check_parameters(self)
        self.training_rows_ = X = validate_data(self, X, dtype=np.float64, ensure_min_samples=2)
        distances = squared_distances(X, X)
        self.variance_ = typical_squared_distance(distances)
        kernel = np.exp(distances / (-2 * self.variance_))
        self.densities_ = kernel.sum(axis=1)
        kernel /= np.outer(self.densities_, self.densities_)
        roots = np.sqrt(kernel.sum(axis=1))
        last, count = len(X) - 2, min(self.n_components, len(X) - 1)  # without the constant one
        values, vectors = eigh(
            kernel / np.outer(roots, roots), subset_by_index=(last - count + 1, last)
        )
        self.eigenvalues_, vectors = values[::-1], vectors[:, ::-1] / roots[:, None]
        signs = np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(count)])
        # One factor gives the first coordinate unit variance, so that a model's grid fits.
        self.vectors_ = vectors * signs * np.linalg.norm(roots) / max(self.eigenvalues_[0], 1e-12)
        return self

    @property
    def _n_features_out(self) -> int:
        return self.vectors_.shape[1]

    def transform(self, X: Any) -> np.ndarray:
        """Return rows × coordinates."""
        check_is_fitted(self)
        X = validate_data(self, X, dtype=np.float64, reset=False)
        distances = squared_distances(X, self.training_rows_)
        distances -= distances.min(axis=1, keepdims=True)  # so that an outlier's row has a sum
        steps = np.exp(distances / (-2 * self.variance_)) / self.densities_
        return steps / steps.sum(axis=1, keepdims=True) @ self.vectors_
