"""Which networks, regions and connections a model relies on."""

import textwrap
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bidsnet.figures.names import METRIC_NAMES
from bidsnet.figures.regions import add_legend, draw_feature, glass_brain
from bidsnet.figures.style import COLOURS, DIVERGING, GREY, heatmap, house_style, shorten
from bidsnet.signals.atlas import Atlas

_MOST_BARS = 15
_MOST_EDGES = 40
_MOST_ROWS = 12


@house_style()
def occlusion_figure(tables: Sequence[Sequence[pd.DataFrame]], atlas: Atlas, metric: str) -> Figure:
    """Draw how much of `metric` is lost without each network, and without each region.

    `tables` has a pair for each pipeline: its table of networks, and its table of regions.
    """
    figure, rows = _make_strips([networks for networks, _ in tables], 3.1)
    loss = f"{METRIC_NAMES[metric]} lost"
    for row, (networks, regions) in zip(rows, tables, strict=False):
        has_networks = bool(networks["regions"].max() > 1)
        widths = [1.0, 0.7] if has_networks else [1.0]
        if atlas.coordinates:
            widths += [1.2, 1]
        bars, *others = row.subplots(1, len(widths), width_ratios=widths, squeeze=False)[0]
        top = networks[:_MOST_BARS]
        labels = [
            shorten(name) + (" *" if p < 0.05 and has_networks else "")
            for name, p in zip(top["network"], top["p"], strict=True)
        ]
        _draw_bars(bars, labels, top["drop"], loss)
        if has_networks:
            _draw_bars(others.pop(0), [""] * len(top), top["drop_per_region"], f"{loss} per region")
        lost = regions.set_index("region")["drop"][:_MOST_EDGES].clip(lower=0)
        for axes, direction in zip(others, "xz", strict=False):
            place = glass_brain(axes, atlas, direction)
            x, y = np.transpose([place[name] for name in lost.index])
            axes.scatter(x, y, 90 * lost / (lost.max() or 1), COLOURS[1], alpha=0.7, linewidths=0)
        if others:
            title = f"Top single regions; the largest loses {lost.max():.2g}"
            others[0].set_title(title, fontsize=8)
    return figure


@house_style()
def patterns_figure(tables: Sequence[Sequence[pd.DataFrame]], atlas: Atlas, higher: str) -> Figure:
    """Draw the strongest features, regions and pairs of networks in each model's pattern.

    `tables` has three tables for each pipeline, output and view: its features, its regions and its
    pairs of networks. `higher` ends the legend's labels, after "lower" and "higher".
    """
    has_networks = bool(atlas.networks)
    brains = ["x", "z"] if atlas.coordinates else []
    charts = ["regions", "networks"] if has_networks else ["regions"]
    has_two_tiers = bool(brains) and has_networks
    height = 6.0 if has_two_tiers else 2.8
    figure, rows = _make_strips([features for features, _, _ in tables], height)
    for row, (features, regions, networks) in zip(rows, tables, strict=False):
        if has_two_tiers:
            upper, lower = row.subfigures(2, 1, height_ratios=[2.6, 3.2])
            axes = upper.subplot_mosaic([brains]) | lower.subplot_mosaic([charts])
        else:
            axes = row.subplot_mosaic([brains + charts])
        top = regions[:_MOST_BARS]
        labels = [shorten(name) for name in top["region"]]
        strength = "Pattern strength (root mean square)"
        _draw_bars(axes["regions"], labels, top["strength"], strength, GREY)
        strongest = features[:_MOST_EDGES]
        for direction in brains:
            place = glass_brain(axes[direction], atlas, direction)
            for feature in strongest.itertuples():
                colour = COLOURS[1] if feature.pattern > 0 else COLOURS[0]
                draw_feature(axes[direction], place, (feature.region, feature.other_region), colour)
            axes[direction].set_title(f"The {len(strongest)} strongest features", fontsize=8)
        if has_networks:
            names = list(dict.fromkeys(atlas.networks or ()))
            half = networks.pivot(index="other_network", columns="network", values="pattern")
            half = half.reindex(index=names, columns=names).rename(index=shorten, columns=shorten)
            limit = networks["pattern"].abs().max() or 1
            heatmap(axes["networks"], half, "Mean pattern", cmap=DIVERGING, vmin=-limit, vmax=limit)
            axes["networks"].tick_params(labelsize=7)
            axes["networks"].tick_params("x", rotation=90)
    if atlas.coordinates or has_networks:
        add_legend(figure, [f"lower {higher}", f"higher {higher}"], COLOURS[:2])
    return figure


def _make_strips(tables: Sequence[pd.DataFrame], height: float) -> tuple[Figure, list[Figure]]:
    """Make a figure with a titled strip for each of the first tables."""
    shown = tables[:_MOST_ROWS]
    figure = Figure(figsize=(9.5, height * len(shown) + 0.3))
    rows = list(figure.subfigures(len(shown), 1, squeeze=False)[:, 0])
    has_views = any(not t["view"].iloc[0].startswith("1") for t in tables if "view" in t)
    title_columns = ["pipeline", "class", "view"] if has_views else ["pipeline", "class"]
    for row, table in zip(rows, shown, strict=True):
        keys = [key for key in title_columns if key in table]
        title = "; ".join(table[keys].iloc[0])
        row.suptitle(textwrap.fill(title, 100), x=0.01, ha="left", fontsize=10, weight="bold")
    return figure, rows


def _draw_bars(
    axes: Axes, names: Sequence[str], values: pd.Series, label: str, colour: str = COLOURS[0]
) -> None:
    axes.barh(range(len(names)), values, color=colour)
    axes.set_yticks(range(len(names)), names, fontsize=7)
    axes.set(ylim=(len(names) - 0.4, -0.6), xlabel=label)
    axes.tick_params("y", length=0)
    axes.locator_params("x", nbins=2)
    axes.axvline(0, color="black", linewidth=0.6)
