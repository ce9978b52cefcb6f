"""Region series and matrices in tables that name their regions."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from bidsnet.bids.formatting import plain_series
from bidsnet.bids.tables import Table, folded, read_table
from bidsnet.errors import DataError, listing


def read_region_names(path: Path) -> list[str]:
    table = read_table(path)
    return [without_hash(table.header[i]) for i in _region_columns(table)]


def read_series(path: Path, regions: Sequence[str]) -> np.ndarray:
    return without_gaps(read_volumes(path, regions))


def without_gaps(series: np.ndarray) -> np.ndarray:
    """A volume that is n/a throughout was censored."""
    return np.ascontiguousarray(series[~np.isnan(series).all(axis=1)])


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
    """All but a column of row names: XCP-D's `Node`, or the unnamed first one of pandas."""
    labels = 0 if table.header[0] == "" else table.position("Node")
    positions = [i for i in range(len(table.header)) if i != labels]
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
        spelling = {folded(without_hash(name)): name for name in regions}
        found = [spelling.get(folded(without_hash(name)), name) for name in found]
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
