"""Folds that share what half of the cohort teaches, and the repeats that this pays for."""

import tomllib

import numpy as np
import pytest
from helpers import edit_table, group_table, mean_of, series_path, write_cohort
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

from bidsnet import Cohort, evaluate, load_cohort, load_model
from bidsnet.evaluation import evaluator, fitting
from bidsnet.evaluation.halves import folds_in_halves
from bidsnet.evaluation.splits import Samples, Scheme, default_repeats
from bidsnet.evaluation.stratifying import stratified_tests
from bidsnet.features.tangent import Tangent

GROUP = "group", "--target=diagnosis", "--explain=none", "--permutations=0"


def samples_of(labels, groups=None):
    groups = np.arange(len(labels)) if groups is None else groups
    return Samples(np.asarray(labels), groups.astype(str), ("control", "patient"))


def predictions_of(data, pipeline="auto", **options):
    cohort = load_cohort(data, "diagnosis", n_cpus=1)
    return evaluate(cohort, pipeline, permutations=0, **options).predictions


@given(
    size=st.integers(48, 130),
    family=st.integers(1, 3),
    cv=st.sampled_from(["kfold:4", "kfold:5", "kfold:7", "loo"]),
    seed=st.integers(0, 99),
)
def test_a_fold_never_holds_out_anyone_of_its_half_or_their_relatives(size, family, cv, seed):
    groups = np.arange(size) // family
    samples, repeats = samples_of(groups % 2, groups), 1 if cv == "loo" else 6
    folds = folds_in_halves(Scheme.parse(cv), samples, repeats, seed)
    for fold in folds:
        assert not set(groups[fold.test]) & set(groups[fold.train])
        assert set(fold.half.rows) <= set(fold.unbalanced().train)
    for repeat in range(1, repeats + 1):
        held_out = np.concatenate([fold.test for fold in folds if fold.repeat == repeat])
        assert sorted(held_out) == list(range(size))


@given(
    st.lists(st.integers(0, 2), min_size=40, max_size=90), st.integers(2, 10), st.integers(0, 99)
)
@pytest.mark.filterwarnings("ignore:The least populated class")
def test_folds_are_those_of_scikit_learn(labels, count, seed):
    labels = np.array(labels)
    expected = StratifiedKFold(count, shuffle=True, random_state=seed).split(labels, labels)
    found = stratified_tests(labels, np.arange(len(labels)), count, seed)
    assert [test.tolist() for test in found] == [test.tolist() for _, test in expected]


@given(st.sampled_from([2, 3, 10]), st.integers(2, 10), st.booleans(), st.integers(0, 999))
@pytest.mark.filterwarnings("ignore:The least populated class")
def test_folds_of_families_are_those_of_scikit_learn(n_classes, count, are_twins, seed):
    pytest.importorskip("sklearn", "1.8", reason="earlier ones lose the strata as they shuffle")
    generator = np.random.default_rng(seed)
    groups = np.arange(120) // 2 if are_twins else generator.integers(50, size=120)
    labels = generator.integers(n_classes, size=120)[groups if are_twins else slice(None)]
    splitter = StratifiedGroupKFold(count, shuffle=True, random_state=seed)
    expected = [test.tolist() for _, test in splitter.split(labels, labels, groups.astype(str))]
    found = stratified_tests(labels, groups.astype(str), count, seed)
    assert [test.tolist() for test in found] == expected


@pytest.mark.parametrize("pipeline", ["auto", "pearson+edges+ridge", "covariance+tangent+logistic"])
def test_a_held_out_scan_changes_no_other_score_in_its_fold(data, pipeline):
    edit_table(series_path(data, "02"), lambda series: series.assign(R1=0))
    before = predictions_of(data, pipeline, cv=4, repeats=3)
    edit_table(series_path(data, "01"), lambda series: series.cumsum().assign(R2=0))
    after = predictions_of(data, pipeline, cv=4, repeats=3)
    is_changed = before["participant_id"] == "sub-01"
    folds = before["repeat"].astype(str) + "/" + before["fold"]
    is_beside = folds.isin(folds[is_changed]) & ~is_changed
    assert is_beside.sum() > 20 and (before["score"] != after["score"])[is_changed].all()
    np.testing.assert_allclose(before["score"][is_beside], after["score"][is_beside], atol=1e-9)


