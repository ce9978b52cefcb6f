"""Smooth curves of one variable, as columns for a linear model."""

import numpy as np
from scipy.interpolate import BSpline

_DEGREE = 2
_TAIL = 0.025


def spline_knots(values: np.ndarray, count: int) -> np.ndarray:
    """Place up to `count` knots at the quantiles of `values`.

    `values` has shape (n_rows,), and may hold NaN. The result has shape (n_knots,). There are no
    knots for under three distinct values, where a line is all that can be fitted.
    """
    values = values[~np.isnan(values)]
    distinct = np.unique(values)
    count = min(count, len(distinct) - 1)
    if count < 2:
        return np.empty(0)
    shares = np.linspace(_TAIL, 1 - _TAIL, count)
    knots = np.quantile(values, shares)
    # Where most people share one value, its quantiles coincide.
    return knots if np.diff(knots).all() else np.quantile(distinct, shares)


def spline_basis(values: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Evaluate quadratic B-splines that go on as straight lines past the outer knots.

    With a constant they span every straight line, so a linear effect is fitted exactly.

    Parameters
    ----------
    values : ndarray of shape (n_rows,)
        NaN stays NaN.
    knots : ndarray of shape (n_knots,)
        From `spline_knots`.

    Returns
    -------
    ndarray of shape (n_rows, n_knots)
        Without knots, the one column is `values` itself.
    """
    if not len(knots):
        return values[:, None]
    padded = np.concatenate([[knots[0]] * _DEGREE, knots, [knots[-1]] * _DEGREE])
    curves = BSpline.construct_fast(padded, np.eye(len(knots) + 1, len(knots), -1), _DEGREE)
    inside = np.clip(values, knots[0], knots[-1])
    return curves(inside) + (values - inside)[:, None] * curves(inside, nu=1)
