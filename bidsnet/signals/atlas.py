"""What an atlas is, and the regions of those that have names."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from bidsnet.errors import UsageError
from bidsnet.util.compat import power_coordinates

SPHERE_RADIUS_MM = 5.0

# Power et al. (2011), by region number in the order of nilearn's coordinates.
_POWER_NETWORKS = {
    "sensorimotor": "13-46 255",
    "cingulo-opercular": "47-60",
    "auditory": "61-73",
    "default mode": "74-83 86-131 137 139",
    "memory retrieval": "133-136 221",
    "visual": "143-173",
    "fronto-parietal": "174-181 186-202",
    "salience": "203-220",
    "subcortical": "222-234",
    "ventral attention": "138 235-242",
    "dorsal attention": "251-252 256-264",
    "cerebellar": "243-246",
}

# Tzourio-Mazoyer et al. (2002), by anatomical group. The left side's code is this one plus 1,
# and the right side's plus 2.
_AAL_PAIRS = {
    "frontal": "Precentral 2000 Frontal_Sup 2100 Frontal_Sup_Orb 2110 Frontal_Mid 2200 "
    "Frontal_Mid_Orb 2210 Frontal_Inf_Oper 2300 Frontal_Inf_Tri 2310 Frontal_Inf_Orb 2320 "
    "Rolandic_Oper 2330 Supp_Motor_Area 2400 Olfactory 2500 Frontal_Sup_Medial 2600 "
    "Frontal_Med_Orb 2610 Rectus 2700",
    "insula": "Insula 3000",
    "limbic": "Cingulum_Ant 4000 Cingulum_Mid 4010 Cingulum_Post 4020 Hippocampus 4100 "
    "ParaHippocampal 4110 Amygdala 4200",
    "occipital": "Calcarine 5000 Cuneus 5010 Lingual 5020 Occipital_Sup 5100 Occipital_Mid 5200 "
    "Occipital_Inf 5300 Fusiform 5400",
    "parietal": "Postcentral 6000 Parietal_Sup 6100 Parietal_Inf 6200 SupraMarginal 6210 "
    "Angular 6220 Precuneus 6300 Paracentral_Lobule 6400",
    "subcortical": "Caudate 7000 Putamen 7010 Pallidum 7020 Thalamus 7100",
    "temporal": "Heschl 8100 Temporal_Sup 8110 Temporal_Pole_Sup 8120 Temporal_Mid 8200 "
    "Temporal_Pole_Mid 8210 Temporal_Inf 8300",
    "cerebellum": "Cerebelum_Crus1 9000 Cerebelum_Crus2 9010 Cerebelum_3 9020 Cerebelum_4_5 9030 "
    "Cerebelum_6 9040 Cerebelum_7b 9050 Cerebelum_8 9060 Cerebelum_9 9070 Cerebelum_10 9080",
}
_AAL_VERMIS = "1_2", "3", "4_5", "6", "7", "8", "9", "10"


@dataclass(frozen=True)
class Atlas:
    """A set of named brain regions.

    To extract the regions from images, it needs a label image or, failing that, coordinates, around
    which spheres of 5 mm are drawn. Series that are already extracted need neither.

    Attributes
    ----------
    label : str
        The atlas's name, such as "AAL116".
    names : tuple of str, of length n_regions
        The regions' names, in the order of the columns of a series.
    indices : tuple of int, of length n_regions
        Each region's value in the label image, or its number.
    coordinates : tuple of (x, y, z), of length n_regions, or None
        Each region's centre, in mm.
    networks : tuple of str, of length n_regions, or None
        Each region's network or anatomical group. It is empty for a region that has none.
    image : Path or None
        The label image.
    image_fingerprint : str or None
        What identifies the content of that image. Atlases are compared by this, and not by the
        path.
    space : str or None
        The template that the atlas is drawn on, or the start of that name, such as "MNI".
    preferred_space : str or None
        Among several spaces that fit, the one that fits best.

    Examples
    --------
    >>> import bidsnet
    >>> atlas = bidsnet.Atlas(
    ...     "toy", ("V1", "V2", "M1"), (1, 2, 3), networks=("visual", "visual", "motor")
    ... )
    >>> atlas.only((0, 2)).names
    ('V1', 'M1')
    """

    label: str
    names: tuple[str, ...]
    indices: tuple[int, ...]
    coordinates: tuple[tuple[float, ...], ...] | None = None
    networks: tuple[str, ...] | None = None
    image: Path | None = field(default=None, compare=False)
    image_fingerprint: str | None = None
    space: str | None = None
    preferred_space: str | None = None

    @property
    def is_on_surface(self) -> bool:
        """Whether the label image is a CIFTI file, and not a volume."""
        return self.image is not None and self.image.name.endswith(".dlabel.nii")

    def only(self, positions: tuple[int, ...] | None) -> Self:
        """Return the atlas with just the regions at `positions`, counted from 0. None keeps all."""
        if positions is None:
            return self
        kept: dict[str, Any] = {
            name: tuple(values[i] for i in positions)
            for name in ("names", "indices", "coordinates", "networks")
            if (values := getattr(self, name))
        }
        return replace(self, **kept)


def number_ranges(text: str) -> list[int]:
    """List the numbers in a text such as `1-3, 7`."""
    numbers: list[int] = []
    for part in text.replace(",", " ").split():
        ends = [int(end) for end in part.split("-")]
        numbers += range(min(ends), max(ends) + 1)
    return numbers


def region_subset(atlas: Atlas, regions: str | Mapping[str, str] | None) -> tuple[int, ...] | None:
    """Return the positions that `--regions` names, counted from 0, or None for all.

    A mapping gives them by atlas. Its key `aal116` fits any atlas of 116 regions that has `aal` in
    its label.
    """
    count = len(atlas.names)
    if isinstance(regions, Mapping):
        families = {key.casefold().removesuffix(str(count)): text for key, text in regions.items()}
        label = atlas.label.casefold()
        regions = next((text for family, text in families.items() if family in label), None)
    if regions is None or regions == "all":
        return None
    numbers = []
    if re.fullmatch(r"\d{1,4}(-\d{1,4})?([ ,]+\d{1,4}(-\d{1,4})?)*", regions.strip()):
        numbers = sorted(set(number_ranges(regions)))
    if len(numbers) < 2 or numbers[0] < 1 or numbers[-1] > count:
        raise UsageError(
            f"--regions {regions} is not valid. Give two or more of the positions 1 to {count} "
            f"in {atlas.label}, such as 1-{count // 2} or 1-10,21-30."
        )
    return tuple(number - 1 for number in numbers) if len(numbers) < count else None


def power264() -> Atlas:
    """Make the atlas of Power et al. (2011): 264 coordinates, and their networks."""
    points = power_coordinates()
    network_of = {n: name for name, text in _POWER_NETWORKS.items() for n in number_ranges(text)}
    indices = tuple(range(1, len(points) + 1))
    networks = tuple(network_of.get(index, "uncertain") for index in indices)
    prefixes = ["".join(filter(str.isalpha, network.title())) for network in networks]
    names = tuple(f"{prefix}_{index}" for prefix, index in zip(prefixes, indices, strict=True))
    coordinates = tuple(map(tuple, points.tolist()))
    return Atlas("Power264", names, indices, coordinates, networks, space="MNI")


def aal(count: int) -> Atlas:
    """Make an atlas of the first `count` of AAL's 116 regions, without an image.

    It has their names, their codes, and their anatomical groups as networks.
    """
    rows = []
    for group, text in _AAL_PAIRS.items():
        for name, code in re.findall(r"(\S+) (\d+)", text):
            rows += [(f"{name}_L", int(code) + 1, group), (f"{name}_R", int(code) + 2, group)]
    rows += [(f"Vermis_{name}", 9100 + 10 * i, "cerebellum") for i, name in enumerate(_AAL_VERMIS)]
    names, codes, groups = zip(*rows[:count], strict=True)
    return Atlas(f"AAL{count}", names, codes, networks=groups, space="MNI")


def yeo_networks(names: Sequence[str]) -> tuple[str, ...] | None:
    """Read the network from each of Schaefer's names, such as 7Networks_LH_Vis_1.

    Other regions get an empty name. The result is None if no region has a network.
    """
    matches = [re.search(r"\dNetworks_[LR]H_([A-Za-z]+)", name) for name in names]
    return tuple(match[1] if match else "" for match in matches) if any(matches) else None
