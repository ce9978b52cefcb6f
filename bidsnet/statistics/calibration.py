"""How well predictions match what was observed."""

import numpy as np
from scipy.special import logit
from sklearn.linear_model import LinearRegression, LogisticRegression

_MOST_BINS = 10
_FEWEST_IN_BIN = 10


def calibration_bins(
    predicted: np.ndarray, observed: np.ndarray, weights: np.ndarray
) -> list[tuple[float, ...]]:
    """Sort the rows by their prediction, and summarise 2 to 10 bins of equal size.

    Parameters
    ----------
    predicted : ndarray of shape (n_rows,)
        Predicted values, or predicted probabilities.
    observed : ndarray of shape (n_rows,)
        Floats for values, and booleans for probabilities.
    weights : ndarray of shape (n_rows,)
        Each row's weight.

    Returns
    -------
    list of tuple
        Each bin's size, mean prediction and mean outcome.
    """
    count = int(np.clip(len(predicted) // _FEWEST_IN_BIN, 2, _MOST_BINS))
    pairs = np.column_stack([predicted, observed])
    bins = np.array_split(np.argsort(predicted, kind="stable"), count)
    return [(len(rows), *np.average(pairs[rows], 0, weights[rows])) for rows in bins]


def calibration_line(
    predicted: np.ndarray, observed: np.ndarray, weights: np.ndarray
) -> dict[str, float]:
    """Regress the outcome on the prediction. Perfect calibration has slope 1 and intercept 0.

    For probabilities, it is a logistic regression on their log odds.

    Parameters
    ----------
    predicted : ndarray of shape (n_rows,)
        Predicted values, or predicted probabilities.
    observed : ndarray of shape (n_rows,)
        Floats for values, and booleans for probabilities.
    weights : ndarray of shape (n_rows,)
        Each row's weight.

    Returns
    -------
    dict
        `slope` and `intercept`, which are NaN if only one class was observed. For probabilities,
        also `brier`, the Brier score.
    """
    weights = weights / weights.mean()
    if observed.dtype.kind == "f":
        line = LinearRegression().fit(predicted[:, None], observed, weights)
        return {"slope": line.coef_[0], "intercept": line.intercept_}
    fit = {"slope": np.nan, "intercept": np.nan}
    if observed.any() and not observed.all():
        log_odds = logit(predicted.clip(1e-9, 1 - 1e-9))[:, None]
        line = LogisticRegression(C=1e6, max_iter=1000).fit(log_odds, observed, weights)
        fit = {"slope": line.coef_[0, 0], "intercept": line.intercept_[0]}
    return fit | {"brier": np.average((predicted - observed) ** 2, weights=weights)}
