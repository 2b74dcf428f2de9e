"""Cross-validation of a projection that is followed by a nearest-neighbor rule."""

import math
import warnings
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import svd
from sklearn.utils import get_tags

from subspan.base.cloning import (
    fit_with_clipped_dimensions,
    get_projection_steps,
    transform_to_numpy,
)
from subspan.classification.gallery import Gallery
from subspan.classification.importance import (
    compute_feature_importances,
    compute_feature_stability,
    compute_feature_std,
)
from subspan.classification.stacking import fit_temperature_scaling
from subspan.core.arrays import Array, ArrayLike, make_batches
from subspan.core.linalg import TINY
from subspan.exceptions import InputError
from subspan.methods.base.projection import Projection
from subspan.model_selection.groups import resolve_groups
from subspan.model_selection.out_of_fold import OutOfFoldResult
from subspan.model_selection.splitter import StratifiedGroupSplitter

DISTANCE_TOLERANCE = 1e-6  # a distance's rounding error, relative to the largest standard deviation
MIN_INVERSE_TEMPERATURE = 0.01  # above 0, so that the nearest class is the most probable
# Sample-to-class distances. These bound the memory with thousands of classes.
MAX_BATCH_DISTANCES, MAX_CALIBRATION_DISTANCES = 1_000_000, 2_000_000


class _ProjectedFold(NamedTuple):
    """The sample indices of a fold, and their coordinates in the subspace that it learned."""

    train: Array
    test: Array
    train_points: Array
    test_points: Array


def cross_validate_projection(
    method: Any,
    X: ArrayLike,
    labels: Array,
    groups: Array,
    points: Array,
    metric: str = "euclidean",
    rule: str = "nearest",
    template: Any = None,
    all_samples: ArrayLike = None,
    sample_weights: Array | None = None,
) -> tuple[OutOfFoldResult, float]:
    """Refit a clone of `method` on each fold, and classify the test samples in its subspace.

    Parameters:
        method: A transformer that is fitted to all of X.
        X: Shape (n_samples, n_features).
        labels: Class codes, shape (n_samples,).
        groups: Group codes, shape (n_samples,).
        points: `method.transform(X)`, to which each fold's embedding is aligned.
        metric: "euclidean" or "cosine".
        rule: "nearest" training sample, or class "centre".
        template: The transformer to clone instead of `method`, whose fit may have changed a
            parameter, such as a `RandomState` instance.
        all_samples: If X is a subsample, the full X, whose feature scales weight the importances.
        sample_weights: The weight of each sample in the galleries.

    Returns:
        The result, and the inverse temperature that calibrates its log odds (1 without folds).
        Only a subspan projection gets an embedding, and only a linear one feature importances.
    """
    n_classes, pairwise = labels.max() + 1, get_tags(method).input_tags.pairwise
    k = max(n_classes - 1, 2)  # the leading components, which separate the class centroids
    stds, importances, is_projection = None, [], isinstance(method, Projection)
    template = method if template is None else template
    if is_projection and method.kernel_ is None and method.components_.shape[1] == X.shape[1]:
        stds = compute_feature_std(X if all_samples is None else all_samples)
        importances.append(compute_feature_importances(method.components_[:k], stds))
    folds, embeddings = list[_ProjectedFold](), []
    for train, test in StratifiedGroupSplitter(limit_test_samples=True).split(X, labels, groups):
        X_fold = X[:, train] if pairwise else X
        try:
            model: Any = fit_with_clipped_dimensions(
                template, X_fold[train], labels[train], groups[train]
            )
        except InputError as error:  # a parameter can be valid for X but not for a subset
            warnings.warn(f"Skipped a cross-validation fold. {error}", stacklevel=3)
            continue
        train = train[get_inlier_mask(model, len(train))]
        Z_train, Z_test = (transform_to_numpy(model, X_fold[indices]) for indices in (train, test))
        folds.append(_ProjectedFold(train, test, Z_train, Z_test))
        if is_projection:
            embeddings.append(_align_procrustes(Z_test[:, :k], Z_train[:, :k], points[train, :2]))
        if stds is not None:
            importances.append(compute_feature_importances(model.components_[:k], stds))

    indices = np.concatenate([labels[:0], *(fold.test for fold in folds)])
    log_odds, distances, inverse_temperature = _match_folds(
        folds, labels, metric, rule, sample_weights
    )
    result = OutOfFoldResult(
        indices,
        labels[indices],
        groups[indices],
        log_odds.argmax(axis=1),
        log_odds,
        distances,
        np.concatenate(embeddings) if embeddings else None,
        importances[0] if importances else None,
        compute_feature_stability(np.array(importances)) if importances else None,
    )
    return result, inverse_temperature


