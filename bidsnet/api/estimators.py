"""A pipeline as a scikit-learn estimator, whose `X` is a list of series."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils.validation import validate_data

from bidsnet.api.steps import make_estimator
from bidsnet.config.loading import load_settings
from bidsnet.config.overrides import resolve_pipelines
from bidsnet.contracts.steps import Features
from bidsnet.contracts.tags import StepTags
from bidsnet.errors import UsageError
from bidsnet.evaluation.stages import blocks_after, join_blocks
from bidsnet.pipelines.step_info import StepInfo
from bidsnet.statistics.scores import mean_of_defined
from bidsnet.statistics.target_types import TargetType


def make_pipeline(
    spec: str = "auto",
    *estimators: Any,
    parameters: dict[str, dict[str, Any]] | None = None,
    target_type: TargetType = "auto",
    device: str = "auto",
    random_state: int = 0,
) -> Pipeline:
    """Make a scikit-learn pipeline whose ``X`` is a list of volumes × regions arrays.

    Its steps have their bidsnet names, so a grid can set ``enet__l2``. Features of missing regions
    are filled by the step ``fill``. scikit-learn knows nothing of sites, families or copied scans:
    for a result to publish, give the pipeline to `evaluate`.

    Parameters
    ----------
    spec : str
        "auto", or steps as ``--pipeline`` takes them. It ends in a model unless `estimators` do.
    *estimators
        Further scikit-learn steps, of which the last is the model.
    parameters : dict, optional
        The parameters of the steps in `spec`, as ``{"enet": {"l2": 0.4}}``. Only a model's may be
        lists, which it searches in ``fit``.
    target_type : {"auto", "classes", "continuous"}
        Give "continuous" for a score in whole numbers, or scikit-learn will try to stratify it.
    device : {"auto", "cpu", "cuda"}
    random_state : int

    Returns
    -------
    sklearn.pipeline.Pipeline

    Examples
    --------
    >>> import bidsnet
    >>> from bidsnet.testing import toy_cohort
    >>> from sklearn.model_selection import cross_val_score
    >>> series, y = toy_cohort().series(), toy_cohort().labels
    >>> cross_val_score(bidsnet.make_pipeline("auto"), series, y, cv=3, scoring="roc_auc")
    array([1., 1., 1.])
    >>> model = bidsnet.make_pipeline("pearson+edges+logistic").fit(series, y)
    >>> model[:-1].get_feature_names_out()[:2].tolist()
    ['R1--R2', 'R1--R3']
    """
    if not isinstance(spec, str):
        raise UsageError("make_pipeline starts with a specification, such as 'covariance+tangent'.")
    whole = f"{spec}+ridge" if estimators else spec  # the model is then only a stand-in
    (pipeline,) = resolve_pipelines(load_settings({"pipeline": whole, "parameters": parameters}))
    if not pipeline.predicts:
        raise UsageError(f"{spec} has no model, so it makes no estimator. Give it to evaluate.")
    if unused := sorted((parameters or {}).keys() - pipeline.steps.keys()):
        raise UsageError(f"parameters names {unused[0]}, which is not a step of {spec}.")

    def make(*steps: StepInfo) -> list[tuple[str, Any]]:
        run = {"target_type": target_type, "device": device}
        return [
            (step.name, make_estimator(step, pipeline.parameters_of(step), random_state, **run))
            for step in steps
        ]

    views = [
        [*make(view.builder, view.features), ("fill", FillMissing()), *make(*view.transforms)]
        for view in pipeline.views
    ]
    steps = views[0]
    if len(views) > 1:
        branches = [(f"view{n}", Pipeline(_number_repeats(v))) for n, v in enumerate(views, 1)]
        steps = [("views", FeatureUnion(branches))]
    steps += make(*pipeline.transforms)
    steps += [(type(x).__name__.lower(), x) for x in estimators] or make(pipeline.model)
    return SeriesPipeline(_number_repeats(steps))


class SeriesPipeline(Pipeline):
    """A pipeline that tells a model which `takes_views` the view that each feature comes from."""

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Fit every step in turn."""
        model = self.steps[-1][1]
        if not StepTags.of(type(model)).takes_views:
            return super().fit(X, y, **params)
        name, before = self.steps[-1][0], Pipeline(self.steps[:-1])
        for_model = {key: params.pop(key) for key in list(params) if key.startswith(f"{name}__")}
        features = before.fit_transform(X, y, **params)
        extras = {key.removeprefix(f"{name}__"): value for key, value in for_model.items()}
        blocks = _blocks_of(before)
        if len(blocks) != features.shape[1]:  # a transform has mixed the views
            blocks = np.zeros(features.shape[1], int)
        model.fit(features, y, blocks=blocks, **extras)
        return self


class FillMissing(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Fills a missing region's features with their training mean, or 0 if nobody has the region."""

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find each feature's mean."""
        X = validate_data(self, X, ensure_all_finite="allow-nan")
        self.means_ = np.nan_to_num(mean_of_defined(X))
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return `X` without NaN."""
        X = validate_data(self, X, ensure_all_finite="allow-nan", reset=False)
        return np.where(np.isnan(X), self.means_, X)


def _blocks_of(step: Any, blocks: Any = None) -> Any:
    """The block of each column that a fitted step gives, from those of its input."""
    if isinstance(step, Pipeline):
        for _, inner in step.steps:
            blocks = _blocks_of(inner, blocks)
        return blocks
    if isinstance(step, FeatureUnion):
        return join_blocks([_blocks_of(branch, blocks) for _, branch in step.transformer_list])
    if isinstance(step, Features):
        return step.columns(step.regions_).blocks
    if blocks is None:  # a builder
        return blocks
    has_names = hasattr(step, "get_feature_names_out")
    return blocks_after(step, blocks, len(step.get_feature_names_out()) if has_names else 1)


def _number_repeats(steps: Sequence[tuple[str, Any]]) -> list[tuple[str, Any]]:
    names = [name for name, _ in steps]
    return [
        (f"{name}-{i + 1}" if name in names[:i] else name, step)
        for i, (name, step) in enumerate(steps)
    ]
