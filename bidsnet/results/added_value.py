"""Whether held-out scores say anything of the target that a set of covariates does not.

The target and the score are each fitted on the covariates, and what is left of them is
correlated. A line, a curve or an interaction enters if it fits either one. So a covariate that
shapes both is taken out, and those that shape neither cost little power.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtr

from bidsnet.evaluation.answers import scores_in
from bidsnet.evaluation.estimates import overlap
from bidsnet.evaluation.metrics import HeldOut
from bidsnet.evaluation.runs import Runs
from bidsnet.evaluation.splits import PEOPLE_FOR_ONE_REPEAT, Samples
from bidsnet.statistics.conditional import (
    Span,
    curved_terms,
    linear_terms,
    residual_correlation,
    rows_to_test,
)
from bidsnet.statistics.scores import indicators

_FEWEST_TO_STANDARDISE = 10
_ROWS_FOR_A_COLUMN = 3
_LEVEL_FOR_LINES, _LEVEL_FOR_CURVES = 0.2, 0.05


class AddedValue(NamedTuple):
    """The partial correlation of score and target, and its two-sided p-value."""

    r: float
    p: float


@dataclass(frozen=True, eq=False)
class ConditionalTest:
    """Tests held-out scores against the target, with some covariates held fixed."""

    samples: Samples
    table: pd.DataFrame
    """The covariates of the rows that have a label: floats, or text for categories."""

    @cached_property
    def rows(self) -> np.ndarray:
        """The rows that are tested."""
        return rows_to_test(self.table.isna().to_numpy(), self.samples.labels)

    @property
    def filled_in(self) -> dict[str, int]:
        """For each covariate that some of the tested rows lack, how many do."""
        counts = self.table.iloc[self.rows].isna().sum()
        return {str(name): int(count) for name, count in counts.items() if count}

    def added_by(self, runs: Runs) -> AddedValue:
        """Test one pipeline. Each draw of the folds is pooled, and the draws are averaged."""
        draws = itertools.groupby(runs.sets, lambda held: held.repeat)
        found = np.array([self._partial(list(sets)) for _, sets in draws])
        defined = found[~np.isnan(found[:, 0])]
        if not len(defined):
            return AddedValue(np.nan, np.nan)
        r, variance, degrees = defined.mean(axis=0)
        variance *= overlap(runs.sets, runs.evaluation.scheme) / len(found)
        t = abs(np.arctanh(r)) / np.sqrt(variance)
        return AddedValue(float(r), float(2 * stdtr(degrees, -t)))

    def _partial(self, sets: Sequence[HeldOut]) -> tuple[float, float, float]:
        """The correlation, the variance of its z, and the degrees of freedom of that variance."""
        rows = np.concatenate([held.rows for held in sets])
        scores = np.vstack([scores_in(held.answers).mean(axis=0) for held in sets])
        set_of = np.repeat(np.arange(len(sets)), [len(held.rows) for held in sets])
        # Each fold's model has its own scale, which only a large fold shows.
        is_large = len(rows) >= _FEWEST_TO_STANDARDISE * len(sets)
        parts = [scores[set_of == i] for i in range(len(sets))] if is_large else [scores]
        scores = np.vstack([_standardise(part) for part in parts])

        is_tested = np.isin(rows, self.rows)
        rows, scores, set_of = rows[is_tested], scores[is_tested], set_of[is_tested]
        if not len(rows):
            return np.nan, np.nan, 0
        places = np.searchsorted(self.rows, rows)
        left = self._target_span.residuals(self._target)[places]
        basis = self._target_span.basis
        is_affordable = len(rows) >= min(len(self.rows), _ROWS_FOR_A_COLUMN * basis.shape[1])
        # A small test set cannot afford every column. The target's fit stands in for them.
        blocks = [basis[places] if is_affordable else self._target[places] - left]
        blocks += [linear_terms(set_of)] if is_large or sets[0].stands_alone else []
        span = self._grow(Span.of(len(rows), blocks), scores, places)
        groups = self.samples.groups[rows]
        residuals = span.residuals(left), span.residuals(scores)
        n_groups = len(np.unique(groups))
        degrees = max(n_groups - 1, 1) if n_groups < len(rows) else np.inf
        return *residual_correlation(*residuals, span.degrees_left, groups), degrees

    def _grow(self, span: Span, values: np.ndarray, places: np.ndarray) -> Span:
        """Add to `span` the terms that fit `values`, which are those of some tested rows."""
        lines = (linear_terms(covariate)[places] for covariate in self._covariates)
        is_small = len(self.rows) <= PEOPLE_FOR_ONE_REPEAT
        all_curves = self._curves if is_small else curved_terms(self._covariates)
        curves = (block[places] for block in all_curves)
        groups = self.samples.groups[self.rows[places]]
        span = span.grown_to_fit(values, lines, _LEVEL_FOR_LINES, groups)
        return span.grown_to_fit(values, curves, _LEVEL_FOR_CURVES, groups)

    @cached_property
    def _curves(self) -> list[np.ndarray]:
        """Kept for the repeats of a small cohort. A large one's would take too much memory."""
        return list(curved_terms(self._covariates))

    @cached_property
    def _covariates(self) -> list[np.ndarray]:
        columns = (self.table[name].iloc[self.rows] for name in self.table)
        return [
            column.fillna(column.mean()).fillna(0).to_numpy(float)
            if column.dtype.kind == "f"
            else pd.factorize(column)[0]
            for column in columns
        ]

    @cached_property
    def _target(self) -> np.ndarray:
        """Tested rows × outputs."""
        labels, n_classes = self.samples.labels[self.rows], len(self.samples.classes)
        if not n_classes:
            return _standardise(labels[:, None])
        return _standardise(indicators(labels, n_classes if n_classes > 2 else 1).astype(float))

    @cached_property
    def _target_span(self) -> Span:
        return self._grow(Span.of(len(self.rows)), self._target, np.arange(len(self.rows)))


def _standardise(values: np.ndarray) -> np.ndarray:
    """Z-score each column. One that varies by rounding alone becomes zero."""
    spread = values.std(axis=0)
    varies = spread > 1e-10 * np.abs(values).max(axis=0)
    return (values - values.mean(axis=0)) / np.where(varies, spread, np.inf)
