"""Coordinates of the centered training samples in an orthonormal basis of their span.

If n_samples <= n_features, they are computed from the Gram matrix (`gram`). Otherwise they are the
features themselves, without any direction of zero variance (`covariance`). Both representations
give the same distances, scatters and solutions. A kernel (`kernel`) is a feature map that is
applied before either.
"""

from dataclasses import replace

from subspan.core.arrays import Array
from subspan.core.matrix import DataMatrix, Moments
from subspan.core.span.base import Span
from subspan.core.span.covariance import CovarianceSpan
from subspan.core.span.gram import GramSpan
from subspan.core.training_set import TrainingSet
from subspan.utils.memory import check_available_memory

__all__ = ["Span", "build_span", "reduce_span"]

PEAK_SQUARE_MATRICES = 8  # float64 matrices of side min(n, d) that a fit holds at once


def build_span(
    training: TrainingSet,
    moments: Moments,
    weights: Array | None = None,
    search_mode: str = "auto",
    precision: str = "exact",
) -> Span:
    """Compute coordinates for (X - mean) * weights, from its Gram or covariance matrix.

    Parameters:
        training: The samples X, with their labels and groups.
        moments: The moments of X, which provide the mean.
        weights: Feature weights, shape (n_features,), or None for no scaling.
        search_mode: A method's `neighbors` parameter: "auto", "exact" or "approximate".
        precision: "auto" allows float32 where the span is large, and "exact" does not.

    Returns:
        A `GramSpan` if n_samples <= n_features, and otherwise a `CovarianceSpan`.
    """
    n, d = training.matrix.shape
    size, hint = min(n, d), "Use fewer samples or fewer features."
    task = f"A fit to {n:,} samples of {d:,} features, with its {size:,} x {size:,} matrices,"
    check_available_memory(8 * PEAK_SQUARE_MATRICES * size**2, task, hint)
    cls = GramSpan if training.matrix.is_wide else CovarianceSpan
    return cls(training, moments, weights, search_mode, precision)


def reduce_span(span: Span, vectors: Array) -> Span:
    """Project a span onto a subspace, as a PCA preprocessing step does.

    Parameters:
        span: The samples Z.
        vectors: An orthonormal basis of the subspace, shape (rank, k).

    Returns:
        The span of Z @ vectors, whose `parent` maps solutions back to the original features.
    """
    n, k = len(span.labels), vectors.shape[1]
    check_available_memory(3 * 8 * n * k, f"Storing {n:,} x {k:,} scores", "Use fewer components.")
    scores = DataMatrix(span.project(vectors))
    training = replace(span.training_set, matrix=scores)
    reduced = build_span(training, scores.compute_moments(span.labels), None, span.search_mode)
    reduced.parent = span, vectors
    return reduced
