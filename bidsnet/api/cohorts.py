"""A cohort in Python: from a dataset on disk, or from arrays."""

import atexit
import shutil
import tempfile
from dataclasses import dataclass, replace
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bidsnet.analysis.validation import check_builders
from bidsnet.api.steps import refuse_lists
from bidsnet.cohort.arrays import (
    array_part,
    as_cell,
    as_frame,
    people_in,
    select_arrays,
    with_index_as_columns,
)
from bidsnet.cohort.eligibility import apply_where, compute_missing_scans, select_cohort
from bidsnet.cohort.feature_store import FeatureStore
from bidsnet.cohort.labels import assign_labels
from bidsnet.cohort.selection import Part, Selection
from bidsnet.config.loading import load_settings, refuse_other_options
from bidsnet.config.options import takes_options
from bidsnet.config.overrides import resolve_pipelines
from bidsnet.config.settings import SETTINGS, Settings, settings_of
from bidsnet.errors import DataError, UsageError
from bidsnet.evaluation.targets import CONTROL_NAMES, Classes
from bidsnet.io.formats.placeholders import MISSING
from bidsnet.io.phenotypes.participants import value_key
from bidsnet.networks import Signals
from bidsnet.parallel import Workers
from bidsnet.pipelines.grammar import views_for
from bidsnet.statistics.target_types import looks_continuous
from bidsnet.util.text import in_words

_OF_ARRAYS = "target_type classes extremes where unlabelled missing sessions min_volumes"
_ARRAY_OPTIONS = [*map(SETTINGS.__getitem__, _OF_ARRAYS.split()), *settings_of("evaluation", "run")]


