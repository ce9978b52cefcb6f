"""One scan's way from its file to region series and networks. Finished work is reused."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

from bidsnet.bids import fmriprep
from bidsnet.bids.derivatives import Derivatives, current_sidecar, write_network, write_series
from bidsnet.bids.discovery import Scan
from bidsnet.bids.entities import as_label
from bidsnet.bids.reading import about, read_json, require_file, sidecar_of
from bidsnet.bids.selection import Extraction
from bidsnet.bids.series import read_matrix, read_series
from bidsnet.errors import BidsnetError, UnusableScanError, UsageError
from bidsnet.keys import derive_seed, digest
from bidsnet.networks import Network, Signals, check_series, missing_regions
from bidsnet.parallel import Workers
from bidsnet.registry import StepInfo
from bidsnet.signals.atlas import Atlas
from bidsnet.storage import fingerprint

logger = logging.getLogger(__name__)
Builders = Sequence[tuple[StepInfo, Mapping[str, Any]]]
# Raise this when reading, extraction or denoising changes the series of an unchanged scan.
_SERIES_VERSION = 1


@dataclass(frozen=True)
class ScanStatus:
    state: Literal["computed", "reused", "excluded", "failed"]
    reason: str = ""
    key: str = ""
    """Identifies the scan's signals."""
    missing: frozenset[str] = field(default_factory=frozenset)
    volumes: int | None = None
    quality: Mapping[str, float] = field(default_factory=dict)
    """Measures such as `mean_fd`, where the scan's files give them."""

    @property
    def is_usable(self) -> bool:
        return self.state in ("computed", "reused")


