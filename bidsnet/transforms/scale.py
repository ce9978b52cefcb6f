"""Standardisation of each feature."""

from sklearn.preprocessing import StandardScaler


class Scale(StandardScaler):
    """Give each feature mean 0 and standard deviation 1 in the training fold."""

    uses_labels = False

    def __init__(self, *, with_mean: bool = True, with_std: bool = True) -> None:
        super().__init__(with_mean=with_mean, with_std=with_std)
