"""The files of one analysis or prediction, and the folder that they go to."""

import os
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import resources
from pathlib import Path
from tomllib import loads
from typing import Any, Self

import pandas as pd
import tomli_w

from bidsnet.errors import OutputError
from bidsnet.explainers.contract import Finding
from bidsnet.io.outputs.derivatives import Derivatives
from bidsnet.io.outputs.result_folder import ResultFolder
from bidsnet.io.outputs.sidecar_files import SOFTWARE, describe_columns
from bidsnet.util.keys import digest
from bidsnet.util.storage import json_bytes

_VERDICT_VERSION = 1
_OTHER_FILES = "analysis.toml", "methods.md", "methods.bib", "report.html", "verdict.json"
_FIGURES = "metrics", "roc", "confusion", "predictions", "sites", "permutations", "sweep"
# These only say how predictions are scored, so adding them loses nothing.
_SCORING_OPTIONS = "model", "target", "classes", "missing", "phenotype", "keep_together"
_FORMULA = re.compile(r"[=+\-@\t\r](?![\d.]+([eE][-+]?\d+)?$)")
_APOSTROPHES = (
    "Text that starts with =, +, - or @ has an apostrophe put before it, so that a spreadsheet "
    "does not run it as a formula."
)


@dataclass(frozen=True)
class AnalysisFolder:
    derivatives: Derivatives
    folder: ResultFolder
    settings: dict[str, Any]
    identity: dict[str, Any] | None = None
    """Of a prediction, whose folder is the output folder itself."""

    @classmethod
    def of_analysis(
        cls,
        derivatives: Derivatives,
        name: str | None,
        settings: dict[str, Any],
        explainers: Collection[str],
    ) -> Self:
        """Check its folder. Without a name that is the target's, unless other settings have it."""
        text, remedy = tomli_w.dumps(settings), "or give another --name"
        path = derivatives.root / "group" / (name or re.sub(r"\W+", "-", settings["target"])[:100])
        record = path / "analysis.toml"
        if name is None and record.is_file() and record.read_bytes() != text.encode():
            path = path.with_name(f"{path.name}-{digest(text)[:6]}")
        folder = ResultFolder(path, remedy)
        folder.check(lambda file: _is_named_like_a_result(file, explainers))
        if folder.identity is not None:
            raise OutputError(f"{path} holds the results of predict. Move it away, {remedy}.")
        return cls(derivatives, folder, settings)

    @classmethod
    def of_prediction(cls, derivatives: Derivatives, model: str, settings: dict[str, Any]) -> Self:
        """Check the output folder. `model` identifies the model by its content."""
        folder = ResultFolder(derivatives.root, "or give another output folder")
        folder.check(lambda file: _is_named_like_a_result(file, ["calibration"]))
        chosen = {key: value for key, value in settings.items() if key not in _SCORING_OPTIONS}
        identity = {"model": model, "settings": chosen, "target": settings.get("target")}
        if folder.identity not in (None, identity, identity | {"target": None}):
            raise OutputError(
                f"{folder.path} holds predictions of another model, or with other options. Give "
                "each its own output folder."
            )
        return cls(derivatives, folder, settings, identity)

    def write(
        self,
        tables: Mapping[str, pd.DataFrame],
        findings: Sequence[Finding],
        figures: Mapping[str, bytes],
        files: Mapping[str, bytes],
        sources: Sequence[Path],
        packages: Mapping[str, str],
    ) -> Path:
        """Everything at once. `files` are by their path within the folder, which is returned."""
        common = _glossary()["any"] | _glossary()["folds"]
        entries = [(n, table, _glossary()[n], {n} & figures.keys()) for n, table in tables.items()]
        entries += [
            (f.name, f.table, {**f.columns, "table": f.caption}, set(f.figures)) for f in findings
        ]
        root = self.derivatives.source_root
        provenance = {
            "Parameters": self.settings,
            "Packages": packages,
            "Sources": [f"bids:source:{_relative(path, root)}" for path in sources],
            "Apostrophes": _APOSTROPHES,
        }
        contents = dict(files)
        if self.identity is None:
            contents["analysis.toml"] = tomli_w.dumps(self.settings).encode()
        for name, table, descriptions, drawn in entries:
            texts = common | descriptions
            columns = describe_columns({_as_text(c): _description(c, texts) for c in table.columns})
            beside = {f"figures/{figure}.svg": figures[figure] for figure in sorted(drawn)}
            metadata = {"Description": texts["table"], **columns, "Figures": list(beside)}
            if name == "metrics":
                metadata["Models"] = [file for file in files if file.startswith("models/")]
            sidecar = json_bytes(metadata | provenance | SOFTWARE)
            contents |= {f"{name}.tsv": _tsv(table), f"{name}.json": sidecar, **beside}
        self.folder.replace(contents, self.identity, in_place=self.identity is not None)
        return self.folder.path


def verdict_file(verdict: Mapping[str, Any]) -> bytes:
    return json_bytes({**verdict, "format_version": _VERDICT_VERSION})


def model_names(parts: Sequence[Sequence[str]]) -> list[str]:
    """A file for each pipeline, from its name, task and atlas; distinct even without case."""
    stems = [re.sub(r"[^\w+,().=-]+", "-", "_".join(words)).strip(".-")[:100] for words in parts]
    counts = Counter(stem.casefold() for stem in stems)
    return [
        f"models/{stem}{f'-{digest(words)[:6]}' * (counts[stem.casefold()] > 1)}.bidsnet"
        for stem, words in zip(stems, parts, strict=True)
    ]


@cache
def _glossary() -> dict[str, Any]:
    return loads((resources.files(__package__) / "glossary.toml").read_text("utf-8"))


def _is_named_like_a_result(name: str, explainers: Collection[str]) -> bool:
    """Which tables a run gives is known only afterwards, so this allows for all that it could."""
    folder, _, file = name.rpartition("/")
    stem, _, extension = file.casefold().rpartition(".")
    is_a_finding = any(f"{stem}-".startswith(f"{maker}-") for maker in (*explainers, "sweep"))
    if folder == "figures":
        return extension == "svg" and (stem in _FIGURES or is_a_finding)
    if folder == "models":
        return extension == "bidsnet" and stem == "auto"
    is_a_table = extension in ("tsv", "json") and (stem in _glossary() or is_a_finding)
    return is_a_table or name.casefold() in _OTHER_FILES


def _relative(path: Path, root: Path) -> str:
    is_on_one_drive = path.absolute().drive == root.absolute().drive
    return Path(os.path.relpath(path, root) if is_on_one_drive else path).as_posix()


def _description(column: str, texts: Mapping[str, str]) -> str:
    return texts.get(column) or texts.get(f"{column.partition('_')[0]}_") or column


def _as_text(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def _tsv(table: pd.DataFrame) -> bytes:
    changed = {c: table[c].map({True: "true", False: "false"}) for c in table.select_dtypes(bool)}
    for name in table.select_dtypes(exclude=["number", "bool"]):
        if any(_as_text(value) is not value for value in table[name].unique()):
            changed[name] = table[name].map(_as_text)
    shown = table.assign(**changed).rename(columns=_as_text)
    return shown.to_csv(sep="\t", na_rep="n/a", index=False, lineterminator="\n").encode()
