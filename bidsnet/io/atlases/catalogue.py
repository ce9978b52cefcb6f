"""The atlases that have names. Their images come through nilearn's fetchers, and its cache."""

import logging
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bidsnet.errors import DataError, MissingInputError
from bidsnet.io.atlases.atlas_files import read_atlas, with_image
from bidsnet.signals.atlas import Atlas, aal, power264, yeo_networks
from bidsnet.util.text import suggest

logger = logging.getLogger(__name__)
DEFAULT_ATLAS = "power264"
_AAL_IMAGE = "aal_SPM12/aal/atlas/AAL.nii"
_SCHAEFER_IMAGE = "schaefer_2018/Schaefer2018_{}Parcels_7Networks_order_FSLMNI152_2mm.nii.gz"


@dataclass(frozen=True)
class NamedAtlas:
    """An atlas that `--atlas` knows by name. `count` is its number of regions."""

    family: str
    count: int
    description: str
    image: str | None = None
    """Its place in nilearn's cache; None if it needs no download."""

    @property
    def name(self) -> str:
        """The name that `--atlas` takes, such as `schaefer100`."""
        return f"{self.family}{self.count}"

    def cached(self, data_dir: Path | None = None) -> Path | None:
        """Find its image in nilearn's caches; None if it is not there, or if it has no image."""
        from nilearn.datasets import get_data_dirs

        paths = [Path(folder, self.image) for folder in get_data_dirs(data_dir) if self.image]
        return next(filter(Path.is_file, paths), None)

    def load(self, data_dir: Path | None = None) -> Atlas:
        """Load the atlas, and download it first if it is in no cache."""
        if self.image is None:
            return power264()
        fetched = self._fetch(data_dir)
        table = fetched.lut[fetched.lut["index"] != 0]
        names, indices = tuple(table["name"]), tuple(map(int, table["index"]))
        if self.family == "aal":
            regions = Atlas(f"AAL{self.count}", names, indices, networks=aal(116).networks)
        else:
            regions = Atlas(f"Schaefer{self.count}", names, indices, networks=yeo_networks(names))
            regions = replace(regions, preferred_space=fetched.template)
        n_expected = 116 if self.family == "aal" else self.count  # AAL90 is cut from AAL116
        if len(names) != n_expected:
            folder = Path(fetched.maps).parent
            raise DataError(f"{folder} lists {len(names)} regions. Delete it, and fetch it again.")
        atlas = with_image(Path(fetched.maps).absolute(), regions.label, regions)
        return replace(atlas.only(tuple(range(self.count))), space="MNI")

    def _fetch(self, data_dir: Path | None) -> Any:
        from nilearn import datasets

        # nilearn stops at the first cache with this family's folder, even one without this atlas.
        if cached := self.cached(data_dir):
            data_dir = cached.parents[str(self.image).count("/")]
        try:
            with warnings.catch_warnings(action="ignore"):
                if self.family == "aal":
                    return datasets.fetch_atlas_aal("SPM12", data_dir=data_dir, verbose=0)
                return datasets.fetch_atlas_schaefer_2018(
                    self.count, resolution_mm=2, data_dir=data_dir, verbose=0
                )
        except (OSError, ValueError, SyntaxError) as error:
            raise MissingInputError(
                f"The atlas {self.name} is not in nilearn's cache, and could not be fetched "
                f"({type(error).__name__}). On a machine with a network, run `bidsnet atlas fetch "
                f"{self.name} --data-dir DIR`; then set NILEARN_DATA=DIR here. "
                f"{DEFAULT_ATLAS} needs no download."
            ) from None


NAMED = {
    atlas.name: atlas
    for atlas in (
        NamedAtlas("power", 264, "Power et al. 2011: 5 mm spheres, with networks"),
        NamedAtlas("aal", 90, "Tzourio-Mazoyer et al. 2002, without the cerebellum", _AAL_IMAGE),
        NamedAtlas("aal", 116, "Tzourio-Mazoyer et al. 2002, with anatomical groups", _AAL_IMAGE),
        *(
            NamedAtlas("schaefer", n, "Schaefer et al. 2018, 7 networks", _SCHAEFER_IMAGE.format(n))
            for n in range(100, 1001, 100)
        ),
    )
}


def load_atlas(option: str) -> tuple[Atlas, str]:
    """Load the atlas that `--atlas` names.

    Also return a value of the option that finds the same atlas from any folder.
    """
    if named := NAMED.get(option.casefold()):
        return named.load(), named.name
    path = Path(option).absolute()
    if not path.is_file() and not path.is_symlink():
        raise MissingInputError(
            f"--atlas {option} is neither a file nor a built-in atlas. {suggest(option, NAMED)}"
        )
    return read_atlas(path), str(path)


def load_regions(option: str) -> Atlas:
    """Load an atlas of which only the regions are needed. AAL's names then need no download."""
    named = NAMED.get(option.casefold())
    if named and named.family == "aal" and not named.cached():
        logger.info(
            "For the regions' coordinates, run `bidsnet atlas fetch %s`, and then this again.",
            named.name,
        )
        return aal(named.count)
    return load_atlas(option)[0]
