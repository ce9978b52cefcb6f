"""The covariates that a test holds fixed: in whom, in what shape, and how to say so."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import pandas as pd

from bidsnet.statistics.conditional import Span, linear_terms, rows_to_test
from bidsnet.statistics.linear import term_tests
from bidsnet.statistics.scores import indicators, is_continuous
from bidsnet.statistics.splines import spline_basis, spline_knots
from bidsnet.util.text import count_of, in_words

Curves = Literal["auto", "always", "never"]
_KNOTS = 5
_ROWS_FOR_A_CURVE = 30
_CLEAR_SHARE, _CLEAR_P = 0.05, 0.002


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
    def of(cls, table: pd.DataFrame, labels: np.ndarray, curves: Curves = "auto") -> Self:
        """Encode a table of covariates, for a test of `labels`."""
        rows = rows_to_test(table.isna().to_numpy(), labels)
        tested = table.iloc[rows]
        terms = {name: _line(tested[name]) for name in tested if tested[name].nunique() > 1}
        splines = {name: _spline(tested[name]) for name in terms if curves != "never"}
        curved = [
            name
            for name, spline in splines.items()
            if spline.size and (curves == "always" or _shapes_target(spline, terms, labels[rows]))
        ]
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
            shape = "a linear term for any number"
            if self.curved:
                shape = f"a quadratic spline for {in_words(self.curved)}"
            yield f"The linear model held {in_words(list(self.terms))} fixed, with {shape}."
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


def _shapes_target(spline: np.ndarray, lines: Mapping[str, np.ndarray], labels: np.ndarray) -> bool:
    """Whether a curve clearly fits the target beyond all lines. Only then can it confound."""
    targets = labels[:, None] if is_continuous(labels) else indicators(labels, labels.max() + 1)
    basis = Span.of(len(labels), lines.values()).basis
    for target in targets.T.astype(float):
        _, share, p = term_tests(target, {"lines": basis, "curve": spline})["curve"]
        if share > _CLEAR_SHARE and p < _CLEAR_P:
            return True
    return False
