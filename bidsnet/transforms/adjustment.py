"""Taking confounds and site differences out of features. Neither sees the target.

`table` is a pandas DataFrame with a row for each row of X: floats, or text for categories.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bidsnet.statistics.splines import spline_basis, spline_knots

FEWEST_IN_SITE = 3
_MOST_KNOTS, _ROWS_FOR_A_KNOT = 6, 8
_TOLERANCE = 1e-8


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
        values = self._with_gaps(table)
        self.means = np.nansum(values, axis=0) / np.maximum(np.sum(~np.isnan(values), axis=0), 1)

    def centred(self, table: Any) -> np.ndarray:
        return np.nan_to_num(self._with_gaps(table) - self.means)

    def unseen(self, table: Any) -> dict[str, list[str]]:
        """The categories that training lacked, by column."""
        found = {
            name: set(_texts(table[name])) - {"", *levels}
            for name, levels in self.levels.items()
            if levels
        }
        return {name: sorted(values) for name, values in found.items() if values}

    def _with_gaps(self, table: Any) -> np.ndarray:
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

    def adjusted(self, X: np.ndarray, table: Any) -> np.ndarray:
        return X - self.encoding.centred(table) @ self.slopes

    def left_out(self, table: Any) -> dict[str, int]:
        """For each confound, how many rows are not adjusted for it."""
        return {
            name: int(
                np.sum(table[name].isna() if levels is None else ~_among(table[name], levels))
            )
            for name, levels in self.encoding.levels.items()
        }


class ComBat:
    """Parametric empirical-Bayes ComBat (Johnson et al. 2007; Fortin et al. 2018).

    A row whose site is missing, unseen, or had fewer than `FEWEST_IN_SITE` training rows stays as
    it is, and so does a feature that is constant within every site.
    """

    def __init__(self, column: str, X: np.ndarray, table: Any) -> None:
        self.column = column
        sites = _texts(table[column])
        names, counts = np.unique(sites[sites != ""], return_counts=True)
        self.sites = names[counts >= FEWEST_IN_SITE].tolist()
        self.scales = np.ones((len(self.sites), X.shape[1]))
        self.shifts = np.zeros_like(self.scales)
        if len(self.sites) < 2:
            return
        sizes = counts[counts >= FEWEST_IN_SITE]
        means = np.array([X[sites == site].mean(axis=0) for site in self.sites])
        variances = np.array([X[sites == site].var(axis=0) for site in self.sites])
        grand, pooled = sizes @ means / sizes.sum(), np.sqrt(sizes @ variances / sizes.sum())
        varies = pooled > 1e-12 * np.abs(grand)
        grand, pooled = grand[varies], pooled[varies]
        for i, size in enumerate(sizes if varies.any() else ()):
            standard = (means[i, varies] - grand) / pooled, variances[i, varies] / pooled**2
            location, variance = _posterior(*standard, size)
            self.scales[i, varies] = scale = variance**-0.5
            self.shifts[i, varies] = grand - scale * (grand + pooled * location)

    def adjusted(self, X: np.ndarray, table: Any) -> np.ndarray:
        sites, result = _texts(table[self.column]), X.copy()
        for site, scale, shift in zip(self.sites, self.scales, self.shifts, strict=True):
            result[sites == site] = X[sites == site] * scale + shift
        return result

    def left_out(self, table: Any) -> dict[str, int]:
        """How many rows are not harmonised, by the name of the column."""
        sites = self.sites if len(self.sites) > 1 else []
        return {self.column: int(np.sum(~_among(table[self.column], sites)))}


def _posterior(means: np.ndarray, variances: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
    """One site's location and variance of each standardised feature, shrunk across features."""
    unbiased = variances * n / (n - 1)
    location, variance = means, np.where(unbiased > 0, unbiased, 1.0)
    if len(means) < 3 or not np.ptp(variance):
        return location, variance
    prior_mean, prior_variance = means.mean(), means.var(ddof=1)
    centre, spread = variance.mean(), variance.var(ddof=1)
    shape, scale = 2 + centre**2 / spread, centre + centre**3 / spread
    for _ in range(200):
        weight = prior_variance * n
        location = (weight * means + variance * prior_mean) / (weight + variance)
        squares = n * (variances + (means - location) ** 2)
        earlier, variance = variance, (squares / 2 + scale) / (n / 2 + shape - 1)
        if np.abs(variance / earlier - 1).max() < _TOLERANCE:
            break
    return location, variance


def _among(column: Any, levels: Sequence[str]) -> np.ndarray:
    return np.isin(_texts(column), levels)


def _texts(column: Any) -> np.ndarray:
    return np.array([value.casefold() if isinstance(value, str) else "" for value in column], str)
