"""`bidsnet import`: loose files of series or matrices → a dataset."""

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from bidsnet.errors import BidsnetError, UsageError
from bidsnet.io.atlases.catalogue import NAMED, NamedAtlas, load_atlas
from bidsnet.io.formats.arrays import read_array
from bidsnet.io.loose.imported import ImportedDataset
from bidsnet.io.loose.imported_people import describe_people
from bidsnet.io.loose.imported_table import ImportedPeople
from bidsnet.io.loose.orientation import (
    Kind,
    Layout,
    Orientation,
    Outline,
    Triangle,
    Values,
    settle_layout,
)
from bidsnet.io.loose.path_patterns import LooseFile, find_files
from bidsnet.parallel import Workers
from bidsnet.signals.atlas import Atlas, aal

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ImportOptions:
    phenotype: Sequence[Path] = ()
    id_column: str | None = None
    id_template: str | None = None
    atlas: str | None = None
    task: str = "rest"
    repetition_time: float | None = None
    kind: Kind | None = None
    orientation: Orientation | None = None
    triangle: Triangle | None = None
    variable: str | None = None
    values: Values | None = None


@dataclass(frozen=True)
class Imported:
    files: list[LooseFile]
    failures: list[BidsnetError]


def import_files(
    pattern: str, bids_dir: Path, options: ImportOptions, workers: Workers
) -> Imported:
    """What concerns all files is settled before anything is written. A bad file fails alone."""
    dataset = ImportedDataset(bids_dir)
    dataset.check_is_ours()
    files = find_files(pattern, options.id_template, options.task, bids_dir)
    if options.atlas and "atlas" in files[0].entities:
        raise UsageError("Both --atlas and the field {atlas} name the atlas. Keep one.")
    if options.id_column and not options.phenotype:
        raise UsageError("--id-column names a column of a table. Give that with --phenotype.")
    if options.variable and not any(file.path.suffix.casefold() == ".mat" for file in files):
        raise UsageError("--variable is for .mat files, and the pattern finds none. Leave it out.")
    people = describe_people(files, options.phenotype, options.id_column, options.id_template)
    table = ImportedPeople(bids_dir)
    table.merged(people)  # a clash with an edit is refused before any work

    failures: list[BidsnetError] = []
    by_atlas = defaultdict(list)
    read = partial(_outline, options)
    for file, outline in _each(read, files, workers, "Reading", failures):
        by_atlas[file.entities.get("atlas", options.atlas)].append((file, outline))
    jobs = []
    for name, pairs in by_atlas.items():
        atlas, label = _regions(name)
        hints = options.kind, options.orientation, options.triangle, options.values
        layout = settle_layout([outline for _, outline in pairs], atlas, label, *hints)
        if atlas is None and layout.atlas in (aal(90), aal(116)):  # known by the files' labels
            layout = replace(layout, atlas=_named(NAMED[layout.atlas.label.casefold()]))
        logger.info("%d files hold %s.", len(pairs), layout)
        dataset.check_regions(layout)
        is_unsaid = layout.kind == "matrix" and options.values is None
        if is_unsaid and dataset.held_fisher_z(layout.atlas.label):
            raise UsageError(
                f"The matrices in {bids_dir} were imported from Fisher z. Say what these hold, "
                "with --values fisher-z or --values r."
            )
        dataset.check_scans([file for file, _ in pairs], layout)
        jobs += [(file, layout) for file, _ in pairs]

    done = _each(partial(_convert, dataset, options), jobs, workers, "Writing", failures)
    imported = [file for (file, _), _ in done]
    for layout in {layout for (_, layout), _ in done}:
        dataset.write_regions(layout)
    table.write({file.participant: people[file.participant] for file in imported})
    return Imported(imported, failures)


def _regions(option: str | None) -> tuple[Atlas | None, str | None]:
    """The atlas that an option names or, if it is only a word, that word as the regions' label."""
    named = NAMED.get((option or "").casefold())
    if option is None or (not named and re.fullmatch("[a-zA-Z0-9]+", option)):
        if option:
            logger.warning("%s is no built-in atlas, so it only labels these regions.", option)
        return None, option
    return _named(named) if named else load_atlas(option)[0], None


def _named(atlas: NamedAtlas) -> Atlas:
    if atlas.family == "aal" and not atlas.cached():  # its names need no download
        logger.info(
            "For the regions' coordinates, run `bidsnet atlas fetch %s`, and import again.",
            atlas.name,
        )
        return aal(atlas.count)
    return atlas.load()


def _outline(options: ImportOptions, file: LooseFile) -> Outline:
    return Outline.of(read_array(file.path, options.variable), options.values)


def _convert(
    dataset: ImportedDataset, options: ImportOptions, job: tuple[LooseFile, Layout]
) -> None:
    file, layout = job
    values = layout.values(read_array(file.path, options.variable))
    dataset.create()
    dataset.write_scan(file, layout, values, options.repetition_time)


def _each(
    function: Callable[[Any], Any],
    items: Sequence[Any],
    workers: Workers,
    label: str,
    failures: list[BidsnetError],
) -> list[tuple[Any, Any]]:
    """Each item that succeeds, with its result. If none does, the first failure ends the import."""
    results = workers.map(partial(_attempt, function), items, label)
    errors = [result for result in results if isinstance(result, BidsnetError)]
    if len(errors) == len(items):
        raise errors[0]
    failures += errors
    return [pair for pair in zip(items, results, strict=True) if pair[1] not in errors]


def _attempt(function: Callable[[Any], Any], item: Any) -> Any:
    try:
        return function(item)
    except BidsnetError as error:
        return error
