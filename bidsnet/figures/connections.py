"""Signed connections: as a matrix, on the brain, in a circle, and by pairs of networks.

Each figure has a fixed layout, since finding one takes longer than all the drawing.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.path import Path

from bidsnet.figures.rasters import by_network
from bidsnet.figures.regions import glass_brain
from bidsnet.figures.style import COLOURS, DIVERGING, GREY, FixedFigure, house_style, shorten
from bidsnet.signals.atlas import Atlas

MOST_PANELS = 6
_MOST_DRAWN, _DRAWN_IF_NONE = 250, 20
_MOST_BARS, _MOST_NAMED = 15, 24
_MOST_NETWORKS_NAMED = 30
_CLOSEST_NAMES = np.radians(4.0)
# Without the blues and oranges, which stand for the directions.
_NETWORK_SHADES = [*mpl.colormaps["tab20"].colors[4:18], *mpl.colormaps["tab20b"].colors[::4]]
_WITH_GAPS = DIVERGING.with_extremes(bad="0.85")


@dataclass(frozen=True, eq=False, kw_only=True)
class Panel:
    """A signed value for each feature of one view, and which of them are a result."""

    title: str
    regions: np.ndarray
    """Features × the positions of their regions."""
    names: Sequence[str]
    values: np.ndarray
    is_found: np.ndarray
    criterion: str
    """Why those are found, such as "in every fold"."""
    higher: str
    """The words that follow "higher" and "lower" in the legend."""
    has_matrix: bool
    """Whether the features are connections."""
    label: str = "t"
    """What the values are."""
    strengths: np.ndarray | None = None
    """What decides which are the strongest, where that is not the size of `values`."""
    nothing_found: str = "nothing is significant"

    @cached_property
    def drawn(self) -> np.ndarray:
        """The strongest features that were found or, if none was, a few of the strongest."""
        strengths = np.abs(self.values) if self.strengths is None else self.strengths
        order = np.argsort(-strengths, kind="stable")
        if self.is_found.any():
            return order[self.is_found[order]][:_MOST_DRAWN]
        return order[np.abs(self.values[order]) > 0][:_DRAWN_IF_NONE]

    @property
    def colours(self) -> list[str]:
        """The colour of each drawn feature."""
        if not self.is_found.any():
            return [GREY] * len(self.drawn)
        return [COLOURS[1] if value > 0 else COLOURS[0] for value in self.values[self.drawn]]

    @property
    def heading(self) -> str:
        """Its title, and what is drawn."""
        count = int(self.is_found.sum())
        what = f"{count:,} {self.criterion}"
        if count > len(self.drawn):
            what = f"the {len(self.drawn)} strongest of {what}"
        elif not count:
            what = f"{self.nothing_found}; the {len(self.drawn)} strongest are in grey"
        return f"{shorten(self.title, 80)}\n{what[:1].upper()}{what[1:]}"


def feature_figures(name: str, panels: Sequence[Panel], atlas: Atlas) -> dict[str, Figure]:
    """Draw each figure that some of the panels allow. Their names start with `name`."""
    connected = [panel for panel in panels if panel.has_matrix]
    regional = [panel for panel in panels if not panel.has_matrix]
    figures = {}
    if connected:
        figures[f"{name}-matrix"] = matrix_figure(connected, atlas)
    if atlas.coordinates and panels:
        figures[f"{name}-brain"] = brain_figure(panels, atlas)
    if connected:
        figures[f"{name}-circle"] = circle_figure(connected, atlas)
    if regional:
        figures[f"{name}-regions"] = bars_figure(regional)
    return figures


@house_style()
def matrix_figure(panels: Sequence[Panel], atlas: Atlas) -> Figure:
    """Draw every connection below the diagonal, and those that were found above it."""
    count = len(atlas.names)
    order, sizes = by_network(atlas.networks, count)
    place, ends = np.argsort(order), np.cumsum(list(sizes.values()))
    figure, strips = _stack(len(panels), 6.4, 6.2)
    for panel, strip in zip(panels, strips, strict=False):
        first, last = np.sort(place[panel.regions], axis=1).T
        matrix = np.zeros((count, count))
        matrix[last, first], matrix[first, last] = panel.values, panel.values * panel.is_found
        axes = strip.add_axes((0.2, 0.21, 0.65, 0.67))
        _draw_signed(axes, matrix, f"{panel.label} (positive: higher {panel.higher})")
        above = f"only those {panel.criterion}" if panel.is_found.any() else panel.nothing_found
        title = f"{shorten(panel.title, 64)}\nBelow: all. Above: {above}"
        axes.set_title(title, fontsize=9)
        if 0 < len(sizes) <= _MOST_NETWORKS_NAMED:
            middles = ends - np.array(list(sizes.values())) / 2 - 0.5
            _name_rows_and_columns(axes, middles, list(sizes))
            for draw_lines in (axes.hlines, axes.vlines):
                draw_lines(ends[:-1] - 0.5, -0.5, count - 0.5, color="0.3", linewidth=0.4)
        else:
            axes.set(xticks=[], yticks=[], xlabel=f"The {count} regions")
    return figure


@house_style()
def brain_figure(panels: Sequence[Panel], atlas: Atlas) -> Figure:
    """Draw the features that were found on a glass brain, from the side and from above."""
    figure, strips = _stack(len(panels), 7.0, 3.9)
    for panel, strip in zip(panels, strips, strict=False):
        regions = panel.regions[panel.drawn]
        for direction, box in (("x", (0, 0.1, 0.54, 0.76)), ("z", (0.55, 0.1, 0.45, 0.76))):
            axes = strip.add_axes(box)
            places = np.array(list(glass_brain(axes, atlas, direction).values()))
            if regions.shape[1] == 1:
                axes.scatter(*places[regions[:, 0]].T, 36, panel.colours, alpha=0.8, lw=0)
                continue
            style = {"colors": panel.colours[::-1], "linewidths": 0.7, "alpha": 0.7}
            axes.add_collection(LineCollection(places[regions[::-1]], **style))
            involved, degrees = np.unique(regions, return_counts=True)
            axes.scatter(*places[involved].T, 4 + 2 * degrees, "0.15", lw=0, zorder=3)
        strip.text(0.5, 0.98, panel.heading, ha="center", va="top", fontsize=9)
        _add_directions(strip, panel)
    return figure


@house_style()
def circle_figure(panels: Sequence[Panel], atlas: Atlas) -> Figure:
    """Draw the connections that were found in a circle of regions, and name the busiest regions."""
    count = len(atlas.names)
    order, sizes = by_network(atlas.networks, count)
    angles = np.pi / 2 - 2 * np.pi * (np.argsort(order) + 0.5) / count
    places = np.column_stack([np.cos(angles), np.sin(angles)])
    shades = [_NETWORK_SHADES[number % len(_NETWORK_SHADES)] for number in range(len(sizes))]
    shade_of = np.repeat(shades, list(sizes.values()), axis=0) if sizes else "0.5"
    figure, strips = _stack(len(panels), 8.2, 7.0)
    for panel, strip in zip(panels, strips, strict=False):
        axes = strip.add_axes((0.02, 0.05, 0.74, 0.87), xlim=(-1.6, 1.6), ylim=(-1.6, 1.6))
        axes.set_aspect("equal")
        axes.set_axis_off()
        pairs, bend = panel.regions[panel.drawn][::-1], [Path.MOVETO, Path.CURVE3, Path.CURVE3]
        curves = [Path([a, (a + b) / 5, b], bend) for a, b in places[pairs]]
        style = {"edgecolors": panel.colours[::-1], "facecolors": "none", "alpha": 0.7}
        axes.add_collection(PathCollection(curves, linewidths=0.8, **style), autolim=False)
        axes.scatter(*places[order].T, min(30, 3500 / count), shade_of, lw=0, zorder=3)
        for region in _regions_to_name(pairs, angles):
            is_left = places[region, 0] < 0
            turn = {"rotation": np.degrees(angles[region]) + 180 * is_left, "va": "center"}
            anchor = {"ha": "right" if is_left else "left", "rotation_mode": "anchor"}
            name = shorten(atlas.names[region], 22)
            axes.text(*1.04 * places[region], name, fontsize=7, **turn, **anchor)
        strip.text(0.39, 0.99, panel.heading, ha="center", va="top", fontsize=9)
        _add_directions(strip, panel)
        if 0 < len(sizes) <= len(set(shades)):
            dots = [Line2D([], [], color=shade, marker="o", linestyle="") for shade in shades]
            strip.legend(dots, [shorten(name, 22) for name in sizes], loc="right", fontsize=8)
    return figure


@house_style()
def bars_figure(panels: Sequence[Panel]) -> Figure:
    """Draw the strongest features by name."""
    figure, strips = _stack(len(panels), 6.4, 3.8)
    for panel, strip in zip(panels, strips, strict=False):
        axes, top = strip.add_axes((0.38, 0.13, 0.58, 0.72)), panel.drawn[:_MOST_BARS]
        axes.barh(range(len(top)), panel.values[top], color=panel.colours[:_MOST_BARS])
        axes.set_yticks(range(len(top)), [shorten(panel.names[i]) for i in top], fontsize=7)
        axes.set(ylim=(_MOST_BARS - 0.4, -0.6))
        axes.set_xlabel(shorten(f"{panel.label} (positive: higher {panel.higher})", 56))
        axes.axvline(0, color="black", linewidth=0.6)
        found = f"{panel.is_found.sum():,} {panel.criterion}"
        which = f"The strongest of {found}" if panel.is_found.any() else "Not significant"
        axes.set_title(f"{shorten(panel.title, 56)}\n{which}", fontsize=9)
    return figure


@house_style()
def network_pairs_figure(grids: Sequence[tuple[str, pd.DataFrame, str]]) -> Figure:
    """Draw each pair of networks' t, with a star at a family-wise p under 0.05.

    Each grid is a title, the rows of one contrast in `associations-networks`, and the words that
    follow "higher".
    """
    figure, strips = _stack(len(grids), 5.6, 5.0)
    for (title, rows, higher), strip in zip(grids, strips, strict=False):
        ends = rows[["region_a", "region_b"]].to_numpy()
        codes, names = pd.factorize(ends.ravel())
        first, last = codes.reshape(-1, 2).T
        matrix = np.full((len(names),) * 2, np.nan)
        matrix[first, last] = matrix[last, first] = rows["t"]
        axes = strip.add_axes((0.24, 0.26, 0.56, 0.63))
        _draw_signed(axes, matrix, f"t (positive: higher {higher})")
        stars = codes.reshape(-1, 2)[rows["p_fwe"] < 0.05]
        axes.scatter(*np.vstack([stars, stars[:, ::-1]]).T, 18, "black", marker="*", lw=0)
        if len(names) <= _MOST_NETWORKS_NAMED:
            _name_rows_and_columns(axes, np.arange(len(names)), list(names))
        axes.set_title(f"{shorten(title, 56)}\nStars: family-wise p under 0.05", fontsize=9)
    return figure


def _stack(count: int, width: float, height: float) -> tuple[Figure, list[Figure]]:
    """Make a figure with a strip for each of the first panels."""
    shown = min(count, MOST_PANELS)
    figure = FixedFigure(figsize=(width, height * shown), layout="none")
    strips = list(figure.subfigures(shown, 1, squeeze=False)[:, 0])
    if shown < count:
        strips[-1].text(0.01, 0.01, f"The first {shown} of {count} panels", fontsize=7)
    return figure, strips


def _draw_signed(axes: Axes, matrix: np.ndarray, label: str) -> None:
    limit = np.abs(np.nan_to_num(matrix)).max() or 1
    image = axes.imshow(matrix, _WITH_GAPS, vmin=-limit, vmax=limit, interpolation="none")
    axes.spines[:].set_visible(True)
    axes.figure.colorbar(image, cax=axes.inset_axes((1.04, 0, 0.04, 1)), label=shorten(label, 56))


def _name_rows_and_columns(axes: Axes, positions: np.ndarray, names: Sequence[str]) -> None:
    short = [shorten(name, 22) for name in names]
    axes.set_xticks(positions, short, rotation=90, fontsize=7)
    axes.set_yticks(positions, short, fontsize=7)
    axes.tick_params(length=0)


def _add_directions(strip: Figure, panel: Panel) -> None:
    if panel.is_found.any():
        lines = [Line2D([], [], color=colour, linewidth=2) for colour in COLOURS[:2]]
        labels = [shorten(f"{word} {panel.higher}", 40) for word in ("lower", "higher")]
        strip.legend(lines, labels, loc="lower center", ncols=2)


def _regions_to_name(pairs: np.ndarray, angles: np.ndarray) -> Iterator[int]:
    """Yield the regions with the most connections, but none whose name would touch another's."""
    regions, degrees = np.unique(pairs, return_counts=True)
    taken: list[float] = []
    for region in regions[np.argsort(-degrees, kind="stable")]:
        apart = np.abs((np.array(taken) - angles[region] + np.pi) % (2 * np.pi) - np.pi)
        if len(taken) < _MOST_NAMED and np.all(apart > _CLOSEST_NAMES):
            taken.append(angles[region])
            yield region
