"""Atlases from files: a label image with its table, a dlabel file, or a table of regions."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from bidsnet.errors import DataError
from bidsnet.io.formats.cifti import read_labels
from bidsnet.io.formats.entities import as_label, name_parts
from bidsnet.io.formats.images import load_volume
from bidsnet.io.formats.placeholders import MISSING
from bidsnet.io.formats.tables import Table, is_commented, read_rows, read_table
from bidsnet.networks import MAX_REGIONS
from bidsnet.signals.atlas import Atlas, yeo_networks
from bidsnet.util.storage import fingerprint
from bidsnet.util.text import listing

logger = logging.getLogger(__name__)
# The second of each is XCP-D's.
_NAME_COLUMNS = "name", "label"
_NETWORK_COLUMNS = "network", "network_label"
_SHARED_OVER = {"tpl", "space", "cohort", "res", "den"}


def region_table_path(root: Path, label: str) -> Path:
    """Return the path of an atlas's table of regions in the dataset `root`."""
    return root / f"atlas-{label}_dseg.tsv"


def read_atlas(path: Path) -> Atlas:
    """Read an atlas from a file of any kind. Its label and its space come from the file's name."""
    stem = path.name.removesuffix(".gz").rpartition(".")[0].removesuffix(".dlabel") or path.name
    entities = dict(part.split("-", 1) for part in stem.split("_") if "-" in part)
    name = "".join(entities.get(key, "") for key in ("atlas", "seg", "scale"))
    if name:
        name += entities.get("desc", "")
    label = as_label(name or stem.removesuffix("_dseg")) or "custom"
    if path.name.endswith(".dlabel.nii"):
        atlas = _read_dlabel(path, label)
    elif path.name.endswith((".nii", ".nii.gz")):
        table = _find_table_beside(path, stem)
        if table is None:
            logger.info("No %s.tsv lies beside the atlas, so its regions are named by value.", stem)
            regions = None
        else:
            regions = atlas_from_table(_read_region_table(table, ["index"]), label, has_image=True)
        atlas = with_image(path, label, regions, table)
    else:
        atlas = read_regions(path, label)
    if not 2 <= len(atlas.names) <= MAX_REGIONS:
        raise DataError(f"{path} has {len(atlas.names)} regions; an atlas has 2 to {MAX_REGIONS}.")
    return replace(atlas, space=entities.get("space") or entities.get("tpl"))


def read_regions(path: Path, label: str) -> Atlas:
    """Read an atlas that has no image, from a table of its regions' names or coordinates."""
    return atlas_from_table(_read_region_table(path, [*_NAME_COLUMNS, "x"]), label)


def with_image(path: Path, label: str, regions: Atlas | None, table: Path | None = None) -> Atlas:
    """Give `regions` the label image at `path`, and centres from it if they have none.

    Without `regions`, each value in the image is a region. `table` is the file that the regions
    came from, for an error to name.
    """
    data, affine = load_volume(path)
    voxels = np.nonzero(data)
    values, region_of = np.unique(data[voxels].round(), return_inverse=True)
    if np.abs(data[voxels] - values[region_of]).max(initial=0) > 1e-3 or len(values) > MAX_REGIONS:
        raise DataError(
            f"{path} is not a label image: it needs one whole number for each of at most "
            f"{MAX_REGIONS} regions. Resample atlases by nearest neighbour."
        )
    sums = np.column_stack([np.bincount(region_of, axis) for axis in voxels])
    centres = (sums / np.bincount(region_of)[:, None]) @ affine[:3, :3].T + affine[:3, 3]
    centre_of = dict(zip(map(int, values), map(tuple, centres.round(1).tolist()), strict=True))
    centre_of.pop(0, None)
    atlas = regions or Atlas(label, tuple(map(str, centre_of)), tuple(centre_of))
    if unnamed := sorted(centre_of.keys() - set(atlas.indices)):
        raise DataError(
            f"{table or label} has no row for the values {listing(unnamed, 5)} of {path.name}. "
            "Its column `index` has to hold the image's values."
        )
    if atlas.coordinates is None and len(atlas.indices) == len(centre_of):
        atlas = replace(atlas, coordinates=tuple(centre_of[index] for index in atlas.indices))
    return replace(atlas, image=path, image_fingerprint=fingerprint(path))


