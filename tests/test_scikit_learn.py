"""Every step keeps scikit-learn's conventions, and works inside its tools."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline as join_steps
from sklearn.svm import SVC
from sklearn.utils import estimator_checks

import bidsnet
from bidsnet.pipelines.registry import registry
from bidsnet.testing import toy_cohort

EXPECTED_FAILURES = {
    "check_class_weight_classifiers": "class_weight is 'balanced' or 'none', and never a dict.",
    "check_classifiers_regression_target": "The same class is a regressor of a continuous y.",
}
# scikit-learn skips its data checks for a step whose X is no matrix, and with them these.
CONVENTIONS = [
    estimator_checks.check_estimator_repr,
    estimator_checks.check_get_params_invariance,
    estimator_checks.check_no_attributes_set_in_init,
    estimator_checks.check_do_not_raise_errors_in_init_or_set_params,
    estimator_checks.check_set_params,
    estimator_checks.check_valid_tag_types,
]


def built_in(*kinds):
    return [step for kind in kinds for step in registry().steps(kind) if step.package == "bidsnet"]


def estimators():
    for step in built_in("builder", "features", "transform", "model"):
        quick = {"max_epochs": 20} if "max_epochs" in step.defaults else {}
        yield pytest.param(step.name, quick, id=step.name)
        if step.kind == "model" and step.takes_target(True):
            continuous = quick | {"target_type": "continuous"}
            yield pytest.param(step.name, continuous, id=f"{step.name}-continuous")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("name", "parameters"), list(estimators()))
def test_steps_pass_check_estimator(name, parameters):
    step = bidsnet.make_step(name, **parameters)
    outcomes = estimator_checks.check_estimator(step, on_fail=None, on_skip=None)
    failed = {row["check_name"] for row in outcomes if row["status"] == "failed"}
    expected = set()
    if hasattr(step, "decision_function"):
        if hasattr(step, "class_weight"):
            expected.add("check_class_weight_classifiers")
        if step.regression:
            expected.add("check_classifiers_regression_target")
    assert failed == expected <= EXPECTED_FAILURES.keys()


@pytest.mark.parametrize("step", built_in("builder", "features"), ids=lambda step: step.name)
def test_builders_and_features_are_transformers_with_feature_names(step):
    made, series = bidsnet.make_step(step.name), toy_cohort().series()[:3]
    if step.declares("needs") == "weights":
        series = [scan.corr().abs() for scan in series]
    for check in CONVENTIONS:
        check(step.name, made)
    is_hyper = "hypergraph" in (step.declares("gives"), step.declares("takes"))
    builder, features = ("enet", "hcc") if is_hyper else ("covariance", "edges")
    names = (step.name, features) if step.kind == "builder" else (builder, step.name)
    chain = join_steps(*map(bidsnet.make_step, names))

    rows = chain.fit_transform(series)
    assert rows.shape == (3, len(set(chain.get_feature_names_out())))
    assert "R1" in chain.get_feature_names_out()[0]
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(chain)).transform(series), rows)
    np.testing.assert_array_equal(clone(chain).fit(series).transform(series[1:]), rows[1:])


@pytest.mark.parametrize(
    "spec", ["pearson+edges+ridge", "covariance+tangent+ridge", "(pearson+edges,enet+hcc)+ridge"]
)
def test_a_pipeline_scores_in_scikit_learn_as_in_an_analysis(spec):
    cohort, parameters = toy_cohort(), {"ridge": {"alpha": 3.0}}
    folds = PredefinedSplit(np.arange(30) % 3)
    pipeline = bidsnet.make_pipeline(spec, parameters=parameters)
    theirs = cross_val_predict(
        pipeline, cohort.series(), cohort.labels, cv=folds, method="decision_function"
    )
    ours = bidsnet.evaluate(cohort, spec, cv=folds, parameters=parameters, permutations=0)
    scores = ours.predictions.sort_values("participant_id")["score"]
    # The inner splits differ, and ridge sets its threshold on those.
    differences = (theirs - scores.to_numpy()).reshape(10, 3)
    assert np.ptp(differences, axis=0).max() < 1e-4 and np.abs(differences).max() < 0.05


def test_a_grid_sets_the_parameters_of_any_step():
    cohort, grid = toy_cohort(), {"enet__l2": [0.1, 0.4], "svc__C": [1e-3, 10]}
    search = GridSearchCV(bidsnet.make_pipeline("enet+weights", SVC()), grid, cv=2)
    search.fit(cohort.series(), cohort.labels)
    assert search.best_estimator_["enet"].l2 == search.best_params_["enet__l2"]
    assert search.best_params_["svc__C"] == 10 and search.best_score_ > 0.8


@pytest.mark.parametrize(
    "setting",
    [
        {"covariance__shrinkage": 7},
        {"tangent__reference": "arithmatic"},
        {"pca__n_components": "few"},
        {"logistic__class_weight": None},
    ],
)
def test_a_value_that_is_set_later_is_checked_in_fit(setting):
    pipeline = bidsnet.make_pipeline("covariance+tangent+pca+logistic").set_params(**setting)
    with pytest.raises(bidsnet.BidsnetError, match=f"{next(iter(setting)).split('__')[1]} cannot"):
        pipeline.fit(toy_cohort().series(), toy_cohort().labels)


def test_a_pipeline_of_series_says_that_it_gives_no_dataframes():
    pipeline = bidsnet.make_pipeline("auto").set_output(transform="default")
    with pytest.raises(bidsnet.BidsnetError, match="get_feature_names_out"):
        pipeline.set_output(transform="pandas")
