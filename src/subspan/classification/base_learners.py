"""The base learners of `AutoClassifier`, which are all functions of one view's Gram matrix."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from subspan.classification.gallery import Gallery
from subspan.core import linalg
from subspan.core.arrays import Array, compute_squared_norms, matmul
from subspan.core.distances import compute_squared_distances
from subspan.core.labels import build_indicator_matrix
from subspan.core.matrix import DataMatrix
from subspan.core.solvers.regression import solve_kernel_ridge, solve_ridge
from subspan.core.training_set import TrainingSet
from subspan.exceptions import DegenerateDataError
from subspan.methods.lmts import LMTS

LEARNER_KINDS = ("linear", "kernel", "nearest")
LINEAR_RIDGES: tuple[float, ...] = (1e-7, 1e-5, 1e-3, 0.01, 0.1, 1, 10)
KERNEL_RIDGES: tuple[float, ...] = (1e-3, 0.1, 1)
MIN_RELATIVE_DISTANCE = 1e-3  # the floor of a distance, relative to the points' RMS norm


class LandmarkGram(NamedTuple):
    """The inner products (n, m) of n samples with m landmarks, and the squared norms of both."""

    inner_products: Array
    squared_norms: Array
    landmark_squared_norms: Array

    def select_submatrix(self, rows: Array, columns: Array) -> LandmarkGram:
        """Select samples (`rows`) and landmarks (`columns`) by their sorted indices."""
        if (len(rows), len(columns)) == self.inner_products.shape:
            return self
        inner = self.inner_products[np.ix_(rows, columns)]
        return LandmarkGram(inner, self.squared_norms[rows], self.landmark_squared_norms[columns])

    def compute_distances(self) -> Array:
        """Compute the Euclidean distance from each sample to each landmark, shape (n, m)."""
        inner, norms, landmark_norms = self
        squared = compute_squared_distances(inner, norms[:, None], landmark_norms)
        return np.sqrt(np.maximum(squared, 0, out=squared), out=squared)

    def compute_laplacian_kernel(self, scale: float) -> Array:
        """Compute exp(-distance / scale). Unlike a Gaussian kernel's, its width needs no tuning."""
        values = self.compute_distances()
        values *= -1 / scale
        return np.exp(values, out=values)


@dataclass(frozen=True)
class BaseLearner:
    """One model of the ensemble: an affine map of a `LandmarkGram`, and a rule that scores classes.

    Attributes:
        kind: "linear" maps the inner products to one regression output per class, and "kernel"
            does the same from exp(-distance / scale). "nearest" maps them to LMTS coordinates, and
            scores each class by -log(distance to its nearest point / scale).
        coefficients: Shape (n_landmarks, n_outputs).
        offset: Subtracted from the outputs, shape (n_outputs,).
        scale: The unit of distance.
        points: For "nearest", the projected training samples, shape (n_samples, n_outputs).
        point_classes: Their class codes, shape (n_samples,).
    """

    kind: str
    coefficients: Array
    offset: Array
    scale: float = 1.0
    points: Array | None = None
    point_classes: Array | None = None

    def compute_scores(self, gram: LandmarkGram) -> Array:
        """Compute class scores, shape (n_samples, n_classes), where higher is more probable."""
        is_kernel = self.kind == "kernel"
        values = gram.compute_laplacian_kernel(self.scale) if is_kernel else gram.inner_products
        return self.score_outputs(matmul(values, self.coefficients))

    def score_outputs(self, products: Array) -> Array:
        """Compute class scores from the `products` of the samples with the coefficients."""
        outputs = products - self.offset
        if self.kind != "nearest":
            return outputs
        distances = self.gallery.match_probes(outputs)[0] / self.scale
        return -np.log(np.maximum(distances, MIN_RELATIVE_DISTANCE))

    @cached_property
    def gallery(self) -> Gallery:
        """The nearest-neighbor index of `points`."""
        return Gallery(self.points, np.asarray(self.point_classes))


class NystroemFeatures(NamedTuple):
    """Centered coordinates Z of the samples in the span of the landmarks.

    Z + mean = inner_products[:, pivot_indices] L'^-1, where L is the Cholesky factor of the Gram
    matrix of the linearly independent landmarks that `pivot_indices` lists.
    """

    Z: Array
    mean: Array
    cholesky_factor: Array
    pivot_indices: Array


