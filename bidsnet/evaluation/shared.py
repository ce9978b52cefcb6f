"""Features that many folds share, and their inner products, on which some models can be fitted."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from bidsnet.contracts.capabilities import OnKernel
from bidsnet.contracts.tuning import Design
from bidsnet.evaluation.splits import Half
from bidsnet.evaluation.stages import Inputs, Source, Stage
from bidsnet.numerics.linalg import MANY_ROWS
from bidsnet.pipelines.pipeline import Pipeline, View
from bidsnet.statistics.scores import mean_of_defined


def learns_from_half(pipeline: Pipeline, view: View) -> bool:
    """Whether a view's features are fitted on a fold's `Half`, and not on all that it may see."""
    step = view.features
    return step.tags.half_suffices and not step.cls.stateless and not pipeline.sees_unlabelled


def can_use_kernel(pipeline: Pipeline, inputs: Inputs) -> bool:
    """Whether a pipeline's model can be fitted on inner products that the folds of a half share."""
    if not (pipeline.views and pipeline.model.implements(OnKernel)):
        return False
    if pipeline.tuned or pipeline.adjusted_for or pipeline.transforms or pipeline.sees_unlabelled:
        return False
    for view in pipeline.views:
        if view.transforms or not (view.features.cls.stateless or learns_from_half(pipeline, view)):
            return False
    n_columns = sum(len(inputs.views[pipeline.view_key(view)].types) for view in pipeline.views)
    return len(inputs.table) <= max(MANY_ROWS, n_columns)


class SharedView(Stage):
    """One view's features of every row, with nothing learnt from anyone outside one `Half`."""

    def __init__(self, pipeline: Pipeline, view: View, inputs: Inputs, half: Half) -> None:
        self.name, self.half = view.features.name, half
        self.source = inputs.views[pipeline.view_key(view)]
        if self.source.values is None:
            self.step = pipeline.make(view.features, half.seed).fit(self.source.sessions(half.rows))
        self.values = self.source.features(self.step, np.arange(len(inputs.table)))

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
    """Each row's inner products with the training rows, summed over some shared views."""

    def __init__(
        self, views: Sequence[SharedView], train: np.ndarray, fit_features: Callable[[], Stage]
    ) -> None:
        self.name, self.parents = "kernel", views
        self._train, self._fit_features = train, fit_features
        self._kernels = [view.kernel(train) for view in views]
        self._output = Design(self._with_training_rows(train), np.zeros(len(train), int))

    def apply(self, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        """Return the inner products of some rows with the training rows."""
        return self._with_training_rows(rows)

    @property
    def sources(self) -> list[Source]:
        """Each view's features. They are gathered only now, since most folds never need them."""
        return self._fit_features().sources

    def _with_training_rows(self, rows: np.ndarray) -> np.ndarray:
        first, *others = (kernel[rows].take(self._train, axis=1) for kernel in self._kernels)
        return sum(others, first)