def test_held_out_labels_change_no_score(data):
    path = data / "participants.tsv"
    edit_table(path, lambda table: table.assign(fold=np.arange(36) // 6))
    before = predictions_of(data, cv="by:fold").query("fold == '0'")
    edit_table(path, lambda table: table.assign(diagnosis=["patient"] * 5 + [*table.diagnosis[5:]]))
    after = predictions_of(data, cv="by:fold").query("fold == '0'")
    assert before["score"].tolist() == after["score"].tolist()


def test_leave_one_out_scores_chance_where_the_order_of_ids_follows_the_labels():
    areas = []
    for seed in range(30):
        series = np.random.default_rng(seed).normal(size=(40, 30, 12))
        labels = np.arange(40) % 2 if seed % 2 else np.arange(40) // 20
        cohort = Cohort.from_arrays(list(series), labels)
        areas.append(mean_of(evaluate(cohort, cv="loo", seed=seed, permutations=0).metrics, "auc"))
    assert np.mean(areas) == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize(("cv", "repeats", "halvings"), [(6, 4, 1), (6, 5, 2), ("loo", 1, 1)])
def test_two_references_serve_all_folds_of_a_halving(data, monkeypatch, cv, repeats, halvings):
    sizes, fit = [], Tangent.fit
    monkeypatch.setattr(Tangent, "fit", lambda self, X: sizes.append(len(X)) or fit(self, X))
    predictions_of(data, cv=cv, repeats=repeats)
    assert sizes == [18] * 2 * halvings


@pytest.mark.parametrize("target", ["diagnosis", "age", "three"])
def test_a_shared_kernel_gives_the_scores_of_each_folds_own_features(
    data, tmp_path, monkeypatch, target
):
    edit_table(data / "participants.tsv", lambda table: table.assign(three=list("ABC") * 12))
    for person, region in (("02", "R1"), ("07", "R1"), ("09", "R4")):
        edit_table(series_path(data, person), lambda series, r=region: series.assign(**{r: 0}))
    cohort = load_cohort(data, target, n_cpus=1)
    pipelines = ["auto", "pearson+edges+ridge", "(covariance+tangent,pearson+edges)+ridge"]
    found = evaluate(cohort, pipelines, cv=4, repeats=2, work_dir=tmp_path / "kernel")
    monkeypatch.setattr(fitting, "can_use_kernel", lambda *_: False)
    expected = evaluate(cohort, pipelines, cv=4, repeats=2, work_dir=tmp_path / "features")
    scores = [results.predictions.filter(like="score") for results in (found, expected)]
    np.testing.assert_allclose(*scores, rtol=1e-4, atol=1e-4)
    assert not scores[0].equals(scores[1])


def test_a_saved_model_that_shares_a_half_predicts_as_one_that_does_not(tmp_path, monkeypatch):
    cohort = load_cohort(write_cohort(tmp_path / "data", 80), "diagnosis", n_cpus=1)
    scores = []
    for fewest in (1000, 10):
        monkeypatch.setattr(evaluator, "_HALF_AS_GOOD_AS_ALL", fewest)
        folder = evaluate(cohort, permutations=0).save(tmp_path / str(fewest))
        scores.append(load_model(folder / "models/auto.bidsnet").decision_function(cohort))
    assert 0.999 < np.corrcoef(*scores)[0, 1] < 1 - 1e-9


@pytest.mark.parametrize(
    ("sizes", "cv", "repeats"),
    [
        ((30, 30), "kfold", 80),
        ((75, 75), "kfold", 34),
        ((200, 200), "holdout:0.2", 13),
        ((450, 450), "kfold:5", 6),
        ((850, 50), "kfold", 27),
        ((2500, 2500), "kfold", 1),
        ((30, 30), "loo", 1),
        ((30, 30), "by:site", 1),
    ],
)
def test_default_repeats(usual_repeats, sizes, cv, repeats):
    assert default_repeats(Scheme.parse(cv), samples_of(np.repeat([0, 1], sizes))) == repeats


def test_default_repeats_are_recorded_described_and_left_to_their_scheme(
    usual_repeats, cli, data, out
):
    cli(data, out, *GROUP, "--cv=kfold:4")
    record = out / "group/diagnosis/analysis.toml"
    assert tomllib.loads(record.read_text())["repeats"] == 80
    assert group_table(out, "predictions").groupby("participant_id").size().eq(80).all()
    methods = " ".join(record.with_name("methods.md").read_text().split())
    assert "80 times" in methods and "drawn anew every 4 repeats" in methods

    cli(data, out, "group", "--config", record, "--cv=by:fold", "--name=fixed")
    assert len(group_table(out, "predictions", "fixed")) == 36


def test_an_analysis_from_before_the_halves_is_repeated_without_them(cli, data, out):
    cli(data, out, *GROUP, "--cv=kfold:4", "--repeats=2")
    lines = (out / "group/diagnosis/analysis.toml").read_text().splitlines()
    earlier = [line for line in lines if not line.startswith(("halves", "explained_repeats"))]
    (out / "earlier.toml").write_text("\n".join(earlier))
    cli(data, out, "group", "--config", out / "earlier.toml", "--name=earlier")
    expected = predictions_of(data, cv=4, repeats=2, halves=False)["score"]
    np.testing.assert_allclose(group_table(out, "predictions", "earlier")["score"], expected)
    assert "half" not in (out / "group/earlier/methods.md").read_text()
    assert (out / "group/earlier/analysis.toml").read_text().splitlines() == earlier


def test_what_rests_on_the_first_repeat_says_so(data, tmp_path):
    cohort = load_cohort(data, "diagnosis", n_cpus=1)
    options = {"explain": ["patterns", "demographics"], "sweep": "ridge.alpha=[1,9]"}
    results = evaluate(cohort, cv=4, repeats=3, explained_repeats=1, permutations=19, **options)
    marked = {name for name, f in results.findings.items() if "first of the 3 repeats" in f.caption}
    assert marked == {"patterns", "patterns-regions", "sweep"}
    methods = " ".join((results.save(tmp_path / "saved") / "methods.md").read_text().split())
    assert "correction, enlarged for the people that the repeats share," in methods
    assert "on the splits of the first of the 3 repeats" in methods and "conservative" in methods


@pytest.mark.parametrize("cv", ["by:household", StratifiedKFold(4, shuffle=True, random_state=0)])
def test_the_halves_of_fixed_folds_do_not_follow_the_seed(data, cv):
    first, second = (predictions_of(data, cv=cv, seed=s, set="ridge.alpha=1") for s in (0, 1))
    ranks = [table.groupby("fold")["score"].diff().dropna() for table in (first, second)]
    np.testing.assert_allclose(*ranks, atol=1e-9)  # the inner splits still move the threshold
