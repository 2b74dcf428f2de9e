"""Validation of X, y and groups."""

from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import column_or_1d, validate_data

from subspan.base.encoder import EncodeCategories
from subspan.base.estimator import get_input_attributes
from subspan.base.frames import to_mixed_frame
from subspan.base.named_features import validate_features
from subspan.core.arrays import Array, ArrayLike
from subspan.core.labels import encode_groups, encode_labels, to_label_array
from subspan.core.linalg import EPS
from subspan.core.matrix import dispatch, wrap_matrix
from subspan.core.training_set import OriginalInput, TrainingSet
from subspan.exceptions import DegenerateDataError, InvalidDataError, reraise_as


def check_training_set(
    estimator: BaseEstimator, X: ArrayLike, y: ArrayLike, groups: ArrayLike, *, supervised: bool
) -> tuple[TrainingSet, dict[str, Any]]:
    """Validate the arguments of `fit`, without modifying `estimator`.

    Returns:
        The training set, and the fitted attributes that describe it, such as `classes_`.
    """
    features, attributes = check_features(estimator, X)
    matrix = wrap_matrix(features)
    n = matrix.shape[0]
    labels = np.zeros(n, np.intp)
    if supervised:
        attributes["classes_"], labels = check_labels(estimator, y, n)
    original, codes = OriginalInput(X, y, labels), check_groups(groups, n)
    return TrainingSet(matrix, labels, np.ones(n, bool), original, codes), attributes


class WeightedSamples(NamedTuple):
    """Validated samples with their class codes, any group codes, and weights with a mean of 1."""

    X: ArrayLike
    labels: Array
    groups: Array | None
    weights: Array
    included_mask: Array  # for each input sample, whether its weight is above 0

    def expand_attributes(self, attributes: dict[str, Any]) -> dict[str, Any]:
        """Convert the per-sample fitted `attributes` from these samples to all input samples.

        A sample of weight 0 is a group of its own, and no outlier.
        """
        mask, result = self.included_mask, attributes["out_of_fold_"]
        expanded = {"out_of_fold_": replace(result, indices=np.flatnonzero(mask)[result.indices])}
        defaults = {
            "groups_": attributes["groups_"].max() + np.cumsum(~mask),
            "outliers_": np.zeros(len(mask), bool),
        }
        for name in defaults.keys() & attributes.keys():
            expanded[name] = defaults[name]
            expanded[name][mask] = attributes[name]
        return attributes | expanded


def check_weighted_samples(
    estimator: BaseEstimator,
    X: ArrayLike,
    y: ArrayLike,
    groups: ArrayLike,
    weights: ArrayLike = None,
) -> tuple[WeightedSamples, dict[str, Any]]:
    """Validate the arguments of a classifier's `fit`, and remove the samples of weight 0.

    Returns:
        The samples, and the fitted attributes that describe them, such as `classes_`.
    """
    X, attributes = check_features(estimator, X)
    classes, labels = check_labels(estimator, y, X.shape[0])
    groups, weights = check_groups(groups, len(labels)), _check_sample_weight(weights, len(labels))
    if not (mask := weights > 0).all():
        indices = np.flatnonzero(mask)
        if np.ptp(labels[indices]) == 0:
            raise DegenerateDataError(
                "sample_weight is above 0 in only one class; expected 2 or more."
            )
        X, weights = dispatch.move_to_host(X)[indices], weights[indices]
        classes, labels = check_labels(estimator, classes[labels[indices]], len(indices))
        groups = None if groups is None else check_groups(groups[indices], len(indices))
    samples = WeightedSamples(X, labels, groups, weights / weights.mean(), mask)
    return samples, attributes | {"classes_": classes}


