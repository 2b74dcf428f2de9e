"""Blockwise operations on a Dask array, which run as tasks on its cluster."""

from collections.abc import Callable
from functools import cached_property
from itertools import batched, pairwise
from typing import Any, Self

import numpy as np
from dask.base import compute, persist
from dask.delayed import Delayed, delayed

from subspan.core.arrays import (
    Array,
    ArrayFunction,
    ArrayLike,
    Sparse,
    add_inplace,
    make_batches,
    matmul,
)
from subspan.core.matrix import blocks
from subspan.core.matrix.blocks import Block, sparse_matmul, standardize_block
from subspan.core.matrix.dense import ALL, BlockReader, DataMatrix, Index
from subspan.utils import memory

BLOCKS_PER_CHUNK = 4  # scheduling a task takes about a millisecond, so a chunk is several blocks
REDUCTION_FAN_IN = 4  # partial sums per task of the tree reduction
SLABS_PER_WORKER = 16  # a worker holds several copies of a slab in addition to its chunks


class DaskMatrix(DataMatrix):
    """A data matrix whose blocks are Dask chunks. `read_block` and `submit_task` are lazy."""

    fits_in_memory = False

    @classmethod
    def from_array(cls, X: ArrayLike) -> Self:
        """Wrap a Dask array, rechunked so that each chunk has all features and a bounded size."""
        size = max(BLOCKS_PER_CHUNK * blocks.SIZE // X.shape[1], 1)
        return cls(X.rechunk((X.chunks[0] if max(X.chunks[0]) <= 2 * size else size, -1)))

    @cached_property
    def _chunks(self) -> list[Delayed]:
        """The chunks of X as delayed values."""
        return list(self.X.to_delayed().ravel())

    @cached_property
    def _chunk_offsets(self) -> Array:
        """The index in X at which each chunk starts, followed by the length of X."""
        return np.cumsum((0, *self.X.chunks[0]))

    def make_batches(self, width: int = 0) -> list[slice]:
        """Split the samples into slices within chunks, allowing for `width` outputs per sample."""
        offsets = self._chunk_offsets
        if self.sample_indices is not None:
            offsets = np.searchsorted(self.sample_indices, offsets)
        max_size = BLOCKS_PER_CHUNK * blocks.SIZE // width if width else self.shape[0]
        return [
            slice(start + batch.start, start + batch.stop)
            for start, stop in pairwise(offsets.tolist())
            if stop > start
            for batch in make_batches(stop - start, max_size)
        ]

    def compute_scatter(self, adjacency: Sparse, *, is_residual: bool = False) -> Array:
        """Compute X'AX, or X'A'AX if `is_residual` is set, one slab of features at a time.

        One pass gathers the slab S, and another sums X'AS. Gathering each sample's neighbors
        instead would need all chunks at once, many times.
        """
        (n, d), batches, graph = self.shape, self.make_batches(), delayed(adjacency).persist()
        scatter, submit = np.empty((d, d)), self.submit_task
        for features in make_batches(d, _get_slab_bytes() // (8 * n)):
            slab = submit(_apply_adjacency, graph, self.read_block(ALL, features), is_residual)
            parts = persist(*(submit(_slice_chunk, slab, batch, ALL) for batch in batches))
            pairs = {b: (self.read_block(b), part) for b, part in zip(batches, parts, strict=True)}
            scatter[:, features] = self.sum_blocks(_add_cross_product, pairs.__getitem__, batches)
        return scatter

    def read_block(self, samples: Index = ALL, features: slice = ALL) -> Block:
        """Return a delayed block, transferring only `samples`. An index array must be sorted."""
        if isinstance(samples, slice):
            samples = np.arange(*samples.indices(self.shape[0]))
        indices = samples if self.sample_indices is None else self.sample_indices[samples]
        offsets, parts = self._chunk_offsets, []
        for i, (start, stop) in enumerate(pairwise(np.searchsorted(indices, offsets))):
            if stop > start:
                local = _to_slice_if_contiguous(indices[start:stop] - offsets[i])
                parts.append(self.submit_task(_slice_chunk, self._chunks[i], local, features))
        return self.submit_task(_standardize_parts, parts, *self._get_standardization(features))

    def submit_task(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Return function(*arguments) as a delayed Dask task."""
        return delayed(function)(*arguments)

    def gather_results(self, submit: Callable[[slice], Any], batches: list[slice]) -> list[Any]:
        """Compute the delayed tasks submit(batch) together, and return their results in order."""
        return list(compute(*map(submit, batches)))

    def sum_blocks(self, add: ArrayFunction, read: BlockReader, batches: list[slice]) -> Array:
        """Sum the terms add(None, *read(batch)) over `batches`, by a tree reduction in Dask."""
        sums = [self.submit_task(add, None, *read(batch)) for batch in batches]
        while len(sums) > 1:
            operands = batched(sums, REDUCTION_FAN_IN, strict=False)
            sums = [self.submit_task(sum, list(terms)) for terms in operands]
        return np.array(sums[0].compute())

    def apply_transform(self, function: Callable[[DataMatrix], Block], width: int) -> ArrayLike:
        """Return a lazy (n_samples, width) Dask array of `function` applied to each chunk."""
        chunks, meta = (self.X.chunks[0], (width,)), self.cast_like_input(np.empty((0, 0)))
        return self.X.map_blocks(lambda X: function(DataMatrix(X)), chunks=chunks, meta=meta)


def _get_slab_bytes() -> int:
    """Return the size limit of a slab of features, as a fraction of the smallest worker's memory.

    Without a cluster, the limit is the same fraction of this machine's free memory.
    """
    try:
        from distributed import get_client

        client = get_client()
    except ImportError, ValueError:  # `get_client` raises ValueError if there is no cluster
        return memory.get_available_bytes() // SLABS_PER_WORKER
    limits = filter(None, (w["memory_limit"] for w in client.scheduler_info()["workers"].values()))
    return int(min(limits, default=memory.get_available_bytes())) // SLABS_PER_WORKER


def _apply_adjacency(adjacency: Sparse, slab: Array, is_residual: bool) -> Array:
    """Compute AS for a sparse matrix A and a slab S of features, or A'AS if `is_residual`."""
    product = sparse_matmul(adjacency, slab)
    return sparse_matmul(adjacency.T, product) if is_residual else product


def _add_cross_product(total: Array | None, left: Array, right: Array) -> Array:
    """Add left' @ right to `total`. A `total` of None starts a float64 sum."""
    return add_inplace(total, matmul(left.T, right))


def _to_slice_if_contiguous(indices: Array) -> Index:
    """Convert sorted indices to a slice if they are consecutive."""
    start, stop = indices[0], indices[-1] + 1
    return slice(start, stop) if stop - start == len(indices) else indices


def _slice_chunk(chunk: Array, samples: Index, features: slice) -> Array:
    """Return chunk[samples, features], copying a subset so that the chunk can be freed."""
    part = chunk[samples, features]
    return part if part.shape == chunk.shape else part.copy()


def _standardize_parts(parts: list[Array], *arguments: Any) -> Array:
    """Concatenate parts of chunks, and pass them with `arguments` to `standardize_block`."""
    return standardize_block(parts[0] if len(parts) == 1 else np.concatenate(parts), *arguments)
