"""Region series from fMRIPrep's image, mask and confounds."""

import warnings
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from bidsnet.bids.entities import without_entities
from bidsnet.bids.images import BoldImage, load_on_grid
from bidsnet.bids.reading import about, require_file
from bidsnet.bids.tables import read_table
from bidsnet.errors import DataError, MissingInputError, UnusableScanError
from bidsnet.signals import denoising
from bidsnet.signals.atlas import SPHERE_RADIUS_MM, Atlas
from bidsnet.signals.extraction import label_voxels, region_means, sphere_voxels


def companions(bold: Path, denoise: str) -> list[Path]:
    """The run's mask and, if the denoising needs them, its confounds."""
    masks = [f"{without_entities(bold.name, 'desc')}_desc-brain_mask.nii{z}" for z in (".gz", "")]
    masks += [without_entities(bold.name, "desc", "part", "echo") + "_desc-brain_mask.nii.gz"]
    found = [_first_present(bold, masks, "Restore it from fMRIPrep's output.")]
    if denoising.PRESETS[denoise] is not None:
        grid = "space", "cohort", "res", "desc"
        runs = [without_entities(bold.name, *grid, *more) for more in ((), ("part", "echo"))]
        tables = [f"{r}_desc-confounds_{s}.tsv" for r in runs for s in ("timeseries", "regressors")]
        found.append(_first_present(bold, tables, "Restore it, or use --denoise none."))
    return found


def extract_series(bold: Path, atlas: Atlas, denoise: str) -> tuple[np.ndarray, dict[str, Any]]:
    """Denoised volumes × regions, and what the sidecar should say of them."""
    mask, *table = companions(bold, denoise)
    image = BoldImage(bold)
    preset = denoising.PRESETS[denoise]
    # Before the slow part, so that a bad table fails at once.
    confounds = _load_confounds(bold, table[0], preset, image.n_volumes) if preset else None
    regions = _region_voxels(atlas, image.grid[0], image.grid[1].tobytes())
    in_mask = load_on_grid(mask, image.grid) != 0
    means, coverage = region_means(image.stored_volumes(), regions, in_mask)
    series = image.scaled(means)
    metadata: dict[str, Any] = {"Denoising": denoise, "Coverage": coverage.round(4)}
    if confounds:
        names, values, kept = confounds
        with about(bold):
            series = denoising.regress_confounds(series, values, kept)
        metadata["ConfoundRegressors"] = names
        metadata["NumberOfVolumesDiscarded"] = image.n_volumes - len(kept)
    return series, metadata


def _first_present(bold: Path, names: list[str], remedy: str) -> Path:
    for path in map(bold.with_name, names):
        if path.exists() or path.is_symlink():
            return require_file(path)
    raise MissingInputError(f"{bold} needs {names[0]} beside it. {remedy}")


@lru_cache(maxsize=4)
def _region_voxels(atlas: Atlas, shape: tuple[int, ...], affine_bytes: bytes) -> list[np.ndarray]:
    affine = np.frombuffer(affine_bytes).reshape(4, 4)
    if atlas.image:
        return label_voxels(load_on_grid(atlas.image, (shape, affine)), atlas.indices)
    return sphere_voxels(np.array(atlas.coordinates), SPHERE_RADIUS_MM, shape, affine)


def _load_confounds(
    bold: Path, table: Path, preset: dict[str, Any], n_volumes: int
) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The regressors' names and values, and the volumes to keep."""
    from nilearn.interfaces.fmriprep import load_confounds_strategy

    # nilearn finds the table from an image's name, and accepts only the compressed spelling.
    name = table.with_name(f"{without_entities(table.name, 'desc')}_desc-preproc_bold.nii.gz")
    try:
        with warnings.catch_warnings(action="ignore"):
            confounds, kept = load_confounds_strategy(str(name), demean=False, **preset)
        values = confounds.to_numpy(np.float64)
    except (ValueError, TypeError, LookupError) as error:
        raise DataError(
            f"{table} cannot be used for denoising: {' '.join(str(error).split())} "
            "Give fMRIPrep's table unchanged, or use --denoise none."
        ) from None
    if len(values) != n_volumes:
        raise DataError(
            f"{table} has {len(values)} rows, but {bold.name} has {n_volumes} volumes. "
            "Both have to come from one fMRIPrep run."
        )
    if kept is not None and not len(kept):
        raise UnusableScanError(f"{bold}: Every volume is marked as an outlier.")
    for row, column in np.argwhere(~np.isfinite(values[1:]))[:1]:
        raise DataError(
            f"{table} has n/a in the column {confounds.columns[column]!r}, row {row + 2} (line "
            f"{read_table(table).lines[row + 1]}). Only the first row may; run fMRIPrep again."
        )
    return list(confounds.columns), values, np.arange(n_volumes) if kept is None else kept
