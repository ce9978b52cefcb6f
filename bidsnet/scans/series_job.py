"""One scan's way from its files to its region series."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from bidsnet.errors import DataError, UnusableScanError
from bidsnet.io.datasets.choosing import Extraction
from bidsnet.io.formats.files import naming_in_errors, require_file
from bidsnet.io.formats.series import read_series, without_gaps
from bidsnet.io.outputs.derivatives import Derivatives, write_series
from bidsnet.io.outputs.sidecar_files import check_earlier_release, current_sidecar
from bidsnet.io.readers.contract import Scan
from bidsnet.io.readers.facts import Facts, quality_of
from bidsnet.io.readers.fmriprep import ImageRun
from bidsnet.io.readers.stored import read_stored
from bidsnet.networks import check_series, missing_regions
from bidsnet.signals.quality import Limits
from bidsnet.signals.recipes import parse_recipe
from bidsnet.util.keys import digest
from bidsnet.util.storage import fingerprint

# Raise this when reading, extraction or denoising changes the series of an unchanged scan.
_SERIES_VERSION = 2


@dataclass(eq=False)
class SeriesJob:
    """Gives one scan's region series. Those of an image are extracted once, and then reused."""

    derivatives: Derivatives
    scan: Scan
    extraction: Extraction
    siblings: Sequence[Extraction]
    """Other atlases, whose series are written too if the image has to be read."""
    limits: Limits
    table_motion: float | None = None
    """The mean motion that is held to the limit if the scan's own files give none."""
    copies_stored: bool = False
    """Whether stored series are written too. Those of an image always are."""
    has_written: bool = False
    facts: Facts = field(default_factory=dict)
    """What is known of the run so far, even if it ends in an error."""

    @property
    def key(self) -> str:
        """Identifies the scan's signals, once `run` has been called."""
        return self._key(self.extraction)

    def run(self) -> np.ndarray:
        """Return the series, or a stored matrix. A run past a limit raises its reason."""
        scan, extraction, reader = self.scan, self.extraction, self.scan.reader
        require_file(scan.path)
        self._interval = reader.repetition_time(scan)
        image = None
        if scan.kind == "bold":
            image = ImageRun(scan, parse_recipe(extraction.denoise or "none"), self._interval)
            self._note_inputs(image.companions, image.recipe.terms)
        else:
            declared = reader.declared(scan, extraction.atlas)
            self._note_inputs(reader.companions(scan), [reader.identity_, declared])

        is_written = scan.kind == "bold" or (scan.kind == "series" and self.copies_stored)
        if is_written and (earlier := self._current(extraction)):
            self._admit(earlier)
            return read_series(self._path(extraction), extraction.atlas.names)
        if image:
            return without_gaps(self._from_image(image))
        values, facts = read_stored(scan, extraction.atlas, extraction.min_coverage)
        self._admit(facts)
        if scan.is_matrix:
            return values
        if is_written:
            self.facts = self._write(extraction, values, facts)
        else:
            self.facts = facts | self._mark_missing(extraction, values)
            self._check_earlier_release(extraction, values)
        # A row may prove to be a gap only now that other rows, or some regions, are gone.
        is_cut = self.facts["MissingRegions"] or self.facts.get("NumberOfVolumesDiscarded")
        return without_gaps(values) if is_cut else values

    def _note_inputs(self, companions: Sequence[Path], processing: Any) -> None:
        self._sources = [self.scan.path, *map(require_file, companions)]
        self._inputs = [*map(fingerprint, self._sources), self._interval, processing]

    def _from_image(self, image: ImageRun) -> np.ndarray:
        self._admit(image.facts)
        image.check()
        # What is wrong with another atlas is reported in that one's turn.
        siblings = []
        for sibling in self.siblings:
            with suppress(DataError):
                if not self._current(sibling):
                    image.members(sibling.atlas)
                    siblings.append(sibling)

        def write(extraction: Extraction, series: np.ndarray, coverage: np.ndarray) -> Facts:
            series[:, coverage < extraction.min_coverage] = np.nan
            return self._write(extraction, series, image.facts | {"Coverage": coverage.round(4)})

        atlases = [extraction.atlas for extraction in (self.extraction, *siblings)]
        (series, coverage), *others = image.extract(atlases)
        for sibling, extracted in zip(siblings, others, strict=True):
            with suppress(DataError):
                write(sibling, *extracted)
        self.facts = write(self.extraction, series, coverage)
        return series

    def _admit(self, facts: Facts) -> None:
        """Hold the run to the quality limits."""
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

    def _mark_missing(self, extraction: Extraction, series: np.ndarray) -> Facts:
        """Check the series, and fill the regions that have no signal with NaN."""
        names = extraction.atlas.names
        with naming_in_errors(self.scan.path):
            check_series(series, names)
            is_missing = missing_regions(series)
            if np.count_nonzero(~is_missing) < 2:
                hint = " Check that the atlas is in its space." if extraction.from_images else ""
                raise UnusableScanError(f"Fewer than two regions have a signal.{hint}")
        series[:, is_missing] = np.nan
        return {"MissingRegions": [names[i] for i in np.flatnonzero(is_missing)]}

    def _write(self, extraction: Extraction, series: np.ndarray, facts: Facts) -> Facts:
        facts = facts | {
            **self._mark_missing(extraction, series),
            # In Hz; else BIDS's word for one row per volume. It is never guessed.
            "SamplingFrequency": 1 / self._interval if self._interval else "TR",
            "Key": self._key(extraction),
            "Sources": [self.derivatives.uri(source) for source in self._sources],
        }
        self._check_earlier_release(extraction, series)
        write_series(self._path(extraction), series, extraction.atlas, facts)
        self.has_written = True
        return facts

    def _check_earlier_release(self, extraction: Extraction, series: np.ndarray) -> None:
        path, names = self._path(extraction), extraction.atlas.names
        check_earlier_release(path, lambda: _are_alike(read_series(path, names), series))


def _are_alike(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two series agree to within rounding, in the regions that both have."""
    if first.shape != second.shape:
        return False
    return not np.any(np.abs(first - second) > 1e-3 * np.nanstd(second))
