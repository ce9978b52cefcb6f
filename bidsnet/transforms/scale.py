"""Standardisation of each feature."""

import numpy as np
from scipy import sparse
from sklearn.preprocessing import StandardScaler


class Scale(StandardScaler):
    """Give each feature mean 0 and standard deviation 1 in the training fold.

    Parameters
    ----------
    with_mean : bool
        Whether to subtract the mean.
    with_std : bool
        Whether to divide by the standard deviation.
    """

    methods_text = "standardisation of each feature"
    uses_labels = False

    def __init__(self, *, with_mean: bool = True, with_std: bool = True) -> None:
        super().__init__(with_mean=with_mean, with_std=with_std)

    def linear_map(self) -> sparse.dia_array:
        """Return the diagonal matrix of the features' factors."""
        scales = np.ones(self.n_features_in_) if self.scale_ is None else self.scale_
        return sparse.diags_array(1 / scales)
