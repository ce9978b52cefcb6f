"""Denoising presets, applied to region means."""

from typing import Any

import numpy as np

from bidsnet.errors import UnusableScanError
from bidsnet.networks import MIN_VOLUMES, missing_regions

DEFAULT = "simple"
# The arguments of nilearn's `load_confounds_strategy`; None leaves the means untouched.
PRESETS: dict[str, dict[str, Any] | None] = {
    "simple": {"denoise_strategy": "simple"},
    "none": None,
}


def regress_confounds(series: np.ndarray, confounds: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """The kept volumes, without what the confounds explain. Missing regions become NaN."""
    from nilearn.signal import clean

    needed = confounds.shape[1] + 1 + MIN_VOLUMES
    if len(kept) < needed:
        raise UnusableScanError(
            f"It has {len(kept)} usable volumes, and {confounds.shape[1]} regressors need {needed}."
        )
    is_present = ~missing_regions(series[kept])
    cleaned = np.full((len(kept), series.shape[1]), np.nan)
    if is_present.any():
        cleaned[:, is_present] = clean(
            series[kept][:, is_present],
            confounds=confounds[kept],
            detrend=False,
            standardize=None,
            filter=False,
            t_r=None,
        )
    return cleaned
