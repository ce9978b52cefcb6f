"""A plugin that uses public names alone gets all that a built-in step does."""

import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from helpers import group_table, mean_of, read_table, write_table
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import FunctionTransformer

import bidsnet
from bidsnet.testing import check_step, toy_cohort


class LabFiles(bidsnet.Reader):
    scan_folders = ("rois",)
    has_header = False

    def kind_of(self, path):
        return "series" if path.suffix == ".npy" else None

    def bids_name(self, path):
        return f"{path.parents[1].name}_task-{path.stem}_atlas-Lab_timeseries.npy"


@dataclass(eq=False, repr=False)
class Descent(ClassifierMixin, BaseEstimator):
    """Least squares by gradient descent."""

    methods_text = "gradient descent with a {schedule} step"

    schedule: str = "relative"
    device: str = "cpu"

    def fit(self, X, y):
        self.classes_, self.mean_, self.trained_on_ = np.unique(y), X.mean(axis=0), self.device
        weights, self.losses_ = self._descend(X, y[None])
        self.weights_ = weights[0]
        return self

    def decision_function(self, X):
        return (X - self.mean_) @ self.weights_

    def predict(self, X):
        return (self.decision_function(X) > 0).astype(int)

    def decide_for_labellings(self, X, labels, new, splits, blocks):
        return (self._descend(X, labels)[0] @ (new - self.mean_).T)[..., None]

    def training_history(self):
        return np.column_stack([self.losses_, np.full((len(self.losses_), 3), np.nan)])

    def _descend(self, X, labels):
        X, weights, losses = X - self.mean_, np.zeros((len(labels), X.shape[1])), []
        for _ in range(5):
            errors = weights @ X.T - (2 * labels - 1)
            weights -= errors @ X / np.sum(X**2)
            losses.append(np.mean(errors**2))
        return weights, np.array(losses)


class Plodding(Descent):
    """The same model, which has to be fitted again for each shuffle."""

    decide_for_labellings = None


@pytest.fixture
def lab(data, tmp_path):
    for path in data.glob("sub-*/func/*.tsv"):
        folder = tmp_path / "lab" / path.parents[1].name / "rois"
        folder.mkdir(parents=True)
        np.save(folder / "rest.npy", read_table(path).to_numpy())
    write_table(tmp_path / "lab/participants.tsv", read_table(data / "participants.tsv"))
    return tmp_path / "lab"


def test_a_reader_and_a_model_from_outside(cli, plugin, data, lab, out, tmp_path):
    options = "--target=diagnosis", "--cv=kfold:3", "--pipeline=pearson+edges+descent"
    plugin(models={"descent": Descent})
    cli(lab, out, "group", *options, code=66)
    plugin("lab", readers={"lab": LabFiles})
    cli(lab, out, "group", *options, "--device=cuda", "--explain=curves")
    folder = out / "group/diagnosis"

    cli(data, tmp_path / "plain", "group", *options, "--explain=none")
    scores = (group_table(x, "predictions")["score"] for x in (out, tmp_path / "plain"))
    np.testing.assert_allclose(*scores, atol=1e-5)
    assert len(group_table(out, "permutations")) >= 200, "quick permutations run unasked"
    assert group_table(out, "curves")["epoch"].nunique() == 5
    assert "with a relative step" in (folder / "methods.md").read_text()
    model = bidsnet.load_model(folder / "models/pearson+edges+descent.bidsnet")
    assert model.saved.fitted.model.trained_on_ == "cuda"
    assert model.predict([np.load(lab / f"sub-0{n}/rois/rest.npy") for n in (1, 2)]).tolist() == [
        "control",
        "patient",
    ]
    check_step("descent")


def test_quick_permutations_equal_refitting(plugin):
    plugin(models={"descent": Descent, "plodding": Plodding})
    quick, slow = (
        bidsnet.evaluate(toy_cohort(), f"pearson+edges+{name}", cv=3, permutations=20).permutations
        for name in ("descent", "plodding")
    )
    pd.testing.assert_frame_equal(quick.drop(columns="pipeline"), slow.drop(columns="pipeline"))


class SiteMeans(bidsnet.Harmonizer):
    methods_text = "subtracting each site's mean"

    def fit(self, X, sites):
        self.sites_ = sorted(set(sites) - {""})
        self.means_ = {site: X[sites == site].mean(axis=0) for site in self.sites_}
        return self

    def transform(self, X, sites):
        return X - np.array([self.means_.get(site, 0 * X[0]) for site in sites])


