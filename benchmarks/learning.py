"""Transforms and models, on ABIDE's features."""

from functools import cache

import numpy as np
from scipy import stats
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC
from timing import abide, row, timed, zscored

from bidsnet import build_network, extract_features, make_step


@cache
def features(builder, kind, count):
    series, labels = abide()
    rows = np.linspace(0, len(series) - 1, count).astype(int)
    X = np.array([extract_features(build_network(series[i][:, :90], builder), kind) for i in rows])
    return np.where(np.isnan(X), np.nanmean(X, axis=0), X), labels[rows]


def ks():
    for count in (66, 884):
        X, y = features("enet", "hcc", count)
        ours, (found,) = timed(lambda X, y=y: make_step("ks").fit(X, y), [X])
        peer, (expected,) = timed(lambda X, y=y: stats.ks_2samp(X[y == 0], X[y == 1]), [X])
        np.testing.assert_allclose(found.statistics_, expected.statistic)
        # SciPy's null ignores ties, so it is exact only for columns that have none.
        is_untied = (np.diff(np.sort(X, axis=0), axis=0) > 0).all(axis=0)
        np.testing.assert_allclose(found.pvalues_[is_untied], expected.pvalue[is_untied])
        yield row(f"`ks`, {count} × 270", ours, {"`ks_2samp`": peer})


def svm():
    grid = dict.fromkeys(("C", "gamma"), 2.0 ** np.arange(-8, 9))
    for count, rounds in ((66, 3), (884, 1)):
        X, y = features("enet", "hcc", count)
        X = zscored(X[:, np.argsort(make_step("ks").fit(X, y).pvalues_)[:15]])
        model = make_step("svm-rbf", scoring="accuracy", class_weight="none", **grid)
        search = GridSearchCV(SVC(), grid)
        ours, peer = (
            timed(lambda X, m=m, y=y: m.fit(X, y), [X], rounds)[0] for m in (model, search)
        )
        np.testing.assert_allclose(
            model.inner_scores_.ravel(), search.cv_results_["mean_test_score"]
        )
        yield row(f"`svm-rbf` 17 × 17 × 5, {count} × 15", ours, {"`GridSearchCV`": peer})


def logistic():
    for count in (66, 884):
        X, y = features("pearson", "edges", count)
        model = make_step("logistic")
        plain = LogisticRegression(class_weight="balanced", max_iter=1000)
        search = GridSearchCV(plain, {"C": model.C}, scoring="roc_auc")
        ours, peer = (timed(lambda X, m=m, y=y: m.fit(X, y), [X], 2)[0] for m in (model, search))
        expected = search.cv_results_["mean_test_score"]
        np.testing.assert_allclose(model.inner_scores_, expected, atol=0.02)
        yield row(f"`logistic` 7 × 5, {count} × 4005", ours, {"`GridSearchCV`": peer})


def pca():
    for count in (66, 884):
        X, _ = features("pearson", "edges", count)
        ours, found = timed(make_step("pca").fit_transform, [X])
        peer, expected = timed(PCA(0.9).fit_transform, [X])
        np.testing.assert_allclose(found, expected, atol=1e-6)
        yield row(f"`pca`, {count} × 4005", ours, {"scikit-learn": peer})


STAGES = {"ks": ks, "svm": svm, "logistic": logistic, "pca": pca}
