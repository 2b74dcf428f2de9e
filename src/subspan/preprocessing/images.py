"""Image steps that depend on pixel positions: resizing, alignment and filtering."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from subspan.base.parameters import BOOLEAN, NONE, POSITIVE, POSITIVE_INTEGER, Constraint
from subspan.core.arrays import Array, ArrayLike, make_batches
from subspan.data.dataset import ImageShape, ImageSize
from subspan.data.readers.images import decoding
from subspan.exceptions import InvalidParameterError
from subspan.preprocessing import gabor, illumination
from subspan.preprocessing.image_step import (
    SHAPE_CONSTRAINT,
    SIZE_CONSTRAINT,
    ImageBatch,
    Step,
    is_image_input,
)
from subspan.utils import threads

GABOR_BATCH_SIZE = 32  # images whose responses fit in the CPU cache


@dataclass(repr=False, eq=False)
class Resize(Step):
    """Bicubic resizing. The input images may differ in size.

    Parameters:
        size: (height, width) of grayscale output, or (height, width, 3) for RGB.
        image_shape: The shape of flattened input images, likewise; square and gray by default.
        transposed: Whether flattened images are transposed, as MATLAB stores them. Both shapes then
            refer to the transposed image, and 2-D input images are transposed to match.

    Examples:
        >>> import numpy as np
        >>> from subspan import Resize
        >>> Resize((4, 3)).transform(np.zeros((2, 16, 12))).shape
        (2, 12)
    """

    size: ImageShape = (64, 64)
    image_shape: ImageShape | None = None
    transposed: bool = False

    _constraints: ClassVar[dict[str, list[Constraint]]] = {
        "size": [SHAPE_CONSTRAINT],
        "transposed": [BOOLEAN],
    }

    @property
    def is_color(self) -> bool:
        """Whether the output is RGB, which a third entry of `size` requests."""
        return np.size(self.size) == 3

    def get_output_shape(self, shape: ImageShape | None) -> ImageShape | None:
        """Return `size`, whatever the input's `shape`."""
        return self.size

    def _transform_input(self, X: ArrayLike) -> Array:
        """Resize and flatten the images of X, transposing 2-D ones if `transposed` is set."""
        self._check_parameters()
        if is_image_input(X) and self.transposed:
            images, size = self._validate_images(X), (self.size[1], self.size[0])
            return np.stack([decoding.resize_image(x, size).swapaxes(0, 1).ravel() for x in images])
        return super()._transform_input(X)

    def _transform_array(self, images: ImageBatch) -> Array:
        """Resize each image to `size`, and stack the results."""
        size = self.size[0], self.size[1]
        return np.stack([decoding.resize_image(image, size) for image in images])


@dataclass(repr=False, eq=False)
class AlignEyes(Step):
    """Face alignment: rotate, scale and crop, so that the eyes are level at fixed positions.

    Its methods take `eyes`, the pixel coordinates (x, y, x, y) with shape (n_images, 4). A Pipeline
    passes them on if scikit-learn's metadata routing is enabled.

    Parameters:
        size: (height, width) of the output.
        image_shape: (height, width) of flattened input images; square by default.

    Examples:
        >>> import numpy as np
        >>> from subspan import AlignEyes
        >>> AlignEyes((20, 16)).transform(np.zeros((1, 48, 40)), eyes=[[10, 15, 30, 17]]).shape
        (1, 320)
    """

    size: ImageSize = (64, 64)
    image_shape: ImageShape | None = None

    _constraints: ClassVar[dict[str, list[Constraint]]] = {
        "size": [SIZE_CONSTRAINT],
        "image_shape": [NONE, SIZE_CONSTRAINT],
    }
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"eyes": True}
    __metadata_request__transform: ClassVar[dict[str, bool]] = {"eyes": True}

    def fit(self, X: ArrayLike, y: ArrayLike = None, eyes: ArrayLike = None) -> Self:
        """Validate the parameters and record the output width. The arguments are unused."""
        self._check_parameters()
        return self._set_fitted_attributes({"n_features_out_": math.prod(self.size)})

    def fit_transform(self, X: ArrayLike, y: ArrayLike = None, eyes: ArrayLike = None) -> Array:
        """Record the output width, and align the images of X by their `eyes`."""
        return self.fit(X).transform(X, eyes)

    def transform(self, X: ArrayLike, eyes: ArrayLike = None) -> Array:
        """Align the images of X by their `eyes`, and return shape (n_images, height * width)."""
        self._check_parameters()
        if eyes is None or np.size(eyes) != 4 * len(X):
            raise InvalidParameterError(
                f"AlignEyes needs eyes=: four coordinates for each of {len(X)} images. For a "
                "Pipeline that starts with it: model[1:].transform(model[0].transform(X, eyes))."
            )
        pairs = zip(self._validate_images(X), np.reshape(eyes, (-1, 4)), strict=True)
        return np.stack([decoding.align_by_eyes(*pair, self.size).ravel() for pair in pairs])

    def get_output_shape(self, shape: ImageShape | None) -> ImageShape | None:
        """Return `size`, whatever the input's `shape`."""
        return self.size


