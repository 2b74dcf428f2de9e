"""Split generators and split files."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import io

from subspan.evaluation import (
    Split,
    fold_splits,
    other_people,
    random_splits,
    read_splits,
    write_splits,
)
from subspan.exceptions import FileFormatError, InputError

Y = np.repeat(np.arange(8), 6)


@given(st.integers(1, 5), st.integers(0, 3), st.integers(0, 99))
def test_random_splits_are_stratified_partitions(train, strangers, seed):
    for split in random_splits(Y, train, 2, seed=seed, strangers=strangers):
        assert sorted(np.bincount(Y[split.train], minlength=8)) == [0] * strangers + [train] * (
            8 - strangers
        )
        assert sorted([*split.train, *split.probe]) == list(range(48))


@given(st.integers(0, 99), st.booleans())
def test_random_splits_keep_groups_intact(seed, across_classes):
    groups = np.arange(48) % 6 if across_classes else np.arange(48) // 2
    for split in random_splits(Y, 0.5, 2, seed=seed, groups=groups):
        assert not set(groups[split.train]) & set(groups[split.probe])
        assert set(Y[split.train]) == set(Y[split.probe]) == set(Y)


@pytest.mark.parametrize(
    ("fraction", "n", "expected"), [(0.7, 90, 63), (0.29, 100, 29), (0.5, 7, 3)]
)
def test_random_splits_fraction_is_robust_to_rounding(fraction, n, expected):
    assert len(random_splits(np.repeat([0, 1], n), fraction, 1)[0].train) == 2 * expected


@given(st.integers(0, 99), st.sampled_from([2, 3]), st.sampled_from([1, 2, 6]))
def test_fold_splits_are_stratified_and_keep_groups_intact(seed, folds, grouping):
    groups = {1: np.arange(48), 2: np.arange(48) // 2, 6: np.arange(48) % 6}[grouping]
    splits = fold_splits(Y, folds, 2, seed=seed, groups=groups)
    assert len(splits) == 2 * folds
    assert np.bincount(np.concatenate([split.probe for split in splits])).tolist() == [2] * 48
    for split in splits:
        assert not set(groups[split.train]) & set(groups[split.probe])
        assert np.ptp(np.bincount(Y[split.probe], minlength=8)) <= 2


def test_fold_splits_always_train_on_only_group_of_class():
    y, groups = np.array([0, 1, 1, 1, 1, 1]), np.array([0, 0, 1, 2, 3, 4])
    assert all({0, 1} <= set(split.train) for split in fold_splits(y, 3, groups=groups))


def test_other_people_splits_are_class_disjoint():
    split = other_people(Y, 3, 2, train=4, probes=3, first_people=True, first_rows=True)[0]
    assert np.bincount(Y[split.train]).tolist() == [4, 4, 4]
    assert (split.gallery[:2].tolist(), split.probe[:4].tolist()) == ([18, 19], [20, 21, 22, 26])
    groups = np.arange(48) // 2
    for split in other_people(Y, 3, 2, strangers=1, groups=groups):
        assert not set(Y[split.train]) & set(Y[split.probe])
        assert not set(groups[split.train_and_gallery]) & set(groups[split.probe])
        assert len(set(Y[split.probe]) - set(Y[split.gallery])) == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: random_splits(Y, 6), "nothing to test on"),
        (lambda: random_splits(Y, 2, groups=Y), "each class is one group"),
        (lambda: other_people(Y, 8, 2), "less than n_classes=8. Got people=8 and strangers=0"),
        (lambda: other_people(Y, 1, 2), "people=1 must be >= 2"),
        (lambda: other_people(Y, 3, 2, strangers=-1), "strangers=-1 must be >= 0"),
        (lambda: other_people(Y, 3, 0), "gallery=0 must be >= 1"),
        (lambda: Split([0, 1], [0, 1], [1, 2]), "Sample 1 is a probe"),
    ],
)
def test_invalid_protocol_raises_input_error(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_read_splits_reads_csv_and_mat_files(tmp_path):
    splits = other_people(Y, 3, 2, repeats=12)
    write_splits(tmp_path / "saved.csv", splits)
    assert repr(read_splits(tmp_path / "saved.csv")) == repr(splits)
    (tmp_path / "cai").mkdir()
    for number in (10, 2):
        io.savemat(
            tmp_path / "cai" / f"{number}.mat", {"trainIdx": [[1], [number]], "testIdx": [[3]]}
        )
    assert [s.train.tolist() for s in read_splits(tmp_path / "cai")] == [[0, 1], [0, 9]]


@pytest.mark.parametrize("train_indices", [np.array(["a"]), np.zeros((0, 0)), [[0]]])
def test_read_splits_rejects_invalid_mat_indices(tmp_path, train_indices):
    io.savemat(tmp_path / "1.mat", {"trainIdx": train_indices, "testIdx": [[3]]})
    with pytest.raises(FileFormatError, match=r"1\.mat"):
        read_splits(tmp_path / "1.mat")
