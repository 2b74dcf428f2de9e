"""The model of one class: a ridge Mahalanobis distance in several views, and its calibration."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from subspan.base.schema import State, check_schema, check_state, dump_fields, load_fields
from subspan.classification.conformal import CALIBRATOR_SCHEMA, ConformalCalibrator
from subspan.classification.ensemble_state import SCHEMA, deserialize_views, serialize_views
from subspan.classification.extractors.base import Shape
from subspan.classification.fitted_view import MIN_LANDMARK_DISTANCE_RATIO, FittedView
from subspan.classification.gallery import PointMatrix
from subspan.classification.training_data import MAX_EXTRACTOR_SAMPLES
from subspan.classification.views import MAIN_VIEW, ViewTransform
from subspan.core import linalg
from subspan.core.arrays import Array, compute_squared_norms, subsample_evenly
from subspan.core.feature_weights import compute_feature_weights
from subspan.core.matrix import wrap_matrix
from subspan.core.matrix.dispatch import match_sparsity
from subspan.model_selection.splitter import StratifiedGroupSplitter

# By the number of dimensions of a sample's shape. The other views add more noise than evidence.
VIEW_NAMES = {
    0: ("weighted", "roots"),
    1: ("weighted", "roots", "convolutions", "quantiles"),
    3: ("weighted", "roots", "textures"),
}
RIDGE = 1e-3  # relative to the training samples' mean squared norm
N_FOLDS = 10  # with fewer, the out-of-fold distances overstate those from the final model


@dataclass(frozen=True, eq=False)
class ViewDistance:
    """The distance from the landmarks of one `view`, under their covariance matrix plus a ridge.

        d(x)^2 = ridge * x'(Z'Z + ridge I)^-1 x = |x|^2 - x'Z'(ZZ' + ridge I)^-1 Zx

    The rows of Z are the centered and weighted landmarks. This takes the place of SIMCA's score and
    orthogonal distances, and needs no number of components.
    """

    view: FittedView

    @staticmethod
    def from_samples(X: PointMatrix) -> ViewDistance:
        """Estimate the mean and the weights of the features X, which need no further transform."""
        labels = np.zeros(X.shape[0], np.intp)
        moments = wrap_matrix(X).compute_moments(labels)
        weights = np.asarray(compute_feature_weights(moments, labels, "size"))
        # A feature that is constant in the class, such as an absent peak, must not be ignored.
        weights[weights == 0] = np.median(weights[weights > 0]) if weights.any() else 1
        return ViewDistance(FittedView(ViewTransform(MAIN_VIEW), moments.mean, weights, X))

    @cached_property
    def unit(self) -> float:
        """The landmarks' mean squared norm, or 1 if they are identical."""
        return float(self.view.landmark_squared_norms.mean()) or 1.0

    @cached_property
    def cholesky_factor(self) -> Array:
        """The lower triangular factor of ZZ' + ridge I."""
        gram = self.view.landmark_matrix.compute_gram()
        return np.linalg.cholesky(gram + RIDGE * self.unit * np.eye(len(gram)))

    def compute_log_distances(self, X: PointMatrix) -> Array:
        """Compute the log of d(x) over the landmarks' RMS norm, for each sample of X."""
        gram = self.view.compute_gram(match_sparsity(X, self.view.landmarks))
        coordinates = linalg.solve_lower(self.cholesky_factor, gram.inner_products.T).T
        ratios = (gram.squared_norms - compute_squared_norms(coordinates)) / self.unit
        return np.log(np.maximum(ratios, MIN_LANDMARK_DISTANCE_RATIO**2)) / 2


@dataclass(frozen=True, eq=False)
class ClassModel:
    """The distances of one class in each view, and the distribution of their out-of-fold values.

    The nonconformity score adds the views' log distances, each divided by its out-of-fold variance.
    That is the best test for a sample which is more distant by one factor in all views.
    """

    distances: list[ViewDistance]
    calibrator: ConformalCalibrator

    @staticmethod
    def fit(X: PointMatrix, groups: Array, shape: Shape) -> tuple[ClassModel, Array]:
        """Fit the model to the samples X of one class, which are in their canonical order.

        Returns:
            The model, and the out-of-fold log distances of X, shape (n_samples, n_views).
        """
        X = X.astype(np.float64)  # a distance can be a very small difference of squared norms
        order, names = np.arange(len(groups)), VIEW_NAMES[len(shape)]
        folds = list(StratifiedGroupSplitter(N_FOLDS, order).split(X, 0 * order, groups))
        distances, features = [], np.empty((len(order), len(names)))
        for j, name in enumerate(names):
            samples = X[subsample_evenly(order, MAX_EXTRACTOR_SAMPLES)]
            transform = ViewTransform.from_samples(name, samples, shape)
            Z = transform.apply(X)
            for train, test in folds:
                distance = ViewDistance.from_samples(Z[train])
                features[test, j] = distance.compute_log_distances(Z[test])
            view = ViewDistance.from_samples(Z).view
            distances.append(ViewDistance(replace(view, transform=transform, landmarks=X)))
        base = ConformalCalibrator.from_features(features)
        scores = ((features - base.minimums) / base.stds**2).sum(axis=1)
        calibrator = ConformalCalibrator(base.minimums, base.stds**2, np.sort(scores))
        return ClassModel(distances, calibrator), features

    def compute_features(self, X: PointMatrix) -> Array:
        """Compute the log distance of each sample of X in each view, shape (n_samples, n_views)."""
        X = X.astype(np.float64)
        return np.column_stack([distance.compute_log_distances(X) for distance in self.distances])

    def combine_features(self, features: Array) -> Array:
        """Convert log distances to one: their weighted geometric mean, relative to the minimums."""
        excesses = np.maximum(features - self.calibrator.minimums, 0)
        return self._convert_to_distances((excesses / self.calibrator.stds).sum(axis=1))

    def _convert_to_distances(self, scores: Array) -> Array:
        """Convert nonconformity `scores` to combined distances."""
        return np.exp(scores / np.sum(1 / self.calibrator.stds))

    def compute_limit(self, reject: float) -> float:
        """Compute the combined distance above which the p-value is below `reject`."""
        calibrator = self.calibrator
        scores = calibrator.calibration_scores
        rank = reject * (len(scores) + 1)
        if rank > 1:
            limit = scores[max(len(scores) + 1 - int(np.ceil(rank)), 0)]
        else:
            limit = scores[-1] - calibrator.tail_scale * np.log(max(rank, linalg.EPS))
        return float(self._convert_to_distances(limit))

    def to_state(self) -> State:
        """Serialize the training samples, the views and the calibrator."""
        state = serialize_views([distance.view for distance in self.distances], {}, {})
        return state | {"calibrator": dump_fields(self.calibrator, CALIBRATOR_SCHEMA)}

    @staticmethod
    def from_state(state: State, n_features: int) -> ClassModel:
        """Validate a stored `state`, and build the model of `n_features` features from it."""
        check_schema(state, SCHEMA | {"calibrator": CALIBRATOR_SCHEMA}, "model")
        views = deserialize_views(state | {"n_features_in": n_features, "classes": [0]})["views"]
        calibrator = ConformalCalibrator(**load_fields(state["calibrator"], CALIBRATOR_SCHEMA))
        is_valid = len(calibrator.stds) == len(views) and calibrator.stds.min() > 0
        check_state(is_valid, "the calibrator must have a positive deviation for each view")
        return ClassModel(list(map(ViewDistance, views)), calibrator)
