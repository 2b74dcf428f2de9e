"""A subspace method and a nearest-neighbor rule, as one classifier."""

from dataclasses import KW_ONLY, dataclass
from typing import ClassVar, Self

import numpy as np
from sklearn.utils import Tags, get_tags

from subspan.base.cloning import clone_and_fit, transform_to_numpy
from subspan.base.parameters import NONE, Constraint, make_choice_constraint
from subspan.base.schema import NotRequired, Schema, State, Tensor, check_state
from subspan.base.state import check_fitted_transformer, serialize_model
from subspan.base.validation import check_weighted_samples
from subspan.classification.base import (
    BlockScorer,
    Classifier,
    DecisionScores,
    compute_cv_attributes,
)
from subspan.classification.cross_validation import (
    combine_match_terms,
    compute_match_terms,
    cross_validate_projection,
    get_distance_floor,
    get_fitted_groups,
    get_inlier_mask,
)
from subspan.classification.gallery import MATCHING_RULES, METRICS, Gallery
from subspan.core.arrays import Array, ArrayLike
from subspan.core.matrix.dispatch import move_to_host
from subspan.core.protocols import Transformer
from subspan.methods.base.projection import Projection
from subspan.methods.lmts import LMTS


@dataclass(repr=False, eq=False)
class SubspaceClassifier(Classifier):
    """A nearest-neighbor or nearest-centroid classifier in the subspace that `method` learns.

        P(class | x) is proportional to votes * distance ** -sharpness_

    A class has one vote, unless it ties for nearest; then each tied training sample votes. The
    exponent and the p-values come from five-fold cross-validation, whose folds do not depend on the
    order of the samples.

    Parameters:
        method: A subspan method, or another transformer of numeric arrays; `LMTS()` by default.
        rule: "nearest" for the nearest training sample, or "centre" for the nearest class centroid
            (for NDP, its common vectors).
        metric: "euclidean" or "cosine".

    Attributes:
        method_: The fitted clone of `method`.
        points_: The projected training samples, shape (n_points, n_components), excluding any that
            `outliers="auto"` flagged.
        point_classes_: The index in `classes_` of each point, shape (n_points,).
        point_weights_: The weight of each point, only if `fit` had `sample_weight`.
        sharpness_: The calibrated inverse temperature; 1 if no sample could be cross-validated.

    Examples:
        >>> from sklearn.datasets import load_iris
        >>> from subspan import LDA, SubspaceClassifier
        >>> X, y = load_iris(return_X_y=True)
        >>> model = SubspaceClassifier(LDA(n_components=2), rule="centre").fit(X, y)
        >>> model.predict(X[[0, 50, 100]]).tolist()
        [0, 1, 2]
    """

    method: Transformer | None = None
    _: KW_ONLY
    rule: str = "nearest"
    metric: str = "euclidean"

    _constraints: ClassVar[dict[str, list[Constraint]]] = {
        "method": [NONE, (lambda v: hasattr(v, "transform"), "a transformer, such as LMTS()")],
        "rule": [make_choice_constraint(*MATCHING_RULES)],
        "metric": [make_choice_constraint(*METRICS)],
    }
    _state_schema: ClassVar[dict[str, Schema]] = {
        "method": object,
        "points": Tensor("n", "k", kinds="fiub"),
        "point_classes": Tensor("n", kinds="i"),
        "point_weights": NotRequired(Tensor("n")),
        "sharpness": float,
    }

    def fit(
        self, X: ArrayLike, y: ArrayLike, groups: ArrayLike = None, sample_weight: ArrayLike = None
    ) -> Self:
        """Fit a clone of `method`, and calibrate the probabilities by cross-validation.

        Parameters:
            X: Shape (n_samples, n_features).
            y: Class labels, shape (n_samples,).
            groups: The specimen of each sample, shape (n_samples,). No fold splits a group. By
                default, replicates are detected.
            sample_weight: The relative weight of each sample's vote, shape (n_samples,). Samples
                of weight 0 are ignored; `method` treats the others equally.

        Returns:
            The fitted classifier.
        """
        self._check_parameters()
        samples, attributes = check_weighted_samples(self, X, y, groups, sample_weight)
        X, labels, groups = move_to_host(samples.X), samples.labels, samples.groups
        classes = attributes["classes_"]
        weights = None if sample_weight is None else samples.weights
        method = clone_and_fit(self._resolved_method, X, classes[labels], groups)
        points, inlier_mask = transform_to_numpy(method, X), get_inlier_mask(method, len(labels))
        if groups is None:
            groups = get_fitted_groups(method, X, points, labels)
        result, inverse_temperature = cross_validate_projection(
            method,
            X,
            labels,
            groups,
            points,
            self.metric,
            self.rule,
            self._resolved_method,
            sample_weights=weights,
        )
        attributes |= {
            "groups_": groups,
            "method_": method,
            "points_": points[inlier_mask],
            "point_classes_": labels[inlier_mask],
            "sharpness_": inverse_temperature,
        }
        if weights is not None:
            attributes["point_weights_"] = weights[inlier_mask]
        attributes |= compute_cv_attributes(result, labels)
        return self._set_fitted_attributes(samples.expand_attributes(attributes))

    def decision_function(self, X: ArrayLike) -> Array:
        """Compute -log(distance) from each sample to each class, plus a small term for tie votes.

        Parameters:
            X: Shape (n_samples, n_features).

        Returns:
            Shape (n_samples, n_classes). For two classes, the second class's score minus the
            first's, shape (n_samples,).
        """
        scores = self._map_score_blocks(X, lambda block: block.log_odds / self.sharpness_)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    @property
    def _resolved_method(self) -> Transformer:
        """`method`, or the default if that is None."""
        return LMTS() if self.method is None else self.method

    @property
    def _allows_nan(self) -> bool:
        """Whether `method` may impute missing values, which subspan's projections do not."""
        return not isinstance(self._resolved_method, Projection)

    def _make_block_scorer(self, X: ArrayLike) -> tuple[BlockScorer, int]:
        """Project X, and return a function that matches a slice of it to the training points."""
        probes, floor = transform_to_numpy(self.method_, X), self.floor(self.points_)
        gallery = self._build_gallery()

        def score_block(batch: slice) -> DecisionScores:
            terms = compute_match_terms(gallery, probes[batch], floor)
            return DecisionScores(*combine_match_terms(terms, self.sharpness_))

        return score_block, 0

    def _build_gallery(self) -> Gallery:
        """Build the index of the projected training samples."""
        points, weights = self.points_, getattr(self, "point_weights_", None)
        return Gallery(
            points, self.point_classes_, self.metric, self.rule, weights, self.sharpness_
        )

    def floor(self, points: Array) -> float:
        """Return the distance below which distances between `points` are rounding error."""
        return get_distance_floor(points, self.metric)

    def _get_fitted_state(self) -> State:
        """Serialize the fitted attributes, with `method_` as a nested model."""
        return super()._get_fitted_state() | {"method": serialize_model(self.method_)}

    def _restore_state(self, fitted: State) -> None:
        """Restore the fitted attributes, after checking the points against method and classes."""
        method, k, c = fitted["method"], fitted["points"].shape[1], len(fitted["classes"])
        check_fitted_transformer(method, "SubspaceClassifier.method")
        expected = getattr(method, "n_components_", k)
        check_state(k == expected, f"the points have {k} components; expected {expected}")
        has_all_classes = np.array_equal(np.unique(fitted["point_classes"]), np.arange(c))
        check_state(has_all_classes, f"point_classes does not match the {c} classes")
        super()._restore_state(fitted)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if hasattr(self._resolved_method, "__sklearn_tags__"):
            tags.input_tags = get_tags(self._resolved_method).input_tags
        return tags
