"""Stable digests: the keys that decide what is reused, and the seeds derived from names."""

import hashlib
import io
import json
import secrets
import sys
import sysconfig
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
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


def reuse_key(value: Any) -> str:
    """Return the key under which results of a user's object may be reused. Take it only once.

    No digest can follow all that a user's own code calls, and that may be edited at any time. So
    an object with any code that is not from an installed package gets a new key at each call.
    """
    import cloudpickle

    modules: set[str] = set()

    class NotingModules(cloudpickle.Pickler):
        def reducer_override(self, part: Any) -> Any:
            is_module = isinstance(part, ModuleType)
            modules.add(part.__name__ if is_module else getattr(part, "__module__", None) or "")
            return super().reducer_override(part)

    pickled = io.BytesIO()
    try:
        NotingModules(pickled).dump(value)
    except Exception:  # pickling runs the object's code, which may raise anything
        return secrets.token_hex(16)
    packages = sorted({name.partition(".")[0] for name in modules if name})
    if not all(map(_is_installed, packages)):
        return secrets.token_hex(16)
    versions = [str(getattr(sys.modules.get(name), "__version__", "")) for name in packages]
    return digest(hashlib.sha256(pickled.getvalue()).hexdigest(), versions)


def _is_installed(package: str) -> bool:
    """Whether it is Python's, bidsnet or in site-packages. An editable install is not."""
    if package == "bidsnet" or package in sys.builtin_module_names:
        return True
    file = getattr(sys.modules.get(package), "__file__", None)
    if package == "__main__" or file is None:
        return False
    is_pythons = Path(file).is_relative_to(sysconfig.get_path("stdlib"))
    return is_pythons or bool({"site-packages", "dist-packages"} & set(Path(file).parts))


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
