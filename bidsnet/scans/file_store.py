"""One scan's way from its file to region series and networks. Finished work is reused."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bidsnet.errors import BidsnetError, DataError, UsageError
from bidsnet.io.datasets.anatomy import check_earlier_jobs
from bidsnet.io.datasets.choosing import Extraction
from bidsnet.io.formats.entities import as_label
from bidsnet.io.outputs.derivatives import Derivatives, write_network
from bidsnet.io.outputs.sidecar_files import current_sidecar
from bidsnet.io.readers.contract import Scan
from bidsnet.io.readers.facts import Facts, quality_of
from bidsnet.parallel import Workers
from bidsnet.pipelines.step_info import StepInfo
from bidsnet.scans.pages import Panel
from bidsnet.scans.series_job import SeriesJob
from bidsnet.scans.store import Builders, Reading, ScanStatus, ScanStore, builders_for
from bidsnet.util.keys import digest
from bidsnet.util.stored_matrices import BEYOND_ONE
from bidsnet.util.text import listing

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class FileStore(ScanStore):
    """The participant-level results of one atlas and denoising, in the output folder."""

    derivatives: Derivatives
    siblings: tuple[Extraction, ...] = ()
    """Other atlases, whose series are written too whenever an image has to be read."""
    table_motion: Mapping[Path, float] = field(default_factory=dict)
    """Each scan's mean framewise displacement by the participants' tables, for `--max-mean-fd`."""

    def prepare_all(
        self,
        scans: Sequence[Scan],
        builders: Builders,
        outputs: str,
        workers: Workers,
        panels: bool = False,
    ) -> list[ScanStatus]:
        """The participant level: write what is missing for each scan. A bad one stops no other.

        `panels` adds each scan's part of its participant's page.
        """
        is_first = self.begin_reading(scans)
        if outputs == "minimal":
            builders = [pair for pair in builders if pair[0].cls.gives == "matrix"]
        statuses = workers.map(partial(self._prepare, builders, panels), scans, "Scans")
        self.finish_reading(scans, statuses, is_first, has_folders=True)
        for scan, status in zip(scans, statuses, strict=True):
            # A failure alone makes no page, and so no folder that looks like a result.
            has_page = panels and self.derivatives.panels_folder(scan.participant).exists()
            if status.state == "failed" and has_page:
                self._panel(scan).write_unusable({}, f"Failed: {status.reason}")
        return statuses

    def begin_reading(self, scans: Sequence[Scan]) -> bool:
        """Make the output folder, and record the atlas and the choices in it."""
        if scans:
            check_earlier_jobs(self.derivatives.root, self.extraction.atlas.label, scans[0])
        self.derivatives.create()
        for extraction in (self.extraction, *self.siblings):
            self.derivatives.write_atlas(extraction)
        return self.derivatives.record(self.extraction)

    def finish_reading(
        self,
        scans: Sequence[Scan],
        statuses: Sequence[ScanStatus],
        is_first: bool,
        has_folders: bool = False,
    ) -> None:
        """Refuse a set that makes no sense, record where it is from, and name what is doubtful.

        `has_folders` says that even those with stored series were given a folder of results.
        """
        if any(status.is_usable for status in statuses):
            self.derivatives.record(self.extraction)  # another job may have had it forgotten
        elif is_first:  # choices that gave nothing are none for others to take over
            self.derivatives.forget(self.extraction)
        self._refuse_idle_limits(scans, statuses)
        _refuse_other_values_than_r(scans, statuses)
        by_scan = list(zip(scans, statuses, strict=True))
        usable = [scan for scan, status in by_scan if status.is_usable]
        self.derivatives.record_source(usable, has_folders or self.extraction.from_images)
        self._warn_of_leftovers([scan for scan, status in by_scan if not status.is_usable])
        for status in statuses:
            if not status.is_usable:
                logger.warning("Scan %s: %s", status.state, status.reason)
        self._warn_of_doubtful(scans, statuses)

    def read(self, scan: Scan) -> Reading | ScanStatus:
        """Read and check a scan. Nothing is written, but for the series of an image."""
        job = self._job(scan, copies_stored=False)
        try:
            return self._run(job)
        except BidsnetError as error:
            return ScanStatus.of_error(error, quality_of(job.facts, self.subset))

    def _job(self, scan: Scan, copies_stored: bool) -> SeriesJob:
        motion = self.table_motion.get(scan.path)
        return SeriesJob(
            self.derivatives,
            scan,
            self.extraction,
            self.siblings,
            self.limits,
            motion,
            copies_stored,
        )

    def _run(self, job: SeriesJob) -> Reading:
        scan, values = job.scan, job.run()
        if self.subset and scan.is_matrix:
            values = values[np.ix_(self.subset, self.subset)]
        elif self.subset:
            values = np.ascontiguousarray(values[:, self.subset])
        signals = self._signals_of(scan, [values])
        status = ScanStatus(
            "computed" if job.has_written else "reused",
            key=job.key,
            missing=frozenset(signals.regions[i] for i in np.flatnonzero(signals.missing)),
            volumes=None if scan.is_matrix else job.facts["NumberOfVolumes"],
            quality=quality_of(job.facts, self.subset),
        )
        return Reading(scan, status, values, signals)

    def _prepare(self, builders: Builders, with_panel: bool, scan: Scan) -> ScanStatus:
        job = self._job(scan, copies_stored=True)
        panel = self._panel(scan) if with_panel else None
        builders = builders_for([scan], builders)
        try:
            return self._write_networks(self._run(job), job.facts, builders, panel)
        except BidsnetError as error:
            status = ScanStatus.of_error(error, quality_of(job.facts, self.subset))
        if panel and status.state == "excluded":
            panel.write_unusable(job.facts, f"Excluded: {status.reason}")
        return status

    def _panel(self, scan: Scan) -> Panel:
        return Panel(self.derivatives, scan, self.extraction, self.subset)

    def _write_networks(
        self, reading: Reading, facts: Facts, builders: Builders, panel: Panel | None
    ) -> ScanStatus:
        """Write those of a scan's networks, and its panel, that are not up to date."""
        scan, status, signals = reading.scan, reading.status, reading.signals
        outputs = [self._network_output(scan, status, *pair) for pair in builders]
        shown = digest(status.key, self.subset, [metadata["Key"] for _, metadata in outputs])
        panel = panel if panel and not panel.shows(shown) else None
        networks = {}
        for (builder, parameters), (path, metadata) in zip(builders, outputs, strict=True):
            is_due = not current_sidecar(path, metadata["Key"])
            if is_due or panel:
                networks[builder.name] = network = self.build(builder, parameters, [scan], signals)
            if is_due:
                write_network(path, network, self.atlas, metadata)
                status = replace(status, state="computed")
        if panel:
            panel.write(shown, facts, signals, networks)
        return status

    def _refuse_idle_limits(self, scans: Sequence[Scan], statuses: Sequence[ScanStatus]) -> None:
        """Refuse a limit on a measure that no scan has."""
        if any(status.is_usable for status in statuses):
            return
        for measure, (flag, cause) in self.limits.unknown_causes.items():
            is_known = any(measure in status.quality for status in statuses)
            is_known |= measure == "mean_fd" and bool(self.table_motion)
            if not is_known and any(status.cause == cause for status in statuses):
                remedy = ", or add the column mean_fd to participants.tsv"
                raise UsageError(
                    f"{flag} cannot be applied: there is {cause} for any scan, such as "
                    f"{scans[0].path}. Leave it out{remedy if measure == 'mean_fd' else ''}."
                )

    def _warn_of_leftovers(self, unusable: Sequence[Scan]) -> None:
        paths = [self.derivatives.series_path(scan, self.extraction) for scan in unusable]
        stems = [(path.parent, path.name.partition("_stat-")[0]) for path in paths]
        if left := [f / stem for f, stem in stems if any(f.glob(f"{stem}_stat-*.tsv"))]:
            logger.warning(
                "An earlier run's tables remain of scans that are no longer used. Nothing reads "
                "them, and you may delete them: %s.",
                listing((f"{stem}_*" for stem in left), 5),
            )

    def _warn_of_doubtful(self, scans: Sequence[Scan], statuses: Sequence[ScanStatus]) -> None:
        """Name the scans that no limit excludes, but that a careful reader would ask about."""
        doubts, sparse = defaultdict(list), []
        for scan, status in zip(scans, statuses, strict=True):
            if not status.is_usable:
                continue
            for doubt in self.limits.doubts(status.quality):
                doubts[doubt].append(scan.source)
            if 2 * len(status.missing) > len(self.atlas.names):
                sparse.append(scan.source)
        for doubt, names in doubts.items():
            logger.warning("Within the limits, though %s: %s.", doubt, listing(names, 3))
        if sparse:
            logger.warning(
                "Most regions are missing (check the atlas's space): %s.", listing(sparse, 3)
            )

    def _network_output(
        self, scan: Scan, status: ScanStatus, builder: StepInfo, parameters: Mapping[str, Any]
    ) -> tuple[Path, dict[str, Any]]:
        defaults = builder.defaults
        changed = {name: value for name, value in parameters.items() if value != defaults[name]}
        seed = self.seed if builder.is_seeded else 0
        variant = digest(changed, self.subset, seed)[:8] if changed or self.subset or seed else ""
        recorded = {**defaults, **parameters} | ({"seed": seed} if builder.is_seeded else {})
        statistic = builder.cls.label or as_label(builder.name)
        kind = builder.cls.gives
        path = self.derivatives.network_path(scan, self.extraction, statistic, variant, kind)
        return path, {
            "RelationshipMeasure": builder.name,
            "Parameters": recorded,
            "Package": f"{builder.package} {builder.package_version}",
            "Regions": self.atlas.names,
            "MissingRegions": [name for name in self.atlas.names if name in status.missing],
            "Sources": [self.derivatives.uri(scan.path)],
            "Key": digest(status.key, self.subset, builder.identity(parameters), seed),
        }


def _refuse_other_values_than_r(scans: Sequence[Scan], statuses: Sequence[ScanStatus]) -> None:
    """Refuse a set with several matrices of Fisher z: those within ±1 are then Fisher z too."""
    by_scan = zip(scans, statuses, strict=True)
    beyond = [scan.path for scan, status in by_scan if BEYOND_ONE in status.reason]
    if len(beyond) > 1 and any(status.is_usable for status in statuses):
        raise DataError(
            f"{len(beyond)} matrices, such as {beyond[0]}, have values beyond ±1, so this set does "
            "not hold Pearson's r. If it holds Fisher z, use bidsnet import --values fisher-z."
        )
