"""The scans of a new dataset that correspond to those of a saved model, or why there are none."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from bidsnet.cohort.selection import Part
from bidsnet.errors import BidsnetError, DataError, UsageError
from bidsnet.evaluation.saved import Acquisition
from bidsnet.io.datasets.choosing import stored_atlas_labels
from bidsnet.io.formats.tables import normalise_unicode
from bidsnet.scans.sources import Sources
from bidsnet.scans.store import ScanStore
from bidsnet.util.text import listing

logger = logging.getLogger(__name__)


def matching_parts(trained: Sequence[Acquisition], sources: Sources) -> list[Part]:
    """Find the scans of a model's tasks and atlases. `--task` and `--atlas` rename those."""
    settings = sources.settings
    tasks = _counterparts([source.task for source in trained], settings.task, "--task")
    atlases = _counterparts([source.atlas for source in trained], settings.atlas, "--atlas")
    parts = []
    for source in trained:
        task = tasks.get(source.task, source.task).removeprefix("task-")
        scans = [scan for scan in sources.scans if scan.task == task]
        if not scans:
            present = sorted({scan.task for scan in sources.scans})
            raise DataError(
                f"The model was trained on the task {source.task or '(unnamed)'}, and "
                f"{sources.dataset.root} has {listing(present)}. If one of those is the same, "
                "name it with --task."
            )
        is_stored = source.atlas.casefold() in map(str.casefold, stored_atlas_labels(scans))
        denoise = settings.denoise
        if not denoise and source.from_images and not is_stored:
            denoise = source.denoise
        atlas = atlases.get(source.atlas) or (source.atlas if is_stored else source.atlas_option)
        matched = replace(
            settings, atlas=(atlas,), denoise=denoise, min_coverage=source.min_coverage
        )
        try:
            ((store, scans),) = replace(sources, scans=scans, settings=matched).each_atlas()
        except BidsnetError as error:
            raise type(error)(
                f"The model needs the atlas {source.atlas}. {error} If it has another name or "
                "place here, give that with --atlas."
            ) from None
        if source.from_weights != (scans[0].kind == "weights"):
            trained_on = "weights" if source.from_weights else "functional scans"
            raise DataError(
                f"The model was trained on {trained_on} as the task {source.task}, and "
                f"{scans[0].path} is of another kind. Name the right task with --task."
            )
        _check_denoising(source, store, bool(settings.denoise))
        if source.from_matrices != any(scan.kind == "matrix" for scan in scans):
            logger.warning(
                "One dataset has series and the other only matrices; Ledoit-Wolf shrinkage needs "
                "series."
            )
        # The model's limit of coverage is no request of this user's, so it refuses no scan.
        limits = replace(store.limits, min_coverage=0)
        store = replace(store, subset=_find_regions(source, store), limits=limits)
        parts.append(Part(store, task, scans))
    return parts


def _counterparts(trained: Sequence[str], given: Sequence[str], flag: str) -> dict[str, str]:
    """Map the model's names to the given ones, in order, unless they are the same names."""
    distinct = list(dict.fromkeys(trained))
    if given and len(given) != len(distinct):
        raise UsageError(f"{flag} needs a value for each of the model's: {listing(distinct)}.")
    return {} if set(given) == set(distinct) else dict(zip(distinct, given, strict=False))


def _find_regions(source: Acquisition, store: ScanStore) -> tuple[int, ...] | None:
    """Find the model's regions among the dataset's, by name. None stands for all, in order."""
    extraction = store.extraction
    position = {name: i for i, name in enumerate(extraction.atlas.names)}
    regions = list(map(normalise_unicode, source.regions))
    if lacking := [name for name in regions if name not in position]:
        raise DataError(
            f"The atlas {extraction.atlas.label} here lacks the model's regions "
            f"{listing(lacking, 4)}. Use the model's atlas, {source.atlas}, with the same "
            "region names."
        )
    if source.from_images and extraction.from_images and extraction.atlas_key != source.atlas_key:
        raise DataError(
            f"{extraction.atlas_option} has other voxels than the model's {source.atlas}. Give "
            "that file with --atlas."
        )
    if len(position) != source.n_atlas_regions:
        raise DataError(
            f"The atlas {extraction.atlas.label} has {len(position)} regions here, and had "
            f"{source.n_atlas_regions} in training, so it is another atlas. Use the model's."
        )
    positions = tuple(position[name] for name in regions)
    return None if positions == tuple(position.values()) else positions


def _check_denoising(source: Acquisition, store: ScanStore, is_named: bool) -> None:
    """Refuse scans that were denoised otherwise, unless `--denoise` vouches for stored ones."""
    here = store.extraction
    if (here.from_images, here.denoise) == (source.from_images, source.denoise):
        return
    difference = (
        f"The model was trained on {_describe_signals(source.from_images, source.denoise)}, and "
        f"these are {_describe_signals(here.from_images, here.denoise)}."
    )
    if source.from_images and here.from_images:
        raise DataError(f"{difference} Leave --denoise out.")
    if not is_named:
        flag = f"--denoise {here.denoise or 'none'}"
        raise DataError(f"{difference} If the denoising is the same, say so with {flag}.")
    logger.warning("%s They are taken to be denoised alike.", difference)


def _describe_signals(from_images: bool, denoise: str | None) -> str:
    if from_images:
        return f"images denoised by {denoise}"
    return f"stored signals ({denoise or 'no denoising label'})"
