"""Detection of mislabeled and isolated samples, for manual review."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from subspan.base.feature_layout import FeatureLayout, get_feature_layout
from subspan.base.parameters import check_parameters
from subspan.base.validation import check_weighted_samples
from subspan.classification.ensemble import Ensemble
from subspan.classification.layout import LAYOUT_CONSTRAINTS
from subspan.classification.noise_transition import estimate_true_labels
from subspan.classification.preparation import prepare_training_data
from subspan.classification.view_screening import screen_views
from subspan.classification.views import MAIN_VIEW
from subspan.core.arrays import Array, ArrayLike, make_batches
from subspan.core.linalg import EPS, TINY
from subspan.core.matrix import blocks
from subspan.methods.base.fit_steps import encode_input_groups
from subspan.outliers.gross_outliers import unflag_majority_flagged_classes

OUTLIER_NEIGHBOR_RANK = 5  # a sample with this many close neighbors is in a cluster, not isolated
# In units of (90th percentile - median). That is 4.5 standard deviations of a normal distribution.
OUTLIER_THRESHOLD = 3.5
MIN_FLAGGED_SCORE = 0.5
MAX_REPEATED_SAMPLES = 1000  # with more, the scores hardly depend on the folds
MIN_SAMPLE_WEIGHT = 0.02
MAX_AUDIT_GRAM_ENTRIES = 5_000_000  # lower than a classifier's, since all five folds are fitted


@dataclass(repr=False, eq=False)
class LabelAudit(BaseEstimator):
    """Label-noise detection from the out-of-fold scores of `AutoClassifier`'s base learners.

    It estimates the probability that each label is wrong, and changes or drops nothing. An isolated
    sample, which is far from all others, is flagged too, regardless of its label.

    Parameters:
        feature_layout: How the numeric features are arranged, as for `AutoClassifier`.

    Attributes:
        outliers_: Boolean mask of the flagged samples, whose score is at least 0.5.
        outlier_scores_: The probability that each label is wrong. An isolated sample scores at
            least 0.5, and approaches 1 as its distance grows.
        likelier_labels_: The suggested label of each sample: the most probable class given its
            features, or the most probable other class if its label is probably wrong.
        apart_: Boolean mask of the isolated samples.
        judged_: Boolean mask of the samples that could be evaluated. The only sample or group of a
            class cannot be cross-validated.
        n_wrong_: The expected number of wrong labels, flagged or not.
        classes_: The sorted distinct labels.
        groups_: The group code of each sample. No fold splits a group.

    Examples:
        >>> from sklearn.datasets import load_iris
        >>> from subspan import LabelAudit
        >>> X, y = load_iris(return_X_y=True)
        >>> y[7] = 2  # its true class is 0
        >>> audit = LabelAudit().fit(X, y)
        >>> bool(audit.outliers_[7]), int(audit.likelier_labels_[7])
        (True, 0)
    """

    feature_layout: FeatureLayout = "auto"

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike = None) -> Self:
        """Estimate which labels are wrong and which samples are isolated.

        Parameters:
            X: Shape (n_samples, n_features), dense or sparse.
            y: The class labels to audit, shape (n_samples,).
            groups: The specimen of each sample, shape (n_samples,). No fold splits a group. By
                default, replicates are detected.

        Returns:
            The fitted audit.
        """
        check_parameters(self, {"feature_layout": LAYOUT_CONSTRAINTS})
        samples, attributes = check_weighted_samples(self, X, y, groups)
        layout = get_feature_layout(self, attributes)
        data = prepare_training_data(samples, layout, MAX_AUDIT_GRAM_ENTRIES)
        ensemble = screen_views(Ensemble.from_data(data))
        attributes["groups_"] = encode_input_groups(data.training_set)
        tested, error_probabilities, suggested = _estimate_label_errors(ensemble)
        isolation, training = _compute_knn_outlier_scores(ensemble), ensemble.training_set
        # The second argument is the value for the gross outliers, which the ensemble excluded.
        expand = training.expand_to_input_samples
        for name in ("encoder_", "feature_names_in_"):  # which only some input sets
            self.__dict__.pop(name, None)
        self.__dict__.update(attributes)
        self.outlier_scores_ = expand(np.maximum(error_probabilities, isolation), 1)
        self.outliers_ = self.outlier_scores_ >= MIN_FLAGGED_SCORE
        self.likelier_labels_ = self.classes_[expand(suggested, training.original_input.labels)]
        self.apart_ = expand(isolation >= MIN_FLAGGED_SCORE, True)
        self.judged_ = expand(tested, True)
        self.n_wrong_ = float(error_probabilities.sum())
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.required = True
        return tags


def _estimate_label_errors(ensemble: Ensemble) -> tuple[Array, Array, Array]:
    """Return the mask of tested samples, their label-error probabilities and suggested labels."""
    labels, n = ensemble.labels, len(ensemble.labels)
    tested, errors, suggested = np.zeros(n, bool), np.zeros(n), labels.copy()
    if not (folds := ensemble.split(limit_test_samples=False)):
        return tested, errors, suggested
    test, scores, *_ = ensemble.cross_validate(folds)
    probabilities, posteriors = estimate_true_labels(scores, labels[test], ensemble.log_priors)
    if n <= MAX_REPEATED_SAMPLES:
        scores = _repeat_cross_validation(ensemble, test, scores, posteriors)
        probabilities, posteriors = estimate_true_labels(scores, labels[test], ensemble.log_priors)
    posteriors[np.arange(len(test)), labels[test]] = 0  # which leaves the other classes
    tested[test], errors[test] = True, np.minimum(posteriors.sum(axis=1), 1)
    is_flagged = errors[test, None] >= MIN_FLAGGED_SCORE
    suggested[test] = np.where(is_flagged, posteriors, probabilities).argmax(axis=1)
    return tested, errors, suggested


def _repeat_cross_validation(
    ensemble: Ensemble, test: Array, scores: Array, posteriors: Array
) -> Array:
    """Average the `scores` of the samples in `test` with those of a second cross-validation.

    It has other folds, and weights each sample by the posterior probability of its label.
    """
    order = np.random.default_rng(0).permutation(ensemble.canonical_order)
    weights = np.ones(len(order))
    weights[test] = posteriors[np.arange(len(test)), ensemble.labels[test]].clip(MIN_SAMPLE_WEIGHT)
    repeat = replace(ensemble, canonical_order=order, sample_weights=weights)
    if folds := repeat.split(limit_test_samples=False):
        cv = repeat.cross_validate(folds)
        _, first, second = np.intersect1d(test, cv.indices, return_indices=True)
        scores[:, first] = (scores[:, first] + cv.scores[:, second]) / 2
    return scores


def _compute_knn_outlier_scores(ensemble: Ensemble) -> Array:
    """Score how isolated each sample is: from 0.5 to 1 for an outlier, and otherwise 0.

    An outlier's distance to its k-th neighbor in another group is extreme on a log scale, and above
    the median within-class distance. k is `OUTLIER_NEIGHBOR_RANK`, or less in a small class.
    """
    gram, landmarks = ensemble.build_view(MAIN_VIEW)[1].gram, ensemble.landmark_indices
    labels, groups, n = ensemble.labels, ensemble.groups, len(ensemble.labels)
    knn_distances, class_distances = np.zeros(n), np.zeros(n)
    for batch in make_batches(n, blocks.SIZE // len(landmarks)):
        indices = np.arange(n)[batch]
        distances = gram.select_submatrix(indices, np.arange(len(landmarks))).compute_distances()
        other_group = groups[batch, None] != groups[landmarks]
        same_class = other_group & (labels[batch, None] == labels[landmarks])
        counts = same_class.sum(axis=1)
        ascending = np.sort(np.where(other_group, distances, np.inf), axis=1)
        kth = ascending[np.arange(len(indices)), np.minimum(counts, OUTLIER_NEIGHBOR_RANK) - 1]
        knn_distances[batch] = np.where(counts > 0, kth, np.nan)
        class_distances[batch] = np.sum(distances * same_class, axis=1) / np.maximum(counts, 1)

    if not (valid := np.isfinite(knn_distances)).any():
        return np.zeros(n)
    logs = np.log(np.where(valid, knn_distances, 0) + TINY)
    median, upper = np.quantile(logs[valid], [0.5, 0.9])
    excess = (logs - median) / max(upper - median, EPS) - OUTLIER_THRESHOLD
    outlier_mask = (excess > 0) & (knn_distances > np.median(class_distances[valid]))
    return expit(excess) * unflag_majority_flagged_classes(outlier_mask, labels)
