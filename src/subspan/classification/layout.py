"""Whether the features form a sequence or an image, so that views of their local shape apply."""

import math
from collections.abc import Iterator
from numbers import Integral

import numpy as np
from scipy import sparse
from scipy.linalg import solve

from subspan.base.feature_layout import FeatureLayout
from subspan.base.parameters import Constraint, make_choice_constraint
from subspan.classification.base_learners import encode_targets
from subspan.classification.extractors.base import Shape
from subspan.classification.extractors.sequence_convolutions import SequenceConvolutions
from subspan.classification.gallery import PointMatrix, normalize_rows
from subspan.core.arrays import Array, compute_gram, subsample_evenly
from subspan.core.linalg import EPS
from subspan.exceptions import InvalidParameterError
from subspan.model_selection.significance import Z_THRESHOLD
from subspan.model_selection.splitter import StratifiedGroupSplitter, select_group_representatives

MIN_SEQUENCE_LENGTH = 8
MIN_CORRELATED_LENGTH = 16  # with fewer features, a correlation cannot be distinguished from chance
MIN_CORRELATION_GAIN = 0.1  # of adjacent over random pairs, as a fraction of the possible gain
CORRELATION_LAGS = (1, 2, 3, 4)  # channels may be interleaved
MAX_CORRELATION_SAMPLES = 500
MIN_IMAGE_SIZE, MAX_ASPECT_RATIO = 8, 2
MIN_SEAM_RATIO = 1.25  # of 1 - correlation across the end of a row, to that of adjacent pixels
MIN_PILOT_SAMPLES, MAX_PILOT_SAMPLES, MAX_PILOT_VALUES = 20, 300, 50_000
N_PERMUTATIONS, N_PILOT_DILATIONS = 2, 4
PILOT_RIDGE = 0.1  # relative to the samples' mean squared norm


def _is_image_shape(value: object) -> bool:
    """Return whether `value` is a tuple or list of two or three positive integers."""
    sizes = value if isinstance(value, tuple | list) else ()
    return len(sizes) in (2, 3) and all(isinstance(n, Integral) and int(n) > 0 for n in sizes)


LAYOUT_CONSTRAINTS: list[Constraint] = [
    make_choice_constraint("auto", "sequence", "unordered"),
    (_is_image_shape, "(height, width)", "(height, width, n_channels)"),
]


