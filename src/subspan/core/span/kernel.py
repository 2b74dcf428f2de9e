"""Kernel methods, as an explicit feature map that precedes the linear engine.

Let k(x) be the kernel between x and m landmarks, and LL' the kernel matrix of the landmarks. The
inner products of the features L^-1 k(x) equal the kernel if every training sample is a landmark,
and otherwise equal its Nystroem approximation.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import DTypeLike

from subspan.core import linalg, primitives
from subspan.core.arrays import Array, compute_squared_norms, matmul, subsample_evenly
from subspan.core.distances import compute_squared_distances
from subspan.core.feature_weights import FeatureWeighting, compute_feature_weights
from subspan.core.matrix import DataMatrix
from subspan.core.matrix.canonical_order import compute_canonical_order
from subspan.core.matrix.validation import compute_checked_moments
from subspan.core.training_set import TrainingSet
from subspan.exceptions import InvalidDataError, InvalidParameterError
from subspan.utils.memory import check_available_memory

KERNELS = ("rbf", "poly", "cosine", "precomputed")
# These set the default `n_landmarks`. The cost is cubic in it, and the dimensions that further
# landmarks add have so little variance that the ridge suppresses them.
SAMPLES_PER_LANDMARK, MIN_LANDMARKS, MAX_LANDMARKS = 6, 700, 1000
# The rounding error allowed in a precomputed kernel, relative to its largest entry.
SYMMETRY_TOLERANCE, PSD_TOLERANCE = 1e-5, 1e-2


@dataclass(frozen=True)
class KernelMap:
    """The map x -> k((x - mean) * weights, landmarks).

    Attributes:
        kind: One of `KERNELS`.
        landmarks: Centered and weighted samples, shape (n_landmarks, n_features). For
            "precomputed", their column indices.
        mean: Shape (n_features,), or None for no centering.
        weights: Shape (n_features,), or None for no scaling.
        gamma: The coefficient of "rbf" and "poly".
        degree: The exponent of "poly".
    """

    kind: str
    landmarks: Array
    mean: Array | None
    weights: Array | None
    gamma: float
    degree: int

    def map_blocks(self, matrix: DataMatrix, function: Callable[[Array], Array]) -> Array:
        """Apply `function` to each block's kernel values, and concatenate the results.

        The result is NaN for a sample that is not finite.
        """

        def apply_to_block(block: Array) -> Array:
            """Apply `function` to a block's kernel values, with NaN for non-finite samples."""
            is_finite = np.isfinite(block).all(axis=1, keepdims=True)
            return np.where(is_finite, function(self.compute_kernel(block)), np.nan)

        matrix = replace(matrix, mean=self.mean, weights=self.weights)
        return matrix.map_blocks(apply_to_block, width=len(self.landmarks))

    def compute_kernel(self, block: Array, dtype: DTypeLike = np.float64) -> Array:
        """Compute the kernel between each sample x and each landmark z.

        "rbf" is exp(-gamma |x - z|^2), "poly" is (gamma x . z + 1)^degree, and "cosine" is
        x . z / (|x| |z|). "precomputed" selects the landmarks' columns.

        Parameters:
            block: Centered and weighted samples, shape (n_samples, n_features).
            dtype: That of the arithmetic and the result.

        Returns:
            Shape (n_samples, n_landmarks).
        """
        block = block.astype(dtype, copy=False)
        if self.kind == "precomputed":
            return block[:, self.landmarks]
        landmarks = self.landmarks.astype(dtype, copy=False)
        inner = matmul(block, landmarks.T)
        if self.kind == "poly":
            return (float(self.gamma) * inner + 1) ** int(self.degree)
        norms = compute_squared_norms(block)[:, None], compute_squared_norms(landmarks)
        if self.kind == "cosine":
            return inner / np.maximum(np.sqrt(norms[0]) * np.sqrt(norms[1]), np.finfo(dtype).tiny)
        exponents = compute_squared_distances(inner, *norms)
        exponents *= -self.gamma
        return np.exp(np.minimum(exponents, 0, out=exponents), out=exponents)


@dataclass(frozen=True)
class KernelFeatures:
    """The Nystroem features of a training set.

    Attributes:
        kernel: The map from a sample x to its kernel values k(x).
        training_set: The features L^-1 k(x), shape (n_samples, n_landmarks).
        lower: L, shape (n_landmarks, n_landmarks).
    """

    kernel: KernelMap
    training_set: TrainingSet
    lower: Array

    def to_kernel_coefficients(self, mean: Array, components: Array) -> tuple[Array, Array]:
        """Convert a linear map of the Nystroem features to a linear map of the kernel values.

        Parameters:
            mean: The features' mean, shape (n_landmarks,).
            components: V, shape (n_components, n_landmarks).

        Returns:
            L mean and V L^-1, since V (L^-1 k - mean) = (V L^-1) (k - L mean).
        """
        return self.lower @ mean, linalg.solve_lower(self.lower, components.T, transpose=True).T


