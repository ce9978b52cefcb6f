"""Choosing among a dataset's scans. Where a choice matters and is not given, the user is asked."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from bidsnet.bids.atlases import load_atlas, stored_atlas
from bidsnet.bids.discovery import Dataset, Scan
from bidsnet.bids.entities import as_label, without_entities
from bidsnet.errors import DataError, NothingMatchedError, UsageError, listing, suggest
from bidsnet.keys import digest
from bidsnet.signals import denoising
from bidsnet.signals.atlas import Atlas

logger = logging.getLogger(__name__)
DEFAULT_ATLAS = "power264"


@dataclass(frozen=True)
class Extraction:
    """How scans become region series: what a later run needs to give the same ones."""

    atlas: Atlas
    atlas_option: str
    denoise: str | None
    """A preset for images. For stored series, the `desc-` label that they have, if any."""
    space: str | None
    from_images: bool

    @cached_property
    def atlas_key(self) -> str:
        """Identifies the regions' names and, if they are extracted here, their voxels."""
        atlas = self.atlas
        voxels = atlas.indices, atlas.image_fingerprint or atlas.coordinates
        return digest(atlas.names, voxels if self.from_images else None)

    @property
    def desc(self) -> str:
        is_default = self.from_images and self.denoise == denoising.DEFAULT
        return "" if is_default else as_label(self.denoise or "")


def filter_scans(scans: list[Scan], sessions: Sequence[str], tasks: Sequence[str]) -> list[Scan]:
    for entity, prefix, labels in (("session", "ses-", sessions), ("task", "task-", tasks)):
        wanted = [label.removeprefix(prefix) for label in labels]
        present = sorted({scan.entities[entity] for scan in scans if entity in scan.entities})
        for label in (label for label in wanted if label not in present):
            raise NothingMatchedError(
                f"No scan has the {entity} {label!r}. {suggest(label, present)}"
            )
        scans = [scan for scan in scans if not wanted or scan.entities.get(entity) in wanted]
    return scans


def stored_atlas_labels(scans: Sequence[Scan]) -> list[str]:
    return sorted({scan.atlas for scan in scans if scan.kind != "bold" and scan.atlas})


def select_scans(
    dataset: Dataset,
    scans: list[Scan],
    output_dir: Path,
    atlas: str,
    denoise: str | None,
    space: str | None,
) -> tuple[Extraction, list[Scan]]:
    """One file for each run: series stored under the name `atlas`, else the image."""
    labels = {label.casefold(): label for label in stored_atlas_labels(scans)}
    if label := labels.get(atlas.casefold()):
        scans = [scan for scan in scans if scan.kind != "bold" and scan.atlas == label]
        with_series = {scan.source for scan in scans if scan.kind == "series"}
        scans = [s for s in scans if s.kind == "series" or s.source not in with_series]
        scans, denoise = _one_denoising(scans, denoise)
        scans, space = _one_space(scans, space)
        regions = stored_atlas(label, scans, [dataset.root, dataset.bids_dir, output_dir])
        return Extraction(regions, label, denoise, space, False), _each_run_once(scans)

    scans = [scan for scan in scans if scan.kind == "bold"]
    if not scans:
        raise NothingMatchedError(
            f"{dataset.root} has no series for the atlas {atlas!r}, and no images to extract "
            f"them from. {suggest(atlas, labels.values())}"
        )
    denoise = denoise or denoising.DEFAULT
    if denoise not in denoising.PRESETS:
        raise UsageError(f"--denoise {denoise} is unknown. {suggest(denoise, denoising.PRESETS)}")
    regions, option = load_atlas(atlas)
    scans, space = _one_space(_in_space_of(regions, scans, space), space)
    return Extraction(regions, option, denoise, space, True), _each_run_once(scans)


def _one_denoising(scans: list[Scan], wanted: str | None) -> tuple[list[Scan], str | None]:
    def label(scan: Scan) -> str:
        return scan.entities.get("desc", "none")

    present = {label(scan) for scan in scans}
    if wanted and wanted not in present and len(present) == 1:
        logger.info("The stored series are already denoised, so %r is not applied.", wanted)
        wanted = None
    scans = _one_of(scans, label, wanted, "denoising variants (desc-)", "--denoise")
    return scans, scans[0].entities.get("desc")


def _in_space_of(atlas: Atlas, scans: list[Scan], wanted: str | None) -> list[Scan]:
    """An atlas that names no template is taken to be in an MNI one, unless --space says."""
    template = atlas.space or ("" if wanted else "MNI")
    fitting = [scan for scan in scans if scan.space.startswith(template) and scan.space]
    if not fitting:
        spaces = listing(sorted({scan.space or "native" for scan in scans}))
        raise DataError(
            f"The atlas {atlas.label} is in {template or wanted} space, but the images are in "
            f"{spaces}. Use an atlas in their space, or fMRIPrep's --output-spaces."
        )
    return fitting


def _one_space(scans: list[Scan], wanted: str | None) -> tuple[list[Scan], str | None]:
    if wanted and all(scan.space != wanted for scan in scans):
        narrowed = [scan for scan in scans if scan.entities.get("space") == wanted]
        if narrowed:
            scans, wanted = narrowed, None
    scans = _one_of(scans, lambda scan: scan.space or "none", wanted, "spaces", "--space")
    return scans, scans[0].space or None


def _one_of(
    scans: list[Scan], value: Callable[[Scan], str], wanted: str | None, what: str, flag: str
) -> list[Scan]:
    present = sorted({value(scan) for scan in scans})
    if wanted is None:
        if len(present) > 1:
            raise UsageError(f"There are several {what}: {listing(present)}. Pick one with {flag}.")
        return scans
    if wanted not in present:
        raise NothingMatchedError(f"{flag} {wanted} matches no scan. {suggest(wanted, present)}")
    return [scan for scan in scans if value(scan) == wanted]


def _each_run_once(scans: list[Scan]) -> list[Scan]:
    """Drop a file that joins runs which are there by themselves, and refuse two for one run."""
    joined = {without_entities(f"{s.source}_x", "run") for s in scans if "run" in s.entities}
    by_source: dict[str, Scan] = {}
    for scan in scans:
        if scan.source not in joined and by_source.setdefault(scan.source, scan) is not scan:
            raise DataError(
                f"{by_source[scan.source].path} and {scan.path.name} are the same run. Remove one."
            )
    return list(by_source.values())
