"""The base class of the image steps, which take images or flattened images and return a matrix.

They are stateless, so they cannot leak test data into training. `fit` only records the width.
"""

import math
import os
from typing import Any, ClassVar, Self

import numpy as np
from PIL import Image
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_array

from subspan.base.estimator import Estimator
from subspan.base.parameters import NONE, POSITIVE_INTEGER, Constraint
from subspan.base.schema import Dimension, NotRequired, Schema
from subspan.core.arrays import Array, ArrayLike
from subspan.core.matrix.dispatch import to_numpy
from subspan.data import limits
from subspan.data.dataset import ImageShape
from subspan.data.readers.images import decoding
from subspan.exceptions import InvalidDataError, InvalidParameterError, reraise_as

type ImageBatch = Array | list[Array]  # a stack of images, or a list if their sizes differ


def _is_valid_size(value: Any) -> bool:
    """Return whether `value` is a pair of positive integers within the pixel limit."""
    is_positive_integer, _ = POSITIVE_INTEGER
    is_pair = np.shape(value) == (2,) and all(map(is_positive_integer, value))
    return is_pair and math.prod(value) <= limits.MAX_IMAGE_PIXELS


SIZE_CONSTRAINT: Constraint = (_is_valid_size, "(height, width) in pixels")
SHAPE_CONSTRAINT: Constraint = (
    lambda v: np.ndim(v) == 1 and _is_valid_size(v[:2]) and tuple(v[2:]) in ((), (3,)),
    "(height, width) in pixels, or (height, width, 3) for color",
)


class Step(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """A transformer of a stack or list of images, or of flattened images of `image_shape`.

    It converts images to grayscale, unless `is_color` is true.
    """

    image_shape: ImageShape | None
    n_features_out_: int

    _constraints: ClassVar[dict[str, list[Constraint]]] = {
        "image_shape": [NONE, SHAPE_CONSTRAINT],
    }
    _state_schema: ClassVar[dict[str, Schema]] = {
        "n_features_in": NotRequired(Dimension("d")),
        "n_features_out": NotRequired(int),
    }

    @property
    def is_color(self) -> bool:
        """Whether the step works on RGB images, which a third entry of `image_shape` requests."""
        return np.size(getattr(self, "image_shape", ())) == 3

    def fit(self, X: ArrayLike, y: ArrayLike = None) -> Self:
        """Record the output width for X, or for its first image. `transform` needs no fit."""
        self.fit_transform(X[:1] if is_image_input(X) else X)
        return self

    def fit_transform(self, X: ArrayLike, y: ArrayLike = None) -> Array:
        """Transform X, and record the output width."""
        result = self._transform_input(X)
        self._set_fitted_attributes({"n_features_out_": result.shape[1]})
        return result

    def transform(self, X: ArrayLike) -> Array:
        """Transform images or their paths into a matrix, shape (n_images, n_features_out)."""
        return self._transform_input(X)

    def get_output_shape(self, shape: ImageShape | None) -> ImageShape | None:
        """Return the output's image shape for input of `shape`, or None if it is not an image."""
        return shape

    def _transform_array(self, images: ImageBatch) -> Array:
        """Apply the step to validated images. Subclasses implement this."""
        raise NotImplementedError

    def _transform_input(self, X: ArrayLike) -> Array:
        """Validate the parameters and X, apply the step, and flatten each output image."""
        self._check_parameters()
        result = self._transform_array(self._validate_images(X))
        return result.reshape(len(result), -1)

    def _validate_images(self, X: ArrayLike) -> ImageBatch:
        """Convert X to a stack of images, or to a list if they differ in size."""
        convert = decoding.to_color if self.is_color else decoding.to_grayscale
        if is_image_input(X):
            if not (images := list(map(convert, X))):
                raise InvalidDataError(f"{type(self).__name__} needs at least 1 image. Got 0.")
            return np.stack(images) if len({image.shape for image in images}) == 1 else images
        X = to_numpy(self._validate_matrix(X))
        shape = self.image_shape or (math.isqrt(X.shape[1]),) * 2
        if math.prod(shape) != X.shape[1]:
            raise InvalidParameterError(
                f"X has {X.shape[1]} features, which does not match images of "
                f"{' x '.join(map(str, shape))}. Pass image_shape=(height, width) to "
                f"{type(self).__name__}, or (height, width, 3) for color."
            )
        dtype = np.uint8 if X.dtype == np.uint8 else np.float32
        stack = X.reshape(-1, *shape).astype(dtype, copy=False)
        return stack if self.is_color == (len(shape) == 3) else np.stack([*map(convert, stack)])

    @reraise_as(InvalidDataError)
    def _validate_matrix(self, X: ArrayLike) -> Array:
        """Convert X to a finite 2-D array or CSR matrix, or raise `InvalidDataError`."""
        return check_array(X, accept_sparse="csr", estimator=self, input_name="X")

    def _check_uniform_size(self, images: ImageBatch) -> Array:
        """Return `images` if they are one stack, and raise if they differ in size."""
        if isinstance(images, list):
            name = type(self).__name__
            raise InvalidDataError(f"{name} needs images of one size. Put Resize first.")
        return images

    @property
    def _n_features_out(self) -> int:
        """The output width, from which scikit-learn generates feature names."""
        return self.n_features_out_

    def _is_fitted(self) -> bool:
        """Return True, since a stateless step needs no fit."""
        return True

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.three_d_array = tags.input_tags.sparse = True
        return tags


def is_image_input(X: ArrayLike) -> bool:
    """Return whether X is a stack or list of images or image paths, and not a feature matrix."""
    if isinstance(X, list | tuple):
        return not X or isinstance(X[0], str | os.PathLike | Image.Image) or np.ndim(X[0]) > 1
    if sparse.issparse(X) or getattr(X, "ndim", 2) == 2:
        return False
    return X.ndim > 2 or np.asarray(X).dtype.kind in "OU"