def resolve_shape(
    layout: FeatureLayout, X: PointMatrix, labels: Array, groups: Array, sample_order: Array
) -> Shape:
    """Resolve the `feature_layout` parameter to the shape of a sample.

    Parameters:
        layout: The parameter, where "auto" leaves the decision to the data.
        X: The numeric features, shape (n_samples, n_features).
        labels: Class codes. They are used only if there are two classes or more.
        groups: Group codes.
        sample_order: A permutation of the samples that does not depend on the input order.

    Returns:
        () for unordered features, (length,) for a sequence, or (height, width, n_channels).
    """
    d = X.shape[1]
    if not isinstance(layout, str) and math.prod(layout) != d:
        raise InvalidParameterError(
            f"feature_layout={layout!r} has {math.prod(layout)} pixel values; expected {d}, "
            "the number of numeric features of X."
        )
    if layout == "unordered" or sparse.issparse(X) or d < MIN_SEQUENCE_LENGTH:
        return ()
    if layout == "sequence":
        return (d,)
    if not isinstance(layout, str):
        return (*map(int, layout), 1)[:3]
    samples = X[subsample_evenly(sample_order, MAX_CORRELATION_SAMPLES)].astype(np.float64)
    features = normalize_rows(np.ascontiguousarray((samples - samples.mean(axis=0)).T))
    if _has_correlated_neighbors(features):
        return _detect_image_shape(features) or (d,)
    # One sample of each group, so that the pilot samples are independent.
    candidates = select_group_representatives(groups, sample_order)
    indices = subsample_evenly(candidates, min(MAX_PILOT_VALUES // d, MAX_PILOT_SAMPLES) or 1)
    if len(indices) < min(MIN_PILOT_SAMPLES, len(candidates)):
        return ()
    return (d,) if _has_predictive_order(X[indices].astype(np.float64), labels[indices]) else ()


def _compute_lag_correlations(features: Array, lag: int) -> Array:
    """Compute the correlation of each centered unit-norm row with the row `lag` after it."""
    return np.einsum("ij,ij->i", features[:-lag], features[lag:])


def _has_correlated_neighbors(features: Array) -> bool:
    """Return whether adjacent `features` (rows) are more correlated than random pairs are."""
    adjacent = max(np.abs(_compute_lag_correlations(features, k)).mean() for k in CORRELATION_LAGS)
    shuffled = np.random.default_rng(0).permutation(features)
    baseline = np.abs(_compute_lag_correlations(shuffled, 1)).mean()
    is_correlated = adjacent > baseline + MIN_CORRELATION_GAIN * (1 - baseline)
    return len(features) >= MIN_CORRELATED_LENGTH and bool(is_correlated)


def _detect_image_shape(features: Array) -> Shape:
    """Return the shape of the flattened images that `features` (rows) are, or ().

    In an image, a pixel resembles the one below it, but the last of a row does not resemble the
    first of the next. A periodic sequence has no such seam.
    """
    d, ratios = len(features), dict[Shape, float]({(): MIN_SEAM_RATIO})
    for n_channels in (1, 3):
        horizontal = 1 - _compute_lag_correlations(features, n_channels)
        for width in range(MIN_IMAGE_SIZE, math.isqrt(MAX_ASPECT_RATIO * d // n_channels) + 1):
            lag = width * n_channels
            if d % lag == 0 and MIN_IMAGE_SIZE <= d // lag <= MAX_ASPECT_RATIO * width:
                vertical = 1 - _compute_lag_correlations(features, lag)
                interior = max(vertical.mean(), horizontal.mean(), EPS)
                ratios[d // lag, width, n_channels] = horizontal[lag - 1 :: lag].mean() / interior
    return max(ratios, key=ratios.__getitem__)


def _has_predictive_order(X: Array, labels: Array) -> bool:
    """Return whether the order of the features helps to predict held-out labels.

    Convolution features of X must predict them significantly, and with a lower squared error than
    both X itself and the convolution features of X with permuted columns.
    """
    labels, rng = np.unique(labels, return_inverse=True)[1], np.random.default_rng(0)
    folds = list(StratifiedGroupSplitter(5, np.arange(len(X))).split(X, labels))
    if not folds or not labels.any():
        return False
    targets = np.concatenate([encode_targets(labels[test], labels[train]) for train, test in folds])

    def predict_targets(features: Array) -> Array:
        """Predict `targets` out of fold, by ridge regression on the standardized `features`."""
        gram = compute_gram(normalize_rows((features - features.mean(axis=0)).T).T)
        delta, predictions = PILOT_RIDGE * (gram.diagonal().mean() or 1), []
        for train, test in folds:
            K, Y = gram[:, train], encode_targets(labels[train], labels[train])
            predictions.append(K[test] @ solve(K[train] + delta * np.eye(len(train)), Y))
        return np.concatenate(predictions)

    def iter_controls() -> Iterator[Array]:
        """Yield the features that do not use the order."""
        yield X
        for _ in range(N_PERMUTATIONS):
            yield _compute_pilot_features(rng.permutation(X, axis=1))

    predictions = predict_targets(_compute_pilot_features(X))
    agreements, error = np.sum(predictions * targets, axis=1), np.sum((predictions - targets) ** 2)
    # Each pair of samples enters two predictions, which doubles the variance of the mean.
    if agreements.mean() * np.sqrt(len(targets) / 2) <= Z_THRESHOLD * agreements.std():
        return False
    return all(error < np.sum((predict_targets(F) - targets) ** 2) for F in iter_controls())


def _compute_pilot_features(X: Array) -> Array:
    """Compute convolution features of X at a few dilations."""
    return SequenceConvolutions.from_samples(X, X.shape[1:], N_PILOT_DILATIONS).transform(X)
