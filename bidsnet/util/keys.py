"""Stable digests: the keys that decide what is reused, and the seeds derived from names."""

import hashlib
import json
import secrets
from dataclasses import dataclass, field
from typing import Any


def digest(*parts: Any) -> str:
    """Return a digest of some values. For plain values and arrays it is equal in every process."""
    text = json.dumps(parts, sort_keys=True, default=_as_json)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def derive_seed(seed: int, *names: Any) -> int:
    """Return a seed that depends on what a thing is called, never on its position in a list."""
    return int(digest(seed, *names)[:8], 16) >> 1


def digest_object(value: Any) -> str:
    """Return a digest of any object, by its content and, unless that can be imported, its code.

    Different objects never share one. Equal ones may differ too, which only costs a cache miss.
    """
    import cloudpickle

    try:
        return hashlib.sha256(cloudpickle.dumps(value)).hexdigest()[:32]
    except Exception:  # pickling runs the object's code, which may raise anything
        return secrets.token_hex(16)


def is_plain(value: Any) -> bool:
    """Whether a value is a number, text, or a list or table of those, which TOML can hold."""
    if isinstance(value, list | tuple):
        return all(map(is_plain, value))
    if isinstance(value, dict):
        return all(isinstance(key, str) and is_plain(item) for key, item in value.items())
    return isinstance(value, str | int | float)


@dataclass(frozen=True)
class Opaque:
    """A parameter's value that is not plain, such as a function, with the digest that it had.

    The digest is taken once, since a copy of the value in a worker could give another.
    """

    value: Any = field(compare=False)
    key: str

    def __str__(self) -> str:
        return getattr(self.value, "__name__", None) or repr(self.value)


def _as_json(value: Any) -> Any:
    if isinstance(value, Opaque):
        return value.key
    return value.tolist() if hasattr(value, "tolist") else digest_object(value)
