"""Figures that compare hyper-network methods."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bidsnet.figures.style import COLOURS, GREY, grouped_bars, house_style, panels


@house_style()
def degrees_figure(table: pd.DataFrame) -> Figure:
    """Draw each group's distribution of hyper-edge sizes, with a panel for each method."""
    methods = table.groupby("method", sort=False)
    figure, grid = panels(len(methods), 3, 3.2, 2.6, sharex=True, sharey=True)
    for axes, (method, rows) in zip(grid, methods, strict=True):
        for group, part in rows.groupby("group", sort=False):
            axes.plot(part["degree"], 100 * part["share"], ".-", label=group, markersize=3)
        axes.set(title=method, xlabel="Regions in the hyper-edge")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, nbins=6))
    grid[0].set_ylabel("Hyper-edges (%)")
    grid[0].legend()
    return figure


@house_style()
def agreement_figure(points: pd.DataFrame, fits: pd.DataFrame) -> Figure:
    """Plot each method's regional clustering against the reference method's.

    `points` has a `z` for each group, measure, region and method. `fits` has the fitted lines, and
    each of those that pool all measures gets a panel.
    """
    pooled = fits[fits["measure"] == "all"]
    wide = points.pivot(index=["group", "measure", "region"], columns="method", values="z")
    figure, grid = panels(len(pooled), 4, 2.5, 2.9, sharex=True, sharey=True)
    for axes, fit in zip(grid, pooled.itertuples(), strict=True):
        for measure, part in wide.loc[fit.group].groupby("measure"):
            axes.plot(part[fit.reference], part[fit.method], ".", label=measure, ms=4, alpha=0.7)
        if not np.isnan(fit.slope):
            axes.axline((0, 0), slope=fit.slope, color=GREY, linewidth=1)
        axes.set(xlabel=f"{fit.reference} (z)", ylabel=f"{fit.method} (z)")
        axes.set_title(f"{fit.group}\nadjusted R² {fit.adjusted_r2:.2f}")
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


@house_style()
def mean_hcc_figure(table: pd.DataFrame) -> Figure:
    """Draw each method's mean clustering by group, with a panel for each measure.

    Each row of the table compares two methods, whose columns end in `_a` and `_b`.
    """
    sides = [
        table.rename(columns={f"{name}_{side}": name for name in ("method", "mean", "sd")})
        for side in "ab"
    ]
    means = pd.concat(sides).drop_duplicates(["group", "measure", "method"])
    measures = means.groupby("measure")
    figure, grid = panels(len(measures), 3, 3.2, 2.8)
    for axes, (measure, rows) in zip(grid, measures, strict=True):
        grouped_bars(axes, rows, "method", "group", "mean", "sd")
        axes.set_ylabel(f"Mean {measure}")
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return figure


@house_style()
def relief_figure(table: pd.DataFrame) -> Figure:
    """Draw the Relief weights of each method, with a panel for each comparison."""
    comparisons = table.groupby("comparison", sort=False)
    figure, grid = panels(len(comparisons), 3, 3.4, 2.8, sharey=True)
    for axes, (comparison, rows) in zip(grid, comparisons, strict=True):
        methods = list(rows.groupby("method", sort=False))
        for x, (_, part) in enumerate(methods):
            spread = x + np.linspace(-0.2, 0.2, len(part))
            axes.plot(spread, part["weight"], ".", color=COLOURS[0], alpha=0.6)
            axes.hlines(part["weight"].mean(), x - 0.3, x + 0.3, color="black")
        axes.axhline(0, color=GREY, linewidth=0.6)
        axes.set_xticks(range(len(methods)), [name for name, _ in methods])
        axes.set_title(comparison)
    grid[0].set_ylabel("Relief weight (line: mean)")
    return figure
