"""The per-block steps of `DataMatrix`, as module-level functions that a cluster can unpickle.

Each `add_` function adds one block's term to `total`, which is a NumPy array, or None at first.
`edges` is a sparse matrix from the samples of `block` to the samples of `targets`.
"""

import numpy as np

from subspan.core.arrays import Array, ArrayFunction, Sparse, add_inplace, make_batches
from subspan.core.matrix import blocks
from subspan.core.matrix.blocks import (
    Block,
    get_namespace,
    matmul_to_host,
    sparse_matmul,
    to_device,
    to_host,
)


def add_moments(total: Array | None, block: Block, indicator: Sparse) -> Array:
    """Add a block's class sums to total[:-1], and its per-feature sums of squares to total[-1]."""
    if total is None:
        total = np.zeros((indicator.shape[0] + 1, block.shape[1]))
    total[:-1] += to_host(sparse_matmul(indicator, block))
    total[-1] += blocks.compute_squared_norms(block.T)
    return total


def add_total_scatter(total: Array | None, block: Block) -> Array:
    """Add block' @ block to the lower triangle of `total`."""
    return blocks.add_gram(total, block.T)


def add_weighted_sums(total: Array | None, block: Block, weights: Sparse) -> Array:
    """Add weights @ block to `total`."""
    return add_inplace(total, to_host(sparse_matmul(weights, block)))


def add_scatter(total: Array | None, block: Block, targets: Block, edges: Sparse) -> Array:
    """Add one block's term of a graph scatter matrix, block' @ edges @ targets, to `total`."""
    return add_inplace(total, matmul_to_host(block.T, sparse_matmul(edges, targets)))


def add_residual_scatter(total: Array | None, _: Block, targets: Block, edges: Sparse) -> Array:
    """Add R'R to the lower triangle of `total`, for one block's residuals R = edges @ targets."""
    return blocks.add_gram(total, sparse_matmul(edges, targets).T)


def project_block(block: Block, vectors: Array) -> Array:
    """Compute block @ vectors on the block's device, and return a NumPy array."""
    return matmul_to_host(block, to_device(vectors, block))


def left_multiply(coefficients: Array, block: Block) -> Array:
    """Compute coefficients @ block on the block's device, and return a NumPy array."""
    return matmul_to_host(to_device(coefficients, block), block)


def compute_sample_maxima(block: Block) -> Array:
    """Compute each sample's maximum over the features, as a NumPy array."""
    return to_host(get_namespace(block).max(block, axis=1))


def find_first_nonfinite(block: Block) -> Array:
    """Return the index of each sample's first NaN or infinite feature, or -1 if it has none."""
    nonfinite = ~to_host(get_namespace(block).isfinite(block))
    return np.where(nonfinite.any(axis=1), nonfinite.argmax(axis=1), -1)


def map_local_grams(
    function: ArrayFunction, block: Block, targets: Block, edges: Sparse, *arrays: Array
) -> Array:
    """Apply `function` to the Gram matrices of the offsets from a block's samples to neighbors.

    This is one block of `DataMatrix.map_local_grams`. `edges` has k entries for each sample.
    """
    xp, indices = get_namespace(block), edges.indices.reshape(block.shape[0], -1).astype(np.int64)
    k, d = indices.shape[1], block.shape[1]
    results = []
    for batch in make_batches(len(indices), blocks.SIZE // (2 * k * max(k, d))):
        neighbors = xp.take(targets, to_device(indices[batch].ravel(), block), axis=0)
        offsets = xp.reshape(neighbors, (-1, k, d)) - block[batch, None, :]
        grams = to_host(offsets @ xp.matrix_transpose(offsets))
        results.append(function(grams, *(a[batch] for a in arrays)))
    return np.concatenate(results)
