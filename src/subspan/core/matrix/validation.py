"""Checks on the values of X, which use the first pass's moments and so cost no extra pass."""

import numpy as np

from subspan.core.arrays import Array
from subspan.core.matrix import DataMatrix, Moments
from subspan.exceptions import DegenerateDataError, InvalidDataError


def compute_checked_moments(matrix: DataMatrix, labels: Array) -> Moments:
    """Compute the features' moments. Raise if X is not finite or all its samples are identical."""
    moments = matrix.compute_moments(labels)
    if not np.isfinite(moments.variance).all():
        raise make_non_finite_error(matrix)
    if not moments.nonconstant_mask.any():
        raise DegenerateDataError("All samples in X are identical. At least one feature must vary.")
    return moments


def make_non_finite_error(matrix: DataMatrix) -> InvalidDataError:
    """Create an error that locates the first NaN or infinity in X, or else reports an overflow."""
    positions = matrix.find_nonfinite()
    if not len(positions):
        return InvalidDataError("X has values so large that their squares overflow. Scale X down.")
    sample, feature = positions[0]
    value = "NaN" if np.isnan(matrix.take_samples(np.array([sample]))[0, feature]) else "infinity"
    return InvalidDataError(
        f"X contains {value} at row {sample}, column {feature} (counted from 0). Drop that sample, "
        "or impute the value, for example with sklearn.impute.SimpleImputer."
    )
