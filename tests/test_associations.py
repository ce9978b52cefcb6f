"""The tests of each connection: against independent fits, and by their error rates."""

import json

import bct
import null_edges
import numpy as np
import pandas as pd
import pytest
from helpers import edit_table, group_table, read_table, write_cohort
from hypothesis import given
from hypothesis import strategies as st
from nilearn.mass_univariate import permuted_ols
from null_edges import COLUMNS, Edges
from scipy import stats

import bidsnet
from bidsnet.explainers.adjustment import Adjustment
from bidsnet.statistics.conditional import Span
from bidsnet.statistics.feature_models import FeatureModel
from bidsnet.statistics.sign_flips import MOST_UNITS, Connections, find_components, flipping_units
from bidsnet.testing import toy_cohort

NONE = "group", "--target=diagnosis", "--pipeline=none"


def least_squares(y, x, covariates):
    """The slope, t, degrees of freedom and residual SD of x, in the rows that have y."""
    design = np.column_stack([x, np.ones(len(x)), covariates])[~np.isnan(y)]
    y = y[~np.isnan(y)]
    slopes, _, rank, _ = np.linalg.lstsq(design, y)
    sd = np.sqrt(np.sum((y - design @ slopes) ** 2) / (len(y) - rank))
    error = sd * np.linalg.norm(np.linalg.pinv(design, 1e-10)[0])
    return slopes[0], slopes[0] / error, len(y) - rank, sd


@given(st.integers(0, 10**6), st.integers(25, 60), st.floats(0, 0.3))
def test_each_feature_is_fitted_in_the_people_who_have_it(seed, size, missing):
    generator = np.random.default_rng(seed)
    site = np.arange(size) % 3
    covariates = np.column_stack([generator.normal(1e4, 1e3, size), site == 1, site == 2])
    x, values = generator.normal(size=size) + site, generator.normal(5, 1, (size, 7))
    values[generator.random(values.shape) < missing] = np.nan
    values[:, 0] = np.where(site == 2, np.nan, generator.normal(size=size))  # a whole site lacks it
    model = FeatureModel(x, Span.of(size, [covariates]), np.arange(size))
    effects = model.fit([values[:, :3], values[:, 3:]])
    slope, t, degrees, sd = np.transpose([least_squares(y, x, covariates) for y in values.T])
    np.testing.assert_allclose([effects.slope, effects.t], [slope, t], 1e-6, 1e-9)
    np.testing.assert_array_equal(effects.degrees, degrees)
    np.testing.assert_allclose(effects.cohens_d()[0], slope / sd, 1e-6, 1e-9)
    textbook = 2 * stats.t.sf(np.abs(t), degrees)
    np.testing.assert_allclose(effects.p[~effects.is_widened], textbook[~effects.is_widened], 1e-6)
    assert np.all(effects.p >= textbook * (1 - 1e-6))
    for _, low, high in (effects.cohens_d(), effects.partial_r(), (0, *effects.slope_interval())):
        np.testing.assert_array_equal(low * high > 0, effects.p < 0.05)


@pytest.mark.parametrize("kind", ["cohens_d", "partial_r"])
def test_the_interval_of_a_large_effect_covers_it(kind):
    generator, covers = np.random.default_rng(0), []
    for _ in range(100):
        x = np.arange(40) % 2.0 if kind == "cohens_d" else generator.normal(size=40)
        values = 1.5 * x[:, None] + generator.normal(size=(40, 50))
        _, low, high = getattr(FeatureModel(x, Span.of(40), np.arange(40)).fit([values]), kind)()
        truth = 1.5 if kind == "cohens_d" else 1.5 / np.hypot(1.5, 1)
        covers.append((low < truth) & (truth < high))
    assert 0.93 < np.mean(covers) < 0.975


@given(st.integers(0, 10**6), st.floats(0.8, 2.8))
def test_components_are_those_of_the_brain_connectivity_toolbox(seed, threshold):
    t = np.random.default_rng(seed).normal(size=len(COLUMNS.names))
    numbers, sizes = find_components(t, Connections(COLUMNS.regions, threshold))
    expected = set()
    for is_edge in (t > threshold, t < -threshold):
        graph = np.zeros((24, 24))
        graph[*COLUMNS.regions[is_edge].T] = 1
        of_edge = bct.get_components(graph + graph.T)[0][COLUMNS.regions[:, 0]]
        expected |= {tuple(np.flatnonzero(is_edge & (of_edge == c))) for c in of_edge[is_edge]}
    found = [tuple(np.flatnonzero(numbers == n)) for n in range(1, len(sizes) + 1)]
    assert set(found) == expected
    assert list(map(len, found)) == sizes.tolist() == sorted(sizes, reverse=True)


