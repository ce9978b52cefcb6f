"""`--bids-filter-file`, in the form that fMRIPrep takes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bidsnet.errors import NothingMatchedError, UsageError
from bidsnet.io.formats.entities import GRID_KEYS, RUN_KEYS, SHORT_KEYS
from bidsnet.io.formats.files import read_json
from bidsnet.io.readers.contract import Scan
from bidsnet.util.text import listing, suggest

# These describe the raw image, so they say nothing of series that were made from it.
_IGNORED = "datatype", "suffix", "extension"
# How pybids prints its queries, which is how they end up in such files.
_ABSENT, _PRESENT, _EITHER = "<Query.NONE", "<Query.ANY", "<Query.OPTIONAL"


def apply_filter_file(scans: Sequence[Scan], path: Path) -> list[Scan]:
    """Keep the scans that a filter file asks for: by its section "bold", if it has sections."""
    content = read_json(path)
    has_sections = any(isinstance(value, dict) for value in content.values())
    query = content.get("bold") if has_sections else content
    if not isinstance(query, dict):
        raise UsageError(
            f'{path} has no section "bold", only {listing(content)}. Write it as '
            '{"bold": {"task": "rest"}}.'
        )
    known = {*RUN_KEYS, *GRID_KEYS, *SHORT_KEYS.values()}
    known |= {key for scan in scans for key in scan.parts}
    kept = list(scans)
    for entity, wanted in query.items():
        key = SHORT_KEYS.get(entity, entity)
        if key in _IGNORED:
            continue
        if key not in known:
            hint = suggest(entity, sorted(known | SHORT_KEYS.keys()))
            raise UsageError(f"{path} names the entity {entity!r}, which is unknown. {hint}")
        choices = wanted if isinstance(wanted, list) else [wanted]
        present = sorted({scan.parts.get(key, "none") for scan in kept})
        kept = [scan for scan in kept if any(_fits(scan, key, choice) for choice in choices)]
        if not kept:
            raise NothingMatchedError(
                f"{path} leaves no scan: it asks for the {entity} {wanted!r}, and the scans have "
                f"{listing(present)}. Change it."
            )
    return kept


def _fits(scan: Scan, key: str, choice: Any) -> bool:
    """Whether a scan's entity `key` is as one choice in the filter asks."""
    value = scan.parts.get(key)
    text = str(choice).removeprefix(f"{key}-")
    if text.startswith(_EITHER):
        return True
    if choice is None or text.startswith(_ABSENT):
        return value is None
    if value is None:
        return False
    if (key in ("run", "echo") or isinstance(choice, int)) and (value + text).isdecimal():
        return value.lstrip("0") == text.lstrip("0")
    return text in ("*", value) or text.startswith(_PRESENT)
