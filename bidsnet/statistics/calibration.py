"""How well predictions match what was observed. Booleans are observed for probabilities."""

import numpy as np
from scipy.special import logit
from sklearn.linear_model import LinearRegression, LogisticRegression

_MOST_BINS, _FEWEST_IN_BIN = 10, 10


def calibration_bins(
    predicted: np.ndarray, observed: np.ndarray, weights: np.ndarray
) -> list[tuple[float, ...]]:
    """The size, the mean prediction and the mean outcome of bins of equal size."""
    count = int(np.clip(len(predicted) // _FEWEST_IN_BIN, 2, _MOST_BINS))
    pairs = np.column_stack([predicted, observed])
    bins = np.array_split(np.argsort(predicted, kind="stable"), count)
    return [(len(rows), *np.average(pairs[rows], 0, weights[rows])) for rows in bins]


def calibration_line(
    predicted: np.ndarray, observed: np.ndarray, weights: np.ndarray
) -> dict[str, float]:
    weights = weights / weights.mean()
    if observed.dtype.kind == "f":
        line = LinearRegression().fit(predicted[:, None], observed, weights)
        return {"slope": line.coef_[0], "intercept": line.intercept_}
    found = {"slope": np.nan, "intercept": np.nan}
    if observed.any() and not observed.all():
        odds = logit(predicted.clip(1e-9, 1 - 1e-9))[:, None]
        line = LogisticRegression(C=1e6, max_iter=1000).fit(odds, observed, weights)
        found = {"slope": line.coef_[0, 0], "intercept": line.intercept_[0]}
    return found | {"brier": np.average((predicted - observed) ** 2, weights=weights)}
