"""Asking every reader, a plugin's too, which of a folder's files are scans."""

import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from bidsnet.errors import InvalidBidsError
from bidsnet.io.formats.entities import parse_entities
from bidsnet.io.readers.contract import Reader, Scan
from bidsnet.pipelines.registry import registry


@dataclass(frozen=True)
class Readers:
    """All readers, in the order in which they are asked."""

    readers: list[Reader]

    @classmethod
    def from_registry(cls) -> Self:
        """Make each one. The latest plugin's come first, so that they can take over a file."""
        by_package = itertools.groupby(registry().steps("reader"), lambda step: step.package)
        readers = []
        for step in itertools.chain(*reversed([list(steps) for _, steps in by_package])):
            readers.append(step.make({}, 0))
            readers[-1].identity_ = step.identity({})
        return cls(readers)

    @property
    def tools(self) -> list[str]:
        """The tools' names, for a message."""
        return [reader.tool or type(reader).__name__ for reader in self.readers]

    @property
    def dataset_folders(self) -> list[str]:
        """Patterns for where the tools put a dataset, within the folder that they are given."""
        return [pattern for reader in self.readers for pattern in reader.dataset_folders]

    def files_in(self, folder: Path) -> Iterator[Path]:
        """List what lies where any tool keeps scans, in a person's or a session's folder."""
        for pattern in self._scan_folders:
            for place in [folder] if pattern == "." else sorted(folder.glob(f"{pattern}/")):
                yield from sorted(place.iterdir())

    def recognise(self, path: Path, roots: tuple[Path, ...]) -> Scan | None:
        """Return a file as the scan of the first reader that knows it, if any does."""
        for reader in self.readers:
            kind = reader.kind_of(path)
            if kind and (name := reader.bids_name(path)).startswith("sub-"):
                scan = Scan(path, kind, name, parse_entities(name), reader, roots)
                if kind != "bold" and not scan.atlas:
                    raise InvalidBidsError(
                        f"{path} is read as {name}, which does not name its regions. "
                        "Add atlas-LABEL to its name."
                    )
                return scan
        return None

    def near_miss(self, paths: Iterable[Path]) -> str:
        """A sentence on why one of these files is no scan, which is empty if none comes near."""
        reasons = (pair for reader in self.readers for pair in reader.near_misses.items())
        for (pattern, reason), path in itertools.product(reasons, paths):
            if re.search(pattern, path.name):
                return f"{path} {reason} "
        return ""

    @cached_property
    def _scan_folders(self) -> list[str]:
        return sorted({pattern for reader in self.readers for pattern in reader.scan_folders})
