"""Choosing among a dataset's scans. Where a choice matters and is not given, the user is asked."""

import json
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from bidsnet.errors import BidsnetError, DataError, NothingMatchedError, UsageError
from bidsnet.io.atlases.atlas_files import region_table_path
from bidsnet.io.atlases.catalogue import load_atlas
from bidsnet.io.datasets.anatomy import check_anatomy
from bidsnet.io.datasets.discovery import Dataset
from bidsnet.io.datasets.stored_atlases import stored_atlas
from bidsnet.io.formats.entities import as_label, without_entities
from bidsnet.io.readers.contract import Scan
from bidsnet.io.readers.fmriprep import ImageRun
from bidsnet.signals import recipes
from bidsnet.signals.atlas import Atlas
from bidsnet.signals.extraction import MIN_COVERAGE
from bidsnet.util.keys import digest
from bidsnet.util.text import listing, suggest

logger = logging.getLogger(__name__)
_CHILDRENS_TEMPLATES = "MNIInfant", "MNIPediatric"
# fMRIPrep writes these only for the runs that need them.
_OCCASIONAL = "motion_outlier", "non_steady_state", "cosine"
# Any other entity, such as rec-, echo- or C-PAC's filt-, names a version of one acquisition.
_ACQUISITION_KEYS = "sub", "ses", "task", "acq", "ce", "dir", "run", "chunk"


@dataclass(frozen=True)
class Extraction:
    """How scans become region series: what a later run needs to give the same ones."""

    atlas: Atlas
    atlas_option: str
    denoise: str | None
    """For images, a whole recipe as text. For stored series, their variant's name, if any."""
    space: str | None
    from_images: bool
    min_coverage: float = MIN_COVERAGE

    @cached_property
    def atlas_key(self) -> str:
        """Identifies the regions' names and, if they are extracted here, their voxels."""
        atlas = self.atlas
        voxels = atlas.indices, atlas.image_fingerprint or atlas.coordinates
        return digest(atlas.names, voxels if self.from_images else None)

    @property
    def desc(self) -> str:
        """Tells apart the files of other denoising, or of another limit of coverage."""
        desc = as_label(self.denoise or "")
        if self.from_images and self.denoise == recipes.DEFAULT:
            desc = ""
        elif self.from_images and "=" in (self.denoise or ""):
            desc = f"custom{digest(self.denoise)[:8]}"
        if self.min_coverage != MIN_COVERAGE:
            desc += f"Coverage{100 * self.min_coverage:g}".replace(".", "p")
        return desc


def filter_scans(scans: list[Scan], sessions: Sequence[str], tasks: Sequence[str]) -> list[Scan]:
    """Keep the scans of some sessions and tasks, or of all where none is named."""
    for entity, prefix, labels in (("session", "ses-", sessions), ("task", "task-", tasks)):
        wanted = [label.removeprefix(prefix) for label in labels]
        present = sorted({scan.entities[entity] for scan in scans if entity in scan.entities})
        if absent := [label for label in wanted if label not in present]:
            hint = suggest(absent[0], present)
            raise NothingMatchedError(f"No scan has the {entity} {absent[0]!r}. {hint}")
        scans = [scan for scan in scans if not wanted or scan.entities.get(entity) in wanted]
    return scans


def stored_atlas_labels(scans: Sequence[Scan]) -> list[str]:
    """The atlases for which there are stored series or matrices."""
    return sorted({scan.atlas for scan in scans if scan.kind != "bold" and scan.atlas})


def matching_label(wanted: str, labels: Sequence[str]) -> str | None:
    """The label that is spelt so or, failing that, the only one that differs in case alone."""
    alike = sorted({label for label in labels if label.casefold() == wanted.casefold()})
    if wanted not in alike and len(alike) > 1:
        raise UsageError(f"--atlas {wanted} could be {' or '.join(alike)}. Spell it as one is.")
    return wanted if wanted in alike else next(iter(alike), None)


def select_scans(
    dataset: Dataset,
    scans: list[Scan],
    output_dir: Path,
    atlas: str,
    denoise: str | None,
    space: str | None,
) -> tuple[Extraction, list[Scan]]:
    """One file for each run: series stored under the name `atlas`, else the image."""
    labels = stored_atlas_labels(scans)
    if label := matching_label(atlas, labels):
        scans = [scan for scan in scans if scan.kind != "bold" and scan.atlas == label]
        _check_weights_are_apart(scans)
        with_series = {scan.source for scan in scans if scan.kind == "series"}
        scans = [s for s in scans if s.kind == "series" or s.source not in with_series]
        scans, denoise = _one_denoising(scans, denoise)
        scans, space = _one_space(scans, space)
        regions = stored_atlas(label, scans, dataset, output_dir)
        return Extraction(regions, label, denoise, space, False), _each_run_once(
            _drop_joined(scans)
        )

    scans = [scan for scan in scans if scan.kind == "bold"]
    if not scans:
        hint = suggest(atlas, labels)
        if labels and Path(atlas).is_file():
            table = region_table_path(dataset.root, "LABEL")
            hint += f" To name their regions, copy the atlas's table to {table}."
        raise NothingMatchedError(
            f"{dataset.root} has no series for the atlas {atlas!r}, and no images to extract "
            f"them from. {hint}"
        )
    denoise = recipes.parse_recipe(denoise or recipes.DEFAULT).name
    regions, option = load_atlas(atlas)
    if regions.image is None and regions.coordinates is None:
        raise DataError(f"{option} needs numbers in the columns x, y and z, for every region.")
    scans, space = _one_space(_in_space_of(regions, scans, space), space)
    if regions.preferred_space and not (space or "").startswith(regions.preferred_space):
        logger.warning(
            "%s is drawn on %s, and is used on %s as it is. Borders may be off by a voxel.",
            *(regions.label, regions.preferred_space, space),
        )
    if Path(option).is_absolute():  # the built-in atlases are all of a template
        check_anatomy(Path(option), scans)
    _check_patterns(recipes.parse_recipe(denoise), scans)
    return Extraction(regions, option, denoise, space, True), _each_run_once(scans)


