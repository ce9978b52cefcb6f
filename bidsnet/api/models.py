"""A saved model in Python."""

import tempfile
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bidsnet.analysis.validation import check_builders
from bidsnet.api.cohorts import Cohort
from bidsnet.cohort.arrays import array_part, as_frame, select_arrays, with_index_as_columns
from bidsnet.cohort.eligibility import compute_missing_scans
from bidsnet.cohort.feature_store import FeatureStore
from bidsnet.cohort.selection import Selection
from bidsnet.config.settings import Settings
from bidsnet.errors import DataError, UsageError
from bidsnet.evaluation.answers import predicted_in, scores_in
from bidsnet.evaluation.saved import SavedModel
from bidsnet.parallel import Workers
from bidsnet.prediction.applying import Application, apply_model, read_model_file


def load_model(path: str | Path) -> "TrainedModel":
    """Load a model that the command, or `Results.save`, has saved. None of its code is run.

    Parameters
    ----------
    path : str or Path
        A file in an analysis's ``models`` folder.

    Returns
    -------
    TrainedModel

    Examples
    --------
    >>> import bidsnet
    >>> from bidsnet.testing import toy_cohort
    >>> folder = bidsnet.evaluate(toy_cohort(), cv=3).save("analysis")
    >>> bidsnet.load_model(folder / "models" / "auto.bidsnet")
    TrainedModel auto: predicts group (control, patient) from 12 regions, trained on 30.
    """
    saved, _ = read_model_file(Path(path))
    if saved.version_warning:
        warnings.warn(f"{path}: {saved.version_warning}", stacklevel=2)
    return TrainedModel(saved)


@dataclass(frozen=True, eq=False, repr=False)
class TrainedModel:
    """A pipeline that was fitted on a whole cohort, from `load_model`.

    It cannot check that new scans were denoised as the training scans were, and does not look for
    those among them. ``bidsnet predict`` does both.

    Examples
    --------
    >>> import bidsnet
    >>> from bidsnet.testing import toy_cohort
    >>> folder = bidsnet.evaluate(toy_cohort(), cv=3).save("analysis")
    >>> model = bidsnet.load_model(folder / "models" / "auto.bidsnet")
    >>> model.predict(toy_cohort().series()[:2]).tolist()
    ['control', 'patient']
    """

    saved: SavedModel

    @property
    def regions(self) -> list[str]:
        """The regions that a scan has to have, in the order of a plain array's columns."""
        return self.saved.about.acquisitions[0].regions

    @property
    def classes_(self) -> np.ndarray:
        """The classes, the negative one first. Names such as 0 and 1 are given as numbers."""
        names = self.saved.about.classes
        if set(names) == {"False", "True"}:
            return np.array(names) == "True"
        numbers = [int(name) for name in names if name.removeprefix("-").isdecimal()]
        return np.array(numbers if list(map(str, numbers)) == names else names)

    def predict(self, series: Any = None, table: Any = None, *, matrices: Any = None) -> np.ndarray:
        """Predict each scan's class or score. No prediction depends on the other scans.

        Parameters
        ----------
        series : Cohort, or list of array or DataFrame, each of shape (volumes, regions)
            A DataFrame's columns are matched to `regions` by name. A model of fused tasks or
            atlases takes one such list for each, in the order of its training. A cohort brings its
            own table, and gets a prediction for each row of its ``participants``.
        table : DataFrame, optional
            A row for each scan, if the model reads columns such as its confounds or the site.
        matrices : array of shape (scans, regions, regions), optional
            Pearson correlations, in place of `series`; or weights, for a model trained on those.

        Returns
        -------
        ndarray of shape (scans,)
        """
        predicted = predicted_in(self._apply(series, table, matrices).answers)
        return self.classes_[predicted.astype(int)] if self.saved.about.classes else predicted

    def decision_function(
        self, series: Any = None, table: Any = None, *, matrices: Any = None
    ) -> np.ndarray:
        """Return each scan's score for the second class or, of more classes, scans × classes."""
        scores = scores_in(self._apply(series, table, matrices).answers)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict_proba(
        self, series: Any = None, table: Any = None, *, matrices: Any = None
    ) -> np.ndarray:
        """Return scans × classes. With balanced class weights, they assume equal classes."""
        probabilities = self._apply(series, table, matrices).probabilities
        if probabilities is None:
            raise UsageError(f"{self.saved.about.name} gives no probabilities. Use predict.")
        return probabilities

    def __repr__(self) -> str:
        about = self.saved.about
        classes = f" ({', '.join(about.classes)})" if about.classes else ""
        regions = " and ".join(str(len(source.regions)) for source in about.acquisitions)
        return (
            f"TrainedModel {about.name}: predicts {about.target}{classes} from {regions} regions, "
            f"trained on {about.n_trained_on}."
        )

    def _apply(self, series: Any, table: Any, matrices: Any) -> Application:
        absent = [frozenset(source.absent_regions) for source in self.saved.about.acquisitions]
        with tempfile.TemporaryDirectory(prefix="bidsnet-") as folder:
            if not isinstance(series, Cohort):
                given = self._select_arrays(series, table, matrices, Path(folder))
            elif table is None and matrices is None:
                given = self._select_cohort(series.selection)
            else:
                raise UsageError("A cohort has its own table and scans. Give it alone.")
            check_builders(given, [self.saved.fitted.pipeline])
            cohort = compute_missing_scans(given, Workers(1), absent)
            for person, remark in cohort.remarks.items():
                if remark != given.remarks.get(person):
                    raise DataError(f"A scan cannot be predicted. {remark}")
            application = apply_model(self.saved, FeatureStore(cohort, Workers(1)))
        for remark in application.remarks():
            warnings.warn(remark, stacklevel=3)
        return application

    def _select_cohort(self, cohort: Selection) -> Selection:
        about = self.saved.about
        regions = [list(part.store.atlas.names) for part in cohort.parts]
        if regions != [source.regions for source in about.acquisitions]:
            raise DataError(
                "The cohort's regions are not the model's, in the same order. Make it with the "
                "model's atlas and tasks, or with regions=model.regions."
            )
        if cohort.holds_weights != about.holds_weights:
            raise DataError(
                "The cohort does not have weights where the model was trained on them. Make it "
                "with the model's tasks."
            )
        return cohort.with_settings(replace(cohort.settings, seed=about.seed))

    def _select_arrays(self, series: Any, table: Any, matrices: Any, folder: Path) -> Selection:
        about, settings = self.saved.about, Settings(seed=self.saved.about.seed)
        parts = [
            array_part(
                {
                    "series": its_series,
                    "weights" if source.from_weights else "matrix": its_matrices,
                },
                source.regions,
                None,
                settings,
            )
            for source, its_series, its_matrices in zip(
                about.acquisitions, self._by_part(series), self._by_part(matrices), strict=True
            )
        ]
        count = len(parts[0].scans)
        if any(len(part.scans) != count for part in parts):
            raise DataError("Each task and atlas needs one scan of every person.")
        frame = pd.DataFrame(index=range(count)) if table is None else as_frame(table)
        return select_arrays(parts, with_index_as_columns(frame), settings, folder)

    def _by_part(self, scans: Any) -> list[Any]:
        count = len(self.saved.about.acquisitions)
        if scans is None:
            return [None] * count
        if count == 1:
            return [[scans] if getattr(scans, "ndim", None) == 2 else scans]
        if len(scans) != count:
            names = ", ".join(f"{a.task} with {a.atlas}" for a in self.saved.about.acquisitions)
            raise UsageError(f"This model needs a list of scans for each of {names}.")
        return list(scans)
