"""The permutation test and the intervals, under the null."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from helpers import write_cohort
from hypothesis import given
from hypothesis import strategies as st

from bidsnet import evaluate, load_cohort
from bidsnet.evaluation import permutations
from bidsnet.evaluation.evaluator import Batch, Evaluator
from bidsnet.evaluation.permutations import PermutationTest, exchange_labels
from bidsnet.evaluation.runs import run_pipelines
from bidsnet.evaluation.splits import Samples, Scheme, outer_folds
from bidsnet.evaluation.stages import ViewInput
from bidsnet.parallel import Workers
from bidsnet.pipelines.grammar import parse_pipeline
from bidsnet.statistics.permutation import permutation_p


class Memory(dict):
    load = load_array = dict.get
    save = save_array = dict.__setitem__


def simulated(X, labels, scheme, seed):
    """An evaluation of ridge on plain features, without any file."""
    pipeline, scheme = parse_pipeline("pearson+edges+ridge"), Scheme.parse(scheme)
    samples = Samples(labels, np.arange(len(X)).astype(str), ("a", "b"))
    views = {pipeline.view_key(pipeline.views[0]): ViewInput(np.zeros(X.shape[1], int), X)}
    design = samples, scheme, outer_folds(scheme, samples, 1, seed), seed, "roc_auc"
    sources = {"load_views": lambda _: views, "inputs_key": "", "cache": Memory()}
    table = pd.DataFrame(index=range(len(X)))
    evaluator = Evaluator(*design, table, refit_inner=True, workers=Workers(1), **sources)
    return evaluator, pipeline, run_pipelines(evaluator, [pipeline], "")[0].estimates["auc"]


def false_positives(by_site, cohorts=200):
    count = 0
    for seed in range(cohorts):
        generator, site = np.random.default_rng(seed), np.arange(48) % 2
        labels = generator.permutation(site)
        X = generator.normal(size=(48, 60))
        if by_site:
            labels = site ^ (generator.permutation(48) < 10)
            X += 0.8 * site[:, None]
        evaluator, pipeline, score = simulated(X, labels, "kfold:4", seed)
        test = PermutationTest(
            evaluator, evaluator.samples.groups, (site * by_site).astype(str), 100
        )
        batch = Batch(evaluator)
        ticket = batch.submit(test.requests(pipeline))
        batch.run("")
        count += permutation_p(score.mean, test.null(ticket)[:, -1], True) < 0.05
    return count


def coverage(people, scheme, cohorts):
    covered = 0
    for seed in range(cohorts):
        X = np.random.default_rng(seed).normal(size=(people, 40))
        low, high = simulated(X, np.arange(people) % 2, scheme, seed)[2].interval()
        covered += low <= 0.5 <= high
    return covered / cohorts


@pytest.mark.parametrize("by_site", [False, True])
def test_p_is_under_5_percent_in_5_percent_of_null_cohorts(by_site):
    assert 4 <= false_positives(by_site) <= 17


@pytest.mark.parametrize(
    ("people", "scheme"), [(20, "kfold"), (66, "kfold"), (300, "kfold"), (20, "loo")]
)
def test_intervals_cover_chance(people, scheme):
    assert coverage(people, scheme, 200) >= 0.9


@given(st.integers(0, 1000))
def test_labels_move_between_whole_people_of_like_families_within_site(seed):
    generator = np.random.default_rng(seed)
    family = np.repeat(np.arange(14), generator.integers(1, 3, 14))
    person = np.repeat(np.arange(len(family)), generator.integers(1, 3, len(family)))
    site, labels = (family % 2)[person].astype(str), person * 1.0
    (moved,) = exchange_labels(labels, person.astype(str), family[person].astype(str), site, [seed])
    donor, sizes = moved.astype(int), Counter(family)
    assert len(set(zip(person, donor, strict=True))) == len(set(donor)) == len(family)
    assert len(set(zip(family[person], family[donor], strict=True))) == 14
    assert (family[donor] % 2 == family[person] % 2).all()
    assert [sizes[f] for f in family[donor]] == [sizes[f] for f in family[person]]


def test_labels_that_differ_between_sessions_are_exchanged_within_the_person():
    people = np.repeat(np.arange(10), 2).astype(str)
    moved = exchange_labels(np.arange(20) % 2, people, people, [""] * 20, range(50))
    assert (moved.reshape(50, 10, 2).sum(axis=2) == 1).all() and len(np.unique(moved, axis=0)) > 40


def test_small_cohorts_get_p_by_default_for_quick_pipelines_only(data):
    cohort, pipelines = (
        load_cohort(data, "diagnosis", n_cpus=1),
        ["auto", "pearson+edges+ks+logistic"],
    )
    p = evaluate(cohort, pipelines, cv="by:fold").metrics.query("metric == 'auc'")["p"].tolist()
    assert p[0] == 1 / 1001 and np.isnan(p[1:]).all()
    asked = evaluate(cohort, pipelines, cv="by:fold", permutations=19)
    assert asked.metrics.query("metric == 'auc'")["p"].tolist()[:2] == [0.05, 0.05]
    assert asked.permutations.groupby("pipeline")["auc"].mean().between(0.4, 0.6).all()
    assert evaluate(cohort, permutations=0).permutations.empty


def test_the_quick_way_gives_what_refitting_gives(tmp_path, monkeypatch):
    cohort = load_cohort(write_cohort(tmp_path / "data"), "age", n_cpus=1)
    options = {"cv": "by:fold", "permutations": 5, "set": "ridge.alpha=2"}
    quick = evaluate(cohort, **options, work_dir=tmp_path / "quick").permutations
    monkeypatch.setattr(permutations, "is_quick", lambda _: False)
    pd.testing.assert_frame_equal(
        quick, evaluate(cohort, **options, work_dir=tmp_path / "slow").permutations
    )
