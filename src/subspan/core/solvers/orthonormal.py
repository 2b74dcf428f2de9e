"""Solvers with orthonormal solutions: PCA, the null-space method and the trace ratio."""

import numpy as np

from subspan.core.arrays import Array, matmul
from subspan.core.forms import TOTAL, QuadraticForm, within_classes
from subspan.core.linalg import orthonormalize, pivoted_cholesky
from subspan.core.solvers.eigenpairs import Eigenpairs, compute_top_eigenpairs
from subspan.core.span import Span

CONVERGENCE_TOLERANCE = 1e-11  # relative Newton step; the next would be below rounding error


def solve_pca(span: Span, size: float | str) -> Eigenpairs:
    """Compute the principal components, which are the leading eigenvectors of Z'Z.

    Parameters:
        span: The samples Z.
        size: The number of components; a fraction of the variance to explain, if below 1; or
            "fisher" for the rank of the within-class scatter (n - c for independent samples).

    Returns:
        Eigenvalues, shape (k,), and orthonormal eigenvectors, shape (rank, k).
    """
    if isinstance(size, str):
        within = span.compute_scatter(within_classes(span.labels))
        size = max(pivoted_cholesky(within, span.total_scatter.diagonal().max())[0].shape[1], 1)
    if size >= 1:
        return compute_top_eigenpairs(span.compute_scatter(TOTAL), int(size))
    solution = compute_top_eigenpairs(span.compute_scatter(TOTAL), span.rank)
    explained = np.cumsum(solution.eigenvalues) / solution.eigenvalues.sum()
    return solution.select_leading(int(np.searchsorted(explained, size)) + 1)


def solve_in_null_space(span: Span, between: QuadraticForm) -> Eigenpairs:
    """Maximize v'Sb v over unit vectors v in the null space of the within-class scatter.

    There each class projects to one point, so Sb depends only on the class means.

    Parameters:
        span: The samples.
        between: The form of Sb.

    Returns:
        Non-negative eigenvalues, and orthonormal eigenvectors of shape (rank, nullity).
    """
    basis = orthonormalize(span.within_null_space)
    centroids = matmul(span.class_sums, basis) / span.counts[:, None]
    scatter = span.compute_centroid_scatter(between, centroids)
    values, vectors = compute_top_eigenpairs(scatter, len(scatter))
    return Eigenpairs(np.maximum(values, 0), matmul(basis, vectors))


def solve_trace_ratio(between: Array, within: Array, k: int) -> tuple[Eigenpairs, float]:
    """Find the orthonormal V that maximizes the trace ratio r = tr(V'Sb V) / tr(V'Sw V).

    The sum f(r) of the k leading eigenvalues of Sb - r Sw is zero at the optimum, and its slope is
    -tr(V'Sw V). This is Newton's method on f (Wang et al. 2007); r increases at every step.

    Parameters:
        between: Sb, shape (rank, rank).
        within: Sw, positive definite, shape (rank, rank).
        k: The number of columns of V.

    Returns:
        The leading eigenpairs of Sb - r Sw, whose eigenvectors are V, and the optimal r.
    """
    ratio = float(np.trace(between) / np.trace(within))
    while True:
        values, V = solution = compute_top_eigenpairs(between - ratio * within, k)
        step = float(values.sum() / np.sum(V * matmul(within, V)))
        if step <= CONVERGENCE_TOLERANCE * abs(ratio):
            return solution, ratio
        ratio += step
