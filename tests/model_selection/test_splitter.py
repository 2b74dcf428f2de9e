"""The laws of `StratifiedGroupSplitter`, and its use in scikit-learn."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import make_blobs
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

from subspan.model_selection.splitter import TARGET_TEST_SAMPLES, StratifiedGroupSplitter


@st.composite
def draw_problem(draw):
    """Draw (splitter, X, y, groups), with groups that are absent, nested in classes, or crossed."""
    n, rng = draw(st.integers(4, 60)), np.random.default_rng(draw(st.integers(0, 999)))
    y = rng.integers(0, draw(st.integers(2, 6)), n)
    codes = rng.integers(0, draw(st.integers(1, 12)), n)
    groups = draw(st.sampled_from([np.arange(n), 100 * y + codes, codes]))
    return StratifiedGroupSplitter(draw(st.integers(2, 7))), rng.normal(size=(n, 3)), y, groups


@settings(max_examples=100)
@given(draw_problem())
def test_split_partitions_samples_and_keeps_groups_intact(problem):
    splitter, X, y, groups = problem
    folds = list(splitter.split(X, y, groups))
    assert len(folds) == splitter.get_n_splits(X, y, groups) <= splitter.n_splits
    for train, test in folds:
        assert len(test) > 0
        assert sorted([*train, *test]) == list(range(len(y)))
        assert set(groups[train]).isdisjoint(groups[test])
    tested = [index for fold in folds for index in fold.test]
    assert len(tested) == len(set(tested))


@settings(max_examples=100)
@given(draw_problem())
def test_split_keeps_every_class_in_training(problem):
    splitter, X, y, groups = problem
    for train, _ in splitter.split(X, y, groups):
        assert set(y[train]) == set(y)


@settings(max_examples=100)
@given(draw_problem(), st.integers(0, 999))
def test_split_is_invariant_to_sample_order(problem, seed):
    splitter, X, y, groups = problem
    order = np.random.default_rng(seed).permutation(len(y))
    shuffled_folds = splitter.split(X[order], y[order], groups[order])
    expected = [set(fold.test) for fold in splitter.split(X, y, groups)]
    assert [set(order[fold.test]) for fold in shuffled_folds] == expected


def test_split_stratifies_classes():
    X, y = make_blobs(60, 3, c=4)
    counts = [np.bincount(y[test]).tolist() for _, test in StratifiedGroupSplitter(5).split(X, y)]
    assert counts == [[3, 3, 3, 3]] * 5


def test_split_never_tests_class_with_one_group():
    labels, groups = np.repeat([0, 0, 0, 1, 1, 2], 2), np.arange(12) // 2
    folds = StratifiedGroupSplitter(5, np.arange(12)).split(None, labels, groups)
    assert [fold.test.tolist() for fold in folds] == [[0, 1], [2, 3], [4, 5], [6, 7], [8, 9]]


def test_split_limits_test_samples_on_large_data():
    indices = np.arange(10 * TARGET_TEST_SAMPLES)
    folds = StratifiedGroupSplitter(5, indices, limit_test_samples=True).split(None, indices % 2)
    assert [len(fold.test) for fold in folds] == [TARGET_TEST_SAMPLES]


def test_splitter_prevents_leakage_in_cross_val_score():
    X, _ = make_blobs(60, 10, separation=0)
    X, y, groups = np.repeat(X, 4, axis=0), np.repeat(list("abc") * 20, 4), np.arange(240) // 4
    model, splitter = KNeighborsClassifier(1), StratifiedGroupSplitter(4)
    scores = cross_val_score(model, X, y, groups=groups, cv=splitter, error_score="raise")
    assert len(scores) == 4
    assert scores.mean() < 0.55
    assert cross_val_score(model, X, y, cv=splitter, error_score="raise").mean() == 1
