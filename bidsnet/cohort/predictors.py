"""The table columns that `--predictors` names. None of them may be the target in another guise."""

import logging
import re
from collections import Counter
from collections.abc import Iterator

from bidsnet.cohort.relatives import FAMILY_NAMES
from bidsnet.cohort.selection import Selection
from bidsnet.cohort.variables import Variables
from bidsnet.errors import DataError, UsageError
from bidsnet.io.formats.tables import fold_name
from bidsnet.io.phenotypes.participants import is_id_column
from bidsnet.io.phenotypes.people_tables import SESSION_COLUMNS
from bidsnet.util.text import listing

logger = logging.getLogger(__name__)
MOST_PREDICTORS = 5000
_MOST_CATEGORIES = 100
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

    by_values: dict[object, str] = {}
    for name, was_named in is_named.items():
        if _check(variables, name, was_named):
            # FreeSurfer repeats the head's size in every table, which must not count many times.
            by_values.setdefault(tuple(map(str, variables.values(name))), name)
    if is_named and not by_values:
        raise DataError(f"None of the columns of {_OPTION} can be used: {listing(is_named)}.")
    if by_values:
        logger.info("Predictors: %d (%s).", len(by_values), listing(by_values.values(), 6))
    return tuple(sorted(by_values.values(), key=fold_name))


def _match(pattern: str, cohort: Selection) -> Iterator[str]:
    """Yield the columns that fit a pattern, each with its table's name if several have it."""
    expression = re.escape(fold_name(pattern)).replace(r"\*", ".*").replace(r"\?", ".")
    files = cohort.phenotypes.files
    columns = dict.fromkeys((file.name, name) for file in files for name in file.table.header)
    tables_with = Counter(fold_name(name) for _, name in columns)
    found = [
        name if tables_with[fold_name(name)] == 1 else f"{table}.{name}"
        for table, name in columns
        if name and not is_id_column(name) and fold_name(name) not in SESSION_COLUMNS
        if any(re.fullmatch(expression, fold_name(text)) for text in (name, f"{table}.{name}"))
    ]
    if not found:
        tables = listing(dict.fromkeys(file.name for file in files))
        raise UsageError(
            f"{_OPTION} {pattern} matches no column. The tables are {tables}; give more with "
            "--phenotype, and write all columns of one as 'TABLE.*'."
        )
    yield from found


def _check(variables: Variables, name: str, was_named: bool) -> bool:
    """Say whether a column can be a predictor."""
    if variables.is_quality(name):
        raise UsageError(f"{name} is a measure of the scans, and {_OPTION} takes table columns.")
    values = variables.values(name)  # an unreadable value is refused, however it was asked for
    try:
        variables.predictor(name, _OPTION)
        variables.check_is_no_give_away(name, _OPTION)
        is_text = values.dtype.kind != "f"
        if fold_name(name) in FAMILY_NAMES or (is_text and values.nunique() > _MOST_CATEGORIES):
            raise UsageError(
                f"{name} names people or families, so it cannot be in {_OPTION}. Leave it out."
            )
    except (DataError, UsageError) as error:
        if was_named:
            raise
        logger.warning("%s", re.sub(r" Leave it out.*", " It is left out.", str(error)))
        return False
    return True