def _check_weights_are_apart(scans: Sequence[Scan]) -> None:
    """Refuse weights in the task of other scans, with which they would be joined as runs."""
    of_weights = {scan.task: scan for scan in scans if scan.kind == "weights"}
    for scan in scans:
        if scan.kind != "weights" and scan.task in of_weights:
            raise DataError(
                f"{of_weights[scan.task].path} holds weights, but has the task and the atlas of "
                f"{scan.path.name}. Give the weights a task of their own, such as task-structural."
            )


def _check_patterns(recipe: recipes.Recipe, scans: Sequence[Scan]) -> None:
    """Refuse a wildcard for regressors that matches no column of any scan."""
    unmatched = [p for p in recipe.columns if {*"*?"} & {*p} and not p.startswith(_OCCASIONAL)]
    header: list[str] = []
    for scan in scans:
        if not unmatched:
            return
        with suppress(BidsnetError):  # that scan fails alone, in its turn
            confounds = ImageRun(scan, recipe, None).confounds_table()
            header = confounds.table.header
            unmatched = [pattern for pattern in unmatched if not confounds.matching(pattern)]
    if unmatched and header:
        raise UsageError(
            f"--denoise: columns={unmatched[0]} matches no column of any scan's confounds. "
            + suggest(unmatched[0], header)
        )


def _one_denoising(scans: list[Scan], wanted: str | None) -> tuple[list[Scan], str | None]:
    def label(scan: Scan) -> str:
        return scan.reader.variant(scan) or "none"

    present = {label(scan) for scan in scans}
    if wanted and wanted not in present and (len(present) == 1 or recipes.recipe_name(wanted)):
        logger.info("The stored series are already denoised, so %r is not applied.", wanted)
        wanted = None
    scans = _one_of(scans, label, wanted, "denoising variants", "--denoise")
    return scans, scans[0].reader.variant(scans[0])


def _in_space_of(atlas: Atlas, scans: list[Scan], wanted: str | None) -> list[Scan]:
    """Keep the images that an atlas fits.

    An atlas that names no template is taken to be in an adult MNI one, unless --space says.
    """
    spaces = listing(sorted({scan.space or "native" for scan in scans}))
    scans = [scan for scan in scans if scan.is_on_surface == atlas.is_on_surface]
    if not scans:
        kind, remedy = "a volume", "Give --atlas a .dlabel.nii file."
        if atlas.is_on_surface:
            kind, remedy = "CIFTI", "Use an atlas in their space, or fMRIPrep's --cifti-output."
        raise DataError(
            f"The atlas {atlas.label} is {kind}, but the images are in {spaces}. {remedy}"
        )
    if atlas.is_on_surface:  # the files themselves say whether they fit
        return scans
    template = atlas.space or ("" if wanted else "MNI")
    fitting = [
        scan
        for scan in scans
        if "space" in scan.parts and scan.space.casefold().startswith(template.casefold())
    ]
    if template == "MNI" and not wanted:
        fitting = [scan for scan in fitting if not scan.space.startswith(_CHILDRENS_TEMPLATES)]
    asked = (wanted or "").partition(":")[0]
    is_asked_unfit = asked and not any(scan.space.startswith(asked) for scan in fitting)
    if not fitting or (is_asked_unfit and any(scan.space.startswith(asked) for scan in scans)):
        raise DataError(
            f"The atlas {atlas.label} is in {template or wanted} space, but the images are in "
            f"{wanted if fitting else spaces}. Use an atlas in their space, or fMRIPrep's "
            "--output-spaces."
        )
    best = [scan for scan in fitting if scan.entities["space"] == atlas.preferred_space]
    has_everyone = {scan.participant for scan in best} == {scan.participant for scan in fitting}
    return best if has_everyone and not wanted else fitting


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


def _drop_joined(scans: list[Scan]) -> list[Scan]:
    """Drop a file that joins runs or directions which are there by themselves."""
    joined = {
        without_entities(f"{scan.source}_x", *keys)
        for scan in scans
        for keys in (["run"], ["dir"], ["run", "dir"])
        if scan.parts.keys() >= set(keys)
    }
    if passed_over := [scan.path.name for scan in scans if scan.source in joined]:
        logger.info("Not used, since their runs are there too: %s.", listing(passed_over, 2))
    return [scan for scan in scans if scan.source not in joined]


def _each_run_once(scans: list[Scan]) -> list[Scan]:
    """Refuse two versions of one acquisition, which would be joined as if they were two runs."""
    by_run: dict[tuple[str, ...], Scan] = {}
    for scan in scans:
        parts = scan.parts | {"run": scan.parts.get("run", "none").lstrip("0")}
        first = by_run.setdefault(tuple(parts.get(key, "") for key in _ACQUISITION_KEYS), scan)
        if first is not scan:
            keys = first.parts | scan.parts
            key = next((k for k in keys if first.parts.get(k) != scan.parts.get(k)), None)
            example = f", as in {json.dumps({'bold': {key: first.parts.get(key)}})}" if key else ""
            raise DataError(
                f"{first.path} and {scan.path.name} are the same run. Remove one, or pick one "
                f"with --bids-filter-file{example}."
            )
    return scans
