"""C-PAC's region series and correlation matrices, which have AFNI's labels or none."""

import re
from pathlib import Path
from typing import ClassVar

from bidsnet.io.formats.entities import name_parts
from bidsnet.io.readers.contract import Reader, Scan, ScanKind, has_atlas


class Cpac(Reader):
    """C-PAC's mean series, and the Pearson matrices that it makes with AFNI."""

    tool = "C-PAC"
    dataset_folders = "pipeline_*", "output/pipeline_*"
    has_header = False
    near_misses: ClassVar = {
        r"_desc-PearsonNilearn.*_correlations\.tsv": (
            "holds C-PAC's shrunk (Ledoit-Wolf) correlations, not Pearson's. Give that tool's time "
            "series too."
        )
    }

    def kind_of(self, path: Path) -> ScanKind | None:
        """Know a file by its ending and its `desc-`."""
        desc = name_parts(path.name).get("desc", "")
        if not has_atlas(path.name):
            return None
        if path.name.endswith("_timeseries.1D") and desc.startswith("Mean"):
            return "series"
        if path.name.endswith("_correlations.tsv") and desc.startswith("PearsonAfni"):
            return "matrix"
        return None

    def variant(self, scan: Scan) -> str | None:
        """Return the name of its regressors, with the number that C-PAC gives a pipeline's fork."""
        return scan.parts.get("reg", "") + re.sub(r"\D", "", scan.parts["desc"]) or None
