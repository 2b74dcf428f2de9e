"""Recognition metrics. Unless stated otherwise they take distances, where smaller is better."""

from typing import Any

import numpy as np
from scipy import stats

from subspan.core.arrays import Array


def ranks(distances: Array, truth: Array) -> Array:
    """Compute the rank of each probe's true class, where the nearest class has rank 1.

    Parameters:
        distances: Shape (n_probes, n_classes). The earlier column wins a tie.
        truth: The column index of each probe's true class, shape (n_probes,).

    Returns:
        Integers from 1 to n_classes, shape (n_probes,).
    """
    genuine = distances[np.arange(len(truth)), truth][:, None]
    is_earlier = np.arange(distances.shape[1]) < truth[:, None]
    return 1 + ((distances < genuine) | ((distances == genuine) & is_earlier)).sum(axis=1)


def cmc(ranks: Array, n_classes: int) -> Array:
    """Compute the cumulative match characteristic, CMC(k) = mean(ranks <= k).

    Parameters:
        ranks: The rank of each probe's true class, from 1, shape (n_probes,).
        n_classes: Number of classes in the gallery.

    Returns:
        Shape (n_classes,), where entry k - 1 is the rank-k accuracy.
    """
    return np.cumsum(np.bincount(ranks, minlength=n_classes + 1)[1:]) / len(ranks)


def true_accept_rates(genuine: Array, impostor: Array, false_accept_rates: Array) -> Array:
    """Compute the ROC curve's true-accept rate at each of the `false_accept_rates`.

    TAR(f) = mean(genuine < t), for the largest threshold t with mean(impostor < t) <= f.

    Parameters:
        genuine: Distances of same-class pairs, shape (n_genuine,).
        impostor: Distances of different-class pairs, shape (n_impostor,).
        false_accept_rates: Fractions from 0 to 1, shape (n_rates,).

    Returns:
        Shape (n_rates,).
    """
    counts = np.floor(np.asarray(false_accept_rates) * len(impostor) + 1e-9).astype(int)
    thresholds = np.concatenate([np.sort(impostor), [np.inf]])[counts]
    return np.searchsorted(np.sort(genuine), thresholds) / len(genuine)


def equal_error_rate(genuine: Array, impostor: Array) -> float:
    """Compute the error rate at which the false-accept and false-reject rates are equal.

    Parameters:
        genuine: Distances of same-class pairs, shape (n_genuine,).
        impostor: Distances of different-class pairs, shape (n_impostor,).

    Returns:
        The rate, interpolated linearly between the points of the ROC curve.
    """
    genuine, impostor = np.sort(genuine), np.sort(impostor)
    sides: Any = ("left", "right")  # thresholds just below and just above each genuine distance
    far, tar = (
        np.column_stack([np.searchsorted(distances, np.unique(genuine), s) for s in sides]).ravel()
        / len(distances)
        for distances in (impostor, genuine)
    )
    far, frr = np.r_[0, far, 1], 1 - np.r_[0, tar, 1]
    return float(np.interp(0, far - frr, far))


def open_set_rates(
    known: Array, correct: Array, strangers: Array, false_accept_rates: Array
) -> Array:
    """Compute the fraction of enrolled probes that are both accepted and correctly identified.

    Parameters:
        known: Smallest distance of each probe whose class is in the gallery, shape (n_known,).
        correct: Whether that distance is to the probe's true class, shape (n_known,).
        strangers: Smallest distance of each impostor probe, shape (n_impostors,).
        false_accept_rates: Fractions of the impostors to accept, shape (n_rates,).

    Returns:
        The detection and identification rates, shape (n_rates,).
    """
    return true_accept_rates(np.where(correct, known, np.inf), strangers, false_accept_rates)


def compute_auc(genuine: Array, impostor: Array) -> float:
    """Compute the area under the ROC curve, P(genuine < impostor) + P(genuine = impostor) / 2.

    Parameters:
        genuine: Distances of same-class pairs, shape (n_genuine,).
        impostor: Distances of different-class pairs, shape (n_impostor,).
    """
    genuine = np.sort(genuine)
    wins = np.searchsorted(genuine, impostor) + np.searchsorted(genuine, impostor, "right")
    return float(wins.mean() / (2 * len(genuine)))


def count_confusions(labels: Array, predictions: Array, n_classes: int) -> Array:
    """Count the samples by true class code (rows) and predicted class code (columns)."""
    counts = np.bincount(labels * n_classes + predictions, minlength=n_classes**2)
    return counts.reshape(n_classes, n_classes)


def mean_roc(
    scores: Array, positive: Array, false_positive_rates: Array
) -> tuple[float | None, Array | None]:
    """Compute the macro-averaged one-vs-rest ROC curve and the area under it.

    Parameters:
        scores: Shape (n_samples, n_classes). A higher score favors the class.
        positive: Boolean mask of each sample's true class, with the same shape.
        false_positive_rates: Where to evaluate the curve, shape (n_rates,).

    Returns:
        The AUC, and the true-positive rates with shape (n_rates,). Both are means over the columns
        that have positives and negatives, and None if there is no such column.
    """
    areas, curves = [], []
    for column in np.flatnonzero(positive.any(axis=0) & ~positive.all(axis=0)):
        mask = positive[:, column]
        genuine, impostor = np.sort(-scores[mask, column]), np.sort(-scores[~mask, column])
        areas.append(compute_auc(genuine, impostor))
        curves.append(true_accept_rates(genuine, impostor, false_positive_rates))
    return (float(np.mean(areas)), np.mean(curves, axis=0)) if areas else (None, None)


def corrected_interval(
    values: Array,
    tested_to_seen: float,
    level: float = 0.95,
    *,
    also: tuple[float, float] | None = None,
) -> tuple[float, float] | None:
    """Compute a t confidence interval for the mean of scores from J overlapping splits.

    Such scores are correlated, so the variance of their mean is var(values) * (1/J +
    `tested_to_seen`) instead of var(values) / J (Nadeau and Bengio 2003).

    Parameters:
        values: The score on each split, shape (J,).
        tested_to_seen: The ratio of test samples to training samples.
        level: Confidence level.
        also: An additional variance of the mean, and its degrees of freedom. The two variances are
            combined by Satterthwaite's approximation.

    Returns:
        The lower and upper bounds, or None for one split without `also`.
    """
    terms = [] if also is None else [also]
    if (n_splits := len(values)) > 1:
        terms.append((np.var(values, ddof=1) * (1 / n_splits + tested_to_seen), n_splits - 1))
    if not terms:
        return None
    variances, dofs = np.transpose(terms)
    margin = 0.0
    if total := variances.sum():
        dof = total**2 / np.sum(variances**2 / dofs)
        margin = stats.t.ppf((1 + level) / 2, dof) * np.sqrt(total)
    return float(np.mean(values) - margin), float(np.mean(values) + margin)
