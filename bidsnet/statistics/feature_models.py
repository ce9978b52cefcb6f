"""A least-squares model of each of many features, on one regressor and some covariates.

A feature is fitted in the people who have it, exactly as if the others had been deleted.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import stdtr, stdtrit

from bidsnet.statistics.conditional import Span
from bidsnet.statistics.intervals import NOISE_IN_A_VARIANCE

FEWEST_DEGREES = 3
_ROUNDING = 1e-9
_MOST_PATTERNS_KEPT = 2000
# The sandwich variance is believed for a feature whose excess over the textbook's is this many
# standard deviations of chance. It is believed for all if many are so, or if the mean is too high.
_LONE_EXCESS, _MANY, _MEAN_EXCESS = 4.0, 0.02, 1.1


@dataclass(frozen=True, eq=False)
class Effects:
    """The regressor's effect on each feature. Arrays have shape (n_features,), unless they say.

    A feature that cannot be tested has NaN for `t`, and zeros for its `shares`.
    """

    n: np.ndarray
    """The rows that have the feature."""
    degrees: np.ndarray
    """The residual degrees of freedom."""
    slope: np.ndarray
    t: np.ndarray
    regressor_norm: np.ndarray
    """The length of what the covariates leave of the regressor."""
    inflation: np.ndarray
    """The sandwich variance of the slope over the textbook's, or 1 where that is not believed."""
    sandwich_degrees: float
    shares: np.ndarray
    """Units × features, in single precision: what each unit adds to the partial correlation."""
    row_variances: np.ndarray
    """For each row: its residual variance over all features, up to a common factor."""

    @property
    def is_widened(self) -> np.ndarray:
        """Whether each feature's p and interval rest on the sandwich variance."""
        return self.inflation > 1

    @property
    def p(self) -> np.ndarray:
        """The two-sided p-values."""
        return 2 * stdtr(self._test_degrees, -np.abs(self.t) / np.sqrt(self.inflation))

    def slope_interval(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the two ends of each slope's 95% interval."""
        with np.errstate(invalid="ignore", divide="ignore"):
            half = self._critical_t * self.slope / self.t
        return self.slope - half, self.slope + half

    def cohens_d(self) -> tuple[np.ndarray, ...]:
        """Return the slopes in residual standard deviations, and the ends of their intervals."""
        ends = self._interval_of_t(np.sqrt(2 * self.degrees * self.inflation))
        return tuple(t / self.regressor_norm for t in (self.t, *ends))

    def partial_r(self) -> tuple[np.ndarray, ...]:
        """Return the partial correlations, and the ends of their intervals."""
        ends = self._interval_of_t(np.sqrt(self.degrees))
        return tuple(t / np.sqrt(t**2 + self.degrees) for t in (self.t, *ends))

    def _interval_of_t(self, scale: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The 95% interval, drawn where the variance of t does not depend on the effect's size.

        That is Hedges and Olkin's scale for d, and Fisher's for r. It leaves out zero just when p
        is under 0.05.
        """
        centre, half = np.arcsinh(self.t / scale), np.arcsinh(self._critical_t / scale)
        return scale * np.sinh(centre - half), scale * np.sinh(centre + half)

    @cached_property
    def _test_degrees(self) -> np.ndarray:
        widened = np.minimum(self.degrees, self.sandwich_degrees)
        return np.where(self.is_widened, widened, self.degrees)

    @cached_property
    def _critical_t(self) -> np.ndarray:
        distinct, position = np.unique(self._test_degrees, return_inverse=True)
        return stdtrit(distinct, 0.975)[position] * np.sqrt(self.inflation)


class _Pattern(NamedTuple):
    """The covariates' model in those rows that have some feature."""

    inverse: np.ndarray
    """The pseudo-inverse of the basis's inner products."""
    rank: int


class _Block(NamedTuple):
    """What is kept of some features' fits."""

    n: np.ndarray
    degrees: np.ndarray
    slope: np.ndarray
    t: np.ndarray
    regressor_norm: np.ndarray
    ratio: np.ndarray
    shares: np.ndarray
    unit_squares: np.ndarray
    """Units × 1: what each adds to the sandwich variances."""
    row_squares: np.ndarray
    """Rows × 1: what each adds to the residual variances."""


class FeatureModel:
    """A regressor and its covariates, ready to be fitted to any features of the same rows.

    Parameters
    ----------
    regressor : ndarray of shape (n_rows,)
    covariates : Span
    units : ndarray of int, of shape (n_rows,)
        Each row's unit, numbered from 0. Only the rows of different units have to be independent.

    Attributes
    ----------
    is_testable : bool
        False if the covariates determine the regressor, or leave too few degrees of freedom.
    basis : ndarray of shape (n_rows, n_columns)
        The covariates, as orthonormal columns.
    direction : ndarray of shape (n_rows,)
        What the covariates leave of the regressor, at a length of 1.
    unit_weights : ndarray of shape (n_units,)
        Each unit's share of all that can be learnt of the slope.
    unit_covariates : ndarray of shape (n_units, n_columns)
        The products of `direction` and `basis`, summed within each unit.
    """

    def __init__(self, regressor: np.ndarray, covariates: Span, units: np.ndarray) -> None:
        self._patterns: dict[bytes, _Pattern] = {}
        self._by_unit = sparse.csr_array((np.ones(len(units)), (units, np.arange(len(units)))))
        centred = regressor - regressor.mean()
        self._least_square = _ROUNDING * (centred @ centred)
        self._regressor = covariates.residuals(centred)
        square = self._regressor @ self._regressor
        self.is_testable = square > self._least_square and covariates.degrees_left > FEWEST_DEGREES
        self.basis = covariates.basis
        self.direction = self._regressor / np.sqrt(max(square, 1e-300))
        self.unit_weights = self._by_unit @ self.direction**2
        self.unit_covariates = self._by_unit @ (self.direction[:, None] * self.basis)

    def fit(self, blocks: Iterable[np.ndarray]) -> Effects:
        """Fit each column of some blocks of rows × features, in which NaN marks a missing value."""
        fits = _Block(*map(np.hstack, zip(*map(self._fit_block, blocks), strict=True)))
        # Satterthwaite's degrees of freedom, from how unevenly the units add to the variance.
        squares = fits.unit_squares.sum(axis=1)
        degrees = squares.sum() ** 2 / max(squares @ squares, 1e-300) - 1
        leverages = np.sum(self.basis**2, axis=1)
        return Effects(
            n=fits.n,
            degrees=fits.degrees,
            slope=fits.slope,
            t=fits.t,
            regressor_norm=fits.regressor_norm,
            inflation=self._inflation(fits.ratio),
            sandwich_degrees=max(degrees, 1.0),
            shares=fits.shares,
            row_variances=fits.row_squares.sum(axis=1) / np.maximum(1 - leverages, _ROUNDING),
        )

    def _fit_block(self, values: np.ndarray) -> _Block:
        is_present = np.isfinite(values)
        n = is_present.sum(axis=0)
        values = np.where(is_present, values, 0.0).astype(np.float64, copy=False)
        smallest = 1e-20 * np.einsum("ij,ij->j", values, values)
        x, y, ranks = self._residuals(values, is_present)
        xx, xy, yy = (np.einsum("ij,ij->j", a, b) for a, b in ((x, x), (x, y), (y, y)))
        degrees = n - ranks - 1.0
        is_testable = (degrees >= FEWEST_DEGREES) & (xx > self._least_square) & (yy > smallest)
        xx, yy, degrees = (np.where(is_testable, sums, np.nan) for sums in (xx, yy, degrees))
        slope = xy / xx
        variance = np.maximum(yy - slope * xy, 1e-14 * yy) / degrees

        shares = self._by_unit @ (x * y)
        squares = np.square(shares - slope * (self._by_unit @ (x * x)))
        sandwich = squares.sum(axis=0)
        # Residuals are smaller than errors, by as much as the model can fit within the units.
        unfitted = 1 - np.sum(self.unit_covariates**2) - self.unit_weights @ self.unit_weights
        shares *= np.nan_to_num(1 / np.sqrt(xx * yy))
        return _Block(
            n=n,
            degrees=degrees,
            slope=slope,
            t=slope * np.sqrt(xx / variance),
            regressor_norm=np.sqrt(xx),
            ratio=sandwich / (variance * xx * max(unfitted, _ROUNDING)),
            shares=shares.astype(np.float32),
            unit_squares=squares[:, sandwich > 0] @ (1 / sandwich[sandwich > 0, None]),
            row_squares=np.square(y) @ np.nan_to_num(1 / yy)[:, None],
        )

    def _residuals(self, values: np.ndarray, is_present: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return what the covariates leave of the regressor and of each feature, and their rank.

        The first two are rows × features, with zeros where a feature is missing.
        """
        basis = self.basis
        x = self._regressor[:, None] * is_present
        fits = np.stack([basis.T @ x, basis.T @ values])
        ranks = np.full(values.shape[1], basis.shape[1])
        alike: dict[bytes, list[int]] = {}
        incomplete = np.flatnonzero(~is_present.all(axis=0)).tolist()
        for column, bits in zip(incomplete, np.packbits(is_present.T[incomplete], 1), strict=True):
            alike.setdefault(bits.tobytes(), []).append(column)
        for key, columns in alike.items():
            inverse, ranks[columns] = self._pattern(key, is_present[:, columns[0]])
            fits[..., columns] = inverse @ fits[..., columns]
        x -= basis @ fits[0]
        x *= is_present
        return x, (values - basis @ fits[1]) * is_present, ranks

    def _pattern(self, key: bytes, is_present: np.ndarray) -> _Pattern:
        if key not in self._patterns:
            if len(self._patterns) == _MOST_PATTERNS_KEPT:
                self._patterns.clear()
            absent = self.basis[~is_present]
            lengths, vectors = np.linalg.eigh(np.eye(absent.shape[1]) - absent.T @ absent)
            kept = lengths > _ROUNDING  # a site, say, may have nobody left
            inverse = vectors[:, kept] / lengths[kept] @ vectors[:, kept].T
            self._patterns[key] = _Pattern(inverse, int(kept.sum()))
        return self._patterns[key]

    def _inflation(self, ratios: np.ndarray) -> np.ndarray:
        """Keep those ratios of the sandwich variance to the textbook's that are more than noise."""
        is_tested = ~np.isnan(ratios)
        if not is_tested.any():
            return np.ones(len(ratios))
        weights, n_rows = self.unit_weights, len(self._regressor)
        noise = np.sqrt(max(2 * (weights @ weights - 1 / n_rows), 0))
        stands_out = ratios > max(NOISE_IN_A_VARIANCE, 1 + _LONE_EXCESS * noise)
        if ratios[is_tested].mean() > _MEAN_EXCESS or stands_out[is_tested].mean() > _MANY:
            return np.fmax(ratios, 1 + _ROUNDING)
        return np.where(stands_out, ratios, 1.0)
