"""The decision threshold that gives a binary classifier a requested sensitivity."""

import re
from contextlib import suppress
from decimal import Decimal, InvalidOperation

import numpy as np

from subspan.base.parameters import OPEN_UNIT_INTERVAL
from subspan.classification.conformal import ConformalCalibrator
from subspan.core.arrays import Array
from subspan.data.dataset import format_list
from subspan.exceptions import DegenerateDataError, InvalidParameterError
from subspan.utils.messages import format_parameter


def find_class_indices(labels: Array, classes: Array) -> Array:
    """Return each label's index in `classes`, or -1.

    If either array is numeric, labels are compared as numbers. Otherwise "1.0" still matches "1"
    where no class is named exactly, since pandas writes integers so in a column with empty cells.
    """
    is_numeric = labels.dtype.kind in "iuf" or classes.dtype.kind in "iuf"

    def normalize_label(label: object) -> object:
        """Convert `label` to an exact number if it is compared as one, and otherwise to text."""
        with suppress(InvalidOperation):
            if is_numeric:
                return Decimal(str(label))
        return re.sub(r"^(-?\d+)\.0$", r"\1", str(label))

    names = classes.tolist()
    exact = {str(name): i for i, name in enumerate(names)}
    normalized = {normalize_label(name): i for i, name in enumerate(names)}
    return np.array(
        [exact.get(str(y), normalized.get(normalize_label(y), -1)) for y in labels.tolist()]
    )


def find_positive_index(classes: Array, positive: object, sensitivity: float | None) -> int:
    """Validate `positive` and `sensitivity`, and return the index of `positive` in `classes`."""
    if sensitivity is not None and not OPEN_UNIT_INTERVAL[0](sensitivity):
        raise InvalidParameterError(
            f"{format_parameter('sensitivity')} must be a fraction in (0, 1), such as 0.95. "
            f"Got {sensitivity!r}."
        )
    if len(classes) != 2:
        raise InvalidParameterError(
            f"{format_parameter('positive')} and {format_parameter('sensitivity')} need two "
            f"classes. Got {len(classes):,}: {format_list(classes)}."
        )
    if (index := find_class_indices(np.array([positive]), classes)[0]) < 0:
        raise InvalidParameterError(
            f"{format_parameter('positive')} must name the class that the test detects, one of "
            f"{format_list(classes)}." + ("" if positive is None else f" Got {positive!r}.")
        )
    return int(index)


def compute_effective_size(groups: Array) -> float:
    """Compute the number of equal-sized groups that give a mean the same variance (Kish 1965).

    This assumes that the samples of one group are perfectly correlated, which is conservative.
    """
    sizes = np.unique_counts(groups).counts
    return float(sizes.sum() ** 2 / np.sum(sizes**2))


def select_threshold(
    scores: Array, positive_mask: Array, groups: Array, sensitivity: float
) -> float:
    """Select t so that a new positive sample has score >= t with probability `sensitivity`.

    With m positive specimens, a new one is below the k-th lowest with probability k / (m + 1), so t
    is the score of rank k = floor((1 - sensitivity) (m + 1)). For k = 0, t is extrapolated along
    the exponential tail of the conformal p-values. It is then lowered halfway to the next negative
    score, which costs no specificity on these samples.

    Parameters:
        scores: Out-of-fold scores, which are higher for the positive class, shape (n_samples,).
        positive_mask: Whether each sample is of the positive class.
        groups: The group code of each sample.
        sensitivity: A fraction in (0, 1).
    """
    if not positive_mask.any():
        raise DegenerateDataError(
            f"{format_parameter('sensitivity', sensitivity)} needs out-of-fold predictions for the "
            "positive class, but none of its samples could be held out. Add more of its specimens."
        )
    positives, m = np.sort(scores[positive_mask]), compute_effective_size(groups[positive_mask])
    rank = (1 - sensitivity) * (m + 1) + 1e-9
    if rank >= 1:
        threshold = positives[int((int(rank) - 1) * len(positives) / m)]
    else:
        calibrator = ConformalCalibrator.from_features(-positives[:, None])
        threshold = positives[0] + np.log(rank) * calibrator.tail_scale * calibrator.stds[0]
    lower = scores[~positive_mask & (scores < threshold)]
    return float((threshold + lower.max()) / 2 if len(lower) else threshold)
