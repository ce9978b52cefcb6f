"""Who is analysed, with what label, and why everyone else is not."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from bidsnet.bids.discovery import SIMULATOR, Scan, generated_by
from bidsnet.bids.participants import Participants, read_participants, value_key
from bidsnet.errors import DataError, UsageError, listing
from bidsnet.evaluation.splits import Samples, Scheme
from bidsnet.evaluation.targets import Classes, resolve_classes
from bidsnet.keys import digest
from bidsnet.parallel import Workers
from bidsnet.settings import Settings
from bidsnet.workflows.scans import Builders, ScanStatus, ScanStore
from bidsnet.workflows.sources import Sources, describe_input

logger = logging.getLogger(__name__)
MAX_MISSING_SHARE = 0.2


@dataclass(frozen=True)
class Row:
    """What one prediction is about: a person, or one of their sessions."""

    participant: str
    session: str | None
    visits: list[list[Scan]]
    """The runs of each session. Runs are joined, and the sessions' features are averaged."""


@dataclass(frozen=True, eq=False, repr=False)
class Cohort:
    settings: Settings
    store: ScanStore
    participants: Participants
    classes: Classes
    everyone: list[str]
    scans: list[Scan]
    """Of those who are included."""
    remarks: dict[str, str]
    """Why a person is excluded, or which of an included person's scans are not used."""
    statuses: dict[Path, ScanStatus] = field(default_factory=dict)

    def __repr__(self) -> str:
        sizes = zip(np.bincount(self.labels, minlength=2), self.classes.names, strict=True)
        excluded = len(self.everyone) - len({row.participant for row in self.rows})
        unit = " (counted in sessions)" if self.settings.sessions == "separate" else ""
        return f"{listing(f'{n} {name}' for n, name in sizes)}{unit}; {excluded} excluded"

    @property
    def target(self) -> str:
        return self.participants.name_of(self.settings.target or "")

    @property
    def is_simulated(self) -> bool:
        return generated_by(self.store.derivatives.source_root) == SIMULATOR

    @cached_property
    def rows(self) -> list[Row]:
        visits: dict[str, dict[str | None, list[Scan]]] = defaultdict(lambda: defaultdict(list))
        for scan in self.scans:
            visits[scan.participant][scan.session].append(scan)
        if self.settings.sessions == "separate":
            return [Row(p, s, [runs]) for p, by in visits.items() for s, runs in by.items()]
        return [Row(person, None, list(by.values())) for person, by in visits.items()]

    @cached_property
    def labels(self) -> np.ndarray:
        """0 or 1 for each row."""
        return np.array([self.classes.values.index(v) for v in self.column(self.target)], int)

    @property
    def table(self) -> pd.DataFrame:
        """`cohort.tsv`: everyone in the participants table or on disk."""
        included = {row.participant for row in self.rows}
        rows = [(person, person in included, self.remarks.get(person)) for person in self.everyone]
        return pd.DataFrame(rows, columns=["participant_id", "included", "reason"])

    @property
    def identities(self) -> pd.DataFrame:
        """The columns that name each row."""
        table = pd.DataFrame({"participant_id": [row.participant for row in self.rows]})
        if any(row.session for row in self.rows):
            table["session"] = [row.session for row in self.rows]
        return table

    def column(self, name: str) -> list[str]:
        """Each row's text in a column of the participants table; empty where it is missing."""
        values = self.participants.values(name)
        return [values.get(row.participant, "") for row in self.rows]

    def key_of(self, row: Row) -> str:
        scans = [[(s.source, self.statuses[s.path].key) for s in runs] for runs in row.visits]
        return digest(scans, self.store.subset)

    def samples(self, scheme: Scheme, keep_together: str | None) -> Samples:
        groups = [row.participant for row in self.rows]
        if keep_together:  # someone without a family is a family of one
            families = zip(self.column(keep_together), groups, strict=True)
            groups = [f"{keep_together} {name}" if name else alone for name, alone in families]
        column = np.array(self.column(scheme.column)) if scheme.column else None
        return Samples(self.labels, np.array(groups), self.classes.names, column)

    def requiring(self, column: str | None) -> Self:
        """Exclude those without a value in a column."""
        if column is None:
            return self
        lacking = {scan.participant for scan in self.scans} - self.participants.values(
            column
        ).keys()
        return self.without(dict.fromkeys(lacking, f"no value in the column {column}"))

    def without(self, reasons: dict[str, str]) -> Self:
        scans = [scan for scan in self.scans if scan.participant not in reasons]
        if not scans:
            example = min(reasons.items(), default=("everyone", "no row or no scan"))
            raise DataError(f"Nobody is left to analyse. For example, {': '.join(example)}")
        return replace(self, scans=scans, remarks=self.remarks | reasons)

    def prepared(self, builders: Builders, workers: Workers) -> Self:
        """Compute the participant results that are missing, and exclude what is unusable."""
        found = self.store.prepare_all(self.scans, builders, self.settings.outputs, workers)
        statuses = {scan.path: status for scan, status in zip(self.scans, found, strict=True)}
        faults: dict[Path, str] = {p: s.reason for p, s in statuses.items() if not s.is_usable}
        readable = [scan for scan in self.scans if scan.path not in faults]
        faults |= _lacking_regions(readable, statuses, len(self.store.atlas.names))

        said = defaultdict(list)
        for scan in self.scans:
            if scan.path in faults:
                said[scan.participant].append(faults[scan.path])
        reasons = {person: " ".join(dict.fromkeys(texts)) for person, texts in said.items()}
        scans = [scan for scan in self.scans if scan.path not in faults]
        partly = {scan.participant for scan in scans} & reasons.keys()
        remarks = self.remarks | {p: f"some scans are not used: {reasons.pop(p)}" for p in partly}
        return replace(self, scans=scans, remarks=remarks, statuses=statuses).without(reasons)


