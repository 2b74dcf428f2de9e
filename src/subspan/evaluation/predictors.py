"""A common interface to a projection, a classifier or a recognizer that is fitted on one split."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import _safe_indexing, check_array, get_tags

from subspan.base.cloning import clone_and_fit, convert_external_errors
from subspan.classification.gallery import MIN_PROBES_PER_BLOCK, Gallery, PointMatrix
from subspan.core.arrays import Array, ArrayLike, make_batches
from subspan.core.linalg import TINY
from subspan.core.matrix.dispatch import to_dense
from subspan.core.protocols import Transformer
from subspan.evaluation.splits import Split
from subspan.exceptions import ExternalEstimatorError, reraise_as
from subspan.faces.detection.results import ImageDetections
from subspan.faces.gallery import FaceGallery
from subspan.faces.gallery_samples import GallerySamples, stack_faces
from subspan.faces.inputs import iter_embeddings
from subspan.faces.recognizer import BATCH_SIZE, FaceRecognizer
from subspan.methods.base import Subspace

MAX_COSTS_PER_BATCH = 4_000_000  # n_probes * n_classes

type Predictor = ProjectionPredictor | ClassifierPredictor | RecognizerPredictor


class SplitIndices(NamedTuple):
    """An unvalidated split, whose probes may be its training samples."""

    train: Array
    gallery: Array
    probe: Array


@dataclass(frozen=True)
class EvaluationData:
    """All samples with their original labels and group codes, and the options for scoring them.

    Attributes:
        positive_index: For two classes, the positive one's index among the sorted labels.
    """

    X: ArrayLike
    y: Array
    groups: Array | None
    metric: str
    rule: str
    positive_index: int = 1

    def take_samples(self, indices: Array) -> tuple[ArrayLike, Array, Array | None]:
        """Return X, y and the groups of the samples at `indices`."""
        groups = None if self.groups is None else self.groups[indices]
        return _safe_indexing(self.X, indices), self.y[indices], groups

    def apply_steps(self, steps: Transformer | None, split: Split | SplitIndices) -> EvaluationData:
        """Fit the preprocessing `steps` on the training samples of `split`, and transform all X."""
        if steps is None:
            return self
        fitted = clone_and_fit(steps, *self.take_samples(split.train))
        return replace(self, X=transform_to_array(fitted, self.X))


@dataclass
class ProjectionPredictor:
    """Projected probes, whose costs are their distances to the gallery's classes."""

    estimator: Transformer | None
    classes: Array
    probes: PointMatrix
    gallery: Gallery

    def compute_costs(self, batch: slice) -> Array:
        """Compute the distance from each probe in `batch` to each gallery class."""
        return self.gallery.compute_distances(self.probes[batch])

    @property
    def predictions(self) -> Array:
        """The label of the nearest gallery class for every probe."""
        return _predict_lowest_cost(self)

    def select_episode(
        self, gallery: Array, labels: Array, probe: Array, data: EvaluationData
    ) -> ProjectionPredictor:
        """Return a predictor whose gallery and probes are those indices into `probes`."""
        index = Gallery(self.probes[gallery], labels, data.metric, data.rule)
        return ProjectionPredictor(self.estimator, index.classes, self.probes[probe], index)

    @staticmethod
    def convert_to_scores(costs: Array) -> Array:
        """Convert each class's distance d to the score log(d of the nearest other class / d)."""
        logs = np.log(np.maximum(costs, TINY))
        first, second = np.partition(logs, 1, axis=1)[:, :2].T[:, :, None]
        return np.where(logs == first, second, first) - logs


