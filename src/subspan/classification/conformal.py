"""Conformal p-values, which detect samples that belong to no known class.

A sample's nonconformity score is the sum of its nonconformity features, each divided by its
out-of-fold standard deviation: the log probability that the prediction is wrong, and log distances
to the training data. The p-value is the fraction of out-of-fold samples that score at least as high
(Vovk, Gammerman and Shafer 2005), so a threshold of 1% rejects about 1% of known-class samples.
"""

from dataclasses import dataclass

import numpy as np

from subspan.base.schema import Field, Tensor
from subspan.core.arrays import Array

MIN_ERROR_PROBABILITY = 1e-15
MIN_STD = 1e-3  # of a nonconformity feature, which is a logarithm
TAIL_FRACTION = 0.2  # of the calibration scores, to which the exponential tail is fitted

CALIBRATOR_SCHEMA = {
    "floors": Field("minimums", Tensor("features")),
    "deviations": Field("stds", Tensor("features")),
    "held_out": Field("calibration_scores", Tensor("scores")),
}


@dataclass(frozen=True)
class ConformalCalibrator:
    """The distribution of the out-of-fold nonconformity scores.

    Attributes:
        minimums: The minimum of each feature, at which new values are clipped. A linear score is
            overconfident far from the data, which must not cancel the distance features.
        stds: The standard deviation of each feature.
        calibration_scores: The out-of-fold nonconformity scores, in ascending order.
    """

    minimums: Array
    stds: Array
    calibration_scores: Array

    @staticmethod
    def from_features(features: Array) -> ConformalCalibrator:
        """Fit a calibrator to out-of-fold nonconformity features, shape (n_samples, n_features)."""
        minimums, stds = features.min(axis=0), np.maximum(features.std(axis=0), MIN_STD)
        scores = ((features - minimums) / stds).sum(axis=1)
        return ConformalCalibrator(minimums, stds, np.sort(scores))

    @property
    def tail_scale(self) -> float:
        """The scale of an exponential tail: the top scores' mean excess over their quantile."""
        scores = self.calibration_scores
        start = np.quantile(scores, 1 - TAIL_FRACTION)
        return max(float(np.mean(scores[scores >= start]) - start), MIN_STD)

    def compute_p_values(self, features: Array) -> Array:
        """Compute each sample's p-value from its nonconformity `features`.

        A count cannot give less than 1 / (n + 1), so an exponential tail continues from there.
        """
        scores = (np.maximum(features - self.minimums, 0) / self.stds).sum(axis=1)
        n = len(self.calibration_scores)
        n_at_least = n - np.searchsorted(self.calibration_scores, scores)
        excess = np.maximum(scores - self.calibration_scores[-1], 0)
        return (1 + n_at_least) / (n + 1) * np.exp(-excess / self.tail_scale)
