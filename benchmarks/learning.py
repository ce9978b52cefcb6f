"""Transforms and models, on ABIDE's features."""

import warnings
from functools import cache, partial

import numpy as np
import sklearn
from scipy import stats
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import pairwise_distances
from sklearn.model_selection import StratifiedKFold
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


def svm_on_kernels(X, y, values):
    """The grid's mean accuracies, C × gamma, with each kernel computed once."""
    distances, scores = pairwise_distances(X, metric="sqeuclidean"), []
    with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
        for train, test in StratifiedKFold().split(X, y):
            for gamma in values:
                kernel = np.exp(-gamma * distances[:, train])
                within, across = kernel[train], kernel[test]
                models = (SVC(C=C, kernel="precomputed").fit(within, y[train]) for C in values)
                scores += [np.mean(model.predict(across) == y[test]) for model in models]
    return np.reshape(scores, (5, len(values), len(values))).mean(axis=0).T


def svm():
    values = 2.0 ** np.arange(-8, 9)
    for count, rounds in ((66, 3), (884, 1)):
        X, y = features("enet", "hcc", count)
        X = zscored(X[:, np.argsort(make_step("ks").fit(X, y).pvalues_)[:15]])
        model = make_step(
            "svm-rbf", scoring="accuracy", class_weight="none", C=values, gamma=values
        )
        ours, _ = timed(partial(model.fit, y=y), [X], rounds)
        peer, (expected,) = timed(partial(svm_on_kernels, y=y, values=values), [X], rounds)
        # Where the kernel is nearly flat, libsvm's tolerance decides a few people's side.
        np.testing.assert_allclose(model.inner_scores_, expected, atol=0.005)
        yield row(f"`svm-rbf` 17 × 17 × 5, {count} × 15", ours, {"`SVC` on stored kernels": peer})


def logistic():
    for count in (66, 884):
        X, y = features("pearson", "edges", count)
        model = make_step("logistic")
        search = LogisticRegressionCV(
            Cs=model.C, class_weight="balanced", max_iter=1000, scoring="roc_auc"
        )
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            ours, peer = (timed(partial(m.fit, y=y), [X], 2)[0] for m in (model, search))
        np.testing.assert_allclose(model.inner_scores_, search.scores_[1].mean(axis=0), atol=0.02)
        yield row(f"`logistic` 7 × 5, {count} × 4005", ours, {"`LogisticRegressionCV`": peer})


def pca_by_gram_matrix(X):
    """The scores, and the axes that new rows need."""
    centred = X - X.mean(axis=0)
    squares, vectors = (part[..., ::-1] for part in np.linalg.eigh(centred @ centred.T))
    count = np.searchsorted(np.cumsum(squares), 0.9 * squares.sum()) + 1
    vectors, lengths = vectors[:, :count].copy(), np.sqrt(squares[:count])
    return vectors * lengths, centred.T @ (vectors / lengths)


def pca():
    for count in (66, 884):
        X, _ = features("pearson", "edges", count)
        ours, found = timed(make_step("pca").fit_transform, [X])
        peer, expected = timed(PCA(0.9).fit_transform, [X])
        np.testing.assert_allclose(found, expected, atol=1e-6)
        plain, ((scores, _),) = timed(pca_by_gram_matrix, [X])
        np.testing.assert_allclose(np.abs(found[0]), np.abs(scores), atol=1e-6)
        yield row(f"`pca`, {count} × 4005", ours, {"scikit-learn": peer, "NumPy": plain})


STAGES = {"ks": ks, "svm": svm, "logistic": logistic, "pca": pca}
