import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bidsnet import BidsnetError
from bidsnet.evaluation.splits import Samples, Scheme, inner_folds, outer_folds


def folds_of(scheme, labels, groups=None, column=None, repeats=1, seed=0):
    groups = np.arange(len(labels)) if groups is None else groups
    samples = Samples(np.array(labels), groups, ("control", "patient"), np.array(column))
    return outer_folds(Scheme.parse(scheme), samples, repeats, seed)


@given(st.sampled_from(["kfold", "kfold:3", "loo", "holdout:0.3"]), st.integers(0, 1000))
def test_no_group_is_on_both_sides_of_any_split(scheme, seed):
    generator = np.random.default_rng(seed)
    groups = generator.permutation(np.repeat(np.arange(24), generator.integers(1, 4, 24)))
    labels = groups % 2
    folds = folds_of(scheme, labels, groups, seed=seed)
    for fold in folds[:4]:
        assert not set(groups[fold.train]) & set(groups[fold.test])
        inner = groups[fold.train]
        for train, test in inner_folds(labels[fold.train], inner, None, seed):
            assert len(test) and not set(inner[train]) & set(inner[test])
    if not scheme.startswith("holdout"):
        assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(len(labels)))


def test_kfold_is_stratified_and_differs_between_repeats():
    labels = np.repeat([0, 1], [40, 20])
    folds = folds_of("kfold:10", labels, repeats=2)
    assert [np.bincount(labels[fold.test]).tolist() for fold in folds] == [[4, 2]] * 20
    assert folds[0].test.tolist() != folds[10].test.tolist()


def test_a_small_class_lowers_the_default_and_refuses_an_explicit_count():
    labels = [0] * 20 + [1] * 4
    assert len(folds_of("kfold", labels)) == 4
    with pytest.raises(BidsnetError, match="20 control and 4 patient"):
        folds_of("kfold:10", labels)


def test_loo_class_counts_do_not_reveal_the_held_out_label():
    labels = np.repeat([0, 1], [7, 5])

    folds = folds_of("loo", labels)
    assert {tuple(np.bincount(labels[fold.train])) for fold in folds} == {(6, 4)}
    assert {tuple(np.bincount(labels[f.unbalanced().train])) for f in folds} == {(6, 5), (7, 4)}


def test_by_names_folds_by_value():
    folds = folds_of("by:site", [0, 1] * 6, column=np.repeat(["10", "2", "NYU"], 4))
    assert [(fold.name, fold.test[0]) for fold in folds] == [("2", 4), ("10", 0), ("NYU", 8)]


def test_fixed_split_tunes_on_its_validation_rows():
    labels = np.array([0, 1] * 6)
    (fold,) = folds_of("split:part", labels, column=np.repeat(["Test", "validation", "train"], 4))
    ((train, test),) = inner_folds(labels[fold.train], fold.train, fold.validation, 0)
    assert [fold.test[0], fold.train[test][0], fold.train[train][0]] == [0, 4, 8]


@pytest.mark.parametrize(
    ("scheme", "options", "message"),
    [
        ("kfolds:3", {}, "Did you mean 'kfold'"),
        ("kfold:1", {}, "at least 2"),
        ("holdout:50", {}, "between 0 and 1"),
        ("holdout:0.01", {}, "each class on both sides"),
        ("by:", {}, "by:COLUMN"),
        ("by:site", {"column": ["a"] * 12}, "several values"),
        ("by:site", {"column": ["a", "b"] * 6}, "leaves 0 control"),
        ("by:site", {"column": ["a", "b"] * 6, "groups": np.arange(12) // 2}, "stay together"),
        ("split:part", {"column": ["train", "tset"] * 6}, "holds train, tset"),
    ],
)
def test_bad_schemes_are_refused(scheme, options, message):
    with pytest.raises(BidsnetError, match=message):
        folds_of(scheme, [0, 1] * 6, **options)
