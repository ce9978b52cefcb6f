"""The tables of results as TSV files with JSON sidecars, and back."""

import os
import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

import pandas as pd

from bidsnet.io.outputs.sidecar_files import SOFTWARE
from bidsnet.results.finding import Finding
from bidsnet.results.verdict import Verdict
from bidsnet.util.storage import json_bytes

VERDICT_VERSION = 1
_FORMULA = re.compile(r"[=+\-@\t\r](?![\d.]+([eE][-+]?\d+)?$)")
_APOSTROPHES = (
    "Text that starts with =, +, - or @ has an apostrophe put before it, so that a spreadsheet "
    "does not run it as a formula."
)


@dataclass(frozen=True)
class Provenance:
    """What every table's sidecar says of where it comes from."""

    settings: Mapping[str, Any]
    packages: Mapping[str, str]
    tables: Sequence[Path]
    """The files about people that were read."""
    source_root: Path | None
    """The dataset, or None for arrays."""

    def as_fields(self) -> dict[str, Any]:
        """Its entries in a sidecar."""
        root = self.source_root
        sources = [f"bids:source:{_relative(path, root)}" for path in self.tables] if root else []
        return {"Parameters": self.settings, "Packages": self.packages, "Sources": sources}


@cache
def glossary() -> dict[str, Any]:
    """What each of the core tables, and each of its columns, holds."""
    return tomllib.loads((resources.files(__package__) / "glossary.toml").read_text("utf-8"))


def table_files(
    tables: Mapping[str, pd.DataFrame],
    provenance: Provenance,
    findings: Sequence[Finding] = (),
    figures: Mapping[str, bytes] | None = None,
    models: Sequence[str] = (),
) -> dict[str, bytes]:
    """Return each table and finding as a TSV file with its sidecar and its SVG `figures`."""
    figures = figures or {}
    files: dict[str, bytes] = {}
    core = [
        Finding(name, "", glossary()[name]["table"], table, glossary()[name])
        for name, table in tables.items()
    ]
    for finding in (*core, *findings):
        name, texts = finding.name, glossary()["any"] | glossary()["folds"] | dict(finding.columns)
        drawn = {name} & figures.keys() if finding in core else set(finding.figures)
        beside = {f"figures/{figure}.svg": figures[figure] for figure in sorted(drawn)}
        columns = {_defuse(n): _describe(finding.table[n], texts) for n in finding.table}
        sidecar: dict[str, Any] = {
            "Description": finding.caption,
            **columns,
            "Figures": list(beside),
        }
        if finding.title:
            sidecar["Title"] = finding.title
        if finding.summary:
            sidecar["Summary"] = list(finding.summary)
        if name == "metrics":
            sidecar["Models"] = list(models)
        sidecar |= provenance.as_fields() | {"Apostrophes": _APOSTROPHES} | SOFTWARE
        files |= {f"{name}.tsv": _tsv(finding.table), f"{name}.json": json_bytes(sidecar), **beside}
    return files


def read_result_table(path: Path, text_columns: Sequence[str]) -> pd.DataFrame:
    """Read back a table that `table_files` wrote, without the apostrophes."""
    table = pd.read_csv(
        path,
        sep="\t",
        dtype=dict.fromkeys(text_columns, str),
        na_values=["n/a"],
        keep_default_na=False,
    )
    for name in table.select_dtypes(exclude=["number", "bool"]):
        table[name] = table[name].map(_restore)
    return table.rename(columns=_restore)


def verdict_file(verdict: Verdict) -> bytes:
    """The content of `verdict.json`."""
    return json_bytes({**asdict(verdict), "format_version": VERDICT_VERSION})


def _relative(path: Path, root: Path) -> str:
    is_on_one_drive = path.absolute().drive == root.absolute().drive
    return Path(os.path.relpath(path, root) if is_on_one_drive else path).as_posix()


def _describe(column: pd.Series, texts: Mapping[str, str]) -> dict[str, str]:
    """A column's entry in a sidecar. Its `Format` keeps a class or a fold named 01 from being 1."""
    name = str(column.name)
    entry = {"Description": texts.get(name) or texts.get(f"{name.partition('_')[0]}_") or name}
    is_text = pd.api.types.infer_dtype(column) == "string"
    return entry | {"Format": "string"} if is_text else entry


def _defuse(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def _restore(value: Any) -> Any:
    return value[1:] if isinstance(value, str) and _defuse(value[1:]) == value != "" else value


def _tsv(table: pd.DataFrame) -> bytes:
    changed = {c: table[c].map({True: "true", False: "false"}) for c in table.select_dtypes(bool)}
    for name in table.select_dtypes(exclude=["number", "bool"]):
        if any(_defuse(value) is not value for value in table[name].unique()):
            changed[name] = table[name].map(_defuse)
    shown = table.assign(**changed).rename(columns=_defuse)
    return shown.to_csv(sep="\t", na_rep="n/a", index=False, lineterminator="\n").encode()
