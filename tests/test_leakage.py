"""Nothing of a held-out fold may reach the model that scores it."""

import numpy as np
import pytest
from helpers import edit_table, mean_of, read_table, series_path, write_cohort, write_table
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.semi_supervised import LabelSpreading

from bidsnet import build_network, evaluate, extract_features, load_cohort

MAIN = ["pearson+edges+logistic", "enet+hcc+ks+svm-rbf", "pearson+edges+pca+gcn"]
ALL = [
    *MAIN,
    "(group-lasso+hcc+ks,enet+weights+relief,pearson+graph)+svm-multikernel",
    "(pearson+edges+ks,lasso+hcc+scale)+pca+logistic",
]


def fold_scores(data, pipeline, **options):
    cohort = load_cohort(data, "diagnosis", n_cpus=1)
    predictions = evaluate(cohort, pipeline, cv="by:fold", **options).predictions
    return predictions[predictions["fold"] == "1"].set_index("participant_id")["score"]


def labels_reach_scores(data, pipeline, **options):
    def relabel(table):
        changed = table.index[table["fold"] == 1][:-3]
        is_control = table.loc[changed, "diagnosis"] == "control"
        case = table["diagnosis"][table["diagnosis"] != "control"].iloc[0]
        table.loc[changed, "diagnosis"] = np.where(is_control, case, "control")
        return table

    before = fold_scores(data, pipeline, **options)
    edit_table(data / "participants.tsv", relabel)
    return not before.equals(fold_scores(data, pipeline, **options))


@pytest.mark.parametrize("pipeline", ALL)
def test_held_out_labels_change_no_score(data, pipeline):
    assert not labels_reach_scores(data, pipeline)


OPTIONS = [
    {"confounds": ["age", "sex"]},
    {"harmonize": True, "site": "sex"},
    {"keep_together": "participant_id", "permutations": 3},
    {"set": ['gcn.phenotypes=["age","sex"]', "gcn.trials=2"]},
]


@pytest.mark.parametrize("options", [*OPTIONS, {"set": "gcn.transductive=true"}])
def test_held_out_labels_change_no_score_under_any_option(data, options):
    assert not labels_reach_scores(data, "covariance+tangent+pca+gcn", **options)


@pytest.mark.parametrize("options", OPTIONS)
def test_a_held_out_person_changes_no_other_score_under_any_option(data, options):
    before = fold_scores(data, "covariance+tangent+pca+gcn", **options)
    edit_table(series_path(data, "01"), lambda series: series.cumsum())
    edit_table(data / "participants.tsv", lambda table: table.assign(age=[95, *table["age"][1:]]))
    after = fold_scores(data, "covariance+tangent+pca+gcn", **options)
    np.testing.assert_allclose(before.drop("sub-01"), after.drop("sub-01"), atol=1e-9)


def test_held_out_labels_change_no_score_under_tuning(data):
    tuned = ["enet.l2=[0.1,2]", "ks.fallback=[3,9]"]
    assert not labels_reach_scores(data, "enet+hcc+ks+gcn", set=[*tuned, "gcn.max_epochs=10"])


def test_held_out_labels_change_no_score_on_abide(unpack, tmp_path):
    (tmp_path / "participants.tsv").write_bytes(
        (unpack("abide", 150) / "participants.tsv").read_bytes()
    )
    (tmp_path / "derivatives").symlink_to(unpack("abide", 150))
    assert not labels_reach_scores(tmp_path, MAIN)


def test_a_leaky_step_fails_that_check(data, plugin):
    class SelectOnEveryone(TransformerMixin, BaseEstimator):
        def fit(self, X, y):
            table = read_table(data / "participants.tsv")
            runs = [read_table(series_path(data, name[4:])) for name in table["participant_id"]]
            everyone = np.array([extract_features(build_network(run), "edges") for run in runs])
            is_case = table["diagnosis"] == "patient"
            gap = everyone[is_case].mean(axis=0) - everyone[~is_case].mean(axis=0)
            self.kept_ = np.argsort(-np.abs(gap))[:10]
            return self

        def transform(self, X):
            return X[:, self.kept_]

    plugin(transforms={"leaky": SelectOnEveryone})
    assert labels_reach_scores(data, "pearson+edges+leaky+logistic")


@pytest.mark.parametrize("pipeline", ALL)
def test_a_held_out_scan_changes_no_other_score(data, pipeline):
    # Its neighbour in the fold lacks a region, so filling is put to the test too.
    edit_table(series_path(data, "02"), lambda series: series.assign(R1=0))
    before = fold_scores(data, pipeline)
    edit_table(series_path(data, "01"), lambda series: series.cumsum())
    after = fold_scores(data, pipeline)
    assert before["sub-01"] != after["sub-01"]
    np.testing.assert_allclose(before.drop("sub-01"), after.drop("sub-01"), atol=1e-12)


def test_steps_that_use_labels_are_refitted_in_each_inner_split(data, plugin):
    sizes = []

    class Spy(TransformerMixin, BaseEstimator):
        def fit(self, X, y=None):
            sizes.append(len(y))
            return self

        def transform(self, X):
            return X

    plugin(transforms={"spy": Spy})
    evaluate(load_cohort(data, "diagnosis", n_cpus=1), "pearson+edges+spy+svm-rbf", cv="by:fold")
    assert sorted(sizes) == [19] * 12 + [20] * 3 + [24] * 3


def test_a_transductive_model_sees_every_row_and_no_held_out_label(data, plugin):
    seen = []

    class Spreading(LabelSpreading):
        transductive = True

        def fit(self, X, y):
            seen.append((len(X), np.count_nonzero(y == -1)))
            return super().fit(X, y)

    plugin(models={"spread": Spreading})
    options = {"set": "spread.gamma=[1.0,5.0]"}
    assert not labels_reach_scores(data, "pearson+edges+pca+spread", **options)
    assert {rows for rows, _ in seen} == {36} and min(hidden for _, hidden in seen) == 12


def shuffled_auc(data, pipelines, out, **options):
    table = read_table(data / "participants.tsv")
    generator = np.random.default_rng(0)
    shuffles = {f"shuffle{k}": generator.permutation(table["diagnosis"]) for k in range(20)}
    write_table(out / "bids/participants.tsv", table.assign(**shuffles))
    areas = []
    for target in shuffles:
        cohort = load_cohort(
            out / "bids", target, derivatives=data, output_dir=out / "out", n_cpus=1
        )
        found = evaluate(cohort, pipelines, **options).metrics
        areas.append([mean_of(found, "auc", pipeline) for pipeline in pipelines])
    return np.mean(areas, axis=0)


def test_shuffled_labels_score_chance(tmp_path, out):
    areas = shuffled_auc(write_cohort(tmp_path / "data", 150), MAIN, out, cv="by:fold")
    np.testing.assert_allclose(areas, 0.5, atol=0.03)


def test_shuffled_labels_score_chance_on_abide(unpack, out):
    areas = shuffled_auc(unpack("abide"), MAIN, out, cv="kfold:2")
    np.testing.assert_allclose(areas, 0.5, atol=0.03)
