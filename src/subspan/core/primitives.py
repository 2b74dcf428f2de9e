"""The operations that the solver needs, on the device and in the dtype of their arguments.

NumPy arrays go to BLAS and LAPACK. Any other array stays in its own library.
"""

from typing import Any

import numpy as np

from subspan.core import arrays, linalg
from subspan.core.arrays import Sparse
from subspan.core.matrix.blocks import Block, get_namespace, to_device, to_host

MIN_FLOAT32_SIZE = 256  # for a smaller matrix, float32 saves too little time
MAX_FLOAT32_TRACE = 1e18  # beyond this or its inverse, a scatter may overflow or underflow float32
# Rounding can make a float32 Gram matrix indefinite, so its diagonal is raised by this many
# epsilons times the root of its size. That acts as a ridge of about 1e-5.
JITTER_EPSILONS = 3
# A pivot within this multiple of the jitter may be zero. Such pivots still count toward the rank,
# which divides the unit of the ridge, so float32 is used only if they are this few.
MIN_PIVOT_JITTERS, MAX_DEPENDENT_FRACTION = 4, 0.02


def is_float32_useful(size: int, trace: float) -> bool:
    """Return whether a Gram matrix of this size and trace gains from float32, and fits in it."""
    return size >= MIN_FLOAT32_SIZE and 1 / MAX_FLOAT32_TRACE < trace < MAX_FLOAT32_TRACE


def cast(block: Block, dtype: str) -> Block:
    """Convert `block` to the dtype of that name, without a copy if it has that dtype."""
    xp = get_namespace(block)
    return xp.astype(block, getattr(xp, dtype), copy=False)


def get_diagonal(matrix: Block) -> arrays.Array:
    """Return the diagonal of a square matrix, as a float64 NumPy array."""
    return to_host(get_namespace(matrix).linalg.diagonal(matrix)).astype(np.float64)


def matmul(a: Block, b: Block) -> Block:
    """Compute the matrix product a @ b."""
    return arrays.matmul(a, b) if isinstance(a, np.ndarray) else a @ b


def prepare_sparse(matrix: Sparse, like: Block) -> Any:
    """Return `matrix` as a left operand of `@` for arrays such as `like`; dense on a device."""
    if isinstance(like, np.ndarray):
        return matrix.astype(like.dtype).tocsr()
    xp = get_namespace(like)
    dense = matrix.astype(np.float32 if like.dtype == xp.float32 else np.float64).toarray()
    return xp.asarray(dense, device=like.device)


def factorize_shifted(matrix: Block, shift: float | arrays.Array) -> Block | None:
    """Compute the lower Cholesky factor of matrix + diag(shift), or None if there is none."""
    size = matrix.shape[0]
    if isinstance(matrix, np.ndarray):
        shifted = np.array(matrix, order="C")
        shifted.flat[:: size + 1] += shift
        lower = linalg.cholesky(shifted)
        return lower if lower is not None and np.isfinite(lower.diagonal()).all() else None
    xp = get_namespace(matrix)
    identity = xp.eye(size, dtype=matrix.dtype, device=matrix.device)
    # PyTorch raises its own subclass of RuntimeError, and CuPy returns NaN.
    try:
        lower = xp.linalg.cholesky(
            matrix + identity * to_device(np.full(size, shift, float), matrix)
        )
    except np.linalg.LinAlgError, getattr(xp.linalg, "LinAlgError", np.linalg.LinAlgError):
        return None
    return lower if xp.all(xp.isfinite(lower)) else None


def factorize_float32(gram: Block) -> Block | None:
    """Compute a float32 Cholesky factor of a Gram matrix with jitter on its diagonal.

    Return None if float32 does not show nearly all of the underlying vectors to be independent.
    """
    size = gram.shape[0]
    jitter = JITTER_EPSILONS * float(np.finfo(np.float32).eps) * size**0.5 * get_diagonal(gram)
    if (lower := factorize_shifted(cast(gram, "float32"), jitter)) is None:
        return None
    may_be_zero = get_diagonal(lower) ** 2 <= MIN_PIVOT_JITTERS * jitter
    return lower if may_be_zero.mean() <= MAX_DEPENDENT_FRACTION else None


def solve_lower(lower: Block, rhs: Block, *, transpose: bool = False) -> Block:
    """Solve LX = rhs for X, or L'X = rhs if `transpose` is set, where L is lower triangular."""
    if isinstance(lower, np.ndarray):
        return linalg.solve_lower(lower, rhs, transpose=transpose)
    # The array API has no triangular solve, so each library's own is used where it is known.
    xp, triangle = get_namespace(lower), lower.T if transpose else lower
    if xp.__name__.endswith("torch"):
        return xp.linalg.solve_triangular(triangle, rhs, upper=transpose)
    if xp.__name__.endswith("cupy"):
        from cupyx.scipy.linalg import solve_triangular

        return solve_triangular(triangle, rhs, lower=not transpose)
    return xp.linalg.solve(triangle, rhs)


def multiply_lower(lower: Block, other: Block, *, transpose: bool = False) -> Block:
    """Compute L @ other, or L' @ other if `transpose` is set, for a lower trapezoidal L."""
    if isinstance(lower, np.ndarray):
        return linalg.multiply_lower(lower, other, transpose=transpose)
    return (lower.T if transpose else lower) @ other


def multiply_lower_symmetric(lower: Block, other: Block) -> Block:
    """Compute L' @ other for a lower trapezoidal L, if the product is known to be symmetric."""
    if isinstance(lower, np.ndarray):
        return linalg.multiply_lower_symmetric(lower, other)
    return lower.T @ other
