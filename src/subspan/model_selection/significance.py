"""A test of whether out-of-fold predictions are better than chance."""

import numpy as np

from subspan.core.arrays import Array
from subspan.core.labels import count_groups_per_class

Z_THRESHOLD = 2.3  # random labels reach this z-score in a few percent of fits


def compute_recalls(labels: Array, correct_mask: Array) -> Array:
    """Compute the fraction of correct predictions in each class that occurs in `labels`."""
    _, codes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    return np.bincount(codes, correct_mask) / counts


def compute_mean_recall_z_score(labels: Array, correct_mask: Array, groups: Array) -> float:
    """Compute the z-score of the balanced accuracy, under the null hypothesis of random guessing.

    The effective sample size of a class is its number of groups. With one class the result is 0.
    """
    counts = count_groups_per_class(labels, groups)
    counts = counts[counts > 0]
    if len(counts) < 2:
        return 0.0
    chance = 1 / len(counts)
    standard_error = chance * np.sqrt(chance * (1 - chance) * np.sum(1 / counts))
    return float((compute_recalls(labels, correct_mask).mean() - chance) / standard_error)
