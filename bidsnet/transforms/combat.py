"""Parametric empirical-Bayes ComBat (Johnson et al. 2007; Fortin et al. 2018)."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bidsnet import Harmonizer

FEWEST_IN_SITE = 3
_TOLERANCE = 1e-8


@dataclass
class ComBat(Harmonizer):
    """Give every site the same mean and variance of each feature, with empirical-Bayes shrinkage.

    A row stays as it is if its site is unknown, or had fewer than three training rows. So does a
    feature that is constant within every site.
    """

    methods_text = "ComBat [@johnson2007; @fortin2018]"

    def fit(self, X: np.ndarray, sites: np.ndarray) -> Self:
        """Estimate each site's scale and shift of each feature."""
        names, counts = np.unique(sites[sites != ""], return_counts=True)
        is_large = counts >= FEWEST_IN_SITE
        self.sites_ = names[is_large].tolist() if is_large.sum() > 1 else []
        self.scales_ = np.ones((len(self.sites_), X.shape[1]))
        self.shifts_ = np.zeros_like(self.scales_)
        if not self.sites_:
            return self
        sizes = counts[is_large]
        means = np.array([X[sites == site].mean(axis=0) for site in self.sites_])
        variances = np.array([X[sites == site].var(axis=0) for site in self.sites_])
        grand, pooled = sizes @ means / sizes.sum(), np.sqrt(sizes @ variances / sizes.sum())
        varies = pooled > 1e-12 * np.abs(grand)
        if not varies.any():
            return self
        grand, pooled = grand[varies], pooled[varies]
        for i, size in enumerate(sizes):
            standard = (means[i, varies] - grand) / pooled, variances[i, varies] / pooled**2
            location, variance = _posterior(*standard, size)
            self.scales_[i, varies] = scale = variance**-0.5
            self.shifts_[i, varies] = grand - scale * (grand + pooled * location)
        return self

    def transform(self, X: np.ndarray, sites: np.ndarray) -> np.ndarray:
        """Scale and shift each row as its site asks."""
        harmonized = X.copy()
        for site, scale, shift in zip(self.sites_, self.scales_, self.shifts_, strict=True):
            harmonized[sites == site] = X[sites == site] * scale + shift
        return harmonized


def _posterior(means: np.ndarray, variances: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a site's location and variance of each standardised feature, shrunk across them."""
    unbiased = variances * n / (n - 1)
    location, variance = means, np.where(unbiased > 0, unbiased, 1.0)
    if len(means) < 3 or not np.ptp(variance):
        return location, variance
    prior_mean, prior_variance = means.mean(), means.var(ddof=1)
    centre, spread = variance.mean(), variance.var(ddof=1)
    shape, scale = 2 + centre**2 / spread, centre + centre**3 / spread
    for _ in range(200):
        weight = prior_variance * n
        location = (weight * means + variance * prior_mean) / (weight + variance)
        squares = n * (variances + (means - location) ** 2)
        earlier, variance = variance, (squares / 2 + scale) / (n / 2 + shape - 1)
        if np.abs(variance / earlier - 1).max() < _TOLERANCE:
            break
    return location, variance
