"""The base class of the classifiers: blockwise prediction, calibration and p-values."""

import warnings
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy.special import expit, softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from subspan.base.estimator import Estimator
from subspan.base.schema import (
    NotRequired,
    Nullable,
    NumberRange,
    Schema,
    State,
    check_state,
    dump_fields,
    load_fields,
    make_label_schema,
)
from subspan.base.validation import check_test_features
from subspan.classification.conformal import (
    CALIBRATOR_SCHEMA,
    MIN_ERROR_PROBABILITY,
    ConformalCalibrator,
)
from subspan.classification.threshold import find_positive_index, select_threshold
from subspan.core.arrays import Array, ArrayLike, make_batches
from subspan.core.matrix import blocks
from subspan.core.matrix.dispatch import move_to_host
from subspan.exceptions import InvalidParameterError
from subspan.model_selection.out_of_fold import OutOfFoldResult
from subspan.utils import threads

MIN_SAMPLES_PER_BLOCK = 256
THRESHOLD_TOLERANCE = 1e-9  # so that a probability which ties with the threshold reaches it
_THRESHOLD_SCHEMA: dict[str, Schema] = {
    "positive_index": NotRequired(NumberRange(0, 1)),
    "threshold": NotRequired(NumberRange(0.0, 1.0)),
    "requested_sensitivity": NotRequired(NumberRange(0.0, 1.0)),
}

type BlockScorer = Callable[[slice], DecisionScores]


class DecisionScores(NamedTuple):
    """The log odds (n_samples, n_classes) and log distances to the training data (n_samples, k)."""

    log_odds: Array
    log_distances: Array

    @property
    def nonconformity_features(self) -> Array:
        """The log probability that the most probable class is wrong, and then `log_distances`."""
        errors = np.maximum(1 - softmax(self.log_odds, axis=1).max(axis=1), MIN_ERROR_PROBABILITY)
        return np.column_stack([np.log(errors), self.log_distances])


