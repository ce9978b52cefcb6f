"""The figures of an evaluation's own tables."""

import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bidsnet.figures.names import METRIC_NAMES, labels_of
from bidsnet.figures.style import COLOURS, DOTTED, GREY, colour, house_style, panels, shorten

_MOST_POINTS = 3000


def draw(results: Any) -> dict[str, Figure]:
    """Draw every figure of the report.

    Parameters
    ----------
    results : Results
        What `bidsnet.evaluate` returns.

    Returns
    -------
    dict of str to matplotlib.figure.Figure
        The figures, by the name of their SVG file without its extension. Any model gives "metrics".
        Classes add "roc" and "confusion", and a continuous target adds "predictions". "sites" and
        "permutations" are there if those tables have rows. The figures of explainers and sweeps
        follow. pyplot does not manage them, so save one with its `savefig`.

    Examples
    --------
    >>> import bidsnet
    >>> from bidsnet.testing import toy_cohort
    >>> results = bidsnet.evaluate(toy_cohort(), cv=3)
    >>> figures = bidsnet.draw(results)
    >>> "roc" in figures
    True
    """
    figures = _of_predictions(results) if len(results.metrics) else {}
    for finding in results.findings.values():
        figures |= finding.figures
    return figures


def _of_predictions(results: Any) -> dict[str, Figure]:
    metric, chance = results.main_metric, results.chance
    figures = {"metrics": scores_figure(results.metrics, metric, chance)}
    if len(results.confusion):
        figures["roc"] = roc_figure(results.roc)
        figures["confusion"] = confusion_figure(results.confusion)
    else:
        figures["predictions"] = predictions_figure(results.predictions)
    if len(results.sites):
        figures["sites"] = sites_figure(results.sites, metric, chance)
    if len(results.permutations):
        figures["permutations"] = null_figure(results.permutations, results.metrics, metric)
    return figures


@house_style()
def scores_figure(metrics: pd.DataFrame, metric: str, chance: float) -> Figure:
    """Draw each pipeline's held-out `metric` and its interval, from `Results.metrics`."""
    rows = metrics[(metrics["metric"] == metric) & (metrics["pipeline"] != "chance")]
    labels = [textwrap.fill(label, 44) for label in labels_of(rows)]
    lines = sum(label.count("\n") + 1 for label in labels)
    figure = Figure(figsize=(7.5, 0.9 + 0.12 * len(rows) + 0.17 * lines))
    axes = figure.subplots()
    for y, row in enumerate(rows.itertuples()):
        shade = (
            GREY if row.pipeline in ("covariates", "linear-baseline", "predictors") else COLOURS[0]
        )
        axes.plot([row.ci_low, row.ci_high], [y, y], "-", color=shade, linewidth=2)
        axes.plot(row.mean, y, "o", color=shade, markersize=7, clip_on=False)
        value = "n/a" if np.isnan(row.mean) else f"{row.mean:.3f}"
        axes.text(1.03, y, value, transform=axes.get_yaxis_transform(), va="center")
    axes.axvline(chance, **DOTTED)
    axes.text(chance, 1.02, "chance", transform=axes.get_xaxis_transform(), ha="center")
    axes.set_yticks(range(len(rows)), labels)
    lowest = np.nanmin([chance - 0.08, *(rows["ci_low"] - 0.02)])
    axes.set(ylim=(len(rows) - 0.4, -0.6), xlim=(lowest, 1))
    within = f" with {shorten(rows['within'].iloc[0])} held fixed" if "within" in rows else ""
    axes.set_xlabel(f"Held-out {METRIC_NAMES[metric]}{within}, and its 95% interval")
    axes.tick_params("y", length=0)
    axes.spines["left"].set_visible(False)
    return figure


@house_style()
def roc_figure(roc: pd.DataFrame) -> Figure:
    """Draw each pipeline's ROC curve, from `Results.roc`."""
    curves = list(_split_by_pipeline(roc.dropna(subset="true_positive_rate")))
    figure = Figure(figsize=(7.5, max(3.8, 0.24 * len(curves))))
    axes = figure.subplots()
    lines = []
    for _, curve in curves:
        is_baseline = curve["pipeline"].iloc[0] == "covariates"
        style = {"color": GREY, "linestyle": "--"} if is_baseline else {}
        x, y = [0, *curve["false_positive_rate"]], [0, *curve["true_positive_rate"]]
        lines += axes.plot(x, y, **style)
    lines += axes.plot([0, 1], [0, 1], **DOTTED)
    axes.set(xlabel="False-positive rate (1 − specificity)", xlim=(-0.01, 1), ylim=(0, 1.01))
    axes.set(ylabel="True-positive rate (sensitivity)", aspect="equal")
    labels = [*(textwrap.fill(label, 46) for label, _ in curves), "chance"]
    axes.legend(lines, labels, loc="upper left", bbox_to_anchor=(1.03, 1), fontsize=8)
    return figure


