"""Whether a target holds classes or a continuous score."""

from typing import Literal

import numpy as np

TargetType = Literal["auto", "classes", "continuous"]
MOST_CLASSES = 10
"""A numeric target with more distinct values is continuous."""


def looks_continuous(numbers: np.ndarray) -> bool:
    """Whether numbers are a score: they have fractions, or more values than classes would."""
    distinct = np.unique(numbers)
    return len(distinct) > MOST_CLASSES or bool(np.any(distinct % 1))
