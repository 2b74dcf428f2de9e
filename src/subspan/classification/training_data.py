"""The training samples of a classifier: their folds, and their Gram matrix in each view."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from subspan.classification.base_learners import LandmarkGram, ViewTrainingSet
from subspan.classification.extractors.base import Shape
from subspan.classification.fitted_view import FittedView
from subspan.classification.gallery import PointMatrix
from subspan.classification.views import VIEWS, ViewTransform
from subspan.core.arrays import Array, make_batches, subsample_evenly
from subspan.core.feature_weights import compute_feature_weights
from subspan.core.labels import count_groups_per_class
from subspan.core.matrix import blocks, wrap_matrix
from subspan.core.training_set import TrainingSet
from subspan.methods.lmts import LMTS
from subspan.model_selection.splitter import Fold, StratifiedGroupSplitter
from subspan.utils import threads

MAX_EXTRACTOR_SAMPLES = 100  # from which the parameters of a feature extractor are estimated
MAX_SCORES, MIN_TEST_SAMPLES = 1_000_000, 200  # out-of-fold scores are tested samples x classes


@dataclass(frozen=True, eq=False)
class TrainingData:
    """Training samples in memory, with all that a cross-validation of their views needs.

    Attributes:
        X: Shape (n_samples, n_features), without gross outliers.
        labels: Class codes.
        groups: Group codes.
        sample_weights: Positive, with a mean of about 1.
        canonical_order: A permutation of the samples that does not depend on the input order.
        landmark_indices: The sorted indices of the samples that serve as landmarks.
        training_set: The same samples, with their mapping to the caller's input.
        shape: The arrangement of the numeric features, from `resolve_shape`.
    """

    X: PointMatrix
    labels: Array
    groups: Array
    sample_weights: Array
    canonical_order: Array
    landmark_indices: Array
    training_set: TrainingSet
    shape: Shape = ()
    _transforms: dict[str, tuple[ViewTransform, PointMatrix]] = field(default_factory=dict)

    @cached_property
    def log_priors(self) -> Array:
        """The log class frequencies, counting a single-group class as at least average size.

        Regression shrinks the scores of such a class, and no fold can measure by how much.
        """
        sizes, counts = np.bincount(self.labels, self.sample_weights), np.bincount(self.labels)
        single_group = count_groups_per_class(self.labels, self.groups) == 1
        sizes[single_group] *= np.maximum(counts.mean() / counts[single_group], 1)
        return np.log(sizes / sizes.sum())

    def split(self, *, limit_test_samples: bool) -> list[Fold]:
        """Return the cross-validation folds of the training samples.

        With `limit_test_samples`, fewer samples are tested if there are many samples or classes.
        """
        splitter = StratifiedGroupSplitter(5, self.canonical_order, limit_test_samples)
        folds = list(splitter.split(self.X, self.labels, self.groups))
        if not (limit_test_samples and folds):
            return folds
        size = max(MAX_SCORES // len(self.log_priors), MIN_TEST_SAMPLES) // len(folds)
        ranks = np.argsort(self.canonical_order)
        ordered = ((train, test[np.argsort(ranks[test])]) for train, test in folds)
        return [Fold(train, np.sort(subsample_evenly(test, size))) for train, test in ordered]

    def build_view(self, name: str) -> tuple[FittedView, ViewTrainingSet]:
        """Build the view `name` from all samples, and return it with its training set."""
        fold = Fold(np.arange(len(self.labels)), np.arange(0))
        return next(self.iter_view_folds(name, [fold]))[:2]

    def iter_view_folds(
        self, name: str, folds: list[Fold]
    ) -> Iterator[tuple[FittedView, ViewTrainingSet, LandmarkGram]]:
        """Yield each fold's view, its training set, and the Gram matrix of its test samples.

        One Gram matrix serves all learners of a view, and all folds if the feature weights are
        unsupervised.
        """
        weighting, gram = VIEWS[name].weighting, None
        transform, indices, transformed = self._transform_samples(name)
        labels, is_supervised = self.labels[indices], weighting != "size"
        lmts = LMTS(standardize=False, outliers=None, scaling="balanced")
        for train, test in folds:
            if gram is None or is_supervised:
                subset = np.flatnonzero(np.isin(indices, train) | (not is_supervised))
                y = np.unique(labels[subset], return_inverse=True)[1]
                moments = wrap_matrix(transformed).select_samples(subset).compute_moments(y)
                weights = np.asarray(compute_feature_weights(moments, y, weighting))
                view = FittedView(transform, moments.mean, weights, None)
                gram = self._compute_gram(view, transformed)
            columns = np.flatnonzero(np.isin(self.landmark_indices, train))
            landmarks = self.landmark_indices[columns]
            training = ViewTrainingSet(
                gram.select_submatrix(train, columns),
                np.searchsorted(train, landmarks),
                self.labels[train],
                self.groups[train],
                lmts,
                self.sample_weights[train],
            )
            test_gram = gram.select_submatrix(test, columns)
            features = transformed[columns] if transform.extractor else None
            yield (
                replace(view, landmarks=self.X[landmarks], landmark_features=features),
                training,
                test_gram,
            )

    def _transform_samples(self, name: str) -> tuple[ViewTransform, Array, PointMatrix]:
        """Return a view's transform, the samples that determine its weights, and their features.

        An extractor's features are many and costly, so only the landmarks' are held, and cached.
        """
        if not VIEWS[name].extractor_class:
            transform = ViewTransform.from_samples(name, self.X, self.shape)
            return transform, np.arange(len(self.labels)), transform.apply(self.X)
        if name not in self._transforms:
            samples = self.X[subsample_evenly(self.canonical_order, MAX_EXTRACTOR_SAMPLES)]
            transform = ViewTransform.from_samples(name, samples, self.shape)
            self._transforms[name] = transform, transform.apply(self.X[self.landmark_indices])
        transform, features = self._transforms[name]
        return transform, self.landmark_indices, features

    def _compute_gram(self, view: FittedView, transformed: PointMatrix) -> LandmarkGram:
        """Compute the inner products of all samples with all landmarks in `view`.

        `transformed` holds the view's features of either all samples or all landmarks.
        """
        matrix, n, m = view.build_matrix(transformed), len(self.labels), len(self.landmark_indices)
        if n == m:
            inner = matrix.compute_gram()
            return LandmarkGram(inner, inner.diagonal().copy(), inner.diagonal().copy())
        if matrix.shape[0] == n:
            norms = matrix.compute_squared_norms()
            inner = matrix.compute_cross_gram(view.build_matrix(transformed[self.landmark_indices]))
            return LandmarkGram(inner, norms, norms[self.landmark_indices])
        gram = LandmarkGram(np.empty((n, m)), np.empty(n), matrix.compute_squared_norms())

        def fill_block(batch: slice) -> None:
            """Extract the features of the samples in `batch`, and fill their rows of `gram`."""
            block = view.build_matrix(view.transform.apply(self.X[batch]))
            gram.inner_products[batch] = block.compute_cross_gram(matrix)
            gram.squared_norms[batch] = block.compute_squared_norms()

        threads.parallel_map(fill_block, make_batches(n, blocks.SIZE // m))
        return gram