@dataclass
class ViewTrainingSet:
    """The training samples of one view and fold, to which base learners are fitted.

    Attributes:
        gram: The inner products of the samples with the landmarks.
        landmark_indices: The indices of the landmarks among the samples.
        labels: Class codes, shape (n_samples,).
        groups: Group codes, shape (n_samples,).
        lmts: The method of the nearest-neighbor learner. All folds use one instance, which keeps
            the ridge that the first fold selects, since the search is half of the fit's cost.
        sample_weights: The weight of each sample's squared error in the regressions.
    """

    gram: LandmarkGram
    landmark_indices: Array
    labels: Array
    groups: Array
    lmts: LMTS
    sample_weights: Array

    def fit_learners(self, kind: str, ridge_index: int | None = None) -> list[BaseLearner]:
        """Fit one base learner of `kind` for each of its ridges, or only for `ridge_index`."""
        if kind == "nearest":
            return [self._fit_neighbor_learner()]
        subset = slice(None) if ridge_index is None else slice(ridge_index, ridge_index + 1 or None)
        one_hot, weights = build_indicator_matrix(self.labels).T, self.sample_weights
        if kind == "linear":  # the features are centered, so the targets need not be
            path = solve_ridge(self.nystroem_features.Z, one_hot, LINEAR_RIDGES[subset], weights)
            return [self._build_dual_learner(kind, directions) for directions in path]
        scale = float(np.sqrt(2 * self.gram.squared_norms.mean())) or 1.0  # the RMS distance
        K = self.gram.compute_laplacian_kernel(scale)
        path = solve_kernel_ridge(K, self.landmark_indices, one_hot, KERNEL_RIDGES[subset], weights)
        # By linearity, this centers the targets as `encode_targets` does.
        path -= path.sum(axis=2, keepdims=True) * np.bincount(self.labels, weights) / weights.sum()
        return [BaseLearner(kind, dual, np.zeros(dual.shape[1]), scale) for dual in path]

    def _fit_neighbor_learner(self) -> BaseLearner:
        """Fit LMTS to the Nystroem features, and store the projected samples for matching."""
        Z = self.nystroem_features.Z
        training = replace(TrainingSet.from_matrix(DataMatrix(Z), self.labels), groups=self.groups)
        try:
            attributes = self.lmts._compute_attributes(training)
        except DegenerateDataError:  # every class then has the same score
            directions = np.zeros((Z.shape[1], 1))
        else:
            directions, self.lmts.ridge = attributes["components_"].T, attributes["ridge_"]
        points = matmul(Z, directions)
        scale = float(np.sqrt(compute_squared_norms(points).mean())) or 1.0
        learner = self._build_dual_learner("nearest", directions)
        return replace(learner, scale=scale, points=points, point_classes=self.labels)

    @cached_property
    def nystroem_features(self) -> NystroemFeatures:
        """The samples' coordinates in the span of the landmarks; one zero column at rank 0."""
        inner = self.gram.inner_products
        L, pivots = linalg.pivoted_cholesky(inner[self.landmark_indices])
        if not (rank := L.shape[1]):
            return NystroemFeatures(np.zeros((len(inner), 1)), np.zeros(1), np.eye(1), pivots[:1])
        Z = linalg.solve_lower(L[:rank], inner[:, pivots[:rank]].T).T
        mean = np.einsum("i,ij->j", self.sample_weights, Z) / self.sample_weights.sum()
        Z -= mean
        return NystroemFeatures(Z, mean, L[:rank], pivots[:rank])

    def _build_dual_learner(self, kind: str, directions: Array) -> BaseLearner:
        """Convert `directions` in Nystroem space to a learner on the landmarks' inner products."""
        _, mean, L, pivots = self.nystroem_features
        coefficients = np.zeros((len(self.landmark_indices), directions.shape[1]))
        coefficients[pivots] = linalg.solve_lower(L, directions, transpose=True)
        return BaseLearner(kind, coefficients, mean @ directions)


def encode_one_hot(labels: Array, n_classes: int) -> Array:
    """Encode class codes as a float64 indicator matrix, shape (n_samples, n_classes)."""
    return (labels[:, None] == np.arange(n_classes)).astype(np.float64)


def encode_targets(labels: Array, training_labels: Array, weights: Array | None = None) -> Array:
    """Encode `labels` as regression targets: one-hot, minus the (weighted) class frequencies."""
    totals = np.bincount(training_labels, weights)
    return encode_one_hot(labels, len(totals)) - totals / totals.sum()
