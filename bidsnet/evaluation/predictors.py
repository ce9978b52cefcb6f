"""Table columns as one more view, which is scaled and filled in each fold."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bidsnet.statistics.scores import mean_of_defined
from bidsnet.transforms.adjustment import Encoding

_FURTHEST = 4.0


class Standardisation:
    """Turns columns into z-scores, as some training rows call for.

    A category gives an indicator of each value. A missing value or an unseen category gets the
    training mean. A number is clipped at 4 standard deviations, so that a slip in one cell cannot
    decide a prediction.
    """

    def __init__(self, columns: Sequence[str], table: pd.DataFrame) -> None:
        is_number = table.dtypes[list(columns)].map(lambda dtype: dtype.kind == "f")
        self.numbers = is_number.index[is_number].tolist()
        texts = is_number.index[~is_number].tolist()
        self.categories = Encoding(texts, table) if texts else None
        values = self._encode(table)
        self.means = np.nan_to_num(mean_of_defined(values))
        spreads = np.nan_to_num(np.sqrt(mean_of_defined((values - self.means) ** 2)))
        self.factors = 1 / np.where(spreads > 1e-12 * np.abs(self.means), spreads, np.inf)

    def apply(self, table: pd.DataFrame) -> np.ndarray:
        """Return rows × standardised columns."""
        scores = np.nan_to_num((self._encode(table) - self.means) * self.factors)
        return scores.clip(-_FURTHEST, _FURTHEST)

    def _encode(self, table: pd.DataFrame) -> np.ndarray:
        numbers = table[self.numbers].to_numpy(float)
        return np.hstack([numbers, self.categories.centred(table)]) if self.categories else numbers
