"""Features that many folds share, and their inner products, on which some models can be fitted."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from bidsnet.contracts.capabilities import OnKernel
from bidsnet.contracts.tuning import Design
from bidsnet.evaluation.splits import Half
from bidsnet.evaluation.stages import Inputs, Source, Stage
from bidsnet.numerics.linalg import MANY_ROWS
from bidsnet.pipelines.pipeline import Pipeline, View
from bidsnet.statistics.scores import mean_of_defined
from bidsnet.util.storage import ScratchRows

MOST_SHARED_ROWS = 12_000
"""Past this, no kernel is formed, and shared features wait on disk for the folds."""
_ROWS_AT_ONCE = 500


def learns_from_half(pipeline: Pipeline, view: View) -> bool:
    """Whether a view's features are fitted on a fold's `Half`, and not on all that it may see."""
    step = view.features
    return step.tags.half_suffices and not step.cls.stateless and not pipeline.sees_unlabelled


def suits_kernel(pipeline: Pipeline) -> bool:
    """Whether a pipeline's model needs only inner products, and a half's folds can share them."""
    if not (pipeline.views and pipeline.model.implements(OnKernel)):
        return False
    if pipeline.tuned or pipeline.adjusted_for or pipeline.transforms or pipeline.sees_unlabelled:
        return False
    if pipeline.predictors and not pipeline.model.tags.takes_views:
        return False
    return all(
        not view.transforms and (view.features.cls.stateless or learns_from_half(pipeline, view))
        for view in pipeline.views
    )


def is_kernel_small(n_rows: int, n_columns: int) -> bool:
    """Whether the inner products of so many rows are quicker to work on than their features."""
    return n_rows <= min(max(MANY_ROWS, n_columns), MOST_SHARED_ROWS)


def can_use_kernel(pipeline: Pipeline, inputs: Inputs) -> bool:
    """Whether a pipeline's model is to be fitted on inner products, in folds that have a half."""
    if not suits_kernel(pipeline):
        return False
    types = [inputs.views[pipeline.view_key(view)].types for view in pipeline.views]
    if pipeline.model.tags.takes_views and any(map(np.ptp, types)):
        return False  # it would tell a view's types of feature apart, which share one kernel
    return is_kernel_small(len(inputs.table), sum(map(len, types)))


class SharedView(Stage):
    """One view's features of every row, with nothing learnt from anyone outside one `Half`."""

    def __init__(
        self, pipeline: Pipeline, view: View, inputs: Inputs, half: Half, scratch: Path
    ) -> None:
        self.name, self.half = view.features.name, half
        self.source = inputs.views[pipeline.view_key(view)]
        self.step = None  # stateless features are at hand already
        if self.source.values is None:
            self.step = pipeline.make(view.features, half.seed).fit(self.source.sessions(half.rows))
        rows = np.arange(len(inputs.table))
        self.values: Any
        if len(rows) <= MOST_SHARED_ROWS:
            self.values = self.source.features(self.step, rows)
        else:
            blocks = (self.source.features(self.step, block) for block in _in_blocks(rows))
            self.values = ScratchRows(blocks, scratch)

    def kernel(self, train: np.ndarray) -> np.ndarray:
        """The inner products of every two rows, with gaps filled by the means of `train`."""
        kernel, centred = self._products
        if centred is None:
            return kernel
        # Only the few rows with gaps differ between folds, so the shared products are mended.
        rows, is_gap = self._gaps
        is_training = np.zeros(len(centred), centred.dtype)
        is_training[train] = 1
        counts = len(train) - is_training[rows] @ is_gap
        fills = is_gap * (is_training @ centred / np.maximum(counts, 1))
        across, kernel = fills @ centred.T, kernel.copy()
        kernel[rows] += across
        kernel[:, rows] += across.T
        kernel[np.ix_(rows, rows)] += fills @ fills.T
        return kernel

    @cached_property
    def _gaps(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows that lack a value, and which values each lacks."""
        rows = np.flatnonzero(np.isnan(self.values.sum(axis=1)))
        return rows, np.isnan(self.values[rows])

    @cached_property
    def _products(self) -> tuple[np.ndarray, np.ndarray | None]:
        """The inner products with gaps at the half's mean and, if there are gaps, the features."""
        # Without centring, a large mean would cost the products their precision.
        centre = np.nan_to_num(mean_of_defined(self.values[self.half.rows]))
        centred = self.values - centre.astype(self.values.dtype)
        rows, is_gap = self._gaps
        centred[rows] = np.where(is_gap, 0, centred[rows])
        return centred @ centred.T, centred if len(rows) else None


class Kernel(Stage):
    """Each row's inner products with the training rows: summed over the views, or side by side."""

    def __init__(
        self,
        views: Sequence[SharedView],
        predictors: np.ndarray | None,
        train: np.ndarray,
        fit_features: Callable[[], Stage],
        keeps_apart: bool,
    ) -> None:
        self.name, self.parents = "kernel", views
        self._train, self._fit_features = train, fit_features
        kernels = [view.kernel(train) for view in views]
        if predictors is not None:
            values = predictors.astype(kernels[0].dtype)
            kernels.append(values @ values.T)
        self._sums = [[kernel] for kernel in kernels] if keeps_apart else [kernels]
        blocks = np.repeat(np.arange(len(self._sums)), len(train))
        self._output = Design(self._with_training_rows(train), blocks)

    def apply(self, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        """Return the inner products of some rows with the training rows."""
        return self._with_training_rows(rows)

    @property
    def sources(self) -> list[Source]:
        """Each view's features. They are gathered only now, since most folds never need them."""
        return self._fit_features().sources

    def _with_training_rows(self, rows: np.ndarray) -> np.ndarray:
        dtype = np.result_type(*(kernel for kernels in self._sums for kernel in kernels))
        total = np.empty((len(rows), len(self._sums), len(self._train)), dtype)
        for number, (first, *others) in enumerate(self._sums):
            for block in _in_blocks(np.arange(len(rows))):  # which spares a second copy
                of_block = sum((kernel[rows[block]] for kernel in others), first[rows[block]])
                total[block, number] = of_block.take(self._train, axis=1)
        return total.reshape(len(rows), -1)


def _in_blocks(rows: np.ndarray) -> list[np.ndarray]:
    return np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE))
