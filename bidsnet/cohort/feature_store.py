"""What is computed from each row's scans without any label: once, and then kept in the cache."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bidsnet.cohort.selection import Row, Selection
from bidsnet.cohort.stored_rows import Matrices, StoredRows, stays_on_disk
from bidsnet.evaluation.stages import ViewInput
from bidsnet.features.edges import upper_triangle
from bidsnet.networks import Signals
from bidsnet.parallel import Workers
from bidsnet.pipelines.pipeline import Pipeline, View
from bidsnet.scans.store import ScanStore
from bidsnet.statistics.copies import Sketch, sketch
from bidsnet.statistics.scores import mean_of_defined
from bidsnet.util.keys import digest
from bidsnet.util.storage import Cache

_SIGNATURE_EDGES, _FEWEST_FOR_A_SIGNATURE = 256, 40


class _Product(ABC):
    """Something that is computed from one row's signals."""

    key: str
    is_cached = True
    stays_on_disk = False

    @abstractmethod
    def compute(self, store: ScanStore, row: Row, sessions: list[Signals]) -> Any:
        """Compute it from the joined runs of each of a row's sessions."""


class _ViewStart(_Product):
    """A view's stateless features or, where features are fitted in the fold, its networks."""

    def __init__(self, pipeline: Pipeline, view: View, seed: int, is_large: bool) -> None:
        self.pipeline, self.view = pipeline, view
        is_seeded = view.builder.is_seeded or view.features.is_seeded
        self.key = digest(
            pipeline.key(view.builder, view.features), seed if is_seeded else 0, is_large
        )
        # A hypergraph is no array, so it is built again for features that are fitted in the fold.
        self.is_cached = view.features.cls.stateless or view.builder.cls.gives == "matrix"
        self.stays_on_disk = is_large and self.is_cached

    def compute(self, store: ScanStore, row: Row, sessions: list[Signals]) -> Any:
        pipeline, view = self.pipeline, self.view
        parameters = pipeline.parameters_of(view.builder)
        networks: list[Any] = [
            store.build(view.builder, parameters, runs, signals, pipeline.draw)
            for runs, signals in zip(row.visits, sessions, strict=True)
        ]
        if not self.is_cached:
            return networks
        if view.features.cls.stateless:
            by_session = pipeline.make(view.features, store.seed).transform(networks)
            values = mean_of_defined(np.asarray(by_session, np.float64))
        else:
            values = np.array([network.matrix for network in networks])
        return values.astype(np.float32) if self.stays_on_disk else values


