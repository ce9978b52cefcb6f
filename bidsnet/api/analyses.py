"""The group level in Python."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import LeaveOneGroupOut, LeavePGroupsOut

from bidsnet.analysis import outcomes
from bidsnet.analysis.preparation import prepare
from bidsnet.analysis.summary import summarise
from bidsnet.analysis.validation import validate
from bidsnet.api.cohorts import Cohort
from bidsnet.api.given_estimators import describe_pipelines
from bidsnet.cohort.selection import Selection
from bidsnet.cohort.variables import Variables
from bidsnet.config.loading import override, refuse_other_options
from bidsnet.config.options import takes_options
from bidsnet.config.overrides import resolve_pipelines
from bidsnet.config.settings import settings_of
from bidsnet.errors import UsageError
from bidsnet.evaluation.splitters import Splitter, takes_groups
from bidsnet.parallel import Workers
from bidsnet.results.results import Results

_OPTIONS = settings_of("evaluation", "run")


@takes_options(_OPTIONS)
def evaluate(
    cohort: Cohort, pipeline: Any = None, *, cv: Any = None, groups: Any = None, **options: Any
) -> Results:
    """Cross-validate pipelines, as the group level does.

    Its keywords are the command line's flags, with underscores. They add to any that the cohort was
    made with. The default explainers run only for the pipeline "none"; `explain` names any other.

    Parameters
    ----------
    cohort : Cohort
    pipeline : str, estimator, or a list of those, default "auto"
        A specification such as "enet+hcc+ks+svm-rbf", or a scikit-learn estimator. One that starts
        with a builder and features, as `make_pipeline` gives them, uses those. Any other is given
        the Pearson edges. A ``GridSearchCV`` around the former is tuned as lists of values are.
    cv : int, str, splitter or list of (train, test), default "kfold"
        A number of stratified folds; a scheme such as "loo" or "by:site"; or scikit-learn's splits
        of the rows of ``cohort.participants``. Splits that part a person's sessions, relatives or
        copies of a scan are refused.
    groups : str or array of shape (rows,), optional
        A column or values for a splitter that takes groups. ``LeaveOneGroupOut`` needs them, and is
        then "by:COLUMN". Others are told by default the people and families that stay together.
    **options

    Returns
    -------
    Results

    Examples
    --------
    >>> import bidsnet
    >>> from bidsnet.testing import toy_cohort
    >>> from sklearn.svm import SVC
    >>> results = bidsnet.evaluate(toy_cohort(), ["auto", SVC()], cv=3)
    >>> results.predictions["pipeline"].unique().tolist()
    ['auto', 'pearson+edges+SVC']
    """
    if not isinstance(cohort, Cohort):
        raise UsageError("evaluate takes a Cohort, from load_cohort or Cohort.from_arrays.")
    refuse_other_options(options, _OPTIONS, "evaluate")
    entries, unregistered = describe_pipelines(pipeline, cohort.selection.holds_weights)
    if _leaves_out_values_of_a_column(cv, groups, cohort.selection):
        cv, groups = f"by:{groups}", None
    splitter = _as_splitter(cv, groups, cohort.selection)
    scheme = f"kfold:{cv}" if isinstance(cv, Integral) else cv
    given = {**options, "pipeline": entries, "cv": None if splitter else scheme}
    settings = override(cohort.selection.settings, given)
    if splitter and (settings.repeats or 1) > 1:
        raise UsageError("repeats does not go with a splitter. Use one such as RepeatedKFold.")

    selection = cohort.selection.with_settings(settings)
    pipelines = resolve_pipelines(settings, unregistered, selection.holds_weights)
    workers = Workers(settings.n_cpus, None, settings.scheduler)
    plan = validate(selection, pipelines, workers, splitter, explains_by_default=False)
    analysis = prepare(plan)
    return summarise(analysis, outcomes.evaluate(analysis, saves_models=False))


def _leaves_out_values_of_a_column(cv: Any, groups: Any, cohort: Selection) -> bool:
    if not (isinstance(cv, LeaveOneGroupOut) and isinstance(groups, str)):
        return False
    # A column with a value for each person makes it leave-one-out, which is scored otherwise.
    return bool(Variables(cohort).texts(groups).nunique() < len(cohort.people))


def _as_splitter(cv: Any, groups: Any, cohort: Selection) -> Splitter | None:
    if cv is None or isinstance(cv, str | Integral):
        if groups is not None:
            raise UsageError("groups is for a splitter. Use cv='by:COLUMN', or keep_together.")
        return None
    if isinstance(cv, type):
        raise UsageError(f"cv is the class {cv.__name__}. Give {cv.__name__}().")
    if not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise UsageError(f"cv cannot be {cv!r}. Give a number of folds, a scheme or a splitter.")
    splitter = Splitter(cv if hasattr(cv, "split") else list(cv))
    if groups is None:
        if isinstance(cv, LeaveOneGroupOut | LeavePGroupsOut):
            raise UsageError(
                f"{splitter.name} needs to know what to leave out. Give groups='site' or another "
                "column; cv='loo' leaves out each person or family."
            )
        return splitter
    if not takes_groups(cv):
        raise UsageError(
            f"cv is {splitter.name}, which ignores groups. Give a splitter such as "
            "StratifiedGroupKFold, or leave groups out."
        )
    name = groups if isinstance(groups, str) else "group"
    return Splitter(cv, _group_values(groups, cohort), name)


def _group_values(groups: Any, cohort: Selection) -> np.ndarray:
    count = len(cohort.labels)
    if isinstance(groups, str):
        groups = Variables(cohort).texts(groups)[:count]
    if np.shape(groups) != (count,):
        raise UsageError(
            f"groups has the shape {np.shape(groups)}, but {count} rows of cohort.participants "
            "have a label. Give the name of a column instead."
        )
    if pd.Series(groups).isna().any():
        raise UsageError("groups has missing values. Give each row a group, or leave it out.")
    values = np.asarray(groups)
    return values.astype(str) if values.dtype == object else values
