"""The dataset that `bidsnet import` writes. A later import can add to it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bidsnet import __version__
from bidsnet.bids import formatting
from bidsnet.bids.atlases import read_regions, region_table_path
from bidsnet.bids.derivatives import UNVALIDATED, write_region_table
from bidsnet.bids.discovery import generated_by
from bidsnet.bids.layouts import Layout
from bidsnet.bids.patterns import LooseFile
from bidsnet.bids.reading import sidecar_of
from bidsnet.bids.tables import read_table
from bidsnet.errors import DataError, OutputError
from bidsnet.networks import MatrixNetwork
from bidsnet.storage import read_own_json, write_atomically, write_json

IMPORTER = "bidsnet import"
People = dict[str, dict[str, str]]
"""Each participant's columns."""
_README = """Region series or Pearson matrices, made into a BIDS derivative dataset by
`bidsnet import`. The JSON file beside each table names the file that it came from.
"""


@dataclass(frozen=True)
class ImportedDataset:
    root: Path

    def check_is_ours(self) -> None:
        is_in_use = self.root.is_file() or any(self.root.glob("[!.]*"))
        if is_in_use and generated_by(self.root) != IMPORTER:
            raise OutputError(f"{self.root} holds other data. Import into a new folder.")

    def check_regions(self, layout: Layout) -> None:
        path = region_table_path(self.root, layout.atlas.label)
        if path.exists() and read_regions(path, "").names != layout.atlas.names:
            raise DataError(
                f"{path} lists other regions than these files have. Give them an --atlas of "
                "their own, or import into a new folder."
            )

    def check_scan(self, file: LooseFile, layout: Layout) -> None:
        """A scan is only ever replaced from the file that it came from."""
        path = self.scan_path(file, layout)
        origin = (read_own_json(sidecar_of(path)) or {}).get("ImportedFrom")
        if origin not in (None, str(file.path.absolute())):
            raise DataError(
                f"{file.path} has the duplicate id {file.participant}: {path} is there already, "
                f"from {origin}. Tell them apart with --id, or import into a new folder."
            )

    def scan_path(self, file: LooseFile, layout: Layout) -> Path:
        is_series = layout.kind == "series"
        entities = {key: v for key, v in file.entities.items() if key not in ("atlas", "desc")}
        entities["atlas"] = layout.atlas.label
        entities["stat"] = "mean" if is_series else "pearsoncorrelation"
        entities |= {key: value for key, value in file.entities.items() if key == "desc"}
        name = "".join(f"{key}-{value}_" for key, value in entities.items())
        session = f"ses-{entities['ses']}" if "ses" in entities else ""
        folder = self.root / file.participant / session / "func"
        return folder / f"{name}{'timeseries' if is_series else 'relmat'}.tsv"

    def create(self) -> None:
        description = {"Name": self.root.resolve().name, "BIDSVersion": "1.11.1"}
        origin = {"Name": IMPORTER, "Version": __version__}
        if generated_by(self.root) is None:
            description |= {"DatasetType": "derivative"}
            write_json(
                self.root / "dataset_description.json", description | {"GeneratedBy": [origin]}
            )
            write_atomically(self.root / ".bidsignore", "".join(f"{x}\n" for x in UNVALIDATED))
            write_atomically(self.root / "README", _README)

    def write_regions(self, layout: Layout) -> None:
        """An earlier table stays, with whatever the user has added, unless this one says more."""
        path = region_table_path(self.root, layout.atlas.label)
        if not path.exists() or (
            layout.atlas.coordinates and not read_regions(path, "").coordinates
        ):
            write_region_table(path, layout.atlas, {})

    def write_scan(
        self, file: LooseFile, layout: Layout, values: np.ndarray, repetition_time: float | None
    ) -> None:
        path, names = self.scan_path(file, layout), layout.atlas.names
        timing = {"RepetitionTime": repetition_time} if repetition_time else {}
        write_json(sidecar_of(path), {"ImportedFrom": str(file.path.absolute()), **timing})
        if layout.kind == "series":
            write_atomically(path, formatting.series_tsv(values, names))
        else:
            network = MatrixNetwork(names, np.isnan(values.diagonal()), values)
            write_atomically(path, formatting.matrix_tsv(network))

    def people(self) -> People:
        path = self.root / "participants.tsv"
        if not path.exists():
            return {}
        table = read_table(path, ["participant_id"])
        columns = [
            (i, x) for i, x in enumerate(table.header) if i != table.position("participant_id")
        ]
        rows = zip(table.texts("participant_id"), table.rows, strict=True)
        return {person: {name: row[i] for i, name in columns} for person, row in rows}

    def write_people(self, people: People) -> None:
        columns = list(dict.fromkeys(name for row in people.values() for name in row))
        rows = [[p, *(people[p].get(name) or "n/a" for name in columns)] for p in sorted(people)]
        content = formatting.text_rows([["participant_id", *columns], *rows])
        write_atomically(self.root / "participants.tsv", content)
