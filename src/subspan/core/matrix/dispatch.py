"""Dispatch on the array type of X, and conversions between array types."""

import numpy as np
from scipy import sparse

from subspan.core.arrays import Array, ArrayLike
from subspan.core.matrix.blocks import to_host
from subspan.core.matrix.dense import DataMatrix
from subspan.core.matrix.device import DeviceMatrix
from subspan.core.matrix.sparse import SparseMatrix
from subspan.exceptions import InvalidDataError
from subspan.utils import memory


def _is_dask(X: ArrayLike) -> bool:
    """Return whether X is a Dask array, without importing Dask."""
    return hasattr(X, "map_blocks") and hasattr(X, "rechunk")


def _is_on_device(X: ArrayLike) -> bool:
    """Return whether X is an array API array from a library other than NumPy or Dask."""
    is_array_api = hasattr(X, "__dlpack__") and hasattr(X, "device")
    return is_array_api and not isinstance(X, np.ndarray) and not _is_dask(X)


def wrap_matrix(X: ArrayLike) -> DataMatrix:
    """Wrap a numeric 2-D array in the `DataMatrix` class for its array type."""
    if sparse.issparse(X):
        return SparseMatrix.from_array(X)
    if _is_dask(X):
        from subspan.core.matrix.dask import DaskMatrix

        return DaskMatrix.from_array(X)
    return DeviceMatrix(X) if _is_on_device(X) else DataMatrix(X)


def is_out_of_core_or_device(X: ArrayLike) -> bool:
    """Return whether X is a memory map, Dask array or device array, which must not be copied."""
    return isinstance(X, np.memmap) or _is_dask(X) or _is_on_device(X)


def validate_without_copy(X: ArrayLike) -> ArrayLike:
    """Check that an out-of-core or device array is a dense real matrix, and prepare it for reading.

    This computes unknown Dask chunk sizes, and detaches a PyTorch tensor from autograd.
    """
    if X.ndim != 2 or 0 in X.shape:
        problem = f"X must be a non-empty 2-D array. Got shape {tuple(X.shape)}."
        raise InvalidDataError(f"{problem} Reshape it to (n_samples, n_features).")
    layout = getattr(X, "layout", type(getattr(X, "_meta", None)))  # of a tensor or a Dask chunk
    if "sparse" in str(layout) or "complex" in str(X.dtype):
        problem = f"X must be dense and real. Got a sparse or complex {type(X).__name__}."
        raise InvalidDataError(f"{problem} Pass sparse data as a SciPy matrix.")
    if _is_dask(X) and np.isnan(X.shape).any():
        X = X.compute_chunk_sizes()
    return X.detach() if hasattr(X, "detach") else X


def move_to_host(values: ArrayLike) -> ArrayLike:
    """Convert a device array to a NumPy array, and return any other input unchanged."""
    return to_host(values) if _is_on_device(values) else values


def to_numpy(values: ArrayLike) -> Array:
    """Convert an array of any supported type to a dense NumPy array."""
    return values.toarray() if sparse.issparse(values) else np.asarray(move_to_host(values))


def to_dense(X: ArrayLike, task: str, hint: str) -> Array:
    """Densify sparse X if two dense copies fit in memory, and return other input unchanged.

    `task` and `hint` start and end the message of the MemoryError.
    """
    if not sparse.issparse(X):
        return X
    n, d = X.shape
    memory.check_available_memory(2 * 8 * n * d, f"{task} {n:,} x {d:,} sparse values", hint)
    return X.toarray()


def load_into_memory(X: ArrayLike) -> ArrayLike:
    """Convert X to a CSR array if it is sparse, and otherwise to a NumPy array."""
    return match_sparsity(X, X)


def match_sparsity(X: ArrayLike, other: ArrayLike) -> ArrayLike:
    """Convert X to a CSR array if `other` is sparse, and otherwise to a dense NumPy array."""
    return sparse.csr_array(X) if sparse.issparse(other) else to_numpy(X)
