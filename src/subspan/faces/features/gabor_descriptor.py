"""The recognizer's built-in features: pooled Gabor magnitudes of a grayscale thumbnail."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from subspan.core.arrays import Array, make_batches
from subspan.data.readers.images.decoding import resize_image
from subspan.faces.features.config import DEFAULT_CONFIG, FeatureConfig
from subspan.preprocessing.gabor import GaborScale, compute_frequency, move_sample_axis_last
from subspan.utils.threads import parallel_map

BATCH_SIZE = 16  # images whose filter responses fit in the CPU cache
CONSTANT_IMAGE_TOLERANCE = 1e-5  # a smaller relative intensity range is a resize's rounding error


class PoolingView(NamedTuple):
    """A shift, in fractions of the image side, and a zoom of the pooling grid.

    It simulates an inexact crop at almost no cost, since the image is filtered only once.
    """

    shift_y: float = 0
    shift_x: float = 0
    zoom: float = 1


CENTER_VIEW = PoolingView()


def build_probe_views(config: FeatureConfig) -> list[PoolingView]:
    """Return the centered pooling grid, and that grid shifted right, left, down and up."""
    s = config.probe_shift
    return [PoolingView(y, x) for y, x in ((0, 0), (0, s), (0, -s), (s, 0), (-s, 0))]


def build_training_views(config: FeatureConfig) -> list[PoolingView]:
    """Return eight zoomed pooling grids, shifted along a circle but off the probes' two axes."""
    s, angles = config.training_shift, np.arange(8) * np.pi / 4 + 0.3
    return [PoolingView(s * np.sin(a), s * np.cos(a), 1 + s * np.cos(3 * a)) for a in angles]


def make_thumbnail(image: Array, side: int = DEFAULT_CONFIG.side) -> Array:
    """Resize a grayscale image to a uint8 square that spans 0..255, or is 0 if it is constant."""
    small = resize_image(np.ascontiguousarray(image, np.float32), (side, side))
    low, high = float(small.min()), float(small.max())
    if high - low <= CONSTANT_IMAGE_TOLERANCE * abs(high):
        return np.zeros(small.shape, np.uint8)
    return np.rint((small - low) * (255 / (high - low))).astype(np.uint8)


def extract_gabor_features(
    thumbnails: Array,
    views: Sequence[PoolingView] = (CENTER_VIEW,),
    config: FeatureConfig = DEFAULT_CONFIG,
) -> Array:
    """Compute the Gabor magnitudes of log intensities, pooled on a grid and normalized per cell.

    Parameters:
        thumbnails: Intensities from 0 to 255, shape (n_samples, side, side).
        views: The pooling grids.
        config: The parameters of the filter bank and of the pooling.

    Returns:
        Shape (n_samples, n_views, config.n_features).
    """
    bank = _build_filter_bank(config.side, config.n_orientations, config.strides)
    features = np.empty((len(thumbnails), len(views), config.n_features), np.float32)

    def extract_batch(batch: slice) -> None:
        """Compute the features of the thumbnails in `batch`, and store them in `features`."""
        logs = np.log(move_sample_axis_last(thumbnails[batch]) / 255 + config.log_offset)
        pooled = np.hstack([_pool_magnitudes(scale, logs, views, config) for scale in bank])
        np.sqrt(pooled, out=pooled)
        pooled /= np.sqrt(np.einsum("vfcn,vfcn->vcn", pooled, pooled))[:, None] + config.norm_floor
        pooled -= pooled.mean(axis=1, keepdims=True)
        features[batch] = pooled.reshape(len(views), -1, logs.shape[2]).transpose(2, 0, 1)

    parallel_map(extract_batch, make_batches(len(thumbnails), BATCH_SIZE))
    return features


def get_flip_permutation(config: FeatureConfig) -> Array:
    """Return the permutation of the Gabor features that corresponds to a horizontal flip.

    A flip swaps left cells with right ones, and maps a wavelet's angle a to pi - a.
    """
    shape = -1, config.n_orientations, config.cells_per_side, config.cells_per_side
    indices = np.arange(config.n_features).reshape(shape)
    return indices[:, -np.arange(config.n_orientations), :, ::-1].ravel()


@lru_cache(maxsize=4)
def _build_filter_bank(side: int, n_angles: int, strides: tuple[int, ...]) -> list[GaborScale]:
    """Build one scale of Gabor filters for each of `strides`, from the highest frequency down."""
    return [
        GaborScale(compute_frequency(i), np.pi, n_angles, (side, side), stride)
        for i, stride in enumerate(strides)
    ]


def _pool_magnitudes(
    scale: GaborScale, images: Array, views: Sequence[PoolingView], config: FeatureConfig
) -> Array:
    """Pool one scale's Gabor magnitudes to shape (n_views, n_orientations, n_cells, n_images)."""
    magnitudes, grid_side = scale.compute_magnitudes(images), config.cells_per_side
    n_orientations, height, width, n = magnitudes.shape
    pooled = np.empty((len(views), n_orientations, grid_side, grid_side, n), np.float32)
    for out, view in zip(pooled, views, strict=True):
        vertical, horizontal = (
            _build_pooling_windows(scale, grid_side, config.window_std, shift, view.zoom)
            for shift in (view.shift_y, view.shift_x)
        )
        bands = vertical @ magnitudes.reshape(n_orientations, height, -1)
        np.matmul(horizontal, bands.reshape(-1, grid_side, width, n), out=out)
    return pooled.reshape(len(views), n_orientations, -1, n)


@lru_cache(maxsize=1024)
def _build_pooling_windows(
    scale: GaborScale, n_cells: int, std: float, shift: float, zoom: float
) -> Array:
    """Build normalized Gaussian pooling weights along one axis, shape (n_cells, n_positions)."""
    positions = (scale.get_grid_indices(0) + 0.5) / scale.shape[0]
    centers = ((np.arange(n_cells)[:, None] + 0.5) / n_cells - 0.5) * zoom + 0.5 + shift
    windows = np.exp(-0.5 * ((positions - centers) * n_cells / (std * zoom)) ** 2)
    return (windows / windows.sum(axis=1, keepdims=True)).astype(np.float32)
