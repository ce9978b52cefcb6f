"""Reading the results of an analysis or an external validation back from their folder."""

from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bidsnet.errors import DataError, MissingInputError
from bidsnet.io.formats.files import read_json, require_file
from bidsnet.io.outputs.result_folder import ResultFolder
from bidsnet.results.finding import Finding
from bidsnet.results.results import Results
from bidsnet.results.table_files import VERDICT_VERSION, read_result_table
from bidsnet.results.verdict import Verdict
from bidsnet.util.text import listing

_MAIN_FILES = "metrics.tsv", "verdict.json"
# Before 0.4, a sidecar did not say which columns hold text.
_TEXT_COLUMNS = "participant_id", "session", "task", "atlas", "fold", "site", "value", "region"
_CLASS_COLUMNS = "truth", "predicted"


def load_results(folder: str | Path) -> Results:
    """Load the results that the command, or `Results.save`, wrote into a folder.

    Parameters
    ----------
    folder : str or Path
        An analysis's folder, such as ``out/group/diagnosis``, or that of ``bidsnet predict
        --target``. An output folder will do if it holds one analysis.

    Returns
    -------
    Results
        Its findings have their tables. Their figures stay in the folder, as SVG files.

    Examples
    --------
    >>> import bidsnet
    >>> from bidsnet.testing import toy_cohort
    >>> folder = bidsnet.evaluate(toy_cohort(), cv=3).save("analysis")
    >>> bidsnet.load_results(folder).verdict.pipeline
    'auto'
    """
    folder = Path(folder).absolute()
    written = ResultFolder(folder, "").written_files()
    if not set(_MAIN_FILES) & set(written):
        found = (path for name in _MAIN_FILES for path in folder.glob(f"group/*/{name}"))
        inner = sorted({path.parent for path in found})
        if len(inner) == 1:
            return load_results(inner[0])
        remedy = (
            f"Give one of {listing(inner)}." if inner else "Give a folder such as OUT/group/NAME."
        )
        raise MissingInputError(f"{folder} holds no results of bidsnet. {remedy}")
    has_classes, core = "confusion.tsv" in written, {field.name for field in fields(Results)}
    findings = {
        name.removesuffix(".tsv"): _read_finding(folder / name, has_classes)
        for name in written
        if name.endswith(".tsv")
    }
    tables = {name: findings.pop(name).table for name in core & findings.keys()}
    tables.setdefault("metrics", pd.DataFrame())  # a run without a model has none
    return Results(
        verdict=_read_verdict(folder, tables["metrics"]),
        findings=findings,
        render=partial(_read_files, folder, list(written)),
        **tables,
    )


def _read_finding(path: Path, has_classes: bool) -> Finding:
    sidecar = read_json(path.with_suffix(".json"))
    entries = {name: x for name, x in sidecar.items() if isinstance(x, dict) and "Description" in x}
    text_columns = [name for name, entry in entries.items() if entry.get("Format") == "string"]
    if not text_columns and path.stem != "calibration":
        text_columns = [*_TEXT_COLUMNS, *_CLASS_COLUMNS] if has_classes else list(_TEXT_COLUMNS)
    try:
        table = read_result_table(require_file(path), text_columns)
    except (pd.errors.ParserError, pd.errors.EmptyDataError, UnicodeError) as error:
        raise DataError(f"{path} cannot be read ({error}). Run the analysis again.") from None
    columns = {name: entry["Description"] for name, entry in entries.items()}
    title, summary = sidecar.get("Title", ""), sidecar.get("Summary", ())
    return Finding(path.stem, title, sidecar["Description"], table, columns, summary=summary)


def _read_verdict(folder: Path, metrics: pd.DataFrame) -> Verdict:
    path = folder / "verdict.json"
    stored: dict[str, Any] = read_json(path) if path.exists() else _stand_in(metrics)
    if stored.get("format_version", VERDICT_VERSION) != VERDICT_VERSION:
        raise DataError(f"{path} has format version {stored['format_version']}. Upgrade bidsnet.")
    values: dict[str, Any] = {field.name: stored.get(field.name) for field in fields(Verdict)}
    numbers = [field.name for field in fields(Verdict) if field.type is float]
    values.update({name: np.nan for name in numbers if values[name] is None})
    return Verdict(**values)


def _stand_in(metrics: pd.DataFrame) -> dict[str, Any]:
    """Before 0.3 there was no `verdict.json`, so such results claim nothing."""
    metric, chance = ("auc", 0.5) if "auc" in set(metrics["metric"]) else ("r", 0.0)
    headline = "These results are from before bidsnet 0.3. Run the analysis again for a verdict."
    empty: dict[str, Any] = {"evidence": [], "cautions": [], "conditions": {}}
    return {"headline": headline, "metric": metric, "chance": chance, **empty}


def _read_files(folder: Path, names: list[str], results: Results) -> dict[str, bytes]:
    return {name: (folder / name).read_bytes() for name in names if (folder / name).is_file()}
