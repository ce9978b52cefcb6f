"""Parts of a cohort that options pick out: who is trained on, and the subgroups."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from bidsnet.cohort.selection import Selection
from bidsnet.cohort.variables import Variables
from bidsnet.cohort.where import Clause, parse_where
from bidsnet.errors import DataError, UsageError
from bidsnet.evaluation.splits import natural_order
from bidsnet.util.text import in_words

FEWEST_TRAINERS = 10
MOST_SUBGROUPS = 50
_MOST_VALUES_WITHOUT_BANDS = 6


def reads_quality(clause: Clause, variables: Variables) -> bool:
    """Say whether a clause needs the scans to have been read. Refuse an unknown column."""
    try:
        names = [variables.name_of(name) for name in clause.columns]
    except UsageError as error:
        raise UsageError(f"{clause}: {error} Text needs quotes.") from None
    return any(map(variables.is_quality, names))


def find_trainers(cohort: Selection) -> np.ndarray | None:
    """Say of each row with a label whether it meets `--train-where`. None without that option.

    Someone whose missing value leaves a clause open does not meet it.
    """
    if not cohort.settings.train_where:
        return None
    variables, meets = Variables(cohort), np.ones(len(cohort.labels), bool)
    for clause in _training_clauses(cohort):
        is_unknown_yet = reads_quality(clause, variables) and not cohort.is_prepared
        holds = clause.holds(variables).fillna(False).to_numpy(bool)[: len(meets)]
        meets &= holds | is_unknown_yet
    option = f"--train-where {' and '.join(cohort.settings.train_where)}"
    count = len({cohort.units[row][0] for row in np.flatnonzero(meets)})
    if count < FEWEST_TRAINERS:
        raise DataError(
            f"{option} leaves {count} of {len(cohort.people)} people to train on, and "
            f"{FEWEST_TRAINERS} are the least. Widen it."
        )
    trained = set(cohort.labels[meets].tolist())
    if lacking := [name for i, name in enumerate(cohort.classes.names) if i not in trained]:
        raise UsageError(
            f"{option} leaves no {in_words(lacking)} to train on, so {cohort.target} cannot be "
            "learnt. To train on controls alone, predict something else, as with --target age."
        )
    if len(trained) == 1:
        raise DataError(f"Everyone who meets {option} has the same {cohort.target}. Widen it.")
    return meets


def training_groups(cohort: Selection) -> pd.Series:
    """Name the group of each row with a label. The first category is of those who are trained on.

    If `--train-where` reads one column of categories, the groups are named by its values, and the
    series after it. Someone without a value is then in no group.
    """
    variables, meets = Variables(cohort), find_trainers(cohort)
    if meets is None:
        return pd.Series(["everyone"] * len(cohort.labels), dtype="category")
    columns = {variables.name_of(n) for clause in _training_clauses(cohort) for n in clause.columns}
    name, first = None, "those trained on"
    groups = pd.Series("the others", range(len(meets)), dtype=object)
    if len(columns) == 1 and not _needs_bands(variables, min(columns)):
        (name,) = columns
        groups = variables.texts(name)[: len(meets)]
        first = in_words(_in_order(groups[meets].fillna("n/a")))
    categories = dict.fromkeys([first, *_in_order(groups[~meets])])
    return pd.Series(pd.Categorical(groups.mask(meets, first), list(categories)), name=name)


def subgroup_table(cohort: Selection) -> pd.DataFrame:
    """Return a categorical column for each of `--subgroups`, for the rows with a label.

    Without that option, they are the cohort's sex and age.
    """
    variables, count = Variables(cohort), len(cohort.labels)
    table = pd.DataFrame(index=range(count))
    usual = (name for role, name in variables.lenient.usual().items() if role in ("sex", "age"))
    for text in cohort.settings.subgroups or usual:
        name, cuts = _parse_subgroups(text, variables)
        if name in table:
            raise UsageError(f"--subgroups has {name} twice. Give it once.")
        if variables.is_quality(name) and not cohort.is_prepared:
            continue
        if cuts or _needs_bands(variables, name):
            table[name] = _cut_into_bands(variables.numbers(name)[:count], cuts)
        else:
            values = variables.texts(name)[:count]
            table[name] = pd.Categorical(values, _in_order(values))
        _check_subgroups(text, table[name], cohort)
    return table


def _training_clauses(cohort: Selection) -> list[Clause]:
    return [c for text in cohort.settings.train_where for c in parse_where(text, "--train-where")]


def _parse_subgroups(text: str, variables: Variables) -> tuple[str, list[float]]:
    """Read COLUMN or COLUMN:CUT,CUT."""
    name, cuts = text, []
    if ":" in text and not variables.cohort.phenotypes.has(text):
        name, _, listed = text.rpartition(":")
        try:
            cuts = sorted({float(cut) for cut in listed.split(",")})
        except ValueError:
            cuts = [np.nan]
        if not np.isfinite(cuts).all():
            raise UsageError(f"--subgroups {text}: write the cuts as in age:12,18.")
    try:
        name = variables.name_of(name)
    except UsageError as error:
        raise UsageError(f"--subgroups {text}: {error}") from None
    if cuts and not variables.is_numeric(name):
        raise UsageError(f"--subgroups {text}: {name} holds text, so leave out the cuts.")
    return name, cuts


def _needs_bands(variables: Variables, name: str) -> bool:
    if variables.is_quality(name):
        return True
    values = variables.values(name)
    return bool(values.dtype.kind == "f" and values.nunique() > _MOST_VALUES_WITHOUT_BANDS)


def _cut_into_bands(values: pd.Series, cuts: Sequence[float]) -> pd.Series:
    """Cut numbers at the `cuts` or, without any, into thirds. A cut starts the band above it."""
    if not cuts:
        thirds = values.quantile([1 / 3, 2 / 3], interpolation="higher").dropna()
        decimals = 2 - int(np.floor(np.log10(values.std()))) if values.std() > 0 else 0
        cuts = sorted({round(cut, decimals) for cut in thirds}) or [0]
    texts = [f"{cut:.12g}" for cut in cuts]
    middle = [f"{low} to under {high}" for low, high in pairwise(texts)]
    names = [f"under {texts[0]}", *middle, f"{texts[-1]} and over"]
    bands = pd.cut(values, [-np.inf, *cuts, np.inf], right=False, labels=names)
    return bands.cat.remove_unused_categories()


def _check_subgroups(text: str, values: pd.Series, cohort: Selection) -> None:
    count = values.nunique()
    if not 2 <= count <= MOST_SUBGROUPS:
        raise DataError(
            f"--subgroups {text} has to give 2 to {MOST_SUBGROUPS} subgroups, but gives {count} in "
            "this cohort. Name another column, or other cuts."
        )
    classes_in_each = pd.Series(cohort.labels).groupby(values, observed=True).nunique()
    if cohort.classes.names and classes_in_each.max() == 1:
        raise UsageError(
            f"--subgroups {text} puts one class into each subgroup, which leaves nothing to tell "
            "apart. The sensitivity and specificity are the scores within the classes."
        )


def _in_order(texts: pd.Series) -> list[str]:
    return sorted(set(texts.dropna()), key=natural_order)
