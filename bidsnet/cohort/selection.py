"""Who is analysed, with what label and scans, and why everyone else is not."""

import logging
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from bidsnet.config.settings import Settings
from bidsnet.errors import DataError
from bidsnet.evaluation.targets import Classes
from bidsnet.io.datasets.discovery import SIMULATOR, Dataset, generated_by
from bidsnet.io.phenotypes.columns import Subject
from bidsnet.io.phenotypes.people_tables import Phenotypes
from bidsnet.io.readers.contract import Scan
from bidsnet.scans.store import ScanStatus, ScanStore
from bidsnet.util.keys import digest
from bidsnet.util.text import class_count, listing

logger = logging.getLogger(__name__)
Unit = tuple[str, str | None]
"""What one prediction is about: a person and, under --sessions separate, a session."""


class Reason(NamedTuple):
    """Why a scan is left out."""

    cause: str
    """Words that follow "excluded for", alike for everyone who is left out in this way."""
    text: str
    """What `cohort.tsv` says of this one."""


@dataclass(frozen=True)
class Row:
    """One unit's scans of one task and atlas."""

    participant: str
    session: str | None
    visits: list[list[Scan]]
    """The runs of each session. Runs are joined, and the sessions' features are averaged."""

    @property
    def scans(self) -> list[Scan]:
        """The runs of all its sessions."""
        return [scan for runs in self.visits for scan in runs]

    def key(self, statuses: Mapping[Path, ScanStatus], subset: tuple[int, ...] | None) -> str:
        """A digest of its signals, in the regions at the positions `subset`."""
        scans = [[(s.source, statuses[s.path].key) for s in runs] for runs in self.visits]
        return digest(scans, subset)


@dataclass(frozen=True, eq=False)
class Part:
    """The scans of one task and atlas, of those who are included."""

    store: ScanStore
    task: str
    scans: list[Scan]
    statuses: Mapping[Path, ScanStatus] = field(default_factory=dict)

    @property
    def holds_weights(self) -> bool:
        """Whether its scans are matrices of weights, and not functional ones."""
        return bool(self.scans) and self.scans[0].kind == "weights"

    @property
    def absent_regions(self) -> frozenset[str]:
        """The regions that no usable scan has."""
        missing = [status.missing for status in self.statuses.values() if status.is_usable]
        return frozenset.intersection(*missing) if missing else frozenset()

    def key_of(self, row: Row) -> str:
        """A digest of the signals behind one row."""
        return row.key(self.statuses, self.store.subset)


