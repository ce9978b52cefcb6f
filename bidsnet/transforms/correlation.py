"""Feature selection by correlation with the target, which may be continuous."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field, PositiveInt
from sklearn.utils.validation import validate_data

from bidsnet.statistics.linear import Method, correlands, correlation_p
from bidsnet.statistics.scores import indicators
from bidsnet.statistics.target_types import looks_continuous
from bidsnet.transforms.selector import Selector
from bidsnet.util.parameters import check_parameters


@dataclass(eq=False, repr=False)
class Correlation(Selector):
    """Keep features that correlate with a score or a class, at false-discovery rate q.

    Parameters
    ----------
    q : float
        The false-discovery rate at which a feature is kept.
    fallback : int
        How many of the features with the smallest p to keep if none passes.
    method : {"pearson", "spearman"}
        The correlation.
    """

    methods_text = (
        "selection by {method} correlation with the target (false-discovery rate: {q}; if none "
        "survived, the {fallback} with the smallest p)"
    )
    value_words: ClassVar = {"method": {"pearson": "Pearson", "spearman": "Spearman"}}
    regularises: ClassVar = {"q": "low", "fallback": "low"}
    regression: ClassVar = True

    q: Annotated[float, Field(gt=0, le=1)] = 0.05
    fallback: PositiveInt = 15
    method: Method = "pearson"

    def fit(self, X: Any, y: Any) -> Self:
        """Test each feature. Past two classes, test each against the rest, with Bonferroni."""
        check_parameters(self)
        X, y = validate_data(self, X, y, dtype=np.float64, ensure_min_samples=2)
        targets = y[:, None]
        if not (y.dtype.kind == "f" or (y.dtype.kind in "iu" and looks_continuous(y))):
            classes, labels = np.unique(y, return_inverse=True)
            targets = indicators(labels, len(classes) if len(classes) > 2 else 1)
        correlations = correlands(targets, self.method).T @ correlands(X, self.method)
        self.statistics_ = np.abs(correlations).max(axis=0).clip(max=1)
        pvalues = correlation_p(self.statistics_, max(len(X), 3))
        self.pvalues_ = np.minimum(len(correlations) * pvalues, 1)
        self._keep_discoveries(
            self.pvalues_, self.q, self.fallback, lambda: np.argsort(-self.statistics_, stable=True)
        )
        return self