def _read_dlabel(path: Path, label: str) -> Atlas:
    identity = fingerprint(path)
    labels, name_of, _ = read_labels(path, identity)
    indices = tuple(np.unique(labels[labels != 0]).tolist())
    names = tuple(name_of.get(index, str(index)) for index in indices)
    _check_unique(path, "name", names)
    networks = yeo_networks(names)
    return Atlas(label, names, indices, networks=networks, image=path, image_fingerprint=identity)


def _read_region_table(path: Path, key: Sequence[str]) -> Table:
    """Read a table of regions.

    It has a header or, as in FSL, FreeSurfer and HALFpipe, only lines of a value and a name.
    """
    numbered = [(line, row) for line, row in read_rows(path) if not is_commented(row[0])]
    rows = [[cell.strip() for cell in row[:2]] for _, row in numbered]
    if rows and all(map(_is_value_and_name, rows)):
        return Table(path, ["index", "name"], rows, [line for line, _ in numbered])
    table = read_table(path, key)
    if "index" in key and all(table.position(column) is None for column in _NAME_COLUMNS):
        table.require("name")
    return table


def _is_value_and_name(row: list[str]) -> bool:
    return len(row) == 2 and row[0].isdecimal() and any(map(str.isalpha, row[1]))


def _find_table_beside(image: Path, stem: str) -> Path | None:
    """Find the table of the same name or, as BIDS allows, one that leaves out template or grid."""
    image_parts = name_parts(f"{stem}_")

    def fits(table: Path) -> bool:
        parts = name_parts(table.name)
        lacking = image_parts.keys() - parts.keys()
        is_alike = table.stem.rpartition("_")[2] == stem.rpartition("_")[2]
        agrees = bool(parts) and parts.items() <= image_parts.items()
        return is_alike and agrees and lacking <= _SHARED_OVER

    shared = sorted(filter(fits, image.parent.glob("*.tsv")), key=lambda path: -len(path.name))
    tsv, dseg, csv = (image.with_name(stem + end) for end in (".tsv", "_dseg.tsv", ".csv"))
    return next((path for path in (tsv, dseg, *shared, csv) if path.exists()), None)


def atlas_from_table(table: Table, label: str, has_image: bool = False) -> Atlas:
    """Make an atlas of a table's rows, in the order of their index.

    The index 0 is left out if it is an image's background, or is named so.
    """

    def numbers(*columns: str) -> np.ndarray | None:
        positions = [position for position in map(table.position, columns) if position is not None]
        return table.numbers(positions) if len(positions) == len(columns) else None

    def first_texts(columns: Sequence[str]) -> list[str]:
        return next((table.texts(name) for name in columns if table.position(name) is not None), [])

    index_column = numbers("index")
    indices = np.arange(1.0, len(table.rows) + 1) if index_column is None else index_column[:, 0]
    if not np.isfinite(indices).all() or np.any(indices % 1):
        raise DataError(f"{table.path} needs a whole number in each row of the column `index`.")
    # Beside coordinates, a label is as often the network's as the region's.
    name_columns = _NAME_COLUMNS if table.position("x") is None else ["name"]
    all_names = first_texts(name_columns) or [f"{index:.0f}" for index in indices]
    rows = [
        int(row)
        for row in np.argsort(indices, kind="stable")
        if indices[row] != 0 or not (has_image or all_names[row].casefold() == "background")
    ]
    names = tuple(all_names[row] for row in rows)
    _check_unique(table.path, "index", indices[rows].tolist())
    _check_unique(table.path, "name", names)
    points = numbers("x", "y", "z")
    coordinates = None
    if points is not None and np.isfinite(points[rows]).all():
        coordinates = tuple(map(tuple, points[rows].tolist()))
    groups = ["" if name.casefold() in MISSING else name for name in first_texts(_NETWORK_COLUMNS)]
    networks = tuple(groups[row] for row in rows) if any(groups) else yeo_networks(names)
    return Atlas(label, names, tuple(map(int, indices[rows])), coordinates, networks)


def _check_unique(path: Path, column: str, values: Sequence[object]) -> None:
    if repeated := [value for value, count in Counter(values).items() if count > 1]:
        raise DataError(f"{path} repeats the {column} {listing(repeated)}. Make each unique.")
