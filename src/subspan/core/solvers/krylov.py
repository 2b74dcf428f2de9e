"""The leading eigenpairs of a symmetric operator, by a block Krylov method.

Each step finds the best approximations within a basis (Rayleigh-Ritz), and extends the basis by the
residuals of those that have not converged. This is block Davidson without a preconditioner. The
operator is only multiplied by blocks, and only the small projected matrix is decomposed.
"""

from collections.abc import Callable

import numpy as np

from subspan.core import linalg
from subspan.core.arrays import Array
from subspan.core.matrix.blocks import (
    Block,
    compute_squared_norms,
    get_namespace,
    matmul_to_host,
    to_device,
)
from subspan.core.primitives import cast, factorize_shifted, matmul, solve_lower
from subspan.core.solvers.eigenpairs import compute_top_eigenpairs

type Operator = Callable[[Block], Block]  # maps V, shape (size, m), to AV

MIN_RANK_PER_VECTOR = 6  # for more vectors than this allows, a decomposition is faster
MAX_STEPS = 25
# On the relative residual, whose square is about an eigenvalue's relative error. A pair is refined
# above the first, until their weighted RMS is below it and no pair is above the second.
TARGET_RESIDUAL, MAX_RESIDUAL = 0.03, 0.1
_MIN_SCALE = 1e-100  # avoids a division by zero
MIN_PIVOT = 0.01  # of unit columns; above it, one pass leaves them orthogonal to the basis


def iterate_top_eigenpairs(operator: Operator, start: Block) -> tuple[Array, Block]:
    """Approximate the k largest eigenvalues of a symmetric operator A, and their eigenvectors.

    Parameters:
        operator: The product with A.
        start: k independent vectors, shape (size, k), whose dtype and device are used throughout.

    Returns:
        Descending eigenvalues, shape (k,), and orthonormal eigenvectors, shape (size, k).
        After `MAX_STEPS` they are returned as they are, so the caller must check them.
    """
    xp, (size, k) = get_namespace(start), start.shape
    basis, images, projected, block = start[:, :0], start[:, :0], np.zeros((0, 0)), start
    for _ in range(MAX_STEPS):
        block = _orthonormalize_against(block, basis)
        image = operator(block)
        basis, images = xp.concat([basis, block], axis=1), xp.concat([images, image], axis=1)
        rows = matmul_to_host(image.T, basis)
        projected = np.pad(projected.astype(rows.dtype), (0, len(rows)))
        projected[-len(rows) :] = rows  # only the lower triangle is read
        ritz_pairs = compute_top_eigenpairs(projected.copy(), len(projected))
        values, small_vectors = ritz_pairs.select_leading(k)
        rotation = to_device(small_vectors, basis)
        vectors = matmul(basis, rotation)
        residuals = matmul(images, rotation) - vectors * to_device(values, basis)
        # In a narrow spectrum any vector has a small residual, so the scale is at most its width.
        scales = np.minimum(abs(values), values - ritz_pairs.eigenvalues[-1]).astype(np.float64)
        scales += _MIN_SCALE
        relative = np.sqrt(compute_squared_norms(residuals.T)) / scales
        indices = np.flatnonzero(relative > TARGET_RESIDUAL)[: size - len(projected)]
        mean_square = np.average(relative**2, weights=scales)
        is_converged = relative.max() <= MAX_RESIDUAL and mean_square <= TARGET_RESIDUAL**2
        if is_converged or not len(indices):
            break
        block = xp.take(residuals, to_device(indices, basis), axis=1)
    return values.astype(np.float64), vectors


def _orthonormalize_against(block: Block, basis: Block) -> Block:
    """Make the columns of `block` orthonormal, and orthogonal to the orthonormal `basis`.

    This is Cholesky QR in float64. Its shift lets it accept dependent columns, and a second pass
    removes the error that they leave.
    """
    xp = get_namespace(block)
    for _ in range(2):
        block = block - matmul(basis, matmul(basis.T, block))
        norms = np.sqrt(compute_squared_norms(block.T))
        precise = cast(block / to_device(np.where(norms > 0, norms, 1), block), "float64")
        shift = linalg.get_rank_tolerance(block.shape[1], block.shape[1] ** 0.5)
        if (lower := factorize_shifted(matmul(precise.T, precise), shift)) is None:
            raise FloatingPointError("The Krylov basis is not finite.")
        block = xp.astype(solve_lower(lower, precise.T).T, block.dtype)
        if xp.min(xp.linalg.diagonal(lower)) > MIN_PIVOT:
            break
    return block
