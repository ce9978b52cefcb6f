"""Each row's networks and stateless features, computed once and without any label."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bidsnet.evaluation.stages import Input, Inputs, mean_of_present
from bidsnet.keys import digest
from bidsnet.networks import Network
from bidsnet.parallel import Workers
from bidsnet.pipeline import Pipeline, View
from bidsnet.storage import Cache
from bidsnet.workflows.cohort import Cohort, Row
from bidsnet.workflows.scans import ScanStore


def load_inputs(
    cohort: Cohort, workers: Workers, cache: Cache, pipelines: Sequence[Pipeline]
) -> Inputs:
    """What the views of `pipelines` start from, whose parameters have to be single values."""
    views = {p.view_key(view): (p, view) for p in pipelines for view in p.views}
    found: list[dict[str, Any]] = []
    jobs = []
    for row in cohort.rows if views else ():
        row_key = cohort.key_of(row)
        values: dict[str, Any] = {}
        due = {}
        for view_key, (pipeline, view) in views.items():
            is_seeded = view.builder.is_seeded or view.features.is_seeded
            key = digest(row_key, view_key, cohort.store.seed if is_seeded else 0)
            values[view_key] = cache.load_array(key)
            if values[view_key] is None:
                due[view_key] = key, pipeline, view
        found.append(values)
        if due:
            jobs.append((values, _RowJob(cohort.store, row, due, cache)))
    done = workers.map(_RowJob.run, [job for _, job in jobs], "Features")
    for (values, _), computed in zip(jobs, done, strict=True):
        values.update(computed)

    inputs = {}
    for view_key, (pipeline, view) in views.items():
        columns = pipeline.make(view.features, 0).columns(cohort.store.atlas.names)
        types = np.zeros(len(columns.names), int) if columns.types is None else columns.types
        rows = [values[view_key] for values in found]
        is_stateless = view.features.declares("stateless")
        inputs[view_key] = (
            Input(types, np.array(rows)) if is_stateless else Input(types, None, rows)
        )
    return inputs


@dataclass(frozen=True)
class _RowJob:
    store: ScanStore
    row: Row
    due: dict[str, tuple[str, Pipeline, View]]
    cache: Cache

    def run(self) -> dict[str, np.ndarray | list[Network]]:
        visits = [(scans, self.store.signals(scans)) for scans in self.row.visits]
        results: dict[str, np.ndarray | list[Network]] = {}
        for view_key, (key, pipeline, view) in self.due.items():
            parameters = pipeline.parameters_of(view.builder)
            networks = [
                self.store.build(view.builder, parameters, scans, signals, pipeline.draw)
                for scans, signals in visits
            ]
            results[view_key] = networks
            if view.features.declares("stateless"):
                sessions = pipeline.make(view.features, self.store.seed).transform(networks)
                results[view_key] = features = mean_of_present(np.asarray(sessions, np.float64))
                self.cache.save_array(key, features)
        return results
