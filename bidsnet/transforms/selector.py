"""What the feature selectors share."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from bidsnet.errors import DataError
from bidsnet.statistics.multiple import benjamini_hochberg
from bidsnet.util.parameters import check_parameters


class Selector(SelectorMixin, BaseEstimator):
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

    def _keep_discoveries(
        self, pvalues: np.ndarray, q: float, fallback: int, rank: Callable[[], np.ndarray]
    ) -> None:
        """Keep those that pass a false-discovery rate or, if none does, the first of a ranking."""
        self.support_ = benjamini_hochberg(pvalues) <= q
        self.notes_ = []
        if not self.support_.any():
            self.support_[rank()[:fallback]] = True
            self.notes_.append(
                f"no feature survived at q = {q:g}, so the {self.support_.sum()} with the "
                "smallest p were used"
            )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.support_
