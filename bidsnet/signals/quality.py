"""A run's quality, and the limits that exclude it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from bidsnet.errors import UnusableScanError
from bidsnet.networks import MIN_VOLUMES
from bidsnet.signals.extraction import MIN_COVERAGE

_HEAD_RADIUS_MM = 50
_HIGH_MEAN_FD = 0.5
_FEW_VOLUMES = 50
_MEASURES = {
    "mean_fd": ("--max-mean-fd", "head motion"),
    "volumes_kept": ("--min-volumes", "the number of volumes"),
    "dof": ("--min-dof", "the degrees of freedom"),
    "coverage": ("--min-coverage", "the regions' coverage"),
}


@dataclass(frozen=True)
class Limits:
    """The limits that a run's quality has to meet."""

    max_mean_fd: float | None = None
    min_volumes: int = 16
    min_dof: int = 15
    min_coverage: float = MIN_COVERAGE
    """The share of a region that has to be covered. This limit excludes regions, and not runs."""

    @property
    def motion_cause(self) -> str:
        """The cause of exclusion for a run that is over `max_mean_fd`."""
        return f"a mean framewise displacement over {self.max_mean_fd:g} mm"

    @property
    def unknown_causes(self) -> dict[str, tuple[str, str]]:
        """The flag and the cause of exclusion for a run that lacks a measure, by measure.

        Only measures whose limit is stricter than the default are listed.
        """
        stricter = {
            "mean_fd": self.max_mean_fd is not None,
            "volumes_kept": self.min_volumes > Limits.min_volumes,
            "dof": self.min_dof > Limits.min_dof,
            "coverage": self.min_coverage > Limits.min_coverage,
        }
        return {
            measure: (flag, f"no record of {words}")
            for measure, (flag, words) in _MEASURES.items()
            if stricter[measure]
        }

    def check(self, quality: Mapping[str, float]) -> None:
        """Raise `UnusableScanError` if a run's measures break a limit.

        A run that cannot be held to a limit which the user has set does not pass it.
        """
        volumes = quality.get("volumes_kept", np.inf)
        dof = quality.get("dof", np.inf)
        mean_fd = quality.get("mean_fd", 0)
        needed = max(self.min_volumes, MIN_VOLUMES)
        if volumes < needed:
            message = f"It has {volumes} volumes to use, and {needed} are needed (--min-volumes)."
            if not volumes:
                message = "It has no volumes to use; any that it had are censored."
            raise UnusableScanError(message, f"fewer than {needed} usable volumes")
        needed = max(self.min_dof, MIN_VOLUMES - 1)
        if dof < needed:
            raise UnusableScanError(
                f"Denoising leaves {dof} degrees of freedom in its {volumes} usable volumes, and "
                f"{needed} are needed (--min-dof). Fewer regressors or a wider band leave more.",
                f"fewer than {needed} degrees of freedom after denoising",
            )
        if self.max_mean_fd is not None and mean_fd > self.max_mean_fd:
            raise UnusableScanError(
                f"Its mean framewise displacement is {mean_fd:.3f} mm, which is over "
                f"{self.max_mean_fd:g} (--max-mean-fd).",
                self.motion_cause,
            )
        for measure, (flag, cause) in self.unknown_causes.items():
            if measure not in quality:
                raise UnusableScanError(f"It has {cause} to apply {flag} to.", cause)

    def doubts(self, quality: Mapping[str, float]) -> Iterator[str]:
        """Yield what is worth a warning about a run that passes."""
        if self.max_mean_fd is None and quality.get("mean_fd", 0) > _HIGH_MEAN_FD:
            yield f"mean FD is over {_HIGH_MEAN_FD} mm (see --max-mean-fd)"
        if quality.get("volumes_kept", np.inf) < _FEW_VOLUMES:
            yield f"under {_FEW_VOLUMES} volumes give noisy correlations (see --min-volumes)"


def framewise_displacement(motion: np.ndarray) -> np.ndarray:
    """Compute Power's framewise displacement.

    Parameters
    ----------
    motion : ndarray of shape (n_volumes, 6)
        Three translations in mm, then three rotations in radians.

    Returns
    -------
    ndarray of shape (n_volumes,)
        In mm. The first is NaN.
    """
    steps = np.abs(np.diff(motion, axis=0, prepend=np.nan))
    return steps[:, :3].sum(axis=1) + _HEAD_RADIUS_MM * steps[:, 3:].sum(axis=1)


def check_excursion(motion: np.ndarray, millimetres: float, degrees: float) -> None:
    """Refuse a run whose head gets too far from its first position, along or about any axis.

    `motion` is as for `framewise_displacement`. A limit of zero is no limit.
    """
    farthest = np.abs(motion - motion[0]).max(axis=0)
    for verb, reached, limit, unit in (
        ("moves", farthest[:3].max(), millimetres, " mm"),
        ("turns", np.degrees(farthest[3:].max()), degrees, "°"),
    ):
        if 0 < limit < reached:
            raise UnusableScanError(
                f"The head {verb} by {reached:.2f}{unit}, and the denoising allows "
                f"{limit:g}{unit}.",
                excursion_cause(limit, unit),
            )


def excursion_cause(limit: float, unit: str) -> str:
    """Word the cause of exclusion for a run that `check_excursion` refuses."""
    movement = "rotation" if unit == "°" else "translation"
    return f"a head {movement} over {limit:g}{unit}"
