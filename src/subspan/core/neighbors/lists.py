"""Neighbor lists, and top-k selection from a tile of distances."""

from typing import NamedTuple

import numpy as np

from subspan.core.arrays import Array

_MIN_BUCKET_SIZE = 6  # from this size, preselecting buckets by their minima is faster
_MAX_ARGMIN_PASSES = 16  # up to this k, repeated vectorized argmin is faster than a partition


class Neighbors(NamedTuple):
    """The k neighbors of each sample, nearest first.

    Attributes:
        rows: The neighbors' sample indices, shape (n_samples, k).
        distances: Squared Euclidean distances, shape (n_samples, k). Infinite where a sample has
            fewer than k neighbors.
    """

    rows: Array
    distances: Array

    @property
    def found(self) -> Array:
        """Mask of the entries that are valid neighbors and not padding, shape (n_samples, k)."""
        return np.isfinite(self.distances)

    @staticmethod
    def make_empty(n_samples: int, k: int) -> Neighbors:
        """Create neighbor lists of shape (n_samples, k) in which every entry is padding."""
        return Neighbors(np.zeros((n_samples, k), np.intp), np.full((n_samples, k), np.inf))

    def pad_to(self, k: int) -> Neighbors:
        """Extend each neighbor list to length k, with entries at infinite distance."""
        if self.rows.shape[1] == k:
            return self
        padding = ((0, 0), (0, k - self.rows.shape[1]))
        distances = np.pad(self.distances, padding, constant_values=np.inf)
        return Neighbors(np.pad(self.rows, padding), distances)

    def merge_nearest(self, other: Neighbors) -> Neighbors:
        """Merge each sample's k neighbors with those in `other`, and retain the nearest k."""
        indices, distances = map(np.hstack, zip(self, other, strict=True))
        columns, distances = select_k_smallest(distances, self.rows.shape[1])
        return Neighbors(np.take_along_axis(indices, columns, axis=1), distances)


type NeighborsPair = tuple[Neighbors, Neighbors]  # (within-class, between-class)


def select_k_smallest(matrix: Array, k: int) -> tuple[Array, Array]:
    """Select the k smallest entries in each row of a matrix, in ascending order.

    Parameters:
        matrix: Shape (n, m).
        k: The number of entries, which is clipped to m.

    Returns:
        The entries' column indices and their values, each of shape (n, k).
    """
    n, m = matrix.shape
    k = min(k, m)
    if k == 0:
        return np.zeros((n, 0), np.intp), matrix[:, :0].copy()
    rows, bucket_size = np.arange(n)[:, None], int(np.sqrt(m / k))
    if bucket_size < _MIN_BUCKET_SIZE:
        columns = _find_k_smallest(matrix, k)
        return columns, matrix[rows, columns]
    # The k smallest entries are in the k buckets with the smallest minima, which are cheap.
    n_buckets = m // bucket_size
    minima = matrix[:, : n_buckets * bucket_size].reshape(n, bucket_size, n_buckets).min(axis=1)
    buckets = _find_k_smallest(minima, k)
    columns = (buckets[:, :, None] + n_buckets * np.arange(bucket_size)).reshape(n, -1)
    remainder = np.arange(n_buckets * bucket_size, m)
    columns = np.hstack([columns, np.broadcast_to(remainder, (n, len(remainder)))])
    columns = columns[rows, _find_k_smallest(matrix.take(columns + m * rows), k)]
    return columns, matrix[rows, columns]


def _find_k_smallest(matrix: Array, k: int) -> Array:
    """Return the distinct column indices of each row's k smallest entries, in ascending order."""
    rows = np.arange(len(matrix))
    if k > _MAX_ARGMIN_PASSES:
        columns = np.argpartition(matrix, k - 1, axis=1)[:, :k]
        return columns[rows[:, None], np.argsort(matrix[rows[:, None], columns], axis=1)]
    # Infinity marks the selected entries, so it must not occur among the others.
    remaining, columns = (
        np.fmin(matrix, np.finfo(matrix.dtype).max, order="C"),
        np.empty((len(rows), k), np.intp),
    )
    for rank in range(k):
        columns[:, rank] = smallest = remaining.argmin(axis=1)
        remaining[rows, smallest] = np.inf
    return columns
