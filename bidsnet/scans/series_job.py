"""One scan's way from its files to the region series in the output folder."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from bidsnet.errors import DataError, UnusableScanError
from bidsnet.io.datasets.choosing import Extraction
from bidsnet.io.formats.files import naming_in_errors, require_file
from bidsnet.io.formats.series import read_series
from bidsnet.io.outputs.derivatives import Derivatives, write_series
from bidsnet.io.outputs.sidecar_files import check_earlier_release, current_sidecar
from bidsnet.io.readers import fmriprep
from bidsnet.io.readers.contract import Scan
from bidsnet.io.readers.facts import Facts, coverage_of, quality_of
from bidsnet.io.readers.sidecars import repetition_time
from bidsnet.io.readers.stored import StoredRun
from bidsnet.networks import check_series, missing_regions
from bidsnet.signals.quality import Limits
from bidsnet.signals.recipes import parse_recipe
from bidsnet.util.keys import digest
from bidsnet.util.storage import fingerprint

# Raise this when reading, extraction or denoising changes the series of an unchanged scan.
_SERIES_VERSION = 2
# The same for stored series alone, which spares reading every image again.
_STORED_VERSION = 1


def stored_values(
    scan: Scan, extraction: Extraction, run: StoredRun | None = None
) -> tuple[np.ndarray, Facts]:
    """Another tool's series or matrix, with the regions under the limit of coverage missing."""
    values, facts = (run or StoredRun(scan, extraction.atlas)).read()
    if (coverage := coverage_of(facts, None)) is not None:
        values[:, coverage < extraction.min_coverage] = np.nan
        if scan.kind == "matrix":
            values[coverage < extraction.min_coverage] = np.nan
    return values, facts


class SeriesJob:
    def __init__(
        self,
        derivatives: Derivatives,
        scan: Scan,
        extraction: Extraction,
        siblings: Sequence[Extraction],
        limits: Limits,
        table_motion: float | None = None,
    ) -> None:
        """`table_motion` is held to the limit if the scan's own files give no motion."""
        self.derivatives, self.scan, self.limits = derivatives, scan, limits
        self.extraction, self.siblings = extraction, siblings
        self.table_motion = table_motion
        self.facts: Facts = {}
        """What is known of the run so far, even if it ends in an error."""

    @property
    def key(self) -> str:
        return self._key(self.extraction)

    def run(self) -> np.ndarray | None:
        """The series, if they had to be written now. A run past a limit raises its reason."""
        scan, extraction = self.scan, self.extraction
        require_file(scan.path)
        self._interval = repetition_time(scan)
        run: fmriprep.Run | StoredRun
        if scan.kind == "bold":
            run = fmriprep.Run(scan, parse_recipe(extraction.denoise or "none"), self._interval)
        else:
            run = StoredRun(scan, extraction.atlas)
        self._sources = [scan.path, *map(require_file, run.companions)]
        said = [_STORED_VERSION, run.declared] if isinstance(run, StoredRun) else run.recipe.terms
        self._inputs = [*map(fingerprint, self._sources), self._interval, said]

        if scan.kind != "matrix" and (earlier := self._current(extraction)):
            self._admit(earlier)
            return None
        if isinstance(run, fmriprep.Run):
            return self._from_image(run)
        values, facts = stored_values(scan, extraction, run)
        self._admit(facts)
        if scan.kind == "matrix":
            return None
        self.facts = self._write(extraction, values, facts)
        return values

    def _from_image(self, run: fmriprep.Run) -> np.ndarray:
        self._admit(run.facts)
        run.check()
        due = [self.extraction]
        for sibling in self.siblings:
            # What is wrong with another atlas is reported in that one's turn.
            with suppress(DataError):
                if not self._current(sibling):
                    run.members(sibling.atlas)
                    due.append(sibling)
        results = run.extract([extraction.atlas for extraction in due])
        for extraction, (series, coverage) in reversed(list(zip(due, results, strict=True))):
            series[:, coverage < extraction.min_coverage] = np.nan
            with suppress(*() if extraction is self.extraction else (DataError,)):
                facts = self._write(extraction, series, run.facts | {"Coverage": coverage.round(4)})
        self.facts = facts
        return series

    def _admit(self, facts: Facts) -> None:
        self.facts = facts
        quality = quality_of(facts)
        if self.table_motion is not None:
            quality.setdefault("mean_fd", self.table_motion)
        if self.scan.kind == "bold":  # its coverage is found when the image is read
            quality.setdefault("coverage", 1.0)
        with naming_in_errors(self.scan.path):
            self.limits.check(quality)

    def _key(self, extraction: Extraction) -> str:
        return digest(_SERIES_VERSION, self._inputs, extraction.atlas_key, extraction.min_coverage)

    def _path(self, extraction: Extraction) -> Path:
        return self.derivatives.series_path(self.scan, extraction)

    def _current(self, extraction: Extraction) -> Facts | None:
        return current_sidecar(self._path(extraction), self._key(extraction))

    def _write(self, extraction: Extraction, series: np.ndarray, facts: Facts) -> Facts:
        names = extraction.atlas.names
        with naming_in_errors(self.scan.path):
            check_series(series, names)
            is_missing = missing_regions(series)
            if np.count_nonzero(~is_missing) < 2:
                hint = " Check that the atlas is in its space." * extraction.from_images
                raise UnusableScanError(f"Fewer than two regions have a signal.{hint}")
        series[:, is_missing] = np.nan
        facts = facts | {
            "MissingRegions": np.array(names)[is_missing].tolist(),
            # In Hz; else BIDS's word for one row per volume. It is never guessed.
            "SamplingFrequency": 1 / self._interval if self._interval else "TR",
            "Key": self._key(extraction),
            "Sources": [self.derivatives.uri(source) for source in self._sources],
        }
        path = self._path(extraction)
        check_earlier_release(path, lambda: _are_alike(read_series(path, names), series))
        write_series(path, series, extraction.atlas, facts)
        return facts


def _are_alike(first: np.ndarray, second: np.ndarray) -> bool:
    """To within rounding, in the regions that both have."""
    if first.shape != second.shape:
        return False
    return not np.any(np.abs(first - second) > 1e-3 * np.nanstd(second))
