"""Censoring, filtering and confound regression, applied to region means."""

from dataclasses import dataclass

import numpy as np

from bidsnet.errors import UnusableScanError
from bidsnet.networks import missing_regions
from bidsnet.signals.recipes import Recipe

# What scipy pads each end with, for nilearn's fifth-order Butterworth band-pass.
_FILTER_PADDING = 33


@dataclass(frozen=True, eq=False)
class Cleaning:
    """One run's denoising, which is known before its image is read."""

    recipe: Recipe
    confounds: np.ndarray
    """Volumes × regressors."""
    kept: np.ndarray
    """The positions of the volumes that are not censored."""
    repetition_time: float | None

    @property
    def degrees_of_freedom(self) -> int:
        """The kept volumes' share that lies in the pass band, less the regressors and the mean."""
        share = 1.0
        if self.recipe.filters:
            share = ((self._low_pass or self._nyquist) - self.recipe.high_pass) / self._nyquist
        fitted = self._varying_confounds.shape[1] + 1 + self.recipe.detrend
        return max(0, int(len(self.kept) * share + 1e-9 - fitted))

    def check(self) -> None:
        """Refuse a run that is too short for the filter."""
        if self.recipe.filters and (span := np.ptp(self.kept) + 1) <= _FILTER_PADDING:
            raise UnusableScanError(
                f"Its usable part spans {span} volumes; a filter needs over {_FILTER_PADDING}."
            )

    def apply(self, series: np.ndarray) -> np.ndarray:
        """Censor, filter and regress one run's series.

        The confounds pass through the filter with the series, so that regressing them out puts back
        no frequency that the filter took, and the filter no confound.

        Parameters
        ----------
        series : ndarray of shape (n_volumes, n_regions)

        Returns
        -------
        ndarray of shape (n_kept, n_regions)
            The kept volumes, cleaned. Missing regions are NaN.
        """
        is_present = ~missing_regions(series[self.kept])
        count = np.count_nonzero(is_present)
        cleaned = np.full((len(self.kept), series.shape[1]), np.nan)
        if not count:
            return cleaned
        both = np.hstack([series[self.kept][:, is_present], self._varying_confounds])
        if self.recipe.filters or self.recipe.detrend:
            both = self._filter(both)
        cleaned[:, is_present] = _regress_out(both[:, :count], both[:, count:])
        return cleaned

    @property
    def _varying_confounds(self) -> np.ndarray:
        values = self.confounds[self.kept]
        return values[:, ~missing_regions(values)] if len(values) else values

    @property
    def _nyquist(self) -> float:
        return 0.5 / (self.repetition_time or np.nan)

    @property
    def _low_pass(self) -> float:
        """The cut-off, or 0: one that the sampling does not reach leaves nothing to remove."""
        return self.recipe.low_pass if self.recipe.low_pass < self._nyquist else 0

    def _filter(self, values: np.ndarray) -> np.ndarray:
        """Detrend and filter the kept volumes.

        Gaps are bridged from the kept volumes alone. The ends are cut, never extrapolated.
        """
        from nilearn.signal import clean
        from scipy.interpolate import CubicSpline

        times = self.kept - self.kept[0]
        if times[-1] >= len(times):
            values = CubicSpline(times, values)(np.arange(times[-1] + 1))
        return clean(
            values,
            detrend=bool(self.recipe.detrend),
            standardize=None,
            filter="butterworth" if self.recipe.high_pass or self._low_pass else False,
            high_pass=self.recipe.high_pass or None,
            low_pass=self._low_pass or None,
            t_r=self.repetition_time,
        )[times]


def _regress_out(series: np.ndarray, confounds: np.ndarray) -> np.ndarray:
    """Return the residuals, with their mean kept as nilearn keeps it."""
    from scipy.linalg import orth

    if not confounds.shape[1]:
        return series
    basis = orth((confounds - confounds.mean(axis=0)) / confounds.std(axis=0).clip(min=1e-300))
    return series - basis @ (basis.T @ (series - series.mean(axis=0)))


def without_short_segments(is_kept: np.ndarray, shortest: float) -> np.ndarray:
    """Also censor each stretch of fewer than `shortest` volumes.

    `is_kept` and the result are booleans of shape (n_volumes,).
    """
    segment = np.cumsum(~is_kept)
    return is_kept & (np.bincount(segment, is_kept)[segment] >= shortest)
