"""Every file that a finished group run depends on, for its receipt.

Listing too much only costs a repeated command its short cut. Listing too little would show stale
results, so whoever makes bidsnet read a new kind of file has to see that it is covered here.
"""

import glob
import os
import sys
from collections.abc import Collection, Iterator
from contextlib import suppress
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from bidsnet.cohort.selection import Selection
from bidsnet.errors import BidsnetError
from bidsnet.io.atlases.catalogue import NAMED
from bidsnet.io.datasets.discovery import Dataset
from bidsnet.io.formats.files import sidecar_of
from bidsnet.io.outputs.derivatives import Derivatives
from bidsnet.util.storage import Cache
from bidsnet.workflows.receipts import UNWATCHED, Receipt, Watched

_DEEPEST = 6
_DEPTH_OF_SCANS = 3  # sub-X/ses-Y/func
_READ_FOLDERS = "phenotype", "atlases", "sourcedata/atlases"
_OTHER_DATASETS = "derivatives", "sourcedata"
_TABLES = ".tsv", ".csv", ".json"


def leave_receipt(receipt: Receipt, cohort: Selection, folder: Path, summary: Any) -> None:
    """Keep the summary of a run whose results are in `folder`."""
    dataset = cohort.dataset
    if dataset is None or any(status.state == "failed" for status in cohort.statuses):
        return  # a scan may fail for a reason that passes
    watched = Watched()
    cache = Cache.of_run(cohort.output_dir, cohort.settings.work_dir).folder.resolve()
    ours = {cohort.output_dir.resolve(), cache}
    # Whoever deletes the cache expects the work to be done again.
    watched.patterns.append((str(cache.parent), glob.escape(cache.name)))
    watched.inputs += _dataset_paths(cohort, dataset, ours)
    watched.inputs += _named_paths(cohort)
    _watch_software(watched)
    _watch_outputs(watched, cohort.output_dir, folder)
    watched.inputs = list(dict.fromkeys(watched.inputs))
    derivatives = Derivatives(cohort.output_dir, dataset.root)
    written_records = [derivatives.record_path(part.store.extraction) for part in cohort.parts]
    receipt.save(summary, watched, written_records)


def _dataset_paths(cohort: Selection, dataset: Dataset, ours: Collection[Path]) -> Iterator[str]:
    """The scans with all that a reader may find beside them, and wherever more could turn up."""
    labels = cohort.settings.participant_label
    people = {f"sub-{label.removeprefix('sub-')}" for label in labels}
    people |= {scan.participant for scan in dataset.scans} if labels else set(dataset.subjects)
    for root in dict.fromkeys(filter(None, [dataset.root, dataset.bids_dir, dataset.raw_root])):
        yield from _walk(root, depth=0)
        for name in (*_READ_FOLDERS, *sorted(people)):
            yield from _walk(root / name)
    for folder in sorted(dataset.root.iterdir()):
        is_of_others = folder.name.startswith(("sub-", ".")) or folder.name in _OTHER_DATASETS
        if folder.is_dir() and not is_of_others and folder.resolve() not in ours:
            yield from _walk(folder, skipped=ours)
    for scan in dataset.scans:
        if scan.kind != "bold":
            with suppress(BidsnetError):  # then the run has not read it either
                yield from map(str, scan.reader.companions(scan))
    for raw in dataset.raw_candidates:
        yield from (str(raw), str(raw / "participants.tsv"))
    for root in dataset.searched:
        if root != dataset.root:  # a scan here would make it a second dataset
            yield str(root / "dataset_description.json")
            skipped = {*ours, (root / "sourcedata").resolve()}
            yield from _walk(root, _DEPTH_OF_SCANS, with_files=False, skipped=skipped)


def _named_paths(cohort: Selection) -> Iterator[str]:
    """The files that options name, with their sidecars and label tables."""
    settings = cohort.settings
    if settings.bids_filter_file:
        yield str(settings.bids_filter_file)
    for table in map(Path, settings.phenotype):
        yield from (str(table), str(sidecar_of(table)))
    atlases = [*settings.atlas, *(part.store.extraction.atlas_option for part in cohort.parts)]
    for atlas in map(Path, atlases):
        yield str(atlas)
        if atlas.is_file():
            yield str(atlas.parent)
            yield from (path for path in _walk(atlas.parent, depth=0) if path.endswith(_TABLES))
    if "nilearn.datasets" in sys.modules:  # a named atlas was looked for
        from nilearn.datasets import get_data_dirs

        families = {atlas.image.partition("/")[0] for atlas in NAMED.values() if atlas.image}
        for cache in get_data_dirs():
            for family in sorted(families):
                yield from _walk(Path(cache, family))


def _watch_software(watched: Watched) -> None:
    """Watch the code that ran, all of bidsnet and the plugins, and what else is installed."""
    for module in list(sys.modules.values()):
        # Asking a lazy module for an attribute could import more.
        if isinstance(file := getattr(module, "__dict__", {}).get("__file__"), str):
            watched.inputs.append(file)
    plugins = {entry.module.partition(".")[0] for entry in entry_points(group="bidsnet")}
    for name in sorted({"bidsnet", *plugins}):
        for folder in getattr(sys.modules.get(name), "__path__", ()):
            # Python and numba add their caches to these folders as the run goes.
            paths = list(_walk(Path(folder)))
            watched.inputs += [path for path in paths if Path(path).is_file()]
            watched.outputs += [path for path in paths if Path(path).is_dir()]
    for folder in sys.path:
        watched.patterns.append((folder or ".", "*-info"))  # their names hold the versions
        for info in sorted(Path(folder).glob("*-info")):
            watched.inputs += [str(info / name) for name in ("METADATA", "entry_points.txt")]
        watched.patterns += [(folder or ".", f"{name}*") for name in sorted(plugins)]


def _watch_outputs(watched: Watched, output_dir: Path, folder: Path) -> None:
    """Watch the results, and all in the output folder that a run reads. Not other analyses."""
    patterns = "sub-*", "atlas-*", "analysis.toml"
    watched.patterns += [(str(output_dir), pattern) for pattern in patterns]
    for person in sorted(output_dir.glob("sub-*")):
        watched.outputs += _walk(person)
    for path in (*_walk(output_dir / "code"), *_walk(folder)):
        (watched.contents if Path(path).is_file() else watched.outputs).append(path)
    names = "dataset_description.json", "README", ".bidsignore", ".source.json"
    watched.contents += [str(output_dir / name) for name in names]
    watched.contents += map(str, sorted(output_dir.glob("atlas-*")))
    # A folder has a digest in its name only while other settings hold the plain one.
    if plain_name := folder.name.rpartition("-")[0]:
        watched.contents.append(str(folder.parent / plain_name / "analysis.toml"))


def _walk(
    folder: Path | str,
    depth: int = _DEEPEST,
    with_files: bool = True,
    skipped: Collection[Path] = (),
) -> Iterator[str]:
    """Yield a folder, even an absent one, and what it holds. Links are followed to `depth`."""
    yield str(folder)
    try:
        with os.scandir(folder) as found:
            entries = [entry for entry in found if entry.name not in UNWATCHED]
    except OSError:
        return
    for entry in entries:
        if not entry.is_dir():
            if with_files:
                yield entry.path
        elif depth and not (skipped and Path(entry).resolve() in skipped):
            yield from _walk(entry.path, depth - 1, with_files, skipped)
