"""The default classifier: a stacked ensemble of subspace models that needs no tuning."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.class_weight import compute_class_weight

from subspan.base.feature_layout import FeatureLayout, get_feature_layout
from subspan.base.parameters import NONE, Constraint, make_choice_constraint
from subspan.base.schema import Schema, State, Tensor, check_state
from subspan.base.validation import check_weighted_samples
from subspan.classification.base import (
    BlockScorer,
    Classifier,
    DecisionScores,
    compute_cv_attributes,
)
from subspan.classification.ensemble import CrossValidationResult, Ensemble, LearnerKey
from subspan.classification.ensemble_state import SCHEMA, deserialize_views, serialize_views
from subspan.classification.fitted_view import FittedView, compute_novelty_distances
from subspan.classification.importance import compute_feature_stability, pool_indicators
from subspan.classification.layout import LAYOUT_CONSTRAINTS
from subspan.classification.nested_cv import cross_validate_stacking
from subspan.classification.preparation import prepare_training_data
from subspan.classification.stacking import StackingWeights
from subspan.classification.view_screening import screen_views
from subspan.classification.views import MAIN_VIEW, get_layout
from subspan.core.arrays import Array, ArrayLike
from subspan.core.linalg import TINY
from subspan.core.matrix import wrap_matrix
from subspan.core.matrix.dispatch import load_into_memory, match_sparsity
from subspan.core.matrix.validation import make_non_finite_error
from subspan.exceptions import InvalidParameterError, reraise_as
from subspan.methods.base.fit_steps import encode_input_groups
from subspan.model_selection.out_of_fold import OutOfFoldResult

MIN_LEARNER_WEIGHT = 0.01  # a base learner with a lower stacking weight is dropped
# Never dropped, since the novelty distances and the feature importances come from them.
_REQUIRED_LEARNERS = (MAIN_VIEW, "linear"), (MAIN_VIEW, "nearest")
# If a single fold trains on at least this fraction of the samples, its fit is the final model.
MIN_NO_REFIT_FRACTION = 0.89
_DEFAULT_INVERSE_TEMPERATURE = 10  # of the nearest-neighbor learner, if there are no folds


@dataclass(repr=False, eq=False)
class AutoClassifier(Classifier):
    """A stacked ensemble of linear and kernel subspace models that needs no tuning.

        log P(class | x) = log prior + sum over base learners of coefficient * score(x) + constant

    A base learner is linear ridge regression on one-hot labels, kernel ridge regression, or LMTS
    with a nearest-neighbor rule, in one view of the features. The ridges, the coefficients and the
    p-values all come from five-fold cross-validation.

    Parameters:
        class_weight: None; "balanced", as if all classes were equally frequent; or a dict from
            label to weight. The weights multiply the class probabilities.
        feature_layout: How the numeric features are arranged: "unordered", "sequence", or the shape
            of a flattened image, (height, width) or (height, width, n_channels). "auto" decides
            from the feature names, and then from the data. Sparse input is always unordered.

    Attributes:
        feature_layout_: The layout that was used, never "auto". It is not saved.
        mix_: The normalized stacking weight of each base learner, by names such as "roots linear",
            in descending order.
        feature_importances_: Shape (n_features,), summing to 1: the standardized coefficient norms
            of the linear and LMTS learners in the "weighted" view. A categorical column has one.
        feature_stability_: For each feature, the fraction of fits that rank it in the top tenth.
        outliers_: Boolean mask of the training samples that were excluded as gross outliers, such
            as a sample of fill values.

    Examples:
        >>> from sklearn.datasets import load_iris
        >>> from subspan import AutoClassifier
        >>> X, y = load_iris(return_X_y=True)
        >>> model = AutoClassifier().fit(X, y)
        >>> model.predict(X[[0, 50, 100]]).tolist()
        [0, 1, 2]
        >>> model.held_out_accuracy_ > 0.9
        True
    """

    class_weight: str | dict[object, float] | None = None
    feature_layout: FeatureLayout = "auto"

    _constraints: ClassVar[dict[str, list[Constraint]]] = {
        "class_weight": [
            NONE,
            make_choice_constraint("balanced"),
            (lambda v: isinstance(v, dict), "a dict"),
        ],
        "feature_layout": LAYOUT_CONSTRAINTS,
    }
    _state_schema: ClassVar[dict[str, Schema]] = SCHEMA | {
        "log_priors": Tensor("c"),
        "log_class_weights": Tensor("c"),
        "feature_importances": Tensor("inputs"),
        "feature_stability": Tensor("inputs"),
    }

    def fit(
        self, X: ArrayLike, y: ArrayLike, groups: ArrayLike = None, sample_weight: ArrayLike = None
    ) -> Self:
        """Cross-validate the base learners, fit their stacking weights, and refit them to X.

        Parameters:
            X: Shape (n_samples, n_features), dense or sparse.
            y: Class labels, shape (n_samples,).
            groups: The specimen of each sample, shape (n_samples,). No fold splits a group. By
                default, replicates are detected.
            sample_weight: The relative weight of each sample in the regressions, the class priors
                and the stacking, shape (n_samples,). Samples of weight 0 are ignored.

        Returns:
            The fitted classifier.
        """
        self._check_parameters()
        samples, attributes = check_weighted_samples(self, X, y, groups, sample_weight)
        data = prepare_training_data(samples, get_feature_layout(self, attributes))
        ensemble = screen_views(Ensemble.from_data(data))
        attributes["groups_"] = encode_input_groups(data.training_set)
        labels, log_priors, training = ensemble.labels, ensemble.log_priors, ensemble.training_set
        log_weights = self._compute_log_class_weights(attributes["classes_"], ensemble)

        folds = ensemble.split(limit_test_samples=True)
        cv = ensemble.cross_validate(folds) if folds else _build_empty_cv_result(ensemble)
        test, log_odds = cv.indices, cross_validate_stacking(ensemble, cv, folds)
        stack = StackingWeights(np.array([0.0, 1.0]), np.full(2, _DEFAULT_INVERSE_TEMPERATURE))
        if folds:
            stack = ensemble.fit_stacking(cv.scores, test)

        effective_weights = stack.weights * (stack.inverse_temperatures > 0)
        weights = dict(zip(cv.ridge_indices, effective_weights, strict=True))
        coefficients = {
            key: float(value)
            for key, value in zip(weights, stack.logit_coefficients, strict=True)
            if weights[key] >= MIN_LEARNER_WEIGHT or key in _REQUIRED_LEARNERS
        }
        if len(folds) == 1 and len(folds[0].train) >= MIN_NO_REFIT_FRACTION * len(labels):
            views = _select_learners(cv.last_fold_views, set(coefficients))
        else:
            views = ensemble.fit({key: cv.ridge_indices[key] for key in coefficients})
        importances = views[0].compute_importances()
        stability = compute_feature_stability(np.vstack([cv.importances, importances]))
        if encoder := attributes.get("encoder_"):
            importances, stability = pool_indicators(importances, stability, encoder.input_indices)
        total_weight = sum(weights[key] for key in coefficients) or 1
        ranked = sorted(coefficients, key=lambda key: -weights[key])
        attributes |= {
            "outliers_": ~training.included_mask,
            "feature_layout_": get_layout(ensemble.shape),
            "views_": views,
            "logit_coefficients_": coefficients,
            "mix_": {" ".join(key): float(weights[key] / total_weight) for key in ranked},
            "log_priors_": log_priors,
            "log_class_weights_": log_weights,
            "feature_importances_": importances,
            "feature_stability_": stability,
        }
        indices = np.flatnonzero(training.included_mask)[test]
        result = OutOfFoldResult(
            indices,
            labels[test],
            attributes["groups_"][indices],
            (log_odds + log_weights).argmax(axis=1),
            log_odds,
            cv.log_distances,
            feature_importances=importances,
            feature_stability=stability,
        )
        attributes |= compute_cv_attributes(result, training.original_input.labels)
        return self._set_fitted_attributes(samples.expand_attributes(attributes))

    def _compute_log_class_weights(self, classes: Array, ensemble: Ensemble) -> Array:
        """Validate `class_weight`, and return the log weight of each class."""
        with reraise_as(InvalidParameterError):
            weights = compute_class_weight(
                self.class_weight,
                classes=classes,
                y=classes[ensemble.labels],
                sample_weight=ensemble.sample_weights,
            )
        if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.max() > 0):
            raise InvalidParameterError(
                "The 'class_weight' parameter of AutoClassifier must hold finite weights >= 0, "
                f"at least one of them positive. Got {self.class_weight!r}."
            )
        return np.log(weights + TINY)

    def _make_block_scorer(self, X: ArrayLike) -> tuple[BlockScorer, int]:
        """Check that X is finite, and return a function that scores a slice by the ensemble."""
        X, landmarks = load_into_memory(X), self.views_[0].landmarks
        if len(wrap_matrix(X).find_nonfinite()):
            raise make_non_finite_error(wrap_matrix(X))

        def score_block(batch: slice) -> DecisionScores:
            """Add each base learner's weighted scores for `X[batch]` to the log priors."""
            block, log_odds = match_sparsity(X[batch], landmarks), self.log_priors_
            for view in self.views_:
                gram = view.compute_gram(block) if view.name == MAIN_VIEW else None
                scores = view.compute_scores(block, gram)
                terms = (self.logit_coefficients_[view.name, k] * scores[k] for k in scores)
                log_odds = log_odds + sum(terms)
                if gram:
                    distances = compute_novelty_distances(gram, scores["nearest"])
            return DecisionScores(log_odds, distances)

        return score_block, max(landmarks.shape)

    def _apply_class_weights(self, scores: DecisionScores) -> Array:
        """Return the log odds plus the log class weights."""
        return scores.log_odds + self.log_class_weights_

    def _get_fitted_state(self) -> State:
        """Serialize the fitted attributes, including the views and their base learners."""
        state = serialize_views(self.views_, self.logit_coefficients_, self.mix_)
        return super()._get_fitted_state() | state

    def _restore_state(self, fitted: State) -> None:
        """Validate and rebuild the stored views, and restore the fitted attributes."""
        super()._restore_state(deserialize_views(fitted))
        has_main_learner = (MAIN_VIEW, "nearest") in self.logit_coefficients_
        check_state(has_main_learner, "the main 'nearest' learner is missing")
        size, d = len(self.feature_importances_), self.n_features_in_
        check_state(size == d, f"feature_importances has shape ({size},); expected ({d},)")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _select_learners(views: list[FittedView], keys: set[LearnerKey]) -> list[FittedView]:
    """Return `views` with only the base learners in `keys`, dropping any view left with none."""
    return [
        replace(view, learners=learners)
        for view in views
        if (learners := {k: v for k, v in view.learners.items() if (view.name, k) in keys})
    ]


def _build_empty_cv_result(ensemble: Ensemble) -> CrossValidationResult:
    """Build the result for data that has no folds: the required learners, at a default ridge."""
    c, d = len(ensemble.log_priors), ensemble.X.shape[1]
    scores, distances, importances = np.zeros((2, 0, c)), np.zeros((0, 2)), np.zeros((0, d))
    ridges = dict.fromkeys(_REQUIRED_LEARNERS, -2)
    return CrossValidationResult(np.arange(0), scores, ridges, distances, importances, [])
