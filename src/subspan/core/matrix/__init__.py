"""Blockwise operations on X. No code outside this package depends on the array type of X.

`DataMatrix` reads NumPy arrays and memory maps. Its subclasses read SciPy sparse matrices, device
arrays and Dask arrays, and `wrap_matrix` selects among them.
"""

from subspan.core.matrix.dense import DataMatrix
from subspan.core.matrix.dispatch import wrap_matrix
from subspan.core.matrix.moments import Moments

__all__ = ["DataMatrix", "Moments", "wrap_matrix"]