@dataclass(repr=False, eq=False)
class TanTriggs(Step):
    """Illumination normalization of Tan and Triggs (2010), with their constants as defaults.

    It applies gamma correction, a difference of Gaussians and contrast equalization.

    Parameters:
        gamma: Exponent of the gamma correction.
        inner: Standard deviation of the narrow Gaussian, in pixels.
        outer: Standard deviation of the wide Gaussian, in pixels.
        alpha: Exponent of the contrast equalization.
        tau: Bound on the absolute value of the output.
        image_shape: (height, width) of flattened input images; square by default. With
            (height, width, 3), each color channel is filtered on its own.

    Examples:
        >>> import numpy as np
        >>> from subspan import TanTriggs
        >>> image = np.arange(64).reshape(8, 8)
        >>> original, brighter = TanTriggs().transform([image, 2 * image])
        >>> np.allclose(original, brighter, atol=1e-3)
        True
    """

    gamma: float = 0.2
    inner: float = 1.0
    outer: float = 2.0
    alpha: float = 0.1
    tau: float = 10.0
    image_shape: ImageShape | None = None

    _constraints: ClassVar[dict[str, list[Constraint]]] = {
        name: [POSITIVE] for name in ("gamma", "inner", "outer", "alpha", "tau")
    }

    def _transform_array(self, images: ImageBatch) -> Array:
        """Apply the Tan-Triggs normalization to images of one size."""
        stack, sigmas = self._check_uniform_size(images), (self.inner, self.outer)
        constants = self.gamma, sigmas, self.alpha, self.tau
        return _map_channels(lambda gray: illumination.apply_tan_triggs(gray, *constants), stack)


@dataclass(repr=False, eq=False)
class Gabor(Step):
    """Gabor wavelet magnitudes on a grid, ordered by scale, orientation, row, column, channel.

    The default scales, orientations and step are the LMTS paper's, and give 11 x 11 points on a
    64 x 64 image. The default `sigma` and `max_frequency` are the usual ones for larger images.

    Parameters:
        scales: Number of frequencies, from `max_frequency` down by factors of sqrt(2).
        orientations: Number of equally spaced angles in [0, pi).
        step: Pixels between grid points.
        sigma: Standard deviation of the Gaussian envelope, times the frequency.
        image_shape: (height, width) of flattened input images; square by default. With
            (height, width, 3), each color channel is filtered on its own.
        max_frequency: Frequency of the finest scale, in radians per pixel.

    Examples:
        >>> import numpy as np
        >>> from subspan import Gabor
        >>> Gabor().transform(np.zeros((2, 64, 64))).shape  # 4 * 4 * 11 * 11 features
        (2, 1936)
    """

    scales: int = 4
    orientations: int = 4
    step: int = 6
    sigma: float = 2 * math.pi
    image_shape: ImageShape | None = None
    max_frequency: float = gabor.STANDARD_FREQUENCY

    _constraints: ClassVar[dict[str, list[Constraint]]] = {
        "scales": [POSITIVE_INTEGER],
        "orientations": [POSITIVE_INTEGER],
        "step": [POSITIVE_INTEGER],
        "sigma": [POSITIVE],
        "max_frequency": [POSITIVE],
    }

    def get_output_shape(self, shape: ImageShape | None) -> ImageShape | None:
        """Return None, since the Gabor features do not form an image."""
        return None

    def _transform_array(self, images: ImageBatch) -> Array:
        """Compute the Gabor magnitudes of images of one size."""
        return _map_channels(self._compute_magnitudes, self._check_uniform_size(images))

    def _compute_magnitudes(self, stack: Array) -> Array:
        """Compute the Gabor magnitudes of grayscale images, in parallel batches."""
        bank = gabor.build_filter_bank(
            stack.shape[1:],
            self.scales,
            self.orientations,
            self.step,
            self.sigma,
            self.max_frequency,
        )

        def compute_features(batch: slice) -> Array:
            """Return the Gabor features of `stack[batch]`, shape (batch_size, n_features_out)."""
            pixels = gabor.move_sample_axis_last(stack[batch])
            magnitudes = np.concatenate([scale.compute_magnitudes(pixels) for scale in bank])
            return magnitudes.reshape(-1, pixels.shape[2]).T

        batches = make_batches(len(stack), GABOR_BATCH_SIZE)
        return np.concatenate(threads.parallel_map(compute_features, batches))


def _map_channels(function: Callable[[Array], Array], stack: Array) -> Array:
    """Apply `function` to a grayscale stack, or to each channel of an RGB stack."""
    if stack.ndim == 3:
        return function(stack)
    return np.stack([function(channel) for channel in np.moveaxis(stack, 3, 0)], axis=-1)
