"""Neighbors, scatter matrices and solvers, computed one pair of samples at a time."""

import numpy as np
from scipy.linalg import eigh, orth


def compute_squared_distance(a, b):
    return float(np.sum((a - b) ** 2))


def find_nearest(X, i, candidates, k):
    return sorted(
        (j for j in candidates if j != i), key=lambda j: compute_squared_distance(X[i], X[j])
    )[:k]


def find_within_edges(X, y, k):
    return [(i, j) for i in range(len(X)) for j in find_nearest(X, i, np.flatnonzero(y == y[i]), k)]


def find_between_edges(X, y, k, among=None):
    among = range(len(X)) if among is None else among
    return [
        (i, j) for i in among for j in find_nearest(X, i, [j for j in among if y[j] != y[i]], k)
    ]


def find_knn_edges(X, k):
    return [(i, j) for i in range(len(X)) for j in find_nearest(X, i, range(len(X)), k)]


def build_uniform_graph(edges):
    return dict.fromkeys(edges, 1.0)


def build_heat_graph(X, edges):
    t = np.mean([compute_squared_distance(X[i], X[j]) for i, j in edges])
    return {(i, j): np.exp(-compute_squared_distance(X[i], X[j]) / t) for i, j in edges}


def symmetrize_union(graph):
    return {(min(edge), max(edge)): weight for edge, weight in graph.items()}


def symmetrize_mutual(graph):
    return {(i, j): weight for (i, j), weight in graph.items() if i < j and (j, i) in graph}


def sum_outer_products(vectors, weights=None):
    weights = [1.0] * len(vectors) if weights is None else weights
    return sum(w * np.outer(v, v) for v, w in zip(vectors, weights, strict=True))


def compute_scatter(X, graph):
    return sum_outer_products([X[i] - X[j] for i, j in graph], list(graph.values()))


def compute_degree_scatter(X, graph):
    return sum(w * (np.outer(X[i], X[i]) + np.outer(X[j], X[j])) for (i, j), w in graph.items())


def compute_within_scatter(X, y):
    return sum_outer_products(
        [x - X[y == label].mean(axis=0) for x, label in zip(X, y, strict=True)]
    )


def compute_between_scatter(X, y):
    return sum_outer_products([X[y == label].mean(axis=0) - X.mean(axis=0) for label in y])


def compute_lle_scatter(X, edges):
    residuals = []
    for i in range(len(X)):
        neighbors = X[[j for start, j in edges if start == i]]
        gram = (neighbors - X[i]) @ (neighbors - X[i]).T
        w = np.linalg.solve(gram + 1e-3 * np.trace(gram) * np.eye(len(gram)), np.ones(len(gram)))
        residuals.append(X[i] - (w / w.sum()) @ neighbors)
    return sum_outer_products(residuals)


def compute_span_basis(X):
    return orth((X - X.mean(axis=0)).T, rcond=1e-9)


def compute_delta(X, within, ridge):
    return ridge * np.trace(within) / compute_span_basis(X).shape[1]


def solve_generalized(X, between, within, delta, n_components):
    """Return the leading eigenvalues and whitened components, in the span of the data."""
    basis = compute_span_basis(X)
    values, vectors = eigh(
        basis.T @ between @ basis, basis.T @ within @ basis + delta * np.eye(basis.shape[1])
    )
    return values[::-1][:n_components], (basis @ vectors[:, ::-1][:, :n_components]).T


def compute_top_eigenpairs(X, matrix, n_components):
    return solve_generalized(X, matrix, 0 * matrix, 1.0, n_components)


def compute_feature_weights(X, y):
    """Compute the weights of standardize="auto" one feature at a time, as the manual does."""
    total = [np.mean((column - column.mean()) ** 2) for column in X.T]
    within = [
        np.mean([(x - column[y == k].mean()) ** 2 for x, k in zip(column, y, strict=True)])
        for column in X.T
    ]
    noise = [w + 0.1 * t for w, t in zip(within, total, strict=True)]
    f_ratio = [(t - w) / (w + 0.05 * t) for w, t in zip(within, total, strict=True)]
    unit_factors = [min(max((v / np.median(noise)) ** 0.5, 1 / 2), 2) for v in noise]
    return [
        ((1 + f / np.mean(f_ratio)) * s / v) ** 0.5
        for f, s, v in zip(f_ratio, unit_factors, noise, strict=True)
    ]