@dataclass(frozen=True, eq=False, repr=False)
class Cohort:
    """People, their scans and a target, ready for `evaluate`.

    Get one from `load_cohort` or `Cohort.from_arrays`. Its rows are those of `participants`: first
    those with a label, and then any that were kept without one.

    Examples
    --------
    >>> from bidsnet.testing import toy_cohort
    >>> cohort = toy_cohort()
    >>> cohort
    Cohort of group: 15 control, 15 patient; 0 excluded. 12 regions of custom12.
    >>> cohort.series()[0].shape, cohort.features("pearson+edges").shape
    ((70, 12), (30, 66))
    """

    selection: Selection

    @staticmethod
    @takes_options(_ARRAY_OPTIONS)
    def from_arrays(
        series: Any = None,
        y: Any = None,
        table: Any = None,
        regions: Any = None,
        *,
        matrices: Any = None,
        weights: Any = None,
        **options: Any,
    ) -> "Cohort":
        """Make a cohort of scans that are in memory.

        They pass the checks that files do. A scan with too few volumes or regions, or without a
        label, is excluded with a warning, and `table` says why.

        Parameters
        ----------
        series : list of array or DataFrame, each of shape (volumes, regions)
            Denoised signals. Scans may differ in length. A missing region is NaN or constant.
        y : array of shape (scans,) or str
            Each scan's class or score, or the name of a column of `table`. Numbers are a score if
            they have fractions or over 10 values. Of two classes the control, or else the first in
            order, is the negative one.
        table : DataFrame, optional
            A row for each scan, in the same order. Its columns serve as those of participants.tsv
            do: age, sex, site, motion and families are found by name. Scans that share a
            ``participant_id`` are one person's sessions, and are never split. The index of `table`
            or `y` counts too: named levels as columns, and repeated text as people.
        regions : list of str, DataFrame or str, optional
            The regions' names; or a table with ``name`` and any of ``network``, ``x``, ``y`` and
            ``z``; or an atlas as ``--atlas`` names it. By default they are the names of the first
            scan's columns, or numbers.
        matrices : array of shape (scans, regions, regions), optional
            Pearson correlations, in place of `series`.
        weights : array of shape (scans, regions, regions), optional
            A non-negative measure such as streamline counts, in place of `series`.
        **options

        Returns
        -------
        Cohort

        Examples
        --------
        >>> import bidsnet, numpy as np
        >>> series = np.random.default_rng(0).normal(size=(20, 100, 8))
        >>> bidsnet.Cohort.from_arrays(series, ["control", "patient"] * 10)
        Cohort of target: 10 control, 10 patient; 0 excluded. 8 regions of custom8.
        """
        refuse_other_options(options, _ARRAY_OPTIONS, "from_arrays")
        table, target = _join_target(y, table)
        people = people_in(table)
        defaults = {"sessions": "separate"} if people and len(set(people)) < len(people) else {}
        given = {name: value for name, value in options.items() if value is not None}
        settings = _settle_target(
            table[target], load_settings(defaults | given | {"target": target})
        )
        part = array_part(
            {"series": series, "matrix": matrices, "weights": weights}, regions, table, settings
        )
        cohort = select_arrays([part], table, settings, temporary_folder())
        cohort = assign_labels(apply_where(cohort, on_quality=False))
        cohort = compute_missing_scans(cohort, Workers(1))
        cohort.warn_of_exclusions()
        return Cohort(cohort)

    @property
    def table(self) -> pd.DataFrame:
        """Everyone, with whether they are included and why not. It is ``cohort.tsv``."""
        return self.selection.table

    @property
    def participants(self) -> pd.DataFrame:
        """The ``participant_id``, and any ``session``, of each row."""
        return self.selection.identities

    @property
    def target(self) -> str:
        """The name of what is predicted."""
        return self.selection.target

    @property
    def classes(self) -> Classes:
        """The classes. Their ``names`` start with the negative one, and are empty for a score."""
        return self.selection.classes

    @property
    def class_sizes(self) -> dict[str, int]:
        """The number of rows in each class."""
        return self.selection.class_sizes

    @property
    def labels(self) -> np.ndarray:
        """Each labelled row's score, or the position of its class in ``classes.names``."""
        return self.selection.labels.copy()

    def series(self, task: str | None = None, atlas: str | None = None) -> list[pd.DataFrame]:
        """Return each row's volumes × regions. Each run is z-scored, and they are joined.

        Name the `task` or the `atlas` if the cohort has several.
        """
        signals = self._signals(task, atlas)
        if not all(of_row.runs for of_row in signals):
            raise UsageError("This cohort has only matrices of some people. Use its matrices().")
        return [pd.DataFrame(of_row.series, columns=of_row.regions) for of_row in signals]

    def matrices(self, task: str | None = None, atlas: str | None = None) -> np.ndarray:
        """Return the Pearson matrices or weights, rows × regions × regions; NaN where missing."""
        return np.array([of_row.matrix for of_row in self._signals(task, atlas)])

    def features(
        self,
        spec: str | None = None,
        parameters: dict[str, dict[str, Any]] | None = None,
        task: str | None = None,
        atlas: str | None = None,
    ) -> pd.DataFrame:
        """Return the features that a pipeline starts from, with NaN for missing regions.

        Parameters
        ----------
        spec : str, optional
            A builder and features, such as "enet+hcc". By default they are the Pearson edges, or
            the stored weights. Features that are learnt from a cohort, such as `tangent`, would
            leak if they were fitted on everyone: use `make_pipeline` for those.
        parameters : dict, optional
            Those steps' parameters, as ``{"enet": {"l2": 0.4}}``.
        task, atlas : str, optional
            Which one, if the cohort has several.

        Returns
        -------
        DataFrame of shape (rows, features)
            It is indexed by `participants`.
        """
        cohort, number = self.selection, self._part_number(task, atlas)
        spec = spec or views_for([cohort.holds_weights[number]], "pearson+edges")
        settings = load_settings({"pipeline": f"{spec}+ridge", "parameters": parameters})
        (pipeline,) = resolve_pipelines(settings)
        view = pipeline.views[0]
        if len(pipeline.steps) > 3 or not view.features.cls.stateless:
            raise UsageError(
                f"{spec} is not a builder with features that each scan has by itself. What is "
                "learnt from people has to be fitted in each training fold: use make_pipeline."
            )
        for step in (view.builder, view.features):
            refuse_lists(step, pipeline.parameters_of(step))
        check_builders(replace(cohort, parts=[cohort.parts[number]]), [pipeline])
        pipeline = pipeline.on_parts([number], {}, cohort.holds_weights)
        workers = Workers(cohort.settings.n_cpus, None, cohort.settings.scheduler)
        (start,) = FeatureStore(cohort, workers).load([pipeline]).values()
        columns = pipeline.make(view.features, 0).columns(cohort.parts[number].store.atlas.names)
        index = self.participants.set_index(list(self.participants)).index
        return pd.DataFrame(np.asarray(start.values), index, list(columns.names))

    def __len__(self) -> int:
        return len(self.selection.units)

    def __repr__(self) -> str:
        parts = [_describe_part(part) for part in self.selection.parts]
        return f"Cohort of {self.target}: {self.selection}. {in_words(parts)}."

    def _repr_html_(self) -> str:
        excluded, _ = self.selection.count_exclusions()
        causes = "".join(
            f"<li>{n} excluded for {escape(cause)}</li>" for cause, n in excluded.items()
        )
        return f"<p>{escape(repr(self))}</p><ul>{causes}</ul>"

    def _part_number(self, task: str | None, atlas: str | None) -> int:
        parts = self.selection.parts
        numbers = [
            number
            for number, part in enumerate(parts)
            if task in (None, part.task) and atlas in (None, part.store.atlas.label)
        ]
        if len(numbers) != 1:
            choices = "; ".join(map(_describe_part, parts))
            raise UsageError(f"Pick one of these with task= and atlas=: {choices}.")
        return numbers[0]

    def _signals(self, task: str | None, atlas: str | None) -> list[Signals]:
        number = self._part_number(task, atlas)
        store, rows = self.selection.parts[number].store, self.selection.rows_by_part[number]
        return [store.signals([scan for runs in row.visits for scan in runs]) for row in rows]


