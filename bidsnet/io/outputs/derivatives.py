"""The output dataset: its description, its atlases, and each scan's tables."""

import logging
import secrets
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bidsnet import __version__
from bidsnet.errors import OutputError
from bidsnet.io.atlases.atlas_files import region_table_path
from bidsnet.io.datasets.choosing import Extraction
from bidsnet.io.datasets.discovery import generated_by, read_description
from bidsnet.io.formats import tsv
from bidsnet.io.formats.files import read_json, read_text, sidecar_of
from bidsnet.io.outputs.origin import compare_origin, record_origin
from bidsnet.io.outputs.sidecar_files import FORMAT_VERSION, describe_columns, write_with_sidecar
from bidsnet.io.readers.contract import Scan
from bidsnet.networks import Hypergraph, Network
from bidsnet.signals.atlas import Atlas
from bidsnet.util.keys import digest
from bidsnet.util.storage import read_written_json, write_atomically, write_json

logger = logging.getLogger(__name__)
_FEWEST_TO_JUDGE = 3
# Suffixes that BIDS has proposed but not merged, and what it does not cover.
UNVALIDATED = [
    "*_timeseries.*",
    "*_relmat.*",
    "*_hyperedges.*",
    "atlas-*_dseg.*",
    "atlas-*_description.json",  # The validator takes it for a sidecar without an image.
    "group",
    "*.html",
]
_README = """Region series and brain networks for each scan (sub-*), and cross-validated
predictions (group), made by bidsnet. The JSON file beside each table describes its columns,
parameters and sources. Each analysis in group has a report.html to start from, and each
participant a page in their folder.
"""
_HYPEREDGE_COLUMNS = {
    "centroid": "The region whose series was regressed on the other regions'.",
    "level": "The penalty, as a fraction of the smallest one that selects nothing.",
    "member": "A region with a non-zero weight. With the centroid, these form a hyper-edge.",
    "weight": "Its regression weight, for z-scored series.",
}
_REGION_COLUMNS = {
    "index": "The region's value in the label image, or its number.",
    "name": "The region's name in every table.",
    **{axis: f"The {axis} coordinate of its centre, in mm." for axis in "xyz"},
    "network": "The network or group that it belongs to.",
}


