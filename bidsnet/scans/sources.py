"""From settings to the scans of a run, and the places where their results go."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from bidsnet.config.settings import Settings
from bidsnet.errors import NothingMatchedError, UsageError
from bidsnet.io.atlases.catalogue import DEFAULT_ATLAS
from bidsnet.io.datasets.choosing import (
    filter_scans,
    matching_label,
    select_scans,
    stored_atlas_labels,
)
from bidsnet.io.datasets.discovery import Dataset, find_dataset
from bidsnet.io.datasets.filters import apply_filter_file
from bidsnet.io.outputs.derivatives import Derivatives
from bidsnet.io.phenotypes.columns import Subject
from bidsnet.io.phenotypes.participants import participant_id
from bidsnet.io.phenotypes.people_tables import USUAL_NAMES, read_phenotypes
from bidsnet.io.readers.contract import Scan
from bidsnet.scans.file_store import FileStore
from bidsnet.signals.atlas import region_subset
from bidsnet.signals.quality import Limits
from bidsnet.signals.recipes import recipe_name
from bidsnet.util.text import listing

logger = logging.getLogger(__name__)
AtlasScans = tuple[FileStore, list[Scan]]


@dataclass(frozen=True)
class Sources:
    """A run's dataset and output folder, and the scans that its options leave."""

    settings: Settings
    dataset: Dataset
    derivatives: Derivatives
    scans: list[Scan]

    @classmethod
    def find(cls, bids_dir: Path, output_dir: Path, settings: Settings) -> Self:
        """List the scans, and refuse an output folder that belongs to something else."""
        labels = [participant_id(label) for label in settings.participant_label]
        validate = not settings.skip_bids_validation
        dataset = find_dataset(bids_dir, output_dir, labels, settings.derivatives, validate)
        derivatives = Derivatives(output_dir, dataset.root)
        derivatives.check_is_ours()
        derivatives.check_source(is_partial=bool(labels) and set(dataset.subjects) <= set(labels))
        if not labels:
            _warn_of_removed(output_dir, dataset)
        scans = filter_scans(dataset.scans, settings.session_label, settings.task)
        if not scans:
            raise NothingMatchedError("No scan has both such a session and such a task.")
        if settings.bids_filter_file:
            scans = apply_filter_file(scans, settings.bids_filter_file)
        return cls(settings, dataset, derivatives, scans)

    @property
    def requested(self) -> list[str]:
        """The participants that were asked for, or everyone."""
        return [participant_id(x) for x in self.settings.participant_label] or self.dataset.subjects

    def each_atlas(self) -> list[AtlasScans]:
        """Choose the participant level's scans, for every atlas that was asked for."""
        settings = self.settings
        atlases = dict.fromkeys(settings.atlas or [self._default_atlas()])
        selections = [self._select(atlas, settings.denoise, settings.space) for atlas in atlases]
        return _link_siblings(
            [self._apply_limits(selection, settings.limits) for selection in selections]
        )

    def group_atlases(self) -> list[AtlasScans]:
        """Choose the group level's scans. What is not given is taken from the participant level."""
        atlases: dict[str | None, None] = dict.fromkeys(self.settings.atlas or [None])
        return _link_siblings([self._take_over(atlas) for atlas in atlases])

    def _take_over(self, atlas: str | None) -> AtlasScans:
        settings = self.settings
        given, label = {"atlas": atlas}, self._label(atlas)
        given |= {"denoise": settings.denoise, "space": settings.space}
        records = [r for r in self.derivatives.recorded() if _is_of_atlas(r, atlas, label)]
        # Results with other denoising still say which atlas and space are meant.
        records = [r for r in records if _agrees(r, settings.denoise, settings.space)] or records
        for option in [option for option, value in given.items() if value is None]:
            found = sorted({record[option] for record in records}, key=str)
            if len(found) > 1:
                raise UsageError(
                    f"{self.derivatives.root} has participant results for several values of "
                    f"--{option}: {listing(value or 'none' for value in found)}. Give one."
                )
            given[option] = found[0] if found else None
        atlas = given["atlas"] or self._default_atlas()
        selection = self._select(atlas, given["denoise"], given["space"])
        earlier = self.derivatives.recorded_limits(selection[0].extraction)
        if not settings.take_over_limits:
            earlier = {}
        if taken := {name: v for name, v in earlier.items() if name not in settings.limits}:
            flags = (f"--{name.replace('_', '-')} {value:g}" for name, value in taken.items())
            logger.info("Taken over from the participant level: %s.", listing(flags))
        return self._apply_limits(selection, earlier | settings.limits)

    def _label(self, atlas: str | None) -> str | None:
        """The label of stored series or of earlier results that `--atlas` means, if any."""
        recorded = [record["label"] for record in self.derivatives.recorded()]
        return atlas and matching_label(atlas, [*stored_atlas_labels(self.scans), *recorded])

    def _default_atlas(self) -> str:
        stored = stored_atlas_labels(self.scans)
        if len(stored) > 1:
            raise UsageError(
                f"There are series of several atlases: {listing(stored)}. Use --atlas."
            )
        return stored[0] if stored else DEFAULT_ATLAS

    def _select(self, atlas: str, denoise: str | None, space: str | None) -> AtlasScans:
        # An atlas file can be named by its label.
        options = {record["label"]: record["atlas"] for record in self.derivatives.recorded()}
        atlas = options.get(self._label(atlas) or "", atlas)
        root = self.derivatives.root
        extraction, scans = select_scans(self.dataset, self.scans, root, atlas, denoise, space)
        subset = region_subset(extraction.atlas, self.settings.regions)
        store = FileStore(
            derivatives=self.derivatives,
            extraction=extraction,
            subset=subset,
            seed=self.settings.seed,
        )
        return store, scans

    def _apply_limits(self, selection: AtlasScans, given: Mapping[str, Any]) -> AtlasScans:
        (store, scans), limits = selection, Limits(**given)
        extraction = replace(store.extraction, min_coverage=limits.min_coverage)
        motion = {} if limits.max_mean_fd is None else self._table_motion(scans)
        return replace(store, extraction=extraction, limits=limits, table_motion=motion), scans

    def _table_motion(self, scans: Sequence[Scan]) -> dict[Path, float]:
        tables = read_phenotypes(
            self.dataset, self.settings.phenotype, self.settings.missing, False
        )
        name = tables.usual(USUAL_NAMES["motion"])
        if name is None:
            return {}
        subjects = [Subject(scan.participant, [scan.session]) for scan in scans]
        found = zip(scans, tables.column(name).numbers(subjects, averaged=True), strict=True)
        return {scan.path: float(value) for scan, value in found if not np.isnan(value)}


