"""Figures of the covariates."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bidsnet.figures.style import COLOURS, DOTTED, grouped_bars, heatmap, house_style, panels


@house_style()
def demographics_figure(table: pd.DataFrame) -> Figure:
    """Draw each variable of the `demographics` table by group: its mean and SD, or its counts."""
    variables = table.groupby("variable", sort=False)
    figure, grid = panels(len(variables), 3, 3.3, 2.5)
    for axes, (variable, rows) in zip(grid, variables, strict=True):
        rows = rows.assign(level=rows["level"].astype(object).fillna(""))
        is_number = rows["mean"].notna().any()
        if is_number:
            grouped_bars(axes, rows, "level", "group", "mean", "sd")
        else:
            grouped_bars(axes, rows, "level", "group", "n")
            axes.yaxis.set_major_locator(MaxNLocator(integer=True, nbins=6))
        p = rows["p"].iloc[0]
        axes.set_title(variable if np.isnan(p) else f"{variable} (p = {p:.2g})")
        axes.set_ylabel("Mean and SD" if is_number else "People")
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return figure


@house_style()
def covariates_figure(table: pd.DataFrame) -> Figure:
    """Draw the share of each clustering measure that each covariate explains, as a heat map.

    It takes the `hcc-covariates` table. A star marks a corrected p of at most 0.05.
    """
    table = table.assign(row=table["method"] + " " + table["measure"])
    order = table["row"].unique()
    shares = table.pivot(index="row", columns="covariate", values="partial_r2").reindex(order)
    pvalues = table.pivot(index="row", columns="covariate", values="p_fdr").reindex(order)
    figure = Figure(figsize=(3.5 + 0.9 * shares.shape[1], 1 + 0.32 * len(shares)))
    axes = figure.subplots()
    top = max(0.2, shares.fillna(0).to_numpy().max())
    heatmap(axes, shares, "Adjusted partial R²", cmap="Blues", vmin=0, vmax=top)
    for (y, x), share in np.ndenumerate(shares.to_numpy(float)):
        star = "*" if pvalues.iat[y, x] <= 0.05 else ""
        text = "n/a" if np.isnan(share) else f"{share:.2f}{star}"
        colour = "white" if share > 0.6 * top else "black"
        axes.text(x, y, text, ha="center", va="center", color=colour)
    return figure


@house_style()
def motion_figure(table: pd.DataFrame) -> Figure:
    """Draw the connections' correlations with motion, and how those vary with distance.

    The table has a row for each connection, with `r` and a `distance` that may be missing.
    """
    has_distances = table["distance"].notna().any()
    figure, grid = panels(2 if has_distances else 1, 2, 3.8, 2.5)
    grid[0].hist(table["r"], 40, color=COLOURS[0])
    grid[0].axvline(0, **DOTTED)
    grid[0].set(xlabel="Correlation with motion", ylabel="Connections")
    if has_distances:
        bins = table.groupby(table["distance"].rank(method="first") * 20 // (len(table) + 1))
        distance = bins["distance"].mean()
        low, middle, high = (bins["r"].quantile(share) for share in (0.1, 0.5, 0.9))
        grid[1].fill_between(distance, low, high, color=COLOURS[0], alpha=0.25, linewidth=0)
        grid[1].plot(distance, middle, color=COLOURS[0])
        grid[1].axhline(0, **DOTTED)
        grid[1].set(xlabel="Distance between regions (mm)", ylabel="Correlation with motion")
        grid[1].set_title("Median, and the middle 80%", fontsize=8)
    return figure
