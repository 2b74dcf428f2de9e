"""The LMTS paper's outlier rule (section 3.3): a threshold on the between-class in-degree."""

import numpy as np

from subspan.core.arrays import Array
from subspan.exceptions import InvalidParameterError

_SUM_TOLERANCE = 1e-12  # relative, so that mathematically equal weights compare as equal


def compute_cumulative_weights(weights: Array) -> Array:
    """Compute the cumulative sum of the ascending `weights`, as a fraction of their total."""
    cumulative = np.cumsum(np.sort(weights))
    return cumulative / (cumulative[-1] or 1)


def flag_high_in_degree(
    in_degrees: Array, labels: Array, level: float, threshold: float | None
) -> tuple[Array, float]:
    """Return a mask of the samples whose in-degree exceeds a threshold, and that threshold.

    If `threshold` is None, it is the in-degree at which the cumulative fraction of the total first
    reaches `level` (section 4 of the paper).
    """
    setting = f"outlier_level={level}" if threshold is None else f"outlier_threshold={threshold}"
    if threshold is None:
        index = np.argmax(compute_cumulative_weights(in_degrees) >= level - _SUM_TOLERANCE)
        threshold = np.sort(in_degrees)[index]
    outlier_mask = in_degrees > threshold * (1 + _SUM_TOLERANCE)
    if len(np.unique(labels[~outlier_mask])) < 2:
        raise InvalidParameterError(
            f"{setting} flags every sample with a weight above {threshold:g} as an outlier, which "
            "leaves fewer than 2 classes. Increase it."
        )
    return outlier_mask, float(threshold)