def describe_input(store: FileStore, scans: Sequence[Scan]) -> str:
    """Say how many people and scans there are, with which regions and denoising."""
    extraction = store.extraction
    people = len({scan.participant for scan in scans})
    how = f"denoising {extraction.denoise}" if extraction.from_images else "as stored"
    return (
        f"Participants: {people}; scans: {len(scans)}; {len(store.atlas.names)} regions of "
        f"{extraction.atlas.label}, {how}"
    )


def _warn_of_removed(output_dir: Path, dataset: Dataset) -> None:
    present = {scan.participant for scan in dataset.scans}
    if removed := sorted({folder.name for folder in output_dir.glob("sub-*/")} - present):
        logger.warning(
            "%s has folders of people who have no scan any more. Nothing reads them, and you may "
            "delete them: %s.",
            output_dir,
            listing(removed),
        )


def _link_siblings(selections: list[AtlasScans]) -> list[AtlasScans]:
    """Tell each store which others read the same images, so that one pass serves them all."""
    extractions = [store.extraction for store, _ in selections if store.extraction.from_images]
    if len(recipes := sorted({str(extraction.denoise) for extraction in extractions})) > 1:
        raise UsageError(
            f"These atlases would differ in denoising: {listing(recipes)}. Give --denoise."
        )
    linked = []
    for store, scans in selections:
        if store.extraction.from_images:
            others = [other for other in extractions if other is not store.extraction]
            siblings = tuple(other for other in others if other.space == store.extraction.space)
            store = replace(store, siblings=siblings)
        linked.append((store, scans))
    return linked


def _is_of_atlas(record: dict[str, str], atlas: str | None, label: str | None) -> bool:
    if atlas is None or label == record["label"]:
        return True
    return str(Path(atlas).absolute()) == record["atlas"]


def _agrees(record: dict[str, str], denoise: str | None, space: str | None) -> bool:
    is_alike = denoise is None or record["denoise"] in (denoise, recipe_name(denoise) or denoise)
    return is_alike and (record["space"] or "").startswith(space or "")
