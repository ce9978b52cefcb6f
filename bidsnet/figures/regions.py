"""Regions and the links between them: on a glass brain, or by name without coordinates."""

import textwrap
from collections.abc import Sequence
from functools import cache

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from bidsnet.figures.style import COLOURS, GREY, house_style, panels
from bidsnet.signals.atlas import Atlas
from bidsnet.util.compat import draw_brain_outline

MOST_BARS = 12
MOST_ON_BRAIN = 60
_PLANES = {"x": [1, 2], "z": [0, 1]}


@cache
def _render_outline(direction: str) -> tuple[np.ndarray, np.ndarray]:
    """Render nilearn's drawing as a picture, and return it with its extent in mm.

    As curves, it would be 90 kB a panel.
    """
    canvas = FigureCanvasAgg(Figure(figsize=(2.2, 2.2), dpi=150, layout="none"))
    axes = canvas.figure.add_axes((0, 0, 1, 1))
    extent = np.add(draw_brain_outline(axes, direction), (-4, 4, -4, 4))
    axes.axis(extent)
    axes.set_axis_off()
    canvas.draw()
    ink = 255 - np.asarray(canvas.buffer_rgba())[..., :3]
    return 255 - ink // 32 * 12, extent  # pale, and in few shades, which compress well


def glass_brain(axes: Axes, atlas: Atlas, direction: str) -> dict[str, np.ndarray]:
    """Draw the brain's outline, and return where each region falls on it.

    Parameters
    ----------
    axes : Axes
    atlas : Atlas
        It has to have coordinates.
    direction : {"x", "z"}
        The axis to look along: "x" from the side, and "z" from above.

    Returns
    -------
    dict of str to ndarray of shape (2,)
        Each region's place on the axes, by its name.
    """
    picture, (left, right, bottom, top) = _render_outline(direction)
    axes.imshow(picture, extent=(left, right, bottom, top), interpolation="none")
    axes.set_axis_off()
    axes.text(left, top, "L" if direction == "z" else "back", va="top", color=GREY)
    axes.text(right, top, "R" if direction == "z" else "front", va="top", ha="right", color=GREY)
    return dict(zip(atlas.names, np.array(atlas.coordinates)[:, _PLANES[direction]], strict=True))


def draw_feature(
    axes: Axes, place: dict[str, np.ndarray], regions: Sequence[str], colour: str
) -> None:
    """Draw a feature on a `glass_brain`: a dot for one region, or a line between two.

    A name that is not in `place` is skipped.
    """
    ends = [place[name] for name in regions if name in place]
    axes.plot(*np.transpose(ends), "o-", color=colour, ms=6 / len(ends), lw=1, alpha=0.8)


@house_style()
def differences_figure(
    tables: Sequence[pd.DataFrame], atlas: Atlas, classes: Sequence[str]
) -> Figure:
    """Draw the features that differ most between two classes, as bars and on the brain.

    Each table holds one method's features, the strongest first.
    """
    directions = list(_PLANES) if atlas.coordinates else []
    figure = Figure(figsize=(6 + 2 * len(directions), 2.5 * len(tables) + 0.4))
    widths = [1.1, 1.2, 1] if directions else [1.1]
    grid = figure.subplots(len(tables), len(widths), squeeze=False, width_ratios=widths)
    for table, (bars, *brains) in zip(tables, grid, strict=True):
        is_significant = table["significant"].any()
        is_higher = (table["mean_positive"] > table["mean_negative"]).astype(int)
        colours = [COLOURS[higher] if is_significant else GREY for higher in is_higher]
        top = table[:MOST_BARS]
        bars.barh(range(len(top)), -np.log10(top["p"].clip(lower=1e-300)), color=colours)
        pairs = zip(top["feature"], top["p_fdr"], strict=True)
        bars.set_yticks(range(len(top)), [f"{name}  ({p:.2g})" for name, p in pairs], fontsize=7)
        bars.set(ylim=(MOST_BARS - 0.4, -0.6), xlabel="−log10 p (corrected p in brackets)")
        verdict = f"{len(table)} significant" if is_significant else "not significant"
        method = table["method"].iloc[0]
        bars.set_title(f"{method}: {verdict}", loc="left")
        for axes, direction in zip(brains, directions, strict=True):
            place = glass_brain(axes, atlas, direction)
            for row, colour in zip(table[:MOST_ON_BRAIN].itertuples(), colours, strict=False):
                draw_feature(axes, place, (row.region, row.other_region), colour)
    labels = [f"higher in {name}" for name in classes]
    add_legend(figure, [*labels, "not significant"], [*COLOURS[:2], GREY])
    return figure


@house_style()
def hyperedges_figure(
    table: pd.DataFrame, atlas: Atlas, classes: Sequence[str], most: int
) -> Figure:
    """Draw one method's average hyper-edges in two classes, for the first `most` centroids."""
    centroids = list(table.groupby("centroid", sort=False))[:most]
    labels = [*(f"only in {name}" for name in classes), "in both classes"]
    across, width, height = (5, 2.0, 2.5) if atlas.coordinates else (2, 5.0, 1.6)
    figure, grid = panels(len(centroids), across, width, height)
    for axes, (centroid, rows) in zip(grid, centroids, strict=True):
        members = [set(rows["member"][rows["group"] == name]) - {centroid} for name in classes]
        first, second = members[:2]
        kinds = [sorted(first - second), sorted(second - first), sorted(first & second)]
        if not atlas.coordinates:
            axes.set_title(textwrap.fill(centroid, 60), fontsize=8, loc="left", weight="bold")
            axes.set_axis_off()
            top = 0.98
            for colour, names in zip(COLOURS, kinds, strict=False):
                lines = textwrap.wrap("; ".join(names), 90, max_lines=4)
                axes.text(0, top, "\n".join(lines), color=colour, va="top", fontsize=7)
                top -= 0.11 * len(lines)
            continue
        axes.set_title(textwrap.fill(centroid, 24), fontsize=8)
        place = glass_brain(axes, atlas, "z")
        for colour, names in zip(COLOURS, kinds, strict=False):
            for name in names:
                ends = np.transpose([place[centroid], place[name]])
                axes.plot(*ends, "o-", color=colour, markersize=4, linewidth=0.9)
        axes.plot(*place[centroid], "o", color="black", markersize=7)
    caution = "" if table["significant"].any() else " (top regions; not significant)"
    figure.suptitle(table["method"].iloc[0] + caution)
    add_legend(figure, labels, COLOURS[:3])
    return figure


def add_legend(figure: Figure, labels: Sequence[str], colours: Sequence[str]) -> None:
    """Put a legend under the figure, with a coloured dot for each label."""
    dots = [Line2D([], [], color=colour, marker="o", linestyle="") for colour in colours]
    figure.legend(dots, labels, loc="outside lower center", ncols=min(len(labels), 5))
