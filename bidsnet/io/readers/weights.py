"""The matrices that `bidsnet import --values weights` writes."""

from pathlib import Path

from bidsnet.io.formats.entities import name_parts
from bidsnet.io.readers.contract import Reader, ScanKind, has_atlas

WEIGHTS = "weights"
"""The `stat-` in their names."""


class ImportedWeights(Reader):
    """Matrices of non-negative weights, such as structural connectomes."""

    tool = "bidsnet import"

    def kind_of(self, path: Path) -> ScanKind | None:
        """Know a file by its suffix and its `stat-`."""
        is_matrix = path.name.endswith("_relmat.tsv") and has_atlas(path.name)
        return "weights" if is_matrix and name_parts(path.name).get("stat") == WEIGHTS else None