@dataclass(frozen=True)
class Derivatives:
    root: Path
    source_root: Path

    def check_is_ours(self) -> None:
        is_dataset = (self.root / "dataset_description.json").exists()
        if is_dataset and generated_by(self.root) != "bidsnet":
            raise OutputError(
                f"{self.root} holds a dataset that bidsnet did not write. Give a folder of its "
                f"own, such as {self.root / 'derivatives' / 'bidsnet'}."
            )
        for folder in (self.root.resolve(), *self.root.resolve().parents):
            if (folder / "analysis.toml").is_file() and (folder / "metrics.json").is_file():
                raise OutputError(
                    f"{folder} holds the results of an analysis, and is no place for other "
                    "output. Give an output folder outside it."
                )

    def check_source(self, is_partial: bool) -> None:
        """Refuse another dataset's folder. One that has moved or grown is still the same.

        A job that was given a copy of only its own participants `is_partial`.
        """
        description = read_description(self.root)
        earlier, now = (description.get("SourceDatasets") or [self._source])[0], self._source
        found, has_moved = compare_origin(self.root, self.source_root), earlier != now
        names = earlier.get("Name"), now.get("Name")
        is_renamed = all(names) and names[0] != names[1]
        cause = f"it is named {names[0]!r}, and this one {names[1]!r}"
        is_same = bool(found.same) or earlier.get("URL") == now["URL"] or not is_renamed
        if is_same and any(found):
            n_same, is_unseen = found.same + found.named, is_partial and not is_renamed
            is_same = n_same >= found.changed + (0 if is_unseen else found.absent)
            # A first try on a scan or two is often made again, and has no results to lose.
            has_results = (self.root / "group").exists() or (self.root / "predictions.tsv").exists()
            is_same |= sum(found) < _FEWEST_TO_JUDGE and not (has_moved or has_results)
            cause = f"{n_same} of the {sum(found)} scans that were compared are the same here"
        if not is_same:
            raise OutputError(
                f"{self.root} holds the results of another dataset than {self.source_root}: "
                f"{cause}. Give each dataset its own output folder, also when its scans have been "
                "made again."
            )
        if earlier.get("URL") != now["URL"]:
            logger.info("%s was made from %s, which has moved.", self.root, earlier.get("URL"))

    def record_source(self, scans: Sequence[Scan]) -> None:
        record_origin(self.root, self.source_root, scans)

    @property
    def _source(self) -> dict[str, str]:
        name = read_description(self.source_root).get("Name")
        return {"URL": self.source_root.resolve().as_uri()} | ({"Name": name} if name else {})

    def create(self) -> None:
        description: dict[str, Any] = {
            "BIDSVersion": "1.11.1",
            "DatasetType": "derivative",
            "GeneratedBy": [{"Name": "bidsnet", "Version": __version__}],
            "SourceDatasets": [self._source],
            "DatasetLinks": {"source": self._source["URL"]},
        }
        path = self.root / "dataset_description.json"
        try:
            # What the user has added, such as authors and a licence, stays.
            earlier = read_json(path) if path.exists() else {}
            for key in ("GeneratedBy", "SourceDatasets"):
                description[key] += earlier.get(key, [])[1:]
            description["DatasetLinks"] = (
                earlier.get("DatasetLinks", {}) | description["DatasetLinks"]
            )
            write_json(path, {"Name": "bidsnet"} | earlier | description)
            ignore = self.root / ".bidsignore"
            lines = read_text(ignore).splitlines() if ignore.exists() else []
            write_atomically(ignore, "".join(f"{x}\n" for x in dict.fromkeys(lines + UNVALIDATED)))
            if not (self.root / "README").exists():
                write_atomically(self.root / "README", _README)
        except OSError as error:
            raise OutputError(
                f"{self.root} cannot be written ({error.strerror}). Give a folder "
                "that you may write to."
            ) from None

    def record(self, extraction: Extraction) -> bool:
        """Write the choices that a later group run takes over. Return whether they are new."""
        choices = {
            "atlas": extraction.atlas_option,
            "label": extraction.atlas.label,
            "denoise": extraction.denoise,
            "space": extraction.space,
        }
        path = self._record_path(extraction)
        is_new = not path.exists()
        write_json(path, {**choices, "FormatVersion": FORMAT_VERSION})
        return is_new

    def forget(self, extraction: Extraction) -> None:
        self._record_path(extraction).unlink(missing_ok=True)

    def recorded(self) -> list[dict[str, Any]]:
        paths = sorted((self.root / "code").glob("extraction-*.json"))
        return [record for record in map(read_written_json, paths) if record]

    def record_limits(self, extraction: Extraction, limits: dict[str, float]) -> None:
        """Write the participant level's quality limits, for the group level to take over."""
        path = self._record_path(extraction, "limits")
        if limits:
            write_json(path, {"limits": limits, "FormatVersion": FORMAT_VERSION})
        else:
            path.unlink(missing_ok=True)

    def recorded_limits(self, extraction: Extraction) -> dict[str, float]:
        return (read_written_json(self._record_path(extraction, "limits")) or {}).get("limits", {})

    def series_path(self, scan: Scan, extraction: Extraction) -> Path:
        return self._path(scan, extraction, "mean", "", "timeseries")

    def network_path(
        self, scan: Scan, extraction: Extraction, statistic: str, variant: str, kind: str
    ) -> Path:
        suffix = "hyperedges" if kind == "hypergraph" else "relmat"
        return self._path(scan, extraction, statistic, variant, suffix)

    def page_path(self, participant: str) -> Path:
        return self.root / participant / f"{participant}.html"

    def panels_folder(self, participant: str) -> Path:
        """Holds each scan's part of the page, so that one job's page keeps another's scans."""
        return self.root / participant / ".panels"

    def uri(self, path: Path) -> str:
        """The BIDS URI of an input file."""
        return f"bids:source:{path.relative_to(self.source_root).as_posix()}"

    def _path(
        self, scan: Scan, extraction: Extraction, statistic: str, variant: str, suffix: str
    ) -> Path:
        desc = extraction.desc + variant
        name = f"{scan.source}_atlas-{extraction.atlas.label}_stat-{statistic}"
        name += f"{'_desc-' + desc if desc else ''}_{suffix}.tsv"
        return self.root / scan.participant / (scan.session or "") / "func" / name

    def _record_path(self, extraction: Extraction, kind: str = "extraction") -> Path:
        name = digest(extraction.atlas.label, extraction.denoise, extraction.space)[:8]
        return self.root / "code" / f"{kind}-{name}.json"

    def write_atlas(self, extraction: Extraction) -> None:
        atlas = extraction.atlas
        path = region_table_path(self.root, atlas.label)
        key = extraction.atlas_key
        earlier = read_written_json(sidecar_of(path))
        if isinstance(earlier, dict) and earlier.get("Key", key) != key:
            raise OutputError(
                f"{self.root} has results for other regions that are also labelled {atlas.label}. "
                "Rename the atlas, or give another output folder."
            )
        write_region_table(path, atlas, {"Key": key})


