"""Figures of scores under other settings."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.figure import Figure

from bidsnet.figures.names import METRIC_NAMES
from bidsnet.figures.style import DOTTED, GREY, grouped_bars, heatmap, house_style, panels


@house_style()
def optimism_figure(table: pd.DataFrame, chance: float) -> Figure:
    """Draw each pipeline's score under each way of selecting features, and each kind of labels."""
    pipelines = table.groupby("pipeline", sort=False)
    figure, grid = panels(len(pipelines), 4, 2.6, 2.9, sharey=True)
    for axes, (pipeline, rows) in zip(grid, pipelines, strict=True):
        rows = rows.assign(labels=rows["labels"] + " labels")
        grouped_bars(axes, rows, "labels", "selection", "mean", "sd")
        axes.axhline(chance, **DOTTED)
        axes.set_title(pipeline, fontsize=8)
    grid[0].set(ylabel=f"Held-out {METRIC_NAMES[table['metric'].iloc[0]]}", ylim=(0, 1))
    handles, labels = grid[0].get_legend_handles_labels()
    labels = [f"selected: {label}" for label in labels]
    figure.legend(handles, labels, loc="outside lower center", ncols=2)
    return figure


@house_style()
def sweep_figure(
    table: pd.DataFrame, parameters: Sequence[str], metric: str, chance: float
) -> Figure:
    """Draw a sweep's scores, with a panel for each pipeline.

    One parameter gives a line, and two give a surface. `parameters` and `metric` name columns of
    the table.
    """
    pipelines = table.groupby("pipeline", sort=False)
    figure, grid = panels(len(pipelines), 2, 5.6, 2.4 + 1.2 * len(parameters))
    label = f"Held-out {METRIC_NAMES[metric]}"
    for axes, (pipeline, rows) in zip(grid, pipelines, strict=True):
        ticks = {name: rows[name].unique() for name in parameters}
        if len(parameters) == 1:
            axes.errorbar(range(len(rows)), rows[metric], rows["sd"], marker="o", elinewidth=0.8)
            axes.axhline(chance, color=GREY, linestyle=":")
            axes.set_xticks(range(len(rows)), map(_tick_label, ticks[parameters[0]]))
            axes.tick_params("x", rotation=90 if len(rows) > 15 else 0)
            axes.set(xlabel=parameters[0], ylabel=label)
        else:
            across, down = parameters
            surface = rows.pivot(index=down, columns=across, values=metric)
            surface = surface.loc[ticks[down], ticks[across]]
            surface = surface.rename(index=_tick_label, columns=_tick_label)
            low, high = min(rows[metric].min(), chance), max(rows[metric].max(), chance)
            limits = {"vmin": low - 0.02, "vmax": high + 0.02}
            scale = heatmap(axes, surface, label, origin="lower", **limits)
            scale.axhline(chance, color="black", linestyle=":")
            axes.set(xlabel=across, ylabel=down)
        axes.set_title(pipeline)
    return figure


def _tick_label(value: str) -> str:
    """Shorten a value for a tick: numbers are rounded, and a long list is shown by its ends."""
    items = value.strip("[]").split(", ")
    rounded = [f"{float(x):.3g}" if x.replace(".", "", 1).isdecimal() else x for x in items]
    return ", ".join(rounded if len(items) < 3 else [rounded[0], "…", rounded[-1]])
