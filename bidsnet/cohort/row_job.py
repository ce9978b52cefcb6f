"""One task of a pass over the scans: read a row, and compute all that is wanted of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from bidsnet.cohort.products import Product, RowSignals
from bidsnet.cohort.selection import Row
from bidsnet.errors import BidsnetError
from bidsnet.scans.store import Builders, Reading, ScanStatus, ScanStore
from bidsnet.util.keys import digest
from bidsnet.util.storage import Cache


class InCache:
    """Stands for a product that is in the cache, and so need not be held in memory."""


Computed = dict[str, Any]
"""Products of single rows, or `InCache`, by `product_key`."""


class FirstReading(NamedTuple):
    """What came of reading a row for the first time."""

    statuses: dict[Path, ScanStatus]
    computed: Computed


def product_key(row_key: str, product: Product) -> str:
    """Identify a product of one row, in memory and in the cache."""
    return digest(row_key, product.key)


@dataclass(frozen=True)
class RowJob:
    """Reads rows of one part."""

    store: ScanStore
    cache: Cache

    def read_first(self, products: Sequence[Product], builders: Builders, row: Row) -> FirstReading:
        """Check a row's scans, and compute the products of those that can be used.

        A scan that one of `builders` refuses cannot be used.
        """
        statuses, readings = {}, {}
        for scan in row.scans:
            found = self.store.read(scan)
            if isinstance(found, Reading):
                readings[scan.path] = found
            statuses[scan.path] = found.status if isinstance(found, Reading) else found
        if len(row.scans) > len(row.visits):  # joining would hide a run that is refused alone
            quick = [pair for pair in builders if pair[0].cls.gives == "matrix"]
            statuses |= self._find_refused(readings, quick)

        visits = [[s for s in runs if statuses[s.path].is_usable] for runs in row.visits]
        usable = replace(row, visits=[runs for runs in visits if runs])
        if not usable.visits:
            return FirstReading(statuses, {})
        try:
            return FirstReading(statuses, self._compute(products, usable, readings))
        except OSError:
            raise
        except Exception:
            # The row may yet be excluded. If it stays, `read_again` meets this error again.
            return FirstReading(statuses | self._find_refused(readings, builders), {})

    def read_again(self, products: Sequence[Product], row: Row, keys: Sequence[str]) -> Computed:
        """Compute more of a row whose scans were usable, and had these `keys`."""
        by_scan = zip(row.scans, keys, strict=True)
        readings = {scan.path: self.store.read_again(scan, key) for scan, key in by_scan}
        return self._compute(products, row, readings)

    def _compute(
        self, products: Sequence[Product], row: Row, readings: Mapping[Path, Reading]
    ) -> Computed:
        signals = RowSignals(
            [self.store.join([readings[scan.path] for scan in runs]) for runs in row.visits],
            [readings[scan.path].signals for scan in row.scans],
        )
        statuses = {path: reading.status for path, reading in readings.items()}
        row_key = row.key(statuses, self.store.subset)
        computed: Computed = {}
        for product in products:
            key = product_key(row_key, product)
            if product.is_cached:
                if not self.cache.has_array(key):
                    self.cache.save_array(key, product.compute(self.store, row, signals))
                computed[key] = InCache
            else:
                computed[key] = product.compute(self.store, row, signals)
        return computed

    def _find_refused(
        self, readings: Mapping[Path, Reading], builders: Builders
    ) -> dict[Path, ScanStatus]:
        """Build the networks of each scan alone, and give the status of any that is refused."""
        refused = {}
        for path, reading in readings.items():
            try:
                for builder, parameters in builders:
                    self.store.build(builder, parameters, [reading.scan], reading.signals)
            except BidsnetError as error:
                refused[path] = ScanStatus.of_error(error, reading.status.quality)
        return refused