@dataclass
class ClassifierPredictor:
    """A fitted classifier and its probes, whose costs are negated probabilities or scores."""

    estimator: Any
    classes: Array
    probes: ArrayLike

    def compute_costs(self, batch: slice) -> Array:
        """Compute negated probabilities, decision scores or one-hot predictions for `batch`."""
        model = self.estimator
        if hasattr(model, "predict_proba"):
            costs = -np.asarray(_call_method(model, "predict_proba", self.probes[batch]))
        elif hasattr(model, "decision_function"):
            scores = np.asarray(_call_method(model, "decision_function", self.probes[batch]))
            costs = np.column_stack([scores, -scores]) if scores.ndim == 1 else -scores
        else:
            return -1.0 * (self.predictions[batch, None] == self.classes)
        if costs.shape[1:] != self.classes.shape:
            raise ExternalEstimatorError(
                "predict_proba or decision_function must return one score for each class, of which "
                f"there are {len(self.classes)}. Got shape {costs.shape}."
            )
        return costs

    @cached_property
    def predictions(self) -> Array:
        """The output of `predict` for every probe, checked to consist of class labels."""
        batches = (self.probes[batch] for batch in make_probe_batches(self))
        y = np.concatenate([np.ravel(_call_method(self.estimator, "predict", X)) for X in batches])
        if len(y) != self.probes.shape[0] or not np.isin(y, self.classes).all():
            raise ExternalEstimatorError(
                f"predict must return one class label per sample. Got {y[:3]}. Use a classifier."
            )
        return y

    @staticmethod
    def convert_to_scores(costs: Array) -> Array:
        """Negate costs to give class scores, where higher is better."""
        return -costs


@dataclass
class RecognizerPredictor:
    """A trained face recognizer and its probes, whose costs are negated scores.

    Attributes:
        probes: `ImageDetections` of shape (n_probes, 1), or embeddings.
        gallery: The enrolled faces, with the projections that `estimator` learned.
    """

    estimator: FaceRecognizer
    classes: Array
    probes: ArrayLike
    gallery: FaceGallery

    @staticmethod
    def from_gallery_samples(
        recognizer: FaceRecognizer, X: ArrayLike, labels: Array, probes: ArrayLike
    ) -> RecognizerPredictor:
        """Build a predictor whose gallery has only the samples X, enrolled with no retraining."""
        faces = GallerySamples.from_detections(_list_detections(X), labels)
        # A gallery must keep a trained identity. That affects only its thresholds, which go unused.
        faces = faces._replace(trained_mask=np.ones(len(labels), bool))
        gallery = recognizer.gallery.replace_faces(faces, recognizer.method)
        return RecognizerPredictor(recognizer, np.unique(labels), probes, gallery)

    def compute_costs(self, batch: slice) -> Array:
        """Compute the negated score of each probe in `batch` against each gallery class."""
        faces = [item.faces[0] for item in _list_detections(self.probes[batch])]
        parts = (stack_faces(faces[part]) for part in make_batches(len(faces), BATCH_SIZE))
        return -np.concatenate([self.gallery.score_faces(*arrays) for arrays in parts])

    @property
    def predictions(self) -> Array:
        """The label of the best-scoring gallery class for every probe."""
        return _predict_lowest_cost(self)

    def select_episode(
        self, gallery: Array, labels: Array, probe: Array, data: EvaluationData
    ) -> RecognizerPredictor:
        """Return a predictor whose gallery and probes are those indices into `probes`."""
        X = self.probes
        return self.from_gallery_samples(self.estimator, X[gallery], labels, X[probe])

    @staticmethod
    def convert_to_scores(costs: Array) -> Array:
        """Negate costs to give class scores, where higher is better."""
        return -costs


def transform_to_array(steps: Transformer, X: ArrayLike) -> ArrayLike:
    """Transform X with the fitted `steps`, and convert any output container to an array or CSR."""
    output = _call_method(steps, "transform", X)
    with reraise_as(ExternalEstimatorError):
        return check_array(output, accept_sparse="csr", ensure_all_finite=False)


def is_projection(method: object) -> bool:
    """Return whether `method` has `transform`, even beside `predict`, or is None (raw features)."""
    return method is None or hasattr(method, "transform")


def uses_training_set(method: object) -> bool:
    """Return whether `method` is fitted to a split's training set, and not to its gallery."""
    return is_projection(method) or isinstance(method, FaceRecognizer)


