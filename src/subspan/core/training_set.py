"""The validated data of a fit, and its mapping back to the caller's input."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from subspan.core.arrays import Array, ArrayLike
from subspan.core.matrix import DataMatrix


class OriginalInput(NamedTuple):
    """The caller's X and y, and the class codes of all their samples."""

    X: ArrayLike
    y: ArrayLike
    labels: Array


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Labeled samples, which may be a subset of the caller's input.

    Attributes:
        matrix: The samples, shape (n_samples, n_features).
        labels: Class codes, shape (n_samples,). All 0 for an unsupervised method.
        included_mask: For each input sample, whether it is in this set.
        original_input: All the input samples.
        groups: Group codes, which are equal for replicates; None if no groups are known.
    """

    matrix: DataMatrix
    labels: Array
    included_mask: Array
    original_input: OriginalInput
    groups: Array | None = None

    @staticmethod
    def from_matrix(matrix: DataMatrix, labels: Array) -> TrainingSet:
        """Create a training set of all the samples in `matrix`, without groups."""
        original = OriginalInput(matrix.X, labels, labels)
        return TrainingSet(matrix, labels, np.ones(len(labels), bool), original)

    def expand_to_input_samples(self, values: Array, fill_value: ArrayLike) -> Array:
        """Expand `values` to one per input sample, using `fill_value` for excluded samples."""
        expanded = np.array(np.broadcast_to(fill_value, self.included_mask.shape), values.dtype)
        expanded[self.included_mask] = values
        return expanded

    def drop_samples(self, mask: Array) -> TrainingSet:
        """Return a training set without the samples for which `mask` is True."""
        indices, included = np.flatnonzero(~mask), self.expand_to_input_samples(~mask, False)
        matrix, labels = self.matrix.select_samples(indices), self.labels[indices]
        groups = None if self.groups is None else self.groups[indices]
        return TrainingSet(matrix, labels, included, self.original_input, groups)
