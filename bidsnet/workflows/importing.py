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
from bidsnet.io.atlases.catalogue import NAMED, load_regions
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
    """The options of `bidsnet import`. A layout option that is None is left to the evidence."""

    phenotype: Sequence[Path] = ()
    id_column: str | None = None
    id_template: str | None = None
    atlas: str | None = None
    task: str | None = None
    repetition_time: float | None = None
    kind: Kind | None = None
    orientation: Orientation | None = None
    triangle: Triangle | None = None
    variable: str | None = None
    values: Values | None = None


@dataclass(frozen=True)
class Imported:
    """The files that an import took in, and the errors of those that it could not."""

    files: list[LooseFile]
    failures: list[BidsnetError]


def import_files(
    pattern: str, bids_dir: Path, options: ImportOptions, workers: Workers
) -> Imported:
    """Import the files that `pattern` matches into the dataset `bids_dir`.

    What concerns all files is settled before anything is written. A bad file fails alone.
    """
    dataset = ImportedDataset(bids_dir)
    dataset.check_is_ours()
    usual_task = "structural" if options.values == "weights" else "rest"
    task = usual_task if options.task is None else options.task
    files = find_files(pattern, options.id_template, task, bids_dir)
    if options.atlas and "atlas" in files[0].entities:
        raise UsageError("Both --atlas and the field {atlas} name the atlas. Keep one.")
    if options.id_column and not options.phenotype:
        raise UsageError("--id-column names a column of a table. Give that with --phenotype.")
    if options.variable and not any(file.path.suffix.casefold() == ".mat" for file in files):
        raise UsageError("--variable is for .mat files, and the pattern finds none. Leave it out.")
    people = describe_people(files, options.phenotype, options.id_column, options.id_template)
    table = ImportedPeople(bids_dir)
    table.merge(people)  # a clash with an edit is refused before any work

    failures: list[BidsnetError] = []
    by_atlas = defaultdict(list)
    read = partial(_read_outline, options)
    for file, outline in _map_successes(read, files, workers, "Reading", failures):
        by_atlas[file.entities.get("atlas", options.atlas)].append((file, outline))
    jobs = []
    for name, pairs in by_atlas.items():
        atlas, label = _resolve_atlas(name)
        hints = options.kind, options.orientation, options.triangle, options.values
        layout = settle_layout([outline for _, outline in pairs], atlas, label, *hints)
        if atlas is None and layout.atlas in (aal(90), aal(116)):  # known by the files' labels
            layout = replace(layout, atlas=load_regions(layout.atlas.label))
        logger.info("%d files hold %s.", len(pairs), layout)
        dataset.check_regions(layout)
        is_taken_for_r = layout.kind == "matrix" and options.values is None
        if is_taken_for_r and dataset.was_fisher_z(layout.atlas.label):
            raise UsageError(
                f"The matrices in {bids_dir} were imported from Fisher z. Say what these hold, "
                "with --values fisher-z or --values r."
            )
        dataset.check_tasks([file for file, _ in pairs], layout)
        dataset.check_scans([file for file, _ in pairs], layout)
        jobs += [(file, layout) for file, _ in pairs]

    convert = partial(_convert, dataset, options)
    done = [job for job, _ in _map_successes(convert, jobs, workers, "Writing", failures)]
    imported = [file for file, _ in done]
    for layout in {layout for _, layout in done}:
        dataset.write_regions(layout)
    table.write({file.participant: people[file.participant] for file in imported})
    return Imported(imported, failures)


def _resolve_atlas(option: str | None) -> tuple[Atlas | None, str | None]:
    """Return the atlas that an option names or, if it is only a word, a label for the regions."""
    if option is None:
        return None, None
    if option.casefold() not in NAMED and re.fullmatch("[a-zA-Z0-9]+", option):
        logger.warning("%s is no built-in atlas, so it only labels these regions.", option)
        return None, option
    return load_regions(option), None


def _read_outline(options: ImportOptions, file: LooseFile) -> Outline:
    return Outline.of(read_array(file.path, options.variable), options.values)


def _convert(
    dataset: ImportedDataset, options: ImportOptions, job: tuple[LooseFile, Layout]
) -> None:
    file, layout = job
    values = layout.values(read_array(file.path, options.variable))
    dataset.create()
    dataset.write_scan(file, layout, values, options.repetition_time)


def _map_successes(
    function: Callable[[Any], Any],
    items: Sequence[Any],
    workers: Workers,
    label: str,
    failures: list[BidsnetError],
) -> list[tuple[Any, Any]]:
    """Return each item that succeeds, with its result, and add the errors to `failures`.

    If no item succeeds, the first error ends the import.
    """
    results = workers.map(partial(_attempt, function), items, label)
    errors = [result for result in results if isinstance(result, BidsnetError)]
    if len(errors) == len(items):
        raise errors[0]
    failures += errors
    pairs = zip(items, results, strict=True)
    return [(item, result) for item, result in pairs if not isinstance(result, BidsnetError)]


def _attempt(function: Callable[[Any], Any], item: Any) -> Any:
    try:
        return function(item)
    except BidsnetError as error:
        return error
