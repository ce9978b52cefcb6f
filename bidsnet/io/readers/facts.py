"""What a series' sidecar records of its run: motion, censoring, coverage."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

Facts = dict[str, Any]
_MEASURES = {
    "mean_fd": "MeanFramewiseDisplacement",
    "volumes_kept": "NumberOfVolumes",
    "volumes_discarded": "NumberOfVolumesDiscarded",
    "dof": "DegreesOfFreedom",
}


def motion_facts(displacement: np.ndarray | None) -> Facts:
    """The facts of each volume's framewise displacement; none if it is not known."""
    if displacement is None or not np.isfinite(displacement).any():
        return {}
    mean = float(displacement[np.isfinite(displacement)].mean())
    return {"MeanFramewiseDisplacement": mean, "FramewiseDisplacement": displacement.round(4)}


def censoring_facts(is_kept: np.ndarray) -> Facts:
    """The facts of which volumes are kept. They are counted from 1."""
    discarded = (np.flatnonzero(~is_kept) + 1).tolist()
    return {
        "NumberOfVolumes": len(is_kept) - len(discarded),
        "NumberOfVolumesDiscarded": len(discarded),
        "DiscardedVolumes": discarded,
    }


def coverage_of(facts: Mapping[str, Any], subset: Sequence[int] | None) -> np.ndarray | None:
    """The covered share of each region in `subset`, or of all; None if it is not known."""
    if "Coverage" not in facts:
        return None
    coverage = np.nan_to_num(np.array(facts["Coverage"], float))
    return coverage[list(subset)] if subset else coverage


def quality_of(facts: Mapping[str, Any], subset: Sequence[int] | None = None) -> dict[str, float]:
    """The measures that the limits apply to. `coverage` is the mean over the regions in use."""
    quality = {name: facts[key] for name, key in _MEASURES.items() if key in facts}
    coverage = coverage_of(facts, subset)
    return quality if coverage is None else quality | {"coverage": float(coverage.mean())}
