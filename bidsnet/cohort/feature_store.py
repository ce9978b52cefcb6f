"""Each row's networks and stateless features, computed once and without any label."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bidsnet.cohort.selection import Row, Selection
from bidsnet.cohort.stored_rows import Matrices, StoredRows, stays_on_disk
from bidsnet.evaluation.stages import Input
from bidsnet.features.edges import upper_triangle
from bidsnet.networks import MatrixNetwork, Signals
from bidsnet.parallel import Workers
from bidsnet.pipelines.pipeline import Pipeline, View
from bidsnet.scans.store import ScanStore
from bidsnet.statistics.copies import Sketch, sketch
from bidsnet.statistics.scores import mean_of_defined
from bidsnet.util.keys import digest
from bidsnet.util.storage import Cache

_SIGNATURE, _SKETCH = "signature", "sketch"
_SIGNATURE_EDGES = 256
Wanted = dict[str, tuple[Pipeline, View] | None]
"""Views by their key; None for the signature and the sketch."""


@dataclass(frozen=True, eq=False)
class FeatureStore:
    cohort: Selection
    workers: Workers
    cache: Cache
    alongside: list[Pipeline] = field(default_factory=list)
    """What will be asked for later. It is computed whenever a row's scans are read anyway."""

    def load(self, pipelines: Sequence[Pipeline]) -> dict[str, Input]:
        """What the views of `pipelines` start from, whose parameters have to be single values."""
        inputs = {}
        for number, part in enumerate(self.cohort.parts):
            views, names = _views(pipelines, number), part.store.atlas.names
            for key, rows in self._rows(number, dict(views)).items():
                pipeline, view = views[key]
                columns = pipeline.make(view.features, 0).columns(names)
                types = (
                    np.zeros(len(columns.names), int) if columns.types is None else columns.types
                )
                starts = np.cumsum(
                    [0, *(len(row.visits) for row in self.cohort.rows_by_part[number])]
                )
                if view.features.declares("stateless"):
                    inputs[key] = Input(types, np.array(rows) if isinstance(rows, list) else rows)
                elif isinstance(rows[0], np.ndarray):
                    inputs[key] = Input(types, None, Matrices(rows, starts, names), starts)
                else:
                    inputs[key] = Input(types, None, [n for own in rows for n in own], starts)
        return inputs

    def signatures(self) -> list[set[str]]:
        """For each row, digests by which its sessions' signals are known again, under any name."""
        parts = [
            self._rows(n, {_SIGNATURE: None})[_SIGNATURE] for n in range(len(self.cohort.parts))
        ]
        return [set(np.concatenate(own).tolist()) - {""} for own in zip(*parts, strict=True)]

    def sketches(self) -> list[list[list[Sketch]]]:
        """For each part and row, a sample of each run by which its copies can be found."""
        parts = [self._rows(n, {_SKETCH: None})[_SKETCH] for n in range(len(self.cohort.parts))]
        return [[_unpacked(runs) for runs in rows] for rows in parts]

    def _rows(self, number: int, wanted: Wanted) -> dict[str, Any]:
        """A list of each view's rows or, for a large cohort, `StoredRows`."""
        part, rows = self.cohort.parts[number], self.cohort.rows_by_part[number]
        is_large = stays_on_disk(len(rows), len(part.store.atlas.names))
        later = {k: v for k, v in _views(self.alongside, number).items() if _is_cached(v[1])}
        every: Wanted = {**wanted, **later, _SIGNATURE: None}
        row_keys = [part.key_of(row) for row in rows] if wanted else []
        identities = {
            name: _identity(*own, part.store.seed, is_large) if own else name
            for name, own in every.items()
        }
        keys = {name: [digest(key, own) for key in row_keys] for name, own in identities.items()}
        held = [
            name for name, own in wanted.items() if not (is_large and own and _is_cached(own[1]))
        ]
        found = {name: list(map(self.cache.load_array, keys[name])) for name in held}

        def lacks(name: str, row: int) -> bool:
            return (
                found[name][row] is None
                if name in held
                else not self.cache.has_array(keys[name][row])
            )

        jobs = {}
        for i in range(len(row_keys)):
            if any(lacks(name, i) for name in wanted):
                views = {
                    name: (keys[name][i], own) for name, own in every.items() if lacks(name, i)
                }
                jobs[i] = _RowJob(part.store, rows[i], views, held, is_large, self.cache)
        done = self.workers.map(_RowJob.run, list(jobs.values()), "Features")
        for i, computed in zip(jobs, done, strict=True):
            for name, values in computed.items():
                found[name][i] = values
        return {name: found.get(name) or StoredRows(self.cache, keys[name]) for name in wanted}


