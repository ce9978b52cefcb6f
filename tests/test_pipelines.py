import json
import os
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pytest
from helpers import group_table, mean_of, read_table, series_path
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bidsnet
from bidsnet import BidsnetError, evaluate, load_cohort
from bidsnet.config.loading import load_settings
from bidsnet.config.overrides import resolve_pipelines


def resolved(config=None, **options):
    return resolve_pipelines(load_settings(options, config))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pipeline": "pearsn+edges+logistic"}, "Did you mean 'pearson'"),
        (
            {"pipeline": "pearson+hcc+logistic"},
            "pearson gives a matrix, but hcc takes a hypergraph",
        ),
        ({"pipeline": "pearson+edges+pca"}, "not a model"),
        ({"pipeline": "edges+pearson+logistic"}, "starts with a builder and features"),
        ({"pipeline": "logistic"}, "has neither"),
        ({"pipeline": "pearson+edges+gcn+logistic"}, "stands where a transform can"),
        ({"pipeline": "(pearson+edges,enet+hcc+logistic"}, "brackets"),
        ({"pipeline": "pearson++logistic"}, "empty"),
        ({"pipeline": ["auto", "auto"]}, "several times"),
        ({"set": "logistic.c=1"}, "Did you mean 'C'"),
        ({"set": "logistc.C=1"}, "Did you mean 'logistic'"),
        ({"set": "logistic.C=-1"}, "greater than 0"),
        ({"set": "logistic.C=[]"}, "empty list"),
        ({"set": "logistic.C"}, "STEP.PARAMETER=VALUE"),
        ({"set": "enet.l2=1"}, "enet is not a step of auto"),
        ({"set": "aut:logistic.C=1"}, "Did you mean 'auto'"),
        ({"pipeline": "pearson+edges+pca+gcn", "set": "pca.n_components=1.0"}, "cannot be 1.0"),
        ({"name": "../elsewhere"}, "names a folder"),
        ({"repeat": 2}, "Did you mean 'repeats'"),
    ],
)
def test_mistakes_are_refused_with_near_matches(options, message):
    with pytest.raises(BidsnetError, match=message):
        resolved(**options)


def test_flags_override_the_file_and_the_specific_overrides_the_general(tmp_path):
    config = tmp_path / "study.toml"
    config.write_text(
        'parameters.enet.l2 = 1\n[[pipeline]]\nname = "a"\nspec = "enet+hcc+logistic"\n'
        '[[pipeline]]\nname = "b"\nspec = "enet+hcc+gcn"\nparameters.enet.l2 = 2\n'
    )

    def ridges(**options):
        return [pipeline.parameters["enet"]["l2"] for pipeline in resolved(config, **options)]

    assert ridges() == [1, 2]
    assert ridges(set=["a:enet.l2=4", "enet.l2=3"]) == [4, 3]
    assert ridges(pipeline=["b", "enet+hcc+svm-rbf"]) == [2, 1]
    assert ridges(parameters={"enet": {"l2": 5}}) == [5, 5]


def test_a_list_is_tuned_unless_the_parameter_is_itself_a_list():
    def candidates(*assignments):
        (pipeline,) = resolved(pipeline="enet+hcc+logistic", set=assignments)
        return [dict(candidate.parameters["enet"]) for candidate in pipeline.candidates()]

    assert candidates("enet.l2=[0.1,0.4]", "logistic.C=[1,2]") == [{"l2": 0.4}, {"l2": 0.1}]
    assert candidates("enet.levels=[0.1,0.4]") == [{"levels": (0.1, 0.4)}]
    assert candidates("enet.levels=[[0.1],[0.4]]") == [{"levels": (0.1,)}, {"levels": (0.4,)}]


def test_views_are_concatenated_as_in_a_plain_script(data):
    table = read_table(data / "participants.tsv")
    rows = []
    for name in table["participant_id"]:
        series = read_table(series_path(data, name[4:]))
        hcc = bidsnet.extract_features(bidsnet.build_network(series, "enet"), "hcc")
        rows.append([*np.corrcoef(series.T)[np.triu_indices(10, 1)], *hcc])
    model = make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced", tol=1e-10))
    folds = PredefinedSplit(table["fold"])
    expected = cross_val_predict(
        model, rows, table["diagnosis"], cv=folds, method="decision_function"
    )

    cohort = load_cohort(data, "diagnosis", n_cpus=1)
    spec = "(pearson+edges, enet+hcc) + scale + logistic"
    found = evaluate(cohort, spec, cv="by:fold", set="logistic.C=1").predictions
    np.testing.assert_allclose(found.sort_values("participant_id")["score"], expected, atol=1e-4)
    assert set(found["pipeline"]) == {spec}


