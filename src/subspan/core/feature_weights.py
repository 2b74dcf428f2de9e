"""Per-feature scale factors, which are applied before any inner product is computed."""

from typing import Literal

import numpy as np

from subspan.core.arrays import Array
from subspan.core.linalg import EPS
from subspan.core.matrix import Moments

type FeatureWeighting = Literal["none", "rank", "within", "size", "relevance", "selection"]

MAX_VARIANCE_RATIO = 1e11  # beyond this, a float64 Gram matrix loses the low-variance features
MIN_WITHIN_FRACTION = 1e-3  # floor on the within-class variance, relative to the total variance
VARIANCE_SHRINKAGE = 0.1  # fraction of the total variance added to the within-class estimate
SELECTION_EXPONENT = 3  # "selection" sets the within-class variance to this power of the F ratio
MAX_SCALE_FACTOR = 2  # limit on the effect of a feature's original scale on its weighted variance


def compute_feature_weights(
    moments: Moments, labels: Array, weighting: FeatureWeighting
) -> Array | None:
    """Compute the factor by which each feature is multiplied.

    Parameters:
        moments: The features' means and variances.
        labels: Class codes, shape (n_samples,).
        weighting: "none" does not scale. "within" standardizes within classes, and "rank" does
            so only if the features' units would otherwise reduce the numerical rank. "relevance"
            follows `_compute_relevance_variance`, and "size" does too but ignores the labels.
            "selection" nearly removes the features that do not separate the classes.

    Returns:
        Shape (n_features,), with 0 for a constant feature; or None for no scaling.
    """
    if weighting == "none" or (weighting == "rank" and not is_badly_scaled(moments)):
        return None
    mask = find_nonconstant_features(moments)
    weights = np.zeros(len(mask))
    if not mask.any():
        return weights
    total, between = moments.variance[mask], moments.between_variance[mask]
    if weighting == "size":
        variance = _compute_relevance_variance(total, 0 * between)
    elif weighting == "selection":
        within, f_ratio = _compute_f_ratios(total, between)
        variance = within / np.maximum(f_ratio**SELECTION_EXPONENT, EPS)
    elif weighting == "relevance" and labels.max() > 0:
        variance = _compute_relevance_variance(total, between)
    else:
        variance = np.maximum(total - between, MIN_WITHIN_FRACTION * total)
    weights[mask] = variance**-0.5
    return weights


def find_nonconstant_features(moments: Moments) -> Array:
    """Return a mask of the features whose variance exceeds the rounding error of their values.

    Features are compared with each other only if they are PCA scores, which are recognized by zero
    means and descending variances: the last scores are rounding error, and must not be amplified.
    """
    variance = moments.variance
    rank = np.sum(MAX_VARIANCE_RATIO * variance > variance[0])
    descending = (np.diff(variance[:rank]) < 0).all() and variance[rank - 1] < variance[0] / 2
    centered = (MAX_VARIANCE_RATIO**0.5 * moments.mean**2 < variance[0]).all()
    if descending and centered and (MAX_VARIANCE_RATIO * variance[rank:] <= variance[0]).all():
        return moments.nonconstant_mask & (np.arange(len(variance)) < rank)
    return moments.nonconstant_mask


def is_badly_scaled(moments: Moments) -> bool:
    """Return whether nonconstant features' variances differ by more than `MAX_VARIANCE_RATIO`."""
    variance = moments.variance[find_nonconstant_features(moments)]
    return bool(variance.max() > MAX_VARIANCE_RATIO * variance.min())


def _compute_relevance_variance(total: Array, between: Array) -> Array:
    """Compute the divisor that scales each feature's within-class variance to (1 + F / mean F) s.

    F is the feature's one-way ANOVA ratio, so the ridge shrinks irrelevant features most. s is its
    standard deviation over the median one, clipped: features in common units retain part of their
    relative scale, and no choice of units can suppress a feature.

    Parameters:
        total: Total variances, shape (n_features,).
        between: Between-class variances, shape (n_features,).
    """
    within, f_ratio = _compute_f_ratios(total, between)
    scale = np.clip(np.sqrt(within / np.median(within)), 1 / MAX_SCALE_FACTOR, MAX_SCALE_FACTOR)
    return within / ((1 + f_ratio) * scale)


def _compute_f_ratios(total: Array, between: Array) -> tuple[Array, Array]:
    """Compute each feature's regularized within-class variance, and its ANOVA ratio F / mean F."""
    within = total - between + VARIANCE_SHRINKAGE * total
    f_ratio = between / (within - VARIANCE_SHRINKAGE / 2 * total)
    return within, f_ratio / max(f_ratio.mean(), EPS)
