"""Average-linkage clustering on the neighbor graph, against the exhaustive algorithm."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.preprocessing import normalize

from subspan.faces.clustering import N_NEIGHBORS, cluster_embeddings, merge_clusters


def list_clusters(codes):
    return sorted(np.flatnonzero(codes == code).tolist() for code in set(codes))


@given(st.integers(0, N_NEIGHBORS + 1), st.floats(0.1, 0.9))
def test_cluster_embeddings_matches_naive_average_linkage(n, min_similarity):
    X = np.random.default_rng(n).normal(size=(n, 3))
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    groups = [[index] for index in range(n)]
    while pairs := [(np.mean(X[a] @ X[b].T), a, b) for a in groups for b in groups if a < b]:
        mean, a, b = max(pairs)
        if mean < min_similarity:
            break
        groups = [group for group in groups if group not in (a, b)] + [sorted(a + b)]
    assert list_clusters(cluster_embeddings(X, min_similarity)) == sorted(groups)


def test_cluster_embeddings_matches_scipy_despite_bursts_of_near_copies():
    rng = np.random.default_rng(0)
    faces = rng.normal(size=(12, 128))[rng.integers(12, size=200)] + rng.normal(size=(200, 128))
    X = np.vstack([faces, np.repeat(faces[:5], 3 * N_NEIGHBORS, axis=0)])
    X = normalize(X + 0.01 * rng.normal(size=X.shape))
    expected = fcluster(linkage(X, "average", "cosine"), 1 - 0.42, "distance")
    assert list_clusters(cluster_embeddings(X, 0.42)) == list_clusters(expected)


def test_merge_clusters_weights_means_by_size():
    means = np.array([[0.9, 0, 0], [0.8, 0.6, 0], [0.3, 0.6, 0.74]])
    for sizes, expected in (([9, 1, 1], [0, 0, 2]), ([1, 9, 1], [0, 0, 0])):
        assert merge_clusters(means, np.array(sizes), np.arange(3), 0.5).tolist() == expected