class Classifier(ClassifierMixin, Estimator):
    """Base class of the classifiers, with calibrated probabilities and conformal p-values.

    Attributes:
        classes_: The sorted distinct labels, shape (n_classes,).
        calibrated_: False if most samples are in classes with a single sample or group, which
            cannot be cross-validated. Probabilities then only rank the classes, and there are no
            p-values.
        held_out_accuracy_: The cross-validated accuracy, or None if no sample could be tested.
        chance_accuracy_: The accuracy of always predicting the most frequent class among the
            tested samples, or None.
        groups_: The group code of each training sample. No fold splits a group.
        encoder_: The fitted `EncodeCategories`, only if X had categorical columns.
        positive_index_: After `set_positive_class`, that class's index in `classes_`; else None.
        threshold_: The probability of the positive class from which `predict` returns it, if a
            sensitivity was requested; else None.
        requested_sensitivity_: That sensitivity, or None.
    """

    classes_: Array
    positive_index_: int | None = None
    threshold_: float | None = None
    requested_sensitivity_: float | None = None
    calibrator_: ConformalCalibrator | None

    _state_schema: ClassVar[dict[str, Schema]] = {
        "classes": make_label_schema("c"),
        "calibrated": bool,
        "held_out_accuracy": Nullable(float),
        "chance_accuracy": Nullable(float),
        "novelty": Nullable(CALIBRATOR_SCHEMA),  # the stored key of `calibrator_`
    } | _THRESHOLD_SCHEMA
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    def predict(self, X: ArrayLike) -> Array:
        """Predict the most probable class of each sample, even if it resembles no class.

        With a `threshold_`, predict the positive class wherever its probability reaches that.

        Parameters:
            X: Shape (n_samples, n_features).

        Returns:
            Labels from `classes_`, shape (n_samples,).
        """
        indices = self._map_score_blocks(X, self._predict_indices)
        return self.classes_[indices]

    def set_positive_class(self, positive: object, *, sensitivity: float | None = None) -> Self:
        """Name the class that a fitted two-class model detects, and optionally set its threshold.

        The threshold is selected on the out-of-fold predictions of `fit`, and is saved with the
        model. It changes `predict` and `held_out_accuracy_`, but not the probabilities. The next
        `fit` removes it.

        Parameters:
            positive: A label from `classes_`.
            sensitivity: The fraction of new positive samples to detect, on average, such as 0.95.
                None predicts the more probable class.

        Returns:
            The classifier.
        """
        check_is_fitted(self)
        index = find_positive_index(self.classes_, positive, sensitivity)
        if (result := getattr(self, "out_of_fold_", None)) is None:
            raise InvalidParameterError(
                "A model file has no out-of-fold predictions. Call set_positive_class before save."
            )
        scores, threshold = DecisionScores(result.log_odds, result.novelty_distances), None
        if sensitivity is not None:
            logits = self._apply_class_weights(scores)
            margins, mask = logits[:, index] - logits[:, 1 - index], result.labels == index
            threshold = float(expit(select_threshold(margins, mask, result.groups, sensitivity)))
        self.positive_index_, self.threshold_ = index, threshold
        self.requested_sensitivity_ = sensitivity
        self.out_of_fold_ = replace(result, predictions=self._predict_indices(scores))
        self.held_out_accuracy_ = self.out_of_fold_.accuracy if len(result.indices) else None
        return self

    def predict_proba(self, X: ArrayLike) -> Array:
        """Compute the class probabilities of each sample.

        Parameters:
            X: Shape (n_samples, n_features).

        Returns:
            Shape (n_samples, n_classes), in the order of `classes_`.
        """
        self._warn_if_uncalibrated()
        return self._map_score_blocks(X, self._compute_probabilities)

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike = None) -> float:
        """Return the accuracy of `predict(X)` against y, optionally weighted by `sample_weight`."""
        return float(super().score(X, move_to_host(y), move_to_host(sample_weight)))

    def score_samples(self, X: ArrayLike) -> Array:
        """Compute a conformal p-value for each sample, which is small if it resembles no class.

        About a fraction p of the samples from known classes get a p-value of p or less.

        Parameters:
            X: Shape (n_samples, n_features).

        Returns:
            Shape (n_samples,); all NaN if the classifier is not calibrated.
        """
        self._warn_if_no_p_values()
        return self._map_score_blocks(X, self._compute_p_values)

    def answer(self, X: ArrayLike) -> tuple[Array, Array]:
        """Compute `predict_proba(X)` and `score_samples(X)` in a single pass over X.

        Parameters:
            X: Shape (n_samples, n_features).

        Returns:
            The probabilities, shape (n_samples, n_classes), and the p-values, shape (n_samples,).
        """
        self._warn_if_uncalibrated()
        self._warn_if_no_p_values()
        table = self._map_score_blocks(
            X,
            lambda s: np.column_stack([self._compute_probabilities(s), self._compute_p_values(s)]),
        )
        return table[:, :-1], table[:, -1]

    @abstractmethod
    def _make_block_scorer(self, X: ArrayLike) -> tuple[BlockScorer, int]:
        """Return a function that scores a slice of X, and its temporary values per sample."""

    def _apply_class_weights(self, scores: DecisionScores) -> Array:
        """Return the log odds, adjusted by the class weights if the classifier has any."""
        return scores.log_odds

    def _predict_indices(self, scores: DecisionScores) -> Array:
        """Return the index of each sample's predicted class."""
        if self.threshold_ is None:
            return self._apply_class_weights(scores).argmax(axis=1)
        return self._apply_threshold(self._compute_probabilities(scores))

    def _apply_threshold(self, probabilities: Array) -> Array:
        """Return the predicted class index for each row of `probabilities`, by any `threshold_`."""
        if self.threshold_ is None or (index := self.positive_index_) is None:
            return probabilities.argmax(axis=1)
        is_positive = probabilities[:, index] >= self.threshold_ * (1 - THRESHOLD_TOLERANCE)
        return np.where(is_positive, index, 1 - index)

    def _compute_probabilities(self, scores: DecisionScores) -> Array:
        """Compute the softmax of the class-weighted log odds."""
        return softmax(self._apply_class_weights(scores), axis=1)

    def _compute_p_values(self, scores: DecisionScores) -> Array:
        """Compute each sample's conformal p-value, or NaN if there is no calibrator."""
        if self.calibrator_ is None:
            return np.full(len(scores.log_odds), np.nan)
        return self.calibrator_.compute_p_values(scores.nonconformity_features)

    def _map_score_blocks(self, X: ArrayLike, function: Callable[[DecisionScores], Array]) -> Array:
        """Validate X, score it in parallel blocks, and stack `function` of each block's scores."""
        check_is_fitted(self)
        X = check_test_features(self, X)
        score_block, width = self._make_block_scorer(X)
        block_size = max(blocks.SIZE // max(width, len(self.classes_)), MIN_SAMPLES_PER_BLOCK)
        first, *remaining = make_batches(X.shape[0], block_size)
        head = function(score_block(first))
        result = np.empty((X.shape[0], *head.shape[1:]), head.dtype)
        result[first] = head
        threads.parallel_map(lambda b: np.copyto(result[b], function(score_block(b))), remaining)
        return result

    def _warn_if_uncalibrated(self) -> None:
        """Warn if too few samples were cross-validated to calibrate the probabilities."""
        check_is_fitted(self)
        if not self.calibrated_:
            warnings.warn(
                "The probabilities are not calibrated, and only rank the classes: too few classes "
                "had a second sample or group for cross-validation.",
                stacklevel=3,
            )

    def _warn_if_no_p_values(self) -> None:
        """Warn if there is no conformal calibrator, so that every p-value is NaN."""
        check_is_fitted(self)
        if self.calibrator_ is None:
            cause = "release 0.1.0 saved it" if self.calibrated_ else "too few samples were tested"
            warnings.warn(f"The model gives no p-values, since {cause}.", stacklevel=3)

    def _stores_training_data(self) -> bool:
        """Return True, since a classifier stores its training samples or their projections."""
        return True

    def _get_fitted_state(self) -> State:
        """Serialize the fitted attributes, with the conformal calibrator under its stored key."""
        state = self.calibrator_ and dump_fields(self.calibrator_, CALIBRATOR_SCHEMA)
        fitted = super()._get_fitted_state() | {"novelty": state}
        return {k: v for k, v in fitted.items() if v is not None or k not in _THRESHOLD_SCHEMA}

    def _restore_state(self, fitted: State) -> None:
        """Validate the parameters, and restore the fitted attributes and conformal calibrator."""
        self._check_parameters()
        state = fitted.pop("novelty")
        calibrator = state and ConformalCalibrator(**load_fields(state, CALIBRATOR_SCHEMA))
        is_binary = fitted.get("positive_index") is None or len(fitted["classes"]) == 2
        check_state(is_binary, "positive_index requires two classes")
        super()._restore_state(fitted | {"calibrator": calibrator})


def compute_cv_attributes(result: OutOfFoldResult, labels: Array) -> dict[str, Any]:
    """Compute a classifier's calibration and accuracy attributes from its out-of-fold `result`.

    It counts as calibrated if at least half of the training `labels` are in tested classes.
    """
    calibrated, tested = bool(np.isin(labels, result.labels).mean() >= 0.5), len(result.indices) > 0
    features = DecisionScores(result.log_odds, result.novelty_distances).nonconformity_features
    return {
        "calibrated_": calibrated,
        "out_of_fold_": result,
        "held_out_accuracy_": result.accuracy if tested else None,
        "chance_accuracy_": result.chance_accuracy if tested else None,
        "calibrator_": ConformalCalibrator.from_features(features) if calibrated else None,
    }
