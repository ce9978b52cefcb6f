"""Columns of steps that give several measures of each region."""

from collections.abc import Sequence

import numpy as np

from bidsnet import Columns


def regional_columns(measures: Sequence[str], regions: Sequence[str]) -> Columns:
    """The first measure of every region, then the second, and so on."""
    types, positions = np.divmod(np.arange(len(measures) * len(regions)), len(regions))
    names = [f"{measure}_{region}" for measure in measures for region in regions]
    return Columns(names, positions[:, None], types)
