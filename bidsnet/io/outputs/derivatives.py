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
from bidsnet.io.outputs.origin import find_source_conflict, record_origin, record_sample
from bidsnet.io.outputs.sidecar_files import FORMAT_VERSION, describe_columns, write_with_sidecar
from bidsnet.io.readers.contract import Scan
from bidsnet.networks import Hypergraph, Network
from bidsnet.signals.atlas import Atlas
from bidsnet.util.keys import digest
from bidsnet.util.storage import read_written_json, write_atomically, write_json

logger = logging.getLogger(__name__)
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
    """The output folder `root`, which holds what is made from the dataset at `source_root`."""

    root: Path
    source_root: Path

    def check_is_ours(self) -> None:
        """Refuse a folder that holds another tool's dataset, or lies in an analysis's results."""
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

        `is_partial` is for a job that was given a copy of only its own participants.
        """
        recorded = (read_description(self.root).get("SourceDatasets") or [self._source])[0]
        current = self._source
        cause = find_source_conflict(self.root, self.source_root, recorded, current, is_partial)
        if cause:
            raise OutputError(
                f"{self.root} holds the results of another dataset than {self.source_root}: "
                f"{cause}. Give each dataset its own output folder, "
                "also when its scans have been made again."
            )
        if recorded.get("URL") != current["URL"]:
            message = "%s records its source as %s, and this dataset is at %s."
            logger.info(message, self.root, recorded.get("URL"), current["URL"])

    def record_source(self, scans: Sequence[Scan], has_folders: bool) -> None:
        """Note which scans the folder is made from, for `check_source` to compare later.

        `has_folders` says whether each of these participants has a folder of results.
        """
        record = record_origin if has_folders else record_sample
        record(self.root, self.source_root, scans)

    @property
    def _source(self) -> dict[str, str]:
        name = read_description(self.source_root).get("Name")
        url = self.source_root.resolve().as_uri()
        return {"URL": url, "Name": name} if name else {"URL": url}

    def create(self) -> None:
        """Write or update the dataset's description and .bidsignore, and add a README."""
        description: dict[str, Any] = {
            "BIDSVersion": "1.11.1",
            "DatasetType": "derivative",
            "GeneratedBy": [{"Name": "bidsnet", "Version": __version__}],
            "SourceDatasets": [self._source],
        }
        path = self.root / "dataset_description.json"
        try:
            # What the user has added, such as authors and a licence, stays.
            earlier = read_json(path) if path.exists() else {}
            for key in ("GeneratedBy", "SourceDatasets"):
                description[key] += earlier.get(key, [])[1:]
            links = earlier.get("DatasetLinks", {})
            description["DatasetLinks"] = links | {"source": self._source["URL"]}
            write_json(path, {"Name": "bidsnet"} | earlier | description)
            ignore = self.root / ".bidsignore"
            lines = read_text(ignore).splitlines() if ignore.exists() else []
            write_atomically(ignore, "\n".join(dict.fromkeys(lines + UNVALIDATED)) + "\n")
            if not (self.root / "README").exists():
                write_atomically(self.root / "README", _README)
        except OSError as error:
            raise OutputError(
                f"{self.root} cannot be written ({error.strerror}). "
                "Give a folder that you may write to."
            ) from None

    def record(self, extraction: Extraction) -> bool:
        """Write the choices that a later group run takes over. Return whether they are new."""
        choices = {
            "atlas": extraction.atlas_option,
            "label": extraction.atlas.label,
            "denoise": extraction.denoise,
            "space": extraction.space,
        }
        path = self.record_path(extraction)
        is_new = not path.exists()
        write_json(path, {**choices, "FormatVersion": FORMAT_VERSION})
        return is_new

    def forget(self, extraction: Extraction) -> None:
        """Delete the choices that `record` wrote."""
        self.record_path(extraction).unlink(missing_ok=True)

    def recorded(self) -> list[dict[str, Any]]:
        """Read the choices of every extraction that is on record."""
        paths = sorted((self.root / "code").glob("extraction-*.json"))
        return [record for record in map(read_written_json, paths) if record]

    def record_limits(self, extraction: Extraction, limits: dict[str, float]) -> None:
        """Write the participant level's quality limits, for the group level to take over."""
        path = self.record_path(extraction, "limits")
        if limits:
            write_json(path, {"limits": limits, "FormatVersion": FORMAT_VERSION})
        else:
            path.unlink(missing_ok=True)

    def recorded_limits(self, extraction: Extraction) -> dict[str, float]:
        """Read the quality limits that `record_limits` wrote; empty if there are none."""
        return (read_written_json(self.record_path(extraction, "limits")) or {}).get("limits", {})

    def series_path(self, scan: Scan, extraction: Extraction) -> Path:
        """Return the path of a scan's table of region series."""
        return self._path(scan, extraction, "mean", "", "timeseries")

    def network_path(
        self, scan: Scan, extraction: Extraction, statistic: str, variant: str, kind: str
    ) -> Path:
        """Return the path of a scan's network. `variant` is added to its `desc` entity."""
        suffix = "hyperedges" if kind == "hypergraph" else "relmat"
        return self._path(scan, extraction, statistic, variant, suffix)

    def page_path(self, participant: str) -> Path:
        """Return the path of a participant's HTML page."""
        return self.root / participant / f"{participant}.html"

    def panels_folder(self, participant: str) -> Path:
        """Return the folder that holds each scan's part of a participant's page.

        The parts are stored so that one job's page keeps another job's scans.
        """
        return self.root / participant / ".panels"

    def uri(self, path: Path) -> str:
        """Return the BIDS URI of an input file."""
        return f"bids:source:{path.relative_to(self.source_root).as_posix()}"

    def _path(
        self, scan: Scan, extraction: Extraction, statistic: str, variant: str, suffix: str
    ) -> Path:
        desc = extraction.desc + variant
        name = f"{scan.source}_atlas-{extraction.atlas.label}_stat-{statistic}"
        name += f"_desc-{desc}_{suffix}.tsv" if desc else f"_{suffix}.tsv"
        return self.root / scan.participant / (scan.session or "") / "func" / name

    def record_path(self, extraction: Extraction, kind: str = "extraction") -> Path:
        """Return the path of an extraction's record of its choices, or of its "limits"."""
        name = digest(extraction.atlas.label, extraction.denoise, extraction.space)[:8]
        return self.root / "code" / f"{kind}-{name}.json"

    def write_atlas(self, extraction: Extraction) -> None:
        """Write the atlas's table of regions. Refuse a label that other regions already have."""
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
    """Write an atlas's regions with a sidecar, and a description of it if there is none."""
    columns: dict[str, Any] = {"index": atlas.indices, "name": atlas.names}
    if atlas.coordinates:
        columns |= dict(zip("xyz", zip(*atlas.coordinates, strict=True), strict=True))
    if atlas.networks:
        columns["network"] = [network or "n/a" for network in atlas.networks]
    content = tsv.text_rows([list(columns), *zip(*columns.values(), strict=True)])
    descriptions = describe_columns({name: _REGION_COLUMNS[name] for name in columns})
    write_with_sidecar(path, content, descriptions | metadata)
    about_path = path.with_name(f"atlas-{atlas.label}_description.json")
    if not about_path.exists():  # BIDS asks for it, and only the user knows the rest
        licence = "That of the atlas's makers, which bidsnet does not know."
        write_json(about_path, {"Name": atlas.label, "License": licence})


def write_log(root: Path, level: str, text: str) -> None:
    """Write the log of one run into `logs`, if the folder is bidsnet's own."""
    if generated_by(root) == "bidsnet":
        name = f"{time.strftime('%Y%m%d-%H%M%S')}_{level}_{secrets.token_hex(3)}.log"
        with suppress(OSError):  # a full disk must not hide the error that it caused
            write_atomically(root / "logs" / name, text)


def write_series(path: Path, series: np.ndarray, atlas: Atlas, metadata: dict[str, Any]) -> None:
    """Write volumes × the atlas's regions, with `metadata` in the sidecar."""
    content = tsv.series_tsv(series, atlas.names)
    description = "Each region's mean signal: a row for each volume, n/a for a missing region."
    fields = {"Description": description, "Columns": atlas.names, "NumberOfVolumes": len(series)}
    write_with_sidecar(path, content, fields | metadata | {"Bytes": len(content)})


def write_network(path: Path, network: Network, atlas: Atlas, metadata: dict[str, Any]) -> None:
    """Write a matrix or a hypergraph, with `metadata` in the sidecar."""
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
