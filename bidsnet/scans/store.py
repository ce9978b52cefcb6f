"""Where scans' signals come from, and how networks are built of them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from bidsnet.errors import UsageError
from bidsnet.io.datasets.choosing import Extraction
from bidsnet.io.readers.contract import Scan
from bidsnet.networks import Network, Signals
from bidsnet.parallel import Workers
from bidsnet.pipelines.step_info import StepInfo
from bidsnet.signals.atlas import Atlas
from bidsnet.signals.quality import Limits
from bidsnet.util.keys import derive_seed

Builders = Sequence[tuple[StepInfo, Mapping[str, Any]]]
"""Builders, each with its parameters."""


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
    def prepare_all(
        self, scans: Sequence[Scan], builders: Builders, outputs: str, workers: Workers
    ) -> list[ScanStatus]:
        """Make each scan ready for `signals`, and say whether it can be used."""

    @abstractmethod
    def signals(self, scans: Sequence[Scan]) -> Signals:
        """Join some prepared runs of one session."""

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