@pytest.mark.parametrize(
    "scenario",
    ["plain", "confounded_by_site", "families", "unequal_variances", "missing_regions"],
)
def test_false_findings_stay_rare(scenario):
    rates = null_edges.rates(getattr(null_edges, scenario), 200)
    assert rates.max() < 0.08 and rates["max-T"] > 0.01, rates


def test_a_planted_subnetwork_is_found():
    edges = Edges(np.random.default_rng(0), 120)
    null_edges.planted(edges)
    view = edges.test(999)
    table, is_planted = view.features, (COLUMNS.regions < 6).all(axis=1)
    assert table["component"][is_planted].eq(1).all() and table["t"][is_planted].min() > 0
    assert table["p_nbs"][is_planted].max() < 0.01
    assert (table["p_fwe"] < 0.05).tolist() == is_planted.tolist()
    assert view.networks.query("p_fwe < 0.05")["feature"].tolist() == ["A--A"]


def test_a_curved_confound_gets_a_spline():
    edges = Edges(np.random.default_rng(0), 100)
    null_edges.age_in_a_u(edges)
    assert (edges.test(curves="never").features["p_fwe"] < 0.05).sum() > 50
    assert edges.test().features["p_fwe"].min() > 0.05
    assert null_edges.rates(null_edges.faint_u_in_the_score, 100, 200).max() < 0.09


def test_a_few_classes_are_compared_in_pairs_and_many_with_the_rest():
    edges = Edges(np.random.default_rng(0), 90)
    edges.labels = np.arange(90) % 3
    edges.values[edges.labels == 2, 0] += 0.5
    table = edges.test().features
    found = table[table["p_fwe"] < 0.05]
    assert found["contrast"].tolist() == ["c against a", "c against b"] and found["t"].min() > 0
    others = np.column_stack([edges.labels == 1, edges.table["age"]])
    _, t, *_ = least_squares(edges.values[:, 0], edges.labels == 2, others)
    assert found["t"].iloc[0] == pytest.approx(t)
    edges.labels = np.arange(90) % 6
    assert edges.test().features["contrast"].unique()[-1] == "f against the rest"


def test_a_large_cohort_flips_whole_families_in_bundles():
    families = np.arange(9000) // 2
    units = flipping_units(families, 0)
    assert units.max() + 1 == MOST_UNITS and np.array_equal(units[::2], units[1::2])


def test_people_without_a_covariate_are_left_out_unless_they_are_most():
    table = pd.DataFrame({"age": np.arange(40.0) % 7, "iq": np.arange(40.0) % 9})
    table.loc[:2, "age"] = table.loc[:29, "iq"] = np.nan
    adjustment = Adjustment.of(table, np.arange(40) % 2, "never")
    assert adjustment.rows.tolist() == list(range(3, 40))
    left_out, filled = adjustment.shortfalls("It")
    assert left_out == "It left out 3 who lack age." and "iq fixed in 27 rows" in filled


def test_without_a_model_a_run_describes_and_claims_no_prediction(cli, data, out):
    text = cli(data, out, *NONE, "--permutations=999")
    folder, table = out / "group/diagnosis", group_table(out, "associations")
    assert f"{(table['p_fwe'] < 0.05).sum()} of 45 connections go with diagnosis" in text
    assert "a component of 3 connections, higher in patient" in text
    assert list(table)[:13] == [
        *("view", "feature", "region_a", "region_b", "effect", "ci_low", "ci_high"),
        *("t", "p", "p_fdr", "p_fwe", "component", "p_nbs"),
    ]
    assert table.query("p_fwe < 0.01")["feature"].tolist() == ["R1--R2", "R1--R3", "R2--R3"]
    verdict = json.loads((folder / "verdict.json").read_text())
    assert (verdict["pipeline"], verdict["beats_chance"]) == ("none", None)
    assert not {"metrics.tsv", "predictions.tsv", "models"} & {p.name for p in folder.iterdir()}
    methods = (folder / "methods.md").read_text()
    assert "999 random sign flips" in methods and "held age and sex fixed" in methods
    assert "held out" not in methods and "Held-out" not in (folder / "report.html").read_text()
    assert "@article{zalesky2010" in (folder / "methods.bib").read_text()

    loaded = bidsnet.load_results(out)
    assert verdict["headline"] in repr(loaded) and loaded.metrics.empty
    assert loaded.findings["associations"].summary[0] == verdict["headline"]
    cli(data, out, "group", "--config", folder / "analysis.toml", "--name=again")
    pd.testing.assert_frame_equal(group_table(out, "associations", "again"), table)


