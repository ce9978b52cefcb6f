"""The regions of stored series: from a table in the dataset, else from the files' headers."""

import logging
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from bidsnet.errors import BidsnetError
from bidsnet.io.atlases.atlas_files import read_regions, region_table_path
from bidsnet.io.datasets.discovery import Dataset
from bidsnet.io.readers.contract import Scan
from bidsnet.signals.atlas import Atlas, yeo_networks

logger = logging.getLogger(__name__)


def stored_atlas(label: str, scans: Sequence[Scan], dataset: Dataset, output_dir: Path) -> Atlas:
    """Find the names, and any networks and coordinates, of the regions that some scans have."""
    reader = scans[0].reader
    paths = [region_table_path(root, label) for root in (dataset.root, dataset.bids_dir)]
    table = next(filter(Path.exists, paths), None)
    if reader.counts_regions:
        remedy = f"To name them, copy the atlas's table to {paths[0]}, and use a new output folder"
        names = f"They are named by {table}" if table else remedy
        logger.info("%s names no regions, so they count by position. %s.", reader.tool, names)
    if table:
        return read_regions(table, label)
    atlas = _from_headers(label, scans)
    earlier = region_table_path(output_dir, label)
    # An earlier run's order holds, in case this job's files list the same regions in another.
    if earlier.exists() and set((kept := read_regions(earlier, label)).names) == set(atlas.names):
        atlas = kept
    return reader.describe_regions(atlas, dataset.root)


def _from_headers(label: str, scans: Sequence[Scan]) -> Atlas:
    """The commonest header of a few, so that one odd file does not condemn all the others."""
    headers: Counter[tuple[str, ...]] = Counter()
    faults = []
    for scan in scans:
        try:
            headers[tuple(scan.reader.regions(scan))] += 1
        except BidsnetError as error:
            faults.append(error)
        if headers.total() == 5:
            break
    if not headers:
        raise faults[0]
    names = max(headers, key=lambda names: (headers[names], len(names)))
    return Atlas(label, names, tuple(range(1, len(names) + 1)), networks=yeo_networks(names))
