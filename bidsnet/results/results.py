"""The results of an analysis, as a caller in Python gets them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from bidsnet.errors import UsageError
from bidsnet.figures.names import METRIC_NAMES, labels_of
from bidsnet.results.finding import Finding
from bidsnet.results.folders import results_folder
from bidsnet.results.verdict import Verdict

_ALWAYS_WRITTEN = ("comparisons", "tuning", "notes")
_MOST_ROWS_SHOWN = 12


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Results:
    """The tables and the verdict of an analysis, from `evaluate` or `load_results`.

    Each DataFrame is the TSV file of that name in the analysis's folder. One that the analysis does
    not have, such as `roc` for a continuous target, is empty.

    Attributes
    ----------
    verdict : Verdict
        What the analysis shows, with the fields of ``verdict.json``.
    metrics : DataFrame
        A row for each pipeline and metric, with its interval and any permutation p-value.
    predictions, baselines : DataFrame
        Each person's held-out prediction by each pipeline, and by each baseline.
    comparisons : DataFrame
        The paired differences between pipelines, and from the baselines.
    folds, sites : DataFrame
        The metrics within each fold and each site.
    tuning : DataFrame
        The values that each fold chose.
    roc, confusion : DataFrame
        For classes, the mean ROC curves and the confusion matrices.
    permutations : DataFrame
        The metrics under each shuffle of the labels.
    notes : DataFrame
        What happened in some folds that a reader should know of.
    checks : DataFrame
        How strongly the target is tied to each covariate.
    unlabelled : DataFrame
        The predictions for people without a label.
    cohort : DataFrame
        Who was included, and why anyone was not.
    findings : mapping
        The `Finding` of each explainer and of the sweeps, by name. Its table is an attribute too,
        such as ``results.associations`` or ``results.learning_curve``.
    main_metric : {"auc", "accuracy", "r"}
        The metric that the verdict goes by.
    chance : float
        What guessing scores on it.

    Examples
    --------
    >>> import bidsnet
    >>> from bidsnet.testing import toy_cohort
    >>> results = bidsnet.evaluate(toy_cohort(), cv=3)
    >>> results.verdict.beats_chance
    True
    >>> results.metrics["pipeline"].unique().tolist()
    ['auto', 'covariates', 'chance']
    """

    verdict: Verdict
    metrics: pd.DataFrame
    predictions: pd.DataFrame = field(default_factory=pd.DataFrame)
    baselines: pd.DataFrame = field(default_factory=pd.DataFrame)
    comparisons: pd.DataFrame = field(default_factory=pd.DataFrame)
    folds: pd.DataFrame = field(default_factory=pd.DataFrame)
    tuning: pd.DataFrame = field(default_factory=pd.DataFrame)
    roc: pd.DataFrame = field(default_factory=pd.DataFrame)
    confusion: pd.DataFrame = field(default_factory=pd.DataFrame)
    sites: pd.DataFrame = field(default_factory=pd.DataFrame)
    permutations: pd.DataFrame = field(default_factory=pd.DataFrame)
    notes: pd.DataFrame = field(default_factory=pd.DataFrame)
    checks: pd.DataFrame = field(default_factory=pd.DataFrame)
    unlabelled: pd.DataFrame = field(default_factory=pd.DataFrame)
    cohort: pd.DataFrame = field(default_factory=pd.DataFrame)
    findings: Mapping[str, Finding] = field(default_factory=dict)
    render: Callable[["Results"], Mapping[str, bytes]] | None = None
    """Gives the files that `save` writes. It holds on to the analysis, for the final models."""

    @property
    def main_metric(self) -> str:
        """The metric that the verdict goes by."""
        return self.verdict.metric

    @property
    def chance(self) -> float:
        """What guessing scores on the main metric."""
        return self.verdict.chance

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The tables that are written, by name. Those of `findings` are not among them."""
        return {
            name: table
            for name, table in vars(self).items()
            if isinstance(table, pd.DataFrame)
            and (len(table) or (name in _ALWAYS_WRITTEN and table.shape[1]))
        }

    def save(self, folder: str | Path) -> Path:
        """Write the tables, figures, models, methods text and report, as the command does.

        Each pipeline is first fitted on everyone. Earlier results in the folder are replaced all at
        once. Other files stay, and an edited result is never replaced.

        Parameters
        ----------
        folder : str or Path

        Returns
        -------
        Path
            The folder.

        Examples
        --------
        >>> import bidsnet
        >>> from bidsnet.testing import toy_cohort
        >>> folder = bidsnet.evaluate(toy_cohort(), cv=3).save("analysis")
        >>> (folder / "report.html").exists(), (folder / "models" / "auto.bidsnet").exists()
        (True, True)
        """
        if self.render is None:
            raise UsageError(
                "These results were pickled without their analysis. Evaluate it again."
            )
        results_folder(Path(folder), "or give another folder").replace(self.render(self), None)
        return Path(folder)

    if not TYPE_CHECKING:  # a type checker would take any misspelt name for a table

        def __getattr__(self, name: str) -> pd.DataFrame:
            finding = vars(self).get("findings", {}).get(name.replace("_", "-"))
            if finding is None:
                raise AttributeError(f"These results have no table or attribute {name!r}.")
            return finding.table

    def __getstate__(self) -> dict[str, Any]:
        """Leave the analysis out of a pickle: it holds the scans, or a cache that will be gone."""
        return vars(self) | {"render": None}

    def __repr__(self) -> str:
        scores = " ".join(self.verdict.evidence)
        if len(self.metrics):
            scores = self._scores().to_string(index=False, max_rows=_MOST_ROWS_SHOWN)
        count = len(self.verdict.cautions)
        cautions = f"\nCautions: {count}, in verdict.cautions." if count else ""
        return f"Results: {self.verdict.headline}\n{scores}{cautions}"

    def _repr_html_(self) -> str:
        scores = f"<p>{escape(' '.join(self.verdict.evidence))}</p>"
        if len(self.metrics):
            scores = self._scores().to_html(index=False, max_rows=_MOST_ROWS_SHOWN, border=0)
        cautions = "".join(f"<li>{escape(text)}</li>" for text in self.verdict.cautions)
        return f"<p><strong>{escape(self.verdict.headline)}</strong></p>{scores}<ul>{cautions}</ul>"

    def _scores(self) -> pd.DataFrame:
        rows = self.metrics[self.metrics["metric"] == self.main_metric]
        ends = zip(rows["ci_low"], rows["ci_high"], strict=True)
        intervals = ["" if pd.isna(low) else f"{low:z.3f} to {high:z.3f}" for low, high in ends]
        scores = [f"{mean:z.3f}" for mean in rows["mean"]]
        name = METRIC_NAMES[self.main_metric]
        return pd.DataFrame({"pipeline": labels_of(rows), name: scores, "95% interval": intervals})
