"""Region series and matrices in tables that name their regions."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from bidsnet.errors import DataError
from bidsnet.io.formats.tables import Table, fold_name, read_table
from bidsnet.io.formats.tsv import plain_series
from bidsnet.numerics.counters import counters, is_named_like_a_counter
from bidsnet.util.text import listing

_ODDS_AGAINST_CHANCE = 1e4


def read_region_names(path: Path) -> list[str]:
    """Read the names of the regions from the header of a table of series, or of a matrix."""
    table = read_table(path)
    return [without_hash(table.header[i]) for i in _region_columns(table)]


def read_series(path: Path, regions: Sequence[str]) -> np.ndarray:
    """Read volumes × `regions`, less the volumes that were censored or are only padding."""
    return without_gaps(read_volumes(path, regions))


def without_gaps(series: np.ndarray) -> np.ndarray:
    """Keep the rows of volumes × regions that are real, distinct volumes."""
    return np.ascontiguousarray(series[is_observed(series)])


def is_observed(series: np.ndarray) -> np.ndarray:
    """Find the rows that are real, distinct volumes.

    Tools write a censored volume as n/a or as zeros, and pad a run by repeating volumes.

    Parameters
    ----------
    series : ndarray of shape (n_volumes, n_regions)

    Returns
    -------
    is_observed : bool ndarray of shape (n_volumes,)
    """
    is_finite = np.isfinite(series)
    filled = series if is_finite.all() else np.where(is_finite, series, 0)
    is_real = filled.any(axis=1) | np.isinf(series).any(axis=1)
    if not is_real.any():  # that is a scan without signal, and not without volumes
        return ~np.isnan(series).all(axis=1)
    # One number for each row, which is equal for rows that repeat.
    projections = np.sum(filled * np.sin(np.arange(1, series.shape[1] + 1)), axis=1)
    firsts = np.unique(projections, return_index=True)[1]
    if len(firsts) < len(series):
        # Few regions with coarse values can repeat by chance.
        variety = sum(np.log(len(np.unique(column))) for column in filled.T)
        if variety > np.log(_ODDS_AGAINST_CHANCE * len(series) ** 2):
            is_real &= np.isin(np.arange(len(series)), firsts)
    return is_real


def read_volumes(path: Path, regions: Sequence[str]) -> np.ndarray:
    """Read volumes × `regions`, matched by name. Censored volumes stay in."""
    with suppress(OSError):  # the general reader says what is wrong
        if (values := plain_series(path.read_bytes(), regions)) is not None:
            return values
    table = read_table(path)
    positions = _region_columns(table)
    order = match_regions(path, [table.header[i] for i in positions], regions)
    values = table.numbers(None if len(positions) == len(table.header) else positions)
    return values[:, order]


def read_matrix(path: Path, regions: Sequence[str]) -> np.ndarray:
    """Read a matrix of `regions` × `regions`, matched by name."""
    table = read_table(path)
    positions = _region_columns(table)
    columns = rows = match_regions(path, [table.header[i] for i in positions], regions)
    if len(table.rows) != len(positions):
        raise DataError(
            f"{path} has {len(table.rows)} rows for {len(positions)} regions, and a matrix is "
            "square. The file may be cut short."
        )
    for label_column in set(range(len(table.header))) - set(positions):
        rows = match_regions(path, [row[label_column].strip() for row in table.rows], regions)
    return table.numbers(positions)[np.ix_(rows, columns)]


def without_hash(name: str) -> str:
    """Strip the hash of its settings, with which XCP-D's multiverse layout marks each column."""
    return re.sub(r"_hash-[a-zA-Z0-9+]+$", "", name)


def _region_columns(table: Table) -> list[int]:
    """Find the columns that hold regions.

    These are all but row names (XCP-D's `Node`, or pandas's unnamed column) and counts of volumes.
    """
    label_column = 0 if table.header[0] in ("", "Unnamed: 0") else table.position("Node")
    positions = [i for i in range(len(table.header)) if i != label_column]
    named = [i for i in positions if is_named_like_a_counter(fold_name(table.header[i]))]
    suspects = sorted({*positions[:1], *positions[-1:], *named})
    with suppress(DataError):  # it is raised again, for the whole table
        counting = set(np.array(suspects, int)[counters(table.numbers(suspects))])
        positions = [i for i in positions if i not in counting]
    names = [table.header[i] for i in positions]
    if 2 * sum(map(_is_fraction, names)) > len(names) or not names:
        raise DataError(
            f"{table.path} starts with numbers, not region names. "
            "Add a header that names each column."
        )
    return positions


def _is_fraction(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return not text.isdecimal()


def match_regions(path: Path, found: Sequence[str], regions: Sequence[str]) -> list[int]:
    """Return the position of each of `regions` among the names in a file. All have to match."""
    if set(found) != set(regions):
        spelling = {fold_name(without_hash(name)): name for name in regions}
        found = [spelling.get(fold_name(without_hash(name)), name) for name in found]
    position = {name: i for i, name in enumerate(found)}
    faults = {
        "repeats": [name for name, count in Counter(found).items() if count > 1],
        "lacks": [name for name in regions if name not in position],
        "has the unknown": sorted(position.keys() - set(regions)),
    }
    if any(faults.values()):
        clauses = [f"it {verb} {listing(names, 4)}" for verb, names in faults.items() if names]
        raise DataError(
            f"{path} does not have the atlas's {len(regions)} regions: {'; '.join(clauses)}. "
            "Every file needs the same names, with n/a for a region that is missing."
        )
    return [position[name] for name in regions]
