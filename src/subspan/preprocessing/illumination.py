"""Illumination normalization of image stacks, shape (n_images, height, width)."""

import numpy as np

from subspan.core.arrays import Array
from subspan.exceptions import InvalidDataError


def equalize_histograms(images: Array) -> Array:
    """Replace each pixel by the fraction of its image's pixels that are no brighter."""
    flat = images.reshape(len(images), -1)
    ranks = np.empty(flat.shape)
    for pixels, output in zip(flat, ranks, strict=True):
        if pixels.dtype == np.uint8:
            output[:] = np.cumsum(np.bincount(pixels))[pixels]
        else:
            _, levels, counts = np.unique(pixels, return_inverse=True, return_counts=True)
            output[:] = np.cumsum(counts)[levels]
    return (ranks / flat.shape[1]).reshape(images.shape)


def apply_tan_triggs(
    images: Array, gamma: float, sigmas: tuple[float, float], alpha: float, tau: float
) -> Array:
    """Apply gamma correction, a difference of Gaussians and contrast equalization to each image.

    After I = DoG(I^gamma), the steps of Tan and Triggs (2010) are I /= mean(|I|^alpha)^(1/alpha),
    I /= mean(min(tau, |I|)^alpha)^(1/alpha) and I = tau tanh(I / tau).
    """
    from scipy.ndimage import gaussian_filter

    if images.min() < 0:
        raise InvalidDataError("Tan-Triggs needs pixel values >= 0. Put it before any centering.")
    corrected = images.astype(np.float64) ** gamma
    corrected -= corrected[:, :1, :1]  # so that a constant image is exactly zero
    band = np.subtract(*(gaussian_filter(corrected, sigma, axes=(1, 2)) for sigma in sigmas))
    for ceiling in (np.inf, tau):
        moment = np.mean(np.minimum(np.abs(band), ceiling) ** alpha, axis=(1, 2), keepdims=True)
        band /= np.where(moment > 0, moment, 1) ** (1 / alpha)
    return tau * np.tanh(band / tau)
