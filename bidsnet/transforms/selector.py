"""What the feature selectors share."""

from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from bidsnet.errors import DataError
from bidsnet.util.parameters import check_parameters


class ClassSelector(SelectorMixin, BaseEstimator):
    """A transform that keeps the features which its `fit` marks in `support_`."""

    regression: ClassVar = False
    support_: np.ndarray

    def _check_data(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the checked features, and each row's class as a number."""
        check_parameters(self)
        X, y = validate_data(self, X, y, dtype=np.float64)
        classes, labels = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise DataError(f"{type(self).__name__} needs two classes, but y has one class.")
        return X, labels

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.support_