def _check_sample_weight(sample_weight: ArrayLike, n_samples: int) -> Array:
    """Validate `sample_weight`, and return it relative to its maximum; None gives ones.

    A weight that is below the rounding error of the maximum becomes 0.
    """
    if sample_weight is None:
        return np.ones(n_samples)
    with reraise_as(InvalidDataError):
        weights = np.asarray(dispatch.move_to_host(sample_weight), np.float64)
    if weights.shape != (n_samples,):
        raise InvalidDataError(f"sample_weight has shape {weights.shape}; expected ({n_samples},).")
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise InvalidDataError(
            "sample_weight must hold finite weights >= 0, at least one of them above zero. "
            f"Got values from {weights.min()} to {weights.max()}."
        )
    weights = weights / weights.max()
    return weights * (weights > EPS)


def check_features(estimator: BaseEstimator, X: ArrayLike) -> tuple[ArrayLike, dict[str, Any]]:
    """Validate a training X; return it with the values of `n_features_in_` and any names.

    A table with categorical columns is encoded, and the attributes then include `encoder_`.
    """
    if (frame := to_mixed_frame(X)) is not None:
        encoder = EncodeCategories().fit(frame)
        X = _validate_input(copy(estimator), _encode_table(estimator, encoder, frame), fitting=True)
        return X, get_input_attributes(encoder) | {"encoder_": encoder}
    scratch = copy(estimator)  # validate_data sets attributes on its estimator
    X = _validate_input(scratch, X, fitting=True)
    return X, get_input_attributes(scratch)


def check_test_features(estimator: BaseEstimator, X: ArrayLike) -> ArrayLike:
    """Return X as a numeric array, checking that its features are those seen in `fit`."""
    if hasattr(estimator, "encoder_"):
        return _encode_table(estimator, estimator.encoder_, X)
    return _validate_input(estimator, X, fitting=False)


def _encode_table(estimator: BaseEstimator, encoder: EncodeCategories, X: ArrayLike) -> Array:
    """Encode X, and name a numeric column with missing values unless `estimator` may impute."""
    encoded = encoder.encode(X)
    if not getattr(estimator, "_allows_nan", False) and np.isnan(encoded.min()):
        name = encoder.encoded_names[np.isnan(encoded).any(axis=0).argmax()]
        raise InvalidDataError(
            f"Column {name!r} contains NaN. Impute it in a Pipeline that starts with "
            "EncodeCategories(Fill()), or remove those samples."
        )
    return encoded


@reraise_as(InvalidDataError)
def _validate_input(estimator: BaseEstimator, X: ArrayLike, fitting: bool) -> ArrayLike:
    """Run scikit-learn's `validate_data`, without copying an out-of-core or device array."""
    if dispatch.is_out_of_core_or_device(X):
        X = dispatch.validate_without_copy(X)
        return validate_data(estimator, X, reset=fitting, skip_check_array=True)
    if isinstance(X, np.ma.MaskedArray) and np.ma.is_masked(X):
        X = np.ma.filled(X.astype(float), np.nan)
    return validate_features(
        estimator,
        X,
        reset=fitting,
        accept_sparse="csr",
        ensure_all_finite=False,  # the first pass over X detects NaN and infinity at no cost
        ensure_min_samples=2 if fitting else 1,
    )


def check_labels(estimator: BaseEstimator, y: ArrayLike, n_samples: int) -> tuple[Array, Array]:
    """Validate y, and return the sorted classes and each sample's class index."""
    name = type(estimator).__name__
    if y is None:
        raise InvalidDataError(f"{name} requires y to be passed, but the target y is None.")
    y = to_label_array(dispatch.move_to_host(y))
    if y.ndim != 1:
        with reraise_as(InvalidDataError):
            y = column_or_1d(y, warn=True)
    if len(y) != n_samples:
        raise InvalidDataError(f"y has {len(y)} labels; expected {n_samples}, one per sample of X.")
    classes, labels = encode_labels(y)
    if len(classes) < 2:
        raise DegenerateDataError(
            f"y has only one class, {classes.tolist()[0]!r}, but {name} requires at least 2. "
            "Add another class, or use OneClassClassifier or PCA."
        )
    return classes, labels


def check_groups(groups: ArrayLike, n_samples: int) -> Array | None:
    """Validate `groups`, and return an integer code for each sample, or None without groups."""
    return encode_groups(dispatch.move_to_host(groups), n_samples)
