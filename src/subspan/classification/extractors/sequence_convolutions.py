"""Convolution features of a sequence, pooled over all positions.

The proportion of positive values (PPV) and its biases follow MiniRocket (Dempster, Schmidt and Webb
2021), and the use of first differences follows MultiRocket (Tan et al. 2022).
"""

from dataclasses import dataclass
from itertools import product
from typing import ClassVar, NamedTuple, Self

import numpy as np

from subspan.base.schema import NumberRange, State, Tensor, dump_fields
from subspan.classification.extractors.base import FeatureExtractor, Shape
from subspan.classification.extractors.filter_bank import (
    BANK_SCHEMA,
    SEQUENCE_RADIUS,
    FilterBank,
    build_signal,
    compute_signal_scale,
    draw_kernels,
    load_filter_banks,
)
from subspan.core.arrays import Array, subsample_evenly
from subspan.core.linalg import TINY

N_DILATIONS, N_KERNELS, N_BIASES = 8, 24, 3
CONTRAST_FRACTION = 0.05
MIN_PATCHES = 48  # a larger stride would make the proportions too coarse
MAX_BIAS_VALUES = 3000  # of the input, from which the biases are estimated
MIN_BIAS_SAMPLES = 6
BIAS_OFFSET = 1e-3  # in standard deviations; keeps a bias away from responses that tie with it


class PooledBank(NamedTuple):
    """A filter bank on the values (`order` 0) or their differences (1), with its PPV biases."""

    filters: FilterBank
    order: int
    biases: Array  # shape (n_biases, n_kernels)

    def compute_features(self, signal: Array) -> Array:
        """Pool each kernel's responses: their maximum, and their count above each bias."""
        n_samples, n_kernels = signal.shape[-1], self.biases.shape[1]
        biases = np.tile(self.biases, n_samples)
        maximums, counts = np.full(biases.shape[1], -np.inf, "f4"), np.zeros(biases.shape, "f4")
        for _, responses in self.filters.iter_responses(np.diff(signal, self.order, axis=0)):
            np.maximum(maximums, responses.max(axis=0), out=maximums)
            for count, bias in zip(counts, biases, strict=True):
                count += (responses > bias).view(np.uint8).sum(axis=0, dtype=np.uint8)
        return np.hstack([pooled.reshape(n_samples, n_kernels) for pooled in (maximums, *counts)])


@dataclass(frozen=True, eq=False)
class SequenceConvolutions(FeatureExtractor):
    """How often, and how strongly, each of many short random patterns occurs in a sequence.

    Attributes:
        scale: The unit of the input values.
        banks: One for each dilation and order of differences, with and without contrast
            normalization. Every second bank skips the patches that overlap the ends.
    """

    scale: float
    banks: list[PooledBank]

    schema: ClassVar = {
        "scale": NumberRange(TINY, np.inf),
        "banks": [
            BANK_SCHEMA | {"order": NumberRange(0, 1), "biases": Tensor("biases", "kernels")}
        ],
    }

    @classmethod
    def from_samples(cls, X: Array, shape: Shape, n_dilations: int = N_DILATIONS) -> Self:
        """Draw the kernels, and set their biases at random quantiles of the responses to X."""
        rng, scale, banks = np.random.default_rng(0), compute_signal_scale(X), []
        samples = subsample_evenly(X, max(MAX_BIAS_VALUES // X.shape[1], MIN_BIAS_SAMPLES))
        signal, extent = build_signal(samples, shape, scale), 2 * SEQUENCE_RADIUS
        max_dilation = max((shape[0] - 2) / extent, 1)
        dilations = np.geomspace(1, max_dilation, n_dilations).astype(int).tolist()
        for (i, dilation), order, is_normalized in product(enumerate(dilations), (0, 1), (0, 1)):
            differences = np.diff(signal, order, axis=0)
            stride = max(min(dilation // 2, len(differences) // MIN_PATCHES), 1)
            has_interior = len(differences) > extent * dilation
            is_padded = (i + order + is_normalized) % 2 == 0 or not has_interior
            kernels = draw_kernels(rng, extent + 1, N_KERNELS)
            filters = FilterBank(dilation, stride, is_padded, kernels)
            if is_normalized:
                filters = filters.with_contrast_floor(differences, CONTRAST_FRACTION)
            banks.append(PooledBank(filters, order, _draw_biases(rng, filters, differences)))
        return cls(scale, banks)

    def transform_block(self, X: Array) -> Array:
        """Compute the pooled responses of all banks."""
        signal = build_signal(X, X.shape[1:], self.scale)
        return np.hstack([bank.compute_features(signal) for bank in self.banks])

    def get_state(self) -> State:
        """Return the scale, and the kernels and biases of each bank."""
        banks = [
            dump_fields(filters, BANK_SCHEMA) | {"order": order, "biases": biases}
            for filters, order, biases in self.banks
        ]
        return {"scale": self.scale, "banks": banks}

    @classmethod
    def from_state(cls, state: State, n_features: int) -> Self:
        """Rebuild the banks."""
        pairs = zip(load_filter_banks(state["banks"], n_features), state["banks"], strict=True)
        banks = [PooledBank(filters, bank["order"], bank["biases"]) for filters, bank in pairs]
        return cls(state["scale"], banks)


def _draw_biases(rng: np.random.Generator, filters: FilterBank, signal: Array) -> Array:
    """Draw evenly spaced quantiles of each kernel's responses, shape (n_biases, n_kernels)."""
    chunks = [responses.reshape(-1, N_KERNELS) for _, responses in filters.iter_responses(signal)]
    responses = np.sort(np.concatenate(chunks).T.copy())
    levels = (rng.random((N_KERNELS, 1)) + np.arange(N_BIASES)) / N_BIASES
    quantiles = np.take_along_axis(responses, (levels * responses.shape[1]).astype(int), axis=1)
    return quantiles.T + BIAS_OFFSET * responses.std(axis=1)
