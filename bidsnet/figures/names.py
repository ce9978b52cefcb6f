"""What readers see in place of the tables' short names."""

import pandas as pd

_BASELINE_LABELS = {
    "covariates": "covariates alone",
    "linear-baseline": "linear baseline",
    "predictors": "predictors alone",
}
METRIC_NAMES = {
    "auc": "AUC",
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "sensitivity": "sensitivity",
    "specificity": "specificity",
    "r": "correlation (r)",
    "r2": "R²",
    "mae": "mean absolute error",
}


def p_text(p: float) -> str:
    """Return what follows the letter p in a sentence, such as "= 0.012"."""
    if pd.isna(p):
        return "is not defined"
    return "< 0.001" if p < 0.001 else f"= {p:.3f}"


def labels_of(table: pd.DataFrame, side: str = "") -> list[str]:
    """Label each row by its pipeline, with its task and atlas where several are compared.

    `side` is the suffix of those columns' names, in a table that compares two pipelines.
    """
    names = table[f"pipeline{side}"].replace(_BASELINE_LABELS)
    conditions = table[[key + side for key in ("task", "atlas") if key + side in table]].to_numpy()
    labels = []
    for name, row in zip(names, conditions, strict=True):
        condition = ", ".join(value for value in row if isinstance(value, str))
        labels.append(f"{name} ({condition})" if condition else name)
    return labels
