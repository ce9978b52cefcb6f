"""From a dataset to a cohort: by file names and tables first, then by the scans themselves."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from bidsnet.cohort.labels import assign_labels
from bidsnet.cohort.selection import Part, Reason, Selection, Unit
from bidsnet.cohort.subsets import reads_quality
from bidsnet.cohort.variables import Variables
from bidsnet.cohort.where import parse_where
from bidsnet.config.settings import Settings
from bidsnet.errors import UsageError
from bidsnet.io.phenotypes.people_tables import read_phenotypes
from bidsnet.parallel import Workers
from bidsnet.scans.sources import Sources, describe_input
from bidsnet.scans.store import ScanStatus
from bidsnet.util.text import listing

logger = logging.getLogger(__name__)
MAX_MISSING_SHARE = 0.2


def select_cohort(bids_dir: Path, output_dir: Path, settings: Settings) -> Selection:
    """Decide all that file names and tables can decide. Nothing is written."""
    if settings.target is None:
        raise UsageError("The group level needs --target COLUMN, a column of participants.tsv.")
    sources = Sources.find(bids_dir, output_dir, settings)
    return assign_labels(select_scanned(sources, find_parts(sources)))


def find_parts(sources: Sources) -> list[Part]:
    """Split the chosen scans by task and atlas."""
    settings, parts = sources.settings, []
    for store, scans in sources.group_atlases():
        tasks = sorted({scan.task for scan in scans})
        if len(tasks) > 1 and not (settings.task or settings.fuse or settings.compare_tasks):
            raise UsageError(
                f"There are several tasks. Pick from {listing(tasks)} with --task, or name several "
                "to compare them; --fuse gives them to one model."
            )
        logger.info("%s.", describe_input(store, scans))
        parts += [Part(store, t, [s for s in scans if s.task == t]) for t in tasks]
    if settings.fuse and len(parts) < 2:
        raise UsageError("--fuse needs several tasks or atlases. Name them, or leave it out.")
    return parts


def select_scanned(sources: Sources, parts: Sequence[Part]) -> Selection:
    """Select those who have a scan in every part, and who pass the clauses on table columns."""
    settings = sources.settings
    tables = read_phenotypes(
        sources.dataset, settings.phenotype, settings.missing, bool(settings.target)
    )
    target = tables.column(settings.target).name if settings.target else ""
    everyone = sorted(tables.participants.union(tables.listed(target)[0], sources.dataset.subjects))
    requested = set(sources.requested if settings.participant_label else everyone)
    scanned = {scan.participant for part in parts for scan in part.scans}
    remarks = {
        person: "no scan with this task, session, space and atlas"
        if person in requested
        else "not in --participant-label"
        for person in everyone
        if person not in scanned
    }
    causes = {
        (person, ""): "no matching scan" if person in requested else "not being asked for"
        for person in remarks
    }
    cohort = Selection(
        settings=settings,
        dataset=sources.dataset,
        output_dir=sources.derivatives.root,
        parts=parts,
        phenotypes=tables,
        everyone=everyone,
        separates_sessions=settings.sessions == "separate",
        remarks=remarks,
        target=target,
        causes=causes,
    )
    lacking: dict[Unit, Reason] = {}
    for part in parts:
        what = " and ".join(f"the {key} {value}" for key, value in cohort.conditions(part).items())
        absent = set(cohort.units) - set(map(cohort.unit_of, part.scans))
        lacking |= dict.fromkeys(absent, Reason(f"no scan of {what}", f"no scan of {what}"))
    return apply_where(cohort.without(lacking), on_quality=False)


def exclude_without_value(cohort: Selection, column: str) -> Selection:
    """Exclude those who have a label, but no value in a column."""
    is_lacking = Variables(cohort).texts(column).isna()[: len(cohort.labels)]
    lacking = [cohort.units[row] for row in np.flatnonzero(is_lacking)]
    reason = Reason(f"no value of {column}", f"no value in the column {column}")
    return cohort.without(dict.fromkeys(lacking, reason))


def compute_missing_scans(
    cohort: Selection, workers: Workers, absent: Sequence[frozenset[str]] = ()
) -> Selection:
    """Read the scans, and exclude what is unusable. `FeatureStore.read` computes features too."""
    statuses = [part.store.check_all(part.scans, workers) for part in cohort.parts]
    return exclude_unusable(cohort, statuses, absent)


def exclude_unusable(
    cohort: Selection, by_part: Sequence[Sequence[ScanStatus]], absent: Sequence[frozenset[str]]
) -> Selection:
    """Narrow a cohort by the statuses of each part's scans. It is then prepared.

    `absent` are each part's regions that nobody needs to have; if empty, those that nobody has.
    """
    parts, faults = [], []
    for number, (part, statuses) in enumerate(zip(cohort.parts, by_part, strict=True)):
        by_path = dict(zip((scan.path for scan in part.scans), statuses, strict=True))
        part = replace(part, statuses=by_path)
        unusable = {p: Reason(s.cause, s.reason) for p, s in by_path.items() if not s.is_usable}
        nowhere = absent[number] if absent else part.absent_regions
        parts.append(part)
        faults.append(unusable | _repeated_runs(part) | _lacking_regions(part, nowhere))
    cohort = replace(cohort, parts=parts, is_prepared=True).without_scans(faults)
    return apply_where(cohort, on_quality=True)


def apply_where(cohort: Selection, on_quality: bool) -> Selection:
    """Apply the clauses on the scans' quality, or the others. The first that fails is named."""
    for clause in (clause for text in cohort.settings.where for clause in parse_where(text)):
        variables = Variables(cohort)
        is_on_quality = reads_quality(clause, variables)
        holds = clause.holds(variables)  # which checks it, before any work too
        if is_on_quality == on_quality:
            text = clause.text
            fails = Reason(f"not meeting {text}", f"fails --where {text}")
            unknown = Reason(
                f"no value to check {text} with", f"no value to check --where {text} with"
            )
            failing = np.flatnonzero(~holds.fillna(False).to_numpy(bool))
            is_unknown = holds.isna().to_numpy()
            cohort = cohort.without(
                {cohort.units[row]: unknown if is_unknown[row] else fails for row in failing}
            )
    return cohort


