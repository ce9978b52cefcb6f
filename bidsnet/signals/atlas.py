"""What an atlas is, and the Power-264 spheres."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from bidsnet.errors import UsageError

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


@dataclass(frozen=True)
class Atlas:
    """Named regions. To extract them it needs a label image or, failing that, coordinates."""

    label: str
    names: tuple[str, ...]
    indices: tuple[int, ...]
    """Each region's value in the label image, or its number."""
    coordinates: tuple[tuple[float, ...], ...] | None = None
    networks: tuple[str, ...] | None = None
    image: Path | None = field(default=None, compare=False)
    image_fingerprint: str | None = None
    space: str | None = None
    """The template that it is drawn on, or the start of that name."""

    def only(self, positions: tuple[int, ...] | None) -> Self:
        """The atlas with just these regions, or with all."""
        if positions is None:
            return self
        kept: dict[str, Any] = {
            name: tuple(values[i] for i in positions)
            for name in ("names", "indices", "coordinates", "networks")
            if (values := getattr(self, name))
        }
        return replace(self, **kept)


def number_ranges(text: str) -> list[int]:
    """The numbers in a text such as `1-3, 7`."""
    bounds = [part.split("-") for part in text.replace(",", " ").split()]
    ordered = [sorted(map(int, ends)) for ends in bounds]
    return [n for ends in ordered for n in range(ends[0], ends[-1] + 1)]


def region_subset(atlas: Atlas, regions: str | Mapping[str, str] | None) -> tuple[int, ...] | None:
    """The positions that `--regions` names, counted from 0; None for all.

    A mapping gives them by atlas. Its key `aal116` fits any atlas of 116 regions that has
    `aal` in its label.
    """
    count = len(atlas.names)
    if isinstance(regions, Mapping):
        families = {key.casefold().removesuffix(str(count)): text for key, text in regions.items()}
        regions = next((families[f] for f in families if f in atlas.label.casefold()), None)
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
    from nilearn.datasets import fetch_coords_power_2011  # reads a file within nilearn

    points = fetch_coords_power_2011().rois[["x", "y", "z"]].to_numpy(float)
    network_of = {n: name for name, text in _POWER_NETWORKS.items() for n in number_ranges(text)}
    indices = tuple(range(1, len(points) + 1))
    networks = tuple(network_of.get(index, "uncertain") for index in indices)
    prefixes = ["".join(filter(str.isalpha, network.title())) for network in networks]
    names = tuple(f"{prefix}_{index}" for prefix, index in zip(prefixes, indices, strict=True))
    coordinates = tuple(map(tuple, points.tolist()))
    return Atlas("Power264", names, indices, coordinates, networks, space="MNI")
