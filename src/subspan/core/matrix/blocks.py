"""Arithmetic on one block of X, which is a NumPy array or an array API array."""

from types import ModuleType
from typing import Any

import numpy as np

from subspan.core import arrays
from subspan.core.arrays import Array, Sparse
from subspan.utils.extras import require_extra

type Block = Any  # the array API defines no array type

# Elements per block: 8 MB, which fits in the CPU cache. Access it as `blocks.SIZE`, so that tests
# can patch it for all modules.
SIZE = 1 << 20


def get_namespace(block: Block) -> ModuleType:
    """Return the array API namespace of `block`, such as numpy."""
    if isinstance(block, np.ndarray):
        return np
    require_extra("array-api", "array_api_compat", f"Unlike a NumPy array, {type(block).__name__}")
    from array_api_compat import array_namespace

    return array_namespace(block)


def to_host(block: Block) -> Array:
    """Convert `block` to a NumPy array, copying it from its device if necessary."""
    if isinstance(block, np.ndarray):
        return block
    if hasattr(block, "cpu"):
        return block.detach().cpu().numpy()
    return np.from_dlpack(block, device="cpu").copy()  # the exporter's buffer may be read-only


def to_device(values: Array, like: Block) -> Block:
    """Move `values` to the device of `like`, and cast floating-point values to its dtype."""
    dtype = like.dtype if values.dtype.kind == "f" else None
    if isinstance(like, np.ndarray):
        return np.asarray(values, dtype=dtype)
    return get_namespace(like).asarray(values.copy(), dtype=dtype, device=like.device)


def standardize_block(raw: Block, mean: Array | None, weights: Array | None, dtype: str) -> Block:
    """Compute (raw - mean) * weights as `dtype`. The subtraction is always done in float64."""
    if not isinstance(raw, np.ndarray):
        xp = get_namespace(raw)
        block = xp.astype(raw, xp.float64)
        if mean is not None:
            block = block - to_device(mean, block)
        if weights is not None:
            block = block * to_device(weights, block)
        return xp.astype(block, getattr(xp, dtype))
    if mean is None and weights is None:
        return np.asarray(raw, dtype)
    block = np.empty(raw.shape, dtype)
    np.subtract(raw, 0.0 if mean is None else mean, out=block, dtype=np.float64)
    if weights is not None:
        block *= weights.astype(dtype, copy=False)
    return block


def matmul_to_host(a: Block, b: Block) -> Array:
    """Compute a @ b on the blocks' device, and return it as a NumPy array."""
    return arrays.matmul(a, b) if isinstance(a, np.ndarray) else to_host(a @ b)


def add_gram(total: Array | None, block: Block) -> Array:
    """Add block @ block' to the NumPy array `total`. Only the result's lower triangle is valid."""
    if isinstance(block, np.ndarray):
        return arrays.add_gram(total, block)
    return arrays.add_inplace(total, matmul_to_host(block, block.T))


def compute_squared_norms(block: Block) -> Array:
    """Compute the squared Euclidean norm of each row of `block`, as a NumPy array."""
    if isinstance(block, np.ndarray):
        return arrays.compute_squared_norms(block)
    return to_host(get_namespace(block).sum(block * block, axis=1))


def sparse_matmul(matrix: Sparse, block: Block) -> Block:
    """Compute matrix @ block for a SciPy sparse `matrix`, on the device of `block`.

    The array API has no sparse product, so on a device this is a weighted sum of gathers.
    """
    if isinstance(block, np.ndarray):
        return matrix.astype(block.dtype, copy=False) @ block
    matrix, xp = matrix.tocsr(), get_namespace(block)
    row_counts = np.diff(matrix.indptr)
    if row_counts.max() > matrix.shape[0]:
        return to_device(matrix.toarray(), block) @ block
    total = to_device(np.zeros((matrix.shape[0], block.shape[1])), block)
    for offset in range(row_counts.max()):
        entries = np.minimum(matrix.indptr[:-1] + offset, matrix.nnz - 1)
        weights = to_device((matrix.data[entries] * (offset < row_counts))[:, None], block)
        columns = to_device(matrix.indices[entries].astype(np.int64), block)
        total = total + weights * xp.take(block, columns, axis=0)
    return total


def is_all_finite(block: Block) -> bool:
    """Return whether `block` contains neither NaN nor infinity."""
    xp = get_namespace(block)
    return bool(xp.all(xp.isfinite(block)))
