"""The entities in a file's name, through pybids."""

import re
from functools import cache
from pathlib import Path
from typing import Any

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
    from bids.layout import parse_file_entities

    entities = parse_file_entities(f"/{name}", entities=_entities())
    return {key: str(value) for key, value in entities.items()}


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
def _entities() -> list[Any]:
    from bids.layout.models import Config

    configs = [Config.load(name) for name in ("bids", "derivatives", PYBIDS_CONFIG)]
    return [entity for config in configs for entity in config.entities.values()]
