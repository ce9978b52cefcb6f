"""Figures of the neural models."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.figure import Figure

from bidsnet.figures.regions import add_legend
from bidsnet.figures.style import COLOURS, colour, house_style, panels, shorten


@house_style()
def embedding_figure(table: pd.DataFrame, classes: Sequence[str]) -> Figure:
    """Draw the t-SNE map of each pipeline's layers. Rows that were not held out are faint.

    `classes` is empty for a continuous target.
    """
    layers = table.groupby(["pipeline", "layer"], sort=False)
    figure, grid = panels(len(layers), 2, 3.8, 3.0)
    for axes, ((pipeline, layer), rows) in zip(grid, layers, strict=True):
        opacity = rows["role"].map({"held out": 0.95, "training": 0.2})
        colours = rows["truth"]
        if classes:
            colours = [colour(classes.index(name)) for name in rows["truth"]]
        dots = axes.scatter(rows["x"], rows["y"], 12, colours, alpha=opacity, linewidths=0)
        axes.set(xticks=[], yticks=[], xlabel="t-SNE 1", ylabel="t-SNE 2")
        axes.set_title(f"{shorten(pipeline, 50)}\n{layer}", fontsize=9)
    if classes:
        add_legend(figure, classes, [colour(i) for i in range(len(classes))])
    else:
        opaque = figure.axes[0].scatter([], [], c=[], norm=dots.norm)
        figure.colorbar(opaque, ax=grid, label="Observed value")
    return figure


@house_style()
def curves_figure(table: pd.DataFrame) -> Figure:
    """Draw each pipeline's training and validation curves, for its first 20 splits."""
    pipelines = table.groupby("pipeline", sort=False)
    measures = [name for name in ("loss", "accuracy") if f"training_{name}" in table]
    figure, grid = panels(len(pipelines) * len(measures), 2, 4.2, 2.3)
    remaining = iter(grid)
    for pipeline, rows in pipelines:
        for measure, axes in zip(measures, remaining, strict=False):
            for _, split in list(rows.groupby(["repeat", "fold"], sort=False))[:20]:
                for nodes, shade in zip(("training", "validation"), COLOURS, strict=False):
                    curve = split[f"{nodes}_{measure}"]
                    axes.plot(split["epoch"], curve, "-", color=shade, lw=0.8, alpha=0.6)
            axes.set(xlabel="Epoch", ylabel=measure.title(), title=shorten(pipeline, 50))
    add_legend(figure, ["training nodes", "validation nodes"], COLOURS[:2])
    return figure


@house_style()
def edge_weights_figure(table: pd.DataFrame) -> Figure:
    """Draw the distribution of edge weights in each pipeline's population graph."""
    pipelines = table.groupby("pipeline", sort=False)
    figure, grid = panels(len(pipelines), 2, 4.2, 2.6)
    for axes, (pipeline, rows) in zip(grid, pipelines, strict=True):
        for name, bins in rows.groupby("similarity", sort=False):
            axes.step(bins["weight"], bins["share"], where="mid", label=name)
        axes.set(xlabel="Edge weight", ylabel="Share of pairs")
        axes.set(title=shorten(pipeline, 50), xlim=(0, 1))
        axes.legend()
    return figure
