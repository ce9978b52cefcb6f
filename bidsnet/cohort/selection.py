"""Who is analysed, with what label and scans, and why everyone else is not."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from bidsnet.config.settings import Settings
from bidsnet.errors import DataError
from bidsnet.evaluation.targets import Classes
from bidsnet.io.datasets.discovery import SIMULATOR, generated_by
from bidsnet.io.phenotypes.columns import Subject
from bidsnet.io.phenotypes.people_tables import Phenotypes
from bidsnet.io.readers.contract import Scan
from bidsnet.scans.store import ScanStatus, ScanStore
from bidsnet.util.keys import digest
from bidsnet.util.text import class_count, listing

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


@dataclass(frozen=True, eq=False)
class Part:
    """The scans of one task and atlas, of those who are included."""

    store: ScanStore
    task: str
    scans: list[Scan]
    statuses: Mapping[Path, ScanStatus] = field(default_factory=dict)

    @property
    def absent_regions(self) -> frozenset[str]:
        """Those that no usable scan has."""
        missing = [status.missing for status in self.statuses.values() if status.is_usable]
        return frozenset.intersection(*missing) if missing else frozenset()

    def key_of(self, row: Row) -> str:
        scans = [[(s.source, self.statuses[s.path].key) for s in runs] for runs in row.visits]
        return digest(scans, self.store.subset)


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    """`rows`, `scans` and `store` are those of the first part; most cohorts have no other."""

    settings: Settings
    parts: Sequence[Part]
    phenotypes: Phenotypes
    everyone: list[str]
    remarks: Mapping[str, str] = field(default_factory=dict)
    """Why a person is excluded, or which of an included person's scans are not used."""
    target: str = ""
    classes: Classes = field(default_factory=Classes)
    label_of: Mapping[Unit, float] = field(default_factory=dict)
    causes: Mapping[tuple[str, str], str] = field(default_factory=dict)
    """By participant and run, the cause of each exclusion. The run is empty if there is none."""

    def __repr__(self) -> str:
        people = {person for person, _ in self.units}
        sizes = [class_count(n, name) for name, n in self.class_sizes.items()]
        unit = " (counted in sessions)" if self.settings.sessions == "separate" else ""
        others = len(self.units) - len(self.labels)
        unlabelled = f"; {others} without a label" if others else ""
        analysed = listing(sizes) or f"{len(self.labels)} with a score"
        return f"{analysed}{unit}{unlabelled}; {len(self.everyone) - len(people)} excluded"

    @property
    def store(self) -> ScanStore:
        return self.parts[0].store

    @property
    def scans(self) -> list[Scan]:
        return self.parts[0].scans

    @property
    def rows(self) -> list[Row]:
        return self.rows_by_part[0]

    @property
    def statuses(self) -> list[ScanStatus]:
        return [status for part in self.parts for status in part.statuses.values()]

    @property
    def is_simulated(self) -> bool:
        return generated_by(self.store.derivatives.source_root) == SIMULATOR

    @cached_property
    def units(self) -> list[Unit]:
        """Those with a label, then the others."""
        found = {self.unit_of(scan): None for part in self.parts for scan in part.scans}
        return sorted(found, key=lambda unit: unit not in self.label_of)

    @cached_property
    def rows_by_part(self) -> list[list[Row]]:
        return [self._rows(part) for part in self.parts]

    @cached_property
    def subjects(self) -> list[Subject]:
        sessions: dict[Unit, dict[str | None, None]] = defaultdict(dict)
        for scan in (scan for part in self.parts for scan in part.scans):
            sessions[self.unit_of(scan)][scan.session] = None
        return [Subject(unit[0], list(sessions[unit])) for unit in self.units]

    @cached_property
    def labels(self) -> np.ndarray:
        """For each row that has one: the number of its class, or its score."""
        labels = [self.label_of[unit] for unit in self.units if unit in self.label_of]
        return np.array(labels, int if self.classes.names else float)

    @property
    def class_sizes(self) -> dict[str, int]:
        return {name: int(np.sum(self.labels == i)) for i, name in enumerate(self.classes.names)}

    @property
    def table(self) -> pd.DataFrame:
        """`cohort.tsv`: everyone in the tables or on disk."""
        included = {person for person, _ in self.units}
        rows = [(person, person in included, self.remarks.get(person)) for person in self.everyone]
        return pd.DataFrame(rows, columns=["participant_id", "included", "reason"])

    def count_exclusions(self) -> tuple[Counter[str], Counter[str]]:
        """By cause: the people who are excluded, and the runs that the others have lost."""
        included = {person for person, _ in self.units}
        last = {person: cause for (person, _), cause in self.causes.items()}
        people = Counter(cause for person, cause in last.items() if person not in included)
        return people, Counter(c for (person, _), c in self.causes.items() if person in included)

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
        return scan.participant, scan.session if self.settings.sessions == "separate" else None

    def by_person(self) -> Self:
        """A row for each person with a label, unless labels differ between sessions."""
        labelled = {(person, None): label for (person, _), label in self.label_of.items()}
        cohort = self.without(dict.fromkeys(self.units[len(self.labels) :], _NO_LABEL))
        if any(labelled[person, None] != label for (person, _), label in self.label_of.items()):
            return cohort
        settings = self.settings.model_copy(update={"sessions": "average"})
        return replace(cohort, settings=settings, label_of=labelled)  # type: ignore[arg-type]

    def without(self, reasons: Mapping[Unit, Reason]) -> Self:
        faults = [
            {s.path: reasons[u] for s in part.scans if (u := self.unit_of(s)) in reasons}
            for part in self.parts
        ]
        return self.without_scans(faults) if reasons else self

    def without_scans(self, faults: Sequence[Mapping[Path, Reason]]) -> Self:
        """`faults` are by part. A unit that is left without a scan in any part goes from all."""
        said: dict[str, dict[str, None]] = defaultdict(dict)
        usable, causes = [], dict(self.causes)
        for part, own in zip(self.parts, faults, strict=True):
            usable.append([scan for scan in part.scans if scan.path not in own])
            for scan in (scan for scan in part.scans if scan.path in own):
                session = self.unit_of(scan)[1]
                causes[scan.participant, scan.source], text = own[scan.path]
                said[scan.participant][f"{session}: {text}" if session else text] = None
        whole = set.intersection(*({self.unit_of(scan) for scan in scans} for scans in usable))
        people = {person for person, _ in whole}
        remarks = dict(self.remarks)
        for person, texts in said.items():
            earlier = remarks.get(person, "").removeprefix(_PARTLY)
            remarks[person] = _PARTLY * (person in people) + " ".join([earlier, *texts]).strip()
        if not whole:
            example = min(((p, remarks[p]) for p in said), default=("everyone", "no scan"))
            raise DataError(f"Nobody is left to analyse. For example, {': '.join(example)}")
        parts = [
            replace(part, scans=[scan for scan in scans if self.unit_of(scan) in whole])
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
