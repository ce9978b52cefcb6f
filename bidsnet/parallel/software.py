"""What is installed in a process, and whether a worker's matches the client's."""

import platform
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points, version

from bidsnet import __version__

_NUMERICAL_LIBRARIES = ("numpy", "scipy", "scikit-learn", "numba", "torch", "nilearn")

Versions = dict[str, str]


@dataclass(frozen=True)
class Software:
    """The versions that one process has, by name."""

    required: Versions
    """Python, bidsnet and the plugins, whose code a task names or carries."""
    libraries: Versions
    """The libraries that decide the last digits of a result."""


@cache
def installed() -> Software:
    """Return the versions that this process has."""
    python = ".".join(platform.python_version_tuple()[:2])
    packages = [entry.dist for entry in entry_points(group="bidsnet") if entry.dist]
    plugins = {package.name: package.version for package in packages}
    return Software(
        {"Python": python, "bidsnet": __version__} | plugins,
        {name: version(name) for name in _NUMERICAL_LIBRARIES},
    )


def differences(client: Versions, worker: Versions) -> str:
    """Say what the worker has in place of the client's versions. It is empty if nothing differs."""
    return " and ".join(
        f"{name} {worker[name]} instead of {wanted}" if name in worker else f"no {name}"
        for name, wanted in client.items()
        if worker.get(name) != wanted
    )
