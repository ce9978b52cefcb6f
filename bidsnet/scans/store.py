"""Where scans' signals come from, and how networks are built of them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from bidsnet.errors import BidsnetError, DataError, OutputError, UnusableScanError, UsageError
from bidsnet.io.datasets.choosing import Extraction
from bidsnet.io.formats.files import naming_in_errors
from bidsnet.io.readers.contract import Scan
from bidsnet.networks import Network, Signals
from bidsnet.parallel import Workers
from bidsnet.pipelines.step_info import StepInfo
from bidsnet.signals.atlas import Atlas
from bidsnet.signals.quality import Limits
from bidsnet.util.keys import derive_seed

Builders = Sequence[tuple[StepInfo, Mapping[str, Any]]]
"""Builders, each with its parameters."""
_MAKERS = {"matrix": Signals.from_matrices, "weights": Signals.from_weights}


def builders_for(scans: Sequence[Scan], builders: Builders) -> Builders:
    """Keep the builders that can read any of some scans. Weights have builders of their own."""
    are_weights = {scan.kind == "weights" for scan in scans}
    return [pair for pair in builders if (pair[0].cls.needs == "weights") in are_weights]


@dataclass(frozen=True)
class ScanStatus:
    """What came of preparing one scan."""

    state: Literal["computed", "reused", "excluded", "failed"]
    reason: str = ""
    key: str = ""
    """Identifies the scan's signals."""
    missing: frozenset[str] = field(default_factory=frozenset)
    volumes: int | None = None
    quality: Mapping[str, float] = field(default_factory=dict)
    """Those measures of `io.readers.facts` that are known of the scan."""
    cause: str = "files that could not be read"
    """Of an unusable scan: words that follow "excluded for"."""

    @property
    def is_usable(self) -> bool:
        """Whether the scan can be analysed."""
        return self.state in ("computed", "reused")

    @classmethod
    def of_error(cls, error: BidsnetError, quality: Mapping[str, float]) -> Self:
        """The status of a scan that ended in an error. One that is not the scan's is raised."""
        if isinstance(error, UsageError | OutputError):
            raise error
        if isinstance(error, UnusableScanError):
            return cls("excluded", str(error), quality=quality, cause=error.cause)
        return cls("failed", str(error))


@dataclass(frozen=True, eq=False)
class Reading:
    """One usable scan, in memory."""

    scan: Scan
    status: ScanStatus
    values: np.ndarray
    """Its series or its matrix, in the regions that are used."""
    signals: Signals
    """Those of this run alone."""


@dataclass(frozen=True, kw_only=True)
class ScanStore(ABC):
    """Gives the signals and networks of scans that share an atlas and a denoising."""

    extraction: Extraction
    subset: tuple[int, ...] | None = None
    """The positions of the atlas's regions that are used, if not all are."""
    seed: int = 0
    limits: Limits = field(default_factory=Limits)

    @cached_property
    def atlas(self) -> Atlas:
        """The regions that networks are built on."""
        return self.extraction.atlas.only(self.subset)

    @abstractmethod
    def read(self, scan: Scan) -> Reading | ScanStatus:
        """Read and check a scan. Of one that cannot be used, there is only the status."""

    def join(self, readings: Sequence[Reading]) -> Signals:
        """Join some runs of one session. Stored matrices count only where no run has series."""
        used = [reading for reading in readings if reading.scan.kind != "matrix"] or readings
        if len(used) == 1:
            return used[0].signals
        return self._signals_of(used[0].scan, [reading.values for reading in used])

    def begin_reading(self, scans: Sequence[Scan]) -> bool:
        """Get ready to read a cohort. Return whether it is the first try with these choices."""
        return True

    def finish_reading(  # noqa: B027  # not every store has anything to do
        self, scans: Sequence[Scan], statuses: Sequence[ScanStatus], is_first: bool
    ) -> None:
        """Judge the scans as a set. `is_first` is what `begin_reading` returned."""

    def check_all(self, scans: Sequence[Scan], workers: Workers) -> list[ScanStatus]:
        """Read each scan, only to say whether it can be used."""
        is_first = self.begin_reading(scans)
        statuses = workers.map(self._read_status, scans, "Scans")
        self.finish_reading(scans, statuses, is_first)
        return statuses

    def read_again(self, scan: Scan, key: str | None = None) -> Reading:
        """Read a scan that was usable. It has to be so still, and to have any `key` that it had."""
        reading = self.read(scan)
        if isinstance(reading, ScanStatus) or key not in (None, reading.status.key):
            raise DataError(f"{scan.path} has changed since it was first read. Start again.")
        return reading

    def signals(self, scans: Sequence[Scan]) -> Signals:
        """Read and join some usable runs of one session."""
        return self.join([self.read_again(scan) for scan in scans])

    def check(self, builders: Builders, scans: Sequence[Scan]) -> None:
        """Refuse, before any work, a builder that does not fit the scans or the atlas."""
        matrix = next((scan.path for scan in scans if scan.kind == "matrix"), None)
        for builder, parameters in builders:
            if matrix and builder.cls.needs == "series":
                raise UsageError(
                    f"{builder.name} needs region series, but {matrix} is a matrix. Use a builder "
                    "that needs only correlations, such as pearson or enet."
                )
            builder.make(parameters, 0).check(len(self.atlas.names))

    def build(
        self,
        builder: StepInfo,
        parameters: Mapping[str, Any],
        scans: Sequence[Scan],
        signals: Signals,
        draw: int = 0,
    ) -> Network:
        """Build the network of some runs' signals, with a seed that depends on those runs alone."""
        seed = derive_seed(self.seed, [scan.source for scan in scans], draw)
        return builder.make(parameters, seed).build(signals)

    def _signals_of(self, first: Scan, values: Sequence[np.ndarray]) -> Signals:
        make = _MAKERS.get(first.kind, Signals.from_series)
        with naming_in_errors(first.path):
            return make(values, self.atlas.names)

    def _read_status(self, scan: Scan) -> ScanStatus:
        reading = self.read(scan)
        return reading if isinstance(reading, ScanStatus) else reading.status