def write_region_table(path: Path, atlas: Atlas, metadata: dict[str, Any]) -> None:
    columns: dict[str, Any] = {"index": atlas.indices, "name": atlas.names}
    if atlas.coordinates:
        columns |= dict(zip("xyz", zip(*atlas.coordinates, strict=True), strict=True))
    if atlas.networks:
        columns["network"] = [network or "n/a" for network in atlas.networks]
    content = tsv.text_rows([list(columns), *zip(*columns.values(), strict=True)])
    descriptions = describe_columns({name: _REGION_COLUMNS[name] for name in columns})
    write_with_sidecar(path, content, descriptions | metadata)
    about = path.with_name(f"atlas-{atlas.label}_description.json")
    if not about.exists():  # BIDS asks for it, and only the user knows the rest
        licence = "That of the atlas's makers, which bidsnet does not know."
        write_json(about, {"Name": atlas.label, "License": licence})


def write_log(root: Path, level: str, text: str) -> None:
    if generated_by(root) == "bidsnet":
        name = f"{time.strftime('%Y%m%d-%H%M%S')}_{level}_{secrets.token_hex(3)}.log"
        with suppress(OSError):  # a full disk must not hide the error that it caused
            write_atomically(root / "logs" / name, text)


def write_series(path: Path, series: np.ndarray, atlas: Atlas, metadata: dict[str, Any]) -> None:
    content = tsv.series_tsv(series, atlas.names)
    description = "Each region's mean signal: a row for each volume, n/a for a missing region."
    fields = {"Description": description, "Columns": atlas.names, "NumberOfVolumes": len(series)}
    write_with_sidecar(path, content, fields | metadata | {"Bytes": len(content)})


def write_network(path: Path, network: Network, atlas: Atlas, metadata: dict[str, Any]) -> None:
    fields: dict[str, Any]
    if isinstance(network, Hypergraph):
        content = tsv.hyperedges_tsv(network)
        fields = describe_columns(_HYPEREDGE_COLUMNS) | {"Levels": network.levels}
    else:
        content = tsv.matrix_tsv(network)
        fields = describe_columns({"Node": "The row's region. Each other column is a region."})
        is_symmetric = np.allclose(network.matrix, network.matrix.T, equal_nan=True)
        fields |= {"Weighted": True, "Directed": not is_symmetric, "ValidDiagonal": False}
    fields["NodeFiles"] = [f"bids::{region_table_path(Path(), atlas.label)}"]
    write_with_sidecar(path, content, metadata | fields | {"Bytes": len(content)})
