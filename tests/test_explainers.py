import json

import numpy as np
import pandas as pd
import pytest
from helpers import edit_table, group_table, mean_of, read_table, series_path, write_cohort
from scipy import stats

import bidsnet
from bidsnet import BidsnetError, build_network, evaluate, extract_features, load_cohort
from bidsnet.explainers.hyperedges import average_hyperedge
from bidsnet.statistics.linear import term_tests
from bidsnet.statistics.permutation import sign_flip_test

HYPER = ["enet+hcc+logistic", "lasso+hcc+logistic"]


def finding(data, name, pipelines=HYPER, **options):
    cohort = load_cohort(data, "diagnosis", n_cpus=1, **options)
    return evaluate(cohort, pipelines, cv="holdout", explain=name).findings[name]


def networks(data, builder):
    """The controls' and the patients'."""
    built = [build_network(read_table(path), builder) for path in sorted(data.glob("sub-*/*/*"))]
    return built[::2], built[1::2]


def coefficients(group):
    return np.array([extract_features(network, "hcc") for network in group]).reshape(
        len(group), 3, -1
    )


def test_planted_regions_come_out_and_false_discoveries_are_held(tmp_path):
    def plant(series, generator):
        series.iloc[:, :3] += 1.2 * generator.normal(size=(len(series), 1))
        return series

    data = write_cohort(tmp_path, 80, effect=0, regions=30)
    table = read_table(data / "participants.tsv")
    generator = np.random.default_rng(1)
    shuffles = {f"null{k}": generator.permutation(table["diagnosis"]) for k in range(40)}
    edit_table(data / "participants.tsv", lambda table: table.assign(**shuffles))
    for person in table.query("diagnosis == 'patient'")["participant_id"]:
        edit_table(series_path(data, person[4:]), lambda series: plant(series, generator))

    found = finding(data, "group-differences", HYPER[0]).table
    assert set(found["region"].unique()[:3]) == {"R1", "R2", "R3"}
    assert {"R1", "R2", "R3"} <= set(found.query("significant")["region"])

    false_alarms = 0
    for target in shuffles:
        cohort = load_cohort(data, target, output_dir=tmp_path / "out", n_cpus=1)
        results = evaluate(cohort, HYPER[0], cv="kfold:2", explain="group-differences")
        false_alarms += results.findings["group-differences"].table["significant"].any()
    assert false_alarms <= stats.binom.ppf(0.99, len(shuffles), 0.05)


def test_differences_leave_out_those_who_lack_a_region(data):
    edit_table(series_path(data, "01"), lambda series: series.assign(R2=0))
    table = finding(data, "group-differences", "auto").table.set_index("feature")
    controls, patients = ([n.matrix[0, 1] for n in group] for group in networks(data, "pearson"))
    assert table.loc["R1--R2", "p"] == pytest.approx(stats.ks_2samp(controls[1:], patients).pvalue)
    assert table.loc["R1--R2", "mean_negative"] == pytest.approx(0.8 * np.mean(controls[1:]))
    np.testing.assert_allclose(table["p_fdr"], stats.false_discovery_control(table["p"]))
    assert set(table.query("significant").index) >= {"R1--R2", "R1--R3", "R2--R3"}


def test_edge_degrees_count_the_centroid(data):
    table = finding(data, "edge-degrees").table.query("method == 'lasso' and group == 'patient'")
    sizes = [1 + (n.weights.toarray() != 0).sum(axis=2) for n in networks(data, "lasso")[1]]
    expected = [np.mean(np.array(sizes) == degree) for degree in table["degree"]]
    np.testing.assert_allclose(table["share"], expected)
    assert table["share"].sum() == pytest.approx(1)


