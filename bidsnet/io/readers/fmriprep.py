"""Region series from fMRIPrep's image, mask and confounds."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import ClassVar

import numpy as np

from bidsnet.errors import BidsnetError, DataError, MissingInputError
from bidsnet.io.formats.cifti import DenseSeries
from bidsnet.io.formats.entities import GRID_KEYS, name_parts, without_entities
from bidsnet.io.formats.files import first_present, naming_in_errors, require_file
from bidsnet.io.formats.images import BoldImage, apply_scaling, load_on_grid
from bidsnet.io.formats.tables import read_table
from bidsnet.io.readers.confounds import MOTION, Confounds
from bidsnet.io.readers.contract import Reader, Scan, ScanKind
from bidsnet.io.readers.facts import Facts, censoring_facts, motion_facts
from bidsnet.signals.atlas import SPHERE_RADIUS_MM, Atlas
from bidsnet.signals.denoising import Cleaning
from bidsnet.signals.extraction import grayordinate_means, label_voxels, region_means, sphere_voxels
from bidsnet.signals.quality import check_excursion
from bidsnet.signals.recipes import Recipe

_LONGEST_REPETITION_TIME = 30
_IMAGE_ENDINGS = "_desc-preproc_bold.nii.gz", "_desc-preproc_bold.nii", "_bold.dtseries.nii"


class Fmriprep(Reader):
    """fMRIPrep's preprocessed images, in NIfTI or CIFTI. An `ImageRun` extracts their series."""

    tool = "fMRIPrep"
    dataset_folders = ("fmriprep",)
    near_misses: ClassVar = {
        r"_bold_space-.*_preproc\.nii": "is from fMRIPrep 1.1 or older. Run version 1.2 or later.",
        r"_bold\.func\.gii$": "is GIFTI. Run fMRIPrep with --cifti-output, or with an MNI space.",
        r"_desc-confounds_|_desc-(coreg|hmc)_boldref\.|_from-boldref_": (
            "has no preprocessed image. Run fMRIPrep with --level full."
        ),
        r"_bold\.nii(\.gz)?$": "is a raw image.",
    }

    def kind_of(self, path: Path) -> ScanKind | None:
        """Know a magnitude image that is preprocessed, but not yet denoised."""
        if not path.name.endswith(_IMAGE_ENDINGS):
            return None
        parts = name_parts(path.name)
        # Other tools write such names for denoised images, with a reg- or another desc-.
        is_denoised = "reg" in parts or parts.get("desc", "preproc") != "preproc"
        return "bold" if parts.get("part", "mag") == "mag" and not is_denoised else None


