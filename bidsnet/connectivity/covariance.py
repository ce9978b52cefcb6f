"""Shrunk covariances of z-scored series, and the partial correlations that follow from them."""

from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field
from scipy.linalg import lapack

from bidsnet import Builder, MatrixNetwork, Signals

SHRINKAGE_OF_STORED_MATRICES = 0.2
_LEAST_SHRINKAGE = 1e-6


@dataclass
class Covariance(Builder):
    """Covariance of the z-scored series, shrunk towards the identity.

    Parameters
    ----------
    shrinkage : float or "ledoit-wolf"
        The weight of the identity matrix, from 0 to 1. "ledoit-wolf" estimates it from each scan's
        series, and is 0.2 for a stored matrix.
    """

    is_quick = True
    methods_text = (
        "the covariance of the z-scored series, shrunk towards the identity (weight: {shrinkage})"
    )
    needs = "correlation"
    value_words: ClassVar = {
        "shrinkage": {
            "ledoit-wolf": "by Ledoit and Wolf [@ledoit2004] for series, 0.2 for stored matrices"
        }
    }
    regularises: ClassVar = {"shrinkage": "high"}

    shrinkage: Annotated[float, Field(gt=0, le=1)] | Literal["ledoit-wolf"] = "ledoit-wolf"

    def build(self, signals: Signals) -> MatrixNetwork:
        """Return the matrix of the regions that are present, with NaN for the others."""
        present = np.ix_(~signals.missing, ~signals.missing)
        is_whole = not signals.missing.any()
        correlation = signals.correlation if is_whole else signals.correlation[present]
        if not isinstance(self.shrinkage, str):
            shrinkage = self.shrinkage
        elif signals.runs:
            shrinkage = _ledoit_wolf(signals.series[:, ~signals.missing], correlation)
        else:
            shrinkage = SHRINKAGE_OF_STORED_MATRICES
        shrunk = (1 - shrinkage) * correlation
        np.fill_diagonal(shrunk, 1)
        matrix = block = self._finish(shrunk)
        if not is_whole:
            matrix = np.full(signals.correlation.shape, np.nan)
            matrix[present] = block
        return MatrixNetwork(signals.regions, signals.missing, matrix)

    def _finish(self, covariance: np.ndarray) -> np.ndarray:
        return covariance


@dataclass
class Partial(Covariance):
    """Correlation of each pair of regions given all the others, from the shrunk covariance."""

    methods_text = (
        "partial correlations, from a covariance shrunk towards the identity (weight: {shrinkage})"
    )
    label = "partialcorrelation"

    def _finish(self, covariance: np.ndarray) -> np.ndarray:
        factor = lapack.dpotrf(covariance.T, lower=True, overwrite_a=True)[0]
        lower = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
        scales = lower.diagonal() ** -0.5
        lower *= -scales[:, None]
        lower *= scales
        partial = lower + lower.T
        np.fill_diagonal(partial, 1)
        return partial


def _ledoit_wolf(series: np.ndarray, correlation: np.ndarray) -> float:
    """Ledoit and Wolf's (2004) shrinkage. With the correlations at hand it needs no product."""
    size = np.vdot(correlation, correlation)
    noise = (np.mean(np.einsum("ij,ij->i", series, series) ** 2) - size) / len(series)
    return float(np.clip(noise / max(size - len(correlation), 1e-300), _LEAST_SHRINKAGE, 1))
