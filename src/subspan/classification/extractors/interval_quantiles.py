"""Quantiles over dyadic intervals of a sequence (QUANT: Dempster, Schmidt and Webb 2024)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft
from scipy.ndimage import uniform_filter1d

from subspan.base.schema import State, Tensor, check_state
from subspan.classification.extractors.base import FeatureExtractor, Shape
from subspan.core.arrays import Array

N_LEVELS = 6  # level k has intervals of 1 / 2^k of the length, which overlap by half
VALUES_PER_QUANTILE, MAX_QUANTILES = 4, 16  # in each interval
SLOPE_WINDOW = 5  # first differences are averaged over this many values


@dataclass(frozen=True, eq=False)
class IntervalQuantiles(FeatureExtractor):
    """The distribution of a sequence's values, differences and Fourier amplitudes, by interval.

    QUANT feeds these to trees. A linear or kernel learner needs their heavy tails bounded, so each
    quantile q becomes tanh((q - center) / scale).

    Attributes:
        centers: The median of each quantile.
        scales: Its mean absolute deviation.
    """

    centers: Array
    scales: Array

    schema: ClassVar = {"centers": Tensor("width"), "scales": Tensor("width")}

    @classmethod
    def from_samples(cls, X: Array, shape: Shape) -> Self:
        """Estimate the center and the scale of each quantile from X."""
        quantiles = compute_interval_quantiles(X)
        centers = np.median(quantiles, axis=0)
        scales = np.abs(quantiles - centers).mean(axis=0)
        return cls(centers, np.where(scales > 0, scales, 1))

    def transform_block(self, X: Array) -> Array:
        """Compute the bounded quantiles."""
        return np.tanh((compute_interval_quantiles(X) - self.centers) / self.scales)

    def get_state(self) -> State:
        """Return the centers and the scales."""
        return {"centers": self.centers, "scales": self.scales}

    @classmethod
    def from_state(cls, state: State, n_features: int) -> Self:
        """Rebuild the extractor."""
        check_state(state["scales"].min() > 0, "a scale of the quantiles is not positive")
        return cls(state["centers"], state["scales"])


def compute_interval_quantiles(X: Array) -> Array:
    """Compute the quantiles of each interval of four representations of each sample of X."""
    slopes = uniform_filter1d(np.diff(X), SLOPE_WINDOW, mode="nearest")
    features = []
    for values in X, slopes, np.diff(X, 2), np.sqrt(np.abs(fft.rfft(X))):
        for starts, length, ranks in iter_interval_levels(values.shape[1]):
            intervals = sliding_window_view(values, length, axis=1)[:, starts]
            intervals.sort()
            quantiles = intervals[:, :, ranks]
            # Every second quantile describes the interval's shape, regardless of its level.
            quantiles[:, :, 1::2] -= intervals.mean(axis=2, keepdims=True)
            features.append(quantiles.reshape(len(X), -1))
    return np.hstack(features)


def iter_interval_levels(size: int) -> Iterator[tuple[Array, int, Array]]:
    """Yield each level's interval starts, interval length, and the ranks of its quantiles."""
    for level in range(min(N_LEVELS, size.bit_length())):
        length = size >> level
        starts = np.linspace(0, size - length, 2 ** (level + 1) - 1).round().astype(int)
        count = min(1 + (length - 1) // VALUES_PER_QUANTILE, MAX_QUANTILES)
        ranks = np.linspace(0, length - 1, count) if count > 1 else np.array([length // 2])
        yield starts, length, ranks.round().astype(int)
