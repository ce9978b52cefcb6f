"""Correlation and least squares."""

from collections.abc import Mapping

import numpy as np
from scipy import sparse, stats

_COLUMNS_AT_ONCE = 256


def correlation(x: np.ndarray, y: np.ndarray) -> tuple[float, int]:
    """Pearson's r over the pairs without NaN, and their number."""
    has = ~np.isnan(x + y)
    is_defined = has.sum() > 2 and np.ptp(x[has]) and np.ptp(y[has])
    return np.corrcoef(x[has], y[has])[0, 1] if is_defined else np.nan, int(has.sum())


def column_correlations(X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pearson's r of each column with y, over its rows without NaN, and the two-sided p."""
    has, filled, y = (~np.isnan(X)).astype(np.float64), np.nan_to_num(X), y - y.mean()
    n, sums, y_sums = has.sum(axis=0), filled.sum(axis=0), y @ has
    with np.errstate(invalid="ignore", divide="ignore"):
        spreads = (np.einsum("ij,ij->j", filled, filled) - sums**2 / n) * (
            y**2 @ has - y_sums**2 / n
        )
        r = np.where(
            (n > 2) & (spreads > 0), (y @ filled - sums * y_sums / n) / np.sqrt(spreads), np.nan
        ).clip(-1, 1)
        return r, 2 * stats.t.sf(np.abs(r) * np.sqrt((n - 2) / (1 - r**2)), n - 2)


def association_z(X: np.ndarray, targets: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Targets × columns: the z of each column's covariance with each target.

    Its variance is the textbook's or, if larger, the one that the groups' own sums show. So
    neither relatives nor a feature's few large values can make it extreme.
    """
    y = targets - targets.mean(axis=0)
    group_of = np.unique(groups, return_inverse=True)[1]
    summers = [sparse.csr_array((column, (group_of, np.arange(len(X))))) for column in y.T]
    z = np.empty((y.shape[1], X.shape[1]))
    for start in range(0, X.shape[1], _COLUMNS_AT_ONCE):
        block = slice(start, start + _COLUMNS_AT_ONCE)
        centred = X[:, block] - X[:, block].mean(axis=0)
        textbook = np.outer(y.var(axis=0), np.einsum("ij,ij->j", centred, centred))
        for output, summer in enumerate(summers):
            sums = summer @ centred
            variance = np.maximum(textbook[output], np.einsum("ij,ij->j", sums, sums))
            z[output, block] = sums.sum(axis=0) / np.sqrt(np.maximum(variance, 1e-20))
    return z


def adjusted_r2(r: float, n: int) -> float:
    """Of a regression on one predictor."""
    return 1 - (1 - r**2) * (n - 1) / (n - 2) if n > 2 else np.nan


def term_tests(y: np.ndarray, terms: Mapping[str, np.ndarray]) -> dict[str, tuple[float, ...]]:
    """Regress y on all terms (people × columns), and drop each in turn.

    Gives each term's first slope, adjusted partial R² and F-test p; NaN if the others fix it.
    """

    def fit(names: list[str]) -> tuple[np.ndarray, float, int]:
        design = np.column_stack([np.ones(len(y)), *(terms[name] for name in names)])
        slopes, _, rank, _ = np.linalg.lstsq(design, y, rcond=1e-10)
        return slopes, float(np.sum((y - design @ slopes) ** 2)), int(rank)

    slopes, error, rank = fit(list(terms))
    results: dict[str, tuple[float, ...]] = {}
    column = 1
    for name, values in terms.items():
        _, without, lower_rank = fit([other for other in terms if other != name])
        gained, left = rank - lower_rank, len(y) - rank
        results[name] = (np.nan,) * 3
        if gained and left and np.ptp(y):
            p = stats.f.sf((without - error) / gained / max(error / left, 1e-300), gained, left)
            results[name] = slopes[column], 1 - (error / left) / (without / (left + gained)), p
        column += values.shape[1]
    return results
