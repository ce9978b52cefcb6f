"""Confidence intervals that hold at small counts, and near the ends of a metric's scale.

Each takes an estimate, the effective number of independent observations behind it, and the
chance `alpha` of missing the true value.
"""

import numpy as np
from scipy.special import betaincinv, chdtrc, ndtri

Interval = tuple[float, float]
NOISE_IN_A_VARIANCE = 1.2
"""A measured variance has to be this many times the textbook's before it is believed."""
_ALMOST_ONE = 1 - 1e-12


def wilson(share: float, count: float, alpha: float) -> Interval:
    """Return Wilson's score interval of a binomial share."""
    pull = ndtri(alpha / 2) ** 2 / count
    centre = (share + pull / 2) / (1 + pull)
    half = np.sqrt(pull * max(share * (1 - share), 0) + pull**2 / 4) / (1 + pull)
    return max(centre - half, 0.0), min(centre + half, 1.0)


def clopper_pearson(share: float, count: float, alpha: float) -> Interval:
    """Return the exact interval of a binomial share. `count` need not be whole."""
    hits, misses = share * count, (1 - share) * count
    low = betaincinv(hits, misses + 1, alpha / 2) if hits > 1e-9 else 0.0
    high = betaincinv(hits + 1, misses, 1 - alpha / 2) if misses > 1e-9 else 1.0
    return float(low), float(high)


def fisher(r: float, count: float, alpha: float) -> Interval:
    """Return Fisher's interval of a correlation whose variance at zero is 1 / `count`."""
    if count <= 2:
        return -1.0, 1.0
    centre = np.arctanh(np.clip(r, -_ALMOST_ONE, _ALMOST_ONE))
    half = -ndtri(alpha / 2) / np.sqrt(count - 2)
    return float(np.tanh(centre - half)), float(np.tanh(centre + half))


def log_normal(value: float, count: float, alpha: float) -> Interval:
    """Return the interval of a positive value whose logarithm has the variance 1 / `count`."""
    factor = np.exp(min(-ndtri(alpha / 2) / np.sqrt(count), 50))
    return value / factor, value * factor


def p_of_equality(means: np.ndarray, lows: np.ndarray, highs: np.ndarray) -> float:
    """Test whether independent estimates are of one value, from their 95% intervals.

    This is Cochran's Q. Intervals are lopsided, so each standard error is read from the side that
    faces the others. It is NaN unless two estimates have an interval.
    """
    is_usable = np.isfinite(highs - lows) & (highs > lows)
    if is_usable.sum() < 2:
        return np.nan
    means, lows, highs = means[is_usable], lows[is_usable], highs[is_usable]
    centre = np.average(means, weights=(highs - lows) ** -2.0)
    errors = np.where(means > centre, means - lows, highs - means) / -ndtri(0.025)
    weights = np.maximum(errors, 1e-6 * (highs - lows)) ** -2.0
    return float(
        chdtrc(len(means) - 1, weights @ (means - np.average(means, weights=weights)) ** 2)
    )
