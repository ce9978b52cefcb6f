"""What is computed from one row's scans, without any label."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from bidsnet.cohort.selection import Row
from bidsnet.features.edges import upper_triangle
from bidsnet.networks import Signals
from bidsnet.pipelines.pipeline import Pipeline, View
from bidsnet.scans.store import ScanStore
from bidsnet.statistics.copies import Sketch, sketch, sketch_weights
from bidsnet.statistics.scores import mean_of_defined
from bidsnet.util.keys import digest

_SIGNATURE_EDGES, _FEWEST_FOR_A_SIGNATURE = 256, 40


class RowSignals(NamedTuple):
    """The signals of one row's scans."""

    sessions: list[Signals]
    """The joined runs of each session."""
    runs: list[Signals]
    """Each run alone."""


class Product(ABC):
    """Something that is computed from one row's signals."""

    key: str
    is_array = True
    is_cached = False
    """Only an array can be."""

    @abstractmethod
    def compute(self, store: ScanStore, row: Row, signals: RowSignals) -> Any:
        """Compute it for one row."""


class ViewStart(Product):
    """A view's stateless features or, where features are fitted in the fold, its networks."""

    def __init__(self, pipeline: Pipeline, view: View, seed: int, is_large: bool) -> None:
        self.pipeline, self.view = pipeline, view
        is_seeded = view.builder.is_seeded or view.features.is_seeded
        self.key = digest(
            pipeline.key(view.builder, view.features), seed if is_seeded else 0, is_large
        )
        # A hypergraph is no array, so it is built again for features that are fitted in the fold.
        self.is_array = view.features.cls.stateless or view.builder.cls.gives == "matrix"
        self.stays_on_disk = is_large and self.is_array
        steps = [view.builder, view.features] if view.features.cls.stateless else [view.builder]
        is_slow = not all(step.tags.is_quick for step in steps)
        self.is_cached = self.is_array and (is_large or is_slow)

    def compute(self, store: ScanStore, row: Row, signals: RowSignals) -> Any:
        """Build each session's network, and take any stateless features of them."""
        pipeline, view = self.pipeline, self.view
        parameters = pipeline.parameters_of(view.builder)
        networks: list[Any] = [
            store.build(view.builder, parameters, runs, joined, pipeline.draw)
            for runs, joined in zip(row.visits, signals.sessions, strict=True)
        ]
        if not self.is_array:
            return networks
        if view.features.cls.stateless:
            by_session = pipeline.make(view.features, store.seed).transform(networks)
            values = mean_of_defined(np.asarray(by_session, np.float64))
        else:
            values = np.array([network.matrix for network in networks])
        return values.astype(np.float32) if self.stays_on_disk else values


class Signatures(Product):
    """For each session, a digest of which of some neighbouring correlations is the larger.

    Rounding rarely changes that. It is empty for an atlas so small that two people could share it.
    """

    key = "signature"
    is_array = False

    def compute(self, store: ScanStore, row: Row, signals: RowSignals) -> list[str]:
        """Digest each session."""
        signatures = []
        for session in signals.sessions:
            edges = upper_triangle(session.matrix)
            edges = edges[~np.isnan(edges)]
            if session.stored_weights is not None:
                edges = edges[edges > 0]  # the zeros are much the same in everyone
            rises = np.diff(edges[:: max(len(edges) // _SIGNATURE_EDGES, 1)]) > 0
            is_telling = len(rises) >= _FEWEST_FOR_A_SIGNATURE and rises.any()
            signatures.append(digest(rises.astype(int)) if is_telling else "")
        return signatures


class Sketches(Product):
    """Each run's `Sketch`."""

    key = "sketch"
    is_array = False

    def compute(self, store: ScanStore, row: Row, signals: RowSignals) -> list[Sketch]:
        """Sketch each run."""
        if row.scans[0].kind == "weights":
            return [sketch_weights(upper_triangle(run.weights)) for run in signals.runs]
        return [sketch(run.correlation, run.series if run.runs else None) for run in signals.runs]
