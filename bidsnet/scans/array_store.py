"""Scans that a caller holds in memory. They pass the same checks as files, and none is written."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from bidsnet.errors import UnusableScanError
from bidsnet.io.formats.files import naming_in_errors
from bidsnet.io.readers.contract import Scan
from bidsnet.io.readers.facts import Facts, quality_of
from bidsnet.io.readers.stored import drop_unobserved
from bidsnet.networks import Signals
from bidsnet.scans.store import Reading, ScanStatus, ScanStore
from bidsnet.util.keys import digest


@dataclass(frozen=True, eq=False, kw_only=True)
class ArrayScan(Scan):
    """A scan that carries its values. Its `path` is only a name for messages, as series[3]."""

    reader: Any = None
    values: np.ndarray = field(repr=False)

    @cached_property
    def source(self) -> str:
        """A digest of its values, so that its seed does not depend on its place in a list."""
        return digest(self.values.shape, hashlib.sha256(self.values.data).hexdigest())


@dataclass(frozen=True, kw_only=True)
class ArrayStore(ScanStore):
    """Gives the signals of `ArrayScan`s."""

    def read(self, scan: Any) -> Reading | ScanStatus:
        """Check a scan. One with too little signal is excluded, and any other fault raised."""
        try:
            signals, facts = self._read(scan)
        except UnusableScanError as error:
            return ScanStatus.of_error(error, {})
        status = ScanStatus(
            "computed",
            key=digest(scan.source, scan.kind, self.atlas.names),
            missing=frozenset(np.array(signals.regions)[signals.missing].tolist()),
            volumes=facts.get("NumberOfVolumes"),
            quality=quality_of(facts),
        )
        values = signals.matrix if scan.is_matrix else signals.series
        return Reading(scan, status, values, signals)

    def _read(self, scan: ArrayScan) -> tuple[Signals, Facts]:
        if scan.is_matrix:
            return self._signals_of(scan, [scan.values]), {}
        with naming_in_errors(scan.path):
            series, facts = drop_unobserved(scan.values, {})
            self.limits.check(quality_of(facts))
            return Signals.from_series([series], self.atlas.names), facts
