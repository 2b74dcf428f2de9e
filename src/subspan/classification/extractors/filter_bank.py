"""Random convolution kernels at one dilation (ROCKET: Dempster, Petitjean and Webb 2020).

A *signal* holds a block of samples with the sample axis last, so that every step is vectorized
over the samples: shape (length, n_samples), or (height, width, n_channels, n_samples).
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.ndimage import uniform_filter

from subspan.base.schema import Field, NumberRange, State, Tensor, check_state, load_fields
from subspan.classification.extractors.base import Shape
from subspan.core.arrays import Array, make_batches

SEQUENCE_RADIUS, IMAGE_RADIUS = 4, 1  # kernels have 9 or 3 x 3 taps
MAX_CHUNK_RESPONSES = 1 << 17  # so that a chunk of float32 responses stays in the CPU cache
MAX_CHUNK_POSITIONS = 255  # so that a count over a chunk fits in one byte
MAX_STANDARDIZED_VALUE = 1e15  # so that the square of a gross outlier fits in float32

BANK_SCHEMA = {
    "dilation": Field("dilation", NumberRange(1, 10**9)),
    "stride": Field("stride", NumberRange(1, 10**9)),
    "is_padded": Field("is_padded", bool),
    "kernels": Field("kernels", Tensor("taps", "kernels")),
    "contrast_floor": Field("contrast_floor", NumberRange(0.0, np.inf)),
}


@dataclass(frozen=True, eq=False)
class FilterBank:
    """Kernels that are applied to the same patches of a signal.

    The signal is first averaged over windows of `dilation` values, so that a wide kernel sees the
    coarse shape and not the noise, and so that its responses can be sampled at `stride`.

    Attributes:
        dilation: The distance between adjacent taps.
        stride: The distance between adjacent patches.
        is_padded: Whether patches may overlap the border, whose values are then repeated.
        kernels: Shape (n_taps, n_kernels).
        contrast_floor: If positive, each patch is divided by its norm plus this value, so that the
            responses describe its shape and not its amplitude.
    """

    dilation: int
    stride: int
    is_padded: bool
    kernels: Array
    contrast_floor: float = 0.0

    def with_contrast_floor(self, signal: Array, fraction: float) -> Self:
        """Return a bank whose contrast floor is `fraction` of the mean patch norm in `signal`."""
        norms = [_compute_norms(patches).ravel() for _, patches in self._iter_patches(signal)]
        return replace(self, contrast_floor=fraction * float(np.concatenate(norms).mean()))

    def get_tap_indices(self, size: int, radius: int) -> Array:
        """Return the index of each tap of each patch along one axis, shape (n_taps, n_patches)."""
        margin = 0 if self.is_padded else radius * self.dilation
        offsets = self.dilation * np.arange(-radius, radius + 1)
        return np.clip(
            offsets[:, None] + np.arange(margin, size - margin, self.stride), 0, size - 1
        )

    def get_patch_indices(self, shape: Shape) -> Array:
        """Return the flat index of each tap of each patch, shape (n_taps, n_patches)."""
        if len(shape) == 1:
            return self.get_tap_indices(shape[0], SEQUENCE_RADIUS)
        height, width, n_channels = shape
        rows, columns = (self.get_tap_indices(size, IMAGE_RADIUS) for size in (height, width))
        pixels = rows[:, None, :, None] * width + columns[None, :, None, :]
        pixels = pixels.reshape(len(rows) * len(columns), 1, -1)
        return (pixels * n_channels + np.arange(n_channels)[:, None]).reshape(-1, pixels.shape[2])

    def iter_responses(self, signal: Array) -> Iterator[tuple[slice, Array]]:
        """Yield each chunk of patches, and its responses (n_patches, n_samples * n_kernels)."""
        for chunk, patches in self._iter_patches(signal):
            if self.contrast_floor:
                patches /= _compute_norms(patches) + np.float32(self.contrast_floor)
            responses = patches.reshape(len(patches), -1).T @ self.kernels
            yield chunk, responses.reshape(patches.shape[1], -1)

    def _iter_patches(self, signal: Array) -> Iterator[tuple[slice, Array]]:
        """Yield each chunk of patches minus their central tap, (n_taps, n_patches, n_samples)."""
        shape, n_samples = signal.shape[:-1], signal.shape[-1]
        smoothed = uniform_filter(signal, self.dilation, mode="nearest", axes=range(len(shape[:2])))
        values = smoothed.reshape(-1, n_samples).astype(np.float32)
        indices = self.get_patch_indices(shape)
        size = min(MAX_CHUNK_RESPONSES // (n_samples * self.kernels.shape[1]), MAX_CHUNK_POSITIONS)
        for chunk in make_batches(indices.shape[1], size):
            patches = values.take(indices[:, chunk], axis=0)
            patches -= patches[len(patches) // 2].copy()
            yield chunk, patches


def load_filter_banks(states: list[State], n_features: int) -> list[FilterBank]:
    """Rebuild stored banks for samples of `n_features` values, or raise StateError."""
    banks = [FilterBank(**load_fields(state, BANK_SCHEMA)) for state in states]
    is_valid = bool(banks) and all(bank.dilation <= n_features for bank in banks)
    check_state(is_valid, f"the extractor has no bank, or a dilation above {n_features}")
    return banks


def draw_kernels(rng: np.random.Generator, n_taps: int, n_kernels: int) -> Array:
    """Draw Gaussian kernels with a zero sum, which ignore a constant offset."""
    kernels = rng.normal(size=(n_taps, n_kernels))
    return (kernels - kernels.mean(axis=0)).astype(np.float32)


def compute_signal_scale(X: Array) -> float:
    """Compute the mean standard deviation within a sample of X, or 1 if that is 0."""
    return float(X.std(axis=1).mean()) or 1.0


def build_signal(X: Array, shape: Shape, scale: float) -> Array:
    """Center each sample of X, divide by `scale`, and arrange the samples as a signal."""
    standardized = (X - X.mean(axis=1, keepdims=True)) / scale
    np.clip(standardized, -MAX_STANDARDIZED_VALUE, MAX_STANDARDIZED_VALUE, out=standardized)
    return np.ascontiguousarray(standardized.T).reshape(*shape, len(X))


def _compute_norms(patches: Array) -> Array:
    """Compute the Euclidean norm of each patch, shape (n_patches, n_samples)."""
    return np.sqrt(np.einsum("tpn,tpn->pn", patches, patches))
