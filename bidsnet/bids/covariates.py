"""Covariates from the participants table, as numbers or as categories."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from bidsnet.bids.participants import Participants
from bidsnet.errors import DataError, UsageError, listing

logger = logging.getLogger(__name__)

_USUAL_NAMES = {
    "age": ("age", "age_at_scan", "age_years"),
    "sex": ("sex", "gender"),
    "education": ("education", "education_years", "years_of_education"),
    "site": ("site", "site_id"),
    "motion": ("mean_fd", "func_mean_fd", "meanfd", "fd_mean"),
}
_CODED_CATEGORIES = {*_USUAL_NAMES["sex"], *_USUAL_NAMES["site"], "scanner"}
_MISSING_CODES = (-99999, -9999, -999, -99, 999, 9999, 99999)


def read_covariates(
    participants: Participants, people: Sequence[str], named: Sequence[str], target: str
) -> pd.DataFrame:
    """The `named` columns, or else those with the usual names; a row for each of `people`."""
    columns = [participants.name_of(name) for name in named] or _usual_columns(participants, target)
    if target in columns:
        raise UsageError(f"{target} is the target, so it cannot be a covariate. Leave it out.")
    table = pd.DataFrame({c: _column(participants, people, c) for c in columns}, index=people)
    return table.dropna(axis="columns", how="all")


def _usual_columns(participants: Participants, target: str) -> list[str]:
    found = {
        role: participants.name_of(name)
        for role, names in _USUAL_NAMES.items()
        for name in reversed(names)
        if participants.table.position(name) is not None
    }
    columns = [column for column in found.values() if column != target]
    lacking = [role for role in _USUAL_NAMES if role not in found]
    logger.info(
        "Covariates: %s. Not found by name: %s.",
        listing(columns) or "none",
        listing(lacking) or "none",
    )
    return columns


def _column(participants: Participants, people: Sequence[str], column: str) -> pd.Series:
    texts = pd.Series(participants.values(column), dtype=object).reindex(people)
    present = texts.dropna().astype(str)
    looks_numeric = present.str.fullmatch(r"[-+−]?[\d.,]+([eE][-+]?\d+)?")
    if column.casefold() in _CODED_CATEGORIES or not looks_numeric.mean() > 0.5:
        return texts
    line_of = dict(zip(participants.ids, participants.table.lines, strict=True))
    cells = [[text] for text in texts.fillna("")]
    lines = [line_of[person] for person in people]
    values = replace(participants.table, header=[column], rows=cells, lines=lines).numbers()[:, 0]
    is_code = np.isin(values, _MISSING_CODES)
    others = np.abs(values[~is_code & ~np.isnan(values)])
    for code in np.unique(values[is_code]):
        if abs(code) > 3 * others.max(initial=0) or (code < 0 and not (values[~is_code] < 0).any()):
            raise DataError(
                f"{participants.table.path} has {code:g} in the column {column}, which looks like "
                f"a code for a missing value. Declare it with --missing {code:g}, or write n/a."
            )
    return pd.Series(values, index=people)
