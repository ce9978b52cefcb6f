"""What the two-class feature selectors share."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import validate_data

from bidsnet.errors import DataError


class TwoClassSelector(SelectorMixin, BaseEstimator):
    support_: np.ndarray

    def _two_classes(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        X, y = validate_data(self, X, y, dtype=np.float64)
        classes = np.unique(y)
        if len(classes) != 2:
            raise DataError(f"{type(self).__name__} needs two classes, but y has {len(classes)}.")
        return X, y == classes[1]

    def _get_support_mask(self) -> np.ndarray:
        return self.support_
