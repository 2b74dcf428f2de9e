"""Operations on a SciPy sparse matrix, which is centered implicitly so that it stays sparse."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from subspan.core.arrays import Array, Sparse, make_batches, matmul
from subspan.core.labels import build_indicator_matrix
from subspan.core.matrix import blocks
from subspan.core.matrix.dense import DataMatrix, Index
from subspan.core.matrix.moments import Moments

# Deviations from a rounded mean give a constant feature a larger variance than dense input does.
_ZERO_VARIANCE_TOLERANCE = 1e-27
MIN_BLAS_DENSITY = 0.05  # a feature with more stored entries is multiplied as a dense column


@dataclass(frozen=True, eq=False)
class SparseMatrix(DataMatrix):
    """The data matrix S - 1m', for the sparse S = X * weights and the shift m = mean * weights.

    Only operations that compare individual samples densify X, one block at a time.

    Attributes:
        input_dtype: The name of the caller's dtype. X itself is stored as float64.
    """

    input_dtype: str = "float64"
    fits_in_memory = False

    @classmethod
    def from_array(cls, X: Sparse) -> Self:
        """Wrap a sparse matrix of any format as float64 CSR, with duplicate entries summed."""
        matrix = sparse.csr_array(X, dtype=np.float64)
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        return cls(matrix, input_dtype=X.dtype.name)

    @cached_property
    def _terms(self) -> tuple[Sparse, Array]:
        """S and m, such that the standardized matrix is S - 1m'."""
        mean = np.zeros(self.shape[1]) if self.mean is None else self.mean
        X, mean = _center_dense_columns(self.X, mean)
        if self.weights is None:
            return X, mean
        return X @ sparse.diags_array(self.weights), mean * self.weights

    def select_samples(self, indices: Array) -> Self:
        """Copy the samples at `indices` to a new sparse matrix, without centering or weights."""
        return type(self)(self.X[indices])

    def _read_raw(self, samples: Index, features: slice) -> Array:
        """Densify a block of the sparse input, without centering or weights."""
        return self.X[samples][:, features].toarray()

    def compute_order_statistics(self, indices: Array, ranks: list[int]) -> Array:
        """Compute the features' order statistics, densifying only those with stored entries."""
        samples, result = self.X[indices], np.zeros((len(ranks), self.shape[1]))
        features = np.unique(samples.indices)
        for batch in make_batches(len(features), blocks.SIZE // len(indices)):
            values = samples[:, features[batch]].toarray()
            result[:, features[batch]] = np.sort(values, axis=0)[ranks]
        return result

    def compute_moments(self, labels: Array) -> Moments:
        """Compute each feature's mean, variance and between-class variance from stored entries."""
        (n, d), counts = self.shape, np.bincount(labels)
        with np.errstate(invalid="ignore", over="ignore"):
            mean = self.X.sum(axis=0) / n
            X, shift = _center_dense_columns(self.X, mean)
            squares = np.bincount(X.indices, (X.data - shift[X.indices]) ** 2, minlength=d)
            variance = (squares + (n - np.bincount(X.indices, minlength=d)) * shift**2) / n
            between = (1 / counts) @ (build_indicator_matrix(labels) @ X).power(2) / n - shift**2
        variance[variance < _ZERO_VARIANCE_TOLERANCE * mean**2] = 0
        return Moments(mean, variance, np.clip(between, 0, variance), None)

    def compute_gram(self) -> Array:
        """Compute the dense Gram matrix of the standardized samples, (n_samples, n_samples)."""
        return self.compute_cross_gram(self)

    def compute_cross_gram(self, other: Self) -> Array:
        """Compute the dense inner products with the samples of `other`, by sparse products."""
        # (S - 1m')(T - 1k')' = ST' - (Sk - m'k) 1' - 1 (Tm)'
        (S, m), (T, k) = self._terms, other._terms
        row_offsets, column_offsets = S @ k - m @ k, T @ m
        product = np.subtract.outer(-row_offsets, column_offsets)
        # A sparse product's cost grows with a feature's squared density, so BLAS takes dense ones.
        is_dense = np.bincount(S.indices, minlength=S.shape[1]) > MIN_BLAS_DENSITY * S.shape[0]
        dense = np.flatnonzero(is_dense)
        for batch in make_batches(len(dense), max(T.shape[0], blocks.SIZE // S.shape[0])):
            product += matmul(S[:, dense[batch]].toarray(), T[:, dense[batch]].toarray().T)
        S, transposed = S[:, ~is_dense], T[:, ~is_dense].T.tocsr()
        for batch in make_batches(len(product), blocks.SIZE // T.shape[0]):
            product[batch] += (S[batch] @ transposed).toarray()
        return product

    def compute_total_scatter(self) -> Array:
        """Compute the total scatter matrix X'X, as the graph scatter of the identity matrix."""
        return self.compute_scatter(sparse.eye_array(self.shape[0], format="csr"))

    def compute_weighted_sums(self, weights: Sparse) -> Array:
        """Compute the dense product of sparse `weights` and the standardized matrix."""
        S, m = self._terms
        return (weights @ S).toarray() - np.outer(weights.sum(axis=1), m)

    def compute_scatter(self, adjacency: Sparse, *, is_residual: bool = False) -> Array:
        """Compute the dense graph scatter X'AX, or X'A'AX if `is_residual`, by sparse products."""
        # The right factor is R - rm', and the left factor is Q - qm'. Their product is
        # (Q - qm')'(R - rm') = Q'R - (Q'r - q'r m) m' - m q'R.
        S, m = self._terms
        R, r = adjacency @ S, adjacency.sum(axis=1)
        Q, q = (R, r) if is_residual else (S, np.ones(self.shape[0]))
        product = (Q.T @ R).toarray()
        product -= np.outer(r @ Q - (q @ r) * m, m)
        product -= np.outer(m, q @ R)
        return product

    def project(self, vectors: Array) -> Array:
        """Project the standardized samples onto (n_features, k) `vectors`, without densifying."""
        S, m = self._terms
        return S @ vectors - m @ vectors

    def left_multiply(self, coefficients: Array) -> Array:
        """Multiply dense (k, n_samples) `coefficients` by the standardized matrix, in batches."""
        (S, m), product = self._terms, np.empty((len(coefficients), self.shape[1]))
        for batch in make_batches(len(coefficients), blocks.SIZE // self.shape[1]):
            product[batch] = coefficients[batch] @ S - np.outer(coefficients[batch].sum(axis=1), m)
        return product

    def compute_squared_norms(self) -> Array:
        """Compute each standardized sample's squared Euclidean norm, without densifying."""
        S, m = self._terms
        return S.power(2).sum(axis=1) - 2 * (S @ m) + m @ m

    def compute_sample_maxima(self) -> Array:
        """Compute each sample's maximum over the weighted features; `mean` must be None."""
        return self._terms[0].max(axis=1).toarray().ravel()

    def find_nonfinite(self) -> Array:
        """Return the (sample, feature) index pair of each stored NaN or infinite value."""
        entries = self.X.tocoo()
        return np.column_stack(entries.coords)[~np.isfinite(entries.data)]

    def cast_like_input(self, result: Array) -> Array:
        """Cast a dense float64 result to float32 if the caller's matrix was float32."""
        return result.astype(np.float32) if self.input_dtype == "float32" else result

    def apply_linear_map(self, mean: Array, components: Array) -> Array:
        """Compute (X - mean) @ components', centering after the product so that X stays sparse."""
        return self.cast_like_input(self.X @ components.T - components @ mean)


def _center_dense_columns(X: Sparse, mean: Array) -> tuple[Sparse, Array]:
    """Center the columns of sparse X that have no implicit zeros; return X and the remaining mean.

    Only such a column can have a mean large enough to cause cancellation, and centering it adds no
    stored entries.
    """
    is_dense = np.bincount(X.indices, minlength=X.shape[1]) == X.shape[0]
    data = X.data - (mean * is_dense)[X.indices] if is_dense.any() else X.data
    return sparse.csr_array((data, X.indices, X.indptr), X.shape), np.where(is_dense, 0, mean)
