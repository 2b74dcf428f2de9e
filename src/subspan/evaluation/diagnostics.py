"""The fits behind a report's diagnostics. Reports only format what these functions return."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from scipy.linalg import svd

from subspan.base.cloning import clone_and_fit
from subspan.classification.auto import AutoClassifier
from subspan.classification.cross_validation import cross_validate_projection, get_fitted_groups
from subspan.classification.one_class import MIN_CLASS_SPECIMENS, OneClassClassifier
from subspan.core.arrays import Array, ArrayLike, subsample_evenly
from subspan.core.matrix import wrap_matrix
from subspan.core.matrix.canonical_order import compute_standardized_order
from subspan.data.dataset import Dataset
from subspan.data.id_groups import assign_id_groups, describe_groups, iter_id_candidates
from subspan.methods.base import Subspace
from subspan.methods.lmts import LMTS
from subspan.methods.ratio import Ratio
from subspan.model_selection.groups import ResolvedGroups
from subspan.model_selection.out_of_fold import OutOfFoldResult

if TYPE_CHECKING:
    from subspan.evaluation.results import Comparison

MAX_REFIT_SAMPLES = 10_000


def diagnose_fit(model: Any, X: ArrayLike, y: ArrayLike) -> tuple[Array, OutOfFoldResult | None]:
    """Return the group codes and the out-of-fold result of a `model` that is fitted to X and y.

    A classifier has both from its own fit. A supervised projection is cross-validated here, on at
    most `MAX_REFIT_SAMPLES` samples. The result is None if no sample can be tested.
    """
    if not hasattr(model, "classes_") or isinstance(model, OneClassClassifier):
        return model.groups_, None
    if hasattr(model, "out_of_fold_"):
        groups, result = model.groups_, model.out_of_fold_
    else:
        labels, points = np.searchsorted(model.classes_, y), model.transform(X)
        groups, subset = get_fitted_groups(model, X, points, labels), np.arange(len(labels))
        if len(labels) > MAX_REFIT_SAMPLES:
            order = compute_standardized_order(wrap_matrix(X), labels)
            subset = np.sort(subsample_evenly(order, MAX_REFIT_SAMPLES))
        classes, codes = np.unique(labels[subset], return_inverse=True)
        X_subset = X[subset] if len(subset) < len(labels) else X
        result, _ = cross_validate_projection(
            model, X_subset, codes, groups[subset], points[subset], all_samples=X
        )
        result = replace(
            result,
            indices=subset[result.indices],
            labels=classes[result.labels],
            predictions=classes[result.predictions],
        )
    return groups, result if len(result.indices) else None


def assign_one_class_groups(data: Dataset) -> Dataset:
    """Extend `assign_id_groups`, which needs two classes, to samples of one class or no label."""
    if data.groups is not None or (data.y is not None and len(np.unique(data.y)) > 1):
        return assign_id_groups(data)
    for reason, codes in iter_id_candidates(data, np.zeros(data.X.shape[0], np.intp)):
        if codes.max() + 1 >= MIN_CLASS_SPECIMENS:
            note = describe_groups(ResolvedGroups(codes, "detected", reason))
            return replace(data, groups=codes, notes=[*data.notes, note])
    return data


def compute_plot_coordinates(result: OutOfFoldResult) -> tuple[Array, tuple[str, ...]]:
    """Return out-of-fold 2-D points and their axis labels: the embedding, or a PCA of log odds."""
    log_odds = result.log_odds
    if result.embedding is not None:
        return result.embedding, ("Direction 1", "Direction 2")[: result.embedding.shape[1]]
    if log_odds.shape[1] == 2:
        points = np.column_stack([log_odds[:, 1] - log_odds[:, 0], result.novelty_distances[:, -1]])
        return points, ("Log odds of the second class", "Log distance from the training samples")
    centered = log_odds - log_odds.mean(axis=1, keepdims=True)
    left, singular_values, _ = svd(centered - centered.mean(axis=0), full_matrices=False)
    return (left * singular_values)[:, :2], ("Log odds, axis 1", "Log odds, axis 2")


def fit_best_method(comparison: Comparison) -> tuple[str, Any, Dataset]:
    """Fit the best compared method that has feature importances, or else LMTS.

    Returns:
        Its title, the fitted model, and the data: all samples except a separate test set.
    """
    title, method, data = "LMTS()", LMTS(), comparison.data
    if (train := comparison.shared_training_indices) is not None:
        groups = None if data.groups is None else data.groups[train]
        data = replace(data, X=data.X[train], y=np.asarray(data.y)[train], groups=groups, ids={})
    for result in sorted(comparison.results, key=lambda result: result.balanced_accuracy):
        if isinstance(candidate := comparison.methods[result.method], Ratio | AutoClassifier):
            title, method = result.method, candidate
    return title, clone_and_fit(method, data.X, np.asarray(data.y), data.groups), data


def fit_linear_components(comparison: Comparison) -> dict[str, Array]:
    """Fit each linear subspace method to the first split, and return its components by title."""
    data, train = comparison.data, comparison.splits[0].train
    y, groups = np.asarray(data.y)[train], None if data.groups is None else data.groups[train]
    return {
        title: cast(Subspace, clone_and_fit(method, data.X[train], y, groups)).components_
        for title, method in comparison.methods.items()
        if isinstance(method, Subspace) and method.kernel is None
    }
