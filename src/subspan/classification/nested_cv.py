"""Out-of-fold log odds of the stacked ensemble, under weights that no tested sample influenced."""

import numpy as np

from subspan.classification.ensemble import CrossValidationResult, Ensemble
from subspan.core.arrays import Array
from subspan.model_selection.significance import compute_mean_recall_z_score
from subspan.model_selection.splitter import Fold

# Standard errors above chance. Selection among the base learners cannot reach this on noise.
NESTED_CV_Z_THRESHOLD = 4


def cross_validate_stacking(
    ensemble: Ensemble, cv: CrossValidationResult, folds: list[Fold]
) -> Array:
    """Compute each fold's log odds under stacking weights fitted to the other folds' scores.

    Those scores came from learners that were trained on this fold, so a chance pattern can still
    favor a learner. If that leak could explain the accuracy, nested cross-validation is used.

    Returns:
        The log odds of the samples in `cv.indices`, shape (n_tested, n_classes).
    """
    labels, log_priors = ensemble.labels[cv.indices], ensemble.log_priors
    log_odds = np.zeros(cv.scores.shape[1:])
    masks = [np.isin(cv.indices, fold.test) for fold in folds]
    for mask in masks:
        train = ~mask if len(folds) > 1 else mask  # a single fold is too large to overfit
        stack = ensemble.fit_stacking(cv.scores[:, train], cv.indices[train])
        log_odds[mask] = stack.combine_scores(cv.scores[:, mask], log_priors)

    is_correct, groups = log_odds.argmax(axis=1) == labels, ensemble.groups[cv.indices]
    if compute_mean_recall_z_score(labels, is_correct, groups) < NESTED_CV_Z_THRESHOLD:
        for fold, mask in zip(folds, masks, strict=True):
            if inner := _build_inner_folds(fold, folds, ensemble.labels):
                log_odds[mask] = _compute_nested_log_odds(ensemble, fold, inner)
    return log_odds


def _build_inner_folds(outer: Fold, folds: list[Fold], labels: Array) -> list[Fold]:
    """Return the other folds minus `outer`'s test samples, dropping any that then lack a class."""
    inner = [Fold(np.intersect1d(f.train, outer.train), f.test) for f in folds if f is not outer]
    return [fold for fold in inner if len(np.unique(labels[fold.train])) > labels.max()]


def _compute_nested_log_odds(ensemble: Ensemble, outer: Fold, inner: list[Fold]) -> Array:
    """Compute the `outer` fold's log odds, with ridges and weights selected on `inner` folds."""
    cv = ensemble.cross_validate(inner)
    stack = ensemble.fit_stacking(cv.scores, cv.indices)
    scores = ensemble.cross_validate([outer], cv.ridge_indices).scores
    return stack.combine_scores(scores, ensemble.log_priors)