@dataclass(frozen=True, eq=False, kw_only=True)
class Selection:
    """The people and scans that are still in a cohort, as one rule after another narrows it.

    Names and tables come first. `eligibility.compute_missing_scans` then reads the scans, after
    which it `is_prepared`. Callers in Python see it only then, as a `Cohort`.
    """

    settings: Settings
    dataset: Dataset | None
    """The dataset that holds the scans, or None for arrays."""
    output_dir: Path
    parts: Sequence[Part]
    phenotypes: Phenotypes
    everyone: list[str]
    separates_sessions: bool
    """Whether each of a person's sessions is a row."""
    is_prepared: bool = False
    remarks: Mapping[str, str] = field(default_factory=dict)
    """Why a person is excluded, or which of an included person's scans are not used."""
    target: str = ""
    classes: Classes = field(default_factory=Classes)
    label_of: Mapping[Unit, float] = field(default_factory=dict)
    causes: Mapping[tuple[str, str], str] = field(default_factory=dict)
    """By participant and run, the cause of each exclusion. The run is empty if there is none."""

    def __str__(self) -> str:
        sizes = [class_count(n, name) for name, n in self.class_sizes.items()]
        analysed = listing(sizes) or f"{len(self.labels)} with a score"
        if self.separates_sessions:
            analysed += " (counted in sessions)"
        if n_unlabelled := len(self.units) - len(self.labels):
            analysed += f"; {n_unlabelled} without a label"
        return f"{analysed}; {len(self.everyone) - len(self.people)} excluded"

    @property
    def people(self) -> set[str]:
        """The participants who are included."""
        return {person for person, _ in self.units}

    @property
    def is_continuous(self) -> bool:
        """Whether the target is a score, and not classes."""
        return not self.classes.names

    @property
    def holds_weights(self) -> list[bool]:
        """For each part, whether its scans are matrices of weights."""
        return [part.holds_weights for part in self.parts]

    @property
    def statuses(self) -> list[ScanStatus]:
        """What came of reading each scan, also of those that were then excluded."""
        return [status for part in self.parts for status in part.statuses.values()]

    @property
    def is_simulated(self) -> bool:
        """Whether the scans are those of `bidsnet demo`."""
        return self.source_root is not None and generated_by(self.source_root) == SIMULATOR

    def with_settings(self, settings: Settings) -> Self:
        """Return the same people and scans, to be evaluated under other settings."""
        parts = [
            replace(part, store=replace(part.store, seed=settings.seed)) for part in self.parts
        ]
        return replace(self, settings=settings, parts=parts)

    @cached_property
    def units(self) -> list[Unit]:
        """What each row is about: first those with a label, and then the others."""
        found = {self.unit_of(scan): None for part in self.parts for scan in part.scans}
        return sorted(found, key=lambda unit: unit not in self.label_of)

    @cached_property
    def rows_by_part(self) -> list[list[Row]]:
        """For each part, the scans of each of `units`."""
        return [self._rows(part) for part in self.parts]

    @cached_property
    def subjects(self) -> list[Subject]:
        """Each row's person and sessions, by which the tables are looked up."""
        sessions: dict[Unit, dict[str | None, None]] = defaultdict(dict)
        for scan in (scan for part in self.parts for scan in part.scans):
            sessions[self.unit_of(scan)][scan.session] = None
        return [Subject(unit[0], list(sessions[unit])) for unit in self.units]

    @property
    def source_root(self) -> Path | None:
        """The dataset's folder, or None for arrays."""
        return self.dataset.root if self.dataset else None

    @cached_property
    def looked_up(self) -> dict[Hashable, Any]:
        """The columns that `Variables` has found, since each is asked for many times."""
        return {}

    @cached_property
    def labels(self) -> np.ndarray:
        """For each row that has one: the number of its class, or its score."""
        labels = [self.label_of[unit] for unit in self.units if unit in self.label_of]
        return np.array(labels, int if self.classes.names else float)

    @property
    def class_sizes(self) -> dict[str, int]:
        """The number of rows in each class."""
        return {name: int(np.sum(self.labels == i)) for i, name in enumerate(self.classes.names)}

    @property
    def table(self) -> pd.DataFrame:
        """Everyone in the tables or on disk, with whether they are included and why not."""
        included = self.people
        rows = [(person, person in included, self.remarks.get(person)) for person in self.everyone]
        return pd.DataFrame(rows, columns=["participant_id", "included", "reason"])

    def count_exclusions(self) -> tuple[Counter[str], Counter[str]]:
        """Count by cause the people who are excluded, and the runs that the others have lost."""
        included = self.people
        last = {person: cause for (person, _), cause in self.causes.items()}
        people = Counter(cause for person, cause in last.items() if person not in included)
        return people, Counter(c for (person, _), c in self.causes.items() if person in included)

    def warn_of_exclusions(self) -> None:
        """Log how many are excluded for each cause, where no console will show it."""
        for cause, count in self.count_exclusions()[0].items():
            logger.warning("%d excluded for %s. cohort.table names them.", count, cause)

    @property
    def identities(self) -> pd.DataFrame:
        """The columns that name each row."""
        table = pd.DataFrame(self.units, columns=["participant_id", "session"])
        return table if table["session"].notna().any() else table[["participant_id"]]

    def conditions(self, part: Part) -> dict[str, str]:
        """What tells a part from the others."""
        facts = [{"task": p.task, "atlas": p.store.atlas.label} for p in (part, *self.parts)]
        return {k: v for k, v in facts[0].items() if any(other[k] != v for other in facts)}

    def unit_of(self, scan: Scan) -> Unit:
        """The unit that a scan counts towards."""
        return scan.participant, scan.session if self.separates_sessions else None

    def by_person(self) -> Self:
        """A row for each person with a label, unless labels differ between sessions."""
        by_person: dict[Unit, float] = {
            (person, None): label for (person, _), label in self.label_of.items()
        }
        cohort = self.without(dict.fromkeys(self.units[len(self.labels) :], _NO_LABEL))
        if any(by_person[person, None] != label for (person, _), label in self.label_of.items()):
            return cohort
        return replace(cohort, separates_sessions=False, label_of=by_person)

    def without(self, reasons: Mapping[Unit, Reason]) -> Self:
        """Leave out some units, each for its reason."""
        if not reasons:
            return self
        faults = [
            {s.path: reasons[self.unit_of(s)] for s in part.scans if self.unit_of(s) in reasons}
            for part in self.parts
        ]
        return self.without_scans(faults)

    def without_scans(self, faults: Sequence[Mapping[Path, Reason]]) -> Self:
        """Leave out some scans of each part. A unit with none left in one part goes from all."""
        texts: dict[str, dict[str, None]] = defaultdict(dict)
        usable, causes = [], dict(self.causes)
        for part, reasons in zip(self.parts, faults, strict=True):
            usable.append([scan for scan in part.scans if scan.path not in reasons])
            for scan in (scan for scan in part.scans if scan.path in reasons):
                session, reason = self.unit_of(scan)[1], reasons[scan.path]
                causes[scan.participant, scan.source] = reason.cause
                texts[scan.participant][f"{session}: {reason.text}" if session else reason.text] = (
                    None
                )
        kept = set.intersection(*({self.unit_of(scan) for scan in scans} for scans in usable))
        people = {person for person, _ in kept}
        remarks = dict(self.remarks)
        for person, new in texts.items():
            remark = " ".join([remarks.get(person, "").removeprefix(_PARTLY), *new]).strip()
            remarks[person] = _PARTLY + remark if person in people else remark
        if not kept:
            example = min(((p, remarks[p]) for p in texts), default=("everyone", "no scan"))
            raise DataError(f"Nobody is left to analyse. For example, {': '.join(example)}")
        parts = [
            replace(part, scans=[scan for scan in scans if self.unit_of(scan) in kept])
            for part, scans in zip(self.parts, usable, strict=True)
        ]
        return replace(self, parts=parts, remarks=remarks, causes=causes)

    def _rows(self, part: Part) -> list[Row]:
        visits: dict[Unit, dict[str | None, list[Scan]]] = defaultdict(lambda: defaultdict(list))
        for scan in part.scans:
            visits[self.unit_of(scan)][scan.session].append(scan)
        return [Row(*unit, list(visits[unit].values())) for unit in self.units]


_NO_LABEL = Reason("no label", "no label")
_PARTLY = "some scans are not used: "
