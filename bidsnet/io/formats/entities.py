"""The entities in a file's name, by pybids's patterns."""

import json
import re
from functools import cache
from pathlib import Path

from bidsnet.util.compat import pybids_entities

PYBIDS_CONFIG = str(Path(__file__).with_name("pybids_config.json"))
"""The entities that pybids lacks: `BIDSLayout(..., config=["bids", "derivatives", this])`."""

SHORT_KEYS = {
    "subject": "sub",
    "session": "ses",
    "acquisition": "acq",
    "ceagent": "ce",
    "reconstruction": "rec",
    "direction": "dir",
    "resolution": "res",
    "density": "den",
    "segmentation": "seg",
    "description": "desc",
}
RUN_KEYS = "sub", "ses", "task", "acq", "ce", "rec", "dir", "run", "echo", "part"
"""The keys that tell one acquisition from another, in the order of a name."""
GRID_KEYS = "space", "cohort", "res", "den"


def parse_entities(name: str) -> dict[str, str]:
    """Return the entities in a file's name, under pybids's long keys.

    Only the name is read, so that neither a link's target nor a parent folder counts.
    """
    matches = ((key, pattern.search(f"/{name}")) for key, pattern in _patterns().items())
    return {key: match[1] for key, match in matches if match and match[1] is not None}


def name_parts(name: str) -> dict[str, str]:
    """Return every `key-value` of a name as written: tools use keys and signs that BIDS lacks."""
    return dict(part.split("-", 1) for part in name.split("_")[:-1] if "-" in part)


def without_entities(name: str, *keys: str) -> str:
    """Return a file name less its suffix, its extension and the given entities."""
    parts = name.split("_")[:-1]
    return "_".join(part for part in parts if part.partition("-")[0] not in keys)


def as_label(text: str) -> str:
    """Keep only the letters and digits, which are all that a BIDS label may hold."""
    return re.sub("[^a-zA-Z0-9]", "", text)


@cache
def _patterns() -> dict[str, re.Pattern[str]]:
    entities = [*pybids_entities("bids"), *pybids_entities("derivatives")]
    entities += json.loads(Path(PYBIDS_CONFIG).read_bytes())["entities"]
    return {entity["name"]: re.compile(entity["pattern"]) for entity in entities}