@takes_options(SETTINGS.values())
def load_cohort(
    bids_dir: str | Path,
    target: str | None = None,
    *,
    output_dir: str | Path | None = None,
    config: str | Path | None = None,
    **options: Any,
) -> Cohort:
    """Find a dataset's scans and labels, and compute the region series.

    Its keywords are the command line's flags, with underscores. Those that bear on the evaluation
    become the defaults of `evaluate`.

    Parameters
    ----------
    bids_dir : str or Path
        A dataset with derivatives, or a derivative dataset.
    target : str
        The column to predict.
    output_dir : str or Path, optional
        Where series and cached results go. Without it, that is a folder that is deleted when Python
        ends.
    config : str or Path, optional
        A TOML file of settings, or the name of a bundled study.
    **options

    Returns
    -------
    Cohort

    Examples
    --------
    >>> import bidsnet
    >>> from bidsnet.testing import toy_dataset
    >>> bidsnet.load_cohort(toy_dataset("data"), "group", where="age < 28", n_cpus=1)
    Cohort of group: 11 control, 11 patient; 8 excluded. 12 regions of Toy (rest).
    """
    settings = load_settings({"target": target, **options}, config)
    output_dir = temporary_folder() if output_dir is None else Path(output_dir).absolute()
    cohort = select_cohort(Path(bids_dir).absolute(), output_dir, settings)
    workers = Workers(settings.n_cpus, None, settings.scheduler)
    return Cohort(compute_missing_scans(cohort, workers))


def temporary_folder() -> Path:
    """Make a folder that is deleted when Python ends."""
    folder = tempfile.mkdtemp(prefix="bidsnet-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def _describe_part(part: Part) -> str:
    regions = f"{len(part.store.atlas.names)} regions of {part.store.atlas.label}"
    return f"{regions} ({part.task})" if part.task else regions


def _join_target(y: Any, table: Any) -> tuple[pd.DataFrame, str]:
    """Return one table with the target in it, and that column's name."""
    if y is None:
        raise UsageError("from_arrays needs y: each scan's class or score.")
    frame = None if table is None else as_frame(table)
    if isinstance(y, str):
        frame = None if frame is None else with_index_as_columns(frame)
        if frame is None or y not in frame:
            raise UsageError(
                f"y names the column {y!r}, which table lacks. Give it, or give values."
            )
        return frame, y
    if np.ndim(y) != 1:
        raise DataError(f"y has the shape {np.shape(y)}. Give one class or score for each scan.")
    values = pd.Series(y)
    name = values.name if isinstance(values.name, str) else "target"
    if frame is None:
        return with_index_as_columns(values.to_frame(name)), name
    if len(frame) != len(values):
        raise DataError(f"y has {len(values)} values, but table has {len(frame)} rows.")
    is_reordered = not values.index.equals(frame.index) and set(values.index) == set(frame.index)
    if isinstance(y, pd.Series) and is_reordered:
        raise DataError(
            "y and table have their index in different orders. Sort them as the scans are."
        )
    return with_index_as_columns(frame.assign(**{name: values.array}), values.index), name


def _settle_target(values: pd.Series, settings: Settings) -> Settings:
    """Decide what a file would leave to the user, by scikit-learn's conventions for arrays."""
    missing = MISSING | {value_key(code) for code in settings.missing}
    known = values[[value_key(as_cell(value)) not in missing for value in values]].infer_objects()
    if settings.classes or settings.extremes or settings.target_type == "continuous":
        return settings
    is_numeric = pd.api.types.is_numeric_dtype(known) and not pd.api.types.is_bool_dtype(known)
    if is_numeric and settings.target_type == "auto" and looks_continuous(known.to_numpy(float)):
        return replace(settings, target_type="continuous")
    is_ordered = is_numeric or isinstance(known.dtype, pd.CategoricalDtype)
    in_order = known.sort_values() if is_ordered else known.astype(str).sort_values()
    names = list({value_key(as_cell(value)): as_cell(value) for value in in_order}.values())
    if is_numeric:
        settings = replace(settings, target_type="classes")
    if len(names) != 2:
        return settings
    if not is_ordered:
        names.sort(key=lambda name: value_key(name) not in CONTROL_NAMES)
    return replace(settings, classes=tuple(names))