@dataclass(frozen=True)
class _RowJob:
    store: ScanStore
    row: Row
    views: dict[str, tuple[str, tuple[Pipeline, View] | None]]
    returned: list[str]
    is_single_precision: bool
    cache: Cache

    def run(self) -> dict[str, Any]:
        signals = [self.store.signals(scans) for scans in self.row.visits]
        results = {}
        for name, (key, own) in self.views.items():
            if own:
                results[name] = self._features(*own, signals)
            elif name == _SKETCH:
                results[name] = _packed(self._sketches(signals))
            else:
                results[name] = np.array([*map(_signature, signals)])
            if isinstance(results[name], np.ndarray):
                if own and self.is_single_precision:
                    results[name] = results[name].astype(np.float32)
                self.cache.save_array(key, results[name])
        return {name: results[name] for name in self.returned if name in results}

    def _sketches(self, sessions: list[Signals]) -> list[Sketch]:
        runs = []
        for scans, joined in zip(self.row.visits, sessions, strict=True):
            runs += [joined] if len(scans) == 1 else [self.store.signals([s]) for s in scans]
        return [sketch(run.correlation, run.series if run.runs else None) for run in runs]

    def _features(self, pipeline: Pipeline, view: View, signals: list[Signals]) -> Any:
        parameters = pipeline.parameters_of(view.builder)
        networks = [
            self.store.build(view.builder, parameters, scans, own, pipeline.draw)
            for scans, own in zip(self.row.visits, signals, strict=True)
        ]
        if view.features.declares("stateless"):
            sessions = pipeline.make(view.features, self.store.seed).transform(networks)
            return mean_of_defined(np.asarray(sessions, np.float64))
        matrices = [network.matrix for network in networks if isinstance(network, MatrixNetwork)]
        return np.array(matrices) if matrices else networks


def _views(pipelines: Sequence[Pipeline], part: int) -> dict[str, tuple[Pipeline, View]]:
    return {p.view_key(view): (p, view) for p in pipelines for view in p.views if view.part == part}


def _is_cached(view: View) -> bool:
    """A hypergraph is no array, so it is built again for features that are fitted in the fold."""
    return view.features.declares("stateless") or view.builder.declares("gives") == "matrix"


def _packed(sketches: Sequence[Sketch]) -> np.ndarray:
    """As one plain array, with the traces padded to one length."""
    edges, longest = sketches[0].edges, max(run.traces.shape for run in sketches)
    fields = [("edges", edges.dtype, edges.shape), ("traces", edges.dtype, longest)]
    packed = np.zeros(len(sketches), [*fields, ("volumes", np.int64)])
    for i, run in enumerate(sketches):
        packed["edges"][i], packed["volumes"][i] = run.edges, len(run.traces)
        packed["traces"][i, : len(run.traces)] = run.traces
    return packed


def _unpacked(packed: np.ndarray) -> list[Sketch]:
    return [Sketch(run["edges"], run["traces"][: run["volumes"]]) for run in packed]


def _identity(pipeline: Pipeline, view: View, seed: int, is_large: bool) -> str:
    is_seeded = view.builder.is_seeded or view.features.is_seeded
    return digest(pipeline.key(view.builder, view.features), seed if is_seeded else 0, is_large)


def _signature(signals: Signals) -> str:
    """Which of some neighbouring correlations is the larger: rounding rarely changes that.

    Empty for an atlas so small that two people could share one by chance.
    """
    edges = upper_triangle(signals.correlation)
    edges = edges[~np.isnan(edges)]
    steps = np.diff(edges[:: max(len(edges) // _SIGNATURE_EDGES, 1)])
    return digest((steps > 0).astype(int)) if len(steps) >= 40 else ""
