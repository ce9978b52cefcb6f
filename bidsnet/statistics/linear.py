"""Correlation and least squares."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
from scipy import sparse, stats

Method = Literal["pearson", "spearman"]
_COLUMNS_AT_ONCE = 256


def correlation(x: np.ndarray, y: np.ndarray) -> tuple[float, int]:
    """Return Pearson's r over the pairs without NaN, and the number of those pairs.

    Both arrays have shape (n_rows,). r is NaN for under three pairs, or if either is constant.
    """
    is_present = ~np.isnan(x + y)
    is_defined = is_present.sum() > 2 and np.ptp(x[is_present]) and np.ptp(y[is_present])
    r = np.corrcoef(x[is_present], y[is_present])[0, 1] if is_defined else np.nan
    return r, int(is_present.sum())


def column_correlations(X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Correlate each column with `y`, over the rows where that column is not NaN.

    Parameters
    ----------
    X : ndarray of shape (n_rows, n_columns)
        It may hold NaN.
    y : ndarray of shape (n_rows,)
        It may not.

    Returns
    -------
    r, p : ndarray of shape (n_columns,)
        Pearson's r, and its two-sided p.
    """
    is_present = (~np.isnan(X)).astype(np.float64)
    filled = np.nan_to_num(X)
    y = y - y.mean()
    n = is_present.sum(axis=0)
    x_sums, y_sums = filled.sum(axis=0), y @ is_present
    with np.errstate(invalid="ignore", divide="ignore"):
        x_squares = np.einsum("ij,ij->j", filled, filled) - x_sums**2 / n
        y_squares = y**2 @ is_present - y_sums**2 / n
        spreads = x_squares * y_squares
        products = y @ filled - x_sums * y_sums / n
        r = np.where((n > 2) & (spreads > 0), products / np.sqrt(spreads), np.nan).clip(-1, 1)
    return r, correlation_p(r, n)


def correlation_p(r: np.ndarray, n: np.ndarray | int) -> np.ndarray:
    """Return the two-sided p-values of correlations over `n` rows."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return 2 * stats.t.sf(np.abs(r) * np.sqrt((n - 2) / (1 - r**2)), n - 2)


def correlands(X: np.ndarray, method: Method) -> np.ndarray:
    """Centre and scale the columns of `X`, or their ranks, so that products are correlations.

    A constant column becomes zeros.
    """
    values = stats.rankdata(X, axis=0) if method == "spearman" else X
    means = values.mean(axis=0, dtype=np.float64)
    centred = values - means
    lengths = np.sqrt(np.einsum("ij,ij->j", centred, centred))
    centred *= 1 / np.where(lengths > 1e-12 * np.abs(means) * len(X), lengths, np.inf)
    return centred


def association_z(X: np.ndarray, targets: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Compute the z of each column's covariance with each target.

    The variance is the textbook's or, if larger, the one that the groups' own sums show. So neither
    relatives nor a feature's few large values can make z extreme.

    Parameters
    ----------
    X : ndarray of shape (n_rows, n_columns)
    targets : ndarray of shape (n_rows, n_targets)
    groups : ndarray of shape (n_rows,)
        Each row's group. Rows of one group need not be independent.

    Returns
    -------
    ndarray of shape (n_targets, n_columns)
    """
    y = targets - targets.mean(axis=0)
    group_of = np.unique(groups, return_inverse=True)[1]
    group_sums = [sparse.csr_array((column, (group_of, np.arange(len(X))))) for column in y.T]
    z = np.empty((y.shape[1], X.shape[1]))
    for start in range(0, X.shape[1], _COLUMNS_AT_ONCE):
        block = slice(start, start + _COLUMNS_AT_ONCE)
        centred = X[:, block] - X[:, block].mean(axis=0)
        textbook = np.outer(y.var(axis=0), np.einsum("ij,ij->j", centred, centred))
        for output, group_sum in enumerate(group_sums):
            sums = group_sum @ centred
            variance = np.maximum(textbook[output], np.einsum("ij,ij->j", sums, sums))
            z[output, block] = sums.sum(axis=0) / np.sqrt(np.maximum(variance, 1e-20))
    return z


def adjusted_r2(r: float, n: int) -> float:
    """Return the adjusted R² of a regression on one predictor, from its r over `n` rows."""
    return 1 - (1 - r**2) * (n - 1) / (n - 2) if n > 2 else np.nan


def term_tests(y: np.ndarray, terms: Mapping[str, np.ndarray]) -> dict[str, tuple[float, ...]]:
    """Regress `y` on all terms together, and test each term by dropping it.

    Parameters
    ----------
    y : ndarray of shape (n_people,)
    terms : mapping of str to ndarray of shape (n_people, n_columns)
        Each term's columns. The regression also has an intercept.

    Returns
    -------
    dict of str to tuple
        Each term's first slope, adjusted partial R² and F-test p. They are NaN if the other terms
        determine it.
    """

    def fit(names: list[str]) -> tuple[np.ndarray, float, int]:
        design = np.column_stack([np.ones(len(y)), *(terms[name] for name in names)])
        slopes, _, rank, _ = np.linalg.lstsq(design, y, rcond=1e-10)
        return slopes, float(np.sum((y - design @ slopes) ** 2)), int(rank)

    slopes, error, rank = fit(list(terms))
    results: dict[str, tuple[float, ...]] = {}
    column = 1
    for name, values in terms.items():
        _, error_without, lower_rank = fit([other for other in terms if other != name])
        gained, left = rank - lower_rank, len(y) - rank
        results[name] = (np.nan,) * 3
        if gained and left and np.ptp(y):
            ratio = (error_without - error) / gained / max(error / left, 1e-300)
            partial_r2 = 1 - (error / left) / (error_without / (left + gained))
            results[name] = slopes[column], partial_r2, stats.f.sf(ratio, gained, left)
        column += values.shape[1]
    return results
