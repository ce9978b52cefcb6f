"""Smooth curves of one variable, as columns for a linear model."""

import numpy as np
from scipy.interpolate import BSpline

_DEGREE = 2
_TAIL = 0.025


def spline_knots(values: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` knots at the quantiles of `values`, which may hold NaN.

    There are none for under three distinct values, where a line is all that can be fitted.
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
    """Rows × knots: quadratic B-splines that go on as straight lines past the outer knots.

    With a constant they span every straight line, so a linear effect is fitted exactly. Without
    knots, the one column is `values` itself. NaN stays NaN.
    """
    if not len(knots):
        return values[:, None]
    padded = np.pad(knots, _DEGREE, mode="edge")
    curves = BSpline(padded, np.eye(len(knots) + 1)[:, 1:], _DEGREE)
    inside = np.clip(values, knots[0], knots[-1])
    return curves(inside) + (values - inside)[:, None] * curves(inside, nu=1)
