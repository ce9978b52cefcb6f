"""HALFpipe's series and matrices. They have no header, and a column for each value of the atlas."""

from pathlib import Path

from bidsnet.io.formats.entities import name_parts
from bidsnet.io.readers.contract import (
    Reader,
    Scan,
    ScanKind,
    has_atlas,
    is_mean_series,
    quality_facts,
)
from bidsnet.io.readers.facts import Facts
from bidsnet.io.readers.sidecars import as_number
from bidsnet.signals.atlas import Atlas


class Halfpipe(Reader):
    """HALFpipe's atlas-based connectivity: its series and its Pearson matrices."""

    tool = "HALFpipe"
    dataset_folders = ("halfpipe",)
    scan_folders = "func", "func/task-*"
    has_header = False
    counts_regions = True

    def kind_of(self, path: Path) -> ScanKind | None:
        """Know a file by its `feature-`, which no other tool writes."""
        if "feature" not in name_parts(path.name):
            return None
        if path.name.endswith("_desc-correlation_matrix.tsv") and has_atlas(path.name):
            return "matrix"
        return "series" if is_mean_series(path.name) else None

    def variant(self, scan: Scan) -> str | None:
        """Return the name of its feature."""
        return scan.parts["feature"]

    def declared(self, scan: Scan, atlas: Atlas) -> Facts:
        """Read `FDMean`, and a coverage that also lists the values which the atlas skips."""
        metadata = {key.casefold(): value for key, value in scan.metadata.items()}
        coverage = metadata.get("coverage")
        if isinstance(coverage, list) and len(atlas.indices) < len(coverage) == max(atlas.indices):
            coverage = [coverage[index - 1] for index in atlas.indices]
        mean_fd = metadata.get("meanframewisedisplacement", metadata.get("fdmean"))
        return quality_facts(mean_fd, coverage, atlas)

    def repetition_time(self, scan: Scan) -> float | None:
        """Allow for HALFpipe's `SamplingFrequency`, which holds seconds and not Hz."""
        metadata = scan.metadata
        stated = (as_number(metadata.get(key)) for key in ("RepetitionTime", "SamplingFrequency"))
        return next(filter(None, stated), None) or super().repetition_time(scan)
