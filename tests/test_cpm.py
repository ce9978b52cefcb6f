"""Connectome-based predictive modelling and selection by correlation, against plain scripts."""

import numpy as np
import pytest
from ageing import ageing_cohort
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.feature_selection import SelectFdr, f_regression
from sklearn.linear_model import LinearRegression, LogisticRegression

import bidsnet
from bidsnet.testing import toy_cohort


def problem(seed, n_classes, size=90):
    generator = np.random.default_rng(seed)
    cause = generator.normal(size=size)
    X = generator.normal(3, 1, (size, 600)) + np.outer(cause, generator.normal(0, 0.15, 600))
    X[:, 5] = 7
    y = cause + generator.normal(size=size)
    return X, np.argsort(np.argsort(y)) * n_classes // size if n_classes else y


def shen(X, y, new, p=0.01, test=stats.pearsonr, networks=(0, 1)):
    r, pvalues = np.nan_to_num([test(column, y * 1.0)[:2] for column in X.T]).T
    masks = np.array([(r > 0) & (pvalues < p), (r < 0) & (pvalues < p)])[list(networks)].T
    sums, new_sums = X @ masks, new @ masks
    if y.dtype.kind == "f":
        return LinearRegression().fit(sums, y).predict(new_sums)
    centre, spread = sums.mean(axis=0), sums.std(axis=0).clip(1e-9)
    model = LogisticRegression(C=1e3, class_weight="balanced", solver="newton-cholesky", tol=1e-10)
    return model.fit((sums - centre) / spread, y).decision_function((new_sums - centre) / spread)


@pytest.mark.filterwarnings("ignore:An input array is constant")
@pytest.mark.parametrize(
    ("n_classes", "parameters", "reference"),
    [
        (0, {}, {}),
        (0, {"network": "negative", "p": 0.05}, {"networks": [1], "p": 0.05}),
        (0, {"method": "spearman"}, {"test": stats.spearmanr}),
        (2, {}, {}),
        (3, {}, {}),
    ],
)
def test_its_predictions_are_those_of_a_plain_script(n_classes, parameters, reference):
    X, y = problem(0, n_classes)
    model = bidsnet.make_step("cpm", **parameters).fit(X[:70], y[:70])
    targets = [y[:70] == c for c in range(3)] if n_classes == 3 else [y[:70]]
    expected = np.column_stack([shen(X[:70], t, X[70:], **reference) for t in targets])
    np.testing.assert_allclose(model.decisions(X[70:]), expected, atol=1e-4 * expected.std())


@given(st.integers(0, 10**6), st.sampled_from([0, 2, 3]), st.sampled_from([1e-9, 0.01, 0.3]))
def test_many_labellings_give_what_a_fit_of_each_gives(seed, n_classes, p):
    X, y = problem(seed, n_classes, 40)
    labellings = np.array([np.random.default_rng(i).permutation(y[:30]) for i in range(3)])
    model = bidsnet.make_step("cpm", p=p)
    at_once = model.fit(X[:30], y[:30]).decide_for_labellings(X[:30], labellings, X[30:], None)
    one_by_one = [model.fit(X[:30], labels).decisions(X[30:]) for labels in labellings]
    np.testing.assert_allclose(at_once, one_by_one, atol=2e-3)


def test_without_any_edge_it_guesses_and_says_so():
    X, y = problem(0, 0)
    model = bidsnet.make_step("cpm", p=1e-12).fit(X, y)
    np.testing.assert_allclose(model.predict(X), y.mean())
    assert model.notes_ == ["no edge had p < 1e-12, so it guessed"]


def test_consensus_edges_are_those_that_every_fold_chooses():
    cohort, spec = ageing_cohort(0), "pearson+fisher-z+cpm"
    results = bidsnet.evaluate(cohort, spec, cv=4, explain="cpm-networks", permutations=99)
    edges, people = cohort.features("pearson+fisher-z"), results.predictions["participant_id"]
    signs = []
    for _, held_out in people.groupby(results.predictions["fold"]):
        is_training = ~edges.index.isin(held_out)
        r, p = stats.pearsonr(edges[is_training], cohort.labels[is_training, None], axis=0)
        signs.append(np.sign(r) * (p < 0.01))
    table = results.findings["cpm-networks"].table
    for sign, network in ((1, "positive"), (-1, "negative")):
        found = table["feature"][table["consensus"] & (table["network"] == network)]
        assert set(found) == set(edges.columns[np.all(np.equal(signs, sign), axis=0)]) != set()
    scores = results.findings["cpm-networks-scores"].table.query("metric == 'r'")
    r = scores.set_index("network")["mean"]
    assert r["both"] == pytest.approx(results.verdict.score) and r.idxmax() == "both"
    assert results.verdict.permutation_p == 0.01


def test_edges_keep_their_names_past_a_selector_and_in_a_second_view():
    spec = "(enet+hcc+correlation,pearson+edges+scale)+correlation+cpm"
    results = bidsnet.evaluate(toy_cohort(), spec, cv=3, explain="cpm-networks")
    table = results.findings["cpm-networks"].table.query("consensus")
    of_edges = table[table["view"] == "2: pearson+edges"]
    assert set(of_edges["feature"]) == {"R1--R2", "R1--R3", "R2--R3"}


def test_the_selector_keeps_what_scikit_learn_keeps():
    X, y = problem(0, 0, 400)
    kept = bidsnet.make_step("correlation").fit(X, y).get_support()
    assert kept.tolist() == SelectFdr(f_regression).fit(X, y).get_support().tolist()
    assert 20 < kept.sum() < 300
    fallback = bidsnet.make_step("correlation", fallback=4).fit(X, y[::-1])
    assert fallback.get_support().sum() == 4 and fallback.notes_


def test_a_hyper_network_pipeline_predicts_a_score():
    results = bidsnet.evaluate(toy_cohort("score"), "enet+weights+correlation+svm-rbf", cv=3)
    assert results.verdict.score > 0.8
    with pytest.raises(bidsnet.BidsnetError, match=r"Use one of .*correlation"):
        bidsnet.evaluate(toy_cohort("score"), "enet+hcc+ks+svm-rbf")
