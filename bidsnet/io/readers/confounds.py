"""fMRIPrep's confounds table: the regressors of a recipe, and the volumes that it keeps.

The choices are those of nilearn's `load_confounds`, which cannot read the tables of fMRIPrep
1.2 and 1.3: they lack the derivatives and squares.
"""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np

from bidsnet.errors import DataError
from bidsnet.io.formats.files import read_json, sidecar_of
from bidsnet.io.formats.tables import Table
from bidsnet.signals.denoising import without_short_segments
from bidsnet.signals.quality import framewise_displacement
from bidsnet.signals.recipes import Recipe

MOTION = tuple(f"{kind}_{axis}" for kind in ("trans", "rot") for axis in "xyz")
_FD = "framewise_displacement"
_EXPANSIONS = "", "_derivative1", "_power2", "_derivative1_power2"
_COMPONENTS_BEFORE_1_4 = 6
_REMEDY = "Give fMRIPrep's table unchanged, or choose another --denoise."


@dataclass(frozen=True)
class Confounds:
    """One run's confounds table. Derivatives and squares that it lacks are computed."""

    table: Table

    def names(self, recipe: Recipe) -> list[str]:
        """List the regressors that a recipe asks for, in sorted order."""
        names = self.matching("cosine*") if recipe.cosines else []
        for signals, count in (
            (MOTION, recipe.motion),
            (("csf", "white_matter"), recipe.wm_csf),
            (("global_signal",), recipe.gsr),
        ):
            endings = _EXPANSIONS[: int(count) // len(signals)]
            names += [signal + ending for signal in signals for ending in endings]
        if recipe.compcor:
            names += self._choose_components(recipe.compcor)
        for pattern in recipe.columns:  # a pattern may match nothing, as for a run without spikes
            has_wildcard = "*" in pattern or "?" in pattern
            names += self.matching(pattern) if has_wildcard else [pattern]
        return sorted(set(names))

    def columns(self, names: list[str] | tuple[str, ...]) -> np.ndarray:
        """Return volumes × `names`. A difference has no first value, so it repeats its second."""
        values = np.zeros((len(self.table.rows), len(names)))
        for i, name in enumerate(names):
            values[:, i] = self._complete_column(name)
        if len(values) > 1:
            values[0] = np.where(np.isfinite(values[0]), values[0], values[1])
        return values

    def is_kept(self, recipe: Recipe) -> np.ndarray:
        """Mark each volume that is in the steady state and that the recipe does not censor."""
        is_still = np.ones(len(self.table.rows), bool)
        for name, limit in ((_FD, recipe.fd), ("std_dvars", recipe.dvars)):
            if limit:
                is_still &= ~(self._complete_column(name) > limit)
        is_steady = ~self.columns(self.matching("non_steady_state*")).any(axis=1)
        return without_short_segments(is_still, recipe.min_segment) & is_steady

    def displacement(self) -> np.ndarray | None:
        """Return each volume's framewise displacement, if the table has it or the motion terms."""
        try:
            return self._column(_FD)
        except DataError:
            return None

    def matching(self, pattern: str) -> list[str]:
        """List the columns whose names fit a pattern with wildcards, whatever their case."""
        return [name for name in self.table.header if fnmatchcase(name.lower(), pattern.lower())]

    def _column(self, name: str) -> np.ndarray:
        if (position := self.table.position(name)) is not None:
            return self.table.numbers([position])[:, 0]
        if name == _FD:
            return framewise_displacement(np.column_stack(list(map(self._column, MOTION))))
        if name.endswith("_power2"):
            return self._column(name.removesuffix("_power2")) ** 2
        if name.endswith("_derivative1"):
            return np.diff(self._column(name.removesuffix("_derivative1")), prepend=np.nan)
        raise DataError(f"{self.table.path} has no column {name!r}. {_REMEDY}")

    def _complete_column(self, name: str) -> np.ndarray:
        """Return a column, in which only the first value may be missing."""
        values = self._column(name)
        gaps = np.flatnonzero(~np.isfinite(values[1:])) + 1
        if len(gaps):
            raise DataError(
                f"{self.table.path} has n/a in the column {name!r}, row {gaps[0] + 1} (line "
                f"{self.table.lines[gaps[0]]}). Only the first row may; run fMRIPrep again."
            )
        return values

    def _choose_components(self, most: float) -> list[str]:
        """Name the first `most` anatomical CompCor components of the combined mask.

        Only the sidecar tells them apart from those of the other masks.
        """
        names = self.matching("a_comp_cor_*")
        sidecar = self.sidecar(self.table.path)
        if sidecar or len(names) != _COMPONENTS_BEFORE_1_4:
            names = [
                name
                for name, description in read_json(sidecar or sidecar_of(self.table.path)).items()
                if re.fullmatch(r"a_comp_cor_\d+", name)
                and isinstance(description, dict)
                and description.get("Mask") == "combined"
            ]
        if not names:
            raise DataError(f"{self.table.path} has no anatomical CompCor components. {_REMEDY}")
        names.sort(key=lambda name: (len(name), name))
        return names[: int(min(most, len(names)))]

    @staticmethod
    def sidecar(table: Path) -> Path | None:
        """Return the path of a confounds table's JSON sidecar, or None if it has none."""
        return path if (path := sidecar_of(table)).exists() else None
