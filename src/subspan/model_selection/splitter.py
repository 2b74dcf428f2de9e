"""The cross-validation splitter that every refit loop uses."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from subspan.core.arrays import Array, ArrayLike
from subspan.core.labels import split_indices_by_label

TARGET_TEST_SAMPLES = 2000  # more out-of-fold samples hardly improve a calibration
_ALWAYS_TRAIN = -1  # the fold number of a sample that is in no test set


class Fold(NamedTuple):
    """The sorted sample indices of one split."""

    train: Array
    test: Array


@dataclass(frozen=True, eq=False)
class StratifiedGroupSplitter:
    """Stratified k-fold cross-validation that keeps groups intact and every class in training.

    Groups are assigned to folds round-robin, class by class. A class whose groups would all fall
    in one fold stays in every training set, so there may be fewer than `n_splits` folds, or none.

    Parameters:
        n_splits: Number of folds.
        sample_order: Permutation of the samples, in which groups are assigned. The default is the
            canonical order of X, so that shuffling the samples does not change the folds.
        limit_test_samples: On large data, use smaller folds and stop once about
            `TARGET_TEST_SAMPLES` samples have been tested, in about the classes' proportions.
    """

    n_splits: int = 5
    sample_order: Array | None = None
    limit_test_samples: bool = False

    def split(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike = None) -> Iterator[Fold]:
        """Yield the (train, test) indices of each fold. X is unused if `sample_order` is set."""
        labels, order = np.unique(y, return_inverse=True)[1], self.sample_order
        codes = np.unique(range(len(labels)) if groups is None else groups, return_inverse=True)[1]
        if order is None:
            # Deferred, so that a saved recognizer starts without importing scipy.sparse.
            from subspan.core.matrix import wrap_matrix
            from subspan.core.matrix.canonical_order import compute_standardized_order

            order = compute_standardized_order(wrap_matrix(X), labels)
        n_splits, n_tested = self.n_splits, np.zeros(labels.max() + 1, int)
        if self.limit_test_samples:
            n_splits = max(n_splits, len(labels) // TARGET_TEST_SAMPLES)
        fold_numbers = _assign_folds(order, labels, codes, n_splits)
        class_fractions = np.bincount(labels) / len(labels)
        for number in np.unique(fold_numbers[fold_numbers != _ALWAYS_TRAIN]):
            test_mask = fold_numbers == number
            counts = np.bincount(labels[test_mask], minlength=len(n_tested))
            if self.limit_test_samples and n_tested.sum() >= 0.9 * TARGET_TEST_SAMPLES:
                # Large groups can fill the first folds with one class, which "chance" would match.
                top, top_fraction = n_tested.argmax(), n_tested.max() / n_tested.sum()
                if 1 - top_fraction >= (1 - class_fractions[top]) * 0.8:
                    break
                if counts[top] / counts.sum() >= top_fraction:
                    continue
            yield Fold(np.flatnonzero(~test_mask), np.flatnonzero(test_mask))
            n_tested += counts

    def get_n_splits(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike = None) -> int:
        """Return the number of folds that `split` yields."""
        return sum(1 for _ in self.split(X, y, groups))


def select_group_representatives(groups: Array, sample_order: Array) -> Array:
    """Return the index of each group's first sample in `sample_order`, in that order."""
    return sample_order[np.sort(np.unique(groups[sample_order], return_index=True)[1])]


def _assign_folds(sample_order: Array, labels: Array, groups: Array, n_splits: int) -> Array:
    """Return each sample's fold number. A group counts in the class of its first sample."""
    representatives = select_group_representatives(groups, sample_order)
    by_class = np.concatenate(sorted(split_indices_by_label(labels[representatives]), key=np.min))
    group_folds = np.empty(len(representatives), np.intp)
    group_folds[groups[representatives[by_class]]] = np.arange(len(representatives)) % n_splits
    for class_indices in split_indices_by_label(labels):
        if np.ptp(group_folds[groups[class_indices]]) == 0:
            group_folds[groups[class_indices]] = _ALWAYS_TRAIN
    return group_folds[groups]
