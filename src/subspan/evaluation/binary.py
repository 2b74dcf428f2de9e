"""Sensitivity, specificity and AUC, with confidence intervals that count specimens, not samples."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import betaincinv, ndtri

from subspan.classification.threshold import compute_effective_size
from subspan.core.arrays import Array
from subspan.evaluation.metrics import compute_auc
from subspan.model_selection.significance import Z_THRESHOLD, compute_mean_recall_z_score

# Out-of-fold predictions are correlated, since each sample also trains the other folds' models.
# That can double the variance of a score, so the sample size is divided by this factor.
CROSS_VALIDATION_FACTOR = 2
# The factor for the upper bound of an AUC, which is pessimistic if it pools the scores of several
# models, each with its own scale and with fewer training samples than the final one.
POOLED_AUC_FACTOR = 5


class Estimate(NamedTuple):
    """A fraction, and the bounds of its confidence interval."""

    value: float
    low: float
    high: float


def flatten_estimates(estimates: dict[str, Estimate]) -> dict[str, object]:
    """Convert estimates by name to the JSON entries "name" and "name_interval"."""
    entries: dict[str, object] = {}
    for name, (value, *bounds) in estimates.items():
        entries |= {name.lower(): value, f"{name.lower()}_interval": bounds}
    return entries


@dataclass(frozen=True)
class HeldOutSamples:
    """The samples behind a list of held-out predictions, for intervals on scores of that list.

    Attributes:
        labels: The true class code of each prediction, shape (n,).
        groups: Its specimen's code, shape (n,). Repeated predictions of a sample share one.
        is_cross_validated: Whether the samples also trained the models of other predictions.
    """

    labels: Array
    groups: Array
    is_cross_validated: bool

    def estimate_rate(self, outcomes: Array, mask: Array, level: float = 0.95) -> Estimate:
        """Estimate the mean of the boolean `outcomes[mask]`, with a Clopper-Pearson interval."""
        size = compute_effective_size(self.groups[mask])

        def find_lower_bound(rate: float, factor: float) -> float:
            """Find the smallest probability under which `rate` is not significantly high."""
            n = size / factor
            return float(betaincinv(rate * n, (1 - rate) * n + 1, (1 - level) / 2))

        return self._add_bounds(
            float(outcomes[mask].mean()), find_lower_bound, CROSS_VALIDATION_FACTOR
        )

    def estimate_recall(self, predictions: Array, code: int) -> Estimate:
        """Estimate the fraction of the class `code` that `predictions` assign to that class.

        A final model that finds no signal predicts one class for all samples, even if some folds'
        models did not. So unless cross-validated predictions beat chance, the interval includes
        the recall, 0 or 1, of always predicting their most frequent class.
        """
        estimate = self.estimate_rate(predictions == code, self.labels == code)
        if not self.is_cross_validated or self._beats_chance(predictions):
            return estimate
        is_mode = np.bincount(predictions).argmax() == code
        return estimate._replace(high=1.0) if is_mode else estimate._replace(low=0.0)

    def _beats_chance(self, predictions: Array) -> bool:
        """Return whether the balanced accuracy of `predictions` is significantly above chance."""
        is_correct = predictions == self.labels
        return compute_mean_recall_z_score(self.labels, is_correct, self.groups) > Z_THRESHOLD

    def estimate_auc(self, scores: Array, positive: int) -> Estimate:
        """Estimate the AUC of `scores`, which are higher for the class code `positive`."""
        mask = self.labels == positive
        return self.compute_auc_interval(compute_auc(-scores[mask], -scores[~mask]))

    def compute_auc_interval(self, auc: float, level: float = 0.95) -> Estimate:
        """Add a score interval to the `auc` of two classes (Newcombe 2006).

        The bounds are the values a for which |auc - a| = z sqrt(V(a)), where V is Hanley and
        McNeil's variance, if the smaller class has the more variable scores. Unlike DeLong's
        interval, it keeps its width at an AUC of 1.
        """
        sizes = [compute_effective_size(self.groups[self.labels == code]) for code in (0, 1)]
        z = ndtri((1 + level) / 2)

        def find_lower_bound(value: float, factor: float) -> float:
            """Find the smallest AUC under which `value` is at most z standard errors too high."""
            m, n = np.maximum(np.sort(sizes) / factor, 1)

            def compute_excess(a: float) -> float:
                smaller, larger = sorted([(1 - a) / (2 - a), a / (1 + a)])
                inflation = 1 + (m - 1) * smaller + (n - 1) * larger
                return float((value - a) ** 2 - z**2 * a * (1 - a) * inflation / (m * n))

            return float(brentq(compute_excess, 0, value * (1 - 1e-12)))

        return self._add_bounds(auc, find_lower_bound, POOLED_AUC_FACTOR)

    def _add_bounds(
        self, value: float, find_lower_bound: Callable[[float, float], float], upper_factor: float
    ) -> Estimate:
        """Bound the fraction `value`. Its upper bound mirrors the lower bound of 1 - `value`."""
        factors = (CROSS_VALIDATION_FACTOR, upper_factor) if self.is_cross_validated else (1, 1)
        low = find_lower_bound(value, factors[0]) if value > 0 else 0.0
        high = 1 - find_lower_bound(1 - value, factors[1]) if value < 1 else 1.0
        return Estimate(value, low, high)
