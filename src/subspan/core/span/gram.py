"""The span for n_samples <= n_features, computed from the Gram matrix K = XX'.

If K = ZZ' is a Cholesky factorization, then Z has the same inner products as X: it holds the
samples' coordinates in their Gram-Schmidt basis. That basis, Z1^-1 X1 for the first `rank` samples
of each, is as large as X, and is never formed.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, reduce

import numpy as np
from scipy import sparse

from subspan.core import linalg, primitives
from subspan.core.arrays import Array, ArrayFunction, Sparse, add_inplace, make_batches, matmul
from subspan.core.forms import TOTAL, QuadraticForm
from subspan.core.labels import build_indicator_matrix
from subspan.core.matrix import blocks
from subspan.core.matrix.blocks import Block, get_namespace, to_device, to_host
from subspan.core.neighbors.exact import Candidates, NeighborCounts, search_gram
from subspan.core.span.base import SearchResult, Span

MIN_PIVOT_RATIO = 1e-5  # smallest pivot over largest, at which K^-1 still has 10 correct digits


class GramSpan(Span):
    """A span whose coordinates Z are a Cholesky factor of the Gram matrix.

    Attributes:
        gram: K, shape (n_samples, n_samples).
        lower: Z in pivot order, lower trapezoidal with shape (n_samples, rank), on X's device.
    """

    def _compute_coordinates(self, try_float32: bool) -> None:
        """Compute K and its Cholesky factor Z, in float32 if that resolves nearly all samples."""
        n, lower, to_device = len(self.labels), None, self.matrix.to_device
        self._pivots = np.arange(n)
        if try_float32:
            self.gram = self._working_matrix.compute_gram()
            lower = primitives.factorize_float32(to_device(self.gram))
        if lower is not None:
            self.dtype = "float32"
        else:
            if not try_float32 or self._working_matrix is not self.matrix:
                self._working_matrix, self.gram = self.matrix, self.matrix.compute_gram()
            if (lower := _try_unpivoted_cholesky(to_device(self.gram))) is None:
                pivoted, self._pivots = linalg.pivoted_cholesky(self.gram)
                lower = to_device(pivoted)
        self.rank = min(lower.shape[1], n - 1)  # centering removes one dimension
        self.lower = get_namespace(lower).asarray(lower[:, : self.rank], copy=True)
        self._inverse_pivots = np.argsort(self._pivots)
        self.squared_norms = self.gram.diagonal().astype(np.float64)

    @cached_property
    def total_scatter(self) -> Array:  # type: ignore[override]  # lazy, but still writable
        """Z'Z, shape (rank, rank)."""
        return self.compute_scatter(TOTAL)

    def compute_weighted_sums(self, weights: Sparse) -> Array:
        """Compute the weighted sums of coordinates weights @ Z from the stored Cholesky factor."""
        operand = primitives.prepare_sparse(weights.tocsc()[:, self._pivots], self.lower)
        return to_host(operand @ self.lower).astype(np.float64, copy=False)

    def project(self, vectors: Array) -> Array:
        """Project the samples onto (rank, k) `vectors`, and return them in the input order."""
        projected = blocks.matmul_to_host(self.lower, to_device(vectors, self.lower))
        return projected[self._inverse_pivots].astype(np.float64, copy=False)

    def take_samples(self, indices: Array | slice) -> Array:
        """Return the coordinates of the samples at `indices`, from the pivoted Cholesky factor."""
        rows = to_device(self._inverse_pivots[indices], self.lower)
        return to_host(get_namespace(self.lower).take(self.lower, rows, axis=0))

    def map_blocks(self, axes: Array, function: ArrayFunction, *arrays: Array, width: int) -> Array:
        """Apply `function` to each block of the stored Z times `axes`; concatenate the results."""
        results = []
        for batch in make_batches(len(self.labels), blocks.SIZE // max(self.rank, width)):
            block = self.take_samples(batch).astype(axes.dtype, copy=False)
            results.append(function(matmul(block, axes), *(a[batch] for a in arrays)))
        return np.concatenate(results)

    def map_local_grams(self, indices: Array, function: ArrayFunction, *arrays: Array) -> Array:
        """Apply `function` to each sample's Gram matrix of neighbor offsets, computed from K."""
        # (x_j - x_i) . (x_l - x_i) = K_jl - (K_ij - K_ii / 2) - (K_il - K_ii / 2)
        K = self.gram
        offsets = np.take_along_axis(K, indices, axis=1) - self.squared_norms[:, None] / 2
        grams = K[indices[:, :, None], indices[:, None]] - offsets[:, :, None] - offsets[:, None]
        return function(grams, *arrays)

    def to_scaled_features(self, vectors: Array) -> Array:
        """Convert (rank, k) vectors to (k, n_features) linear combinations of the samples."""
        coefficients = np.zeros((vectors.shape[1], len(self.labels)))
        triangle = self.lower[: self.rank, :]
        duals = primitives.solve_lower(triangle, to_device(vectors, triangle), transpose=True)
        coefficients[:, self._pivots[: self.rank]] = to_host(duals).T
        return self._working_matrix.left_multiply(coefficients)

    @cached_property
    def within_null_space(self) -> Array:
        """A basis of the within-class scatter's null space; a solve for independent samples."""
        if self.rank < len(self.labels) - 1:
            return super().within_null_space
        # Independent samples can be projected to any centered targets, such as class indicators.
        targets = np.eye(self.n_classes)[self.labels[self._pivots[:-1]], 1:]
        targets -= self.counts[1:] / len(self.labels)
        return linalg.solve_lower(to_host(self.lower)[:-1], targets)

    def build_scatter(self, form: QuadraticForm, dtype: str) -> Block:
        """Compute Z'(LZ), skipping the zeros of the triangular Z."""
        Z = primitives.cast(self.lower, dtype)
        return primitives.multiply_lower_symmetric(Z, self._make_form_operator(form, Z)(Z))

    def make_scatter_operator(self, form: QuadraticForm, dtype: str) -> Callable[[Block], Block]:
        """Return the function V -> Z'(L(ZV)), which takes no longer than a product with Z'LZ."""
        Z = primitives.cast(self.lower, dtype)
        apply_form, multiply = self._make_form_operator(form, Z), primitives.multiply_lower
        return lambda block: multiply(Z, apply_form(multiply(Z, block)), transpose=True)

    def sum_scatter_products(self, terms: Sequence[tuple[QuadraticForm, Array]]) -> Array:
        """Sum the products Z'L(ZV), taking each ZV from X so that the rounding of K counts."""
        forms, vectors = zip(*terms, strict=True)
        projected = self._working_matrix.project(self.to_scaled_features(np.hstack(vectors)).T)
        parts = np.hsplit(projected.astype(np.float64), len(forms))
        products = (form.multiply(G, self.labels) for form, G in zip(forms, parts, strict=True))
        weights = reduce(add_inplace, products)
        return blocks.matmul_to_host(self.lower.T, to_device(weights[self._pivots], self.lower))

    def _make_form_operator(self, form: QuadraticForm, like: Block) -> Callable[[Block], Block]:
        """Return the function G -> LG, for blocks such as `like` whose rows are in pivot order."""
        n, labels = len(self.labels), self.labels[self._pivots]
        matrix = (form.build_graph_matrix(n) + form.total * sparse.eye_array(n)).tocsr()
        if (np.diff(self._pivots) < 0).any():
            matrix = matrix[self._pivots][:, self._pivots]
        graph = primitives.prepare_sparse(matrix, like)
        if (weights := form.class_weights) is None:
            return lambda block: graph @ block
        sums = primitives.prepare_sparse(build_indicator_matrix(labels, weights[labels]), like)
        rows, xp = to_device(labels, like), get_namespace(like)

        def apply_form(block: Block) -> Block:
            """Add each sample's weighted class sum to the sparse product."""
            product = graph @ block
            product += xp.take(sums @ block, rows, axis=0)
            return product

        return apply_form

    def _search_candidates(self, candidates: Candidates, counts: NeighborCounts) -> SearchResult:
        """Search the Gram matrix exactly, and return the neighbor lists and squared norms."""
        norms = self.squared_norms
        return search_gram(self.gram, candidates.add_norm_bias(norms), counts), norms


def _try_unpivoted_cholesky(gram: Block) -> Block | None:
    """Compute the Cholesky factor of a centered Gram matrix, or return None if it needs pivoting.

    This takes half the time of the pivoted factorization.
    """
    # Centering makes the last pivot zero. Increasing it does not change the other columns.
    shift = np.zeros(gram.shape[0])
    shift[-1] = scale = primitives.get_diagonal(gram).max()
    lower = primitives.factorize_shifted(gram, shift)
    if lower is None or primitives.get_diagonal(lower).min() ** 2 <= MIN_PIVOT_RATIO * scale:
        return None
    return lower
