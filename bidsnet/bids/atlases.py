"""Atlases from files: a label image with its table, or a table of coordinates."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from bidsnet.bids.discovery import Scan
from bidsnet.bids.entities import as_label
from bidsnet.bids.images import load_volume
from bidsnet.bids.series import read_region_names
from bidsnet.bids.tables import Table, read_table
from bidsnet.errors import BidsnetError, DataError, MissingInputError, listing, suggest
from bidsnet.networks import MAX_REGIONS
from bidsnet.signals.atlas import Atlas, power264
from bidsnet.storage import fingerprint

logger = logging.getLogger(__name__)
BUILT_IN = {"power264": power264}


def region_table_path(root: Path, label: str) -> Path:
    return root / f"atlas-{label}_dseg.tsv"


def load_atlas(option: str) -> tuple[Atlas, str]:
    """The atlas that `--atlas` names, and a value of the option that finds it from any folder."""
    if option.casefold() in BUILT_IN:
        return BUILT_IN[option.casefold()](), option.casefold()
    path = Path(option).absolute()
    if not path.is_file():
        raise MissingInputError(
            f"--atlas {option} is neither a file nor a built-in atlas. {suggest(option, BUILT_IN)}"
        )
    stem = path.name.removesuffix(".gz").rpartition(".")[0] or path.name
    entities = dict(part.split("-", 1) for part in stem.split("_") if "-" in part)
    named = "".join(entities.get(key, "") for key in ("atlas", "seg", "scale"))
    label = as_label(named or stem.removesuffix("_dseg")) or "custom"
    if path.name.endswith((".nii", ".nii.gz")):
        atlas = _from_image(path, stem, label)
    else:
        atlas = _from_table(read_table(path, ["x"]), label)
        if atlas.coordinates is None:
            raise DataError(f"{path} needs numbers in the columns x, y and z, for every region.")
    if not 2 <= len(atlas.names) <= MAX_REGIONS:
        raise DataError(f"{path} has {len(atlas.names)} regions; an atlas has 2 to {MAX_REGIONS}.")
    return replace(atlas, space=entities.get("space") or entities.get("tpl")), str(path)


def stored_atlas(label: str, scans: Sequence[Scan], roots: Sequence[Path]) -> Atlas:
    """The regions of stored series: from the first region table in `roots`, else from headers."""
    for root in roots:
        if (path := region_table_path(root, label)).exists():
            return _from_table(read_table(path, ["name"]), label)
    # The commonest header of a few, so that one odd file does not condemn all the others.
    headers: Counter[tuple[str, ...]] = Counter()
    faults = []
    for scan in scans[:5]:
        try:
            headers[tuple(read_region_names(scan.path))] += 1
        except BidsnetError as error:
            faults.append(error)
    if not headers:
        raise faults[0]
    names = headers.most_common(1)[0][0]
    return Atlas(label, names, tuple(range(1, len(names) + 1)))


def _from_image(path: Path, stem: str, label: str) -> Atlas:
    from nibabel.affines import apply_affine
    from scipy.ndimage import center_of_mass

    data, affine = load_volume(path)
    values = np.unique(data[data != 0])
    if np.abs(values - values.round()).max(initial=0) > 1e-3 or len(values) > MAX_REGIONS:
        raise DataError(
            f"{path} is not a label image: it needs one whole number for each of at most "
            f"{MAX_REGIONS} regions. Resample atlases by nearest neighbour."
        )
    present = sorted({int(value) for value in values.round()} - {0})
    atlas = Atlas(label, tuple(map(str, present)), tuple(present))
    if table := _table_beside(path, stem):
        labelled = read_table(table, ["index"])
        labelled.require("name")
        atlas = _from_table(labelled, label, by_index=True)
        if unnamed := sorted(set(present) - set(atlas.indices)):
            raise DataError(
                f"{table} has no row for the values {listing(unnamed, 5)} of {path.name}. Its "
                "column `index` has to hold the image's values."
            )
    else:
        logger.info("No %s.tsv lies beside the atlas, so its regions are named by value.", stem)
    if atlas.coordinates is None and list(atlas.indices) == present:
        labels = data.round().astype(np.int64)
        centres = apply_affine(affine, center_of_mass(labels != 0, labels, present))
        atlas = replace(atlas, coordinates=tuple(map(tuple, centres.round(1).tolist())))
    return replace(atlas, image=path, image_fingerprint=fingerprint(path))


def _table_beside(image: Path, stem: str) -> Path | None:
    """The table of the same name or, as BIDS allows, one that leaves out template and grid."""
    parts = [p for p in stem.split("_") if not p.startswith(("tpl-", "space-", "res-"))]
    names = [f"{stem}.tsv", f"{stem}_dseg.tsv", f"{'_'.join(parts)}.tsv", f"{stem}.csv"]
    return next((path for name in names if (path := image.with_name(name)).exists()), None)


def _from_table(table: Table, label: str, by_index: bool = False) -> Atlas:
    def numbers(*columns: str) -> np.ndarray | None:
        positions = [p for p in map(table.position, columns) if p is not None]
        return table.numbers(positions) if len(positions) == len(columns) else None

    def texts(column: str) -> list[str] | None:
        return None if table.position(column) is None else table.texts(column)

    given = numbers("index")
    indices = np.arange(1.0, len(table.rows) + 1) if given is None else given[:, 0]
    if not np.isfinite(indices).all() or np.any(indices % 1):
        raise DataError(f"{table.path} needs a whole number in each row of the column `index`.")
    names = texts("name") or [f"{index:.0f}" for index in indices]
    rows = [
        int(row)
        for row in np.argsort(indices, kind="stable")
        if indices[row] != 0 or not (by_index or names[row].casefold() == "background")
    ]
    for column, values in (("index", indices[rows].tolist()), ("name", [names[r] for r in rows])):
        if repeated := [value for value, count in Counter(values).items() if count > 1]:
            raise DataError(
                f"{table.path} repeats the {column} {listing(repeated)}. Make each unique."
            )
    points, networks = numbers("x", "y", "z"), texts("network")
    has_points = points is not None and np.isfinite(points[rows]).all()
    return Atlas(
        label,
        tuple(names[row] for row in rows),
        tuple(int(indices[row]) for row in rows),
        tuple(map(tuple, points[rows].tolist())) if points is not None and has_points else None,
        tuple(networks[row] for row in rows) if networks else None,
    )
