"""Figures of scores under other settings, and in parts of the cohort."""

import textwrap
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bidsnet.figures.names import METRIC_NAMES
from bidsnet.figures.style import (
    DOTTED,
    GREY,
    colour,
    grouped_bars,
    heatmap,
    house_style,
    panels,
    shorten,
)

_MOST_POINTS = 1500
_MOST_GAP_ROWS = 6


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


@house_style()
def learning_curve_figure(table: pd.DataFrame, metric: str, chance: float) -> Figure:
    """Draw each pipeline's `metric` and its interval against the number of people trained on."""
    figure = Figure(figsize=(7.5, 3.4))
    axes, lines, labels = figure.subplots(), [], []
    for number, (pipeline, rows) in enumerate(table.groupby("pipeline", sort=False)):
        shade = colour(number)
        axes.fill_between(rows["n_train"], rows["ci_low"], rows["ci_high"], fc=shade, alpha=0.15)
        lines += axes.plot(rows["n_train"], rows["mean"], "o-", color=shade, markersize=4)
        labels.append(textwrap.fill(pipeline, 36))
    lines.append(axes.axhline(chance, **DOTTED))
    axes.set(xlabel="People trained on", ylabel=f"Held-out {METRIC_NAMES[metric]}", xlim=(0, None))
    axes.legend(lines, [*labels, "chance"], loc="upper left", bbox_to_anchor=(1.03, 1), fontsize=8)
    return figure


@house_style()
def subgroups_figure(table: pd.DataFrame, chance: float) -> Figure:
    """Draw each subgroup's score and interval, with a panel for each metric of the table.

    `chance` is marked in the first panel.
    """
    keys = pd.MultiIndex.from_frame(table[["column", "value", "n"]])
    subgroups, pipelines = keys.unique(), table["pipeline"].unique().tolist()
    metrics = table["metric"].unique()
    height = 1.3 + len(subgroups) * (0.18 + 0.08 * len(pipelines))
    figure, grid = panels(len(metrics), 2, 7.5 / len(metrics), height, sharey=True)
    numbers = table["pipeline"].map(pipelines.index)
    places = subgroups.get_indexer(keys) + 0.6 * ((numbers + 0.5) / len(pipelines) - 0.5)
    for axes, metric in zip(grid, metrics, strict=True):
        dots = []
        for number, rows in table[table["metric"] == metric].groupby(numbers):
            y = places[rows.index]
            axes.hlines(y, rows["ci_low"], rows["ci_high"], colour(number))
            dots += axes.plot(rows["mean"], y, "o", color=colour(number), markersize=5)
        axes.set_xlabel(f"Held-out {METRIC_NAMES[metric]},\nand its 95% interval")
    grid[0].axvline(chance, **DOTTED)
    names = [f"{shorten(column, 20)}: {shorten(value, 26)} ({n})" for column, value, n in subgroups]
    grid[0].set_yticks(range(len(names)), names)
    grid[0].set(ylim=(len(names) - 0.5, -0.5), ylabel="Subgroup (people)")
    labels = [textwrap.fill(pipeline, 40) for pipeline in pipelines]
    figure.legend(dots, labels, loc="outside lower center", ncols=2)
    return figure


@house_style()
def gaps_figure(table: pd.DataFrame, target: str) -> Figure:
    """Draw the raw and the corrected gap against the target, and each group's corrected gaps."""
    pipelines = list(table.groupby("pipeline", sort=False))[:_MOST_GAP_ROWS]
    figure, grid = panels(3 * len(pipelines), 3, 3.1, 3.1, sharey="row")
    for start, (pipeline, rows) in zip(range(0, len(grid), 3), pipelines, strict=True):
        raw, corrected, boxes = grid[start : start + 3]
        groups = list(rows.groupby("group", observed=True))
        style = {"ms": 3, "mew": 0, "alpha": 0.6, "rasterized": len(rows) > _MOST_POINTS}
        for number, (_, members) in enumerate(groups):
            for axes, column in ((raw, "gap"), (corrected, "corrected_gap")):
                axes.plot(members["truth"], members[column], "o", color=colour(number), **style)
            box = {"boxprops": {"fc": colour(number), "alpha": 0.6}, "medianprops": {"c": "black"}}
            values = members["corrected_gap"].dropna()
            boxes.boxplot(values, positions=[number], widths=0.6, patch_artist=True, **box)
        names = [shorten(name, 16) for name, _ in groups]
        boxes.set_xticks(np.arange(len(names)), names, rotation=90 if len(names) > 3 else 0)
        raw.set(xlabel=f"Observed {shorten(target)}", ylabel="Predicted less observed")
        corrected.set(xlabel=f"Observed {shorten(target)}", title="Corrected gap")
        raw.set_title(f"{textwrap.fill(pipeline, 30)}: raw gap")
        boxes.set_title("Corrected gap, by group")
        for axes in (raw, corrected, boxes):
            axes.axhline(0, **DOTTED)
    return figure


def _tick_label(value: str) -> str:
    """Shorten a value for a tick: numbers are rounded, and a long list is shown by its ends."""
    items = value.strip("[]").split(", ")
    rounded = [f"{float(x):.3g}" if x.replace(".", "", 1).isdecimal() else x for x in items]
    return ", ".join(rounded if len(items) < 3 else [rounded[0], "…", rounded[-1]])
