"""Exact neighbor search, from tiles of inner products.

|x_i - x_j|^2 = |x_i|^2 + |x_j|^2 - 2 x_i . x_j, and the first term is constant for query i. So the
search ranks *partial distances*, bias[j] + factor x_i . x_j, and `Span` converts the selected ones
to squared distances. Each search returns within-class and between-class lists, of shapes
(n_queries, n_within) and (n_queries, n_between).
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from subspan.core.arrays import Array, make_batches
from subspan.core.matrix import DataMatrix, blocks
from subspan.core.matrix.blocks import Block
from subspan.core.neighbors.lists import Neighbors, NeighborsPair, select_k_smallest

type NeighborCounts = tuple[int, int]  # (n_within, n_between)

QUERIES_PER_TASK = 1024  # each task reads all the references
MIN_TILE_QUERIES, MAX_TILE_QUERIES = 32, 256  # efficient BLAS needs more queries as d grows


@dataclass(frozen=True)
class Candidates:
    """The metadata of consecutive samples, which serve as queries or as references.

    Attributes:
        labels: Class codes, shape (n_samples,).
        groups: Group codes. Within-class neighbors exclude the query's group, and so the query.
        bias: Each reference's term of the partial distance; infinite if it must not be selected.
        factor: -2 to find the nearest samples, and 2 to find the furthest.
        start: The index of the first sample.
    """

    labels: Array
    groups: Array
    bias: Array
    factor: float
    start: int = 0

    def add_norm_bias(self, squared_norms: Array) -> Candidates:
        """Return a copy whose bias includes |x_j|^2, negated in a search for the furthest."""
        return replace(self, bias=self.bias - self.factor / 2 * squared_norms)

    def select_batch(self, batch: slice) -> Candidates:
        """Return the metadata of the samples in `batch`."""
        arrays = self.labels[batch], self.groups[batch], self.bias[batch]
        return Candidates(*arrays, self.factor, self.start + (batch.start or 0))


def search_gram(gram: Array, candidates: Candidates, counts: NeighborCounts) -> NeighborsPair:
    """Find each sample's exact within-class and between-class neighbors from the Gram matrix."""
    results = []
    for batch in make_batches(len(gram), blocks.SIZE // 2 // len(gram)):
        tile = np.multiply(gram[batch], candidates.factor, dtype=np.float64)
        tile += candidates.bias
        results.append(_select_nearest(tile, candidates.select_batch(batch), candidates, counts))
    return _concatenate_pairs(results)


def search_matrix(X: DataMatrix, candidates: Candidates, counts: NeighborCounts) -> NeighborsPair:
    """Find each sample's exact within-class and between-class neighbors, block by block."""
    readers = X.make_reference_readers()

    def search_batch(batch: slice) -> Any:
        """Compare one batch of queries with each block of references in turn."""
        block, queries, result = X.read_block(batch), candidates.select_batch(batch), None
        for reference_batch, read in readers:
            references = candidates.select_batch(reference_batch)
            result = X.submit_task(search_block, block, read(), queries, references, counts, result)
        return result

    batches = X.make_batches(width=blocks.SIZE // QUERIES_PER_TASK)
    return _concatenate_pairs(X.gather_results(search_batch, batches))


def search_block(
    block: Block,
    reference_block: Block,
    queries: Candidates,
    references: Candidates,
    counts: NeighborCounts,
    previous: NeighborsPair | None = None,
) -> NeighborsPair:
    """Find the exact neighbors of one block of queries in one block of references.

    Parameters:
        block: The queries, shape (n_queries, n_features).
        reference_block: The references, shape (n_references, n_features).
        queries: The metadata of `block`.
        references: The metadata of `reference_block`.
        counts: (n_within, n_between).
        previous: The result for earlier reference blocks, which is merged in.

    Returns:
        The within-class and between-class lists, with partial distances.
    """
    (n, d), results = block.shape, []
    min_size = max(min(d // 2, MAX_TILE_QUERIES), MIN_TILE_QUERIES)
    for batch in make_batches(n, max(blocks.SIZE // reference_block.shape[0], min_size)):
        tile = blocks.matmul_to_host(references.factor * block[batch, :], reference_block.T)
        tile += references.bias.astype(tile.dtype, copy=False)
        results.append(_select_nearest(tile, queries.select_batch(batch), references, counts))
    within, between = _concatenate_pairs(results)
    if previous is None:
        return within, between
    return previous[0].merge_nearest(within), previous[1].merge_nearest(between)


def _select_nearest(
    tile: Array, queries: Candidates, references: Candidates, counts: NeighborCounts
) -> NeighborsPair:
    """Select each query's nearest same-class and other-class references from partial distances.

    `tile` has shape (n_queries, n_references), and is overwritten.
    """
    # Gather each query's same-class references into a narrow array, padded to the largest class.
    by_class = np.argsort(references.labels, kind="stable")
    labels, query_labels = references.labels[by_class], queries.labels[:, None]
    start, stop = labels.searchsorted(query_labels), labels.searchsorted(query_labels, "right")
    positions = start + np.arange((stop - start).max())
    members, is_member = by_class[np.minimum(positions, len(by_class) - 1)], positions < stop
    flat = members + tile.shape[1] * np.arange(len(tile))[:, None]
    eligible = is_member & (references.groups[members] != queries.groups[:, None])

    columns, values = select_k_smallest(np.where(eligible, tile.take(flat), np.inf), counts[0])
    within = Neighbors(np.take_along_axis(members, columns, axis=1) + references.start, values)
    tile.put(flat[is_member], np.inf)
    columns, values = select_k_smallest(tile, counts[1])
    return within.pad_to(counts[0]), Neighbors(columns + references.start, values).pad_to(counts[1])


def _concatenate_pairs(results: list[NeighborsPair]) -> NeighborsPair:
    """Concatenate the (within-class, between-class) neighbor lists of consecutive query batches."""
    within, between = (zip(*lists, strict=True) for lists in zip(*results, strict=True))
    return Neighbors(*map(np.concatenate, within)), Neighbors(*map(np.concatenate, between))
