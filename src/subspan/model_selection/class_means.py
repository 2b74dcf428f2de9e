"""The range of the training classes' means, against which a new batch is tested."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from subspan.core.arrays import Array
from subspan.core.labels import count_groups_per_class, encode_labels, split_indices_by_label

SIGNIFICANCE_LEVEL = 0.001  # for a batch, over all of its features
MIN_SHIFT = 0.5  # standard deviations; a smaller shift is not reported, however large the batch


@dataclass(frozen=True)
class ClassMeanRange:
    """The range of each feature's class means, which holds the mean of any mix of the classes.

    Attributes:
        bounds: The lowest and the highest class mean, shape (2, n_features).
        n_specimens: The number of specimens of the smallest class.
    """

    bounds: Array
    n_specimens: int

    @staticmethod
    def from_samples(X: Array, y: Array | None, groups: Array) -> ClassMeanRange:
        """Compute the range from the training samples, any labels, and their group codes."""
        labels = np.zeros(len(X), np.intp) if y is None else encode_labels(y)[1]
        means = np.array(
            [X[i].mean(axis=0, dtype=np.float64) for i in split_indices_by_label(labels)]
        )
        bounds = np.array([means.min(axis=0), means.max(axis=0)])
        return ClassMeanRange(bounds, int(count_groups_per_class(labels, groups).min()))

    def compute_shifts(self, X: Array, stds: Array) -> Array:
        """Compute how far the batch X lies outside the range, in units of the training `stds`.

        Both its mean and its median must lie outside, so that a few outliers are no shift.
        """
        centers = np.array([X.mean(axis=0, dtype=np.float64), np.median(X, axis=0)])
        above, below = centers.min(axis=0) - self.bounds[1], centers.max(axis=0) - self.bounds[0]
        return (np.maximum(above, 0) + np.minimum(below, 0)) / np.where(stds > 0, stds, np.inf)

    def compute_limit(self, n_specimens: int) -> float:
        """Compute the smallest significant shift of a batch, by a Bonferroni-corrected t-test."""
        dof, tail = n_specimens + self.n_specimens - 2, SIGNIFICANCE_LEVEL / self.bounds.size
        standard_error = np.sqrt(1 / n_specimens + 1 / self.n_specimens)
        return max(float(-stdtrit(dof, tail) * standard_error), MIN_SHIFT)
