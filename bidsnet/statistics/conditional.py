"""Whether two variables go together once covariates are held fixed, whatever shape those take.

A covariate is an array with one value a row: floats for numbers, anything else for categories.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import stats
from scipy.special import fdtrc

from bidsnet.statistics.intervals import NOISE_IN_A_VARIANCE
from bidsnet.statistics.splines import spline_basis, spline_knots

_KNOTS = 2, 4, 6, 12, 24
_ROWS_FOR_A_KNOT = 6
_WIDEST_INTERACTION = 200
_NEARLY_CONSTANT = 0.9
_ROUNDING = 1e-8
_LEAST_COMPLETE_SHARE, _ENOUGH_TO_TEST = 0.5, 30


@dataclass(frozen=True, eq=False)
class Span:
    """Everything that a linear model can fit with a constant and some columns."""

    basis: np.ndarray
    """Rows × orthonormal columns."""

    @classmethod
    def of(cls, n_rows: int, blocks: Iterable[np.ndarray] = ()) -> Self:
        """Make the span of a constant and of `blocks`, which are each rows × columns."""
        span = cls(np.full((n_rows, 1), n_rows**-0.5))
        for block in blocks:
            span = span._extend(span._new_directions(block))
        return span

    @property
    def degrees_left(self) -> int:
        """The residual degrees of freedom: the rows, less the independent columns."""
        return self.basis.shape[0] - self.basis.shape[1]

    def residuals(self, values: np.ndarray) -> np.ndarray:
        """Return what the span cannot fit of `values`, of shape (..., n_rows, n_columns)."""
        return values - self.basis @ (self.basis.T @ values)

    def grown_to_fit(
        self, values: np.ndarray, candidates: Iterable[np.ndarray], level: float, groups: np.ndarray
    ) -> Self:
        """Return a wider span, with each candidate block in turn that helps to fit `values`.

        Parameters
        ----------
        values : ndarray of shape (n_rows, n_outputs)
            What is to be fitted.
        candidates : iterable of ndarray of shape (n_rows, n_columns)
            Blocks of columns, in the order in which to try them.
        level : float
            A block is added if its F-test on any output has a p under this.
        groups : ndarray of shape (n_rows,)
            Rows of one group, such as a person's sessions, count only as far as they differ.
        """
        span = self
        left = self.residuals(values)
        n_repeats = len(values) - _count_independent_rows(left, groups)
        for block in candidates:
            directions = span._new_directions(block)
            added = directions.shape[1]
            degrees = span.degrees_left - n_repeats - added
            if not 0 < added <= degrees:
                continue
            total = np.sum(left**2, axis=0)
            gained = np.sum((directions.T @ left) ** 2, axis=0)
            ratio = gained * degrees / np.maximum((total - gained) * added, 1e-300)
            if fdtrc(added, degrees, ratio).min() < level:
                span = span._extend(directions)
                left = span.residuals(left)
        return span

    def _new_directions(self, block: np.ndarray) -> np.ndarray:
        """Return orthonormal columns for what `block` has and the span lacks."""
        scaled = block / np.maximum(np.linalg.norm(block, axis=0), 1e-300)
        vectors, lengths, _ = np.linalg.svd(self.residuals(scaled), full_matrices=False)
        return vectors[:, lengths > _ROUNDING]

    def _extend(self, directions: np.ndarray) -> Self:
        return type(self)(np.hstack([self.basis, directions]))


def _count_independent_rows(residuals: np.ndarray, groups: np.ndarray) -> int:
    """Divide the number of rows by the design effect of their groups."""
    names, group_of = np.unique(groups, return_inverse=True)
    sums = np.zeros((len(names), residuals.shape[1]))
    np.add.at(sums, group_of, residuals)
    design_effect = np.sum(sums**2) / max(np.sum(residuals**2), 1e-300)
    return max(round(len(groups) / max(design_effect, 1)), len(names))


def rows_to_test(is_missing: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """List the rows that have the covariates: one cannot be held fixed in someone who lacks it.

    `is_missing` is rows × covariates. One that would leave too few to test, of a class or of
    everyone, is passed over, and has to be filled in.
    """
    classes = np.zeros(len(labels), int) if labels.dtype.kind == "f" else labels
    sizes, is_complete = np.bincount(classes), np.ones(len(labels), bool)
    fewest = np.minimum(_LEAST_COMPLETE_SHARE * sizes, _ENOUGH_TO_TEST / len(sizes))
    for column in np.argsort(is_missing.sum(axis=0), kind="stable"):
        left = is_complete & ~is_missing[:, column]
        if np.all(np.bincount(classes, left) >= fewest):
            is_complete = left
    return np.flatnonzero(is_complete)


def linear_terms(covariate: np.ndarray) -> np.ndarray:
    """Turn a covariate of shape (n_rows,) into the rows × columns of a linear model.

    A number is centred. Categories give an indicator of each but the first.
    """
    if covariate.dtype.kind == "f":
        return (covariate - covariate.mean())[:, None]
    return (covariate[:, None] == np.unique(covariate)[1:]).astype(float)


def curved_terms(covariates: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
    """Yield blocks of rows × columns for curves and interactions, the simplest first.

    Each covariate has shape (n_rows,). Splines of a number's rank follow curves such as a logarithm
    or a step. Splines of the number itself follow the few values in a long tail.
    """
    numbers = [values for values in covariates if values.dtype.kind == "f"]
    numbers = [values for values in numbers if len(np.unique(values)) > 2]
    ranks = [stats.rankdata(values) for values in numbers]
    yield from map(linear_terms, ranks)
    for count in _KNOTS:
        for values in (*ranks, *numbers):
            if count * _ROWS_FOR_A_KNOT <= len(values):
                yield spline_basis(values, spline_knots(values, count))
        if count == _KNOTS[1]:
            yield from _interactions(covariates)


def _interactions(covariates: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
    def terms(values: np.ndarray, count: int) -> np.ndarray:
        if values.dtype.kind != "f":
            return linear_terms(values)
        centred = values - values.mean()
        return spline_basis(centred, spline_knots(centred, count))

    common = [values for values in covariates if _commonest_share(values) < _NEARLY_CONSTANT]
    for count in (0, 3):
        blocks = [terms(values, count) for values in common]
        for first, second in itertools.combinations(blocks, 2):
            if 0 < first.shape[1] * second.shape[1] <= _WIDEST_INTERACTION:
                yield (first[:, :, None] * second[:, None, :]).reshape(len(first), -1)


def _commonest_share(values: np.ndarray) -> float:
    return np.unique(values, return_counts=True)[1].max() / len(values)


def residual_correlation(
    first: np.ndarray, second: np.ndarray, degrees: int, groups: np.ndarray
) -> tuple[float, float]:
    """Correlate two sets of residuals, and estimate how uncertain that is.

    Parameters
    ----------
    first, second : ndarray of shape (n_rows, n_outputs)
        The residuals.
    degrees : int
        The degrees of freedom that they have left.
    groups : ndarray of shape (n_rows,)
        Each row's group. Rows of one group need not be independent.

    Returns
    -------
    r : float
        The mean correlation over the outputs. Both results are NaN if nothing is left to correlate.
    variance : float
        The variance of Fisher's z of `r`. It is the textbook's or, if larger, the one that the
        groups' own sums show: that allows for relatives, outliers and unequal spreads.
    """
    lengths = np.linalg.norm(first, axis=0), np.linalg.norm(second, axis=0)
    varies = np.minimum(*lengths) > _ROUNDING
    if degrees < 3 or not varies.any():
        return np.nan, np.nan
    x, y = first[:, varies] / lengths[0][varies], second[:, varies] / lengths[1][varies]
    r = np.sum(x * y, axis=0).clip(-1 + 1e-9, 1 - 1e-9)
    influence = np.mean((x * y - r * (x**2 + y**2) / 2) / (1 - r**2), axis=1)
    by_group = np.bincount(np.unique(groups, return_inverse=True)[1], influence)
    observed = np.sum(by_group**2) * len(x) / degrees
    # The indicators of k classes have k - 1 degrees of freedom.
    textbook = 1 / (degrees - 2) / max(len(r) - 1, 1)
    return float(r.mean()), observed if observed > NOISE_IN_A_VARIANCE * textbook else textbook