def make_probe_batches(predictor: Predictor) -> list[slice]:
    """Slice a predictor's probes into batches with about `MAX_COSTS_PER_BATCH` costs each."""
    batch_size = max(MAX_COSTS_PER_BATCH // len(predictor.classes), MIN_PROBES_PER_BLOCK)
    return make_batches(predictor.probes.shape[0], batch_size)


def fit_predictor(method: Any, data: EvaluationData, split: Split | SplitIndices) -> Predictor:
    """Fit a clone of `method` on `split`, and return a predictor for the probes.

    A projection or a recognizer is fitted on the training samples. A classifier is fitted on the
    gallery, which is the training set unless the probes are of classes that were not trained on.
    """
    if isinstance(method, FaceRecognizer):
        return _fit_recognizer(method, data, split)
    indices = split.train if uses_training_set(method) else split.gallery
    if hasattr(method, "__sklearn_tags__") and get_tags(method).input_tags.pairwise:
        data = replace(data, X=data.X[:, indices])
    fitted = None if method is None else clone_and_fit(method, *data.take_samples(indices))
    X, labels = data.X, data.y[split.gallery]
    if not is_projection(method):
        return ClassifierPredictor(fitted, np.unique(labels), X[split.probe])
    if isinstance(fitted, Subspace) and len(split.gallery) + len(split.probe) == X.shape[0]:
        X = np.asarray(fitted.transform(X))  # samples map independently, so this avoids a copy of X
        points, probes = X[split.gallery], X[split.probe]
    else:
        points, probes = _project(fitted, X[split.gallery]), _project(fitted, X[split.probe])
    gallery = Gallery(points, labels, data.metric, data.rule)
    return ProjectionPredictor(fitted, gallery.classes, probes, gallery)


def _fit_recognizer(
    method: FaceRecognizer, data: EvaluationData, split: Split | SplitIndices
) -> RecognizerPredictor:
    """Train a clone of `method` on `split`, and enroll any separate gallery."""
    X, y = to_dense(data.X, "The recognizer", "Use lmts."), data.y
    inputs = _list_detections(X[split.train]) if X.dtype == object else X[split.train]
    recognizer = clone(method).fit(inputs, y[split.train])
    if np.array_equal(split.train, split.gallery):
        return RecognizerPredictor(
            recognizer, recognizer.classes_, X[split.probe], recognizer.gallery
        )
    gallery = X[split.gallery], y[split.gallery]
    return RecognizerPredictor.from_gallery_samples(recognizer, *gallery, X[split.probe])


def _list_detections(X: Array) -> list[ImageDetections]:
    """Convert a recognizer's X, which has `ImageDetections` or embeddings, to the former."""
    return X[:, 0].tolist() if X.dtype == object else list(iter_embeddings(X, None, None))


def _predict_lowest_cost(predictor: Predictor) -> Array:
    """Return the label of the class with the lowest cost for every probe of `predictor`."""
    batches = make_probe_batches(predictor)
    indices = [predictor.compute_costs(batch).argmin(axis=1) for batch in batches]
    return predictor.classes[np.concatenate(indices)]


def _project(transformer: Transformer | None, X: ArrayLike) -> PointMatrix:
    """Transform X and validate the output, or return X itself if `transformer` is None."""
    if transformer is None:
        return X
    if sparse.issparse(points := _call_method(transformer, "transform", X)):
        return points
    if (shape := np.shape(points))[:-1] != X.shape[:1] or not np.isfinite(points).all(axis=None):
        raise ExternalEstimatorError(
            f"transform returned NaN or infinity, or an invalid shape. Got shape {shape}; expected "
            f"finite values with shape ({X.shape[0]}, n_components)."
        )
    return np.asarray(points)


def _call_method(estimator: object, method_name: str, X: ArrayLike) -> Any:
    """Call `estimator.method_name(X)`, with another library's `ValueError` as an input error."""
    with convert_external_errors(estimator):
        return getattr(estimator, method_name)(X)
