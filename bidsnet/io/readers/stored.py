"""Series and matrices as XCP-D, giga_connectome, HALFpipe and C-PAC store them."""

from functools import cached_property
from pathlib import Path

import numpy as np

from bidsnet.io.formats.arrays import read_array
from bidsnet.io.formats.series import is_observed, read_matrix, read_region_names, read_volumes
from bidsnet.io.readers import xcpd
from bidsnet.io.readers.contract import Scan
from bidsnet.io.readers.facts import Facts, censoring_facts
from bidsnet.io.readers.sidecars import metadata_of, number
from bidsnet.signals.atlas import Atlas


def region_names(scan: Scan) -> list[str]:
    """From the header; where the tool writes none, the regions' numbers."""
    if scan.tool not in ("halfpipe", "cpac"):
        return read_region_names(scan.path)
    array = read_array(scan.path)
    return list(array.columns or map(str, range(1, array.values.shape[1] + 1)))


class StoredRun:
    def __init__(self, scan: Scan, atlas: Atlas) -> None:
        self.scan, self.atlas = scan, atlas
        self._tables = xcpd.Tables.beside(scan)

    @property
    def companions(self) -> list[Path]:
        """The other tables that the results depend on."""
        return self._tables.paths

    @cached_property
    def declared(self) -> Facts:
        """What the sidecars say of the run's quality."""
        said = {key.casefold(): value for key, value in metadata_of(self.scan).items()}
        facts: Facts = {}
        mean_fd = number(said.get("meanframewisedisplacement", said.get("fdmean")))
        if mean_fd is not None:
            facts["MeanFramewiseDisplacement"] = mean_fd
        if self.scan.tool == "giga_connectome" and isinstance(said.get("confoundregressors"), list):
            facts["ConfoundRegressors"] = said["confoundregressors"]
        coverage = said.get("coverage")
        indices = self.atlas.indices
        if isinstance(coverage, list) and len(indices) < len(coverage) == max(indices):
            coverage = [coverage[index - 1] for index in indices]  # one for each value
        if isinstance(coverage, list) and len(coverage) == len(indices):
            facts["Coverage"] = [number(share) or 0.0 for share in coverage]
        return facts

    def read(self) -> tuple[np.ndarray, Facts]:
        """The kept volumes × regions, or regions × regions."""
        path, names = self.scan.path, self.atlas.names
        facts = self.declared | self._tables.facts(names)
        if self.scan.kind == "matrix":
            return self._unnamed() if self._has_no_names else read_matrix(path, names), facts
        series = self._unnamed() if self._has_no_names else read_volumes(path, names)
        series = self._tables.censored(series, facts, path)
        is_real = is_observed(series)
        if not is_real.all():
            is_kept = np.ones(len(series) + facts.get("NumberOfVolumesDiscarded", 0), bool)
            is_kept[np.array(facts.get("DiscardedVolumes", ()), int) - 1] = False
            is_kept[is_kept] = is_real
            facts |= censoring_facts(is_kept)
        series = np.ascontiguousarray(series[is_real])
        facts["NumberOfVolumes"] = len(series)
        if "ConfoundRegressors" in facts:
            facts["DegreesOfFreedom"] = max(0, len(series) - len(facts["ConfoundRegressors"]) - 1)
        return series, facts

    @property
    def _has_no_names(self) -> bool:
        """giga_connectome's header only counts the columns."""
        if self.scan.tool != "giga_connectome":
            return self.scan.tool is not None
        header = read_region_names(self.scan.path)
        return header == list(map(str, range(len(header))))

    def _unnamed(self) -> np.ndarray:
        array = read_array(self.scan.path)
        return array.series(self.atlas) if self.scan.kind == "series" else array.matrix(self.atlas)
