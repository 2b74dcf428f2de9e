"""Sparse n x n graphs from neighbor lists. Entry (i, j) is the weight of the edge from i to j."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.special import expit

from subspan.core.arrays import Array, Sparse
from subspan.core.neighbors import Neighbors
from subspan.core.span import Span
from subspan.exceptions import InvalidParameterError

type EdgeWeights = str | Callable[[Array], Array]

MAX_EDGES = 10_000_000  # a complete within-class graph is truncated to its nearest neighbors
MIN_WITHIN_NEIGHBORS = 10
MAX_LLE_NEIGHBORS = 30  # each sample requires a linear system of this size
LLE_RIDGE = 1e-3  # relative to the trace of the local Gram matrix, as in LLE
ZERO_NORM_TOLERANCE = 1e-12  # rounding error, relative to the samples' mean squared norm


def directed(neighbors: Neighbors, weights: EdgeWeights | Array = "uniform") -> Sparse:
    """Build the directed k-nearest-neighbor graph, in which mutual neighbors have two edges.

    Parameters:
        neighbors: k neighbors for each sample.
        weights: "uniform" for 1; "heat" for exp(-d^2 / t), where t is the mean of d^2 over the
            edges; a function from an array of distances d to their weights; or an array of
            shape (n_samples, k).

    Returns:
        Edge weights, sparse (n_samples, n_samples).
    """
    valid = neighbors.found
    squared = neighbors.distances[valid]
    if isinstance(weights, np.ndarray):
        values = weights[valid]
    elif callable(weights):
        values = np.asarray(weights(np.sqrt(squared)), dtype=np.float64)
        if values.shape != squared.shape or not (np.isfinite(values) & (values >= 0)).all():
            raise InvalidParameterError(
                f"The 'weights' function {weights!r} must return one finite, non-negative weight "
                "for each distance. Duplicate samples have distance 0."
            )
    elif weights == "heat" and squared.any():
        values = np.exp(-squared / squared.mean())
    else:
        values = np.ones(len(squared))
    indptr = np.cumulative_sum(valid.sum(axis=1), include_initial=True)
    return sparse.csr_array((values, neighbors.rows[valid], indptr), (len(valid), len(valid)))


def undirected(graph: Sparse) -> Sparse:
    """Merge a directed graph into one edge for each pair that is connected in either direction.

    Parameters:
        graph: Edge weights W, sparse (n_samples, n_samples).

    Returns:
        U = W - mutual(W), which satisfies U + U' = max(W, W').
    """
    return graph - mutual(graph)


def mutual(graph: Sparse) -> Sparse:
    """Reduce a directed graph to one edge for each pair that is connected in both directions.

    Parameters:
        graph: Edge weights W, sparse (n_samples, n_samples).

    Returns:
        min(W, W') / 2, so that each direction has half of the edge's weight.
    """
    return graph.minimum(graph.T) / 2


def without(neighbors: Neighbors, dropped: Array) -> Neighbors:
    """Remove the masked entries from neighbor lists.

    Parameters:
        neighbors: k neighbors for each sample.
        dropped: Boolean mask of shape (n_samples, k), or (n_samples, 1) to mask entire lists.

    Returns:
        New lists, in which the masked entries have an infinite distance.
    """
    return Neighbors(neighbors.rows, np.where(dropped, np.inf, neighbors.distances))


def get_max_within_neighbors(span: Span) -> int:
    """Return the neighbor count of a complete within-class graph, limited by `MAX_EDGES`."""
    return min(int(span.counts.max()) - 1, max(MAX_EDGES // len(span.labels), MIN_WITHIN_NEIGHBORS))


def get_lle_neighbor_count(span: Span) -> int:
    """Return the default number of LLE neighbors, which is too few for an exact reconstruction."""
    return min(MAX_LLE_NEIGHBORS, max(span.rank // 2, 2))


def compute_lle_residuals(span: Span, neighbors: Neighbors) -> Sparse:
    """Compute the residual operator I - W of locally linear embedding (LLE).

    W minimizes |x_i - sum_j W_ij x_j|^2 over the neighbors j of i, subject to sum_j W_ij = 1.
    Duplicates of x_i would reconstruct it exactly, so they are excluded.

    Parameters:
        span: The samples.
        neighbors: k neighbors for each sample.

    Returns:
        Sparse (n_samples, n_samples). A sample with no valid neighbor has a zero residual.
    """
    neighbors = without(neighbors, neighbors.distances == 0)
    valid = neighbors.found
    identity = sparse.diags_array(valid.any(axis=1).astype(float), format="csr")
    if not valid.any():
        return identity - directed(neighbors)
    weights = span.map_local_grams(neighbors.rows, _solve_lle_weights, valid)
    return identity - directed(neighbors, weights)


def _solve_lle_weights(grams: Array, valid: Array) -> Array:
    """Compute the LLE reconstruction weights w = G^-1 1 / (1'G^-1 1) of each sample.

    They minimize |sum_j w_j (x_j - x_i)|^2 = w'Gw subject to 1'w = 1.

    Parameters:
        grams: Local Gram matrices G, shape (n_samples, k, k).
        valid: Mask of the neighbors to use, shape (n_samples, k).

    Returns:
        Shape (n_samples, k), with 0 for the other neighbors.
    """
    grams = np.asarray(grams * (valid[:, :, None] & valid[:, None, :]), dtype=np.float64)
    trace = np.trace(grams, axis1=1, axis2=2)[:, None, None]
    grams = grams / np.where(trace > 0, trace, 1) + LLE_RIDGE * np.eye(valid.shape[1])
    weights = np.linalg.solve(grams, valid[:, :, None].astype(float))[:, :, 0]
    return weights / np.where(valid.any(axis=1), weights.sum(axis=1), 1)[:, None]


def compute_norm_fractions(span: Span, first: Array, second: Array, power: float) -> Array:
    """Compute the sample weights |f|^p / (|f|^p + |g|^p) from two squared norms per sample.

    Parameters:
        span: The samples, which set the scale of rounding error.
        first: |f|^2, shape (n_samples,).
        second: |g|^2, shape (n_samples,).
        power: The exponent p.

    Returns:
        Shape (n_samples,). If every f is zero, as for classes with no variance, all weights are 1.
    """
    tolerance = ZERO_NORM_TOLERANCE * span.total_trace / len(first)
    if (first <= tolerance).all():
        return np.ones(len(first))
    log_ratio = np.log(np.maximum(first, tolerance)) - np.log(np.maximum(second, tolerance))
    return expit(power / 2 * log_ratio)
