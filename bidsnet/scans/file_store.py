"""One scan's way from its file to region series and networks. Finished work is reused."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bidsnet.errors import BidsnetError, DataError, OutputError, UnusableScanError, UsageError
from bidsnet.io.datasets.anatomy import check_earlier_jobs
from bidsnet.io.datasets.choosing import Extraction
from bidsnet.io.formats.entities import as_label
from bidsnet.io.formats.files import naming_in_errors
from bidsnet.io.formats.series import read_series
from bidsnet.io.outputs.derivatives import Derivatives, write_network
from bidsnet.io.outputs.sidecar_files import current_sidecar
from bidsnet.io.readers.contract import Scan
from bidsnet.io.readers.facts import quality_of
from bidsnet.io.readers.stored import read_stored
from bidsnet.networks import BEYOND_ONE, Signals
from bidsnet.parallel import Workers
from bidsnet.pipelines.step_info import StepInfo
from bidsnet.scans.pages import Panel
from bidsnet.scans.series_job import SeriesJob
from bidsnet.scans.store import Builders, ScanStatus, ScanStore
from bidsnet.util.keys import digest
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
        """Write what is missing for each scan. One bad scan does not stop the others.

        `panels` adds each scan's part of its participant's page.
        """
        if scans:
            check_earlier_jobs(self.derivatives.root, self.extraction.atlas.label, scans[0])
        self.derivatives.create()
        for extraction in (self.extraction, *self.siblings):
            self.derivatives.write_atlas(extraction)
        is_first = self.derivatives.record(self.extraction)
        if outputs == "minimal":
            builders = [pair for pair in builders if pair[0].cls.gives == "matrix"]
        statuses = workers.map(partial(self._prepare, builders, panels), scans, "Scans")
        if any(status.is_usable for status in statuses):
            self.derivatives.record(self.extraction)  # another job may have had it forgotten
        elif is_first:  # choices that gave nothing are none for the group level to take over
            self.derivatives.forget(self.extraction)
        self._refuse_idle_limits(scans, statuses)
        _refuse_other_values_than_r(scans, statuses)
        by_scan = list(zip(scans, statuses, strict=True))
        self.derivatives.record_source([scan for scan, status in by_scan if status.is_usable])
        self._warn_of_leftovers([scan for scan, status in by_scan if not status.is_usable])
        for scan, status in zip(scans, statuses, strict=True):
            if not status.is_usable:
                logger.warning("Scan %s: %s", status.state, status.reason)
            # A failure alone makes no page, and so no folder that looks like a result.
            has_page = panels and self.derivatives.panels_folder(scan.participant).exists()
            if status.state == "failed" and has_page:
                self._panel(scan).write_unusable({}, f"Failed: {status.reason}")
        self._warn_of_doubtful(scans, statuses)
        return statuses

    def signals(self, scans: Sequence[Scan]) -> Signals:
        """Join some prepared runs. Stored matrices count only where no run has series."""
        names = self.extraction.atlas.names
        paths = [
            self.derivatives.series_path(s, self.extraction) for s in scans if s.kind != "matrix"
        ]
        if paths:
            return self._from_series([read_series(path, names) for path in paths])
        atlas, min_coverage = self.extraction.atlas, self.extraction.min_coverage
        matrices = [read_stored(scan, atlas, min_coverage)[0] for scan in scans]
        if self.subset:
            matrices = [matrix[np.ix_(self.subset, self.subset)] for matrix in matrices]
        with naming_in_errors(scans[0].path):
            return Signals.from_matrices(matrices, self.atlas.names)

    def _from_series(self, runs: Sequence[np.ndarray]) -> Signals:
        if self.subset:
            runs = [np.ascontiguousarray(run[:, self.subset]) for run in runs]
        return Signals.from_series(runs, self.atlas.names)

    def _prepare(self, builders: Builders, with_panel: bool, scan: Scan) -> ScanStatus:
        motion = self.table_motion.get(scan.path)
        job = SeriesJob(self.derivatives, scan, self.extraction, self.siblings, self.limits, motion)
        panel = self._panel(scan) if with_panel else None
        try:
            return self._complete(job, builders, panel)
        except (UsageError, OutputError):
            raise
        except UnusableScanError as error:
            if panel:
                panel.write_unusable(job.facts, f"Excluded: {error}")
            quality = quality_of(job.facts, self.subset)
            return ScanStatus("excluded", str(error), quality=quality, cause=error.cause)
        except BidsnetError as error:
            return ScanStatus("failed", str(error))

    def _panel(self, scan: Scan) -> Panel:
        return Panel(self.derivatives, scan, self.extraction, self.subset)

    def _complete(self, job: SeriesJob, builders: Builders, panel: Panel | None) -> ScanStatus:
        scan = job.scan
        series = job.run()
        with naming_in_errors(scan.path):
            signals = None if series is None else self._from_series([series])
        if scan.kind == "matrix":
            signals = self.signals([scan])
            missing = frozenset(np.array(signals.regions)[signals.missing].tolist())
        else:
            missing = frozenset(job.facts["MissingRegions"]).intersection(self.atlas.names)
        if len(self.atlas.names) - len(missing) < 2:
            raise UnusableScanError(f"{scan.path}: Fewer than two regions have a signal.")
        volumes = None if scan.kind == "matrix" else job.facts["NumberOfVolumes"]
        quality = quality_of(job.facts, self.subset)
        status = ScanStatus("reused", "", job.key, missing, volumes, quality)
        if series is not None:
            status = replace(status, state="computed")

        outputs = [self._network_output(scan, status, *pair) for pair in builders]
        shown = digest(job.key, self.subset, [metadata["Key"] for _, metadata in outputs])
        panel = panel if panel and not panel.shows(shown) else None
        networks = {}
        for (builder, parameters), (path, metadata) in zip(builders, outputs, strict=True):
            is_due = not current_sidecar(path, metadata["Key"])
            if is_due or panel:
                signals = signals or self.signals([scan])
                networks[builder.name] = network = self.build(builder, parameters, [scan], signals)
            if is_due:
                write_network(path, network, self.atlas, metadata)
                status = replace(status, state="computed")
        if panel:
            panel.write(shown, job.facts, signals or self.signals([scan]), networks)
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
