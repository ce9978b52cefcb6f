"""Confound regression and ComBat."""

import numpy as np
import pandas as pd
import pytest
from helpers import (
    edit_table,
    mean_of,
    read_table,
    series_path,
    toy_series,
    write_cohort,
    write_table,
)
from neuroCombat import neuroCombat
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import SplineTransformer

from bidsnet import BidsnetError, evaluate, load_cohort
from bidsnet.transforms.adjustment import ConfoundRegression, Harmonization
from bidsnet.transforms.combat import ComBat


@pytest.fixture
def sites():
    generator = np.random.default_rng(0)
    site = np.repeat([0, 1, 2], [25, 9, 14])
    X = generator.normal(size=(48, 30)) * generator.uniform(0.5, 2, (3, 30))[site]
    return X + generator.normal(size=(3, 30))[site], pd.DataFrame(
        {"site": np.array([*"ABC"])[site]}
    )


def test_combat_equals_neurocombat(sites, monkeypatch):
    monkeypatch.setattr(np, "int", int, raising=False)  # neuroCombat predates NumPy 1.24
    X, table = sites
    expected = neuroCombat(X.T, table, "site")["data"].T
    combat = Harmonization("site", ComBat(), X, table)
    np.testing.assert_allclose(combat.adjust(X, table), expected, atol=1e-4)


def test_combat_leaves_constant_features_and_unseen_or_tiny_sites_alone(sites):
    X, table = sites
    X[:, 0], table.loc[0, "site"], table.loc[1, "site"] = 3.0, "alone", None
    combat = Harmonization("site", ComBat(), X, table)
    found = combat.adjust(X, table)
    assert np.isfinite(found).all() and (found[:, 0] == 3).all() and (found[:2] == X[:2]).all()
    unseen = table.assign(site="D")
    assert (combat.adjust(X, unseen) == X).all() and combat.left_out(unseen) == {"site": 48}


def test_confounds_are_regressed_with_the_training_slopes(sites):
    X, table = sites
    table["age"] = np.random.default_rng(1).uniform(10, 60, 48)
    train = np.arange(48) % 4 > 0
    knots = np.quantile(table["age"][train], np.linspace(0.025, 0.975, 4))[:, None]
    splines = SplineTransformer(degree=2, knots=knots, extrapolation="linear")
    design = np.c_[pd.get_dummies(table["site"]), splines.fit_transform(table[["age"]])]
    expected = (
        X - LinearRegression().fit(design[train], X[train]).predict(design) + X[train].mean(0)
    )
    step = ConfoundRegression(["site", "age"], X[train], table[train])
    np.testing.assert_allclose(step.adjust(X, table), expected, atol=1e-9)
    unknown = pd.DataFrame({"site": ["D"], "age": [np.nan]})
    np.testing.assert_allclose(step.adjust(X[:1], unknown), X[:1])
    assert step.left_out(pd.concat([unknown, table])) == {"site": 1, "age": 1}


def test_a_curved_confound_is_removed_and_a_straight_one_exactly():
    motion = np.exp(0.7 * np.random.default_rng(0).normal(size=400))
    table, X = pd.DataFrame({"motion": motion}), np.c_[np.log(motion), 3 * motion]
    left = ConfoundRegression(["motion"], X[:300], table[:300]).adjust(X[300:], table[300:])
    assert left[:, 0].var() < 0.01 * X[:, 0].var() and left[:, 1].std() < 1e-9


@pytest.fixture
def confounded(tmp_path):
    """The scans carry only the site, and the site goes with the diagnosis."""
    data, generator = write_cohort(tmp_path / "data", 120), np.random.default_rng(0)
    table = read_table(data / "participants.tsv")
    site = (table["diagnosis"] == "patient") ^ (generator.random(120) < 0.15)
    for name, is_second in zip(table["participant_id"], site, strict=True):
        write_table(series_path(data, name[4:]), toy_series(generator, 1.0 * is_second))
    write_table(
        data / "participants.tsv",
        table.assign(SITE_ID=site + 1, code=table["diagnosis"] == "control"),
    )
    return load_cohort(data, "diagnosis", n_cpus=1)


def test_a_site_effect_is_seen_tested_and_removed(confounded):
    plain = evaluate(confounded, permutations=200)
    assert (
        mean_of(plain.metrics, "auc") > 0.75 and mean_of(plain.metrics, "auc", "covariates") > 0.75
    )
    assert plain.metrics["p"][4] > 0.05 and plain.comparisons["added_p"].item() > 0.05
    assert plain.checks.set_index("role").loc["site", "p"] < 1e-6
    assert plain.sites.query("pipeline == 'auto'")["n"].sum() == 120
    for option in ({"harmonize": True}, {"confounds": "site_id"}):
        assert mean_of(evaluate(confounded, **option).metrics, "auc") < 0.62


def test_the_run_says_plainly_that_connectivity_adds_nothing(cli, confounded, tmp_path, out):
    said = cli(tmp_path / "data", out, "group", "--target=diagnosis")
    assert "is not shown to add to the covariates" in said and "adds nothing to them" in said


@pytest.mark.parametrize("column", ["Diagnosis", "code"])
@pytest.mark.parametrize("option", ["confounds", "covariates", "set"])
def test_the_target_is_never_a_predictor_under_any_name(confounded, option, column):
    value = f'gcn.phenotypes=["{column}"]' if option == "set" else column
    with pytest.raises(BidsnetError, match="is the target, or restates it"):
        evaluate(confounded, "pearson+edges+gcn", **{option: value})


@pytest.mark.parametrize("column", ["subtype", "severity", "dose"])
def test_a_phenotype_that_gives_the_class_away_cannot_weigh_the_graph(data, column):
    def extend(table):
        is_patient = table["diagnosis"] == "patient"
        table["subtype"] = np.where(is_patient, np.where(table["fold"] > 1, "a", "b"), "none")
        return table.assign(severity=table["age"] + 100 * is_patient, dose=table["age"][is_patient])

    edit_table(data / "participants.tsv", extend)
    cohort = load_cohort(data, "diagnosis", n_cpus=1)
    with pytest.raises(BidsnetError, match="gives away everyone's class"):
        evaluate(cohort, "pearson+edges+gcn", set=f'gcn.phenotypes=["{column}"]')
    fair = evaluate(cohort, "pearson+edges+gcn", cv="by:fold", set='gcn.phenotypes=["household"]')
    assert "household" in set(fair.checks["covariate"])


def test_a_site_that_holds_one_class_is_reported_and_gets_no_credit(cli, data, out):
    edit_table(data / "participants.tsv", lambda t: t.assign(site=t["diagnosis"].str[0]))
    said = cli(data, out, "group", "--target=diagnosis")
    assert "do not show" in said and "tied to site" in said
    assert "restates it" in cli(data, out, "group", "--target=diagnosis", "--harmonize", code=64)


def test_added_value_is_the_partial_correlation_given_the_covariate(data):
    edit_table(data / "participants.tsv", lambda t: t.assign(sex=(t.index % 2) ^ (t.index % 7 < 1)))
    results = evaluate(load_cohort(data, "diagnosis", n_cpus=1), cv="loo", covariates="sex")
    rows = results.predictions.merge(read_table(data / "participants.tsv"), on="participant_id")
    precision = np.linalg.inv(
        rows.assign(y=rows["truth"] == "patient")[["y", "score", "sex"]].corr()
    )
    r = -precision[0, 1] / np.sqrt(precision[0, 0] * precision[1, 1])
    assert results.comparisons["added_r"].item() == pytest.approx(r) == results.verdict.added_r
    assert results.verdict.adds_to_covariates
