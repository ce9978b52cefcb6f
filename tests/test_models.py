import numpy as np
import pytest
from helpers import zscored
from scipy.spatial.distance import pdist
from sklearn.base import clone, is_regressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LassoLars, LogisticRegression, Ridge
from sklearn.metrics import balanced_accuracy_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold, cross_val_score
from sklearn.preprocessing import KernelCenterer, normalize
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeClassifier

from bidsnet import make_step
from bidsnet.pipelines.registry import registry


def problem(rows=70, columns=12, seed=0, shift=0.8):
    generator = np.random.default_rng(seed)
    y = (np.arange(rows) % 5 < 2).astype(int)
    X = generator.normal(1, 1, size=(rows, columns))
    X[:, :4] += shift * y[:, None]
    return X, y


@pytest.mark.parametrize("columns", [12, 300])
def test_logistic_search_equals_scikit_learn(columns):
    X, y = problem(columns=columns)
    model = make_step("logistic").fit(X, y)
    peer = LogisticRegression(class_weight="balanced", solver="newton-cholesky", tol=1e-12)
    search = GridSearchCV(peer, {"C": model.C}, scoring="roc_auc").fit(X, y)
    np.testing.assert_allclose(model.inner_scores_, search.cv_results_["mean_test_score"])
    new = problem(columns=columns, seed=1)[0]
    for C in model.C:
        found, expected = make_step("logistic", C=C).fit(X, y), peer.set_params(C=C).fit(X, y)
        np.testing.assert_allclose(found.predict_proba(new), expected.predict_proba(new), atol=1e-4)


@pytest.mark.parametrize("scoring", ["roc_auc", "accuracy"])
@pytest.mark.parametrize("class_weight", ["balanced", "none"])
def test_svm_search_equals_scikit_learn(scoring, class_weight):
    X, y = problem()
    grid = {"C": [2.0**k for k in range(-8, 9, 2)], "gamma": [2.0**k for k in range(-8, 1, 2)]}
    model = make_step("svm-rbf", scoring=scoring, class_weight=class_weight, **grid).fit(X, y)
    peer = SVC(class_weight=None if class_weight == "none" else class_weight)
    search = GridSearchCV(peer, grid, scoring=scoring).fit(X, y)
    np.testing.assert_allclose(model.inner_scores_.ravel(), search.cv_results_["mean_test_score"])
    assert model.best_params_ == search.best_params_
    new = problem(seed=1)[0]
    np.testing.assert_allclose(
        model.decision_function(new), search.decision_function(new), atol=1e-6
    )


def test_default_gamma_follows_the_scale_of_the_features():
    (X, y), (new, _) = problem(columns=500), problem(columns=500, seed=1)
    small, large = (
        make_step("svm-rbf").fit(X * k, y).decision_function(new * k) for k in (1, 1024)
    )
    np.testing.assert_allclose(small, large, atol=1e-9)
    assert small.std() > 1e-3


@pytest.mark.parametrize(("name", "lowest"), [("logistic", 1e-4), ("svm-rbf", 0.25)])
def test_a_tie_goes_to_the_most_regularised_value(name, lowest):
    assert make_step(name).fit(*problem(shift=20)).best_params_["C"] == lowest


MODELS = [step for step in registry().steps("model") if step.package == "bidsnet"]


@pytest.mark.parametrize("name", [step.name for step in MODELS])
def test_models_are_scikit_learn_classifiers(name):
    X, y = problem(shift=3)
    X[:, 4:8] += 3 * (1 - y[:, None])
    words = np.array(["control", "patient"])[y]
    model = clone(make_step(name))
    assert set(model.fit(X, words).predict(X)) == {"control", "patient"}
    assert cross_val_score(model, X, words, cv=3, scoring="roc_auc").mean() > 0.85
    assert np.isfinite(model.fit(np.ones_like(X), y).decision_function(X)).all()


@pytest.mark.parametrize("name", [step.name for step in MODELS])
def test_models_tell_three_unequal_classes_apart(name):
    y = np.repeat([0, 1, 2], [90, 30, 30])
    X, new = np.random.default_rng(0).normal(size=(2, 150, 8)) + 4 * np.eye(8)[y]
    model = make_step(name).fit(X, y)
    assert model.decision_function(new).shape == (150, 3)
    assert balanced_accuracy_score(y, model.predict(new)) > 0.85


@pytest.mark.parametrize("name", [step.name for step in MODELS if step.takes_target(True)])
def test_models_regress_in_the_unit_of_the_target(name):
    X, new = np.random.default_rng(0).normal(size=(2, 300, 4))
    model = make_step(name).fit(X, 1000 + 50 * X[:, 0])
    assert is_regressor(model) and not hasattr(model, "decision_function")
    assert model.score(new, 1000 + 50 * new[:, 0]) > 0.8


def test_linear_svm_and_regression_equal_scikit_learn():
    (X, y), (new, _) = problem(), problem(seed=1)
    peer = SVC(kernel="linear", C=0.1, class_weight="balanced").fit(X, y)
    found = make_step("svm-linear", C=0.1).fit(X, y)
    np.testing.assert_allclose(found.coef_, peer.coef_, atol=1e-6)
    score = X[:, 0] + X[:, 1] ** 2
    expected = SVR(C=4, gamma=0.1).fit(X, zscored(score)).predict(new) * score.std() + score.mean()
    found = make_step("svm-rbf", C=4, gamma=0.1).fit(X, score)
    np.testing.assert_allclose(found.predict(new), expected, atol=0.02)


