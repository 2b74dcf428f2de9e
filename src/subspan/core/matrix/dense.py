"""Blockwise operations on a NumPy array or memory map, and the base class for other array types."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any, Self

import numpy as np
from scipy import sparse

from subspan.core.arrays import (
    Array,
    ArrayFunction,
    ArrayLike,
    Sparse,
    add_inplace,
    compute_squared_norms,
    make_batches,
    matmul,
    symmetrize_lower,
)
from subspan.core.labels import build_indicator_matrix
from subspan.core.matrix import blocks, reductions
from subspan.core.matrix.blocks import Block, standardize_block, to_host
from subspan.core.matrix.moments import Moments
from subspan.utils import threads

ALL = slice(None)
type Index = slice | Array
type BlockReader = Callable[[slice], tuple[Any, ...]]  # maps a batch to the arguments of its task

MAX_IN_MEMORY_BLOCKS = 64  # up to this size, a standardized copy of X may be cached
MIN_BLOCK_SAMPLES = 512  # with fewer, updating the d x d sum dominates the time in BLAS
MIN_BLOCK_FEATURES = 1024  # the same limit for the n x n sum
REFERENCES_PER_BLOCK = 16_384  # samples that a block of queries is compared with at once
# Data with this many features, and up to this many samples per feature, is read as one block: its
# products outweigh the copying, so BLAS's threads are faster than blocks on worker threads.
MIN_SINGLE_BLOCK_FEATURES, MAX_SINGLE_BLOCK_ASPECT = 256, 16
MAX_THREADED_FEATURES = 1500  # each worker holds a d x d sum, so wider data uses BLAS's threads
# Subtracting an offset after a sum loses as many digits as the offset exceeds the result by
# (catastrophic cancellation). These ratios lose 3 and 4 of float64's 16 digits.
CANCELLATION_VARIANCE_RATIO, CANCELLATION_OFFSET_RATIO = 1e3, 1e4


@dataclass(frozen=True, eq=False)
class DataMatrix:
    """The matrix (X[sample_indices] - mean) * weights, evaluated lazily in blocks.

    It is materialized only if X is already in memory. In the methods' equations, X denotes this
    standardized matrix, of shape (n_samples, n_features).

    Attributes:
        X: The input array.
        mean: Shape (n_features,), or None for no centering.
        weights: Shape (n_features,), or None for no scaling.
        sample_indices: The selected samples, or None for all.
        dtype: The name of the blocks' dtype.
    """

    X: ArrayLike
    mean: Array | None = None
    weights: Array | None = None
    sample_indices: Array | None = None
    dtype: str = "float64"

    @property
    def shape(self) -> tuple[int, int]:
        """(n_samples, n_features), counting only the selected samples."""
        n, d = self.X.shape
        return n if self.sample_indices is None else len(self.sample_indices), d

    @property
    def is_wide(self) -> bool:
        """Whether n_samples <= n_features."""
        return self.shape[0] <= self.shape[1]

    @property
    def is_float32(self) -> bool:
        """Whether the input array has dtype float32."""
        return str(self.X.dtype).endswith("float32")

    def select_samples(self, indices: Array) -> Self:
        """Return a matrix of the samples at `indices`, without centering or feature weights."""
        indices = indices if self.sample_indices is None else self.sample_indices[indices]
        return type(self)(self.X, sample_indices=indices)

    # Reading and scheduling, which a subclass overrides for its array type.

    def make_batches(self, width: int = 0) -> list[slice]:
        """Split the samples into block-sized slices, allowing for `width` outputs per sample."""
        n, d = self.shape
        if self.is_single_block and not self.is_wide and width <= d:
            return [ALL]
        min_size = 1 if self.is_wide else min(d, MIN_BLOCK_SAMPLES)
        return make_batches(n, max(blocks.SIZE // max(d, width), min_size))

    def read_block(self, samples: Index = ALL, features: slice = ALL) -> Block:
        """Return the centered and weighted values of the specified samples and features."""
        if samples is ALL and features is ALL and self.is_single_block:
            return self._materialized
        return self._read_standardized(samples, features)

    def _read_standardized(self, samples: Index, features: slice) -> Block:
        """Read a block from the input array, and center and weight it."""
        indices = samples if self.sample_indices is None else self.sample_indices[samples]
        raw = self._read_raw(indices, features)
        return standardize_block(raw, *self._get_standardization(features))

    def _read_raw(self, samples: Index, features: slice) -> Block:
        """Return a dense block of the input array, without centering or weights."""
        return self.X[samples, features]

    def _get_standardization(self, features: slice) -> tuple[Array | None, Array | None, str]:
        """Return the mean, weights and dtype that `standardize_block` needs for `features`."""
        mean, weights = (None if a is None else a[features] for a in (self.mean, self.weights))
        return mean, weights, self.dtype

    @property
    def fits_in_memory(self) -> bool:
        """Whether X is dense, in memory, and small enough to cache a standardized copy."""
        is_small = math.prod(self.shape) <= MAX_IN_MEMORY_BLOCKS * blocks.SIZE
        return is_small and not isinstance(self.X, np.memmap)

    @property
    def is_single_block(self) -> bool:
        """Whether products with X use a cached copy of the entire standardized matrix."""
        n, d = self.shape
        is_compact = d >= MIN_SINGLE_BLOCK_FEATURES and n <= MAX_SINGLE_BLOCK_ASPECT * d
        return self.fits_in_memory and (self.is_wide or is_compact)

    @cached_property
    def _materialized(self) -> Block:
        """The entire standardized matrix."""
        if self.sample_indices is None or not isinstance(self.X, np.ndarray):
            return self._read_standardized(ALL, ALL)
        result = np.empty(self.shape, self.dtype)
        self.gather_results(
            lambda batch: np.copyto(result[batch], self._read_standardized(batch, ALL)),
            make_batches(self.shape[0], blocks.SIZE // self.shape[1]),
        )
        return result

    def to_device(self, values: Array) -> Block:
        """Copy a NumPy array to the device that holds X, if that is not the host."""
        return values

    def submit_task(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call function(*arguments). On a cluster, the call is deferred until `gather_results`."""
        return function(*arguments)

    def gather_results(self, submit: Callable[[slice], Any], batches: list[slice]) -> list[Any]:
        """Evaluate submit(batch), which may return a deferred task, for each batch in order."""
        return list(map(submit, batches)) if self.is_wide else threads.parallel_map(submit, batches)

    def sum_blocks(self, add: ArrayFunction, read: BlockReader, batches: list[slice]) -> Array:
        """Accumulate total = add(total, *read(batch)) over `batches`, starting from None."""

        def sum_partition(partition: Iterable[slice]) -> Any:
            return reduce(lambda total, batch: add(total, *read(batch)), partition, None)

        if self.is_wide or self.shape[1] > MAX_THREADED_FEATURES:
            return sum_partition(batches)
        return reduce(add_inplace, threads.map_partitions(sum_partition, batches))

    def _sum_sample_blocks(self, add: ArrayFunction, *matrices: Sparse) -> Array:
        """Accumulate add(total, block, *columns) over the blocks of samples.

        `columns` are the block's columns of each sparse (m, n_samples) matrix in `matrices`.
        """

        def read_batch(batch: slice) -> tuple[Any, ...]:
            return self.read_block(batch), *(matrix[:, batch] for matrix in matrices)

        return self.sum_blocks(add, read_batch, self.make_batches())

    def make_reference_readers(self) -> list[tuple[slice, Callable[[], Block]]]:
        """Return (batch, reader) pairs for the blocks that a neighbor search reads repeatedly."""
        if not self.fits_in_memory:
            batches = self.make_batches(width=blocks.SIZE // REFERENCES_PER_BLOCK)
            return [(batch, partial(self.read_block, batch)) for batch in batches]
        batches = make_batches(self.shape[0], REFERENCES_PER_BLOCK)
        return [(batch, partial(self._materialized.__getitem__, (batch, ALL))) for batch in batches]

    def _make_adjacency_reader(self, adjacency: Sparse) -> BlockReader:
        """Return a function that reads a batch's samples, their neighbors, and the edges between.

        The column indices of the edges refer to the block of neighbors.
        """
        if self.fits_in_memory:
            X = self._materialized
            return lambda batch: (X[batch, :], X, adjacency[batch])

        def read_batch(batch: slice) -> tuple[Block, Block, Sparse]:
            """Read only the samples that `batch` has edges to, and renumber those edges."""
            edges = adjacency[batch]
            targets, columns = np.unique(edges.indices, return_inverse=True)
            shape = edges.shape[0], len(targets)
            edges = sparse.csr_array((edges.data, columns, edges.indptr), shape)
            return self.read_block(batch), self.read_block(targets), edges

        return read_batch

    def _make_feature_batches(self) -> list[slice]:
        """Split the features into block-sized slices, or return one slice if X fits in memory."""
        size = max(blocks.SIZE // self.shape[0], MIN_BLOCK_FEATURES)
        return [ALL] if self.fits_in_memory else make_batches(self.shape[1], size)

    def _read_features(self, features: slice) -> Block:
        """Return the standardized block of all samples for one batch of features."""
        return self._materialized if features is ALL else self.read_block(ALL, features)

    # Operations of `fit`. Each returns NumPy arrays.

    def _stack_blocks(self, function: ArrayFunction, *arrays: Array, width: int = 0) -> Array:
        """Apply `function` to each block, on its device, and concatenate the results.

        The parameters are those of `map_blocks`.
        """

        def submit_batch(batch: slice) -> Any:
            return self.submit_task(function, self.read_block(batch), *(a[batch] for a in arrays))

        return np.concatenate(self.gather_results(submit_batch, self.make_batches(width)))

    def map_blocks(
        self, function: ArrayFunction, *arrays: Array, vectors: Array | None = None, width: int = 0
    ) -> Array:
        """Apply `function` to each block of samples as a NumPy array, and concatenate the results.

        Parameters:
            function: Called with a block and the corresponding slice of each of `arrays`.
            arrays: Additional per-sample arguments, each of length n_samples.
            vectors: If not None, blocks are first projected onto these (n_features, k) vectors,
                on their device.
            width: The number of intermediate values per sample, which limits the block size.
        """

        def apply_on_host(block: Block, *arguments: Array) -> Array:
            block = block if vectors is None else reductions.project_block(block, vectors)
            return function(to_host(block), *arguments)

        return self._stack_blocks(apply_on_host, *arrays, width=width)

    def take_samples(self, indices: Array) -> Array:
        """Return X[indices] as a dense NumPy array, for a small array of sorted indices."""
        task = self.submit_task(to_host, self.read_block(indices))
        return self.gather_results(lambda _: task, [ALL])[0]

    def compute_order_statistics(self, indices: Array, ranks: list[int]) -> Array:
        """Compute order statistics of each feature of the input, without centering or weights.

        Parameters:
            indices: A small array of sorted sample indices.
            ranks: Positions in the ascending values of those samples.

        Returns:
            Shape (len(ranks), n_features).
        """
        samples = self.select_samples(indices).take_samples(np.arange(len(indices)))
        return np.sort(samples, axis=0)[ranks]

    def compute_moments(self, labels: Array) -> Moments:
        """Compute each feature's mean, variance and between-class variance for class `labels`."""
        moments = self._compute_shifted_moments(None, labels)
        with np.errstate(invalid="ignore", over="ignore"):
            if not (moments.mean**2 > CANCELLATION_VARIANCE_RATIO * moments.variance).any():
                return moments
        # Shifting by the first sample avoids the cancellation that a large mean causes.
        return self._compute_shifted_moments(self.take_samples(np.array([0]))[0], labels)

    def _compute_shifted_moments(self, origin: Array | None, labels: Array) -> Moments:
        """Compute the moments in one pass, from sums of X - origin. None means no shift."""
        shifted, indicator = replace(self, mean=origin), build_indicator_matrix(labels)
        n, counts = len(labels), np.bincount(labels)
        with np.errstate(invalid="ignore", over="ignore"):
            totals = shifted._sum_sample_blocks(reductions.add_moments, indicator)
            sums, squares = totals[:-1], totals[-1]
            offset = sums.sum(axis=0) / n
            sums -= counts[:, None] * offset
            between = np.einsum("kj,kj,k->j", sums, sums, 1 / counts) / n
            mean = offset if origin is None else origin + offset
            return Moments(mean, squares / n - offset**2, between, sums)

    def compute_gram(self) -> Array:
        """Compute the Gram matrix XX', shape (n_samples, n_samples)."""
        if self.is_single_block:
            return _compute_gram_in_dtype(self._materialized, self.dtype)
        batches = self._make_feature_batches()
        gram = self.sum_blocks(blocks.add_gram, lambda part: (self._read_features(part),), batches)
        return symmetrize_lower(gram)

    def compute_cross_gram(self, other: Self) -> Array:
        """Compute the inner products X @ other', shape (n_samples, n_other_samples).

        `other` must be small, and have the same array type, mean and weights.
        """
        return self.project(other._materialized.T)

    def compute_total_scatter(self) -> Array:
        """Compute the total scatter matrix X'X, shape (n_features, n_features)."""
        if self.is_single_block:
            return _compute_gram_in_dtype(self._materialized.T, self.dtype)
        return symmetrize_lower(self._sum_sample_blocks(reductions.add_total_scatter))

    def compute_weighted_sums(self, weights: Sparse) -> Array:
        """Compute weights @ X, shape (m, n_features), for sparse (m, n_samples) with a small m."""
        return self._sum_sample_blocks(reductions.add_weighted_sums, weights.tocsc())

    def compute_scatter(self, adjacency: Sparse, *, is_residual: bool = False) -> Array:
        """Compute the graph scatter matrix X'AX.

        Parameters:
            adjacency: A, sparse (n_samples, n_samples).
            is_residual: Compute X'A'AX instead.

        Returns:
            Shape (n_features, n_features).
        """
        add = reductions.add_residual_scatter if is_residual else reductions.add_scatter
        scatter = self.sum_blocks(add, self._make_adjacency_reader(adjacency), self.make_batches())
        return symmetrize_lower(scatter) if is_residual else scatter

    def map_local_grams(self, indices: Array, function: ArrayFunction, *arrays: Array) -> Array:
        """Apply `function` to the neighborhood Gram matrices by block, and concatenate the results.

        For sample i, G[i, a, b] = (x_j - x_i) . (x_l - x_i), where j and l are its neighbors
        indices[i, a] and indices[i, b].

        Parameters:
            indices: Neighbor indices, shape (n_samples, k).
            function: Called with G, shape (block_size, k, k), and a slice of each of `arrays`.
            arrays: Additional per-sample arguments, each of length n_samples.
        """
        (n, k), d = indices.shape, self.shape[1]
        graph = sparse.csr_array((np.ones(n * k), indices.ravel(), np.arange(n + 1) * k), (n, n))
        read, batches = self._make_adjacency_reader(graph), self.make_batches(k * d // 2)

        def submit_batch(batch: slice) -> Any:
            arguments = *read(batch), *(a[batch] for a in arrays)
            return self.submit_task(reductions.map_local_grams, function, *arguments)

        return np.concatenate(self.gather_results(submit_batch, batches))

    def project(self, vectors: Array) -> Array:
        """Compute X @ vectors, shape (n_samples, k), for `vectors` of shape (n_features, k)."""
        vectors = np.ascontiguousarray(vectors, dtype=self.dtype)
        if self.is_single_block:
            return reductions.project_block(self._materialized, vectors)
        return self._stack_blocks(partial(reductions.project_block, vectors=vectors))

    def left_multiply(self, coefficients: Array) -> Array:
        """Compute coefficients @ X, shape (k, n_features), for a dense (k, n_samples) matrix."""
        submit = partial(self.submit_task, reductions.left_multiply, coefficients)
        batches = self._make_feature_batches()
        parts = self.gather_results(lambda b: submit(self._read_features(b)), batches)
        return np.asarray(parts[0] if len(parts) == 1 else np.hstack(parts), np.float64)

    def compute_squared_norms(self) -> Array:
        """Compute each sample's squared Euclidean norm, shape (n_samples,)."""
        return self._stack_blocks(blocks.compute_squared_norms)

    def compute_sample_maxima(self) -> Array:
        """Compute each sample's maximum over the features, shape (n_samples,)."""
        return self._stack_blocks(reductions.compute_sample_maxima)

    def find_nonfinite(self) -> Array:
        """Return (sample, feature) index pairs of NaN or infinite values, sorted by sample.

        Each affected sample has at least one pair.
        """
        features = self._stack_blocks(reductions.find_first_nonfinite)
        return np.column_stack([np.arange(len(features)), features])[features >= 0]

    # Operations of `transform`. Each returns the input's array type, in float32 for float32 input.

    def apply_transform(self, function: Callable[[DataMatrix], Block], width: int) -> ArrayLike:
        """Call `function`, which returns shape (n_samples, width), on X; lazily for Dask input."""
        return function(self)

    def cast_like_input(self, result: Array) -> Block:
        """Convert a NumPy result to the input's device, as float32 only if the input is float32."""
        return result.astype(np.float32 if self.is_float32 else np.float64, copy=False)

    def apply_linear_map(self, mean: Array, components: Array) -> Block:
        """Compute (X - mean) @ components' on the unstandardized input array.

        Parameters:
            mean: Shape (n_features,).
            components: Shape (n_components, n_features).

        Returns:
            Shape (n_samples, n_components).
        """
        if self.X.dtype == np.float64 and type(self.X) is np.ndarray:
            # Centering after the product avoids a copy, and is accurate unless the offset is large.
            result = matmul(self.X, components.T)
            result -= matmul(components, mean[:, None])[:, 0]
            offsets = np.sqrt(compute_squared_norms(components) * np.sum(mean**2))
            scales = np.abs(result[:100]).max(axis=0, initial=0)
            if (offsets <= CANCELLATION_OFFSET_RATIO * scales).all():
                return result
        # Subtract the rounded mean before the product, and its float32 rounding error after it.
        rounded, vectors = self.cast_like_input(mean), self.cast_like_input(components).T
        batches = make_batches(self.shape[0], blocks.SIZE // self.shape[1])
        parts = [matmul(self.X[batch] - rounded, vectors) for batch in batches]
        result = parts[0] if len(parts) == 1 else np.concatenate(parts)
        if self.is_float32:
            result += self.cast_like_input(np.einsum("kj,j->k", components, rounded - mean))
        return result


def _compute_gram_in_dtype(block: Block, dtype: str) -> Array:
    """Compute block @ block' as a NumPy array of the block's `dtype`."""
    return symmetrize_lower(blocks.add_gram(np.zeros((block.shape[0],) * 2, dtype), block))
