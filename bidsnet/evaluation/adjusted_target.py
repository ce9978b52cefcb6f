"""The target of a run that takes sites or confounds out of its features.

Such a model cannot know the part of the target that goes with those columns, so it is not scored
on that part. Nor does it get credit for that part, should the adjustment have written the columns
into the features (Hamdan et al. 2023).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bidsnet.statistics.conditional import Span
from bidsnet.statistics.scores import is_continuous
from bidsnet.transforms.adjustment import ConfoundRegression, Encoding
from bidsnet.transforms.combat import FEWEST_IN_SITE

_RAREST_SHARE = 0.001


@dataclass(frozen=True, eq=False)
class AdjustedTarget:
    """Labels are any axes × rows, so that many permutations are adjusted at once."""

    table: pd.DataFrame
    """The sites and confounds of the rows that have a label."""

    def for_training(self, labels: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The labels of `rows`, with a score adjusted as the features are: by those rows alone."""
        if not is_continuous(labels):
            return labels
        table, scores = self.table.iloc[rows], np.atleast_2d(labels).T
        adjusted = ConfoundRegression(list(table), scores, table).adjust(scores, table)
        return adjusted.T.reshape(labels.shape)

    def offsets(self, labels: np.ndarray, train: np.ndarray, test: np.ndarray) -> np.ndarray:
        """What `for_training` on `train` would take off the score of each row in `test`."""
        table = self.table.iloc[train]
        regression = ConfoundRegression(list(table), labels[train, None], table)
        return -regression.adjust(np.zeros((len(test), 1)), self.table.iloc[test])[:, 0]

    def truth(self, labels: np.ndarray) -> np.ndarray:
        """What predictions are scored against: a score less its fit on the columns."""
        if not is_continuous(labels):
            return labels
        # The fit takes up some of the noise too, which would make every error look smaller.
        scale = np.sqrt((len(self.table) - 1) / max(self._span.degrees_left, 1))
        residuals = self._span.residuals(labels[..., None])[..., 0]
        residuals[np.abs(residuals) < 1e-9 * labels.std()] = 0
        return labels.mean(axis=-1, keepdims=True) + scale * residuals

    def weights(self, labels: np.ndarray) -> np.ndarray:
        """Overlap weights (Li et al. 2018), under which the classes are alike in the columns.

        Each class keeps its total weight. A score's rows all weigh 1.
        """
        if is_continuous(labels):
            return np.ones(labels.shape)
        members = _members(labels)
        inverse = 1 / np.maximum(members - self._span.residuals(members), _RAREST_SHARE)
        weights = members * inverse / inverse.sum(axis=-1, keepdims=True)
        totals = weights.sum(axis=-2, keepdims=True)
        return np.sum(weights * members.sum(axis=-2, keepdims=True) / totals, axis=-1)

    def settles(self, labels: np.ndarray) -> bool:
        """Whether the columns fix everyone's class, so that no two people can be compared."""
        if is_continuous(labels):
            return False
        return bool(np.abs(self._span.residuals(_members(labels))).max() < _RAREST_SHARE)

    def centred(
        self, predictions: np.ndarray, truth: np.ndarray, train: np.ndarray, test: np.ndarray
    ) -> np.ndarray:
        """A score's predictions for `test`, less the offset of each site that training lacked.

        The features of such a site keep its level, which has been taken out of the truth.
        `predictions` are any axes × rows × columns, and `truth` is that of all rows.
        """
        centred = predictions.copy()
        for categories in self._categories:
            counts = np.bincount(categories[train], minlength=categories.max() + 1)
            for category in np.flatnonzero(counts < FEWEST_IN_SITE):
                members = categories[test] == category
                if members.sum() >= FEWEST_IN_SITE:
                    centred[..., members, :] -= centred[..., members, :].mean(-2, keepdims=True)
                    centred[..., members, :] += truth.mean()
        return centred

    @cached_property
    def _span(self) -> Span:
        columns = Encoding(list(self.table), self.table).centred(self.table)
        return Span.of(len(self.table), [columns])

    @cached_property
    def _categories(self) -> list[np.ndarray]:
        columns = (self.table[name] for name in self.table)
        return [pd.factorize(c, use_na_sentinel=False)[0] for c in columns if c.dtype.kind != "f"]


def _members(labels: np.ndarray) -> np.ndarray:
    return (labels[..., None] == np.arange(labels.max() + 1)).astype(float)
