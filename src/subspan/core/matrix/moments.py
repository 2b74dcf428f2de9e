"""Per-feature statistics from the first pass over X."""

from dataclasses import dataclass

from subspan.core.arrays import Array

# A standard deviation below about 14 machine epsilons of the mean is rounding error.
_ZERO_VARIANCE_TOLERANCE = 1e-29


@dataclass(frozen=True)
class Moments:
    """The means and variances that a one-way analysis of variance of each feature needs.

    Attributes:
        mean: Shape (n_features,).
        variance: The total variance, with divisor n_samples, shape (n_features,).
        between_variance: The part of `variance` that the class means explain.
        class_sums: The sums of each class's centered samples, shape (n_classes, n_features). None
            for sparse input, where this array would be too large.
    """

    mean: Array
    variance: Array
    between_variance: Array
    class_sums: Array | None

    @property
    def nonconstant_mask(self) -> Array:
        """Mask of the features whose variance exceeds the rounding error of their mean."""
        return self.variance > _ZERO_VARIANCE_TOLERANCE * self.mean**2
