"""Which folder results go to, and whether it may be written."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import tomli_w

from bidsnet.errors import OutputError
from bidsnet.io.outputs.result_folder import ResultFolder
from bidsnet.results.table_files import glossary
from bidsnet.util.keys import digest

_OTHER_FILES = "analysis.toml", "methods.md", "methods.bib", "report.html", "verdict.json"
_FIGURES = "metrics", "roc", "confusion", "predictions", "sites", "permutations", "sweep"
# These only say how predictions are scored, so adding them loses nothing.
_SCORING_OPTIONS = "model", "target", "classes", "missing", "phenotype", "keep_together"


def choose_analysis_folder(
    output_dir: Path, name: str | None, recipe: dict[str, Any], explainers: Collection[str]
) -> Path:
    """Check an analysis's folder. By default it is the target's, unless other settings have it."""
    text = tomli_w.dumps(recipe)
    path = output_dir / "group" / (name or re.sub(r"\W+", "-", recipe["target"])[:100])
    earlier = path / "analysis.toml"
    if name is None and earlier.is_file() and earlier.read_bytes() != text.encode():
        path = path.with_name(f"{path.name}-{digest(text)[:6]}")
    folder = results_folder(path, "or give another --name")
    folder.check(lambda file: _is_named_like_a_result(file, explainers))
    return path


def results_folder(path: Path, remedy: str) -> ResultFolder:
    """The folder of an analysis. One that holds the results of `predict` is refused."""
    folder = ResultFolder(path, remedy)
    if folder.identity is not None:
        raise OutputError(f"{path} holds the results of predict. Move it away, {remedy}.")
    return folder


def prediction_folder(
    output_dir: Path, model: str, settings: dict[str, Any]
) -> tuple[ResultFolder, dict[str, Any]]:
    """Check the folder of `predict`, and say what its results are of. `model` is a checksum."""
    folder = ResultFolder(output_dir, "or give another output folder")
    folder.check(lambda file: _is_named_like_a_result(file, ["calibration"]))
    chosen = {key: value for key, value in settings.items() if key not in _SCORING_OPTIONS}
    identity = {"model": model, "settings": chosen, "target": settings.get("target")}
    if folder.identity not in (None, identity, identity | {"target": None}):
        raise OutputError(
            f"{folder.path} holds predictions of another model, or with other options. Give "
            "each its own output folder."
        )
    return folder, identity


def _is_named_like_a_result(name: str, explainers: Collection[str]) -> bool:
    """Whether a run could write this file. Which it does write is known only afterwards."""
    folder, _, file = name.rpartition("/")
    stem, _, extension = file.casefold().rpartition(".")
    is_a_finding = any(f"{stem}-".startswith(f"{maker}-") for maker in (*explainers, "sweep"))
    if folder == "figures":
        return extension == "svg" and (stem in _FIGURES or is_a_finding)
    if folder == "models":
        return extension == "bidsnet" and stem == "auto"
    is_a_table = extension in ("tsv", "json") and (stem in glossary() or is_a_finding)
    return is_a_table or name.casefold() in _OTHER_FILES
