"""Whether a covariate goes with the target."""

from typing import NamedTuple

import numpy as np
from scipy import stats

from bidsnet.statistics.linear import correlation, term_tests
from bidsnet.statistics.splines import spline_basis, spline_knots

_KNOTS, _FEWEST_FOR_A_CURVE, _LEVEL_FOR_A_CURVE = 4, 20, 0.01


class Association(NamedTuple):
    test: str
    measure: str
    effect: float = np.nan
    p: float = np.nan


def association(covariate: np.ndarray, target: np.ndarray) -> Association:
    """Floats are numbers, and anything else is categories. Neither has missing values.

    A number is tested by a curve where that clearly fits better than a line, as for a U.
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
        return Association(
            "Pearson", "r", correlation(first, second)[0], stats.pearsonr(first, second).pvalue
        )
    if not numbers:
        if not is_testable:
            return Association("chi-square", "Cramér's V")
        counts = stats.contingency.crosstab(*codes).count
        p = stats.chi2_contingency(counts, correction=False).pvalue
        return Association("chi-square", "Cramér's V", stats.contingency.association(counts), p)
    if not is_testable or codes[0].max() + 1 == len(first):
        return Association("ANOVA", "eta")
    sizes, centred = np.bincount(codes[0]), numbers[0] - numbers[0].mean()
    share = min(np.sum(np.bincount(codes[0], centred) ** 2 / sizes) / np.sum(centred**2), 1 - 1e-16)
    degrees = len(sizes) - 1, len(first) - len(sizes)
    p = stats.f.sf(share / (1 - share) * degrees[1] / degrees[0], *degrees)
    return Association("ANOVA", "eta", np.sqrt(share), p)
