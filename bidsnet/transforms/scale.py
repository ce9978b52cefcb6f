"""Standardisation of each feature."""

import numpy as np
from scipy import sparse
from sklearn.preprocessing import StandardScaler


class Scale(StandardScaler):
    """Give each feature mean 0 and standard deviation 1 in the training fold."""

    methods_text = "standardisation of each feature"
    uses_labels = False

    def __init__(self, *, with_mean: bool = True, with_std: bool = True) -> None:
        super().__init__(with_mean=with_mean, with_std=with_std)

    @property
    def linear_map(self) -> sparse.dia_array:
        scales = np.ones(self.n_features_in_) if self.scale_ is None else self.scale_
        return sparse.diags_array(1 / scales)
