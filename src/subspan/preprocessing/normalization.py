"""Per-sample normalization steps, which accept images or a matrix of any width."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin
from sklearn.preprocessing import normalize

from subspan.base.named_features import validate_features
from subspan.core.arrays import Array, ArrayLike
from subspan.core.matrix.dispatch import to_numpy
from subspan.data.dataset import ImageShape
from subspan.exceptions import InvalidDataError, reraise_as
from subspan.preprocessing import illumination
from subspan.preprocessing.image_step import ImageBatch, Step, is_image_input


class SamplewiseStep(Step):
    """A step that keeps the number of features. If fitted on a table, it checks their names."""

    def fit_transform(self, X: ArrayLike, y: ArrayLike = None) -> Array:
        """Transform X, and record its feature count and names if it is a table."""
        result = super().fit_transform(X)
        if not is_image_input(X):
            validate_features(self, X, reset=True, skip_check_array=True)
        return result

    def transform(self, X: ArrayLike) -> Array:
        """Transform each sample. A table must have the features that any fit recorded."""
        if hasattr(self, "n_features_in_") and not is_image_input(X):
            with reraise_as(InvalidDataError):
                X = validate_features(self, X, reset=False, accept_sparse="csr")
        return self._transform_input(X)

    def get_feature_names_out(self, input_features: ArrayLike = None) -> Array:
        """Return the input's feature names if fitted on a table, or else generated names."""
        if hasattr(self, "n_features_in_"):
            return OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        return super().get_feature_names_out(input_features)

    def _transform_input(self, X: ArrayLike) -> Array:
        """Validate the parameters and X, flatten any images, and apply the step."""
        self._check_parameters()
        if not is_image_input(X):
            return self._transform_array(self._validate_matrix(X))
        stack = self._check_uniform_size(self._validate_images(X))
        return self._transform_array(stack.reshape(len(stack), -1))


@dataclass(repr=False, eq=False)
class UnitLength(SamplewiseStep):
    """L2 normalizer: x / ||x|| for each sample. Zero samples are unchanged; sparse X stays sparse.

    Parameters:
        centre: Whether to subtract each sample's mean first, which makes sparse input dense.

    Examples:
        >>> from subspan import UnitLength
        >>> UnitLength().transform([[3, 4], [0, 0]])
        array([[0.6, 0.8],
               [0. , 0. ]])
    """

    centre: bool = False

    def _transform_array(self, images: ImageBatch) -> Array:
        """Scale each sample to unit L2 norm, after subtracting its mean if `centre` is set."""
        if sparse.issparse(images) and not self.centre:
            return normalize(images)
        X = to_numpy(images).astype(np.float64)
        if self.centre:
            X -= X.mean(axis=1, keepdims=True)
        return normalize(X, copy=False)


@dataclass(repr=False, eq=False)
class Equalize(SamplewiseStep):
    """Histogram equalization: each pixel becomes the fraction of its image that is no brighter.

    Parameters:
        image_shape: (height, width), or (height, width, 3) to keep the color of images. The
            channels share one histogram.

    Examples:
        >>> from subspan import Equalize
        >>> Equalize().transform([[0, 0, 7, 200]])
        array([[0.5 , 0.5 , 0.75, 1.  ]])
    """

    image_shape: ImageShape | None = None

    def _transform_array(self, images: ImageBatch) -> Array:
        """Equalize the histogram of each flattened image."""
        return illumination.equalize_histograms(to_numpy(images))
