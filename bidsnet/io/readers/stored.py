"""What is done to every tool's stored series or matrix once its reader has read it."""

import numpy as np

from bidsnet.errors import DataError
from bidsnet.io.formats.series import is_observed
from bidsnet.io.readers.contract import Scan
from bidsnet.io.readers.facts import Facts, censoring_facts, coverage_of
from bidsnet.signals.atlas import Atlas


def read_stored(scan: Scan, atlas: Atlas, min_coverage: float) -> tuple[np.ndarray, Facts]:
    """Return the kept volumes × regions, or regions × regions, and the facts of the run.

    Regions under `min_coverage` become missing.
    """
    values, facts = scan.reader.read_with_facts(scan, atlas)
    facts = scan.reader.declared(scan, atlas) | facts
    values, count = np.array(values, np.float64), len(atlas.names)
    has_regions = values.ndim == 2 and values.shape[1] == count
    if not has_regions or (scan.is_matrix and len(values) != count):
        raise DataError(
            f"{scan.path} was read as an array of the shape {values.shape}, but {atlas.label} has "
            f"{count} regions, which have to be the columns."
        )
    if scan.kind == "series":
        values, facts = drop_unobserved(values, facts)
    if (coverage := coverage_of(facts, None)) is not None:
        values[:, coverage < min_coverage] = np.nan
        if scan.is_matrix:
            values[coverage < min_coverage] = np.nan
    return values, facts


def drop_unobserved(series: np.ndarray, facts: Facts) -> tuple[np.ndarray, Facts]:
    """Drop the rows that are censored or padding, and count them among the facts."""
    is_real = is_observed(series)
    if not is_real.all():
        is_kept = np.ones(len(series) + facts.get("NumberOfVolumesDiscarded", 0), bool)
        is_kept[np.array(facts.get("DiscardedVolumes", ()), int) - 1] = False
        is_kept[is_kept] = is_real
        facts, series = facts | censoring_facts(is_kept), series[is_real]
    facts = facts | {"NumberOfVolumes": len(series)}
    if "ConfoundRegressors" in facts:
        facts["DegreesOfFreedom"] = max(0, len(series) - len(facts["ConfoundRegressors"]) - 1)
    return np.ascontiguousarray(series), facts
