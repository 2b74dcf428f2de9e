"""The feature views of `AutoClassifier`. Each view gives one Gram matrix."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import fft, sparse

from subspan.base.feature_layout import FeatureLayout
from subspan.classification.extractors.base import FeatureExtractor, Shape
from subspan.classification.extractors.image_convolutions import ImageConvolutions
from subspan.classification.extractors.interval_quantiles import IntervalQuantiles
from subspan.classification.extractors.sequence_convolutions import SequenceConvolutions
from subspan.classification.gallery import PointMatrix, normalize_rows
from subspan.core.arrays import Array
from subspan.core.feature_weights import FeatureWeighting


class FeatureView(NamedTuple):
    """One representation of the features, and the base learners that benefit from it.

    Attributes:
        weighting: How the weights of the transformed features are learned.
        learner_kinds: The kinds of base learner to fit.
        layouts: The layouts of the features that the view applies to.
        function: A stateless map of each sample.
        extractor_class: Or else a map whose parameters are estimated from the training samples.
    """

    weighting: FeatureWeighting
    learner_kinds: tuple[str, ...]
    layouts: tuple[str, ...]
    function: Callable[[PointMatrix], PointMatrix] | None = None
    extractor_class: type[FeatureExtractor] | None = None


@dataclass(frozen=True, eq=False)
class ViewTransform:
    """The map from the input features to those of one view.

    Attributes:
        name: The view's key in `VIEWS`.
        n_indicators: The number of trailing one-hot columns that the view omits.
        extractor: The fitted instance of the view's `extractor_class`, if it has one.
    """

    name: str
    n_indicators: int = 0
    extractor: FeatureExtractor | None = None

    @staticmethod
    def from_samples(name: str, X: PointMatrix, shape: Shape) -> ViewTransform:
        """Fit the view `name` to samples X, without labels. X starts with features of `shape`."""
        view = VIEWS[name]
        if "unordered" in view.layouts:
            return ViewTransform(name)
        size, cls = math.prod(shape), view.extractor_class
        extractor = cls.from_samples(X[:, :size].astype(np.float64), shape) if cls else None
        return ViewTransform(name, X.shape[1] - size, extractor)

    def apply(self, X: PointMatrix) -> PointMatrix:
        """Compute the view's features of the samples X."""
        X = X[:, : -self.n_indicators] if self.n_indicators else X
        if function := VIEWS[self.name].function:
            return function(X.astype(np.float64))
        return self.extractor.transform(X) if self.extractor else X


def _compute_signed_sqrt(X: PointMatrix) -> PointMatrix:
    """Compute L2-normalized signed square roots, which reduce skew and remove a sample's scale."""
    if sparse.issparse(X):
        return normalize_rows(X.sign().multiply(abs(X).sqrt()).tocsr())
    return normalize_rows(np.copysign(np.sqrt(np.abs(X)), X))


def _compute_sqrt_fft_magnitude(X: Array) -> Array:
    """Compute the square root of each sample's FFT magnitudes, which are shift invariant."""
    return np.sqrt(np.abs(fft.rfft(X, axis=1)))


MAIN_VIEW = "weighted"  # also the source of the novelty distances and the feature importances
_REGRESSIONS, _ALL_KINDS = ("linear", "kernel"), ("linear", "kernel", "nearest")

# The keys are stored in model files. The costliest views come first, to go to different threads.
VIEWS = {
    "weighted": FeatureView("relevance", _ALL_KINDS, ("unordered", "sequence", "image")),
    "convolutions": FeatureView("size", _ALL_KINDS, ("sequence",), None, SequenceConvolutions),
    "quantiles": FeatureView("selection", _REGRESSIONS, ("sequence",), None, IntervalQuantiles),
    "textures": FeatureView("size", ("linear", "nearest"), ("image",), None, ImageConvolutions),
    "selected": FeatureView("selection", _REGRESSIONS, ("unordered", "sequence")),
    "roots": FeatureView("relevance", _REGRESSIONS, ("unordered", "image"), _compute_signed_sqrt),
    # First differences remove the baseline of a spectrum.
    "slopes": FeatureView("size", _REGRESSIONS, ("sequence",), np.diff),
    "frequencies": FeatureView(
        "relevance", ("kernel",), ("sequence", "image"), _compute_sqrt_fft_magnitude
    ),
    "levels": FeatureView("relevance", (), (), np.sort),  # only in the model files of 0.2.0
}


def get_layout(shape: Shape) -> FeatureLayout:
    """Return the value of `feature_layout` that describes samples of `shape`."""
    if len(shape) > 1:
        return shape
    return "sequence" if shape else "unordered"


def get_view_names(shape: Shape) -> list[str]:
    """Return the keys of the views that apply to samples of `shape`."""
    layout = "image" if len(shape) > 1 else get_layout(shape)
    return [name for name, view in VIEWS.items() if layout in view.layouts]
