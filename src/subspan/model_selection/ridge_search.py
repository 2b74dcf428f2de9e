"""Selection of the ridge and the locality that give the best leave-one-group-out margins.

A sample has two scores for each class, -log(distance) to its centroid and to its nearest sample.
The *locality* is the weight of the second in their convex combination. Spherical classes favor
centroids, and curved ones nearest samples.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from subspan.core.arrays import Array
from subspan.core.span import Span
from subspan.model_selection.leave_group_out import (
    ClassDistances,
    ClassStatistics,
    LeaveGroupOutModel,
    ProjectedSamples,
)

RIDGE_GRID = (1e-7, 1e-5, 1e-3, 0.01, 0.1, 0.3, 1, 3)
LOCALITY_GRID = (0, 0.5, 1)
CENTROID_ONLY_GRID = (0,)
DEFAULT_RIDGE = 0.3  # where the data is uninformative
# In standard errors of the loss: the improvement required of a ridge a factor of 10 from the
# default, and of centroids over nearest samples.
RIDGE_PRIOR_PENALTY, LOCALITY_BONUS = 0.2, 2
STANDARD_ERROR_OFFSET = 4  # in samples, so that centroids do not win where errors are few anyway
SIGMOID_LOSS_WIDTH = 0.25  # in standard deviations of the margins
# Strong nuisance directions make all large ridges equally bad. The search crosses such a plateau if
# the ridge retains less than this fraction of the dimensions, and the mean loss is above this.
MAX_PLATEAU_RETAINED_FRACTION, MIN_PLATEAU_LOSS = 0.5, 0.01
# Above this mean loss, a local minimum may be noise, so the search tries every smaller ridge.
MAX_EARLY_STOP_LOSS = 0.1
# The search continues in float64 if the smallest ridge that float32 resolves retains less than the
# first fraction of the dimensions, or at a high loss, less than the second of the rank of Sw.
MIN_FLOAT32_RETAINED_FRACTION, MIN_HIGH_LOSS_RETAINED_FRACTION = 0.2, 0.995
# These bound the cost of the search, in proportion to that of the rest of the fit.
SAMPLES_PER_REFERENCE, MIN_REFERENCE_SAMPLES, MAX_REFERENCE_SAMPLES = 5, 1000, 2000
MAX_VALIDATION_SAMPLES = 500
# With thousands of classes, fewer samples are validated, to bound the table of their distances.
MAX_CLASS_DISTANCES, MIN_VALIDATION_SAMPLES = 1_000_000, 200
_EPSILON = 1e-9  # avoids a scale of zero


@dataclass(frozen=True)
class RidgeSelection:
    """The selected ridge and locality, and the validation data behind them.

    Attributes:
        sample_indices: The indices of the validation samples among the training samples.
        samples: The validation samples.
        distances: Their leave-one-group-out distances to the classes, at `ridge`.
    """

    ridge: float
    locality: float
    model: LeaveGroupOutModel
    class_statistics: ClassStatistics
    sample_indices: Array
    samples: ProjectedSamples
    distances: ClassDistances


def get_reference_count(span: Span) -> int:
    """Return the number of samples among which a validation sample's nearest one is found."""
    count = len(span.labels) // SAMPLES_PER_REFERENCE
    return min(max(count, MIN_REFERENCE_SAMPLES), MAX_REFERENCE_SAMPLES)


