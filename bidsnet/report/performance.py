"""Figures of held-out performance."""

import pandas as pd
from matplotlib.figure import Figure

from bidsnet.report.style import styled


@styled()
def roc_figure(roc: pd.DataFrame, metrics: pd.DataFrame) -> Figure:
    areas = metrics[metrics["metric"] == "auc"].set_index("pipeline")["mean"]
    figure = Figure(figsize=(4.6, 4.6 + 0.2 * len(areas)))
    axes = figure.subplots()
    lines, labels = [], []
    for pipeline, curve in roc.dropna().groupby("pipeline", sort=False):
        lines += axes.plot([0, *curve["false_positive_rate"]], [0, *curve["true_positive_rate"]])
        labels.append(f"{pipeline} (AUC {areas[pipeline]:.3f})")
    lines += axes.plot([0, 1], [0, 1], color="0.6", linestyle=":", linewidth=1)
    axes.set(xlabel="False-positive rate (1 − specificity)", xlim=(-0.01, 1), ylim=(0, 1.01))
    axes.set(ylabel="True-positive rate (sensitivity)", aspect="equal")
    figure.legend(lines, [*labels, "chance"], loc="outside lower center")
    return figure
