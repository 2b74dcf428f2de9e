"""Blockwise operations on an array API array, such as a PyTorch tensor, on its device."""

import numpy as np

from subspan.core.arrays import Array, make_batches
from subspan.core.matrix import blocks
from subspan.core.matrix.blocks import Block, get_namespace, to_device
from subspan.core.matrix.dense import DataMatrix, Index


class DeviceMatrix(DataMatrix):
    """A data matrix whose blocks stay on the device. Only their products are copied to the host."""

    def _read_raw(self, samples: Index, features: slice) -> Block:
        """Slice or gather a block of the input array on its device, without standardizing it."""
        if isinstance(samples, slice):
            return self.X[samples, features]
        return get_namespace(self.X).take(self.X[:, features], to_device(samples, self.X), axis=0)

    def to_device(self, values: Array) -> Block:
        """Copy a NumPy array to the device that holds X, in the same dtype."""
        return get_namespace(self.X).asarray(np.ascontiguousarray(values), device=self.X.device)

    def cast_like_input(self, result: Array) -> Block:
        """Copy a NumPy result to the input's device, as float32 only if the input is float32."""
        return self.to_device(super().cast_like_input(result))

    def apply_linear_map(self, mean: Array, components: Array) -> Block:
        """Compute (X - mean) @ components' on the input's device, one block at a time."""
        X, xp = self.X, get_namespace(self.X)
        origin, vectors = self.cast_like_input(mean), self.cast_like_input(components).T
        batches = make_batches(X.shape[0], blocks.SIZE // X.shape[1])
        parts = [(xp.astype(X[batch, :], origin.dtype) - origin) @ vectors for batch in batches]
        rounding_error = np.einsum("kj,j->k", components, super().cast_like_input(mean) - mean)
        return xp.concat(parts) + self.cast_like_input(rounding_error)
