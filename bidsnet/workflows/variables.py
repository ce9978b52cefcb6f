"""A cohort's columns, with a value for each row: from its tables, or from its scans' quality."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bidsnet.bids.columns import Column, Subject
from bidsnet.bids.participants import value_key
from bidsnet.bids.tables import folded
from bidsnet.errors import DataError, UsageError, listing
from bidsnet.workflows.cohort import Cohort

logger = logging.getLogger(__name__)
QUALITY = ("mean_fd", "volumes_kept", "dof", "coverage")
_SUMMED_OVER_RUNS = ("volumes_kept", "dof")
USUAL_NAMES = {
    "age": ("age", "age_at_scan", "age_years"),
    "sex": ("sex", "gender"),
    "site": ("site", "site_id"),
    "motion": ("mean_fd", "func_mean_fd", "meanfd", "fd_mean"),
    "education": ("education", "education_years", "years_of_education"),
}
_CODED_CATEGORIES = {*USUAL_NAMES["sex"], *USUAL_NAMES["site"], "scanner", "scannerserialnumber"}


@dataclass(frozen=True, eq=False)
class Variables:
    cohort: Cohort

    def is_quality(self, name: str) -> bool:
        """A table's column of the same name comes first; `quality.` gets past it."""
        return folded(name).removeprefix("quality.") in QUALITY and not self.cohort.phenotypes.has(
            name
        )

    def name_of(self, name: str) -> str:
        return folded(name) if self.is_quality(name) else self._column(name).name

    def is_numeric(self, name: str) -> bool:
        return self.is_quality(name) or self._column(name).looks_numeric

    def numbers(self, name: str) -> pd.Series:
        if self.is_quality(name):
            return self._quality(folded(name).removeprefix("quality."))
        return pd.Series(self._column(name).numbers(self.cohort.subjects, averaged=True))

    def texts(self, name: str) -> pd.Series:
        return pd.Series(self._column(name).texts(self.cohort.subjects), dtype=object)

    def keys(self, name: str) -> pd.Series:
        return self.texts(name).map(value_key, na_action="ignore")

    def known_keys(self, name: str) -> set[str]:
        return {value_key(cell.text) for cell in self._column(name).cells}

    def key_of(self, text: str) -> str | None:
        return None if value_key(text) in self.cohort.phenotypes.missing else value_key(text)

    def values(self, name: str, subjects: Sequence[Subject] | None = None) -> pd.Series:
        """Floats, or text for categories. Only a table has values of other `subjects`."""
        if self.is_quality(name):
            return self.numbers(name)
        column, subjects = self._column(name), subjects or self.cohort.subjects
        plain = folded(column.name.partition("@")[0].rpartition(".")[2])
        is_site = self.cohort.settings.site and column.name == self.name_of(
            self.cohort.settings.site
        )
        if column.looks_numeric and plain not in _CODED_CATEGORIES and not is_site:
            return pd.Series(column.numbers(subjects, averaged=True))
        return pd.Series(column.texts(subjects), dtype=object)

    def table(self, names: Sequence[str]) -> pd.DataFrame:
        return pd.DataFrame({n: self.values(n) for n in names}, index=range(len(self.cohort.units)))

    def predictor(self, name: str, option: str) -> str:
        """A column that a model may be given: never the target, under whatever name."""
        name = self.name_of(name)
        if self._restates_target(name):
            raise UsageError(
                f"{name} is the target, or restates it, so it cannot be in {option}. Leave it out."
            )
        if self._is_known(name) and self.values(name).isna().all():
            raise DataError(
                f"Nobody in the cohort has a value of {name}. Leave it out of {option}."
            )
        return name

    def usual(self, is_strict: bool, is_quiet: bool = False) -> dict[str, str]:
        """By role, the columns with the usual names that vary in the cohort and are not its target.

        Unless `is_strict`, one that cannot be read is named and left out.
        """
        found = {}
        for role, names in USUAL_NAMES.items():
            try:
                name = self.cohort.phenotypes.usual(names) or ("mean_fd" * (role == "motion"))
                name = self.cohort.settings.site or name if role == "site" else name
                if name and self.values(name).nunique() > 1 and not self._is_target(name, role):
                    found[role] = self.name_of(name)
            except DataError as error:
                if is_strict:
                    raise
                if not is_quiet:
                    logger.warning("Not used as a covariate: %s", error)
        return found

    def check_is_no_give_away(self, name: str, option: str) -> None:
        """Refuse a column, such as a subtype, whose value or absence settles nearly every class."""
        labels = self.cohort.labels
        if not (self.cohort.classes.names and self._is_known(name)):
            return
        values = self.values(name)[: len(labels)]
        if values.dtype.kind == "f":  # runs of one class along the scale count as its levels
            order = values.dropna().sort_values().index
            runs = pd.Series(np.cumsum(np.diff(labels[order], prepend=-1) != 0), order)
            is_parted = (
                runs.max() <= len(self.cohort.classes.names)
                and (runs.groupby(values).nunique() == 1).all()
            )
            values = (runs if is_parted else 0 * runs).reindex(values.index)
        counts = pd.crosstab(values.astype(object).fillna("n/a").astype(str), labels)
        if len(counts) <= len(labels) / 3 and counts.max(axis=1).sum() == len(labels):
            raise UsageError(
                f"{name} gives away everyone's class, so it cannot be in {option}. Leave it out."
            )

    def _is_target(self, name: str, role: str) -> bool:
        """A site that holds one class alone is a confound to report, not the target again."""
        return (
            self.name_of(name) == self.cohort.target
            if role == "site"
            else self._restates_target(name)
        )

    def _restates_target(self, name: str) -> bool:
        cohort = self.cohort
        if name == cohort.target or not (self._is_known(name) and len(cohort.labels)):
            return name == cohort.target
        values = self.values(name)[: len(cohort.labels)].dropna()
        labels = cohort.labels[values.index]
        if cohort.classes.cuts or not cohort.classes.names:
            scores = self.numbers(cohort.target)[values.index]
            varies = values.dtype.kind == "f" and values.nunique() > 2 and scores.nunique() > 2
            return varies and abs(values.corr(scores)) > 0.999
        return (
            values.nunique() == len(set(labels)) == len(set(zip(values, labels, strict=True))) > 1
        )

    def _is_known(self, name: str) -> bool:
        """Quality is known only once the scans are prepared."""
        return not self.is_quality(name) or bool(self.cohort.statuses)

    def _quality(self, measure: str) -> pd.Series:
        join = np.sum if measure in _SUMMED_OVER_RUNS else np.mean
        by_part = [
            [
                np.mean(
                    [
                        join([_measured(part.statuses.get(s.path), measure) for s in runs])
                        for runs in row.visits
                    ]
                )
                for row in rows
            ]
            for part, rows in zip(self.cohort.parts, self.cohort.rows_by_part, strict=True)
        ]
        return pd.Series(np.mean(by_part, axis=0))

    def _column(self, name: str) -> Column:
        if name not in self._columns:
            self._columns[name] = self.cohort.phenotypes.column(name)
        return self._columns[name]

    @cached_property
    def _columns(self) -> dict[str, Column]:
        return {}


def describe_usual(found: dict[str, str]) -> str:
    lacking = [role for role in USUAL_NAMES if role not in found]
    return (
        f"Covariates: {listing(dict.fromkeys(found.values())) or 'none'}. Not found by name, or "
        "of no use here: "
        f"{listing(lacking) or 'none'}."
    )


def _measured(status: object, measure: str) -> float:
    return getattr(status, "quality", {}).get(measure, np.nan)
