"""The dataset that `bidsnet import` writes. A later import can add to it."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bidsnet import __version__
from bidsnet.errors import DataError, OutputError, UsageError
from bidsnet.io.atlases.atlas_files import read_regions, region_table_path
from bidsnet.io.datasets.discovery import generated_by
from bidsnet.io.formats import tsv
from bidsnet.io.formats.entities import name_parts
from bidsnet.io.loose.orientation import Layout
from bidsnet.io.loose.path_patterns import LooseFile
from bidsnet.io.outputs.derivatives import UNVALIDATED, write_region_table
from bidsnet.io.outputs.origin import content_fingerprint
from bidsnet.io.outputs.sidecar_files import check_earlier_release, read_sidecar, write_with_sidecar
from bidsnet.io.readers.weights import WEIGHTS
from bidsnet.networks import MatrixNetwork
from bidsnet.util.storage import write_atomically, write_json
from bidsnet.util.text import listing

logger = logging.getLogger(__name__)
IMPORTER = "bidsnet import"
_README = """Region series or matrices, made into a BIDS derivative dataset by
`bidsnet import`. The JSON file beside each table names the file that it came from.
"""


@dataclass(frozen=True)
class ImportedDataset:
    """The folder that an import writes to, with the checks that protect what it already holds."""

    root: Path

    def check_is_ours(self) -> None:
        """Refuse a folder that holds anything but an earlier import."""
        is_in_use = self.root.is_file() or any(self.root.glob("[!.]*"))
        if is_in_use and generated_by(self.root) != IMPORTER:
            raise OutputError(f"{self.root} holds other data. Import into a new folder.")

    def check_regions(self, layout: Layout) -> None:
        """Refuse regions that differ from those of an earlier import under the same atlas label."""
        path = region_table_path(self.root, layout.atlas.label)
        if path.exists() and read_regions(path, "").names != layout.atlas.names:
            raise DataError(
                f"{path} lists other regions than these files have. Give them an --atlas of "
                "their own, or import into a new folder."
            )

    def check_scans(self, files: Sequence[LooseFile], layout: Layout) -> None:
        """Refuse files that would replace other scans.

        A scan is replaced only from its own file, which may have moved or been made again.
        """
        changed = []
        n_same = 0
        for file in files:
            path = self.scan_path(file, layout)
            earlier = read_sidecar(path) or {}
            origin, fingerprint = earlier.get("ImportedFrom"), earlier.get("Fingerprint")
            if fingerprint and fingerprint == content_fingerprint(file.path):
                n_same += 1
            elif origin not in (None, str(file.path.absolute())):
                raise DataError(
                    f"{file.path} has the duplicate id {file.participant}: "
                    f"{path} is there already, from {origin}. "
                    "Tell them apart with --id, or import into a new folder."
                )
            elif fingerprint and path.exists():
                changed.append(file.participant)
        if len(changed) > max(n_same, 1):
            raise OutputError(
                f"{self.root} has other scans of {listing(changed, 3)} than these files hold. "
                "Import another study into a new folder or, if these were made again, delete "
                "those people's folders first."
            )

    def check_tasks(self, files: Sequence[LooseFile], layout: Layout) -> None:
        """Refuse to put weights and other scans under one task and atlas."""
        tasks = {file.entities["task"] for file in files}
        for path in self.root.glob(f"sub-*/**/*_atlas-{layout.atlas.label}_*.tsv"):
            parts = name_parts(path.name)
            differs = (parts.get("stat") == WEIGHTS) != (layout.holds == "weights")
            if differs and parts.get("task") in tasks:
                raise UsageError(
                    f"{path} has this task and atlas already, and weights cannot share those with "
                    "series or correlations. Give another --task."
                )

    def was_fisher_z(self, label: str) -> bool:
        """Whether an atlas's matrices that are there already were converted from Fisher z."""
        first = next(self.root.glob(f"sub-*/**/*_atlas-{label}_stat-pearson*relmat.tsv"), None)
        return first is not None and "ConvertedFrom" in (read_sidecar(first) or {})

    def scan_path(self, file: LooseFile, layout: Layout) -> Path:
        """Return the path of the table that a loose file becomes."""
        is_series = layout.kind == "series"
        entities = {key: label for key, label in file.entities.items() if key != "desc"}
        entities["atlas"] = layout.atlas.label
        of_matrix = WEIGHTS if layout.holds == "weights" else "pearsoncorrelation"
        entities["stat"] = "mean" if is_series else of_matrix
        if "desc" in file.entities:  # it comes last in a name
            entities["desc"] = file.entities["desc"]
        name = "".join(f"{key}-{value}_" for key, value in entities.items())
        suffix = "timeseries" if is_series else "relmat"
        session = f"ses-{entities['ses']}" if "ses" in entities else ""
        return self.root / file.participant / session / "func" / f"{name}{suffix}.tsv"

    def create(self) -> None:
        """Write the dataset's description, .bidsignore and README, unless it has a description."""
        if generated_by(self.root) is not None:
            return
        description = {
            "Name": self.root.resolve().name,
            "BIDSVersion": "1.11.1",
            "DatasetType": "derivative",
            "GeneratedBy": [{"Name": IMPORTER, "Version": __version__}],
        }
        write_json(self.root / "dataset_description.json", description)
        write_atomically(self.root / ".bidsignore", "\n".join(UNVALIDATED) + "\n")
        write_atomically(self.root / "README", _README)

    def write_regions(self, layout: Layout) -> None:
        """Write the table of regions.

        An earlier table stays, with whatever the user has added, unless this one adds coordinates.
        """
        path = region_table_path(self.root, layout.atlas.label)
        if path.exists() and (not layout.atlas.coordinates or read_regions(path, "").coordinates):
            return
        try:
            write_region_table(path, layout.atlas, {})
        except OutputError:
            logger.warning("%s was edited, so it stays without coordinates.", path)

    def write_scan(
        self, file: LooseFile, layout: Layout, values: np.ndarray, repetition_time: float | None
    ) -> None:
        """Write one file's `values`, from `Layout.values`, and note which file that was."""
        path = self.scan_path(file, layout)
        names = layout.atlas.names
        earlier = read_sidecar(path) or {}
        if not repetition_time and "Checksums" not in earlier:  # it may have been added by hand
            repetition_time = earlier.get("RepetitionTime")
        timing = {"RepetitionTime": repetition_time} if repetition_time else {}
        if layout.kind == "series":
            content = tsv.series_tsv(values, names)
        else:
            content = tsv.matrix_tsv(MatrixNetwork(names, np.isnan(values.diagonal()), values))
        origin = {"ImportedFrom": str(file.path.absolute()), "Bytes": len(content)}
        origin["Fingerprint"] = content_fingerprint(file.path)
        if layout.holds == "fisher-z":
            origin["ConvertedFrom"] = "Fisher z"
        check_earlier_release(path, lambda: path.read_bytes() == content)
        write_with_sidecar(path, content, origin | timing)
