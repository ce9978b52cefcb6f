"""Table columns as one more view, which is scaled and filled in each fold."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from bidsnet.statistics.scores import mean_of_defined
from bidsnet.transforms.adjustment import Encoding
from bidsnet.util.text import listing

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

    def remarks(self, table: pd.DataFrame) -> Iterator[str]:
        """Yield a sentence for each way in which new rows' columns differ from the training's."""
        texts = list(self.categories.levels) if self.categories else []
        is_missing = table[self.numbers + texts].isna()
        if absent := is_missing.columns[is_missing.mean() > 0.5].tolist():
            yield f"Most of these rows lack {listing(absent)}. The training mean stands in."
        elif count := np.sum(is_missing.mean(axis=1) > 0.5):
            yield (
                f"{count} of these {len(table)} rows lack over half of the model's predictors, for "
                "which the training mean stands in."
            )
        scores = self.apply(table)[:, : len(self.numbers)]
        is_far = np.mean(np.abs(scores) >= _FURTHEST, axis=0) > 0.5
        if far := np.array(self.numbers, object)[is_far].tolist():
            yield (
                f"Most values of {listing(far)} are over {_FURTHEST:g} standard deviations from "
                "the training mean, and were clipped there. Check their unit."
            )
        unseen = self.categories.unseen(table) if self.categories else {}
        for name, values in unseen.items():
            yield (
                f"The model does not know {listing(values)} as values of the predictor {name}, and "
                "takes them as missing. If they are other spellings, recode the column."
            )

    def _encode(self, table: pd.DataFrame) -> np.ndarray:
        numbers = table[self.numbers].to_numpy(float)
        return np.hstack([numbers, self.categories.centred(table)]) if self.categories else numbers
