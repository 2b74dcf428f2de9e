"""Convolution features of an image, pooled over a coarse grid."""

from dataclasses import dataclass
from itertools import product
from typing import ClassVar, Self

import numpy as np

from subspan.base.schema import NumberRange, State, dump_fields
from subspan.classification.extractors.base import FeatureExtractor, Shape
from subspan.classification.extractors.filter_bank import (
    BANK_SCHEMA,
    IMAGE_RADIUS,
    FilterBank,
    build_signal,
    compute_signal_scale,
    draw_kernels,
    load_filter_banks,
)
from subspan.core.arrays import Array, subsample_evenly
from subspan.core.linalg import TINY

N_KERNELS, GRID_SIZE = 16, 4
DILATIONS, BASE_SIZE = (1, 2, 4), 32  # for an image of that many pixels a side; larger ones scale
CONTRAST_FRACTION = 0.3
MAX_CONTRAST_SAMPLES = 32
MIN_POOLED_RESPONSE = 1e-4  # below this, the square root would amplify rounding errors


@dataclass(frozen=True, eq=False)
class ImageConvolutions(FeatureExtractor):
    """The square root of each random kernel's mean rectified response, in each cell of a grid.

    Attributes:
        shape: (height, width, n_channels).
        scale: The unit of the input values.
        banks: One for each dilation, with and without contrast normalization.
    """

    shape: Shape
    scale: float
    banks: list[FilterBank]

    schema: ClassVar = {
        "shape": [NumberRange(1, 10**9)],
        "scale": NumberRange(TINY, np.inf),
        "banks": [BANK_SCHEMA],
    }

    @classmethod
    def from_samples(cls, X: Array, shape: Shape) -> Self:
        """Draw the kernels, and estimate the contrast floors from X."""
        rng, scale, banks = np.random.default_rng(0), compute_signal_scale(X), []
        signal = build_signal(subsample_evenly(X, MAX_CONTRAST_SAMPLES), shape, scale)
        unit, n_taps = max(min(shape[:2]) // BASE_SIZE, 1), (2 * IMAGE_RADIUS + 1) ** 2 * shape[2]
        for dilation, is_normalized in product(DILATIONS, (False, True)):
            stride = unit * max(dilation // 2, 1)
            bank = FilterBank(unit * dilation, stride, True, draw_kernels(rng, n_taps, N_KERNELS))
            banks.append(bank.with_contrast_floor(signal, CONTRAST_FRACTION * is_normalized))
        return cls(shape, scale, banks)

    def build_pooling_matrix(self, bank: FilterBank) -> Array:
        """Build the bilinear weight of each patch in each cell, shape (n_cells, n_patches)."""
        counts = (bank.get_tap_indices(size, IMAGE_RADIUS).shape[1] for size in self.shape[:2])
        return np.kron(*map(_build_axis_weights, counts)).astype(np.float32)

    def transform_block(self, X: Array) -> Array:
        """Compute the pooled responses of all banks."""
        signal, features = build_signal(X, self.shape, self.scale), list[Array]()
        for bank in self.banks:
            weights = self.build_pooling_matrix(bank)
            means = np.zeros((len(weights), len(X) * bank.kernels.shape[1]), np.float32)
            zeros = means[0].copy()  # NumPy's maximum is six times as slow with a scalar
            for chunk, responses in bank.iter_responses(signal):
                means += weights[:, chunk] @ np.maximum(responses, zeros, out=responses)
            features.extend(means.reshape(len(weights), len(X), -1))
        return np.sqrt(np.hstack(features) + np.float32(MIN_POOLED_RESPONSE))

    def get_state(self) -> State:
        """Return the shape, the scale, and the kernels of each bank."""
        banks = [dump_fields(bank, BANK_SCHEMA) for bank in self.banks]
        return {"shape": self.shape, "scale": self.scale, "banks": banks}

    @classmethod
    def from_state(cls, state: State, n_features: int) -> Self:
        """Rebuild the banks."""
        banks = load_filter_banks(state["banks"], n_features)
        return cls(tuple(state["shape"]), state["scale"], banks)


def _build_axis_weights(n_patches: int) -> Array:
    """Build triangular windows along one axis, each with a sum of 1, shape (n_cells, n_patches)."""
    n_cells = min(GRID_SIZE, n_patches)
    positions = (np.arange(n_patches) + 0.5) * n_cells / n_patches - 0.5
    weights = np.maximum(1 - np.abs(positions - np.arange(n_cells)[:, None]), 0)
    return weights / weights.sum(axis=1, keepdims=True)
