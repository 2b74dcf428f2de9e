"""The symmetric eigenproblem, and the result type of every solver."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError, eigh, eigh_tridiagonal, lapack

from subspan.core.arrays import Array, symmetrize_lower
from subspan.core.linalg import get_rank_tolerance
from subspan.core.matrix.blocks import Block, get_namespace, to_host
from subspan.exceptions import InvalidDataError

_LAPACK_BLOCK_SIZE = 64  # workspace columns, which enable LAPACK's blocked algorithms
_MIN_PARTIAL_EIGH_SIZE = 100  # for a smaller matrix, the full decomposition is as fast


class Eigenpairs(NamedTuple):
    """The leading k solutions of an eigenproblem.

    Attributes:
        eigenvalues: Shape (k,), descending.
        eigenvectors: Shape (rank, k).
    """

    eigenvalues: Array
    eigenvectors: Array

    def select_leading(self, k: int) -> Eigenpairs:
        """Return the k eigenpairs with the largest eigenvalues."""
        return Eigenpairs(self.eigenvalues[:k], self.eigenvectors[:, :k])

    def select_positive(self) -> Eigenpairs:
        """Return the eigenpairs whose eigenvalues are positive beyond rounding error."""
        return self.select_leading(int(np.sum(self.eigenvalues > self._tolerance)))

    def select_nonzero(self) -> Eigenpairs:
        """Return the eigenpairs that precede the first numerically zero eigenvalue."""
        is_nonzero = np.abs(self.eigenvalues) > self._tolerance
        return self.select_leading(int(np.cumprod(is_nonzero).sum()))

    @property
    def _tolerance(self) -> float:
        """The magnitude below which an eigenvalue counts as rounding error."""
        return get_rank_tolerance(len(self.eigenvectors), np.abs(self.eigenvalues).max(initial=0))


def compute_top_eigenpairs(matrix: Block, k: int) -> Eigenpairs:
    """Compute the k largest eigenvalues of a symmetric matrix, and their eigenvectors.

    Parameters:
        matrix: Shape (size, size). Only its lower triangle is read, and it is overwritten.
        k: The number of eigenpairs.

    Returns:
        Descending eigenvalues, shape (k,), and orthonormal eigenvectors, shape (size, k). Only
        the eigenvectors stay on the device of `matrix`.
    """
    xp = get_namespace(matrix)
    _check_overflow(to_host(xp.linalg.diagonal(matrix)))
    if xp is not np:
        values, V = xp.linalg.eigh(matrix)
        return Eigenpairs(to_host(values)[::-1][:k], xp.flip(V, axis=1)[:, : min(k, V.shape[1])])
    if matrix.dtype == np.float32 or len(matrix) < max(_MIN_PARTIAL_EIGH_SIZE, 3 * k):
        values, V = eigh(matrix.T, lower=False, driver="evd", overwrite_a=True, check_finite=False)
    else:
        values, V = _compute_partial_eigenpairs(symmetrize_lower(matrix).T, k)
    return Eigenpairs(values[::-1], V[:, ::-1]).select_leading(k)


def _compute_partial_eigenpairs(matrix: Array, k: int) -> tuple[Array, Array]:
    """Compute at least the k largest eigenpairs of a symmetric matrix, in ascending order.

    For a subset, `eigh` uses bisection. MRRR on the tridiagonal form takes about a sixth less time.
    """
    size = len(matrix)
    reflectors, *diagonals, tau, _ = lapack.dsytrd(
        matrix, lower=True, lwork=_LAPACK_BLOCK_SIZE * size, overwrite_a=True
    )
    _check_overflow(np.concatenate(diagonals))
    try:
        values, vectors = eigh_tridiagonal(
            *diagonals, select="i", select_range=(size - k, size - 1), lapack_driver="stemr"
        )
    except LinAlgError:  # MRRR can fail on tightly clustered eigenvalues
        values, vectors = eigh_tridiagonal(*diagonals, lapack_driver="stev")
    lwork = _LAPACK_BLOCK_SIZE * (vectors.shape[1] + 2 * _LAPACK_BLOCK_SIZE)
    vectors[1:] = lapack.dormqr("L", "N", reflectors[1:, :-1], tau, vectors[1:], lwork)[0]
    return values, vectors


def _check_overflow(entries: Array) -> None:
    """Raise `InvalidDataError` unless these entries of a scatter matrix are all finite."""
    if not np.isfinite(entries).all():
        raise InvalidDataError("A scatter matrix overflows. Rescale X, or reduce 'ridge'.")