class _Signatures(_Product):
    """For each session, a digest of which of some neighbouring correlations is the larger.

    Rounding rarely changes that. It is empty for an atlas so small that two people could share it.
    """

    key = "signature"

    def compute(self, store: ScanStore, row: Row, sessions: list[Signals]) -> np.ndarray:
        signatures = []
        for signals in sessions:
            edges = upper_triangle(signals.correlation)
            edges = edges[~np.isnan(edges)]
            rises = np.diff(edges[:: max(len(edges) // _SIGNATURE_EDGES, 1)]) > 0
            is_telling = len(rises) >= _FEWEST_FOR_A_SIGNATURE
            signatures.append(digest(rises.astype(int)) if is_telling else "")
        return np.array(signatures)


class _Sketches(_Product):
    """Each run's `Sketch`, in one plain array whose traces are padded to one length."""

    key = "sketch"

    def compute(self, store: ScanStore, row: Row, sessions: list[Signals]) -> np.ndarray:
        runs = []
        for scans, joined in zip(row.visits, sessions, strict=True):
            runs += [joined] if len(scans) == 1 else [store.signals([scan]) for scan in scans]
        sketches = [sketch(run.correlation, run.series if run.runs else None) for run in runs]
        edges, longest = sketches[0].edges, max(run.traces.shape for run in sketches)
        fields = [("edges", edges.dtype, edges.shape), ("traces", edges.dtype, longest)]
        packed = np.zeros(len(sketches), [*fields, ("volumes", np.int64)])
        for i, run in enumerate(sketches):
            packed["edges"][i], packed["volumes"][i] = run.edges, len(run.traces)
            packed["traces"][i, : len(run.traces)] = run.traces
        return packed

    @staticmethod
    def unpack(packed: np.ndarray) -> list[Sketch]:
        """The sketches of one row's runs."""
        return [Sketch(run["edges"], run["traces"][: run["volumes"]]) for run in packed]


@dataclass(frozen=True, eq=False)
class FeatureStore:
    """Gives a prepared cohort's features, and reads each row's scans as seldom as it can."""

    cohort: Selection
    workers: Workers
    expected: Sequence[Pipeline] = ()
    """What will be asked for later. It is computed whenever a row's scans are read anyway."""

    @property
    def cache(self) -> Cache:
        """Where the results are kept."""
        return Cache(self.cohort.settings.work_dir or self.cohort.output_dir / ".cache")

    def load(self, pipelines: Sequence[Pipeline]) -> dict[str, ViewInput]:
        """Load what the views of some pipelines start from. No parameter may be a list."""
        inputs = {}
        for number in range(len(self.cohort.parts)):
            starts = self._view_starts(pipelines, number)
            for name, rows in self._load_rows(number, starts).items():
                inputs[name] = self._as_input(starts[name], rows)
        return inputs

    def signatures(self) -> list[set[str]]:
        """For each row, digests by which its sessions' signals are known again, under any name."""
        by_row = zip(*self._load_each_part(_Signatures()), strict=True)
        return [set(np.concatenate(of_parts).tolist()) - {""} for of_parts in by_row]

    def sketches(self) -> list[list[list[Sketch]]]:
        """For each part and row, a sample of each run by which its copies can be found."""
        return [list(map(_Sketches.unpack, rows)) for rows in self._load_each_part(_Sketches())]

    def _load_each_part(self, product: _Product) -> list[Any]:
        numbers = range(len(self.cohort.parts))
        return [self._load_rows(number, {product.key: product})[product.key] for number in numbers]

    def _view_starts(self, pipelines: Sequence[Pipeline], number: int) -> dict[str, _ViewStart]:
        store = self.cohort.parts[number].store
        is_large = stays_on_disk(len(self.cohort.units), len(store.atlas.names))
        return {
            pipeline.view_key(view): _ViewStart(pipeline, view, store.seed, is_large)
            for pipeline in pipelines
            for view in pipeline.views
            if view.part == number
        }

    def _as_input(self, start: _ViewStart, rows: Any) -> ViewInput:
        view = start.view
        regions = self.cohort.parts[view.part].store.atlas.names
        blocks = start.pipeline.make(view.features, 0).columns(regions).blocks
        if view.features.cls.stateless:
            return ViewInput(blocks, rows if start.stays_on_disk else np.array(rows))
        firsts = np.cumsum([0, *(len(row.visits) for row in self.cohort.rows_by_part[view.part])])
        if start.is_cached:
            return ViewInput(blocks, None, Matrices(rows, firsts, regions), firsts)
        return ViewInput(blocks, None, [network for of_row in rows for network in of_row], firsts)

    def _load_rows(self, number: int, wanted: Mapping[str, _Product]) -> dict[str, Any]:
        """Return each product's rows in one part: as a list, or as `StoredRows`."""
        if not wanted:
            return {}
        part, rows, cache = self.cohort.parts[number], self.cohort.rows_by_part[number], self.cache
        later = {n: p for n, p in self._view_starts(self.expected, number).items() if p.is_cached}
        products = {**later, _Signatures.key: _Signatures(), **wanted}
        row_keys = [part.key_of(row) for row in rows]
        keys = {name: [digest(key, p.key) for key in row_keys] for name, p in products.items()}
        in_memory = {
            name: [cache.load_array(key) for key in keys[name]]
            for name, product in wanted.items()
            if not product.stays_on_disk
        }

        def is_lacking(name: str, row: int) -> bool:
            if name in in_memory:
                return in_memory[name][row] is None
            return not cache.has_array(keys[name][row])

        jobs = {}
        for i, row in enumerate(rows):
            if any(is_lacking(name, i) for name in wanted):
                due = {n: (p, keys[n][i]) for n, p in products.items() if is_lacking(n, i)}
                jobs[i] = _RowJob(part.store, row, due, list(in_memory), cache)
        answers = self.workers.map(_RowJob.run, list(jobs.values()), "Features")
        for i, computed in zip(jobs, answers, strict=True):
            for name, values in computed.items():
                in_memory[name][i] = values
        return {name: in_memory.get(name) or StoredRows(cache, keys[name]) for name in wanted}


@dataclass(frozen=True)
class _RowJob:
    store: ScanStore
    row: Row
    due: dict[str, tuple[_Product, str]]
    """By name: what to compute, and its key in the cache."""
    returned: list[str]
    cache: Cache

    def run(self) -> dict[str, Any]:
        """Read the row's scans, and compute and cache all that is due."""
        sessions = [self.store.signals(runs) for runs in self.row.visits]
        computed = {}
        for name, (product, key) in self.due.items():
            computed[name] = product.compute(self.store, self.row, sessions)
            if product.is_cached:
                self.cache.save_array(key, computed[name])
        return {name: values for name, values in computed.items() if name in self.returned}
