"""The regularized generalized eigenproblem Sb v = lambda (Sw + delta I) v.

Sb = Z'BZ and Sw = Z'WZ are the scatter matrices of a between form B and a within form W. With the
Cholesky factorization LL' = Sw + delta I, this is the standard eigenproblem of L^-1 Sb L'^-1 in
w = L'v. The exact solve decomposes that matrix in float64. The mixed-precision solve iterates in
float32, checks the residual against the samples, and continues in float64 if it is too large.
"""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from subspan.core.arrays import Array, compute_gram
from subspan.core.forms import QuadraticForm
from subspan.core.linalg import pivoted_cholesky
from subspan.core.matrix.blocks import Block, compute_squared_norms, to_device, to_host
from subspan.core.primitives import cast, factorize_shifted, get_diagonal, matmul, solve_lower
from subspan.core.solvers.eigenpairs import Eigenpairs, compute_top_eigenpairs
from subspan.core.solvers.krylov import MIN_RANK_PER_VECTOR, iterate_top_eigenpairs
from subspan.core.span import Span
from subspan.exceptions import DegenerateDataError, DimensionLimitError

# Both are relative to the mean eigenvalue of the total scatter.
MIN_RIDGE_UNIT = 1e-6  # floor on the ridge unit, for classes with no variance
ZERO_RIDGE_TOLERANCE = 1e-9  # a smaller delta does not reliably make a scatter invertible
MAX_RMS_RESIDUAL = 0.1  # of |Aw - lambda w| / |lambda|, for the whitened matrix A
N_RESIDUAL_PROBES = 8  # random combinations of the eigenvectors, on which the residual is checked


class Solution(NamedTuple):
    """Eigenpairs, and the precision that gave them: "float32", "float64" or "exact"."""

    eigenpairs: Eigenpairs
    precision: str


def compute_ridge_unit(span: Span, within_trace: float) -> float:
    """Compute the delta that ridge=1 adds: the within scatter's mean eigenvalue, with a floor."""
    return max(within_trace, MIN_RIDGE_UNIT * span.total_trace) / span.rank


def compute_published_delta(span: Span) -> float:
    """Compute the LMTS paper's regularizer delta = 0.01 (mean_i max_j X_ij)^2, for uncentered X."""
    return 0.01 * float(replace(span.matrix, mean=None).compute_sample_maxima().mean()) ** 2


