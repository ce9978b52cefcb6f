"""What the feature selectors share."""

from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import validate_data

from bidsnet.errors import DataError


class ClassSelector(SelectorMixin, BaseEstimator):
    regression: ClassVar = False
    support_: np.ndarray

    def _classes(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        """Checked features, and each row's class as a number."""
        X, y = validate_data(self, X, y, dtype=np.float64)
        classes, labels = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise DataError(f"{type(self).__name__} needs two classes, but y has {len(classes)}.")
        return X, labels

    def _get_support_mask(self) -> np.ndarray:
        return self.support_
