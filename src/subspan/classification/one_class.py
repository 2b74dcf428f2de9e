"""One-class classification, or class modeling: whether a sample is a member of a known class."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from subspan.base.estimator import Estimator
from subspan.base.feature_layout import FeatureLayout, get_feature_layout
from subspan.base.parameters import OPEN_UNIT_INTERVAL, Constraint
from subspan.base.schema import Schema, State, check_state, make_label_schema
from subspan.base.validation import (
    WeightedSamples,
    check_features,
    check_groups,
    check_test_features,
)
from subspan.classification.base import MIN_SAMPLES_PER_BLOCK
from subspan.classification.class_model import ClassModel
from subspan.classification.layout import LAYOUT_CONSTRAINTS
from subspan.classification.preparation import prepare_training_data
from subspan.classification.views import get_layout
from subspan.core.arrays import Array, ArrayLike, make_batches, subsample_evenly
from subspan.core.labels import encode_labels, split_indices_by_label, to_label_array
from subspan.core.matrix import wrap_matrix
from subspan.core.matrix.canonical_order import compute_standardized_order
from subspan.core.matrix.dispatch import load_into_memory, move_to_host
from subspan.core.matrix.validation import make_non_finite_error
from subspan.exceptions import DegenerateDataError, InvalidDataError
from subspan.methods.base.fit_steps import encode_input_groups
from subspan.utils import threads
from subspan.utils.messages import format_parameter

DEFAULT_CLASS = "member"  # the label of the class if y is None
MIN_CLASS_SPECIMENS, MAX_CLASS_SAMPLES = 3, 1000


@dataclass(repr=False, eq=False)
class OneClassClassifier(OutlierMixin, Estimator):
    """A model of each class on its own, for authentication, as in SIMCA.

    A sample gets a conformal p-value for each class, and so may belong to none, one or several. Its
    distance from a class is a ridge Mahalanobis distance, combined over several views of the
    features. The p-value ranks it among the distances of that class's out-of-fold samples.

    Parameters:
        reject: The p-value below which a sample is not a member of a class. About this fraction of
            the true members is rejected, or fewer.
        feature_layout: How the numeric features are arranged, as for `AutoClassifier`.

    Attributes:
        classes_: The sorted distinct labels, or ["member"] if y was None.
        limits_: The distance from each class at which the p-value falls below `reject`.
        held_out_distances_: The out-of-fold distance of each training sample from its own class. It
            is NaN for an unused sample, since a class uses at most 1,000. It is not saved.
        held_out_p_values_: The p-values of those distances. They are not saved.
        groups_: The group code of each training sample. No fold splits a group.
        outliers_: Boolean mask of the training samples that were excluded as gross outliers.
        feature_layout_: The layout that was used, never "auto". It is not saved.
        encoder_: The fitted `EncodeCategories`, only if X had categorical columns.

    Examples:
        >>> from sklearn.datasets import load_wine
        >>> from subspan import OneClassClassifier
        >>> X, y = load_wine(return_X_y=True)
        >>> model = OneClassClassifier().fit(X[:50])
        >>> model.predict(X[[55, 100, 170]]).tolist()
        [1, -1, -1]
    """

    reject: float = 0.05
    feature_layout: FeatureLayout = "auto"

    _constraints: ClassVar[dict[str, list[Constraint]]] = {
        "reject": [OPEN_UNIT_INTERVAL],
        "feature_layout": LAYOUT_CONSTRAINTS,
    }
    _state_schema: ClassVar[dict[str, Schema]] = {
        "classes": make_label_schema("c"),
        "models": [dict],
    }
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    def fit(self, X: ArrayLike, y: ArrayLike = None, groups: ArrayLike = None) -> Self:
        """Fit and cross-validate the model of each class.

        Parameters:
            X: Shape (n_samples, n_features), dense or sparse.
            y: Class labels, shape (n_samples,), or None if all samples are of one class.
            groups: The specimen of each sample, shape (n_samples,). No fold splits a group. By
                default, replicates are detected.

        Returns:
            The fitted classifier.
        """
        self._check_parameters()
        X, attributes = check_features(self, X)
        n = X.shape[0]
        y = np.full(n, DEFAULT_CLASS) if y is None else to_label_array(move_to_host(y)).ravel()
        if len(y) != n:
            raise InvalidDataError(f"y has {len(y)} labels; expected {n}, one per sample of X.")
        classes, labels = encode_labels(y)
        samples = WeightedSamples(X, labels, check_groups(groups, n), np.ones(n), np.ones(n, bool))
        data = prepare_training_data(samples, get_feature_layout(self, attributes))
        included, (distances, p_values) = data.training_set.included_mask, np.full((2, n), np.nan)
        models = []
        for label, members in zip(
            classes.tolist(), split_indices_by_label(data.labels), strict=True
        ):
            order = compute_standardized_order(wrap_matrix(data.X[members]), 0 * members)
            indices = subsample_evenly(members[order], MAX_CLASS_SAMPLES)
            if (count := len(np.unique(data.groups[indices]))) < MIN_CLASS_SPECIMENS:
                raise DegenerateDataError(
                    f"The class {label!r} has {count} independent samples; expected at least "
                    f"{MIN_CLASS_SPECIMENS}. Add specimens, remove the class, or correct "
                    f"{format_parameter('groups')}."
                )
            model, features = ClassModel.fit(data.X[indices], data.groups[indices], data.shape)
            models.append(model)
            indices = np.flatnonzero(included)[indices]
            distances[indices] = model.combine_features(features)
            p_values[indices] = model.calibrator.compute_p_values(features)
        attributes |= {
            "classes_": classes,
            "models_": models,
            "held_out_distances_": distances,
            "held_out_p_values_": p_values,
            "groups_": encode_input_groups(data.training_set),
            "outliers_": ~included,
            "feature_layout_": get_layout(data.shape),
        }
        return self._set_fitted_attributes(attributes)

    @property
    def limits_(self) -> Array:
        """The distance from each class at which the p-value falls below `reject`."""
        return np.array([model.compute_limit(self.reject) for model in self.models_])

    @property
    def offset_(self) -> float:
        """`score_samples` minus `decision_function`, which is `reject`."""
        check_is_fitted(self)
        return self.reject

    def predict_p_values(self, X: ArrayLike) -> Array:
        """Compute each sample's p-value for each class. A small one rules the class out.

        Parameters:
            X: Shape (n_samples, n_features).

        Returns:
            Shape (n_samples, n_classes), in the order of `classes_`.
        """
        return self._map_features(
            X, lambda model, values: model.calibrator.compute_p_values(values)
        )

    def compute_distances(self, X: ArrayLike) -> Array:
        """Compute each sample's distance from each class, which is at least 1.

        Parameters:
            X: Shape (n_samples, n_features).

        Returns:
            Shape (n_samples, n_classes), to compare with `limits_`.
        """
        return self._map_features(X, ClassModel.combine_features)

    def score_samples(self, X: ArrayLike) -> Array:
        """Compute each sample's highest p-value over the classes, shape (n_samples,)."""
        return self.predict_p_values(X).max(axis=1)

    def answer(self, X: ArrayLike) -> tuple[Array, Array]:
        """Compute `predict_p_values(X)` and `score_samples(X)` in a single pass over X."""
        p_values = self.predict_p_values(X)
        return p_values, p_values.max(axis=1)

    def decision_function(self, X: ArrayLike) -> Array:
        """Compute `score_samples(X) - reject`, which is negative for a sample of no class."""
        return self.score_samples(X) - self.reject

    def predict(self, X: ArrayLike) -> Array:
        """Return 1 for each sample that a class accepts, and otherwise -1, as in scikit-learn."""
        return np.where(self.decision_function(X) >= 0, 1, -1)

    def _map_features(self, X: ArrayLike, function: Callable[[ClassModel, Array], Array]) -> Array:
        """Validate X, and stack `function` of each class's model and log distances, as columns."""
        check_is_fitted(self)
        X = load_into_memory(check_test_features(self, X))
        if len(wrap_matrix(X).find_nonfinite()):
            raise make_non_finite_error(wrap_matrix(X))

        def map_block(batch: slice) -> Array:
            return np.column_stack(
                [function(m, m.compute_features(X[batch])) for m in self.models_]
            )

        first, *remaining = make_batches(X.shape[0], MIN_SAMPLES_PER_BLOCK)
        # The first block fills the models' caches, which the threads then share.
        return np.vstack([map_block(first), *threads.parallel_map(map_block, remaining)])

    def _stores_training_data(self) -> bool:
        """Return True, since the model of a class stores its training samples."""
        return True

    def _get_fitted_state(self) -> State:
        """Serialize the fitted attributes, including the model of each class."""
        return super()._get_fitted_state() | {"models": [m.to_state() for m in self.models_]}

    def _restore_state(self, fitted: State) -> None:
        """Validate the parameters, and rebuild the model of each class."""
        self._check_parameters()
        models = [ClassModel.from_state(m, fitted["n_features_in"]) for m in fitted["models"]]
        check_state(len(models) == len(fitted["classes"]), "there must be one model for each class")
        super()._restore_state(fitted | {"models": models})

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
