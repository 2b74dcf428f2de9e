"""Forward feature selection for linear discriminant analysis with a shrunken covariance matrix."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from subspan.core.arrays import Array, ArrayLike, compute_squared_norms, subsample_evenly
from subspan.core.distances import compute_squared_distances
from subspan.core.feature_weights import MAX_SCALE_FACTOR, VARIANCE_SHRINKAGE
from subspan.core.labels import build_indicator_matrix
from subspan.core.matrix import DataMatrix, wrap_matrix
from subspan.core.matrix.dispatch import to_numpy

MIN_SHRINKAGE = 1e-6  # above the rounding error of float32 covariances
MAX_CLASS_PAIRS = 1000
MAX_CORRELATION = 1 - 1e-5  # a feature that is more correlated with a selected one duplicates it


class LinearDiscriminant(NamedTuple):
    """A Gaussian model of k features, whose classes have one covariance matrix.

    `whitening` is upper triangular, so its leading block is the model of the leading features.

    Attributes:
        indices: The features' columns, in order of selection, shape (k,).
        mean: Their means, shape (k,).
        whitening: Maps centered features to coordinates with identity covariance, shape (k, k).
        centroids: The class means in those coordinates, shape (n_classes, k).
    """

    indices: Array
    mean: Array
    whitening: Array
    centroids: Array

    def compute_distances(self, X: ArrayLike, size: int | None = None) -> Array:
        """Compute the Mahalanobis distances to each class, in the first `size` features."""
        features = to_numpy(X[:, self.indices[:size]]) - self.mean[:size]
        Z, centroids = features @ self.whitening[:size, :size], self.centroids[:, :size]
        norms = compute_squared_norms(Z)[:, None]
        squared = compute_squared_distances(
            Z @ centroids.T, norms, compute_squared_norms(centroids)
        )
        return np.sqrt(np.maximum(squared, 0))


@dataclass(frozen=True)
class ClassStatistics:
    """The class means and the pooled within-class covariances of standardized features.

    Attributes:
        matrix: The standardized samples. A constant feature has weight 0.
        labels: Class codes, shape (n_samples,).
        means: Shape (n_classes, n_features).
        variances: The pooled within-class variances, shape (n_features,).
    """

    matrix: DataMatrix
    labels: Array
    means: Array
    variances: Array

    @staticmethod
    def from_samples(X: ArrayLike, labels: Array) -> ClassStatistics:
        """Compute the statistics of X, which is dense or sparse."""
        moments, counts = wrap_matrix(X).compute_moments(labels), np.bincount(labels)
        weights = np.where(moments.nonconstant_mask, moments.variance, np.inf) ** -0.5
        means = to_numpy(build_indicator_matrix(labels, 1 / counts[labels]) @ X) - moments.mean
        within = np.maximum(moments.variance - moments.between_variance, 0) * weights**2
        variances = within * len(labels) / max(len(labels) - len(counts), 1)
        matrix = replace(wrap_matrix(X), mean=moments.mean, weights=weights)
        return ClassStatistics(matrix, labels, means * weights, variances)

    def compute_target_variances(self) -> Array:
        """Compute the diagonal matrix toward which the covariance matrix is shrunk.

        As in the "relevance" weights, it is lower for a feature with a large standard deviation,
        such as a highly regulated gene, by a factor that is clipped so that units cannot dominate.
        """
        weights = np.asarray(self.matrix.weights)
        median = np.median(weights[weights > 0]) if weights.any() else 1
        factors = np.clip(weights / median, 1 / MAX_SCALE_FACTOR, MAX_SCALE_FACTOR)
        return (self.variances + VARIANCE_SHRINKAGE * (1 - self.variances)) * factors

    def compute_covariances(self, index: int) -> Array:
        """Compute the pooled within-class covariance of feature `index` with every feature."""
        matrix, n_classes = self.matrix, len(self.means)
        values = to_numpy(matrix.X[:, [index]])[:, 0] - np.asarray(matrix.mean)[index]
        residuals = values * np.asarray(matrix.weights)[index] - self.means[self.labels, index]
        return matrix.left_multiply(residuals[None])[0] / max(len(values) - n_classes, 1)

    def compute_correlations(self, index: int, covariances: Array) -> Array:
        """Add the between-class part to the `covariances` of feature `index`, for correlations."""
        counts, n = np.bincount(self.labels), len(self.labels)
        return ((n - len(counts)) * covariances + counts * self.means[:, index] @ self.means) / n


def select_features(
    X: ArrayLike, labels: Array, n_features: int, prior_samples: float
) -> LinearDiscriminant:
    """Select `n_features` features one by one, and return their discriminant model.

    Each step adds the feature that most reduces the Bhattacharyya bound on the error, the sum over
    pairs of classes of exp(-D^2 / 8), where D is the Mahalanobis distance between their means. It
    also extends a Cholesky factorization of the covariance matrix, so that the candidates' mean
    differences and variances are conditional on the features selected so far.

    Parameters:
        X: Shape (n_samples, n_candidates), dense or sparse.
        labels: Class codes, shape (n_samples,).
        n_features: At most n_candidates.
        prior_samples: The weight of the covariance matrix's diagonal target, in samples.
    """
    statistics = ClassStatistics.from_samples(X, labels)
    within, means = statistics.variances, statistics.means.copy()
    shrinkage = max(prior_samples / (prior_samples + len(labels)), MIN_SHRINKAGE)
    floors = shrinkage * statistics.compute_target_variances()
    variances = (1 - shrinkage) * within + floors
    pairs = np.column_stack(np.triu_indices(len(means), 1))
    first, second = pairs[subsample_evenly(np.arange(len(pairs)), MAX_CLASS_PAIRS)].T
    factor, centroids = np.zeros((n_features, X.shape[1])), np.zeros((len(means), n_features))
    indices, is_duplicate = np.zeros(n_features, np.intp), np.zeros(X.shape[1], bool)
    for step in range(n_features):
        separations = compute_squared_norms(centroids[first] - centroids[second])
        bounds = np.exp((separations.min() - separations) / 8)
        increments = (means[first] - means[second]) ** 2 / variances
        gains = np.where(is_duplicate, -1, bounds @ -np.expm1(-increments / 8))
        gains[indices[:step]] = -np.inf
        best = indices[step] = gains.argmax()

        covariances, pivot = statistics.compute_covariances(best), np.sqrt(variances[best])
        is_duplicate |= np.abs(statistics.compute_correlations(best, covariances)) > MAX_CORRELATION
        row = ((1 - shrinkage) * covariances - factor[:step, best] @ factor[:step]) / pivot
        row[indices[: step + 1]] = 0
        centroids[:, step] = means[:, best] / pivot
        means -= np.outer(centroids[:, step], row)
        variances = np.maximum(variances - row**2, floors)  # only rounding goes below them
        factor[step], factor[step, best] = row, pivot

    mean, weights = (
        np.asarray(a)[indices] for a in (statistics.matrix.mean, statistics.matrix.weights)
    )
    whitening = weights[:, None] * solve_triangular(factor[:, indices], np.eye(n_features))
    return LinearDiscriminant(indices, mean, whitening, centroids)