def _match_folds(
    folds: list[_ProjectedFold], labels: Array, metric: str, rule: str, sample_weights: Array | None
) -> tuple[Array, Array, float]:
    """Compute the test samples' log odds and novelty distances, and the inverse temperature."""

    def iter_match_terms(
        fold: _ProjectedFold, probes: Array, weights: Array | None, inverse_temperature: float
    ) -> Iterator[Array]:
        """Yield the match terms of batches of `probes` against the training samples of `fold`."""
        train, Z_train = fold.train, fold.train_points
        subset = None if weights is None else weights[train]
        gallery = Gallery(Z_train, labels[train], metric, rule, subset, inverse_temperature)
        floor = get_distance_floor(Z_train, metric)
        for batch in make_batches(len(probes), MAX_BATCH_DISTANCES // n_classes):
            yield compute_match_terms(gallery, probes[batch], floor)

    n_tested, n_classes = sum(len(fold.test) for fold in folds), labels.max() + 1
    step = math.ceil(n_tested * n_classes / MAX_CALIBRATION_DISTANCES)
    terms, calibration_labels, inverse_temperature = list[Array](), [], 1.0
    for fold in folds:
        # A subsample by norm does not depend on the sample order.
        subset = np.sort(np.argsort(np.abs(fold.test_points).sum(axis=1))[::step])
        terms += iter_match_terms(fold, fold.test_points[subset], None, 1)
        calibration_labels.append(labels[fold.test[subset]])
    if folds:
        # Unweighted: a weighted loss lowers the estimate, which then exaggerates the weights.
        scores, log_votes = (np.concatenate([batch[:, i] for batch in terms]) for i in (0, 1))
        estimate = fit_temperature_scaling(
            scores[None], np.concatenate(calibration_labels), log_votes
        )[0]
        inverse_temperature = float(max(estimate, MIN_INVERSE_TEMPERATURE))
    batches: Iterable[Array] = terms
    if step > 1 or sample_weights is not None:  # a weight's effect depends on the temperature
        batches = chain.from_iterable(
            iter_match_terms(fold, fold.test_points, sample_weights, inverse_temperature)
            for fold in folds
        )
    log_odds, distances, start = np.empty((n_tested, n_classes)), np.empty((n_tested, 1)), 0
    for batch in batches:
        rows, start = slice(start, start + len(batch)), start + len(batch)
        log_odds[rows], distances[rows] = combine_match_terms(batch, inverse_temperature)
    return log_odds, distances, inverse_temperature


def get_distance_floor(points: Array, metric: str) -> float:
    """Return the distance below which distances between `points` are rounding error."""
    if metric == "cosine":
        return DISTANCE_TOLERANCE**2
    return DISTANCE_TOLERANCE * max(float(points.std(axis=0).max()), TINY)


def compute_match_terms(gallery: Gallery, probes: Array, floor: float) -> Array:
    """Compute -log(distance), log(votes) and log(distance / floor) from each probe to each class.

    Returns:
        Shape (n_probes, 3, n_classes). Distances are clipped at `floor`.
    """
    distances, votes = gallery.match_probes(probes)
    logs = np.log(np.maximum(distances, floor))
    return np.stack([-logs, np.log(votes), logs - np.log(floor)], axis=1)


def combine_match_terms(terms: Array, inverse_temperature: float) -> tuple[Array, Array]:
    """Combine match `terms` into log odds (n, n_classes) and log novelty distances (n, 1)."""
    return inverse_temperature * terms[:, 0] + terms[:, 1], terms[:, 2].min(axis=1, keepdims=True)


def get_inlier_mask(method: Any, n_samples: int) -> Array:
    """Return the mask of training samples that passed every label filter of a fitted `method`."""
    filters = [step for step in get_projection_steps(method) if hasattr(step, "likelier_labels_")]
    return ~np.any([np.zeros(n_samples, bool), *(step.outliers_ for step in filters)], axis=0)


def get_fitted_groups(method: Any, X: ArrayLike, points: Array, labels: Array) -> Array:
    """Return the group codes that a fitted `method` resolved, or resolve them if it did not.

    Another library's X may be too large for a span, so its `points` are searched instead.
    """
    steps = [step for step in get_projection_steps(method) if hasattr(step, "groups_status_")]
    for step in reversed(steps):
        if step.groups_status_ == "detected":
            return step.groups_
    if getattr(method, "groups_status_", "unknown") != "unknown":
        return method.groups_
    return resolve_groups(labels, samples=X if steps else points).codes


def _align_procrustes(probes: Array, source: Array, target: Array) -> Array:
    """Map `probes` by the rotation and scale that best map `source` onto `target`.

    A more flexible map could leak test labels from `target`, whose fit included them.
    """
    if source.dtype != np.float32:  # an overridden `transform` may return any dtype
        probes, source, target = (np.asarray(Z, np.float64) for Z in (probes, source, target))
    origin, center = source.mean(axis=0), target.mean(axis=0)
    U, _, Vt = svd((source - origin).T @ (target - center), full_matrices=False)
    rotation = U @ Vt
    scale = np.linalg.norm(target - center) / (np.linalg.norm((source - origin) @ rotation) + TINY)
    return scale * (probes - origin) @ rotation + center
