"""Stable digests: the keys that decide what is reused, and the seeds derived from names."""

import hashlib
import json
from typing import Any


def digest(*parts: Any) -> str:
    """A digest of JSON-like values and arrays, equal in every process."""
    text = json.dumps(parts, sort_keys=True, default=_plain)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def derive_seed(seed: int, *names: Any) -> int:
    """A seed that depends on what a thing is called, never on its position in a list."""
    return int(digest(seed, *names)[:8], 16) >> 1


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    # A function's repr holds its address, which differs between processes.
    return getattr(value, "__qualname__", None) or repr(value)
