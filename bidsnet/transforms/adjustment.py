"""Taking confounds and site differences out of features. Neither sees the target.

`table` is a pandas DataFrame with a row for each row of X: floats, or text for categories.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bidsnet import Harmonizer
from bidsnet.statistics.splines import spline_basis, spline_knots

_MOST_KNOTS, _ROWS_FOR_A_KNOT = 6, 8


class Encoding:
    """Table columns as numbers: splines of a number, and an indicator of each category.

    A missing value or an unseen category gets the training mean.
    """

    knots: Mapping[str, np.ndarray]

    def __init__(self, columns: Sequence[str], table: Any) -> None:
        self.levels = {
            name: None if table[name].dtype.kind == "f" else sorted(set(_texts(table[name])) - {""})
            for name in columns
        }
        numbers = [name for name, levels in self.levels.items() if levels is None]
        count = np.clip(len(table) // (_ROWS_FOR_A_KNOT * max(len(numbers), 1)), 2, _MOST_KNOTS)
        self.knots = {name: spline_knots(table[name].to_numpy(float), count) for name in numbers}
        values = self._encode(table)
        self.means = np.nansum(values, axis=0) / np.maximum(np.sum(~np.isnan(values), axis=0), 1)

    def centred(self, table: Any) -> np.ndarray:
        """Return rows × encoded columns, less their training means."""
        return np.nan_to_num(self._encode(table) - self.means)

    def unseen(self, table: Any) -> dict[str, list[str]]:
        """List the categories that training lacked, by column."""
        found = {
            name: set(_texts(table[name])) - {"", *levels}
            for name, levels in self.levels.items()
            if levels
        }
        return {name: sorted(values) for name, values in found.items() if values}

    def _encode(self, table: Any) -> np.ndarray:
        blocks = []
        for name, levels in self.levels.items():
            if levels is None:
                blocks.append(spline_basis(table[name].to_numpy(float), self.knots[name]))
            else:
                matches = _texts(table[name])[:, None] == np.array(levels or [""])
                blocks.append(np.where(matches.any(axis=1, keepdims=True), matches, np.nan))
        return np.hstack(blocks)


class ConfoundRegression:
    """Subtracts each feature's least-squares fit on the confounds, and keeps its mean."""

    def __init__(self, columns: Sequence[str], X: np.ndarray, table: Any) -> None:
        self.encoding = Encoding(columns, table)
        design = self.encoding.centred(table)
        spreads = design.std(axis=0)
        spreads[spreads < 1e-12 * np.abs(self.encoding.means) + 1e-300] = np.inf
        self.slopes = np.linalg.pinv(design / spreads, rcond=1e-8) @ X / spreads[:, None]

    def adjust(self, X: np.ndarray, table: Any) -> np.ndarray:
        """Return `X` without its fit on the confounds."""
        return X - self.encoding.centred(table) @ self.slopes

    def left_out(self, table: Any) -> dict[str, int]:
        """Count, for each confound, the rows that are not adjusted for it."""
        counts = {}
        for name, levels in self.encoding.levels.items():
            is_left_out = table[name].isna() if levels is None else ~_among(table[name], levels)
            counts[name] = int(is_left_out.sum())
        return counts


class Harmonization:
    """A `Harmonizer`, fitted on the sites that one column of the table names."""

    def __init__(self, column: str, step: Harmonizer, X: np.ndarray, table: Any) -> None:
        self.column, self.step = column, step.fit(X, _texts(table[column]))

    def adjust(self, X: np.ndarray, table: Any) -> np.ndarray:
        """Return `X` without the differences between sites."""
        return self.step.transform(X, _texts(table[self.column]))

    def left_out(self, table: Any) -> dict[str, int]:
        """Count the rows that are not harmonised, under the name of the column."""
        return {self.column: int(np.sum(~_among(table[self.column], self.step.sites_)))}


def _among(column: Any, levels: Sequence[str]) -> np.ndarray:
    return np.isin(_texts(column), levels)


def _texts(column: Any) -> np.ndarray:
    values = column.tolist()
    return np.array([value.casefold() if isinstance(value, str) else "" for value in values], str)
