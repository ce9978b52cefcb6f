"""The candidates of a parameter search, in the order in which they win ties."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

Name = TypeVar("Name", bound=Hashable)


def most_regularised_first(values: Sequence[Any], end: str | None) -> list[Any]:
    """Order one parameter's values so that a tie goes to its "high" or "low" `end`, if any."""
    return sorted(values, reverse=end == "high") if end else list(values)


def list_candidates(
    options: Mapping[Name, Sequence[Any]], trials: int = 0, seed: int = 0
) -> list[dict[Name, Any]]:
    """Return every combination of the parameters' values, or `trials` of them at random.

    The last parameter varies fastest.
    """
    if not options:
        return [{}]
    shape = [len(values) for values in options.values()]
    picks = np.arange(math.prod(shape))
    if 0 < trials < len(picks):
        picks = np.sort(np.random.default_rng(seed).choice(len(picks), trials, replace=False))
    return [
        {name: options[name][i] for name, i in zip(options, positions, strict=True)}
        for positions in zip(*np.unravel_index(picks, shape), strict=True)
    ]
