"""Whether covariates differ between the classes, and whether they explain the networks."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype
from scipy import stats

from bidsnet import Context, Explainer, Finding
from bidsnet.explainers.views import COLUMNS, HyperExplainer, coefficients
from bidsnet.features.hcc import MEASURES
from bidsnet.figures.cohort import covariates_figure, demographics_figure
from bidsnet.statistics.linear import correlation, term_tests
from bidsnet.statistics.multiple import benjamini_hochberg

_DEMOGRAPHICS = COLUMNS | {
    "variable": "The covariate; `participants` is the class's size.",
    "level": "The category, for a covariate that has categories.",
    "n": "The people in the category, or those who have a value.",
    "mean": "The mean in the class.",
    "sd": "The standard deviation in the class.",
    "test": "Welch's t-test for numbers, or the chi-square test without continuity correction.",
}
_REGRESSION = COLUMNS | {
    "covariate": "The covariate; `volumes` is the scan's length.",
    "n": "The people who have every covariate.",
    "r": "The correlation with this covariate alone; n/a for categories.",
    "coefficient": "Its slope in the regression on all covariates; n/a for categories.",
    "partial_r2": "The share that it explains of what the others leave, adjusted for chance.",
    "p": "Of the F-test that drops it; n/a where the other covariates determine it.",
}


@dataclass
class Demographics(Explainer):
    """Each covariate by class, with a test of the difference."""

    methods_text = "The classes' covariates were compared by Welch's t-test or the chi-square test."
    uses_covariates: ClassVar[bool] = True

    def explain(self, context: Context) -> list[Finding]:
        groups = dict(context.groups())
        rows = [{"variable": "participants", "group": g, "n": m.sum()} for g, m in groups.items()]
        for variable, values in context.covariates.items():
            by_class = {group: values[is_member].dropna() for group, is_member in groups.items()}
            compare = _compare_means if is_numeric_dtype(values) else _compare_counts
            rows += [{"variable": variable, **row} for row in compare(by_class)]
        columns = ["variable", "level", "group", "n", "mean", "sd", "test", "p"]
        table = pd.DataFrame(rows, columns=columns)
        caption = (
            "The classes' covariates, and the scans' length in volumes. One that differs between "
            "the classes may be what a model has learnt."
        )
        figures = {"demographics": demographics_figure(table)}
        return [Finding("demographics", "Demographics", caption, table, _DEMOGRAPHICS, figures)]


@dataclass
class CoefficientsOnCovariates(HyperExplainer):
    """Mean HCCs regressed on the covariates and on scan length."""

    methods_text = (
        "Mean clustering coefficients were regressed on the covariates that varied, with "
        "false-discovery correction."
    )
    uses_covariates: ClassVar[bool] = True

    def explain(self, context: Context) -> list[Finding]:
        is_complete = context.covariates.notna().all(axis=1).to_numpy()
        covariates = context.covariates[is_complete]
        terms = {
            name: pd.get_dummies(covariates[[name]], drop_first=True).to_numpy(float)
            for name in covariates
            if covariates[name].nunique() > 1
        }
        rows = []
        for method, values in coefficients(context).items():
            by_measure = np.nanmean(values[is_complete], axis=2).T
            for measure, means in zip(MEASURES, by_measure, strict=True):
                for name, (slope, share, p) in term_tests(means, terms).items():
                    if is_numeric_dtype(covariates[name]):
                        r, _ = correlation(terms[name][:, 0], means)
                    else:
                        r = slope = np.nan
                    rows.append((method, measure, name, len(means), r, slope, share, p))
        columns = ["method", "measure", "covariate", "n", "r", "coefficient", "partial_r2", "p"]
        table = pd.DataFrame(rows, columns=columns)
        table["p_fdr"] = benjamini_hochberg(table["p"].to_numpy(float))
        caption = (
            "Each person's mean clustering coefficient, regressed on all covariates at once, in "
            f"the {is_complete.sum()} people who have them all; volumes is the scan's length. A "
            "star marks a false-discovery rate of 0.05."
        )
        if not rows:
            caption = "No covariate varies in this cohort. Name some with --covariates."
        figures = {"hcc-covariates": covariates_figure(table)} if rows else {}
        title = "Do covariates explain clustering?"
        return [Finding("hcc-covariates", title, caption, table, _REGRESSION, figures)]


def _compare_means(by_class: dict[str, pd.Series]) -> list[dict[str, object]]:
    summaries = [(values.mean(), values.std(), len(values)) for values in by_class.values()]
    negative, positive = summaries
    p = np.nan
    if all(n > 1 for _, _, n in summaries) and any(sd for _, sd, _ in summaries):
        p = stats.ttest_ind_from_stats(*negative, *positive, equal_var=False).pvalue
    return [
        {"group": group, "n": n, "mean": mean, "sd": sd, "test": "Welch", "p": p}
        for group, (mean, sd, n) in zip(by_class, summaries, strict=True)
    ]


def _compare_counts(by_class: dict[str, pd.Series]) -> list[dict[str, object]]:
    counts = pd.DataFrame({name: by_class[name].value_counts() for name in by_class}).fillna(0)
    is_testable = len(counts) > 1 and counts.sum().all()
    p = stats.chi2_contingency(counts, correction=False).pvalue if is_testable else np.nan
    return [
        {"level": level, "group": group, "n": int(n), "test": "chi-square", "p": p}
        for (level, group), n in counts.sort_index().stack().items()
    ]
