"""A cohort's columns, with a value for each row: from its tables, or from its scans' quality."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from bidsnet.cohort.selection import Part, Row, Selection
from bidsnet.errors import DataError, UsageError
from bidsnet.io.formats.tables import fold_name
from bidsnet.io.phenotypes.columns import Column, Subject
from bidsnet.io.phenotypes.participants import value_key
from bidsnet.io.phenotypes.people_tables import USUAL_NAMES
from bidsnet.io.readers.contract import Scan
from bidsnet.util.text import listing

QUALITY = ("mean_fd", "volumes_kept", "dof", "coverage", "missing_regions", "n_runs")
_OF_THE_SCANS = {"volumes": "volumes_kept", "runs": "n_runs", "missing regions": "missing_regions"}
_MOST_GAPS, _FEWEST_WITH_A_GAP = 20, 3
_ALL_BUT_EQUAL, _ALIKE = 0.999, 0.95
_SUMMED_OVER_RUNS = ("volumes_kept", "dof")
_CODED_CATEGORIES = {*USUAL_NAMES["sex"], *USUAL_NAMES["site"], *USUAL_NAMES["scanner"]}


@dataclass(frozen=True, eq=False)
class Variables:
    """Reads a cohort's columns by name, and says which may be covariates."""

    cohort: Selection
    is_lenient: bool = False

    @cached_property
    def lenient(self) -> "Variables":
        """The same, with unreadable values missing: one of them must not cost a covariate."""
        return self if self.is_lenient else replace(self, is_lenient=True)

    def is_quality(self, name: str) -> bool:
        """Whether a name is a measure of the scans. A table's column wins, but for `quality.`."""
        return fold_name(name).removeprefix(
            "quality."
        ) in QUALITY and not self.cohort.phenotypes.has(name)

    def name_of(self, name: str) -> str:
        """A column's name as its table spells it."""
        return fold_name(name) if self.is_quality(name) else self._column(name).name

    def is_numeric(self, name: str) -> bool:
        """Whether a column holds numbers."""
        return self.is_quality(name) or self._column(name).looks_numeric

    def numbers(self, name: str) -> pd.Series:
        """A column's numbers, with NaN where there is none."""
        if self.is_quality(name):
            return self._quality(_measure(name))
        return pd.Series(self._column(name).numbers(self.cohort.subjects, averaged=True))

    def texts(self, name: str) -> pd.Series:
        """A column's values as text, with None where there is none."""
        return pd.Series(self._column(name).texts(self.cohort.subjects), dtype=object)

    def keys(self, name: str) -> pd.Series:
        """A column's values, in a form that is equal for the spellings of one value."""
        texts = self._column(name).texts(self.cohort.subjects, are_named=True)
        return pd.Series(texts, dtype=object).map(value_key, na_action="ignore")

    def known_keys(self, name: str) -> set[str]:
        """All of a column's `keys`, also of people who are not in the cohort."""
        return {value_key(cell.text) for cell in self._column(name).cells}

    def key_of(self, text: str) -> str | None:
        """The key of one value, or None if it stands for a missing one."""
        return None if value_key(text) in self.cohort.phenotypes.missing else value_key(text)

    def values(self, name: str, subjects: Sequence[Subject] | None = None) -> pd.Series:
        """A column's floats, or its text for categories. Only a table knows other `subjects`."""
        if self.is_quality(name):
            return self.numbers(name)
        if subjects:
            return self._read_values(name, subjects)
        key = "values", name, self.is_lenient
        if key not in self.cohort.looked_up:
            self.cohort.looked_up[key] = self._read_values(name, self.cohort.subjects)
        return self.cohort.looked_up[key].copy()

    def _read_values(self, name: str, subjects: Sequence[Subject]) -> pd.Series:
        column = self._column(name)
        plain = fold_name(column.header.rpartition(".")[2])
        site = self.cohort.settings.site
        is_site = site and column.name == self.name_of(site)
        if column.looks_numeric and plain not in _CODED_CATEGORIES and not is_site:
            return pd.Series(column.numbers(subjects, averaged=True))
        return pd.Series(column.texts(subjects), dtype=object)

    def table(self, names: Sequence[str]) -> pd.DataFrame:
        """Some columns' `values`."""
        return pd.DataFrame({n: self.values(n) for n in names}, index=range(len(self.cohort.units)))

    def covariate_table(self, names: Sequence[str]) -> pd.DataFrame:
        """As `table`, but a measure of the scans has a column for each task.

        The count of missing regions brings the regions themselves with it.
        """
        columns: dict[str, pd.Series] = {}
        for name in names:
            columns |= self._by_task(name) or {name: self.lenient.values(name)}
        table = pd.DataFrame(columns, index=range(len(self.cohort.units)))
        has_count = any(_measure(name) == "missing_regions" for name in names)
        return table.join(self.region_gaps) if has_count else table

    def predictor(self, name: str, option: str) -> str:
        """Return the name of a column that a model may be given. Refuse the target in any guise."""
        name = self.name_of(name)
        if self._restates_target(name, _ALIKE if self._is_namesake(name) else _ALL_BUT_EQUAL):
            raise UsageError(
                f"{name} is the target, or restates it, so it cannot be in {option}. Leave it out."
            )
        if self._is_known(name) and self.values(name).isna().all():
            raise DataError(
                f"Nobody in the cohort has a value of {name}. Leave it out of {option}."
            )
        return name

    def usual(self) -> dict[str, str]:
        """By role, the columns with the usual names that vary and are not the target."""
        found = {}
        for role in USUAL_NAMES:
            try:
                name = self._usual_name(role)
                if name and self.values(name).nunique() > 1 and not self._is_target(name, role):
                    found[role] = self.name_of(name)
            except DataError:
                if not self.is_lenient:
                    raise
        return found

    def doubts_of_usual(self) -> Iterator[str]:
        """Sentences on the usual columns that could not be used as they stand."""
        used = self.lenient.usual()
        for role in USUAL_NAMES:
            try:
                name = self._usual_name(role)
                varies = name and self.values(name).nunique() > 1
            except DataError as error:
                outcome = "Such values count as missing" if role in used else "It is no covariate"
                yield f"{error} {outcome} until then."
                continue
            if name and varies and role not in used and not self._is_namesake(name):
                yield (
                    f"{name} is no covariate, since it matches the target in everyone. If it is "
                    "not the target under another name, these data cannot tell the two apart."
                )

    def _usual_name(self, role: str) -> str | None:
        if role == "site" and self.cohort.settings.site:
            return self.cohort.settings.site
        name = self.cohort.phenotypes.usual(USUAL_NAMES[role])
        return name or ("mean_fd" if role == "motion" else None)

    def of_the_scans(self) -> dict[str, str]:
        """By role, the scans' length, number and missing regions, where those vary in the cohort.

        One that settles everyone's class is the worst of confounds, and not the target again.
        """
        found = {}
        for role, name in _OF_THE_SCANS.items():
            if not self._is_known(name) or self.name_of(name) == self.cohort.target:
                continue
            if self.covariate_table([name]).nunique().max() > 1:
                found[role] = self.name_of(name)
        return found

    @staticmethod
    def default_covariates(by_role: dict[str, str]) -> list[str]:
        """The usual columns, without education: a disorder may well have shaped that."""
        return [name for role, name in by_role.items() if role != "education"]

    @cached_property
    def region_gaps(self) -> pd.DataFrame:
        """Rows × the regions that are most often missing in some people but not all.

        Regions that are missing in just the same people share a column.
        """
        gaps: dict[tuple[int, ...], str] = {}
        n_rows = len(self.cohort.units)
        if not self.cohort.is_prepared:
            return pd.DataFrame(index=range(n_rows))
        for number, part in enumerate(self.cohort.parts):
            rows_without = defaultdict(list)
            for position, row in enumerate(self.cohort.rows_by_part[number]):
                for region in _missing(part, [scan for runs in row.visits for scan in runs]):
                    rows_without[region].append(position)
            for region, rows in sorted(rows_without.items()):
                if _FEWEST_WITH_A_GAP <= len(rows) <= n_rows - _FEWEST_WITH_A_GAP:
                    gaps.setdefault(tuple(rows), f"missing: {region} ({number + 1})")
        commonest = sorted(gaps, key=lambda rows: abs(len(rows) - n_rows / 2))
        kept = commonest[: min(_MOST_GAPS, n_rows // 10)]
        columns = {gaps[rows]: np.isin(np.arange(n_rows), rows).astype(float) for rows in kept}
        return pd.DataFrame(columns, index=range(n_rows))

    def check_is_no_give_away(self, name: str, option: str) -> None:
        """Refuse a column, such as a subtype, whose value or absence settles nearly every class."""
        labels = self.cohort.labels
        if not (self.cohort.classes.names and self._is_known(name)):
            return
        values = self.values(name)[: len(labels)]
        if values.dtype.kind == "f":  # runs of one class along the scale count as its levels
            order = values.dropna().sort_values().index
            runs = pd.Series(np.cumsum(np.diff(labels[order], prepend=-1) != 0), order)
            if runs.max() > len(self.cohort.classes.names):
                return
            is_parted = (runs.groupby(values).nunique() == 1).all()
            values = (runs if is_parted else 0 * runs).reindex(values.index)
        counts = pd.crosstab(values.astype(object).fillna("n/a").astype(str), labels)
        if len(counts) <= len(labels) / 3 and counts.max(axis=1).sum() == len(labels):
            raise UsageError(
                f"{name} gives away everyone's class, so it cannot be in {option}. Leave it out."
            )

    def _is_target(self, name: str, role: str) -> bool:
        """Whether a column is the target again. A site that holds one class is only a confound."""
        if self._is_namesake(name):
            return True
        return role not in ("site", "scanner") and self._restates_target(name, _ALL_BUT_EQUAL)

    def _is_namesake(self, name: str) -> bool:
        """Whether it is the target's measure in another table or session, or by another name."""
        if not self.cohort.target:
            return False
        headers = {
            _measure(text) if self.is_quality(text) else fold_name(self._column(text).header)
            for text in (name, self.cohort.target)
        }
        return len(headers) == 1 or any(headers <= set(names) for names in USUAL_NAMES.values())

    def _restates_target(self, name: str, least: float) -> bool:
        """Whether its correlation with the target, or its agreement, is over `least`."""
        cohort = self.cohort
        if name == cohort.target or not (self._is_known(name) and len(cohort.labels)):
            return name == cohort.target
        if self.is_quality(name) and not self._is_namesake(name):
            return False
        values = self.values(name)[: len(cohort.labels)].dropna()
        labels = cohort.labels[values.index]
        if cohort.classes.cuts or not cohort.classes.names:
            scores = self.numbers(cohort.target)[values.index]
            varies = values.dtype.kind == "f" and values.nunique() > 2 and scores.nunique() > 2
            return varies and abs(values.corr(scores)) > least
        if not values.nunique() == len(set(labels)) > 1:
            return False
        return pd.crosstab(values.to_numpy(), labels).max(axis=1).sum() > least * len(labels)

    def _is_known(self, name: str) -> bool:
        """Whether a column has its values yet. Quality has once the scans are prepared."""
        return not self.is_quality(name) or self.cohort.is_prepared

    def _by_task(self, name: str) -> dict[str, pd.Series]:
        """A measure's column for each of several tasks, which could cancel out in an average."""
        tasks = dict.fromkeys(part.task for part in self.cohort.parts)
        if len(tasks) < 2 or not self.is_quality(name):
            return {}
        measure = _measure(name)
        columns = {f"{name} ({task})": self._quality(measure, task) for task in tasks}
        return {label: values for label, values in columns.items() if values.notna().any()}

    def _quality(self, measure: str, task: str | None = None) -> pd.Series:
        key = "quality", measure, task
        if key not in self.cohort.looked_up:
            by_part = [
                [_measure_row(part, row, measure) for row in rows]
                for part, rows in zip(self.cohort.parts, self.cohort.rows_by_part, strict=True)
                if task in (None, part.task)
            ]
            self.cohort.looked_up[key] = np.mean(by_part, axis=0)
        return pd.Series(self.cohort.looked_up[key], dtype=float, copy=True)

    def _column(self, name: str) -> Column:
        key = "column", name, self.is_lenient
        if key not in self.cohort.looked_up:
            column = self.cohort.phenotypes.column(name)
            self.cohort.looked_up[key] = replace(column, is_lenient=self.is_lenient)
        return self.cohort.looked_up[key]


def describe_usual(found: dict[str, str]) -> str:
    """Say which covariates were found by their names, and which were not."""
    lacking = [role for role in USUAL_NAMES if role not in found]
    return (
        f"Covariates: {listing(dict.fromkeys(found.values())) or 'none'}. Not found by name, or "
        "of no use here: "
        f"{listing(lacking) or 'none'}."
    )


def _measure(name: str) -> str:
    return fold_name(name).removeprefix("quality.")


def _measure_row(part: Part, row: Row, measure: str) -> float:
    by_session = [_measure_runs(part, runs, measure) for runs in row.visits]
    if len(by_session) == 1:
        return by_session[0]
    return float(np.sum(by_session) if measure == "n_runs" else np.mean(by_session))


def _measure_runs(part: Part, runs: Sequence[Scan], measure: str) -> float:
    """One measure of a session's runs, which are joined."""
    if not part.statuses:
        return np.nan
    if measure == "missing_regions":
        return len(_missing(part, runs))
    if measure == "n_runs":
        return len(runs)
    values = [part.statuses[scan.path].quality.get(measure, np.nan) for scan in runs]
    if len(values) == 1:
        return float(values[0])
    return float(np.sum(values) if measure in _SUMMED_OVER_RUNS else np.mean(values))


def _missing(part: Part, scans: Sequence[Scan]) -> frozenset[str]:
    return frozenset().union(*(part.statuses[scan.path].missing for scan in scans))
