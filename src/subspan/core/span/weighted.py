"""The span of the weighted features, after an optional PCA step."""

import numpy as np

from subspan.core.feature_weights import FeatureWeighting, compute_feature_weights
from subspan.core.matrix.validation import compute_checked_moments, make_non_finite_error
from subspan.core.solvers.orthonormal import solve_pca
from subspan.core.span import Span, build_span, reduce_span
from subspan.core.training_set import TrainingSet
from subspan.exceptions import DimensionLimitError


def build_weighted_span(
    training: TrainingSet,
    weighting: FeatureWeighting,
    pca: float | str | None = None,
    search_mode: str = "auto",
    precision: str = "exact",
) -> Span:
    """Validate and weight the features, and build their span, optionally reduced by PCA.

    Parameters:
        training: The samples, with their labels and groups.
        weighting: The feature weighting, as in `compute_feature_weights`.
        pca: The size of the PCA step, as in `solve_pca`, or None to skip it.
        search_mode: A method's `neighbors` parameter: "auto", "exact" or "approximate".
        precision: "auto" allows float32 where the span is large.

    Returns:
        The span of the weighted features, or of their leading principal components.
    """
    moments = compute_checked_moments(training.matrix, training.labels)
    weights = compute_feature_weights(moments, training.labels, weighting)
    if weights is not None and np.isnan(weights).any():  # the squared class sums overflowed
        raise make_non_finite_error(training.matrix)
    span = build_span(training, moments, weights, search_mode, precision)
    if pca is None:
        has_defaults = weighting == "relevance" and search_mode == "auto"
        span.is_default_space = has_defaults and training.included_mask.all()
        return span
    if not isinstance(pca, str) and pca > span.rank:
        message = f"The 'pca' parameter must be <= {span.rank}, the rank of centered X. Got {pca}."
        raise DimensionLimitError(message, "pca", pca, span.rank)
    return reduce_span(span, solve_pca(span, pca).eigenvectors)
