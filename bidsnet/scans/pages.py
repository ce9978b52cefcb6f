"""Each participant's page: a panel for every scan, drawn while its arrays are at hand."""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bidsnet import __version__
from bidsnet.io.datasets.choosing import Extraction
from bidsnet.io.outputs.derivatives import Derivatives
from bidsnet.io.outputs.sidecar_files import refusal
from bidsnet.io.readers.contract import Scan
from bidsnet.io.readers.facts import Facts, coverage_of, quality_of
from bidsnet.networks import Network, Signals
from bidsnet.report.participant import ScanView, render_page, render_panel
from bidsnet.util.storage import write_atomically

_SEAL = b"<!-- checksum "


@dataclass(frozen=True)
class Panel:
    """One scan's part of its participant's page, which is kept as a file of its own."""

    derivatives: Derivatives
    scan: Scan
    extraction: Extraction
    subset: tuple[int, ...] | None

    def shows(self, key: str) -> bool:
        """Whether the panel on disk was drawn of the results with this key."""
        with suppress(OSError), self._path.open("rb") as file:
            return file.readline() == _stamp(key).encode()
        return False

    def write(
        self, key: str, facts: Facts, signals: Signals, networks: Mapping[str, Network]
    ) -> None:
        """Draw and write the panel of a usable scan."""
        panel = render_panel(self._view(facts), signals=signals, networks=networks)
        write_atomically(self._path, _stamp(key) + panel)

    def write_unusable(self, facts: Facts, reason: str) -> None:
        """Write a panel that says why the scan is not used."""
        reason = reason.replace(f"{self.scan.path}: ", "")  # the heading names the scan
        write_atomically(self._path, render_panel(self._view(facts), reason=reason))

    @property
    def _path(self) -> Path:
        name = self.derivatives.series_path(self.scan, self.extraction).stem
        return self.derivatives.panels_folder(self.scan.participant) / f"{name}.txt"

    def _view(self, facts: Facts) -> ScanView:
        extraction = self.extraction
        denoising = extraction.denoise if extraction.from_images else "as stored"
        if extraction.denoise and not extraction.from_images:
            denoising = f"as stored ({extraction.denoise})"
        displacement = facts.get("FramewiseDisplacement")
        return ScanView(
            name=self.scan.source.removeprefix(f"{self.scan.participant}_").replace("_", " "),
            atlas=extraction.atlas.only(self.subset),
            denoising=denoising or "",
            quality=quality_of(facts, self.subset),
            displacement=None if displacement is None else np.array(displacement, float),
            discarded=np.array(facts.get("DiscardedVolumes", ()), int) - 1,
            coverage=coverage_of(facts, self.subset),
            min_coverage=extraction.min_coverage,
        )


def write_pages(derivatives: Derivatives, participants: Sequence[str]) -> None:
    """Join each participant's panels into their page."""
    for participant in participants:
        paths = sorted(derivatives.panels_folder(participant).glob("sub-*.txt"))
        if not paths:
            continue
        page = render_page(participant, [path.read_text("utf-8") for path in paths]).encode()
        path = derivatives.page_path(participant)
        page += _seal(page)
        if not path.exists() or path.read_bytes() != page:
            check_page(path)
            write_atomically(path, page)


def check_page(path: Path) -> None:
    """Refuse to replace a page that is not bidsnet's own, or that was edited."""
    if not path.exists():
        return
    page = path.read_bytes()
    body = page[: -len(_seal(b""))]
    if _SEAL in page and page != body + _seal(body):
        raise refusal(path, "edited")
    if b"<footer>Made by bidsnet " not in page:
        raise refusal(path, "foreign")


def _seal(page: bytes) -> bytes:
    return _SEAL + hashlib.sha256(page).hexdigest().encode() + b" -->\n"


def _stamp(key: str) -> str:
    return f"<!-- {__version__} {key} -->\n"
