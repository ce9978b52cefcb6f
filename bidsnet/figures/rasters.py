"""A scan's arrays as small PNG images, one pixel for each value.

A matplotlib figure takes several times as long as building a scan's networks, so the
participants' pages draw with these instead.
"""

import base64
import io
from collections.abc import Sequence
from functools import cache

import numpy as np

from bidsnet.networks import Hypergraph

Colours = tuple[str, ...]
# Blue to orange, and white to blue, stay distinct under the common colour blindnesses.
DIVERGING: Colours = ("#053061", "#4393c3", "#f7f7f7", "#e08214", "#7f3b08")
SEQUENTIAL: Colours = ("#ffffff", "#56a0d3", "#053061")
GREYS: Colours = ("#000000", "#ffffff")
MISSING = "#e5a9ca"
_SHADES = 63


def raster(values: np.ndarray, low: float, high: float, colours: Colours) -> str:
    """Draw a matrix as a PNG image, and return that as a data URI.

    Parameters
    ----------
    values : ndarray of shape (height, width)
        NaN gets a colour of its own.
    low, high : float
        The values at the two ends of the scale. Those beyond are clipped.
    colours : tuple of str
        Evenly spaced colours from `low` to `high`, each as `#rrggbb`.
    """
    from PIL import Image

    shades = (np.clip(values, low, high) - low) * ((_SHADES - 1) / (high - low)) + 0.5
    image = Image.fromarray(np.nan_to_num(shades, nan=_SHADES).astype(np.uint8, order="C"))
    image.putpalette(_palette(colours))
    buffer = io.BytesIO()
    image.save(buffer, "png", compress_level=1)
    return f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def strongest_levels(network: Hypergraph) -> np.ndarray:
    """Find the highest level at which each region is in each centroid's hyper-edge.

    The result is centroids × members, of shape (n_regions, n_regions). It is 0 for a region that is
    never a member, and NaN for a missing one.
    """
    centroid, level = np.divmod(network.edge_of_member, len(network.levels))
    levels = np.zeros((len(network.regions),) * 2)
    np.maximum.at(levels, (centroid, network.members), network.levels[level])
    levels[network.missing] = levels[:, network.missing] = np.nan
    return levels


def by_network(networks: Sequence[str] | None, count: int) -> tuple[np.ndarray, dict[str, int]]:
    """Order the regions so that each network's stay together.

    Parameters
    ----------
    networks : sequence of str, or None
        Each region's network. Without them, the regions keep their order.
    count : int
        The number of regions.

    Returns
    -------
    order : ndarray of shape (count,)
        The regions' positions, in the new order.
    sizes : dict of str to int
        Each network's number of regions, in that order.
    """
    names = [name or "other" for name in networks or ()]
    rank = {name: i for i, name in enumerate(dict.fromkeys(names))}
    order = np.argsort([rank[name] for name in names], kind="stable") if names else np.arange(count)
    return order, {name: names.count(name) for name in rank}


@cache
def _palette(colours: Colours) -> bytes:
    stops = np.array([list(bytes.fromhex(colour[1:])) for colour in colours])
    places = np.linspace(0, len(stops) - 1, _SHADES)
    ramp = np.column_stack([np.interp(places, range(len(stops)), channel) for channel in stops.T])
    return ramp.round().astype(np.uint8).tobytes() + bytes.fromhex(MISSING[1:])
