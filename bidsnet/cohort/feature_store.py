"""Every row's label-free features, for which each scan is read as seldom as it can be."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np

from bidsnet.cohort.eligibility import exclude_unusable
from bidsnet.cohort.products import Product, Signatures, Sketches, ViewStart
from bidsnet.cohort.row_job import Computed, InCache, RowJob, product_key
from bidsnet.cohort.selection import Row, Selection
from bidsnet.cohort.stored_rows import Matrices, StoredRows, stays_on_disk
from bidsnet.evaluation.stages import ViewInput
from bidsnet.parallel import Workers
from bidsnet.pipelines.pipeline import Pipeline
from bidsnet.scans.store import Builders, ScanStatus, builders_for
from bidsnet.statistics.copies import Sketch
from bidsnet.util.storage import Cache


@dataclass(frozen=True, eq=False)
class FeatureStore:
    """Gives a prepared cohort's features."""

    cohort: Selection
    workers: Workers
    expected: Sequence[Pipeline] = ()
    """What will be asked for later. It is computed whenever a row's scans are read anyway."""
    computed: Computed = field(default_factory=dict, repr=False)
    """What is at hand already."""

    @classmethod
    def read(
        cls,
        cohort: Selection,
        workers: Workers,
        expected: Sequence[Pipeline],
        builders: Builders,
        absent: Sequence[frozenset[str]] = (),
    ) -> Self:
        """Prepare a cohort and compute its features, in one pass over the scans.

        The result's `cohort` lacks the scans that are unusable, or that one of `builders` refuses.
        `absent` is as for `exclude_unusable`.
        """
        draft = cls(cohort, workers, expected)
        statuses = [draft._read_part(number, builders) for number in range(len(cohort.parts))]
        return replace(draft, cohort=exclude_unusable(cohort, statuses, absent))

    @property
    def cache(self) -> Cache:
        """Where the results are kept."""
        return Cache.of_run(self.cohort.output_dir, self.cohort.settings.work_dir)

    def of_cohort(self, cohort: Selection) -> Self:
        """The store of another choice of the same scans, which shares what has been computed."""
        return replace(self, cohort=cohort, expected=())

    def load(self, pipelines: Sequence[Pipeline]) -> dict[str, ViewInput]:
        """Load what the views of some pipelines start from. No parameter may be a list."""
        inputs = {}
        for number in range(len(self.cohort.parts)):
            starts = self._view_starts(pipelines, number)
            for name, keys in self._compute_lacking(number, starts).items():
                inputs[name] = self._as_input(starts[name], keys)
        return inputs

    def signatures(self) -> list[set[str]]:
        """For each row, digests by which its sessions' signals are known again, under any name."""
        by_row = zip(*self._load_each_part(Signatures()), strict=True)
        return [set().union(*of_parts) - {""} for of_parts in by_row]

    def sketches(self) -> list[list[list[Sketch]]]:
        """For each part and row, a sample of each run by which its copies can be found."""
        return self._load_each_part(Sketches())

    def _read_part(self, number: int, builders: Builders) -> list[ScanStatus]:
        """Read a part's scans for the first time, and return the status of each."""
        part, rows = self.cohort.parts[number], self.cohort.rows_by_part[number]
        builders = builders_for(part.scans, builders)
        read = partial(RowJob(part.store, self.cache).read_first, self._foreseen(number), builders)
        is_first = part.store.begin_reading(part.scans)
        by_path = {}
        for reading in self.workers.map(
            read, rows, "Scans" if len(rows) == len(part.scans) else "Rows"
        ):
            by_path.update(reading.statuses)
            self.computed.update(reading.computed)
        statuses = [by_path[scan.path] for scan in part.scans]
        part.store.finish_reading(part.scans, statuses, is_first)
        return statuses

    def _foreseen(self, number: int) -> list[Product]:
        """What is computed of a row whenever it is read. Hypergraphs are too large to wait."""
        starts = self._view_starts(self.expected, number).values()
        return [Sketches(), Signatures(), *(start for start in starts if start.is_array)]

    def _load_each_part(self, product: Product) -> list[Any]:
        by_part = []
        for number in range(len(self.cohort.parts)):
            (keys,) = self._compute_lacking(number, {product.key: product}).values()
            by_part.append([self.computed[key] for key in keys])
        return by_part

    def _view_starts(self, pipelines: Sequence[Pipeline], number: int) -> dict[str, ViewStart]:
        store = self.cohort.parts[number].store
        is_large = stays_on_disk(len(self.cohort.units), len(store.atlas.names))
        return {
            pipeline.view_key(view): ViewStart(pipeline, view, store.seed, is_large)
            for pipeline in pipelines
            for view in pipeline.views
            if view.part == number
        }

    def _compute_lacking(self, number: int, wanted: Mapping[str, Product]) -> dict[str, list[str]]:
        """Read again the rows of a part that lack a product. Return each product's rows' keys."""
        if not wanted:
            return {}
        part, rows = self.cohort.parts[number], self.cohort.rows_by_part[number]
        row_keys = [part.key_of(row) for row in rows]
        keys = {name: [product_key(key, p) for key in row_keys] for name, p in wanted.items()}
        products = {product.key: product for product in (*self._foreseen(number), *wanted.values())}
        tasks = []
        for i, row in enumerate(rows):
            if not all(self._is_at_hand(keys[name][i], p) for name, p in wanted.items()):
                due = [
                    p for p in products.values() if product_key(row_keys[i], p) not in self.computed
                ]
                tasks.append((due, row, [part.statuses[scan.path].key for scan in row.scans]))
        read = partial(_read_again, RowJob(part.store, self.cache))
        for computed in self.workers.map(read, tasks, "Features"):
            self.computed.update(computed)
        return keys

    def _is_at_hand(self, key: str, product: Product) -> bool:
        if key not in self.computed and product.is_cached and self.cache.has_array(key):
            self.computed[key] = InCache
        return key in self.computed

    def _as_input(self, start: ViewStart, keys: list[str]) -> ViewInput:
        view = start.view
        regions = self.cohort.parts[view.part].store.atlas.names
        blocks = start.pipeline.make(view.features, 0).columns(regions).blocks
        if view.features.cls.stateless:
            if start.stays_on_disk:
                return ViewInput(blocks, StoredRows(self.cache, keys))
            values = np.array(self._gather(keys))
            self._point_at(keys, list(values))
            return ViewInput(blocks, values)

        firsts = np.cumsum([0, *(len(row.visits) for row in self.cohort.rows_by_part[view.part])])
        if not start.is_array:
            networks = [network for key in keys for network in self.computed[key]]
            return ViewInput(blocks, None, networks, firsts)
        if start.stays_on_disk:
            matrices = Matrices(StoredRows(self.cache, keys), firsts, regions)
        else:
            matrices = Matrices(self._gather(keys), firsts, regions)
            self._point_at(keys, np.split(np.asarray(matrices.stack), firsts[1:-1]))
        return ViewInput(blocks, None, matrices, firsts)

    def _gather(self, keys: list[str]) -> list[np.ndarray]:
        stored = StoredRows(self.cache, keys)
        held = [self.computed[key] for key in keys]
        return [stored[i] if values is InCache else values for i, values in enumerate(held)]

    def _point_at(self, keys: list[str], rows: Sequence[np.ndarray]) -> None:
        """Hold views of the array that was handed out, so that no row is in memory twice."""
        for key, values in zip(keys, rows, strict=True):
            if self.computed[key] is not InCache:
                self.computed[key] = values


def _read_again(job: RowJob, task: tuple[list[Product], Row, list[str]]) -> Computed:
    return job.read_again(*task)
