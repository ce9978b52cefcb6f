"""The conformance kit, and that a plugin's steps work wherever built-in ones do."""

import json
import subprocess
import sys

import numpy as np
import pytest
from helpers import correlated, group_table, mean_of, read_table
from scipy import stats
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

import bidsnet
from bidsnet.testing import check_step, steps_of

QUICKER = {"optimism": {"shuffles": 1}, "occlusion": {"random_sets": 5}}


@pytest.mark.parametrize("name", steps_of("bidsnet") + steps_of("bidsnet-glmnet"))
def test_every_step_conforms(name):
    check_step(name, **QUICKER.get(name, {}))


@pytest.mark.parametrize(
    "parameters", [{"transductive": True}, {"order": 2, "phenotypes": ["age"]}]
)
def test_the_gcns_modes_conform(parameters):
    check_step("gcn", **parameters)


def test_a_bare_scikit_learn_ensemble_conforms(plugin):
    plugin(models={"forest": RandomForestClassifier})
    check_step("forest", n_estimators=5)


class CentresWhatItIsGiven(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return X - X.mean(axis=0)


class Unseeded(CentresWhatItIsGiven):
    def transform(self, X):
        return X + np.random.default_rng().normal(size=X.shape)


class KeepsAFunction(CentresWhatItIsGiven):
    def fit(self, X, y=None):
        self.function_ = lambda values: values
        return self

    def transform(self, X):
        return self.function_(X)


class Fibs(CentresWhatItIsGiven):
    uses_labels = False

    def fit(self, X, y=None):
        self.mean_ = X[y == 0].mean(axis=0)
        return self

    def transform(self, X):
        return X - self.mean_


class Fills(bidsnet.Builder):
    def build(self, signals):
        return bidsnet.MatrixNetwork(
            signals.regions, signals.missing, np.nan_to_num(signals.correlation)
        )


class FlatDecisions(LogisticRegression):
    def decide_for_labellings(self, X, labels, new, splits, blocks):
        return np.zeros((len(labels), len(new)))


class LossesAlone(LogisticRegression):
    def training_history(self):
        return np.zeros(5)


@pytest.mark.parametrize("text", ["a penalty of {lambda}", "a penalty of {C:.2f}", "the set {1"])
def test_a_phrase_that_cannot_be_filled_in_is_refused_before_any_work(cli, data, out, plugin, text):
    plugin(models={"worded": type("Worded", (LogisticRegression,), {"methods_text": text})})
    said = cli(data, out, "group", "--target=diagnosis", "--pipeline=pearson+edges+worded", code=64)
    assert "Worded.methods_text cannot be filled in" in said and not out.exists()


@pytest.mark.parametrize(
    ("hook", "step", "message"),
    [
        ("models", FlatDecisions, "labellings × new rows × outputs"),
        ("models", LossesAlone, "epochs × 4"),
        ("transforms", CentresWhatItIsGiven, "changes other people's scores"),
        ("transforms", Unseeded, "has to repeat"),
        ("transforms", KeepsAFunction, "cannot be saved"),
        ("transforms", Fibs, "but uses them"),
        ("builders", Fills, "NaN for a missing region"),
        ("transforms", LogisticRegression, "needs get_params, fit and transform"),
    ],
)
def test_the_kit_names_what_is_broken(plugin, hook, step, message):
    plugin(**{hook: {"faulty": step}})
    with pytest.raises(AssertionError, match=message):
        check_step("faulty")


def test_a_step_that_cannot_be_saved_is_still_scored(cli, data, out, plugin):
    plugin(transforms={"closure": KeepsAFunction})
    said = cli(
        data,
        out,
        "group",
        "--target=diagnosis",
        "--pipeline",
        "auto",
        "pearson+edges+closure+ridge",
    )
    assert "is scored, but not saved" in said
    assert [path.name for path in out.rglob("*.bidsnet")] == ["auto.bidsnet"]


def test_spearman_equals_scipy():
    series = correlated(0)
    np.testing.assert_allclose(
        bidsnet.build_network(series, "spearman").matrix, stats.spearmanr(series)[0]
    )


def test_the_examples_steps_work_everywhere(cli, data, out, tmp_path):
    first, second = "spearman+edges+winsorize+centroids", "enet+heat-kernel+scale+logistic"
    options = (
        "--explain",
        "hubs",
        "occlusion",
        "--pipeline",
        first,
        second,
        "--set=centroids.shrinkage=[0.1,0.3]",
    )
    command = [sys.executable, "-m", "bidsnet", data, out, "group", "--target=diagnosis", *options]
    subprocess.run([*command, "--n-cpus=2", "--cv=by:fold"], check=True, capture_output=True)
    assert "Folds" not in cli(*command[3:], "--cv=by:fold")
    folder = out / "group/diagnosis"
    assert mean_of(group_table(out, "metrics"), "auc", first) > 0.9
    assert "centroids.shrinkage" in set(group_table(out, "tuning")["parameter"])
    assert (
        len(group_table(out, "occlusion")) == 20
        and ">Hubs<" in (folder / "report.html").read_text()
    )
    assert (
        json.loads((folder / "metrics.json").read_text())["Packages"]["bidsnet-example"] == "0.1.0"
    )
    assert (
        "tuned over 0.1, 0.3) (centroids, from bidsnet-example 0.1.0)"
        in (folder / "methods.md").read_text()
    )
    assert "@article{tibshirani2002" in (folder / "methods.bib").read_text()
    cli("predict", folder / f"models/{first}.bidsnet", data, tmp_path / "new", "--n-cpus=1")
    assert (
        read_table(tmp_path / "new/predictions.tsv")["predicted"][:4].tolist()
        == ["control", "patient"] * 2
    )
