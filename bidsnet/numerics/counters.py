"""Rows and columns that count volumes or time, and so are no region's signal."""

import re

import numpy as np

_NAMES = re.compile(
    r"(unnamed:_\d+|index|idx|level_0|file|sub-brick|t|tr|time.*|onset|vol|volume|frame|scan)s?"
)
_SHORTEST_RUN = 15
_FEWEST_VALUES = 8
_LEAST_SHARE_OF_STEPS = 0.6
_TOLERANCE = 0.02


def is_named_like_a_counter(folded_name: str) -> bool:
    """Whether a column's name, after `fold_name`, is one that tools give to an index or a time."""
    return bool(_NAMES.fullmatch(folded_name))


def counters(values: np.ndarray) -> np.ndarray:
    """Find the columns that rise in steps of one size.

    Censoring leaves gaps and joined runs restart, so both are allowed for.

    Parameters
    ----------
    values : ndarray of shape (n_rows, n_columns)

    Returns
    -------
    is_counter : bool ndarray of shape (n_columns,)
    """
    values = values[~np.isnan(values).all(axis=1)]
    steps = np.diff(values, axis=0)
    n_restarts = np.sum(~(steps > 0), axis=0)
    seldom_restarts = n_restarts <= len(values) // _SHORTEST_RUN
    is_counter = np.array(seldom_restarts & (len(values) >= _FEWEST_VALUES))
    for column in np.flatnonzero(is_counter):
        rises = steps[steps[:, column] > 0, column]
        multiples = rises / rises.min()
        is_on_a_grid = np.abs(multiples - multiples.round()).max() < 5 * _TOLERANCE
        is_steady = np.mean(multiples < 1 + 10 * _TOLERANCE) >= _LEAST_SHARE_OF_STEPS
        is_counter[column] = is_on_a_grid or is_steady
    return is_counter


def rises_evenly(values: np.ndarray) -> bool:
    """Whether a vector's steps are all positive, and nearly equal."""
    steps = np.diff(values)
    return bool(np.ptp(steps) < _TOLERANCE * steps.min())