def test_average_hyperedge_is_the_commonest_regions_at_level_three(data):
    assert average_hyperedge(np.array([0.2, 0.9, 1, 0.1, 0.3]), 2) == [2, 1, 4]
    table = finding(data, "hyperedges").table.query("method == 'enet' and group == 'control'")
    centroid = table["centroid"].iloc[0]
    position = int(centroid[1:]) - 1
    held = np.array([n.weights.toarray()[position, 2] != 0 for n in networks(data, "enet")[0]])
    rows = table[table["centroid"] == centroid]
    assert len(rows) == np.ceil(1 + held.sum(axis=1).mean()) and set(rows["level"]) == {0.3}
    commonest = np.sort(held.mean(axis=0))[::-1][: len(rows) - 1]
    np.testing.assert_allclose(rows["frequency"], [1, *commonest])


def test_agreement_is_a_regression_on_the_lasso(data):
    row = finding(data, "hcc-agreement").table.query("group == 'patient' and measure == 'HCC3'")
    x, y = (coefficients(networks(data, name)[1])[:, 2].mean(axis=0) for name in ("lasso", "enet"))
    expected = 1 - (1 - stats.linregress(x, y).rvalue ** 2) * 9 / 8
    assert (row["reference"].item(), row["adjusted_r2"].item()) == (
        "lasso",
        pytest.approx(expected),
    )


def test_mean_coefficients_are_compared_between_methods(data):
    row = finding(data, "mean-hcc").table.query("group == 'control' and measure == 'HCC3'").iloc[0]
    means = [coefficients(networks(data, name)[0])[:, 2].mean() for name in ("lasso", "enet")]
    assert [row["mean_a"], row["mean_b"]] == pytest.approx(means)


def test_sign_flips_approach_the_exact_test():
    differences = np.random.default_rng(0).normal([0, 0.4, 0.8], size=(12, 3))
    exact = stats.permutation_test((differences,), np.mean, permutation_type="samples").pvalue
    np.testing.assert_allclose(sign_flip_test(differences, 40_500, 0), exact, atol=0.01)


def test_relief_weights_are_of_regions_that_one_method_finds(tmp_path):
    data = write_cohort(tmp_path, 30, effect=0, regions=25)
    result = finding(data, "relief-weights")
    tests = finding(data, "group-differences").table
    top = [set(rows["region"].unique()[:10]) for _, rows in tests.groupby("method")]
    assert set(result.table["region"]) == top[0] ^ top[1] != set()
    assert set(result.table["method"]) == {"lasso", "enet"}
    assert not result.table["significant"].any() and "No region is significant" in result.caption


def test_demographics_equal_scipy(data):
    people = read_table(data / "participants.tsv")
    table = finding(data, "demographics").table
    ages = [rows["age"] for _, rows in people.groupby("diagnosis")]
    age = table.query("variable == 'age'")
    assert age["mean"].tolist() == pytest.approx([part.mean() for part in ages])
    assert age["p"].iloc[0] == pytest.approx(stats.ttest_ind(*ages, equal_var=False).pvalue)
    counts = pd.crosstab(people["sex"], people["diagnosis"])
    sex = table.query("variable == 'sex'")
    assert sex["n"].tolist() == counts.to_numpy().ravel().tolist()
    assert sex["p"].iloc[0] == pytest.approx(stats.chi2_contingency(counts, False).pvalue)


@pytest.mark.parametrize(("value", "message"), [(-9999, "--missing -9999"), ("89+", "line 2")])
def test_codes_in_a_covariate_are_refused_until_declared(data, value, message):
    edit_table(data / "participants.tsv", lambda t: t.assign(age=[value, *t["age"][1:]]))
    with pytest.raises(BidsnetError, match=message):
        finding(data, "demographics")
    table = finding(data, "demographics", missing=value).table
    assert table.query("variable == 'age'")["n"].tolist() == [17, 18]


