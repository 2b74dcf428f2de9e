"""Detection of the mislabeled samples whose removal improves the subspace."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from subspan.core.arrays import Array
from subspan.model_selection.leave_group_out import (
    ClassDistances,
    ClassStatistics,
    LeaveGroupOutModel,
    ProjectedSamples,
)
from subspan.model_selection.ridge_search import (
    MAX_REFERENCE_SAMPLES,
    RidgeSelection,
    compute_margins,
    select_ridge_and_locality,
)
from subspan.outliers.gross_outliers import unflag_majority_flagged_classes
from subspan.outliers.label_noise import LabelNoiseModel

MIN_LOG_LIKELIHOOD_RATIO = 3  # of the model with label noise to that without
MCNEMAR_Z_THRESHOLD = 1.65  # for the improvement from removing the flagged samples
# A fit with a mean leverage near 1 maps each class's samples to one point. An excluded sample lands
# among the new samples instead, and becomes their nearest neighbor. So the improvement is reduced
# by this many validation samples times the leverage, which matters only for small training sets.
LEVERAGE_COST = 3
TARGET_PRECISION = 0.8  # the expected fraction of flagged labels that are wrong


class LabelNoiseResult(NamedTuple):
    """Per sample: whether to exclude it, its label's error probability, and its likeliest class."""

    outlier_mask: Array
    error_probabilities: Array
    suggested_labels: Array


def filter_label_noise(initial: RidgeSelection) -> LabelNoiseResult:
    """Flag the labels that are probably wrong, refit without them, and score all samples again.

    The flags are cleared unless removing those samples significantly improves the
    leave-one-group-out 1-NN accuracy. `initial` is the ridge selection on all samples.
    """
    span, labels = initial.model.span, initial.samples.labels
    probabilities, suggestions = np.zeros(len(span.labels)), span.labels.copy()
    no_outliers = np.zeros(len(span.labels), bool)
    if not _flag_misclassified(initial.distances, labels).any():
        return LabelNoiseResult(no_outliers, probabilities, suggestions)
    noise = _fit_noise_model(initial)
    if noise.log_likelihood_ratio < MIN_LOG_LIKELIHOOD_RATIO:  # score the validation samples only
        scores = _score_labels(noise, initial.distances, labels)
        _, probabilities[initial.sample_indices], suggestions[initial.sample_indices] = scores.T
        return LabelNoiseResult(no_outliers, probabilities, suggestions)

    flagged = _flag_label_errors(initial, noise).outlier_mask
    refit = select_ridge_and_locality(LeaveGroupOutModel(span, ~flagged))
    noise = _fit_noise_model(refit)
    result = _flag_label_errors(refit, replace(noise, rate=max(noise.rate, flagged.mean())))
    if result.outlier_mask.any() and _passes_mcnemar_test(initial, result.outlier_mask):
        return result
    return result._replace(outlier_mask=no_outliers)


def _fit_noise_model(selection: RidgeSelection) -> LabelNoiseModel:
    """Fit a label-noise model to the evaluable validation samples of `selection`."""
    distances, labels = selection.distances, selection.samples.labels
    mask = distances.get_evaluable_mask(labels)
    return LabelNoiseModel.from_distances(distances.select_samples(mask), labels[mask])


def _flag_label_errors(selection: RidgeSelection, noise: LabelNoiseModel) -> LabelNoiseResult:
    """Score the label of every training sample, and flag the most probable errors."""
    model, span = selection.model, selection.model.span
    score = partial(_score_block, selection.class_statistics, noise)
    per_sample = span.labels, span.groups, model.inlier_mask
    width = MAX_REFERENCE_SAMPLES + span.n_classes
    axes = model.compute_whitening_axes(selection.ridge)
    scores = span.map_blocks(axes, score, *per_sample, width=width)
    misclassified, probabilities, suggestions = scores.T
    flagged = _select_by_precision(probabilities * misclassified)
    outlier_mask = unflag_majority_flagged_classes(flagged, span.labels)
    return LabelNoiseResult(outlier_mask, probabilities, suggestions.astype(np.intp))


def _select_by_precision(probabilities: Array) -> Array:
    """Return a mask of the most top-ranked `probabilities` whose mean is >= `TARGET_PRECISION`."""
    ranked = np.sort(probabilities[probabilities > 0])[::-1]
    selected = ranked[np.cumsum(ranked) >= TARGET_PRECISION * np.arange(1, len(ranked) + 1)]
    return probabilities >= selected.min(initial=np.inf)


def _score_block(statistics: ClassStatistics, noise: LabelNoiseModel, *block: Array) -> Array:
    """Compute the class distances of one block of projected samples, and score their labels."""
    samples = ProjectedSamples(*block)
    return _score_labels(noise, statistics.compute_distances(samples), samples.labels)


def _score_labels(noise: LabelNoiseModel, distances: ClassDistances, labels: Array) -> Array:
    """Score how plausible each sample's label is, from its distances to the classes.

    Returns:
        Shape (n_samples, 3): whether the sample is misclassified, the probability that its label
        is wrong, and its most probable class.
    """
    is_evaluable, posteriors = distances.get_evaluable_mask(labels), noise.predict_proba(distances)
    probabilities = np.where(is_evaluable, noise.compute_error_probabilities(posteriors, labels), 0)
    suggestions = np.where(is_evaluable, posteriors.argmax(axis=1), labels)
    return np.column_stack([_flag_misclassified(distances, labels), probabilities, suggestions])


def _flag_misclassified(distances: ClassDistances, labels: Array) -> Array:
    """Flag the samples that both the nearest-centroid rule and the 1-NN rule misclassify."""
    by_centroid, by_nearest = (compute_margins(-squared, labels) < 0 for squared in distances)
    return by_centroid & by_nearest


def _passes_mcnemar_test(initial: RidgeSelection, outlier_mask: Array) -> bool:
    """Return whether refitting without the outliers significantly improves the 1-NN accuracy.

    This is McNemar's test on the validation samples, including the outliers among them.
    """
    refit = select_ridge_and_locality(LeaveGroupOutModel(initial.model.span, ~outlier_mask))
    before, after = (
        compute_margins(-selection.distances.to_nearest, selection.samples.labels) > 0
        for selection in (initial, refit)
    )
    n_better, n_worse = np.count_nonzero(after & ~before), np.count_nonzero(before & ~after)
    span = refit.model.span
    leverage = refit.class_statistics.retained_fraction * span.rank / len(span.labels)
    improvement = n_better - n_worse - LEVERAGE_COST * leverage
    return bool(improvement > MCNEMAR_Z_THRESHOLD * np.sqrt(n_better + n_worse))
