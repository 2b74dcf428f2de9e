"""Confidence intervals for a mean score over splits, under resampling of the data set.

The variance has two parts. That of the test samples is estimated over specimens, with the residuals
of each summed, as for clustered samples. That of the training samples is estimated from the
variance between splits, in proportion to their overlap.
"""

from dataclasses import dataclass

import numpy as np

from subspan.core.arrays import Array
from subspan.evaluation.metrics import corrected_interval

# The fraction of the between-split variance that remains in the mean of any number of splits. For
# near-equal halves, the rest comes from the test samples, and the cluster variance counts it.
MAX_SHARED_VARIANCE_FRACTION = 0.5


@dataclass(frozen=True)
class ClusteredVarianceEstimator:
    """The dependence structure of a comparison's predictions, concatenated over its splits.

    Attributes:
        split_indices: The split of each prediction, shape (n_predictions,).
        class_indices: The class code of its probe.
        cluster_indices: A code that dependent predictions share, such as those of one specimen.
        train_test_ratio: The mean ratio of training samples to probes in a split.
    """

    split_indices: Array
    class_indices: Array
    cluster_indices: Array
    train_test_ratio: float

    def estimate_mean(
        self, values: Array, balanced: bool, confidence: float = 0.95
    ) -> tuple[float, tuple[float, float] | None]:
        """Estimate the mean of per-prediction `values` and its confidence interval.

        Classes have equal weight if `balanced`, and otherwise splits do. The interval is None if
        only one cluster was tested.
        """
        splits, strata = self.split_indices, self.class_indices if balanced else self.split_indices
        counts = np.bincount(strata)
        weights = 1 / (counts[strata] * np.count_nonzero(counts))
        mean = weights @ values
        centers = (np.bincount(strata, values) / counts)[strata] if balanced else mean
        residuals = weights * (values - centers)
        split_means = mean + (splits.max() + 1) * np.bincount(splits, residuals)

        sums, cluster_weights = (np.bincount(self.cluster_indices, v) for v in (residuals, weights))
        if np.count_nonzero(cluster_weights) < 2:
            return float(mean), None
        # One more cluster with the opposite outcome keeps the variance of a perfect score above 0.
        variance = float(sums @ sums + cluster_weights.max() ** 2)
        dof = max(float(1 / (cluster_weights @ cluster_weights) - 1), 1)
        ratio = min(self.train_test_ratio, 1 / self.train_test_ratio, MAX_SHARED_VARIANCE_FRACTION)
        return float(mean), corrected_interval(split_means, ratio, confidence, also=(variance, dof))