def test_regression_terms_equal_scipy():
    generator = np.random.default_rng(0)
    x, site = generator.normal(size=30), np.arange(30) % 3
    y, dummies = 0.4 * x + site / 3 + generator.normal(size=30), np.eye(3)[site, 1:]
    line = stats.linregress(x, y)
    assert term_tests(y, {"x": x[:, None]})["x"] == pytest.approx(
        (line.slope, 1 - (1 - line.rvalue**2) * 29 / 28, line.pvalue)
    )
    anova = stats.f_oneway(*(y[site == k] for k in range(3)))
    assert term_tests(y, {"site": dummies})["site"][2] == pytest.approx(anova.pvalue)
    assert np.isnan(
        term_tests(y, {"site": dummies, "length": 100.0 * site[:, None]})["length"]
    ).all()


def test_scan_length_is_a_covariate(data):
    for number in range(1, 37, 3):
        edit_table(series_path(data, f"{number:02d}"), lambda series: series[:16])
    table = finding(data, "hcc-covariates").table.query("method == 'lasso' and measure == 'HCC3'")
    assert table["covariate"].tolist() == ["age", "sex", "volumes"]
    means = np.stack(
        [coefficients(group)[:, 2].mean(axis=1) for group in networks(data, "lasso")], 1
    )
    expected = stats.pearsonr(means.ravel(), np.arange(36) % 3 > 0).statistic
    assert table["r"].iloc[2] == pytest.approx(expected)


def test_optimism_shows_the_leak_and_stays_out_of_the_metrics(cli, tmp_path, out):
    data = write_cohort(tmp_path / "data", 40, effect=0, regions=30)
    command = data, out, "group", "--target=diagnosis", "--pipeline=pearson+edges+ks+logistic"
    cli(*command, "--cv=kfold:5", "--explain=optimism", "--name=with")
    cli(*command, "--cv=kfold:5", "--name=without", "--work-dir", tmp_path / "other-cache")
    metrics = group_table(out, "metrics", "with")
    assert metrics.equals(group_table(out, "metrics", "without"))
    table = group_table(out, "optimism", "with").query("metric == 'auc'")
    areas = table.set_index(["selection", "labels"])["mean"]
    assert areas["in fold", "true"] == pytest.approx(mean_of(metrics, "auc"))
    assert areas["in fold", "shuffled"] < 0.6 and areas["all subjects"].min() > 0.8


def test_an_explainer_that_cannot_run_is_named(cli, data, out):
    command = data, out, "group", "--target=diagnosis", "--explain"
    assert "optimism needs a pipeline with" in cli(*command, "optimism", code=64)
    assert "Did you mean 'hyperedges'" in cli(*command, "hyperedge", code=64)
    assert "add optimism to --explain" in cli(
        *command, "none", "--set=optimism.shuffles=2", code=64
    )
    assert "Left out: mean-hcc needs" in cli(*command, "mean-hcc", "demographics")


def test_a_plugin_explains_fitted_folds_and_a_later_run_removes_its_table(cli, data, out, plugin):
    class Strongest(bidsnet.Explainer):
        def explain(self, context):
            folds = context.fitted_folds(context.pipelines[0])
            table = pd.DataFrame({"column": [fitted.model.coef_.argmax() for _, fitted in folds]})
            return [bidsnet.Finding("top", "Top <edge>", "A caption.", table, {"column": "Best."})]

    plugin(explainers={"strongest": Strongest})
    command = data, out, "group", "--target=diagnosis", "--name=diagnosis", "--cv=by:fold"
    cli(*command, "--explain", "strongest", "demographics")
    folder = out / "group/diagnosis"
    assert set(group_table(out, "top")["column"]) <= {0, 1, 9}
    assert json.loads((folder / "top.json").read_text())["column"] == {"Description": "Best."}
    assert "Top &lt;edge&gt;" in (folder / "report.html").read_text()
    (folder / "mine.tsv").write_text("a user's own")
    cli(*command)
    assert not (folder / "top.tsv").exists() and (folder / "mine.tsv").exists()
    assert not (folder / "figures/top.svg").exists() and (folder / "figures/roc.svg").exists()
