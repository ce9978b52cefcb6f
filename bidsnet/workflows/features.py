"""Each row's networks and stateless features, computed once and without any label."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bidsnet.evaluation.stages import Input
from bidsnet.features.edges import upper_triangle
from bidsnet.keys import digest
from bidsnet.networks import MatrixNetwork, Signals
from bidsnet.parallel import Workers
from bidsnet.pipeline import Pipeline, View
from bidsnet.statistics.scores import mean_of_defined
from bidsnet.storage import Cache
from bidsnet.workflows.cohort import Cohort, Row
from bidsnet.workflows.scans import ScanStore

_SIGNATURE = "signature"
_SIGNATURE_EDGES = 256
Wanted = dict[str, tuple[Pipeline, View] | None]
"""Views by their key; None stands for the signature."""


@dataclass(frozen=True, eq=False)
class FeatureStore:
    cohort: Cohort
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
                if view.features.declares("stateless"):
                    inputs[key] = Input(types, np.array(rows))
                else:
                    is_matrix = isinstance(rows[0], np.ndarray)
                    inputs[key] = Input(types, None, _Matrices(rows, names) if is_matrix else rows)
        return inputs

    def signatures(self) -> list[set[str]]:
        """For each row, digests by which its sessions' signals are known again, under any name."""
        parts = [
            self._rows(n, {_SIGNATURE: None})[_SIGNATURE] for n in range(len(self.cohort.parts))
        ]
        return [set(np.concatenate(own).tolist()) - {""} for own in zip(*parts, strict=True)]

    def _rows(self, number: int, wanted: Wanted) -> dict[str, list[Any]]:
        part, rows = self.cohort.parts[number], self.cohort.rows_by_part[number]
        every: Wanted = {**wanted, **_views(self.alongside, number), _SIGNATURE: None}
        names = {name: _identity(own, part.store.seed) for name, own in every.items()}
        found: dict[str, list[Any]] = {name: [] for name in wanted}
        jobs = {}
        for position, row in enumerate(rows if wanted else ()):
            row_key = part.key_of(row)
            keys = {name: digest(row_key, identity) for name, identity in names.items()}
            for name, values in found.items():
                values.append(self.cache.load_array(keys[name]))
            if due := [name for name, values in found.items() if values[-1] is None]:
                later = [
                    n for n in every if n not in wanted and self.cache.load_array(keys[n]) is None
                ]
                views = {name: (keys[name], every[name]) for name in due + later}
                jobs[position] = _RowJob(part.store, row, views, due, self.cache)
        done = self.workers.map(_RowJob.run, list(jobs.values()), "Features")
        for position, computed in zip(jobs, done, strict=True):
            for name, values in computed.items():
                found[name][position] = values
        return found


class _Matrices(Sequence[list[MatrixNetwork]]):
    """Each row's networks, held in one array so that they reach a worker in one piece."""

    def __init__(self, rows: list[np.ndarray], regions: tuple[str, ...]) -> None:
        self.stack, self.regions = np.concatenate(rows), regions
        self.starts = np.cumsum([0, *map(len, rows)])
        self.missing = np.isnan(self.stack).all(axis=1)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, row: Any) -> Any:
        own = range(self.starts[row], self.starts[row + 1])
        return [MatrixNetwork(self.regions, self.missing[i], self.stack[i]) for i in own]


@dataclass(frozen=True)
class _RowJob:
    store: ScanStore
    row: Row
    views: dict[str, tuple[str, tuple[Pipeline, View] | None]]
    returned: list[str]
    cache: Cache

    def run(self) -> dict[str, Any]:
        signals = [self.store.signals(scans) for scans in self.row.visits]
        results = {}
        for name, (key, own) in self.views.items():
            results[name] = (
                self._features(*own, signals) if own else np.array([*map(_signature, signals)])
            )
            if isinstance(results[name], np.ndarray):
                self.cache.save_array(key, results[name])
        return {name: results[name] for name in self.returned}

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


def _identity(own: tuple[Pipeline, View] | None, seed: int) -> str:
    if own is None:
        return _SIGNATURE
    pipeline, view = own
    is_seeded = view.builder.is_seeded or view.features.is_seeded
    return digest(pipeline.key(view.builder, view.features), seed if is_seeded else 0)


def _signature(signals: Signals) -> str:
    """Which of some neighbouring correlations is the larger: rounding rarely changes that.

    Empty for an atlas so small that two people could share one by chance.
    """
    edges = upper_triangle(signals.correlation)
    edges = edges[~np.isnan(edges)]
    steps = np.diff(edges[:: max(len(edges) // _SIGNATURE_EDGES, 1)])
    return digest((steps > 0).astype(int)) if len(steps) >= 40 else ""