class ImageRun:
    """One image under one recipe. All but `extract` is quick, and reads no volume."""

    def __init__(self, scan: Scan, recipe: Recipe, repetition_time: float | None) -> None:
        self.path, self.recipe, self.repetition_time = scan.path, recipe, repetition_time
        self._mask = None if scan.is_on_surface else self._find_mask()
        self._table = self._find_table()

    @property
    def companions(self) -> list[Path]:
        """The other files that the series depend on."""
        sidecar = self._table and self.recipe.compcor and Confounds.sidecar(self._table)
        return [path for path in (self._mask, self._table, sidecar) if path]

    @cached_property
    def facts(self) -> Facts:
        """What is known of the run before its image is read: denoising, censoring and motion."""
        facts: Facts = {"Denoising": self.recipe.name, "DenoisingTerms": self.recipe.terms}
        facts |= {"ConfoundRegressors": self._regressors, **censoring_facts(self._is_kept)}
        facts["DegreesOfFreedom"] = self._cleaning.degrees_of_freedom
        return facts | motion_facts(self._confounds.displacement() if self._confounds else None)

    def confounds_table(self) -> Confounds:
        """Read the confounds without opening the image. The recipe has to need them."""
        assert self._table
        return Confounds(read_table(self._table))

    def check(self) -> None:
        """Raise the recipe's own reasons to exclude the run."""
        limits = self.recipe.max_translation, self.recipe.max_rotation
        with naming_in_errors(self.path):
            self._cleaning.check()
            if self._confounds and any(limits):
                check_excursion(self._confounds.columns(MOTION)[self._cleaning.kept[0] :], *limits)

    def extract(self, atlases: Sequence[Atlas]) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each atlas's denoised volumes × regions and its regions' coverage, in one pass."""
        image = self._image
        regions = [members for atlas in atlases for members in self.members(atlas)]
        if isinstance(image, DenseSeries):
            blocks = image.stored_blocks()
            means, coverage = grayordinate_means(blocks, regions, image.n_grayordinates)
        else:
            assert self._mask
            in_mask = load_on_grid(self._mask, image.grid) != 0
            means, coverage = region_means(image.stored_volumes(), regions, in_mask)
        ends = np.cumsum([len(atlas.names) for atlas in atlases])[:-1]
        parts = np.split(apply_scaling(image.layout, means), ends, axis=1)
        series = [self._cleaning.apply(np.ascontiguousarray(part)) for part in parts]
        return list(zip(series, np.split(coverage, ends), strict=True))

    def members(self, atlas: Atlas) -> list[np.ndarray]:
        """Each region's voxels or grayordinates."""
        if isinstance(self._image, DenseSeries):
            return self._image.members(atlas)
        shape, affine = self._image.grid
        with naming_in_errors(self.path):
            return _region_voxels(atlas, shape, affine.tobytes())

    @cached_property
    def _image(self) -> BoldImage | DenseSeries:
        return BoldImage(self.path) if self._mask else DenseSeries(self.path)

    @cached_property
    def _confounds(self) -> Confounds | None:
        n_volumes = self._image.n_volumes
        try:
            return self._read_confounds(self._table, n_volumes) if self._table else None
        except BidsnetError:
            if self.recipe.needs_confounds:
                raise
            return None  # a recipe that needs no table must not fail on a bad one

    def _read_confounds(self, path: Path, n_volumes: int) -> Confounds:
        table = read_table(path)
        if len(table.rows) != n_volumes:
            raise DataError(
                f"{path} has {len(table.rows)} rows, but {self.path.name} has {n_volumes} "
                "volumes. Both have to come from one fMRIPrep run."
            )
        return Confounds(table)

    @cached_property
    def _regressors(self) -> list[str]:
        return self._confounds.names(self.recipe) if self._confounds else []

    @cached_property
    def _is_kept(self) -> np.ndarray:
        is_kept = np.arange(self._image.n_volumes) >= self.recipe.drop
        if self._confounds and self.recipe != Recipe():
            is_kept &= self._confounds.is_kept(self.recipe)
        return is_kept

    @cached_property
    def _cleaning(self) -> Cleaning:
        interval = self.repetition_time
        if self.recipe.filters and not 0 < (interval or 0) <= _LONGEST_REPETITION_TIME:
            stated = f"a RepetitionTime of {interval:g}" if interval else "no TR"
            raise DataError(
                f"{self.path} has {stated}, and the filter needs one in seconds. Write "
                "RepetitionTime in its JSON sidecar; the image's header is not trusted."
            )
        values = np.zeros((self._image.n_volumes, 0))
        if self._confounds:
            values = self._confounds.columns(self._regressors)
        return Cleaning(self.recipe, values, np.flatnonzero(self._is_kept), interval)

    def _find_mask(self) -> Path:
        names = [
            f"{stem}_desc-brain_mask.nii{z}" for stem in self._stems("desc") for z in (".gz", "")
        ]
        return self._require(names, "Restore it from fMRIPrep's output.")

    def _find_table(self) -> Path | None:
        names = [
            f"{stem}_desc-confounds_{suffix}.tsv"
            for stem in self._stems("desc", *GRID_KEYS)
            for suffix in ("timeseries", "regressors")
        ]
        if self.recipe.needs_confounds:
            return self._require(names, "Restore it, or use --denoise none.")
        return next(filter(Path.is_file, map(self.path.with_name, names)), None)

    def _stems(self, *without: str) -> list[str]:
        name = self.path.name
        return [without_entities(name, *without), without_entities(name, *without, "part", "echo")]

    def _require(self, names: list[str], remedy: str) -> Path:
        if path := first_present(map(self.path.with_name, names)):
            return require_file(path)
        raise MissingInputError(f"{self.path} needs {names[0]} beside it. {remedy}")


@lru_cache(maxsize=16)
def _region_voxels(atlas: Atlas, shape: tuple[int, ...], affine_bytes: bytes) -> list[np.ndarray]:
    affine = np.frombuffer(affine_bytes).reshape(4, 4)
    if atlas.image:
        return label_voxels(load_on_grid(atlas.image, (shape, affine)), atlas.indices)
    return sphere_voxels(np.array(atlas.coordinates), SPHERE_RADIUS_MM, shape, affine)
