"""Every row's features or matrices: in memory or, for a large cohort, left in the cache."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bidsnet.errors import OutputError
from bidsnet.networks import MatrixNetwork
from bidsnet.util.storage import Cache

_MOST_VALUES_IN_MEMORY = 2**26


def stays_on_disk(n_rows: int, n_regions: int) -> bool:
    """Whether a cohort is so large that its features are left on disk, in single precision."""
    return n_rows * n_regions**2 / 2 > _MOST_VALUES_IN_MEMORY


@dataclass(frozen=True, eq=False)
class StoredRows:
    """Rows that are read from the cache whenever they are indexed, as an array's would be."""

    cache: Cache
    keys: Sequence[str]

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, rows: Any) -> np.ndarray:
        if np.ndim(rows) == 0:
            values = self.cache.load_array(self.keys[rows])
            if values is None:
                raise OutputError(f"{self.cache.folder} has a damaged file. Delete that folder.")
            return values
        gathered = np.empty((len(rows), *self[0].shape), np.float32)
        for position, row in enumerate(rows):
            gathered[position] = self[row]
        return gathered

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        return self[np.arange(len(self))]


class Matrices:
    """Each session's network, by its number among all rows' sessions."""

    def __init__(
        self, rows: list[np.ndarray] | StoredRows, starts: np.ndarray, regions: tuple[str, ...]
    ) -> None:
        # One array reaches a worker in one piece.
        self.stack = rows if isinstance(rows, StoredRows) else np.concatenate(rows)
        self.starts, self.regions = starts, regions

    def __getitem__(self, session: int) -> MatrixNetwork:
        if isinstance(self.stack, StoredRows):
            row = np.searchsorted(self.starts, session, side="right") - 1
            matrix = self.stack[row][session - self.starts[row]]
        else:
            matrix = self.stack[session]
        missing = np.isnan(matrix.diagonal())
        missing[missing] = np.isnan(matrix[missing]).all(axis=1)
        return MatrixNetwork(self.regions, missing, matrix)