class GeneralizedEigenproblem:
    """The problem Sb v = lambda (Sw + delta I) v, for the scatters of two forms on a span.

    Attributes:
        ridge_unit: The delta that ridge=1 adds.
    """

    def __init__(self, span: Span, between: QuadraticForm, within: QuadraticForm) -> None:
        self.span, self.between, self.within = span, between, within
        self._dtype = "float32" if span.allows_float32 else "float64"
        self._within_scatter = span.build_scatter(within, self._dtype)
        self.ridge_unit = compute_ridge_unit(span, float(get_diagonal(self._within_scatter).sum()))

    def solve(self, delta: float, k: int) -> Solution:
        """Compute the leading eigenpairs, in mixed precision if the span allows it.

        Parameters:
            delta: The absolute regularization strength.
            k: The maximum number of eigenpairs.

        Returns:
            Descending eigenvalues, and eigenvectors of shape (rank, k) with v'(Sw + delta I)v = 1.
        """
        if self._is_ridge_negligible(delta):
            self.compute_regularized_within(delta)  # raises if singular
        elif self.span.allows_float32:
            for dtype in ("float32", "float64"):
                with suppress(DegenerateDataError, FloatingPointError):
                    lower = self._factorize_within(delta, dtype)
                    pairs = self._solve_whitened(lower, k, dtype, may_iterate=True)
                    if self._compute_residual(pairs, delta, lower) <= MAX_RMS_RESIDUAL:
                        return Solution(pairs, dtype)
        lower = self._factorize_within(delta, "float64")
        return Solution(self._solve_whitened(lower, k, "float64"), "exact")

    def compute_regularized_within(self, delta: float) -> Array:
        """Compute Sw + delta I, shape (rank, rank). Raise `DimensionLimitError` if singular."""
        span, within = self.span, to_host(self._get_within_scatter("float64")).copy()
        within.flat[:: span.rank + 1] += delta
        if self._is_ridge_negligible(delta):
            scale = max(span.total_scatter.diagonal().max(), within.diagonal().max())
            if (rank := pivoted_cholesky(within, scale)[0].shape[1]) < span.rank:
                message = (
                    f"The within scatter is singular with ridge={delta / self.ridge_unit:g}: it "
                    f"has rank {rank} in {span.rank} dimensions. Use ridge='auto' or a larger "
                    f"ridge, or reduce the data first with pca={max(rank, 1)} or less."
                )
                raise DimensionLimitError(message, "pca", span.rank, rank)
        return within

    def _is_ridge_negligible(self, delta: float) -> bool:
        """Return whether `delta` is too small to guarantee that Sw + delta I is invertible."""
        return delta < ZERO_RIDGE_TOLERANCE * self.span.total_trace / self.span.rank

    def _get_within_scatter(self, dtype: str) -> Block:
        """Return Sw on the span's device, computing it again if it has another dtype."""
        if dtype != self._dtype:
            self.span.increase_precision()
            self._dtype, self._within_scatter = dtype, self.span.build_scatter(self.within, dtype)
        return self._within_scatter

    def _factorize_within(self, delta: float, dtype: str) -> Block:
        """Compute the Cholesky factor L of Sw + delta I. Raise if there is none."""
        if (lower := factorize_shifted(self._get_within_scatter(dtype), delta)) is None:
            message = "The within scatter is not positive definite. Increase 'ridge'."
            raise DegenerateDataError(message)
        return lower

    def _solve_whitened(
        self, lower: Block, k: int, dtype: str, *, may_iterate: bool = False
    ) -> Eigenpairs:
        """Compute up to k leading eigenpairs from L, by iteration if allowed and if k is small."""
        span, weights = self.span, self.between.class_weights
        if weights is not None and self.between.has_only_class_term and span.n_classes < span.rank:
            # Sb = FF', where F has c columns. With G = L^-1 F, the whitened GG' has the eigenvalues
            # of the c x c matrix G'G, and the eigenvectors Gu / sqrt(lambda).
            G = solve_lower(lower, to_device(span.class_sums.T * np.sqrt(weights), lower))
            small = compute_gram(to_host(G).T.astype(np.float64))
            values, U = compute_top_eigenpairs(small, min(k, span.n_classes - 1)).select_positive()
            whitened = matmul(G, to_device(U / np.sqrt(values), lower))
        elif may_iterate and MIN_RANK_PER_VECTOR * k <= span.rank:
            multiply = span.make_scatter_operator(self.between, dtype)

            def apply_whitened(block: Block) -> Block:
                """Compute L^-1 Sb L'^-1 @ block."""
                return solve_lower(lower, multiply(solve_lower(lower, block, transpose=True)))

            initial = solve_lower(lower, to_device(_compute_start_vectors(span, k), lower))
            values, whitened = iterate_top_eigenpairs(apply_whitened, initial)
        else:
            half = solve_lower(lower, span.build_scatter(self.between, dtype))
            values, whitened = compute_top_eigenpairs(solve_lower(lower, half.T), k)
        vectors = to_host(solve_lower(lower, whitened, transpose=True))
        return Eigenpairs(values.astype(np.float64), np.asarray(vectors, np.float64))

    def _compute_residual(self, pairs: Eigenpairs, delta: float, lower: Block) -> float:
        """Estimate the RMS over the pairs of |L^-1 (Sb v / lambda - Sw v - delta v)|.

        The products come from the samples, so the rounding of the scatters and of K counts too.
        """
        values, vectors = pairs
        if not (len(values) and values.all()):
            return np.inf
        mixture = np.random.default_rng(0).choice([-1.0, 1.0], (len(values), N_RESIDUAL_PROBES))
        probes = matmul(vectors, mixture)
        terms = (self.between, matmul(vectors / values, mixture)), (self.within, -probes)
        residuals = self.span.sum_scatter_products(terms) - delta * probes
        whitened = cast(solve_lower(lower, to_device(residuals, lower)), "float64")
        return float(np.sqrt(compute_squared_norms(whitened).sum() / mixture.size))


def _compute_start_vectors(span: Span, k: int) -> Array:
    """Compute k vectors, shape (rank, k): class sums, then sums of arbitrary sets of samples.

    The sets follow the canonical order, so the vectors' span does not depend on the sample order.
    """
    n, class_sums = len(span.labels), span.class_sums[1 : k + 1]
    if not (n_extra := k - len(class_sums)):
        return class_sums.T
    weights = np.random.default_rng(0).normal(size=n)
    entries = np.arange(n) % n_extra, span.canonical_order
    extra = span.compute_weighted_sums(sparse.csr_array((weights, entries), (n_extra, n)))
    return np.vstack([class_sums, extra]).T