@dataclass(frozen=True)
class ScanStore:
    """The participant-level results of one atlas and denoising."""

    derivatives: Derivatives
    extraction: Extraction
    subset: tuple[int, ...] | None
    seed: int

    @cached_property
    def atlas(self) -> Atlas:
        """The regions that networks are built on."""
        return self.extraction.atlas.only(self.subset)

    def check(self, builders: Builders, scans: Sequence[Scan]) -> None:
        """Refuse, before any work, a builder that does not fit the scans or the atlas."""
        matrix = next((scan.path for scan in scans if scan.kind == "matrix"), None)
        for builder, parameters in builders:
            if matrix and builder.declares("needs") == "series":
                raise UsageError(
                    f"{builder.name} needs region series, but {matrix} is a matrix. Use a builder "
                    "that needs only correlations, such as pearson or enet."
                )
            builder.make(parameters, 0).check(len(self.atlas.names))

    def prepare_all(
        self, scans: Sequence[Scan], builders: Builders, outputs: str, workers: Workers
    ) -> list[ScanStatus]:
        """Write what is missing for each scan. One bad scan does not stop the others."""
        self.derivatives.create()
        self.derivatives.record(self.extraction)
        if outputs == "minimal":
            builders = [pair for pair in builders if pair[0].declares("gives") == "matrix"]
        statuses = workers.map(partial(self._prepare, builders), scans, "Scans")
        for status in statuses:
            if not status.is_usable:
                logger.warning("Scan %s: %s", status.state, status.reason)
        return statuses

    def signals(self, scans: Sequence[Scan]) -> Signals:
        """Prepared runs, joined. Stored matrices count only where no run has series."""
        names = self.extraction.atlas.names
        paths = [
            self.derivatives.series_path(s, self.extraction) for s in scans if s.kind != "matrix"
        ]
        if paths:
            return self._from_series([read_series(path, names) for path in paths])
        matrices = [read_matrix(scan.path, names) for scan in scans]
        if self.subset:
            matrices = [matrix[np.ix_(self.subset, self.subset)] for matrix in matrices]
        with about(scans[0].path):
            return Signals.from_matrices(matrices, self.atlas.names)

    def build(
        self,
        builder: StepInfo,
        parameters: Mapping[str, Any],
        scans: Sequence[Scan],
        signals: Signals,
        draw: int = 0,
    ) -> Network:
        seed = derive_seed(self.seed, [scan.source for scan in scans], draw)
        return builder.make(parameters, seed).build(signals)

    def _from_series(self, runs: Sequence[np.ndarray]) -> Signals:
        if self.subset:
            runs = [np.ascontiguousarray(run[:, self.subset]) for run in runs]
        return Signals.from_series(runs, self.atlas.names)

    def _prepare(self, builders: Builders, scan: Scan) -> ScanStatus:
        try:
            status, signals = self._prepare_signals(scan)
            for builder, parameters in builders:
                path, metadata = self._network_output(scan, status, builder, parameters)
                if not current_sidecar(path, metadata["Key"]):
                    signals = signals or self.signals([scan])
                    network = self.build(builder, parameters, [scan], signals)
                    write_network(path, network, self.atlas, metadata)
                    status = replace(status, state="computed")
        except UsageError:
            raise
        except UnusableScanError as error:
            return ScanStatus("excluded", str(error))
        except BidsnetError as error:
            return ScanStatus("failed", str(error))
        return status

    def _prepare_signals(self, scan: Scan) -> tuple[ScanStatus, Signals | None]:
        extraction, names = self.extraction, self.extraction.atlas.names
        denoise = extraction.denoise or "none"
        sources = [require_file(scan.path)]
        if scan.kind == "bold":
            sources += fmriprep.companions(scan.path, denoise)
        timing = _sampling_frequency(scan)
        inputs = [fingerprint(source) for source in sources]
        key = digest(_SERIES_VERSION, inputs, timing, extraction.atlas_key, denoise)
        if scan.kind == "matrix":
            signals = self.signals([scan])
            missing = frozenset(np.array(signals.regions)[signals.missing].tolist())
            return ScanStatus("reused", "", key, missing), signals

        path = self.derivatives.series_path(scan, extraction)
        if stored := current_sidecar(path, key):
            missing = frozenset(stored["MissingRegions"]).intersection(self.atlas.names)
            return ScanStatus("reused", "", key, missing, stored["NumberOfVolumes"]), None
        metadata: dict[str, Any] = {}
        if scan.kind == "bold":
            series, metadata = fmriprep.extract_series(scan.path, extraction.atlas, denoise)
        else:
            series = read_series(scan.path, names)
        with about(scan.path):
            check_series(series, names)
            signals = self._from_series([series])
        is_missing = missing_regions(series)
        series[:, is_missing] = np.nan
        metadata["MissingRegions"] = np.array(names)[is_missing].tolist()
        metadata |= {"SamplingFrequency": timing, "Key": key}
        metadata["Sources"] = [self.derivatives.uri(source) for source in sources]
        write_series(path, series, extraction.atlas, metadata)
        missing = frozenset(metadata["MissingRegions"]).intersection(self.atlas.names)
        return ScanStatus("computed", "", key, missing, len(series)), signals

    def _network_output(
        self, scan: Scan, status: ScanStatus, builder: StepInfo, parameters: Mapping[str, Any]
    ) -> tuple[Path, dict[str, Any]]:
        defaults = builder.defaults
        changed = {name: value for name, value in parameters.items() if value != defaults[name]}
        seed = self.seed if builder.is_seeded else 0
        variant = digest(changed, self.subset, seed)[:8] if changed or self.subset or seed else ""
        statistic = builder.declares("label", None) or as_label(builder.name)
        kind = builder.declares("gives")
        path = self.derivatives.network_path(scan, self.extraction, statistic, variant, kind)
        return path, {
            "RelationshipMeasure": builder.name,
            "Parameters": {**defaults, **parameters}
            | ({"seed": seed} if builder.is_seeded else {}),
            "Package": f"{builder.package} {builder.package_version}",
            "Regions": self.atlas.names,
            "MissingRegions": [name for name in self.atlas.names if name in status.missing],
            "Sources": [self.derivatives.uri(scan.path)],
            "Key": digest(status.key, self.subset, builder.identity(parameters), seed),
        }


def _sampling_frequency(scan: Scan) -> float | str:
    """In Hz, from the sidecar; else BIDS's word for one row per volume. It is never guessed."""
    sidecar = sidecar_of(scan.path)
    metadata = read_json(sidecar) if sidecar.exists() else {}
    interval = metadata.get("RepetitionTime")
    return 1 / interval if isinstance(interval, int | float) and interval > 0 else "TR"
