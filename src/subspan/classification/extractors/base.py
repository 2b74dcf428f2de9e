"""The interface of a feature extractor, and its evaluation in blocks."""

from abc import ABC, abstractmethod
from typing import ClassVar, Self

import numpy as np

from subspan.base.schema import Schema, State
from subspan.core.arrays import Array, make_batches
from subspan.utils import threads

MIN_BLOCK_SAMPLES, MAX_BLOCK_SAMPLES = 32, 128
MAX_BLOCK_VALUES = 1 << 18  # input values in a block, which bounds a worker's memory

# The shape of a sample: () if unordered, (length,), or (height, width, n_channels).
type Shape = tuple[int, ...]


class FeatureExtractor(ABC):
    """A map of each sample to new features, whose parameters are estimated without labels."""

    schema: ClassVar[dict[str, Schema]]

    @classmethod
    @abstractmethod
    def from_samples(cls, X: Array, shape: Shape) -> Self:
        """Estimate the parameters from samples X, whose features are arranged in `shape`."""

    @classmethod
    @abstractmethod
    def from_state(cls, state: State, n_features: int) -> Self:
        """Rebuild an extractor from a `state` that matches `schema`, or raise StateError."""

    @abstractmethod
    def get_state(self) -> State:
        """Return the parameters to save."""

    @abstractmethod
    def transform_block(self, X: Array) -> Array:
        """Compute the features of a few float64 samples."""

    def transform(self, X: Array) -> Array:
        """Compute float32 features of X in parallel blocks, shape (n_samples, n_outputs)."""
        size = max(-(-len(X) // threads.MIN_PARALLEL_ITEMS), MIN_BLOCK_SAMPLES)
        size = min(size, MAX_BLOCK_SAMPLES, MAX_BLOCK_VALUES // X.shape[1])

        def transform_batch(batch: slice) -> Array:
            """Transform one block. Its products are too small for more than one BLAS thread."""
            with threads.limit_blas_threads():
                return self.transform_block(X[batch].astype(np.float64))

        blocks = threads.parallel_map(transform_batch, make_batches(len(X), size))
        return np.concatenate(blocks, dtype=np.float32)