def select_ridge_and_locality(
    model: LeaveGroupOutModel,
    ridges: Sequence[float] = RIDGE_GRID,
    localities: Sequence[float] = LOCALITY_GRID,
) -> RidgeSelection:
    """Search the ascending `ridges` and the `localities` for the lowest leave-one-group-out loss.

    Each ridge costs a factorization, so the search walks from `DEFAULT_RIDGE` for as long as the
    loss decreases, and further down while it is high. A near tie goes toward that ridge and the
    greater locality. If the search needs a smaller ridge than float32 coordinates resolve, it
    converts the span to float64.
    """
    span, uses_neighbors = model.span, max(localities) > 0
    reference_indices = span.select_subsample(get_reference_count(span))
    # Distances to centroids alone are cheap, so they are validated on more samples.
    n_validation = MAX_VALIDATION_SAMPLES * (1 if uses_neighbors else 2)
    limit = max(MAX_CLASS_DISTANCES // span.n_classes, MIN_VALIDATION_SAMPLES)
    indices = span.select_subsample(min(n_validation, limit), candidates=reference_indices)
    read_indices = reference_indices if uses_neighbors else indices
    unwhitened, positions = model.take_samples(read_indices), read_indices.searchsorted(indices)
    losses: dict[float, Array] = {}
    selections: dict[float, RidgeSelection] = {}

    def evaluate_ridge(ridge: float) -> RidgeSelection:
        """Validate `ridge`, and return the best selection among all the ridges so far."""
        samples, statistics = model.whiten_samples(unwhitened, ridge, as_references=uses_neighbors)
        samples = samples.select_samples(positions)
        distances = statistics.compute_distances(samples)
        losses[ridge] = _compute_losses(distances, samples, localities)
        selections[ridge] = RidgeSelection(ridge, 0, model, statistics, indices, samples, distances)
        best_ridge, locality = _select_lowest_loss(losses, localities)
        return replace(selections[best_ridge], locality=locality)

    def get_losses(ridge: float, best: RidgeSelection) -> Array:
        """Return the validation samples' losses at `ridge`, with the locality of `best`."""
        return losses[ridge][list(localities).index(best.locality)]

    def may_improve_below(ridge: float, best: RidgeSelection) -> bool:
        """Return whether a ridge below `ridge` may beat `best`: on a plateau, or at a high loss."""
        lowest = get_losses(best.ridge, best)
        is_on_plateau = selections[
            ridge
        ].class_statistics.retained_fraction < MAX_PLATEAU_RETAINED_FRACTION and get_losses(
            ridge, best
        ).sum() - lowest.sum() < _compute_standard_error(lowest)
        return bool(lowest.mean() > (MIN_PLATEAU_LOSS if is_on_plateau else MAX_EARLY_STOP_LOSS))

    usable = [ridge for ridge in ridges if ridge >= model.min_ridge] or [model.min_ridge]
    start = min(bisect_left(usable, DEFAULT_RIDGE), len(usable) - 1)
    best = evaluate_ridge(previous := usable[start])
    for ridge in usable[start + 1 :]:
        if (best := evaluate_ridge(ridge)).ridge != ridge:
            break
    for ridge in usable[:start][::-1]:
        if best.ridge != previous and not may_improve_below(previous, best):
            break
        best = evaluate_ridge(previous := ridge)
    is_at_limit = span.dtype == "float32" and ridges[0] < previous <= usable[0]
    required = MIN_FLOAT32_RETAINED_FRACTION
    if get_losses(best.ridge, best).mean() > MAX_EARLY_STOP_LOSS:
        max_within_rank = min(len(span.labels) - span.n_classes, span.rank)
        required = MIN_HIGH_LOSS_RETAINED_FRACTION * max_within_rank / span.rank
    if is_at_limit and selections[previous].class_statistics.retained_fraction < required:
        span.increase_precision()
        model = LeaveGroupOutModel(span, model.inlier_mask)
        return select_ridge_and_locality(model, ridges, localities)
    return best


def _compute_standard_error(losses: Array) -> float:
    """Compute the standard error of the sum of the samples' `losses`."""
    return float(losses.std()) * math.sqrt(len(losses)) + _EPSILON


def _select_lowest_loss(
    losses: dict[float, Array], localities: Sequence[float]
) -> tuple[float, float]:
    """Return the ridge and locality of the lowest penalized loss, from each ridge's losses."""
    grid = [(ridge, locality) for ridge in losses for locality in localities]
    stacked = np.concatenate(list(losses.values()))
    totals = stacked.sum(axis=1)
    standard_error = _compute_standard_error(stacked[np.argmin(totals)])
    penalties = [
        RIDGE_PRIOR_PENALTY * standard_error * math.log10(ridge / DEFAULT_RIDGE) ** 2
        - LOCALITY_BONUS * (standard_error + STANDARD_ERROR_OFFSET) * locality
        for ridge, locality in grid
    ]
    return grid[np.argmin(totals + penalties)]


def _compute_losses(
    distances: ClassDistances, samples: ProjectedSamples, localities: Sequence[float]
) -> Array:
    """Compute the sigmoid loss of each evaluable inlier's margin, shape (n_localities, n).

    It is near 1 for an error and 0 otherwise. It is bounded, so one wrong label cannot dominate.
    """
    mask = distances.get_evaluable_mask(samples.labels) & samples.inlier_mask
    if not mask.any():
        return np.zeros((len(localities), 1))
    labels = samples.labels[mask]
    # Each score is scaled to unit RMS margin, so that the locality is a true mixing weight.
    scores = -np.log([squared[mask] for squared in distances], dtype=np.float32)
    scores /= (
        np.sqrt(np.mean(compute_margins(scores, labels) ** 2, axis=1))[:, None, None] + _EPSILON
    )
    weights = np.array(localities, np.float32)[:, None, None]
    with np.errstate(invalid="ignore"):  # 0 x infinity, for an absent class
        margins = compute_margins((1 - weights) * scores[0] + weights * scores[1], labels)
    margins = margins.astype(np.float64)
    return expit(-margins / (SIGMOID_LOSS_WIDTH * margins.std(axis=1, keepdims=True) + _EPSILON))


def compute_margins(scores: Array, labels: Array) -> Array:
    """Compute each sample's score for its labeled class minus its best score for another class.

    `scores` has shape (..., n_samples, n_classes). A margin is 0 if either score is not finite.
    """
    indices, other_scores = np.arange(len(labels)), scores.copy()
    other_scores[..., indices, labels] = np.nan
    with np.errstate(invalid="ignore"):
        margins = scores[..., indices, labels] - np.fmax.reduce(other_scores, axis=-1)
    return np.where(np.isfinite(margins), margins, 0)
