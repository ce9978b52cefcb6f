"""Region series and matrices in tables that name their regions."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from bidsnet.errors import DataError
from bidsnet.io.formats.counters import counters, is_named_like_a_counter
from bidsnet.io.formats.tables import Table, fold_name, read_table
from bidsnet.io.formats.tsv import plain_series
from bidsnet.util.text import listing

_ODDS_AGAINST_CHANCE = 1e4


def read_region_names(path: Path) -> list[str]:
    table = read_table(path)
    return [without_hash(table.header[i]) for i in _region_columns(table)]


def read_series(path: Path, regions: Sequence[str]) -> np.ndarray:
    return without_gaps(read_volumes(path, regions))


def without_gaps(series: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(series[is_observed(series)])


def is_observed(series: np.ndarray) -> np.ndarray:
    """Which rows are real, distinct volumes.

    Tools write a censored volume as n/a or as zeros, and pad a run by repeating volumes.
    """
    filled = np.nan_to_num(series, posinf=0, neginf=0)
    is_real = filled.any(axis=1) | np.isinf(series).any(axis=1)
    if not is_real.any():  # that is a scan without signal, and not without volumes
        return ~np.isnan(series).all(axis=1)
    projections = np.sum(filled * np.sin(np.arange(1, series.shape[1] + 1)), axis=1)
    firsts = np.unique(projections, return_index=True)[1]
    if len(firsts) < len(series):
        # Few regions with coarse values can repeat by chance.
        variety = sum(np.log(len(np.unique(column))) for column in filled.T)
        if variety > np.log(_ODDS_AGAINST_CHANCE * len(series) ** 2):
            is_real &= np.isin(np.arange(len(series)), firsts)
    return is_real


def read_volumes(path: Path, regions: Sequence[str]) -> np.ndarray:
    """Every row × `regions`, matched by name."""
    with suppress(OSError):  # the general reader says what is wrong
        if (values := plain_series(path.read_bytes(), regions)) is not None:
            return values
    table = read_table(path)
    positions = _region_columns(table)
    order = match_regions(path, [table.header[i] for i in positions], regions)
    values = table.numbers(None if len(positions) == len(table.header) else positions)
    return values[:, order]


def read_matrix(path: Path, regions: Sequence[str]) -> np.ndarray:
    """`regions` × `regions`, matched by name."""
    table = read_table(path)
    positions = _region_columns(table)
    columns = rows = match_regions(path, [table.header[i] for i in positions], regions)
    if len(table.rows) != len(positions):
        raise DataError(
            f"{path} has {len(table.rows)} rows for {len(positions)} regions, and a matrix is "
            "square. The file may be cut short."
        )
    for labels in set(range(len(table.header))) - set(positions):
        rows = match_regions(path, [row[labels].strip() for row in table.rows], regions)
    return table.numbers(positions)[np.ix_(rows, columns)]


def without_hash(name: str) -> str:
    """XCP-D's multiverse layout marks each column with the hash of its settings."""
    return re.sub(r"_hash-[a-zA-Z0-9+]+$", "", name)


def _region_columns(table: Table) -> list[int]:
    """All but row names (XCP-D's `Node`, or pandas's unnamed column) and counts of volumes."""
    labels = 0 if table.header[0] in ("", "Unnamed: 0") else table.position("Node")
    positions = [i for i in range(len(table.header)) if i != labels]
    named = [i for i in positions if is_named_like_a_counter(fold_name(table.header[i]))]
    suspects = sorted({*positions[:1], *positions[-1:], *named})
    with suppress(DataError):  # it is raised again, for the whole table
        counting = set(np.array(suspects, int)[counters(table.numbers(suspects))])
        positions = [i for i in positions if i not in counting]
    names = [table.header[i] for i in positions]
    if 2 * sum(map(_is_fraction, names)) > len(names) or not names:
        raise DataError(
            f"{table.path} starts with numbers, not region names. Add a header that names each "
            "column."
        )
    return positions


def _is_fraction(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return not text.isdecimal()


def match_regions(path: Path, found: Sequence[str], regions: Sequence[str]) -> list[int]:
    """Where each of `regions` is among the names `found`."""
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
        said = "; ".join(
            f"it {verb} {listing(names, 4)}" for verb, names in faults.items() if names
        )
        raise DataError(
            f"{path} does not have the atlas's {len(regions)} regions: {said}. Every file needs "
            "the same names, with n/a for a region that is missing."
        )
    return [position[name] for name in regions]
