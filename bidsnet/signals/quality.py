"""A run's quality, and the limits that exclude it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from bidsnet.errors import UnusableScanError
from bidsnet.networks import MIN_VOLUMES

_HEAD_RADIUS_MM = 50
_HIGH_MEAN_FD = 0.5
_FEW_VOLUMES = 50


@dataclass(frozen=True)
class Limits:
    max_mean_fd: float | None = None
    min_volumes: int = 16
    min_dof: int = 15

    def check(self, quality: Mapping[str, float]) -> None:
        """A measure that the scan's files do not give excludes nothing."""
        volumes, dof = quality.get("volumes_kept", np.inf), quality.get("dof", np.inf)
        mean_fd = quality.get("mean_fd", 0)
        if not volumes:
            raise UnusableScanError("It has no volumes to use; any that it had are censored.")
        if volumes < (needed := max(self.min_volumes, MIN_VOLUMES)):
            raise UnusableScanError(
                f"It has {volumes} volumes to use, and {needed} are needed (--min-volumes)."
            )
        if dof < (needed := max(self.min_dof, MIN_VOLUMES - 1)):
            raise UnusableScanError(
                f"Denoising leaves {dof} degrees of freedom in its {volumes} usable volumes, and "
                f"{needed} are needed (--min-dof). Fewer regressors or a wider band leave more."
            )
        if self.max_mean_fd is not None and mean_fd > self.max_mean_fd:
            raise UnusableScanError(
                f"Its mean framewise displacement is {mean_fd:.3f} mm, which is over "
                f"{self.max_mean_fd:g} (--max-mean-fd)."
            )

    def doubts(self, quality: Mapping[str, float]) -> Iterator[str]:
        """What is worth a warning about a run that passes."""
        if self.max_mean_fd is not None and "mean_fd" not in quality:
            yield "no motion is on record to apply --max-mean-fd to"
        if self.max_mean_fd is None and quality.get("mean_fd", 0) > _HIGH_MEAN_FD:
            yield f"mean FD is over {_HIGH_MEAN_FD} mm (see --max-mean-fd)"
        if quality.get("volumes_kept", np.inf) < _FEW_VOLUMES:
            yield f"under {_FEW_VOLUMES} volumes give noisy correlations (see --min-volumes)"


def framewise_displacement(motion: np.ndarray) -> np.ndarray:
    """Power's, from volumes × three translations in mm and three rotations in radians."""
    steps = np.abs(np.diff(motion, axis=0, prepend=np.nan))
    return steps[:, :3].sum(axis=1) + _HEAD_RADIUS_MM * steps[:, 3:].sum(axis=1)


def check_excursion(motion: np.ndarray, millimetres: float, degrees: float) -> None:
    """Limit how far the head gets from its first position, along or about any axis."""
    farthest = np.abs(motion - motion[0]).max(axis=0)
    for verb, reached, limit, unit in (
        ("moves", farthest[:3].max(), millimetres, " mm"),
        ("turns", np.degrees(farthest[3:].max()), degrees, "°"),
    ):
        if 0 < limit < reached:
            raise UnusableScanError(
                f"The head {verb} by {reached:.2f}{unit}, and the denoising allows {limit:g}{unit}."
            )
