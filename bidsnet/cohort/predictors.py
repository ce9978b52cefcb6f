"""The table columns that `--predictors` names. None of them may be the target in another guise."""

import logging
import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from bidsnet.cohort.relatives import FAMILY_NAMES
from bidsnet.cohort.selection import Selection
from bidsnet.cohort.variables import Variables
from bidsnet.errors import DataError, UsageError
from bidsnet.io.formats.tables import fold_name
from bidsnet.io.phenotypes.participants import ID_COLUMNS, id_column
from bidsnet.io.phenotypes.people_tables import SESSION_COLUMNS
from bidsnet.util.text import listing

logger = logging.getLogger(__name__)
MOST_PREDICTORS = 5000
_MOST_CATEGORIES = 10, 100
"""A text column may have a value for every three people, within these bounds."""
_FEWEST_TO_JUDGE, _SAME_ORDER = 12, 0.995
_OPTION = "--predictors"


def find_predictors(cohort: Selection) -> tuple[str, ...]:
    """List the columns. An unfit one is refused if it is named, and left out if it only matches."""
    variables = Variables(cohort)
    is_named: dict[str, bool] = {}
    for text in cohort.settings.predictors:
        if re.search(r"[*?]", text) and not cohort.phenotypes.has(text):
            is_named = dict.fromkeys(_match(text, cohort), False) | is_named
        else:
            is_named[variables.name_of(text)] = True
    if len(is_named) > MOST_PREDICTORS:
        raise UsageError(f"{_OPTION} takes at most {MOST_PREDICTORS:,} columns. Name fewer.")

    settings = cohort.settings
    adjusted = {variables.name_of(name) for name in settings.confounds}
    if is_named and (settings.harmonize or settings.harmonizer):
        adjusted.add(variables.lenient.usual().get("site", ""))
    by_values: dict[object, str] = {}
    for name, was_named in is_named.items():
        if _check(variables, name, was_named, adjusted):
            # FreeSurfer repeats the head's size in every table, which must not count many times.
            by_values.setdefault(tuple(map(str, variables.values(name))), name)
    if is_named and not by_values:
        raise DataError(f"None of the columns of {_OPTION} can be used: {listing(is_named)}.")
    if by_values:
        logger.info("Predictors: %d (%s).", len(by_values), listing(by_values.values(), 6))
    return tuple(sorted(by_values.values(), key=fold_name))


def _match(pattern: str, cohort: Selection) -> list[str]:
    """List the columns that fit a pattern, other than those of ids and sessions."""
    expression = re.escape(fold_name(pattern)).replace(r"\*", ".*").replace(r"\?", ".")
    found: dict[tuple[str, str], None] = {}
    for file in cohort.phenotypes.files:
        keys = {"", fold_name(id_column(file.table)), *ID_COLUMNS, *SESSION_COLUMNS}
        for name in (name for name in file.table.header if fold_name(name) not in keys):
            if any(re.fullmatch(expression, fold_name(x)) for x in (name, f"{file.name}.{name}")):
                found[file.name, name] = None
    if not found:
        tables = listing(dict.fromkeys(file.name for file in cohort.phenotypes.files))
        raise UsageError(
            f"{_OPTION} {pattern} matches no column. The tables are {tables}; give more with "
            "--phenotype, and write all columns of one as 'TABLE.*'."
        )
    variables = Variables(cohort)
    return [_shortest_name(variables, table, name) for table, name in found]


def _shortest_name(variables: Variables, table: str, name: str) -> str:
    """A saved model should not need a file of the same name, unless tables disagree."""
    try:
        return variables.name_of(name)
    except DataError:
        return f"{table}.{name}"


def _check(variables: Variables, name: str, was_named: bool, adjusted: Collection[str]) -> bool:
    """Say whether a column can be a predictor."""
    if variables.is_quality(name):
        raise UsageError(f"{name} is a measure of the scans, and {_OPTION} takes table columns.")
    values = variables.values(name)  # an unreadable value is refused, however it was asked for
    try:
        variables.predictor(name, _OPTION)
        variables.check_is_no_give_away(name, _OPTION)
        if fault := _fault(name, values, variables, adjusted):
            raise UsageError(f"{name} {fault}, so it cannot be in {_OPTION}. Leave it out.")
    except (DataError, UsageError) as error:
        if was_named:
            raise
        logger.warning("%s", re.sub(r" Leave it out.*", " It is left out.", str(error)))
        return False
    return True


def _fault(name: str, values: pd.Series, variables: Variables, adjusted: Collection[str]) -> str:
    """Say what makes a column unfit, if anything does."""
    cohort = variables.cohort
    if name in adjusted:
        return "is taken out of the features"
    most = np.clip(len(values) / 3, *_MOST_CATEGORIES)
    if fold_name(name) in FAMILY_NAMES or (values.dtype.kind != "f" and values.nunique() > most):
        return "names people, families or dates"
    is_score = cohort.is_continuous or cohort.classes.cuts
    target = variables.numbers(cohort.target) if is_score else pd.Series(cohort.labels)
    both = pd.DataFrame({"value": values, "target": target})[: len(cohort.labels)].dropna()
    return "restates the target" if _restates(both) else ""


def _restates(both: pd.DataFrame) -> bool:
    """Whether values are the target on another scale, or cut into bands or subtypes."""
    count = both["value"].nunique()
    if len(both) < _FEWEST_TO_JUDGE or min(count, both["target"].nunique()) < 2:
        return False
    if count > len(both) / 3:
        return bool(abs(both.rank().corr().iloc[0, 1]) > _SAME_ORDER)
    ranges = both.groupby("value")["target"].agg(["min", "max"]).drop_duplicates()
    ranges = ranges.sort_values("min").to_numpy()
    return len(ranges) > 1 and bool(np.all(ranges[1:, 0] > ranges[:-1, 1]))
