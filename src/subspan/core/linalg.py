"""Dense factorizations of symmetric matrices, on the host.

Triangular factors are lower triangular and C-ordered, which LAPACK reads as upper without a copy.
"""

import numpy as np
from scipy import linalg
from scipy.linalg import get_blas_funcs, get_lapack_funcs, lapack

from subspan.core.arrays import Array, make_batches, matmul, symmetrize_lower

EPS = float(np.finfo(np.float64).eps)
TINY = 1e-300  # replaces a zero divisor whose dividend is also zero
_MAX_BANDS, _MIN_BAND_WIDTH = 8, 160  # more bands skip more zeros, but narrow ones slow BLAS


def get_rank_tolerance(size: int, scale: float) -> float:
    """Return the threshold below which a pivot or eigenvalue counts as rounding error.

    The matrix has shape (size, size), and `scale` is its largest pivot or eigenvalue.
    """
    return 10 * max(size, 100) * EPS * scale


def cholesky(matrix: Array) -> Array | None:
    """Compute the lower Cholesky factor in place. Return None unless positive definite."""
    upper, info = get_lapack_funcs("potrf", (matrix,))(matrix.T, overwrite_a=True)
    return None if info else upper.T


def pivoted_cholesky(matrix: Array, scale: float | None = None) -> tuple[Array, Array]:
    """Compute the rank-revealing Cholesky factorization LL' = matrix[pivots][:, pivots].

    Parameters:
        matrix: Positive semidefinite, shape (size, size).
        scale: The magnitude that determines rounding error, if `matrix` is a difference of larger
            matrices. The default is its largest diagonal entry.

    Returns:
        L, lower trapezoidal with shape (size, rank), and the pivots, shape (size,).
    """
    max_diagonal = matrix.diagonal().max()
    tolerance = get_rank_tolerance(len(matrix), max_diagonal if scale is None else scale)
    if max_diagonal <= tolerance:
        return np.zeros((len(matrix), 0)), np.arange(len(matrix))
    upper, pivots, rank, _ = lapack.dpstrf(matrix.T, tol=tolerance)
    return np.tril(upper.T[:, :rank]), pivots - 1


def solve_lower(lower: Array, rhs: Array, *, transpose: bool = False) -> Array:
    """Solve LX = rhs for X, or L'X = rhs if `transpose` is set, where L is lower triangular."""
    return _apply_triangular("trsm", lower, rhs, transpose)


def multiply_lower(lower: Array, other: Array, *, transpose: bool = False) -> Array:
    """Compute L @ other, or L' @ other if `transpose` is set, for a lower trapezoidal L."""
    rank = lower.shape[1]
    product = _apply_triangular("trmm", lower[:rank], other[:rank], transpose)
    if not transpose:
        return np.vstack([product, matmul(lower[rank:], other)])
    product += matmul(lower[rank:].T, other[rank:])
    return product


def _apply_triangular(name: str, lower: Array, other: Array, transpose: bool) -> Array:
    """Call the BLAS routine `name`, "trsm" or "trmm". The result has the layout of `other`."""
    if not other.size:
        return other
    routine = get_blas_funcs(name, (lower, other))
    if other.flags.f_contiguous:
        return routine(1.0, lower.T, other, trans_a=not transpose)
    return routine(1.0, lower.T, other.T, side=1, trans_a=transpose).T


def multiply_lower_symmetric(lower: Array, other: Array) -> Array:
    """Compute L' @ other for a lower trapezoidal L, if the product is known to be symmetric.

    Both arguments have shape (n, rank). This takes a sixth of the flops of a general product.
    """
    size = lower.shape[1]
    product = np.empty((size, size), lower.dtype)
    for band in make_batches(size, max(size // _MAX_BANDS + 1, _MIN_BAND_WIDTH)):
        start, stop = band.start, band.stop
        product[band, :stop] = matmul(lower[start:, band].T, other[start:, :stop])
    return symmetrize_lower(product)


def orthonormalize(vectors: Array) -> Array:
    """Orthonormalize the columns by QR, which preserves the span of each set of leading columns."""
    return linalg.qr(vectors, mode="economic", check_finite=False)[0]


def compute_null_space(matrix: Array, scale: float) -> Array:
    """Compute a basis of the null space of a positive semidefinite matrix.

    Parameters:
        matrix: Shape (size, size).
        scale: The magnitude that determines rounding error, as in `pivoted_cholesky`.

    Returns:
        Shape (size, size - rank). The columns are not orthonormal.
    """
    lower, pivots = pivoted_cholesky(matrix, scale)
    # With L = [L1; L2] and L1 square, L'v = 0 for v = [-L1'^-1 L2'; I].
    size, rank = lower.shape
    basis = np.eye(size, size - rank, -rank)
    basis[:rank] = -solve_lower(lower[:rank], lower[rank:].T, transpose=True)
    return basis[np.argsort(pivots)]
