"""The folder of one analysis, `group/NAME`."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from tomllib import loads
from typing import Any, Self

import pandas as pd
import tomli_w

from bidsnet.bids.derivatives import Derivatives, described, write_with_sidecar
from bidsnet.explainers.contract import Finding
from bidsnet.keys import digest
from bidsnet.storage import read_own_json, write_atomically, write_json

_VERDICT, _VERDICT_VERSION = "verdict.json", 1


@dataclass(frozen=True)
class AnalysisFolder:
    derivatives: Derivatives
    path: Path
    settings: dict[str, Any]

    @classmethod
    def claim(cls, derivatives: Derivatives, name: str | None, settings: dict[str, Any]) -> Self:
        """Without a name it takes the target's, but never the folder of other settings."""
        text = tomli_w.dumps(settings)
        path = derivatives.root / "group" / (name or re.sub(r"\W+", "-", settings["target"])[:100])
        record = path / "analysis.toml"
        if name is None and record.exists() and record.read_bytes() != text.encode():
            path = path.with_name(f"{path.name}-{digest(text)[:6]}")
        # First, so that a run which is killed and started again finds its own folder.
        write_atomically(path / "analysis.toml", text)
        return cls(derivatives, path, settings)

    def write(
        self,
        tables: Mapping[str, pd.DataFrame],
        findings: Sequence[Finding],
        figures: Mapping[str, bytes],
        files: Mapping[str, bytes],
        sources: Sequence[Path],
        packages: Mapping[str, str],
    ) -> None:
        """Everything but the report. `files` are by their path within the folder."""
        (self.path / "report.html").unlink(missing_ok=True)
        if "beats_chance" in (read_own_json(self.path / _VERDICT) or ()):
            (self.path / _VERDICT).unlink()
        self._remove_earlier_tables()
        glossary = loads((resources.files(__package__) / "group_tables.toml").read_text("utf-8"))
        common = glossary["any"] | glossary["folds"]
        entries = [
            (name, table, glossary[name], {name} & figures.keys()) for name, table in tables.items()
        ]
        entries += [
            (f.name, f.table, {**f.columns, "table": f.caption}, set(f.figures)) for f in findings
        ]
        root = self.derivatives.source_root
        provenance = {
            "Parameters": self.settings,
            "Packages": packages,
            "Sources": [
                f"bids:source:{Path(os.path.relpath(p, root)).as_posix()}" for p in sources
            ],
        }
        for name, table, own, drawn in entries:
            texts = common | own
            columns = described({c: _description(c, texts) for c in table.columns})
            beside = {f"figures/{figure}.svg": figures[figure] for figure in sorted(drawn)}
            metadata = {"Description": texts["table"], **columns, "Figures": list(beside)}
            if name == "metrics":
                metadata["Models"] = [file for file in files if file.startswith("models/")]
                beside |= files
            write_with_sidecar(self.path / f"{name}.tsv", _tsv(table), metadata | provenance)
            for file, content in beside.items():
                write_atomically(self.path / file, content)

    def write_verdict(self, verdict: Mapping[str, Any]) -> None:
        write_json(self.path / _VERDICT, {**verdict, "format_version": _VERDICT_VERSION})

    def write_report(self, page: str) -> Path:
        """Last, so that a report vouches for a whole analysis."""
        write_atomically(self.path / "report.html", page)
        return self.path / "report.html"

    def _remove_earlier_tables(self) -> None:
        """Those of an earlier run under this name would pass for this one's. Others' files stay."""
        for sidecar in self.path.glob("*.json"):
            metadata = read_own_json(sidecar)
            if isinstance(metadata, dict) and str(metadata.get("Software")).startswith("bidsnet "):
                if "Description" not in metadata or "Parameters" not in metadata:
                    continue  # the atlas's table, where `predict` writes beside it
                for folder in ("Figures", "Models"):
                    for file in metadata.get(folder, ()):
                        (self.path / folder.lower() / Path(file).name).unlink(missing_ok=True)
                sidecar.with_suffix(".tsv").unlink(missing_ok=True)
                sidecar.unlink(missing_ok=True)


def model_names(parts: Sequence[Sequence[str]]) -> list[str]:
    """A file for each pipeline, from its name, task and atlas; distinct even without case."""
    stems = [re.sub(r"[^\w+,().=-]+", "-", "_".join(own)).strip(".-")[:100] for own in parts]
    counts = Counter(stem.casefold() for stem in stems)
    return [
        f"models/{stem}{f'-{digest(own)[:6]}' * (counts[stem.casefold()] > 1)}.bidsnet"
        for stem, own in zip(stems, parts, strict=True)
    ]


def _description(column: str, texts: Mapping[str, str]) -> str:
    return texts.get(column) or texts.get(f"{column.partition('_')[0]}_") or column


def _tsv(table: pd.DataFrame) -> str:
    flags = {c: table[c].map({True: "true", False: "false"}) for c in table.select_dtypes(bool)}
    return table.assign(**flags).to_csv(sep="\t", na_rep="n/a", index=False, lineterminator="\n")
