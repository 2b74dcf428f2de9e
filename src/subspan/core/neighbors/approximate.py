"""Approximate neighbor search with an inverted file (IVF): a query scans only its nearest cells.

`points` are the samples' leading principal components in float32, shape (n_samples, n_components).
The results hold partial distances, as defined in `exact`.
"""

import numpy as np

from subspan.core.arrays import Array, compute_squared_norms, make_batches, matmul
from subspan.core.labels import split_indices_by_label
from subspan.core.matrix import blocks
from subspan.core.neighbors.exact import Candidates, NeighborCounts, search_block
from subspan.core.neighbors.lists import Neighbors, NeighborsPair, select_k_smallest
from subspan.utils import threads

SAMPLES_PER_CELL = 256  # on average
PROBES_PER_QUERY = 8  # cells that each query scans
MAX_BRUTE_FORCE_SAMPLES = 2 * SAMPLES_PER_CELL * PROBES_PER_QUERY


def search_cells(points: Array, candidates: Candidates, counts: NeighborCounts) -> NeighborsPair:
    """Find approximate within-class and between-class neighbors of every point.

    Parameters:
        points: Shape (n_samples, n_components).
        candidates: The points' labels, groups and biases.
        counts: (n_within, n_between).

    Returns:
        Lists of shape (n_samples, n_within) and (n_samples, n_between), with partial distances.
    """
    if len(points) <= MAX_BRUTE_FORCE_SAMPLES:
        return search_block(points, points, candidates, candidates, counts)
    (n_within, n_between), labels = counts, candidates.labels
    within = Neighbors.make_empty(len(points), n_within)

    def search_classes(indices: Array) -> None:
        """Fill `within` for one large class, or exactly for several small ones."""
        groups, bias, block = candidates.groups[indices], candidates.bias[indices], points[indices]
        if np.ptp(labels[indices]):
            members = Candidates(labels[indices], groups, bias, candidates.factor)
            nearest, distances = search_block(block, block, members, members, (n_within, 0))[0]
        else:  # a between-class search that uses groups as labels
            members = Candidates(groups, groups, bias, candidates.factor)
            nearest, distances = _search_between_classes(block, members, n_within)
        within.rows[indices], within.distances[indices] = indices[nearest], distances

    if n_within:
        # Small classes that start within the same cell-sized range of samples share one search.
        sizes = np.bincount(labels)
        shared = (np.cumsum(sizes) - sizes) // SAMPLES_PER_CELL
        batches = np.where(sizes < SAMPLES_PER_CELL, shared, -1 - np.arange(len(sizes)))
        threads.parallel_map(search_classes, split_indices_by_label(batches[labels]))
    if not n_between:
        return within, Neighbors.make_empty(len(points), 0)
    return within, _search_between_classes(points, candidates, n_between)


def _search_between_classes(points: Array, candidates: Candidates, k: int) -> Neighbors:
    """Find approximately the k nearest (or furthest) points with a different label, per point."""
    n, labels, factor = len(points), candidates.labels, candidates.factor
    if n <= MAX_BRUTE_FORCE_SAMPLES or factor > 0:
        # The furthest points from any query are among the furthest from the mean.
        by_radius = np.argsort(compute_squared_norms(points - points.mean(axis=0)))
        pool = by_radius[-MAX_BRUTE_FORCE_SAMPLES:]
        references = Candidates(labels[pool], labels[pool], candidates.bias[pool], factor)
        result = search_block(points, points[pool], candidates, references, (0, k))[1]
        return Neighbors(pool[result.rows], result.distances)

    eligible = np.flatnonzero(np.isfinite(candidates.bias))
    cells = [eligible[cell] for cell in split_indices_by_label(_assign_cells(points, eligible))]
    centroids = np.array([points[cell].mean(axis=0) for cell in cells])
    # A cell with only one class gets its label, so that the queries of that class skip it.
    cell_labels = np.array([labels[cell[0]] if np.ptp(labels[cell]) == 0 else -1 for cell in cells])
    references = Candidates(cell_labels, cell_labels, compute_squared_norms(centroids), factor)
    result = Neighbors.make_empty(n, k)

    def search_batch(batch: slice) -> None:
        """Fill `result` for one batch of queries, by scanning the nearest cells of each."""
        queries, counts = candidates.select_batch(batch), (0, min(PROBES_PER_QUERY, len(cells)))
        probes = search_block(points[batch], centroids, queries, references, counts)[1].rows
        # Scan the nearest cell first: after that, most other cells improve nothing.
        for stage in (probes[:, :1], probes[:, 1:]):
            cell_codes = stage.ravel()
            for entries in split_indices_by_label(cell_codes) if cell_codes.size else []:
                indices = batch.start + entries // stage.shape[1]
                _search_cell(points, candidates, indices, cells[cell_codes[entries[0]]], result)

    threads.parallel_map(search_batch, make_batches(n, n // threads.MIN_PARALLEL_ITEMS + 1))
    return result


def _assign_cells(points: Array, indices: Array) -> Array:
    """Return a cell code for each of points[indices]: the nearest of some random centroids.

    Cells only need to be compact, so the centroids are not refined.
    """
    n_cells = max(len(indices) // SAMPLES_PER_CELL, 1)
    centroids = points[np.random.default_rng(0).permutation(indices)[:n_cells]]
    codes = _find_nearest_centroid(points, centroids)[indices]
    # Duplicate points share a centroid, so an oversized cell is split by index.
    for cell in split_indices_by_label(codes):
        codes[cell] += n_cells * (np.arange(len(cell)) // MAX_BRUTE_FORCE_SAMPLES)
    return codes


def _find_nearest_centroid(points: Array, centroids: Array) -> Array:
    """Return the index of each point's nearest centroid, by Euclidean distance."""
    half_norms = compute_squared_norms(centroids) / 2

    def assign_batch(batch: slice) -> Array:
        """Maximize x . c - |c|^2 / 2 over the centroids c, for each point x of `batch`."""
        scores = matmul(points[batch], centroids.T)
        scores -= half_norms
        return scores.argmax(axis=1)

    batches = make_batches(len(points), blocks.SIZE // len(centroids))
    return np.concatenate(threads.parallel_map(assign_batch, batches))


def _search_cell(
    points: Array, candidates: Candidates, queries: Array, cell: Array, result: Neighbors
) -> None:
    """Update the neighbor lists of `queries` in `result`, in place, with the points of one cell.

    `queries` and `cell` are indices into `points`. Points with the query's label are skipped.
    """
    k, labels, scaled = result.rows.shape[1], candidates.labels, candidates.factor * points[cell]
    for batch in make_batches(len(queries), blocks.SIZE // len(cell)):
        indices = queries[batch]
        distances = matmul(points[indices], scaled.T)
        distances += candidates.bias[cell].astype(np.float32)
        np.copyto(distances, np.inf, where=labels[indices, None] == labels[cell])
        if len(improved := np.flatnonzero(distances.min(axis=1) < result.distances[indices, -1])):
            indices = indices[improved]
            columns, values = select_k_smallest(distances[improved], k)
            current = Neighbors(result.rows[indices], result.distances[indices])
            merged = current.merge_nearest(Neighbors(cell[columns], values))
            result.rows[indices], result.distances[indices] = merged