@dataclass
class Reversible(bidsnet.Builder):
    """Pearson's matrix or, if not `informative`, that of regions read in opposite directions."""

    informative: bool = True

    def build(self, signals):
        other = signals.series if self.informative else signals.series[::-1]
        return bidsnet.MatrixNetwork(signals.regions, signals.missing, signals.series.T @ other)


@pytest.mark.parametrize("model", ["logistic", "lda"])
def test_tuning_finds_the_informative_value(data, plugin, model):
    plugin(builders={"reversible": Reversible}, models={"lda": LinearDiscriminantAnalysis})
    cohort = load_cohort(data, "diagnosis", n_cpus=1)
    tuned = "reversible.informative=[false,true]"
    results = evaluate(cohort, f"reversible+edges+ks+{model}", cv="by:fold", set=tuned)
    chosen = results.tuning.query("parameter == 'reversible.informative'")
    assert chosen["value"].tolist() == ["true"] * 3


def test_features_with_state_are_fitted_on_the_training_fold(data, plugin):
    sizes = []

    class Deviation(bidsnet.Features):
        stateless = False

        def fit(self, networks):
            sizes.append(len(networks))
            self.mean_ = np.mean([network.matrix[0] for network in networks], axis=0)
            return self

        def transform(self, networks):
            return np.array([network.matrix[0] - self.mean_ for network in networks])

        def columns(self, regions):
            return bidsnet.Columns(regions, np.arange(len(regions))[:, None])

    plugin(features={"deviation": Deviation}, models={"bayes": GaussianNB})
    cohort = load_cohort(data, "diagnosis", n_cpus=1)
    results = evaluate(cohort, "pearson+deviation+bayes", cv="by:fold")
    assert sizes == [24] * 3 and mean_of(results.metrics, "auc") > 0.9


def test_two_steps_of_one_name_are_refused(plugin):
    plugin(package="rival", models={"logistic": LogisticRegression})
    with pytest.raises(BidsnetError, match="bidsnet and rival both have"):
        resolved(pipeline="pearson+edges+logistic")


def test_an_installed_plugin_works_in_workers_beside_a_broken_one(data, out, tmp_path):
    site = tmp_path / "site"
    sources = {
        "fine": "from bidsnet import hookimpl\n"
        "from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as LDA\n"
        "@hookimpl\ndef bidsnet_models():\n    return {'lda': LDA}\n",
        "broken": "import not_installed\n",
    }
    for name, source in sources.items():
        info = site / f"{name}-1.2.dist-info"
        info.mkdir(parents=True)
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.2\n")
        (info / "entry_points.txt").write_text(f"[bidsnet]\n{name} = {name}\n")
        (site / f"{name}.py").write_text(source)

    def run(*arguments):
        environment = os.environ | {"PYTHONPATH": str(site)}
        command = [sys.executable, "-m", "bidsnet", *arguments]
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    listed = run("plugins")
    assert "fine 1.2" in listed.stdout and "broken failed to load" in listed.stderr
    group = (
        data,
        out,
        "group",
        "--target=diagnosis",
        "--n-cpus=2",
        "--repeats=1",
        "--pipeline=pearson+edges+ks+lda",
    )
    assert run(*group, "--set=lda.solver=fast").returncode == 64
    assert run(*group, "--set=lda.solver=lsqr", "lda.shrinkage=[0.1,0.9]").returncode == 0
    assert mean_of(group_table(out, "metrics"), "auc") > 0.9


def test_a_model_that_takes_views_gets_a_block_for_each_view_and_feature_type(data):
    cohort = load_cohort(data, "diagnosis", n_cpus=1)
    spec = "(enet+hcc+scale,pearson+edges+pca)+svm-multikernel"
    chosen = evaluate(cohort, spec, cv="by:fold").tuning.query("parameter.str.endswith('weights')")
    for weights in map(json.loads, chosen["value"]):
        assert list(weights) == ["0", "1", "2", "3"] and weights["3"] > 0


def test_an_option_overrides_a_pipelines_own_balance_loo():
    def balanced(**options):
        return [pipeline.balance_loo for pipeline in resolved("hyper-network", **options)]

    assert balanced() == [False] * 4 + [True]
    assert balanced(balance_loo=False) == [False] * 5
    assert balanced(balance_loo=True) == [True] * 5
