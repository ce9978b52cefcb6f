"""Whether a covariate goes with the target."""

from typing import NamedTuple

import numpy as np
from scipy import stats

from bidsnet.statistics.linear import correlation, term_tests
from bidsnet.statistics.splines import spline_basis, spline_knots

_KNOTS = 4
_FEWEST_FOR_A_CURVE = 20
_LEVEL_FOR_A_CURVE = 0.01


class Association(NamedTuple):
    """A test's name, the name and size of its effect, and its p. NaN marks an untestable pair."""

    test: str
    measure: str
    effect: float = np.nan
    p: float = np.nan


def association(covariate: np.ndarray, target: np.ndarray) -> Association:
    """Test whether a covariate goes with the target, by the test that suits their types.

    A number is tested by a curve where that clearly fits better than a line, as for a U.

    Parameters
    ----------
    covariate, target : ndarray of shape (n_rows,)
        Floats are numbers, and anything else is categories. Neither has missing values.

    Returns
    -------
    Association
        From a spline regression, Pearson's test, a chi-square test or an ANOVA.
    """
    is_one_column = target.dtype.kind == "f" or len(np.unique(target)) == 2
    if covariate.dtype.kind == "f" and is_one_column and len(target) >= _FEWEST_FOR_A_CURVE:
        y = target if target.dtype.kind == "f" else (target == target[0]).astype(float)
        ranks = stats.rankdata(covariate)
        curve = spline_basis(ranks, spline_knots(ranks, _KNOTS))
        line = (covariate - covariate.mean())[:, None]
        if term_tests(y, {"line": line, "curve": curve})["curve"][2] < _LEVEL_FOR_A_CURVE:
            _, share, p = term_tests(y, {"both": np.hstack([line, curve])})["both"]
            return Association("spline", "R", np.sqrt(max(share, 0)), p)
    return _straight_association(covariate, target)


def _straight_association(first: np.ndarray, second: np.ndarray) -> Association:
    numbers = [values for values in (first, second) if values.dtype.kind == "f"]
    codes = [np.unique(v, return_inverse=True)[1] for v in (first, second) if v.dtype.kind != "f"]
    is_testable = len(first) > 3 and all(np.ptp(values) for values in numbers + codes)
    if not codes:
        if not is_testable:
            return Association("Pearson", "r")
        r, _ = correlation(first, second)
        return Association("Pearson", "r", r, stats.pearsonr(first, second).pvalue)
    if not numbers:
        if not is_testable:
            return Association("chi-square", "Cramér's V")
        counts = stats.contingency.crosstab(*codes).count
        p = stats.chi2_contingency(counts, correction=False).pvalue
        return Association("chi-square", "Cramér's V", stats.contingency.association(counts), p)
    if not is_testable or codes[0].max() + 1 == len(first):
        return Association("ANOVA", "eta")
    sizes = np.bincount(codes[0])
    centred = numbers[0] - numbers[0].mean()
    share = min(np.sum(np.bincount(codes[0], centred) ** 2 / sizes) / np.sum(centred**2), 1 - 1e-16)
    degrees = len(sizes) - 1, len(first) - len(sizes)
    p = stats.f.sf(share / (1 - share) * degrees[1] / degrees[0], *degrees)
    return Association("ANOVA", "eta", np.sqrt(share), p)
