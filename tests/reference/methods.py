"""Each method's (between-class, within-class) scatter matrices, from centered samples."""

import numpy as np
from scipy.linalg import null_space

from reference.primitives import (
    build_heat_graph,
    build_uniform_graph,
    compute_between_scatter,
    compute_degree_scatter,
    compute_lle_scatter,
    compute_scatter,
    compute_squared_distance,
    compute_top_eigenpairs,
    compute_within_scatter,
    find_between_edges,
    find_knn_edges,
    find_nearest,
    find_within_edges,
    sum_outer_products,
    symmetrize_mutual,
    symmetrize_union,
)


def compute_lda_scatters(X, y):
    return compute_between_scatter(X, y), compute_within_scatter(X, y)


def compute_lmts_scatters(X, y, among=None):
    between, within = find_between_edges(X, y, 8, among), find_within_edges(X, y, 4)
    return compute_scatter(X, build_uniform_graph(between)), compute_scatter(
        X, build_uniform_graph(within)
    )


def compute_lmts_weights(X, y):
    edges = find_between_edges(X, y, 8)
    return np.array([sum(end == i for _, end in edges) for i in range(len(X))])


def compute_lmts_threshold(weights, level):
    cumulative = 0
    for weight in sorted(weights):
        cumulative += weight
        if cumulative >= level * sum(weights):
            return weight


def compute_ndp_scatters(X, y, n_within=99):
    between = symmetrize_union(build_heat_graph(X, find_between_edges(X, y, 8)))
    return compute_scatter(X, between), compute_lle_scatter(X, find_within_edges(X, y, n_within))


def solve_in_null_space(X, between, within, n_components):
    null = null_space(within, rcond=1e-11)
    return compute_top_eigenpairs(X, null @ null.T @ between @ null @ null.T, n_components)


def compute_common_vectors(X, y):
    """Project one sample of each class onto the null space of Sw (Cevikalp et al.)."""
    null = null_space(compute_within_scatter(X, y), rcond=1e-11)
    return np.array([null @ null.T @ X[y == label][0] for label in np.unique(y)])


def compute_nda_scatters(X, y):
    offsets, weights = [], []
    for i, x in enumerate(X):
        local_mean = X[find_nearest(X, i, np.flatnonzero(y != y[i]), 8)].mean(axis=0)
        a, b = (
            compute_squared_distance(x, X[y == y[i]].mean(axis=0)),
            compute_squared_distance(x, local_mean),
        )
        offsets.append(x - local_mean)
        weights.append(min(a, b) / (a + b))
    return sum_outer_products(offsets, weights), compute_within_scatter(X, y)


def compute_nmmc_scatters(X, y):
    f = [x - X[find_nearest(X, i, np.flatnonzero(y == y[i]), 999)[-1]] for i, x in enumerate(X)]
    g = [x - X[find_nearest(X, i, np.flatnonzero(y != y[i]), 1)[0]] for i, x in enumerate(X)]
    weights = [a @ a / (a @ a + b @ b) for a, b in zip(f, g, strict=True)]
    return sum_outer_products(g, weights), sum_outer_products(f, weights)


def compute_mfa_scatters(X, y):
    edges = find_between_edges(X, y, 8), find_within_edges(X, y, 4)
    return [compute_scatter(X, symmetrize_union(build_uniform_graph(e))) for e in edges]


def compute_mfa_by_class_scatters(X, y):
    edges = []
    for label in np.unique(y):
        pairs = [(i, j) for i in np.flatnonzero(y == label) for j in np.flatnonzero(y != label)]
        edges += sorted(pairs, key=lambda pair: compute_squared_distance(*X[list(pair)]))[:8]
    return compute_scatter(X, symmetrize_union(build_uniform_graph(edges))), compute_mfa_scatters(
        X, y
    )[1]


def compute_lde_scatters(X, y):
    edges = find_between_edges(X, y, 8), find_within_edges(X, y, 4)
    return [compute_scatter(X, symmetrize_union(build_heat_graph(X, e))) for e in edges]


def compute_npe_scatters(X, y):
    return sum_outer_products(X), compute_lle_scatter(X, find_within_edges(X, y, 3))


def compute_unsupervised_npe_scatters(X, y):
    return sum_outer_products(X), compute_lle_scatter(X, find_knn_edges(X, 5))


def _compute_heat_scatters(X, edges):
    graph = symmetrize_union(build_heat_graph(X, edges))
    return compute_degree_scatter(X, graph), compute_scatter(X, graph)


def compute_lpp_scatters(X, y):
    return _compute_heat_scatters(X, find_within_edges(X, y, 999))


def compute_unsupervised_lpp_scatters(X, y):
    return _compute_heat_scatters(X, find_knn_edges(X, 5))


def compute_lfda_scatters(X, y):
    n, between, within = len(X), {}, {}
    kth_neighbors = [find_nearest(X, i, np.flatnonzero(y == y[i]), 7)[-1] for i in range(n)]
    s = [np.sqrt(compute_squared_distance(X[i], X[j])) for i, j in enumerate(kth_neighbors)]
    for i in range(n):
        for j in range(i):
            between[i, j], m = 1 / n, np.sum(y == y[i])
            if y[i] == y[j]:
                h = np.exp(-compute_squared_distance(X[i], X[j]) / (s[i] * s[j]))
                between[i, j], within[i, j] = h * (1 / n - 1 / m), h / m
    return compute_scatter(X, between), compute_scatter(X, within)


def compute_lsda_scatters(X, y, k=None):
    graph = symmetrize_union(build_uniform_graph(find_knn_edges(X, k or len(X))))
    same = {(i, j): 1 for i, j in graph if y[i] == y[j]}
    adjacency_scatter = sum(np.outer(X[i], X[j]) + np.outer(X[j], X[i]) for i, j in same)
    between = compute_scatter(X, {edge: 1 for edge in graph if edge not in same})
    self_loops = sum_outer_products(X)
    return 0.1 * between + 0.9 * (adjacency_scatter + self_loops), compute_degree_scatter(
        X, same
    ) + self_loops


def compute_dla_scatters(X, y):
    between, within = compute_lmts_scatters(X, y)
    return 0.5 * between, within


def compute_nmmp_scatters(X, y):
    edges = find_between_edges(X, y, 8), find_within_edges(X, y, 4)
    return [compute_scatter(X, symmetrize_mutual(build_uniform_graph(e))) for e in edges]


def solve_trace_ratio(X, between, within, n_components):
    """Bisect on the sum of the leading eigenvalues, which decreases with the ratio."""
    low, high = 0.0, 1e6
    for _ in range(80):
        middle = (low + high) / 2
        values, components = compute_top_eigenpairs(X, between - middle * within, n_components)
        low, high = (middle, high) if values.sum() > 0 else (low, middle)
    return middle, components