def select_cohort(bids_dir: Path, output_dir: Path, settings: Settings) -> Cohort:
    """All that can be decided from file names and the participants table. Nothing is written."""
    if settings.target is None:
        raise UsageError("The group level needs --target COLUMN, a column of participants.tsv.")
    sources = Sources.find(bids_dir, output_dir, settings)
    participants = read_participants(sources.dataset, settings.missing)
    target = participants.name_of(settings.target)
    if len(settings.atlas) > 1:
        raise UsageError("The group level takes one --atlas. Run it once for each.")
    ((store, scans),) = sources.group_atlases()
    tasks = sorted({scan.entities.get("task", "") for scan in scans})
    if len(tasks) > 1:
        raise UsageError(f"The group level takes one task. Pick from {listing(tasks)} with --task.")
    logger.info("%s.", describe_input(store, scans))

    values, in_table = participants.values(target), set(participants.ids)
    scanned = {scan.participant for scan in scans}
    requested = set(sources.requested) if settings.participant_label else None
    everyone = sorted(in_table.union(sources.dataset.subjects))
    reasons = {}
    for person in everyone:
        if requested and person not in requested:
            reasons[person] = "not in --participant-label"
        elif person not in in_table:
            reasons[person] = f"no row in {participants.table.path.name}"
        elif person not in scanned:
            reasons[person] = "no scan with this task, session, space and atlas"
        elif person not in values:
            reasons[person] = f"no value in the column {target}"
    eligible = {person: values[person] for person in everyone if person not in reasons}
    if not eligible:
        raise DataError(
            f"Nobody has both a scan and a value of {target} in {participants.table.path}. Its "
            f"rows are {listing(participants.ids, 3)}; the scans are of "
            f"{listing(sorted(scanned), 3)}."
        )
    classes = resolve_classes(target, eligible.values(), settings.classes, value_key)
    for person, value in eligible.items():
        if value not in classes.values:
            reasons[person] = f"{target} is {value}, which is not in --classes"
    return Cohort(settings, store, participants, classes, everyone, scans, {}).without(reasons)


def _lacking_regions(
    scans: Sequence[Scan], statuses: dict[Path, ScanStatus], n_regions: int
) -> dict[Path, str]:
    """The scans that lack too many of the regions that anyone has: alone, or when joined."""
    missing = {scan.path: statuses[scan.path].missing for scan in scans}
    nowhere = frozenset.intersection(*missing.values()) if missing else frozenset()
    available = n_regions - len(nowhere)
    faults: dict[Path, str] = {}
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
            faults |= dict.fromkeys(paths, reason)
    return faults