@house_style()
def confusion_figure(confusion: pd.DataFrame) -> Figure:
    """Draw each pipeline's confusion matrix, from `Results.confusion`."""
    matrices = list(_split_by_pipeline(confusion))
    classes = confusion["truth"].unique()
    side = 1.7 + 0.45 * len(classes)
    names = [shorten(name, 14) for name in classes]
    figure, grid = panels(len(matrices), max(int(9.5 / side), 1), side + 0.3, side)
    for axes, (label, rows) in zip(grid, matrices, strict=True):
        shares = rows["share"].to_numpy().reshape(len(classes), -1)
        counts = rows["count"].to_numpy().reshape(len(classes), -1)
        axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1)
        for (y, x), share in np.ndenumerate(shares):
            text = "n/a" if np.isnan(share) else f"{share:.0%}\n({round(counts[y, x], 1):g})"
            shade = "white" if share > 0.6 else "black"
            axes.text(x + 0.5, y + 0.5, text, ha="center", va="center", color=shade, fontsize=8)
        centres = np.arange(len(names)) + 0.5
        axes.set_xticks(centres, names, rotation=90 if len(names) > 2 else 0, fontsize=8)
        axes.set_yticks(centres, names, fontsize=8)
        axes.set(xlabel="Predicted", ylabel="Observed", ylim=(len(names), 0))
        axes.set_title(textwrap.fill(label, 30), fontsize=8)
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
    return figure


@house_style()
def predictions_figure(predictions: pd.DataFrame) -> Figure:
    """Plot each pipeline's predictions of a continuous target against the observed values.

    It shows the first repeat or, in a table without repeats, the rows that were not trained on.
    """
    if "repeat" in predictions:
        is_shown = predictions["repeat"] == 1
    else:
        is_shown = ~predictions["in_training"]
    observed = "Observed"
    if "adjusted_truth" in predictions:
        observed = "Observed, adjusted"
        truth, predicted = predictions["adjusted_truth"], predictions["adjusted_predicted"]
        predictions = predictions.assign(truth=truth, predicted=predicted)
    clouds = list(_split_by_pipeline(predictions[is_shown].dropna(subset="truth")))
    figure, grid = panels(len(clouds), 3, 3.3, 3.3, sharex=True, sharey=True)
    for axes, (label, rows) in zip(grid, clouds, strict=True):
        is_many = len(rows) > _MOST_POINTS / len(clouds)
        axes.plot(rows["truth"], rows["predicted"], "o", ms=3, mew=0, alpha=0.6, rasterized=is_many)
        ends = [rows["truth"].min(), rows["truth"].max()]
        axes.plot(ends, ends, **DOTTED)
        axes.set(xlabel=observed, ylabel="Predicted, while held out")
        axes.set_title(textwrap.fill(label, 36), fontsize=9)
    return figure


@house_style()
def sites_figure(sites: pd.DataFrame, metric: str, chance: float) -> Figure:
    """Draw each pipeline's held-out `metric` at each site, from `Results.sites`."""
    sizes = sites.groupby("site", sort=False)["n"].first()
    figure = Figure(figsize=(7.5, 1.2 + 0.24 * len(sizes)))
    axes = figure.subplots()
    series = list(_split_by_pipeline(sites))
    dots = []
    for i, (_, rows) in enumerate(series):
        y = sizes.index.get_indexer(rows["site"]) + 0.5 * ((i + 0.5) / len(series) - 0.5)
        shade = GREY if rows["pipeline"].iloc[0] == "covariates" else colour(i)
        marker = "os^"[i // len(COLOURS) % 3]
        dots += axes.plot(rows[metric], y, marker, ls="", color=shade, markersize=4, clip_on=False)
    dots.append(axes.axvline(chance, **DOTTED))
    site_labels = [f"{shorten(site)} ({size})" for site, size in sizes.items()]
    axes.set_yticks(range(len(sizes)), site_labels, fontsize=8)
    axes.set(ylim=(len(sizes) - 0.4, -0.6))
    axes.set(xlabel=f"Held-out {METRIC_NAMES[metric]}", ylabel="Site (people)")
    axes.grid(axis="y", color="0.92")
    labels = [*(textwrap.fill(label, 36) for label, _ in series), "chance"]
    axes.legend(dots, labels, loc="upper left", bbox_to_anchor=(1.03, 1), fontsize=8)
    return figure


@house_style()
def null_figure(permutations: pd.DataFrame, metrics: pd.DataFrame, metric: str) -> Figure:
    """Draw each pipeline's scores under permuted labels, with a line at its real score."""
    nulls = list(_split_by_pipeline(permutations))
    observed = dict(_split_by_pipeline(metrics[metrics["metric"] == metric]))
    figure, grid = panels(len(nulls), 3, 3.3, 2.4, sharex=True)
    for axes, (label, rows) in zip(grid, nulls, strict=True):
        score = observed[label].iloc[0]
        axes.hist(rows[metric].dropna(), 25, color=GREY)
        axes.axvline(score["mean"], color=COLOURS[1], linewidth=2)
        axes.set(xlabel=f"Held-out {METRIC_NAMES[metric]}", ylabel="Permutations")
        axes.set_title(f"{textwrap.fill(label, 36)}\np = {score['p']:.3g}", fontsize=9)
    return figure


@house_style()
def calibration_figure(table: pd.DataFrame, is_continuous: bool) -> Figure:
    """Plot each bin's mean outcome against its mean prediction.

    The table has a row for each bin, with the columns `predicted` and `observed`.
    """
    figure = Figure(figsize=(3.6, 3.6))
    axes = figure.subplots()
    ends = [table["predicted"].min(), table["predicted"].max()] if is_continuous else [0, 1]
    axes.plot(ends, ends, **DOTTED)
    axes.plot(table["predicted"], table["observed"], "o-", color=COLOURS[0], clip_on=False)
    axes.set_xlabel("Mean prediction" if is_continuous else "Mean predicted probability")
    axes.set_ylabel("Mean observed value" if is_continuous else "Observed share")
    return figure


def _split_by_pipeline(table: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    return iter(table.groupby(np.array(labels_of(table), object), sort=False))
