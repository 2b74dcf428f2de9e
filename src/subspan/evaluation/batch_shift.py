"""Detection of a batch of new samples that differs from the training data as a whole."""

from dataclasses import dataclass

import numpy as np
from scipy.special import bdtrc

from subspan.core.arrays import Array
from subspan.model_selection.class_means import SIGNIFICANCE_LEVEL

MIN_BATCH_SPECIMENS, MAX_BATCH_SAMPLES = 5, 2000
ATYPICAL_P_VALUE = 0.1
# An unshifted batch has more atypical samples than that if it is all of one difficult class.
MAX_EXPECTED_ATYPICAL_FRACTION = 0.3


@dataclass(frozen=True)
class BatchShift:
    """The evidence on whether a batch has shifted.

    Attributes:
        p_values: The conformal p-value of each specimen, or NaN if the model has none.
        shifts: From `ClassMeanRange.compute_shifts`; empty if the model has no such range.
        limit: From `ClassMeanRange.compute_limit`.
    """

    p_values: Array
    shifts: Array
    limit: float

    @property
    def n_atypical(self) -> int:
        """The number of specimens whose p-value is below `ATYPICAL_P_VALUE`."""
        return int(np.sum(self.p_values < ATYPICAL_P_VALUE))

    @property
    def n_shifted_features(self) -> int:
        """The number of features whose shift is significant."""
        return int(np.sum(np.abs(self.shifts) > self.limit))

    @property
    def is_mostly_atypical(self) -> bool:
        """Whether most specimens are atypical, and too many for a batch of known classes."""
        n, count = len(self.p_values), self.n_atypical
        is_significant = bdtrc(count - 1, n, MAX_EXPECTED_ATYPICAL_FRACTION) < SIGNIFICANCE_LEVEL
        return bool(is_significant and count > n / 2)

    @property
    def is_detected(self) -> bool:
        """Whether the p-values or any feature show a shift."""
        return self.is_mostly_atypical or self.n_shifted_features > 0
