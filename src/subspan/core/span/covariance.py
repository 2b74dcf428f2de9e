"""The span for n_samples > n_features, computed from d x d sums over the samples."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial, reduce

import numpy as np
from scipy import sparse

from subspan.core import linalg, primitives
from subspan.core.arrays import (
    Array,
    ArrayFunction,
    Sparse,
    add_gram,
    add_inplace,
    compute_squared_norms,
    matmul,
    subsample_evenly,
    symmetrize_lower,
)
from subspan.core.forms import QuadraticForm
from subspan.core.matrix import DataMatrix
from subspan.core.matrix.blocks import Block
from subspan.core.neighbors.approximate import search_cells
from subspan.core.neighbors.exact import Candidates, NeighborCounts, search_matrix
from subspan.core.solvers.eigenpairs import compute_top_eigenpairs
from subspan.core.solvers.krylov import MIN_RANK_PER_VECTOR, iterate_top_eigenpairs
from subspan.core.span.base import SearchResult, Span

MAX_EXACT_SEARCH_SAMPLES = 10_000  # neighbors="auto" is exact up to this size
MAX_SKETCH_COMPONENTS = 128  # principal components that the approximate search uses


class CovarianceSpan(Span):
    """A span with Z = XB, for an orthonormal basis B of the samples, shape (n_features, rank).

    If X has full column rank, B is the identity and is not stored.
    """

    def _compute_coordinates(self, try_float32: bool) -> None:
        """Set the rank, basis and total scatter from X'X, and resolve the neighbor search mode."""
        is_large, mode = len(self.labels) > MAX_EXACT_SEARCH_SAMPLES, self.search_mode
        self.is_approximate = is_large if mode == "auto" else mode == "approximate"
        self._basis: Array | None = None
        if try_float32 and self._working_matrix is not self.matrix:
            scatter = self._working_matrix.compute_total_scatter()
            if primitives.factorize_float32(self.matrix.to_device(scatter)) is not None:
                self.total_scatter, self.rank, self.dtype = scatter, len(scatter), "float32"
                return
        self._working_matrix, scatter = self.matrix, self.matrix.compute_total_scatter()
        lower, pivots = linalg.pivoted_cholesky(scatter)
        self.rank = min(lower.shape[1], len(self.labels) - 1)
        if self.rank < len(scatter):
            self._basis = linalg.orthonormalize(lower[np.argsort(pivots), : self.rank])
        self.total_scatter = self._project_scatter(scatter)

    @cached_property
    def class_sums(self) -> Array:
        """The sum of each class's coordinates, from the moments if possible, to save a pass."""
        if (sums := self.moments.class_sums) is None:
            return super().class_sums
        return self._to_coordinates(sums if self.weights is None else sums * self.weights)

    def compute_weighted_sums(self, weights: Sparse) -> Array:
        """Compute the weighted sample sums weights @ X, and convert them to span coordinates."""
        return self._to_coordinates(self._working_matrix.compute_weighted_sums(weights))

    def project(self, vectors: Array) -> Array:
        """Project the samples onto (rank, k) `vectors`, as X(B @ vectors)."""
        projected = self._working_matrix.project(self._apply_basis(vectors))
        return projected.astype(np.float64, copy=False)

    def take_samples(self, indices: Array) -> Array:
        """Read the samples at sorted `indices` from X, and return their span coordinates."""
        return self._to_coordinates(self._working_matrix.take_samples(indices))

    def map_blocks(self, axes: Array, function: ArrayFunction, *arrays: Array, width: int) -> Array:
        """Apply `function` to each block of X projected onto `axes`; concatenate the results."""
        vectors = self._apply_basis(axes).astype(axes.dtype)
        matrix = replace(self.matrix, dtype=axes.dtype.name)
        return matrix.map_blocks(function, *arrays, vectors=vectors, width=width)

    def map_local_grams(self, indices: Array, function: ArrayFunction, *arrays: Array) -> Array:
        """Apply `function` to each sample's Gram matrix of neighbor offsets, computed from X."""
        # Use a copy of the matrix object, so that its cached values are freed afterward.
        return replace(self.matrix).map_local_grams(indices, function, *arrays)

    def to_scaled_features(self, vectors: Array) -> Array:
        """Convert (rank, k) vectors to (k, n_features) weighted-feature coefficients, using B."""
        return self._apply_basis(vectors).T.copy()

    def build_scatter(self, form: QuadraticForm, dtype: str) -> Block:
        """Compute Z'LZ from the total scatter, the class sums, and a pass over X for each graph."""
        terms = [form.total * self.total_scatter] if form.total else []
        matrix = self._float32_matrix if dtype == "float32" else self.matrix
        for graph, is_residual in ((form.adjacency, False), (form.residuals, True)):
            if graph is not None:
                term = matrix.compute_scatter(graph, is_residual=is_residual)
                terms.append(self._project_scatter((term + term.T) / 2))
        scatter = np.ascontiguousarray(reduce(add_inplace, terms or [np.zeros((self.rank,) * 2)]))
        if form.class_weights is not None:
            for sign in np.unique(np.sign(form.class_weights)):
                factor = self.class_sums.T * np.sqrt(np.maximum(sign * form.class_weights, 0))
                scatter = add_gram(scatter, factor, sign)
            scatter = symmetrize_lower(scatter)
        return self.matrix.to_device(scatter.astype(dtype, copy=False))

    def sum_scatter_products(self, terms: Sequence[tuple[QuadraticForm, Array]]) -> Array:
        """Sum the products Z'LZ @ V from the total scatter, the class sums and passes over X."""
        total, sums, remaining = np.zeros(terms[0][1].shape), self.class_sums, []
        for form, V in terms:
            if self.dtype == "float64":  # these terms are exact, and of all samples in a subsample
                total += form.total * matmul(self.total_scatter, V)
                if form.class_weights is not None:
                    total += matmul(sums.T, form.class_weights[:, None] * matmul(sums, V))
                form = replace(form, total=0.0, class_weights=None)
            if self.dtype == "float32" or form.has_graph_term:
                remaining.append(form.multiply(self.project(V), self.labels))
        if remaining:
            total += self.compute_weighted_sums(sparse.csc_array(np.sum(remaining, axis=0).T)).T
        return total

    @cached_property
    def _float32_matrix(self) -> DataMatrix:
        """`matrix` with float32 blocks."""
        if self.dtype == "float32":
            return self._working_matrix
        return replace(self.matrix, dtype="float32")

    def _search_candidates(self, candidates: Candidates, counts: NeighborCounts) -> SearchResult:
        """Search X exactly or its PCA sketch approximately; return the lists and squared norms."""
        if not self.is_approximate:
            matrix, norms = self._working_matrix, self.squared_norms
            return search_matrix(matrix, candidates.add_norm_bias(norms), counts), norms
        points, scale = self._sketch
        norms = compute_squared_norms(points).astype(np.float64)
        candidates = replace(candidates, bias=candidates.bias / scale)
        pair = search_cells(points, candidates.add_norm_bias(norms), counts)
        for neighbors in pair:
            neighbors.distances[...] *= scale
        return pair, norms * scale

    @cached_property
    def _sketch(self) -> tuple[Array, float]:
        """The leading PCA scores over sqrt(s) in float32, and s, the mean squared norm of Z."""
        size, scale = min(self.rank, MAX_SKETCH_COMPONENTS), self.total_trace / len(self.labels)
        scatter = (self.total_scatter / scale).astype("float32" if self.allows_float32 else float)
        if self.allows_float32 and MIN_RANK_PER_VECTOR * size <= self.rank:
            start = scatter[:, subsample_evenly(np.argsort(scatter.diagonal()), size)]
            axes = iterate_top_eigenpairs(partial(matmul, scatter), start)[1]
        else:
            axes = compute_top_eigenpairs(scatter, size)[1]
        points = self._float32_matrix.project(self._apply_basis(axes) / np.sqrt(scale))
        return points.astype(np.float32, copy=False), scale

    def _to_coordinates(self, samples: Array) -> Array:
        """Convert (m, n_features) samples to (m, rank) coordinates: samples @ B."""
        return samples if self._basis is None else matmul(samples, self._basis)

    def _apply_basis(self, vectors: Array) -> Array:
        """Convert (rank, k) vectors to (n_features, k) vectors: B @ vectors."""
        return vectors if self._basis is None else matmul(self._basis, vectors)

    def _project_scatter(self, scatter: Array) -> Array:
        """Convert a scatter matrix S of the features to (rank, rank) coordinates: B'SB."""
        return self._to_coordinates(self._to_coordinates(scatter).T).T
