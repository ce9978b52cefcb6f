"""The participant level: files → region series → networks."""

import logging
from pathlib import Path

from bidsnet.config.overrides import resolve_builders
from bidsnet.config.settings import Settings
from bidsnet.errors import UsageError
from bidsnet.parallel import Progress, Workers
from bidsnet.parallel.memory import need_of_scans, within_memory
from bidsnet.scans.pages import check_page, write_pages
from bidsnet.scans.sources import Sources, describe_input
from bidsnet.scans.store import ScanStatus, builders_for
from bidsnet.util.text import listing

logger = logging.getLogger(__name__)


def run_participant(
    bids_dir: Path, output_dir: Path, settings: Settings, progress: Progress | None = None
) -> list[ScanStatus]:
    """Write each scan's series, networks and page, and return what came of each."""
    builders = resolve_builders(settings)
    sources = Sources.find(bids_dir, output_dir, settings)
    selections = sources.each_atlas()
    for store, scans in selections:
        fitting = builders_for(scans, builders)
        unfit = [step.name for step, _ in builders if step.name not in {s.name for s, _ in fitting}]
        if unfit and settings.connectivity != Settings().connectivity:
            raise UsageError(
                f"--connectivity {unfit[0]} can read none of the scans, such as {scans[0].path}. "
                "The builder stored is for weights, and the others are for functional scans."
            )
        store.check(fitting, scans)
        names = listing(step.name for step, _ in fitting) or "the stored weights"
        logger.info("%s; networks: %s.", describe_input(store, scans), names)
        if left_out := set(sources.requested) - {scan.participant for scan in scans}:
            logger.warning("No scan with these settings: %s.", listing(sorted(left_out)))
    workers = Workers(settings.n_cpus, progress, settings.scheduler)
    regions = max(len(store.atlas.names) for store, _ in selections)
    workers = within_memory(workers, need_of_scans(regions), settings.mem_mb)
    pages = not settings.no_scan_reports
    people = sorted({scan.participant for _, scans in selections for scan in scans})
    if pages:
        for participant in people:
            check_page(sources.derivatives.page_path(participant))
    if settings.dry_run:
        return []
    statuses = []
    for store, scans in selections:
        found = store.prepare_all(scans, builders, settings.outputs, workers, pages)
        statuses += found
        # A job for a few people that gives no limits says nothing of everyone else's.
        sets_limits = settings.limits or not settings.participant_label
        if sets_limits and any(status.is_usable for status in found):
            earlier = store.derivatives.recorded_limits(store.extraction)
            if earlier and earlier != settings.limits:
                logger.warning(
                    "The group level will now take over this run's quality limits, for everyone, "
                    "in place of %s.",
                    listing(f"{name} = {value:g}" for name, value in earlier.items()),
                )
            store.derivatives.record_limits(store.extraction, settings.limits)
    if pages:
        write_pages(sources.derivatives, people)
    return statuses