def _repeated_runs(part: Part) -> dict[Path, Reason]:
    """The runs that are copies of an earlier one in their session, and would count twice."""
    first: dict[tuple[str, str | None, str], Path] = {}
    faults = {}
    for scan in (scan for scan in part.scans if part.statuses[scan.path].is_usable):
        same = scan.participant, scan.session, part.statuses[scan.path].key
        if (original := first.setdefault(same, scan.path)) != scan.path:
            text = f"{scan.path.name} is a copy of {original.name}."
            faults[scan.path] = Reason("being a copy of another run", text)
    return faults


def _lacking_regions(part: Part, nowhere: frozenset[str]) -> dict[Path, Reason]:
    """The scans that lack too many of the regions that anyone has: alone, or when joined."""
    scans = [scan for scan in part.scans if part.statuses[scan.path].is_usable]
    missing = {scan.path: part.statuses[scan.path].missing for scan in scans}
    available = len(part.store.atlas.names) - len(nowhere)
    faults: dict[Path, Reason] = {}
    visits = defaultdict(list)
    for scan in scans:
        visits[scan.participant, scan.session].append(scan.path)
    for together in (*([path] for path in missing), *visits.values()):
        paths = [path for path in together if path not in faults]
        count = len(frozenset().union(*(missing[path] for path in paths)) - nowhere)
        if count > MAX_MISSING_SHARE * available:
            reason = (
                f"{count} of the cohort's {available} regions are missing, which is over "
                f"{MAX_MISSING_SHARE:.0%}, in {listing(path.name for path in paths)}."
            )
            cause = f"missing over {MAX_MISSING_SHARE:.0%} of the regions"
            faults |= dict.fromkeys(paths, Reason(cause, reason))
    return faults