def test_it_runs_by_default_on_each_stateless_view_and_follows_the_covariates(cli, data, out):
    pipelines = "auto", "pearson+edges+ridge", "enet+hcc+ridge"
    options = "--target=age", "--cv=kfold:2", "--permutations=0", "--covariates=none"
    cli(data, out, "group", *options, "--confounds=diagnosis", "--pipeline", *pipelines)
    table = group_table(out, "associations", "age")
    assert table["view"].value_counts().to_dict() == {"pearson+fisher-z": 45, "enet+hcc": 30}
    assert table.query("view == 'enet+hcc'")[["region_b", "p_nbs"]].isna().all(axis=None)
    people = read_table(data / "participants.tsv")
    z = np.arctanh(bidsnet.load_cohort(data, "age", n_cpus=1).matrices()[:, 0, 1])
    _, t, degrees, _ = least_squares(z, people["age"], people["diagnosis"] == "patient")
    assert table.loc[0, ["t", "effect"]].tolist() == pytest.approx(
        [t, t / np.hypot(t, degrees**0.5)]
    )


def test_sessions_count_once_and_a_site_that_settles_the_class_is_named(cli, tmp_path, out):
    data = write_cohort(tmp_path / "data", 24, sessions=("a", "b"))
    cli(data, out, *NONE, "--sessions=separate", "--keep-together=household")
    assert set(group_table(out, "associations")["n"]) == {24}
    assert "flipped together" in (out / "group/diagnosis/methods.md").read_text()
    edit_table(
        data / "participants.tsv", lambda t: t.assign(site=t.index % 2 + t.index % 4 // 2 * 2)
    )
    text = cli(data, out, *NONE, "--name=settled")
    assert "None of the connections could be tested" in text and "the site always stays" in text
    assert group_table(out, "associations", "settled")["p_fwe"].isna().all()


def test_named_explainers_add_to_the_default_ones(cli, data, out):
    def tables(*options):
        cli(data, out, "group", "--target=diagnosis", "--cv=kfold:2", "--name=x", *options)
        names = {path.stem for path in out.glob("group/x/*.tsv")}
        return names & {"associations", "patterns", "demographics"}

    assert tables("--explain=demographics") == {"associations", "patterns", "demographics"}
    assert tables("--explain", "none", "demographics") == {"demographics"}
    assert tables("--set=associations.threshold=2.5") == {"associations", "patterns"}
    assert "threshold = 2.5" in (out / "group/x/analysis.toml").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pipeline": ["none", "auto"]}, "does not go with one that predicts"),
        ({"pipeline": "enet+hcc+ks+none"}, "no folds to fit a transform in"),
        ({"pipeline": "none", "explain": "none"}, "nothing to do"),
        ({"pipeline": "none", "explain": "occlusion"}, "occlusion needs a pipeline with a model"),
        ({"pipeline": "none", "subgroups": "centre"}, "--subgroups needs a model"),
    ],
)
def test_what_needs_a_model_is_refused_without_one(options, message):
    with pytest.raises(bidsnet.BidsnetError, match=message):
        bidsnet.evaluate(toy_cohort(), **options)


def test_any_view_can_end_in_none():
    results = bidsnet.evaluate(toy_cohort(), "enet+weights+none", set="enet.l2=0.4")
    views = results.findings["associations"].table["view"].unique()
    assert views.tolist() == ["pearson+fisher-z", "enet+weights"]


def test_abide_agrees_with_least_squares_and_with_nilearn(unpack):
    root = unpack("abide")
    cohort = bidsnet.load_cohort(root, "diagnosis", n_cpus=1)
    results = bidsnet.evaluate(cohort, "none", covariates=["age", "sex", "mean_fd"])
    table, edges = results.findings["associations"].table, np.arctanh(cohort.features())
    people = read_table(root / "participants.tsv", index_col=0).loc[edges.index]
    covariates = pd.get_dummies(people[["age", "sex", "mean_fd", "site"]], drop_first=True)
    covariates, x, edges = covariates.to_numpy(float), cohort.labels * 1.0, edges.to_numpy()
    some = slice(None, None, 23)
    _, t, degrees, _ = np.transpose([least_squares(y, x, covariates) for y in edges.T[some]])
    np.testing.assert_allclose(table["t"][some], t, atol=1e-8)
    np.testing.assert_allclose(table["p"][some], 2 * stats.t.sf(np.abs(t), degrees), 1e-6)
    is_whole = ~np.isnan(edges).any(axis=0)
    theirs = permuted_ols(x, edges[:, is_whole], covariates, n_perm=0, output_type="dict")
    np.testing.assert_allclose(table["t"][is_whole], theirs["t"][0], atol=1e-4)
    assert 1750 < (table["p_fdr"] < 0.05).sum() < 1900 and 200 < (table["p_fwe"] < 0.05).sum() < 265
