"""The steps from validated input to `TrainingData`: gross outliers, groups and the layout."""

import math
from dataclasses import replace

import numpy as np

from subspan.base.feature_layout import FeatureLayout
from subspan.base.validation import WeightedSamples
from subspan.classification.gallery import PointMatrix
from subspan.classification.layout import resolve_shape
from subspan.classification.training_data import TrainingData
from subspan.classification.views import MAIN_VIEW, VIEWS
from subspan.core.arrays import Array, subsample_evenly
from subspan.core.feature_weights import compute_feature_weights
from subspan.core.indicators import count_trailing_indicators
from subspan.core.matrix import DataMatrix, wrap_matrix
from subspan.core.matrix.canonical_order import compute_standardized_order
from subspan.core.matrix.dispatch import load_into_memory
from subspan.core.matrix.validation import compute_checked_moments
from subspan.core.span import Span, build_span
from subspan.core.training_set import TrainingSet
from subspan.model_selection.groups import resolve_groups
from subspan.outliers.gross_outliers import detect_gross_outliers

# Up to MAX_LANDMARKS samples are landmarks. On large data there are fewer, down to MIN_LANDMARKS,
# so that a view's Gram matrix stays within MAX_GRAM_ENTRIES.
MAX_LANDMARKS, MIN_LANDMARKS, MAX_GRAM_ENTRIES = 2000, 500, 100_000_000


def prepare_training_data(
    samples: WeightedSamples, layout: FeatureLayout, max_gram_entries: int = MAX_GRAM_ENTRIES
) -> TrainingData:
    """Exclude gross outliers, select the landmarks, and resolve the groups and the `layout`."""
    training = TrainingSet.from_matrix(wrap_matrix(load_into_memory(samples.X)), samples.labels)
    X, training, order = _drop_gross_outliers(replace(training, groups=samples.groups))
    labels, weights = training.labels, samples.weights[training.included_mask]
    n_landmarks = np.clip(max_gram_entries // len(labels), MIN_LANDMARKS, MAX_LANDMARKS)
    landmarks = np.sort(subsample_evenly(order, n_landmarks))
    data = TrainingData(X, labels, np.arange(len(labels)), weights, order, landmarks, training)

    is_all_pixels = not isinstance(layout, str) and math.prod(layout) == X.shape[1]
    n_indicators = 0 if is_all_pixels else count_trailing_indicators(X)
    # The main span has lost the one-hot columns' identity, which the search needs.
    needs_span = training.groups is None and not n_indicators
    searched = _build_main_span(data) if needs_span else X
    groups = resolve_groups(labels, training.groups, searched).codes
    numeric = X[:, :-n_indicators] if n_indicators else X
    shape = resolve_shape(layout, numeric, labels, groups, order)
    return replace(data, groups=groups, training_set=replace(training, groups=groups), shape=shape)


def _drop_gross_outliers(training: TrainingSet) -> tuple[PointMatrix, TrainingSet, Array]:
    """Return the features, the training set and the canonical order of the other samples."""
    matrix, labels = training.matrix, training.labels
    moments = compute_checked_moments(matrix, labels)
    weights = compute_feature_weights(moments, labels, VIEWS[MAIN_VIEW].weighting)
    weighted = replace(matrix, mean=moments.mean, weights=weights)
    order, norms = compute_standardized_order(matrix, labels), weighted.compute_squared_norms()
    if not (mask := detect_gross_outliers(weighted, norms, labels, moments, order)).any():
        return matrix.X, training, order
    X, training = matrix.X[~mask], training.drop_samples(mask)
    return X, training, compute_standardized_order(wrap_matrix(X), training.labels)


def _build_main_span(data: TrainingData) -> Span:
    """Build the span of all samples in the main view, in which replicates are detected."""
    Z = DataMatrix(data.build_view(MAIN_VIEW)[1].nystroem_features.Z)
    return build_span(TrainingSet.from_matrix(Z, data.labels), Z.compute_moments(data.labels))
