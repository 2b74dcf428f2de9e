"""Ridge regression on one-hot labels, which is equivalent to regularized LDA.

Its c coefficient vectors span LDA's components at the same ridge (Hastie, Buja and Tibshirani
1995), and need one Cholesky factorization where LDA needs an eigendecomposition.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from subspan.core.arrays import Array, Sparse, compute_gram
from subspan.core.linalg import EPS, cholesky, get_rank_tolerance, solve_lower
from subspan.exceptions import InvalidDataError


def solve_ridge(Z: Array, targets: Sparse, ridges: Sequence[float], weights: Array) -> Array:
    """Compute the ridge regression coefficients (Z'WZ + delta I)^-1 Z'WY for several penalties.

    Parameters:
        Z: Centered samples, shape (n_samples, rank).
        targets: Y, shape (n_samples, n_classes).
        ridges: The values of delta, relative to the mean eigenvalue of Z'WZ.
        weights: The positive diagonal of W, shape (n_samples,).

    Returns:
        Shape (n_ridges, rank, n_classes).
    """
    scatter, rhs = _build_normal_equations(Z, targets, weights)
    deltas = (np.trace(scatter) / len(scatter) or 1) * np.array(ridges)
    return _solve_ridge_path(scatter, np.eye(len(scatter)), rhs, deltas)


def solve_kernel_ridge(
    K: Array, landmarks: Array, targets: Sparse, deltas: Sequence[float], weights: Array
) -> Array:
    """Compute the kernel ridge coefficients a that minimize |Ka - Y|^2 + delta a'K[landmarks]a.

    Each sample's squared error has a weight. With those on the diagonal of W, and every sample a
    landmark, a = (K + delta W^-1)^-1 Y.

    Parameters:
        K: The kernel between samples and landmarks, shape (n_samples, n_landmarks).
        landmarks: The landmarks' sample indices, shape (n_landmarks,).
        targets: Y, shape (n_samples, n_classes).
        deltas: The absolute penalties.
        weights: Positive, shape (n_samples,).

    Returns:
        Shape (n_deltas, n_landmarks, n_classes).
    """
    n, m = K.shape
    if n == m:
        return _solve_ridge_path(K, np.eye(m) / weights, targets.toarray(), deltas)
    # Duplicate landmarks give K'K and the penalty a common null vector, which this jitter removes.
    normal, rhs = _build_normal_equations(K, targets, weights)
    normal.flat[:: m + 1] += get_rank_tolerance(m, normal.diagonal().max())
    # A kernel of the distance, a square root, has rounding errors of sqrt(eps) between duplicates.
    penalty = K[landmarks]
    penalty.flat[:: m + 1] += m * np.sqrt(EPS)
    return _solve_ridge_path(normal, penalty, rhs, deltas)


def _build_normal_equations(A: Array, targets: Sparse, weights: Array) -> tuple[Array, Array]:
    """Compute A'WA and A'WY, where W has `weights` on its diagonal and Y is `targets`."""
    scaled = A if (weights == 1).all() else np.sqrt(weights)[:, None] * A
    return compute_gram(scaled.T), (targets.T.multiply(weights) @ A).T


def _solve_ridge_path(matrix: Array, penalty: Array, rhs: Array, deltas: Iterable[float]) -> Array:
    """Solve (matrix + delta * penalty) x = rhs by Cholesky for each delta; stack the results."""
    solutions = []
    for delta in deltas:
        if (lower := cholesky(matrix + delta * penalty)) is None:
            raise InvalidDataError("The values of X overflow in ridge regression. Scale X down.")
        solutions.append(solve_lower(lower, solve_lower(lower, rhs), transpose=True))
    return np.array(solutions)
