"""One view of a fitted `AutoClassifier`: its transform, landmarks and base learners."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from subspan.classification.base_learners import BaseLearner, LandmarkGram
from subspan.classification.gallery import PointMatrix
from subspan.classification.importance import compute_feature_importances, compute_feature_std
from subspan.classification.views import ViewTransform
from subspan.core.arrays import Array
from subspan.core.linalg import TINY
from subspan.core.matrix import DataMatrix, wrap_matrix

MIN_LANDMARK_DISTANCE_RATIO = 1e-6  # the floor of a distance, relative to the landmarks' RMS norm


@dataclass(frozen=True, eq=False)
class FittedView:
    """The feature mean, feature weights and landmarks of a view, and its base learners by kind."""

    transform: ViewTransform
    mean: Array
    weights: Array
    landmarks: PointMatrix  # in the input space, before the view's transform
    learners: dict[str, BaseLearner] = field(default_factory=dict)
    landmark_features: Array | None = None  # the transformed landmarks, if `fit` still had them

    @property
    def name(self) -> str:
        """The view's key in `VIEWS`."""
        return self.transform.name

    def build_matrix(self, transformed: PointMatrix) -> DataMatrix:
        """Wrap `transformed` samples in a matrix that centers and weights them lazily."""
        return replace(wrap_matrix(transformed), mean=self.mean, weights=self.weights)

    @cached_property
    def landmark_matrix(self) -> DataMatrix:
        """The transformed, centered and weighted landmarks."""
        features = self.landmark_features
        return self.build_matrix(
            self.transform.apply(self.landmarks) if features is None else features
        )

    @cached_property
    def landmark_squared_norms(self) -> Array:
        """The squared norm of each row of `landmark_matrix`."""
        return self.landmark_matrix.compute_squared_norms()

    def compute_gram(self, X: PointMatrix) -> LandmarkGram:
        """Transform X into this view, and compute its inner products with the landmarks."""
        matrix = self.build_matrix(self.transform.apply(X))
        inner = matrix.compute_cross_gram(self.landmark_matrix)
        return LandmarkGram(inner, matrix.compute_squared_norms(), self.landmark_squared_norms)

    @cached_property
    def linear_maps(self) -> dict[str, Array]:
        """Each linear learner's coefficients on the view's features, (n_outputs, n_features)."""
        learners = (learner for learner in self.learners.values() if learner.kind != "kernel")
        return {m.kind: self.landmark_matrix.left_multiply(m.coefficients.T) for m in learners}

    def compute_scores(self, X: PointMatrix, gram: LandmarkGram | None = None) -> dict[str, Array]:
        """Compute each base learner's class scores of X, from its `gram` if that is known.

        Without a kernel learner, the inner products with the landmarks are not needed.
        """
        if gram is None and "kernel" not in self.learners and not sparse.issparse(X):
            matrix = self.build_matrix(self.transform.apply(X))
            products = {kind: matrix.project(W.T) for kind, W in self.linear_maps.items()}
            return {kind: self.learners[kind].score_outputs(products[kind]) for kind in products}
        gram = gram or self.compute_gram(X)
        return {kind: learner.compute_scores(gram) for kind, learner in self.learners.items()}

    def compute_importances(self) -> Array:
        """Compute the mean feature importances of the linear and nearest-neighbor learners."""
        stds = compute_feature_std(self.landmark_matrix.X) * self.weights
        return np.mean([compute_feature_importances(W, stds) for W in self.linear_maps.values()], 0)


def compute_novelty_distances(gram: LandmarkGram, neighbor_scores: Array) -> Array:
    """Compute two log distances from each sample to the training data.

    Parameters:
        gram: Inner products between the samples and the landmarks.
        neighbor_scores: Negative log distance to each class, shape (n_samples, n_classes).

    Returns:
        Shape (n_samples, 2): the log nearest-neighbor distance in the LMTS subspace, and in the
        weighted feature space. The second detects variation that the projection discards.
    """
    scale = np.sqrt(gram.landmark_squared_norms.mean()) + TINY
    ratios = np.maximum(gram.compute_distances().min(axis=1) / scale, MIN_LANDMARK_DISTANCE_RATIO)
    return np.column_stack([-neighbor_scores.max(axis=1), np.log(ratios)])