def compute_kernel_features(
    training: TrainingSet,
    weighting: FeatureWeighting,
    kind: str,
    gamma: float | None,
    degree: int,
    n_landmarks: int | None,
    precision: str,
) -> KernelFeatures:
    """Select landmarks, and compute the Nystroem features of the training samples.

    Landmarks are evenly spaced in the canonical order. Linearly dependent ones are dropped.

    Parameters:
        training: The samples X, or their square kernel matrix for "precomputed".
        weighting: The feature weighting, as in `compute_feature_weights`.
        kind: One of `KERNELS`.
        gamma: The kernel coefficient. None means 1 / the mean squared distance between samples.
        degree: The exponent of "poly".
        n_landmarks: The maximum number of landmarks. None derives it from n_samples.
        precision: "auto" allows float32 features, if that resolves nearly all landmarks.

    Returns:
        The features, with the kernel map and the factor that reproduce them.
    """
    moments = compute_checked_moments(training.matrix, training.labels)
    weights = compute_feature_weights(moments, training.labels, weighting)
    n, d = training.matrix.shape
    if kind == "precomputed" and n != d:
        raise InvalidDataError(f"X must be square for kernel='precomputed'. Got shape {(n, d)}.")
    if n_landmarks is None:
        n_landmarks = int(np.clip(n // SAMPLES_PER_LANDMARK, MIN_LANDMARKS, MAX_LANDMARKS))
    m = min(n_landmarks, n)
    task = f"A kernel between {n:,} samples and {m:,} landmarks"
    check_available_memory(8 * m * (2 * n + 4 * m + d), task, "Reduce 'n_landmarks'.")
    centered = replace(training.matrix, mean=moments.mean, weights=weights)
    norms = centered.compute_squared_norms()
    order = compute_canonical_order(centered, moments, training.labels, norms)
    if gamma is None:
        gamma = 0.5 / float(norms.mean())

    mean = moments.mean if kind in ("rbf", "poly") else None
    matrix = replace(centered, mean=mean)
    indices = subsample_evenly(order, m)
    samples = matrix.take_samples(np.sort(indices))[np.argsort(np.argsort(indices))]
    landmarks = indices if kind == "precomputed" else samples
    kernel = KernelMap(kind, landmarks, mean, weights, gamma, degree)
    allows_float32 = precision == "auto" and primitives.is_float32_useful(m, norms.sum())
    lower, independent = _factorize_kernel(kernel.compute_kernel(samples), allows_float32)
    kernel = replace(kernel, landmarks=landmarks[independent])
    values = matrix.map_blocks(lambda block: kernel.compute_kernel(block, lower.dtype), width=m)
    features = DataMatrix(linalg.solve_lower(lower, values.T).T)
    lower = lower.astype(np.float64, copy=False)
    return KernelFeatures(kernel, replace(training, matrix=features), lower)


def _factorize_kernel(K: Array, allows_float32: bool) -> tuple[Array, Array]:
    """Validate the landmarks' kernel matrix K, and compute its Cholesky factor, pivoted if exact.

    Returns:
        L, shape (rank, rank), and the indices of the independent landmarks, whose kernel is LL'.
    """
    scale = np.abs(K).max()
    if not np.isfinite(scale):
        raise InvalidParameterError("The kernel values overflow. Reduce 'gamma' or 'degree'.")
    if np.abs(K - K.T).max() > SYMMETRY_TOLERANCE * scale:
        raise InvalidDataError("X must be symmetric for kernel='precomputed'. Pass k(X, X) to fit.")
    if allows_float32 and primitives.is_float32_useful(len(K), float(np.trace(K))):
        lower = primitives.factorize_float32(K)
        if lower is not None:
            return lower, np.arange(len(K))
    lower, pivots = linalg.pivoted_cholesky(K)
    rank, residuals = lower.shape[1], K.diagonal()[pivots] - compute_squared_norms(lower)
    if not rank or residuals.min() < -PSD_TOLERANCE * scale:
        raise InvalidDataError("The kernel matrix must be positive semidefinite and not all zero.")
    return lower[:rank], pivots[:rank]
