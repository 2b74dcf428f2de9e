"""Average-linkage clustering of embeddings on their nearest-neighbor graph, in linear memory.

The mean cosine between the faces of two clusters is the inner product of their mean embeddings. So
a cluster is one vector and a size, and a clustering can be continued when faces are added.
"""

import heapq

import numpy as np

from subspan.core.arrays import Array, make_batches
from subspan.data.dataset import Progress, ignore_progress
from subspan.utils.extras import require_extra

DEFAULT_MIN_SIMILARITY = 0.42  # impostor cosines are about 0.15, and genuine ones about 0.65
N_NEIGHBORS = 10  # candidates for merging, per cluster and search
QUERIES_PER_BATCH = 4096

type Edge = tuple[float, int, int]  # the negated similarity, and two cluster indices


def cluster_embeddings(embeddings: Array, min_similarity: float = DEFAULT_MIN_SIMILARITY) -> Array:
    """Cluster unit-norm embeddings, and return the index of the first in each one's cluster."""
    n = len(embeddings)
    return merge_clusters(embeddings, np.ones(n), np.arange(n), min_similarity)


def merge_clusters(
    means: Array,
    sizes: Array,
    queries: Array,
    min_similarity: float,
    progress: Progress = ignore_progress,
) -> Array:
    """Merge the most similar neighbors while their mean cosine is at least `min_similarity`.

    Unlike single linkage, this does not let one outlier merge two identities. Clusters that have
    changed are searched again, so a burst of near copies does not hide the person's other faces.

    Parameters:
        means: Each cluster's mean embedding, shape (n_clusters, n_dimensions).
        sizes: Each cluster's number of faces.
        queries: The indices of the new clusters. The others were already compared to each other.
        min_similarity: The threshold.
        progress: Wraps the loop over the batches of each search.

    Returns:
        For each cluster, the lowest index among those that it is merged with.
    """
    forest = _ClusterForest(means, sizes)
    roots = np.arange(len(means))
    while len(queries):
        edges, candidates = list[Edge](), np.unique(roots)
        batches = make_batches(len(queries), QUERIES_PER_BATCH)
        for batch in progress(batches, len(batches), "Grouping"):
            edges += _find_edges(forest.means, queries[batch], candidates, min_similarity)
        forest.merge_along_edges(edges, min_similarity)
        previous, roots = roots, np.array([forest.find_root(i) for i in range(len(roots))])
        queries = np.unique(roots[roots != previous])
    return roots


class _ClusterForest:
    """A disjoint-set forest whose roots hold their cluster's mean embedding and size."""

    def __init__(self, means: Array, sizes: Array) -> None:
        self.means = np.array(means, np.float32)
        self.sizes = sizes.tolist()
        self.parents = list(range(len(means)))

    def find_root(self, index: int) -> int:
        """Return the representative of the cluster of `index`, halving the path to it."""
        parents = self.parents
        while (parent := parents[index]) != index:
            parents[index] = index = parents[parent]
        return index

    def merge_along_edges(self, edges: list[Edge], min_similarity: float) -> None:
        """Merge clusters in descending order of similarity, rescoring edges that are outdated."""
        heapq.heapify(edges)
        means, sizes, scored_sizes = self.means, self.sizes, dict[tuple[int, int], float]()
        while edges:
            negated, a, b = heapq.heappop(edges)
            a, b = sorted((self.find_root(a), self.find_root(b)))
            if a == b:
                continue
            similarity, size = float(means[a] @ means[b]), sizes[a] + sizes[b]
            if similarity < min_similarity:
                continue
            if similarity >= -negated:
                means[a] = (sizes[a] * means[a] + sizes[b] * means[b]) / size
                sizes[a], self.parents[b] = size, a
            elif scored_sizes.get((a, b)) != size:  # one entry per pair of clusters suffices
                scored_sizes[a, b] = size
                heapq.heappush(edges, (-similarity, a, b))


def _find_edges(
    means: Array, queries: Array, candidates: Array, min_similarity: float
) -> list[Edge]:
    """Link each query to its most similar `candidates` that reach `min_similarity`."""
    require_extra("photos", "faiss", "Grouping faces")
    import faiss

    k = min(N_NEIGHBORS + 1, len(candidates))  # a query may find itself
    scores, neighbors = faiss.knn(means[queries], means[candidates], k, faiss.METRIC_INNER_PRODUCT)
    sources, targets = np.broadcast_arrays(queries[:, None], candidates[neighbors])
    mask = (scores >= min_similarity) & (sources != targets)
    columns = -scores[mask], sources[mask], targets[mask]
    return list(zip(*(column.tolist() for column in columns), strict=True))
