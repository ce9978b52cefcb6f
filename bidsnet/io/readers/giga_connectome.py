"""giga_connectome's series. Its matrices are shrunk, so they are never used."""

import re
from pathlib import Path
from typing import ClassVar

import numpy as np

from bidsnet.io.formats.entities import name_parts
from bidsnet.io.readers.contract import Reader, Scan, ScanKind, is_mean_series, read_unnamed
from bidsnet.io.readers.facts import Facts
from bidsnet.signals.atlas import Atlas

# From version 0.6 on, and in 0.5, where it starts with the atlas's size.
_DESC = r"denoise[^d]|.+(Simple|Scrubbing\.\d|Acompcor50|Icaaroma)(\+gsr)?$"


class GigaConnectome(Reader):
    """giga_connectome's series, under each of its denoising strategies."""

    tool = "giga_connectome"
    counts_regions = True
    near_misses: ClassVar = {
        r"_meas-PearsonCorrelation.*_relmat\.tsv": (
            "holds giga_connectome's shrunk (Ledoit-Wolf) correlations, not Pearson's. Give that "
            "tool's time series too."
        )
    }

    def kind_of(self, path: Path) -> ScanKind | None:
        """Know a file by its `meas-`, or by the name of a strategy."""
        parts = name_parts(path.name)
        is_its_name = "meas" in parts or re.match(_DESC, parts.get("desc", ""))
        return "series" if is_its_name and is_mean_series(path.name) else None

    def read(self, scan: Scan, atlas: Atlas) -> np.ndarray:
        """Match the columns by position where the header only counts them from 0."""
        header = self.regions(scan)
        if header == list(map(str, range(len(header)))):
            return read_unnamed(scan, atlas)
        return super().read(scan, atlas)

    def declared(self, scan: Scan, atlas: Atlas) -> Facts:
        """Also read the regressors, from which the degrees of freedom follow."""
        facts = super().declared(scan, atlas)
        for key, value in scan.metadata.items():
            if key.casefold() == "confoundregressors" and isinstance(value, list):
                facts["ConfoundRegressors"] = value
        return facts
