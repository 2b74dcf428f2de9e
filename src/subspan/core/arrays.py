"""Matrix products of NumPy arrays through one BLAS library, and batching.

NumPy and SciPy each bundle a BLAS whose idle threads spin and halve the speed of the other. The
factorizations must use SciPy's, so large products do too. Worker threads use NumPy's, which
releases the GIL.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import get_blas_funcs

from subspan.utils.threads import in_worker

if TYPE_CHECKING:
    from scipy.sparse import sparray

# An alias is evaluated lazily, so a saved recognizer starts without importing scipy.sparse.
type Sparse = sparray
type Array = NDArray[Any]
type ArrayFunction = Callable[..., Array]
# What users pass as X or y: an array of any library, a DataFrame, or nested lists.
type ArrayLike = Any

_TILE_SIZE = 64  # side length of a tile that can be transposed within the CPU cache
_UPPER_TILE_MASK = ~np.tri(_TILE_SIZE, dtype=bool)


def _get_transposed_operand(a: Array) -> tuple[Array, bool]:
    """Return a view of `a` that BLAS reads without a copy, and the transpose flag that gives a'."""
    return (a, True) if a.flags.f_contiguous or a.strides[0] < a.strides[1] else (a.T, False)


def matmul(a: Array, b: Array) -> Array:
    """Compute the matrix product a @ b with SciPy's BLAS, or with NumPy's on a worker thread."""
    if in_worker.get() or not a.size or not b.size:
        return a @ b
    # BLAS output is column-major, so compute (ab)' = b'a'.
    (left, trans_left), (right, trans_right) = map(_get_transposed_operand, (b, a))
    gemm = get_blas_funcs("gemm", (left, right))
    product = np.empty((b.shape[1], len(a)), gemm.dtype, order="F")
    return gemm(1.0, left, right, 0.0, product, trans_left, trans_right, overwrite_c=True).T


def add_inplace(total: Array | None, term: Array) -> Array:
    """Add `term` to `total` in place and return the sum. A `total` of None starts a float64 sum."""
    if total is None:
        return np.asarray(term, dtype=np.float64)
    total += term
    return total


def add_gram(total: Array | None, a: Array, sign: float = 1.0) -> Array:
    """Add sign * a @ a' to `total` in place. A `total` of None starts a sum.

    Only the lower triangle of the result is valid; `symmetrize_lower` completes it.
    """
    if in_worker.get() or a.dtype.kind != "f":
        product = matmul(a, a.T)
        return add_inplace(total, product if sign > 0 else -product)
    operand, transpose = _get_transposed_operand(a)
    syrk = get_blas_funcs("syrk", (a,))
    if total is None or total.dtype != a.dtype:
        return add_inplace(total, syrk(sign, operand, trans=not transpose).T)
    return syrk(sign, operand, beta=1.0, c=total.T, trans=not transpose, overwrite_c=True).T


def symmetrize_lower(lower: Array) -> Array:
    """Copy the lower triangle of a square matrix to its upper triangle, in place."""
    for start in range(0, len(lower), _TILE_SIZE):
        stop = start + _TILE_SIZE
        tile = lower[start:stop, start:stop]
        np.copyto(tile, tile.T.copy(), where=_UPPER_TILE_MASK[: len(tile), : len(tile)])
        lower[start:stop, stop:] = lower[stop:, start:stop].T
    return lower


def compute_gram(a: Array) -> Array:
    """Compute the Gram matrix a @ a' in float64."""
    return symmetrize_lower(add_gram(None, a))


def compute_squared_norms(a: Array) -> Array:
    """Compute the squared Euclidean norm of each row of a matrix."""
    return np.einsum("ij,ij->i", a, a)


def make_batches(length: int, max_size: int) -> list[slice]:
    """Split range(length) into slices of nearly equal size, each at most `max_size` long."""
    count = max(-(-length // max(max_size, 1)), 1)
    return [slice(length * i // count, length * (i + 1) // count) for i in range(count)]


def subsample_evenly(values: Array, count: int) -> Array:
    """Select at most `count` elements of `values`, at evenly spaced indices."""
    return values if len(values) <= count else values[np.arange(count) * len(values) // count]