def test_tree_equals_scikit_learn():
    (X, y), (new, _) = problem(), problem(seed=1)
    peer = DecisionTreeClassifier(class_weight="balanced", min_samples_leaf=3, random_state=0)
    found = make_step("tree", min_samples_leaf=3).fit(X, y).decision_function(new)
    np.testing.assert_allclose(found + 0.5, peer.fit(X, y).predict_proba(new)[:, 1])


def test_an_svm_on_wide_unequal_classes_gets_a_fair_threshold():
    y = (np.arange(150) % 5 == 0).astype(int)
    X, new = np.random.default_rng(0).normal(size=(2, 150, 600)) + 0.15 * y[:, None]
    model = make_step("svm-rbf", C=4).fit(X, y, splits=StratifiedKFold().split(X, y))
    plain = make_step("svm-rbf", C=4).fit(X, y)
    assert balanced_accuracy_score(y, plain.predict(new)) < 0.6
    assert balanced_accuracy_score(y, model.predict(new)) > 0.75


@pytest.mark.parametrize("columns", [5, 300])
def test_ridge_search_equals_scikit_learn(columns):
    X, new = problem(columns=columns)[0], problem(columns=columns, seed=1)[0]
    score, alphas = X[:, 0] + problem(seed=2)[0][:, 0], [300.0, 30.0, 3.0, 0.3]
    model = make_step("ridge", alpha=alphas).fit(X, score)
    search = GridSearchCV(Ridge(), {"alpha": alphas}, scoring="neg_mean_squared_error").fit(
        X, score
    )
    np.testing.assert_allclose(model.inner_scores_, search.cv_results_["mean_test_score"])
    np.testing.assert_allclose(model.predict(new), search.predict(new), atol=1e-8)


def test_kernel_ridge_equals_scikit_learn_on_the_centred_kernel():
    X, new = problem()[0], problem(seed=1)[0]
    score, gamma = X[:, 0] ** 2, 1 / np.median(pdist(X, "sqeuclidean"))
    centred = KernelCenterer().fit(rbf_kernel(X, X, gamma))
    peer = KernelRidge(0.5, kernel="precomputed")
    peer.fit(centred.transform(rbf_kernel(X, X, gamma)), score - score.mean())
    expected = peer.predict(centred.transform(rbf_kernel(new, X, gamma))) + score.mean()
    np.testing.assert_allclose(
        make_step("kernel-ridge", alpha=0.5).fit(X, score).predict(new), expected
    )


@pytest.mark.parametrize("name", ["ridge", "kernel-ridge"])
@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_one_factorisation_gives_what_a_fit_of_each_labelling_gives(name, n_classes):
    X, new = problem(columns=90)[0], problem(columns=90, seed=1)[0]
    labels = np.arange(70) % n_classes if n_classes else X[:, 0]
    labellings = np.random.default_rng(0).permuted(np.tile(labels, (6, 1)), axis=1)
    splits = list(KFold(4).split(X))
    together = make_step(name).fit(X, labels).decide_for_labellings(X, labellings, new, splits)
    alone = [make_step(name).fit(X, y, splits).decisions(new) for y in labellings]
    np.testing.assert_allclose(together, alone, atol=1e-8)


@pytest.mark.parametrize("l1", [1e-5, 1e-3, 0.1, 2.0])
@pytest.mark.parametrize("columns", [20, 120])
def test_src_reaches_the_objective_of_scikit_learns_lasso(l1, columns):
    (X, y), (new, _) = problem(40, columns), problem(6, columns, seed=1)
    model, D = make_step("src", l1=l1).fit(X, y), normalize(X).T
    for x, code, score in zip(
        normalize(new), model.codes(new), model.decision_function(new), strict=True
    ):
        peer = LassoLars(l1 / columns, fit_intercept=False).fit(D, x).coef_
        ours, theirs = (np.sum((D @ w - x) ** 2) / 2 + l1 * np.abs(w).sum() for w in (code, peer))
        assert ours <= theirs + 1e-10
        residuals = [np.linalg.norm(D[:, y == label] @ code[y == label] - x) for label in (0, 1)]
        assert score == pytest.approx(residuals[0] - residuals[1], abs=1e-7)


def test_lists_are_searched_for_models_without_a_search_of_their_own():
    for y in (problem(shift=2)[1], problem()[0][:, 0]):
        model = make_step("tree", max_depth=[1, 4]).fit(problem(shift=2)[0], y)
        assert model.best_params_ == {"max_depth": [1, 4][np.argmax(model.inner_scores_)]}
        assert np.isfinite(model.inner_scores_).all() and len(model.inner_scores_) == 2


def test_multikernel_weighs_the_informative_block_and_equals_a_precomputed_svc():
    (X, y), (new, _) = problem(120, shift=1), problem(seed=1)
    blocks = np.repeat([0, 1, 2], 4)
    model = make_step("svm-multikernel").fit(X, y, blocks=blocks)
    weights = list(model.best_params_["weights"].values())
    assert sum(weights) == pytest.approx(1) and weights[0] >= 0.5

    def kernel(rows):
        parts = [(rows[:, blocks == b], X[:, blocks == b]) for b in range(3)]
        kernels = [rbf_kernel(a, b, 1 / np.median(pdist(b, "sqeuclidean"))) for a, b in parts]
        return np.tensordot(weights, kernels, 1)

    peer = SVC(C=model.best_params_["C"], kernel="precomputed", class_weight="balanced")
    expected = peer.fit(kernel(X), y).decision_function(kernel(new))
    np.testing.assert_allclose(model.decision_function(new), expected, atol=1e-3)
