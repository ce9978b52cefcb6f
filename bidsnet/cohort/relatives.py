"""Who is not independent of whom: families, and people whose scans are copies of one another."""

import logging
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import DisjointSet

from bidsnet.cohort.selection import Selection
from bidsnet.cohort.variables import Variables
from bidsnet.errors import UsageError
from bidsnet.statistics.copies import Sketch, find_copies
from bidsnet.util.text import listing

logger = logging.getLogger(__name__)
FAMILY_NAMES = ("family_id", "rel_family_id", "family", "fid", "familyid", "fam_id", "famid")
_LARGE_FAMILY, _LARGE_SHARE = 8, 0.2
Copies = Sequence[Sequence[str]]
"""Sets of participants who share a recording."""


def find_copied_scans(cohort: Selection, sketches: Sequence[Sequence[Sequence[Sketch]]]) -> Copies:
    """Compare every run with other people's. `sketches` are by part, by row and by run."""
    people = [person for person, _ in cohort.units]
    linked = DisjointSet(people)
    for by_row in sketches:
        owners = [person for person, runs in zip(people, by_row, strict=True) for _ in runs]
        for first, second in find_copies([run for runs in by_row for run in runs], owners):
            linked.merge(owners[first], owners[second])
    copies = sorted(sorted(subset) for subset in linked.subsets() if len(subset) > 1)
    if copies:
        logger.warning("One recording under several ids: %s.", listing(map(" = ".join, copies)))
    return copies


@dataclass(frozen=True, eq=False)
class Relatives:
    """A cohort's families and copies. Each array has a name for each of its rows."""

    cohort: Selection
    copies: Copies = ()

    @cached_property
    def family_column(self) -> str | None:
        """The column that `--keep-together` names or, by default, one named like a family."""
        asked, variables = self.cohort.settings.keep_together, Variables(self.cohort)
        if asked != "auto":
            return None if asked.casefold() == "none" else variables.name_of(asked)
        name = self.cohort.phenotypes.usual(FAMILY_NAMES)
        if name is None or name == self.cohort.target:
            return None
        family_of = self._family_of(name)
        sizes, n_people = Counter(family_of.values()), len(set(self._participants))
        value, size = sizes.most_common(1)[0] if sizes else ("", 0)
        if size in (0, 1, n_people):
            return None
        if size > max(_LARGE_FAMILY, _LARGE_SHARE * n_people):
            raise UsageError(
                f"The column {name} is named like a family, but {size} of {n_people} people have "
                f"the value {value!r}. If it names no families, give --keep-together none. If "
                f"that value means no family, declare it with --missing {value}. If they are "
                f"one family, give --keep-together {name}."
            )
        return name

    @cached_property
    def parted_column(self) -> str | None:
        """A column that is named like a family and has repeats, though nobody is kept together."""
        name = None if self.family_column else self.cohort.phenotypes.usual(FAMILY_NAMES)
        if name is None or name == self.cohort.target:
            return None
        family_of = self._family_of(name)
        return name if 1 < len(set(family_of.values())) < len(family_of) else None

    @cached_property
    def families(self) -> list[list[str]]:
        """The members of each family of two people or more."""
        members = defaultdict(list)
        for person, family in self._families.items():
            members[family].append(person)
        return [people for people in members.values() if len(people) > 1]

    @cached_property
    def people(self) -> np.ndarray:
        """The participant or, for a copy, the first of those who share the recording."""
        first = {person: people[0] for people in self.copies for person in people}
        return np.array([first.get(person, person) for person in self._participants])

    @cached_property
    def groups(self) -> np.ndarray:
        """What no split may part. Someone without a family is a family of one."""
        name_of = {person: person for person in self._participants}
        name_of |= {p: f"{self.family_column} {family}" for p, family in self._families.items()}
        merged = _first_of_linked([name_of[person] for person in people] for people in self.copies)
        return np.array([merged.get(name_of[p], name_of[p]) for p in self._participants])

    def cohort_table(self) -> pd.DataFrame:
        """`cohort.tsv`: who is included and why not, and who shares a recording with whom."""
        table = self.cohort.table
        others = {
            person: ", ".join(other for other in sharing if other != person)
            for sharing in self.copies
            for person in sharing
        }
        return table.assign(same_scan_as=table["participant_id"].map(others)) if others else table

    def with_copies_alike(self, values: Sequence[str]) -> list[str]:
        """A column that fixes the folds, with each copy given the value of the first."""
        copied = {person for people in self.copies for person in people}
        first: dict[str, str] = {}
        rows = zip(self._participants, self.people.tolist(), values, strict=False)
        return [first.setdefault(who, value) if p in copied else value for p, who, value in rows]

    @cached_property
    def _participants(self) -> list[str]:
        return [person for person, _ in self.cohort.units]

    @cached_property
    def _families(self) -> dict[str, str]:
        return self._family_of(self.family_column) if self.family_column else {}

    def _family_of(self, column: str) -> dict[str, str]:
        pairs = zip(self._participants, Variables(self.cohort).texts(column), strict=True)
        return {person: family for person, family in pairs if family}


def _first_of_linked(links: Iterable[Sequence[str]]) -> dict[Hashable, str]:
    """For each name, the first of all that are linked to it, directly or through others."""
    linked = DisjointSet()
    for names in links:
        for name in names:
            linked.add(name)
            linked.merge(names[0], name)
    return {name: min(subset) for subset in linked.subsets() for name in subset}
