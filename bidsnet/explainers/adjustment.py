"""The covariates that a test holds fixed: in whom, in what shape, and how to say so."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import pandas as pd
from scipy.special import betaincc, ndtri

from bidsnet.statistics.conditional import Span, linear_terms, rows_to_test
from bidsnet.statistics.scores import indicators, is_continuous, mean_of_defined
from bidsnet.statistics.splines import spline_basis, spline_knots
from bidsnet.util.text import count_of, in_words

Curves = Literal["auto", "always", "never"]
_KNOTS = 5
_ROWS_FOR_A_CURVE = 30
_CLEAR_P, _MOST_MOVE = 0.002, 0.5
_MOST_VALUES = 2**21
"""Of the features that are searched for curves."""


@dataclass(frozen=True, eq=False)
class Adjustment:
    """Some covariates, as the columns of a linear model."""

    rows: np.ndarray
    """The rows that are tested."""
    terms: Mapping[str, np.ndarray]
    """For each covariate that varies in them, its tested rows × columns."""
    curved: Sequence[str]
    """The covariates that have a spline, and not only a line."""
    lacking: Sequence[str]
    """The covariates for lack of which rows are left out."""
    n_left_out: int
    filled_in: Mapping[str, int]
    """The covariates that too few rows have, and how many of the tested lack each."""

    @classmethod
    def of(
        cls,
        table: pd.DataFrame,
        labels: np.ndarray,
        curves: Curves,
        features: np.ndarray | None = None,
    ) -> Self:
        """Encode a table of covariates, for a test of `labels` against some rows × `features`."""
        rows = rows_to_test(table.isna().to_numpy(), labels)
        tested = table.iloc[rows]
        terms = {name: _line(tested[name]) for name in tested if tested[name].nunique() > 1}
        splines = {name: _spline(tested[name]) for name in terms if curves != "never"}
        curved = [name for name, spline in splines.items() if spline.size]
        if curves == "auto" and curved:
            sample = np.empty((len(rows), 0))
            if features is not None:
                sample = features[rows, :: 1 + len(rows) * features.shape[1] // _MOST_VALUES]
            curved = _find_curved(
                {n: splines[n] for n in curved}, terms.values(), labels[rows], sample
            )
        terms |= {name: np.hstack([terms[name], splines[name]]) for name in curved}
        counts = tested.isna().sum()
        return cls(
            rows=rows,
            terms=terms,
            curved=curved,
            lacking=[name for name in table if table[name].isna().any() and not counts[name]],
            n_left_out=len(table) - len(rows),
            filled_in={name: int(counts[name]) for name in terms if counts[name]},
        )

    def span(self, *others: np.ndarray) -> Span:
        """Return what the covariates can fit, with any `others`, which are rows × columns too."""
        return Span.of(len(self.rows), [*self.terms.values(), *others])

    @property
    def phrase(self) -> str:
        """The words that end a claim, such as "with age and sex held fixed"."""
        if not self.terms:
            return "without covariates"
        return f"with {in_words(list(self.terms))} held fixed"

    def describe(self) -> Iterator[str]:
        """Yield the sentences of a methods text."""
        if not self.terms:
            yield "The linear model had no covariates."
        else:
            yield f"The linear model held {in_words(list(self.terms))} fixed."
        if self.curved:
            yield f"It had a quadratic spline for {in_words(self.curved)}."
        yield from self.shortfalls("It")

    def shortfalls(self, test: str) -> Iterator[str]:
        """Yield a sentence on those who were left out of a `test`, and on each filled covariate."""
        if self.n_left_out:
            yield f"{test} left out {self.n_left_out:,} who lack {' or '.join(self.lacking)}."
        for name, count in self.filled_in.items():
            yield (
                f"{test} could not hold {name} fixed in {count_of(count, 'row')} without it, and "
                "too few have it to be tested alone."
            )


def _line(column: pd.Series) -> np.ndarray:
    """A number, or an indicator of each category. To lack a value counts as a category."""
    if column.dtype.kind != "f":
        return linear_terms(pd.factorize(column)[0])
    filled = column.fillna(column.mean()).to_numpy()
    return np.hstack([linear_terms(filled), linear_terms(column.isna().to_numpy())])


def _spline(column: pd.Series) -> np.ndarray:
    """A number's curves. There are none for categories, or with too few rows or values."""
    if column.dtype.kind != "f" or column.nunique() < 3 or column.count() < _ROWS_FOR_A_CURVE:
        return np.empty((len(column), 0))
    filled = column.fillna(column.mean()).to_numpy()
    return spline_basis(filled, spline_knots(column.to_numpy(), _KNOTS))


def _find_curved(
    splines: Mapping[str, np.ndarray],
    lines: Iterable[np.ndarray],
    labels: np.ndarray,
    features: np.ndarray,
) -> list[str]:
    """List the covariates whose curves could confound: those of the target, or of a feature.

    Leaving a curve out moves a feature's t by about its own t on that curve, times the target's
    correlation with the curve.
    """
    straight = Span.of(len(labels), lines)
    targets = labels[:, None] if is_continuous(labels) else indicators(labels, labels.max() + 1)
    targets, degrees = _unit_residuals(straight, targets), straight.degrees_left
    features = _unit_residuals(straight, np.nan_to_num(features - mean_of_defined(features)))
    least_t = -ndtri(_CLEAR_P / 2 / max(features.shape[1], 1))
    curved = []
    for name, spline in splines.items():
        bent = Span.of(len(labels), [straight.basis, spline])
        added = degrees - bent.degrees_left
        if not 0 < added < degrees:
            continue
        fitted = targets - bent.residuals(targets)
        r = np.linalg.norm(fitted, axis=0)
        p = betaincc(added / 2, (degrees - added) / 2, np.minimum(r**2, 1))
        moves = np.abs(fitted.T @ features).max(axis=1, initial=0) * np.sqrt(degrees)
        if np.any((p < _CLEAR_P) | ((moves > _MOST_MOVE) & (moves > least_t * r))):
            curved.append(name)
    return curved


def _unit_residuals(span: Span, values: np.ndarray) -> np.ndarray:
    residuals = span.residuals(values.astype(float))
    lengths = np.linalg.norm(residuals, axis=0)
    return residuals / np.where(lengths > 1e-9 * np.linalg.norm(values, axis=0), lengths, np.inf)