def test_a_harmonizer_takes_the_place_of_combat(plugin, tmp_path):
    plugin(harmonizers={"site-means": SiteMeans})
    cohort, people = toy_cohort(), np.arange(30)
    options = {"site": "centre", "harmonize": True, "harmonizer": "site-means"}
    results = bidsnet.evaluate(cohort, LogisticRegression(), cv="by:fold", **options)

    X, sites = cohort.features().to_numpy(float), np.where(people < 15, "a", "b")
    train, test = people % 3 != 1, people % 3 == 1
    X = np.where(np.isnan(X), np.nanmean(X[train], axis=0), X)
    X = SiteMeans().fit(X[train], sites[train]).transform(X, sites)
    expected = LogisticRegression().fit(X[train], cohort.labels[train]).decision_function(X[test])
    scores = results.predictions.query("fold == '2'")["score"]
    np.testing.assert_allclose(scores, expected, atol=1e-3)

    folder = results.save(tmp_path / "analysis")
    methods = (folder / "methods.md").read_text()
    assert "subtracting each site's mean" in methods and "ComBat" not in methods
    model = bidsnet.load_model(next((folder / "models").iterdir()))
    assert model.predict(cohort.series()[:2], {"centre": ["A", "A"]}).tolist() == [
        "control",
        "patient",
    ]


def test_the_cache_tells_functions_apart(plugin):
    plugin(transforms={"function": FunctionTransformer})

    def auc(function):
        parameters = {"function": {"func": function}}
        results = bidsnet.evaluate(
            toy_cohort(), "pearson+edges+function+ridge", cv=3, parameters=parameters
        )
        return mean_of(results.metrics, "auc")

    def scaled_by(factor):
        return lambda X: X * factor

    functions = lambda X: X, lambda X: X * 0, scaled_by(1), scaled_by(0)
    assert [auc(function) for function in functions] == [1, 0.5, 1, 0.5]


def test_names_that_are_no_part_of_the_contract_mean_nothing(plugin):
    class Talkative(LogisticRegression):
        uses_gpu = False
        history_ = "long"

        def embed(self, X):
            return X[:, :4]

    class Mistaken(LogisticRegression):
        searches = 3

    plugin(models={"talkative": Talkative, "mistaken": Mistaken})
    results = bidsnet.evaluate(toy_cohort(), "pearson+edges+talkative", cv=3, explain="embedding")
    assert "embedding" in results.findings
    with pytest.raises(bidsnet.BidsnetError, match="curves"):
        bidsnet.evaluate(toy_cohort(), "pearson+edges+talkative", cv=3, explain="curves")
    with pytest.raises(bidsnet.BidsnetError, match=r"Mistaken\.searches cannot be 3"):
        bidsnet.evaluate(toy_cohort(), "pearson+edges+mistaken", cv=3)


def test_a_notebook_cell_can_be_run_again(plugin):
    def auc(model):
        plugin(models={"mine": model})
        return mean_of(bidsnet.evaluate(toy_cohort(), "pearson+edges+mine", cv=3).metrics, "auc")

    class Mine(LogisticRegression):
        pass

    assert auc(Mine) == 1

    class Mine(LogisticRegression):
        def decision_function(self, X):
            return -super().decision_function(X)

    assert auc(Mine) == 0


def test_probes_of_one_name_have_different_answers(plugin):
    def explainer(answer):
        class Pattern(bidsnet.Probe):
            def __call__(self, task, pipeline):
                return np.array(answer)

        class Asking(bidsnet.ModelExplainer):
            def probe(self, context, pipeline):
                return Pattern()

            def explain(self, context):
                table = pd.DataFrame(
                    {"x": [x for _, x in self.probed(context, context.pipelines[0])]}
                )
                return [bidsnet.Finding(f"asked{answer}", "", "", table, {"x": "The answer."})]

        return Asking

    plugin(explainers={"one": explainer(1), "two": explainer(2)})
    findings = bidsnet.evaluate(toy_cohort(), cv=3, explain=["one", "two"]).findings
    assert [findings[f"asked{n}"].table["x"].tolist() for n in (1, 2)] == [[1] * 3, [2] * 3]


def test_a_step_that_cannot_be_imported_costs_no_other(plugin):
    plugin(models={"gone": "no_such_module:Model", "descent": f"{__name__}:Descent"})
    assert isinstance(bidsnet.make_step("descent"), Descent)
    with pytest.raises(bidsnet.BidsnetError, match="no_such_module"):
        bidsnet.make_step("gone")


def test_svms_work_without_scikit_learns_private_names():
    script = """
import sys, numpy as np, sklearn.svm, bidsnet
if sys.argv[1] == "renamed":
    del sklearn.svm._libsvm
    sys.modules["sklearn.svm._libsvm"] = sys.modules["sklearn.linear_model._base"] = None
X = np.random.default_rng(0).normal(size=(30, 4))
print(*bidsnet.make_step("svm-rbf").fit(X, X[:, 0] > 0.3).decision_function(X))
print(*bidsnet.make_step("svm-linear").fit(X, X[:, 0]).predict(X))
print(int(bidsnet.parse_pipeline("auto").model.is_linear))
"""
    usual, renamed = (
        np.array(subprocess.check_output([sys.executable, "-c", script, word]).split(), float)
        for word in ("usual", "renamed")
    )
    np.testing.assert_allclose(renamed, usual, atol=1e-9)
