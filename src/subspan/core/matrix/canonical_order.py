"""A sample order that depends on the samples' values, and not on their indices in X."""

from dataclasses import replace

import numpy as np

from subspan.core.arrays import Array
from subspan.core.matrix.dense import DataMatrix
from subspan.core.matrix.moments import Moments


def compute_canonical_order(
    matrix: DataMatrix, moments: Moments, labels: Array, squared_norms: Array
) -> Array:
    """Compute a sample order that is invariant to permuting the samples or renaming the classes.

    Samples are sorted by norm, ties by a fixed random projection, and duplicates by the mean of
    both keys over their class.

    Parameters:
        matrix: Centered samples, shape (n_samples, n_features).
        moments: Their moments, which identify the constant features.
        labels: Class codes, shape (n_samples,).
        squared_norms: The samples' squared norms, shape (n_samples,).

    Returns:
        A permutation of the sample indices.
    """
    norm_key, projection = _round_sort_key(squared_norms), np.zeros(len(labels))
    _, codes, counts = np.unique(norm_key, return_inverse=True, return_counts=True)
    if len(tied := np.flatnonzero(counts[codes] > 1)):
        mask = moments.nonconstant_mask  # so that constant features do not affect the order
        vector = np.zeros((len(mask), 1))
        vector[mask, 0] = np.random.default_rng(0).normal(size=mask.sum())
        subset = replace(matrix.select_samples(tied), mean=matrix.mean, weights=matrix.weights)
        projection[tied] = subset.project(vector)[:, 0]
    means = np.bincount(labels, projection + np.sqrt(squared_norms.clip(0))) / np.bincount(labels)
    return np.lexsort([_round_sort_key(means)[labels], _round_sort_key(projection), norm_key])


def _round_sort_key(key: Array) -> Array:
    """Normalize `key` and round it to float32, so that summation order does not break ties."""
    return (key / (np.abs(key).max() or 1)).astype(np.float32)


def compute_standardized_order(matrix: DataMatrix, labels: Array) -> Array:
    """Compute the canonical sample order after standardizing, so that units do not affect it."""
    moments = matrix.compute_moments(labels)
    weights = np.where(moments.nonconstant_mask, moments.variance, np.inf) ** -0.5
    matrix = replace(matrix, mean=moments.mean, weights=weights)
    return compute_canonical_order(matrix, moments, labels, matrix.compute_squared_norms())
