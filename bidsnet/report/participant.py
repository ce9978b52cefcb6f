"""A participant's page: one HTML file that needs nothing else."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from bidsnet import __version__
from bidsnet.figures import rasters
from bidsnet.networks import Hypergraph, Network, Signals
from bidsnet.report.templates import environment
from bidsnet.signals.atlas import Atlas

_CARPET_SDS = 2.5


@dataclass(frozen=True, eq=False)
class ScanView:
    """What a panel shows of one scan, apart from its signals."""

    name: str
    atlas: Atlas
    denoising: str
    quality: Mapping[str, float]
    displacement: np.ndarray | None
    discarded: np.ndarray
    """The positions of the censored volumes."""
    coverage: np.ndarray | None
    min_coverage: float


def render_panel(
    scan: ScanView,
    signals: Signals | None = None,
    networks: Mapping[str, Network] | None = None,
    reason: str = "",
) -> str:
    """Render one scan's section. A scan that is not used has a `reason`, and no signals."""
    order, sizes = rasters.by_network(scan.atlas.networks, len(scan.atlas.names))
    drawn: dict[str, Any] = {"carpet": None, "squares": [], "missing": [], "bars": None}
    if signals:
        drawn["missing"] = np.array(signals.regions)[signals.missing].tolist()
        drawn["squares"] = _squares(signals, networks or {}, np.ix_(order, order))
    if signals and signals.runs:
        drawn["carpet"] = _carpet(signals.series[:, order], scan.discarded)
    if scan.coverage is not None:
        drawn["bars"] = "".join(f"V{1 - share:.2f}h1" for share in scan.coverage[order].tolist())
    motion = None if scan.displacement is None else _motion(scan.displacement)
    return str(_template().panel(scan, reason, sizes, motion, drawn))


def render_page(participant: str, panels: Sequence[str]) -> str:
    """Put a participant's panels into one page."""
    return str(_template().page(participant, panels, __version__))


def _motion(displacement: np.ndarray) -> dict[str, Any]:
    values = np.nan_to_num(displacement, posinf=0, neginf=0)
    top = max(1.0, float(np.ceil(values.max())))
    points = " ".join(f"{i}.5,{top - value:.3f}" for i, value in enumerate(values.tolist()))
    return {"top": top, "points": points, "volumes": len(values)}


def _carpet(series: np.ndarray, discarded: np.ndarray) -> dict[str, Any]:
    """Draw the series. Censored volumes keep their place, so that it lines up with the motion."""
    whole = np.full((len(series) + len(discarded), series.shape[1]), np.nan)
    whole[np.setdiff1d(np.arange(len(whole)), discarded)[: len(series)]] = series
    image = rasters.raster(whole.T, -_CARPET_SDS, _CARPET_SDS, rasters.GREYS)
    return {"image": image, "volumes": len(whole), "limit": _CARPET_SDS, "colours": rasters.GREYS}


def _squares(signals: Signals, networks: Mapping[str, Network], order: Any) -> list[dict[str, Any]]:
    def square(values: np.ndarray, low: float, high: float, **more: Any) -> dict[str, Any]:
        colours = rasters.DIVERGING if low else rasters.SEQUENTIAL
        image = rasters.raster(values[order], low, high, colours)
        return {"image": image, "low": low, "high": high, "colours": colours, **more}

    if signals.stored_weights is None:
        squares = [square(signals.correlation, -1, 1, builder=None, are_weights=False)]
    else:
        top = float(f"{np.quantile(signals.weights[signals.weights > 0], 0.9):.2g}")
        squares = [square(signals.weights, 0, top, builder=None, are_weights=True)]
    for name, network in networks.items():
        if isinstance(network, Hypergraph):
            levels, strongest = network.levels, rasters.strongest_levels(network)
            members = np.diff(network.starts).reshape(-1, len(levels))[~network.missing]
            sizes = members.mean(axis=0) + 1  # with the centroid
            about = {"builder": name, "levels": levels, "sizes": sizes}
            squares.append(square(strongest, 0, max(levels), **about))
    return squares


@cache
def _template() -> Any:
    return environment().get_template("participant.html", globals={"pink": rasters.MISSING}).module
