"""Rows and columns that count volumes or time, and so are no region's signal."""

import re

import numpy as np

_NAMES = re.compile(
    r"(unnamed:_\d+|index|idx|level_0|file|sub-brick|t|tr|time.*|onset|vol|volume|frame|scan)s?"
)
_SHORTEST_RUN = 15
_FEWEST_VALUES, _LEAST_SHARE_OF_STEPS, _TOLERANCE = 8, 0.6, 0.02


def is_named_like_a_counter(folded_name: str) -> bool:
    return bool(_NAMES.fullmatch(folded_name))


def counters(values: np.ndarray) -> np.ndarray:
    """Which columns rise in steps of one size. Censoring leaves gaps, and joined runs restart."""
    values = values[~np.isnan(values).all(axis=1)]
    steps = np.diff(values, axis=0)
    n_restarts = np.sum(~(steps > 0), axis=0)
    found = np.array((n_restarts <= len(values) // _SHORTEST_RUN) & (len(values) >= _FEWEST_VALUES))
    for column in np.flatnonzero(found):
        rises = steps[steps[:, column] > 0, column]
        multiples = rises / rises.min()
        is_on_a_grid = np.abs(multiples - multiples.round()).max() < 5 * _TOLERANCE
        is_steady = np.mean(multiples < 1 + 10 * _TOLERANCE) >= _LEAST_SHARE_OF_STEPS
        found[column] = is_on_a_grid or is_steady
    return found


def rises_evenly(values: np.ndarray) -> bool:
    steps = np.diff(values)
    return bool(np.ptp(steps) < _TOLERANCE * steps.min())
