"""Selection of the views that are worth computing for a large training set."""

from dataclasses import replace

import numpy as np
from scipy.special import log_softmax

from subspan.base.validation import WeightedSamples
from subspan.classification.ensemble import Ensemble
from subspan.classification.preparation import prepare_training_data
from subspan.classification.views import MAIN_VIEW, get_layout
from subspan.core.arrays import subsample_evenly
from subspan.model_selection.splitter import StratifiedGroupSplitter

N_PILOT_SAMPLES = 2000  # half are for training, and half for testing
MIN_SCREENED_SAMPLES = 3000  # with fewer, the pilot costs more than it saves
MAX_LOSS_RATIO = 1.03  # of the pilot's log loss without the dropped views to that with all views


def screen_views(ensemble: Ensemble) -> Ensemble:
    """Return `ensemble` with only the views that lower the held-out log loss on a pilot sample.

    The view that contributes least is dropped, for as long as the loss hardly rises.
    """
    names = ensemble.view_names
    if len(ensemble.labels) < MIN_SCREENED_SAMPLES:
        return ensemble
    pilot = _build_pilot(ensemble)
    splitter = StratifiedGroupSplitter(2, pilot.canonical_order)
    folds = list(splitter.split(pilot.X, pilot.labels, pilot.groups))[:1]
    if not folds or not pilot.labels.any():
        return ensemble
    cv = pilot.cross_validate(folds)

    def compute_loss(subset: list[str]) -> float:
        """Compute the log loss of the stacked base learners of the views in `subset`."""
        scores = cv.scores[[name in subset for name, _ in cv.ridge_indices]]
        log_odds = pilot.fit_stacking(scores, cv.indices).combine_scores(scores, pilot.log_priors)
        logs = log_softmax(log_odds, axis=1)[np.arange(len(log_odds)), pilot.labels[cv.indices]]
        return -float(logs @ pilot.sample_weights[cv.indices])

    max_loss = MAX_LOSS_RATIO * compute_loss(names)
    while subsets := [[n for n in names if n != name] for name in names if name != MAIN_VIEW]:
        losses = list(map(compute_loss, subsets))
        if min(losses) > max_loss:
            break
        names = subsets[np.argmin(losses)]
    return replace(ensemble, view_names=names)


def _build_pilot(ensemble: Ensemble) -> Ensemble:
    """Build an ensemble of `N_PILOT_SAMPLES` of the samples."""
    indices = subsample_evenly(ensemble.canonical_order, N_PILOT_SAMPLES)
    labels, groups = (
        np.unique(codes[indices], return_inverse=True)[1]
        for codes in (ensemble.labels, ensemble.groups)
    )
    weights, mask = ensemble.sample_weights[indices], np.ones(len(indices), bool)
    samples = WeightedSamples(ensemble.X[indices], labels, groups, weights, mask)
    return Ensemble.from_data(prepare_training_data(samples, get_layout(ensemble.shape)))
