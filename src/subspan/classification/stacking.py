"""Log-linear pooling of the base learners' out-of-fold scores into one set of probabilities.

    log odds = log prior + sum over base learners of weight * inverse temperature * score

Each inverse temperature calibrates its learner alone. The weights then jointly minimize the log
loss, regularized toward equal values that sum to 1, since few samples cannot rank many learners.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from subspan.classification.base_learners import encode_one_hot
from subspan.core.arrays import Array, ArrayLike
from subspan.core.linalg import TINY

MAX_NEWTON_ITERATIONS, CONVERGENCE_TOLERANCE = 50, 1e-3


class WeightPenalty(NamedTuple):
    """An L2 penalty on the stacking weights w, which is added to the negative log-likelihood.

    It is sum_strength * (sum(w) - target_sum)^2 + variance_strength * |w - mean(w)|^2.
    """

    target_sum: float
    sum_strength: float
    variance_strength: float


STACKING_PENALTY = WeightPenalty(target_sum=1, sum_strength=5, variance_strength=3)


class StackingWeights(NamedTuple):
    """The weight and the inverse temperature of each base learner, each of shape (n_learners,)."""

    weights: Array
    inverse_temperatures: Array

    @staticmethod
    def from_scores(
        scores: Array, labels: Array, log_priors: Array, sample_weights: ArrayLike = 1.0
    ) -> StackingWeights:
        """Fit weights and temperatures to `scores`, shape (n_learners, n_samples, n_classes)."""
        b = fit_temperature_scaling(scores, labels, log_priors, sample_weights)
        logits, one_hot = scores * b[:, None, None], encode_one_hot(labels, len(log_priors))
        weights = fit_weights(logits, log_priors, one_hot, STACKING_PENALTY, None, sample_weights)
        return StackingWeights(weights, b)

    @property
    def logit_coefficients(self) -> Array:
        """The coefficient of each learner's score in the log odds."""
        return self.weights * self.inverse_temperatures

    def combine_scores(self, scores: Array, log_priors: Array) -> Array:
        """Combine the learners' `scores` into log odds, shape (n_samples, n_classes)."""
        return np.einsum("m,mnc->nc", self.logit_coefficients, scores) + log_priors


def fit_weights(
    logits: Array,
    offsets: ArrayLike,
    likelihoods: Array,
    penalty: WeightPenalty,
    initial: Array | None = None,
    sample_weights: ArrayLike = 1.0,
) -> Array:
    """Fit nonnegative stacking weights by penalized maximum likelihood.

    Parameters:
        logits: Calibrated class scores, shape (n_learners, n_samples, n_classes).
        offsets: Added to the weighted sum of the logits, shape (n_classes,) or scalar.
        likelihoods: P(observed label | true class), shape (n_samples, n_classes). It is one-hot if
            the labels are trusted.
        penalty: The regularization of the weights.
        initial: The starting weights. The default is equal weights at the penalty's target sum.
        sample_weights: The weight of each sample's log-likelihood, shape (n_samples,).

    Returns:
        Shape (n_learners,).
    """

    def compute_loss(weights: Array) -> tuple[float, Array]:
        """Compute the penalized negative log-likelihood and its gradient."""
        probabilities = softmax(np.einsum("m,mnc->nc", weights, logits) + offsets, axis=1)
        joint = (probabilities + TINY) * likelihoods
        marginals = joint.sum(axis=1, keepdims=True)
        centered, excess = weights - weights.mean(), weights.sum() - penalty.target_sum
        value = penalty.variance_strength * centered @ centered + penalty.sum_strength * excess**2
        gradient = 2 * penalty.variance_strength * centered + 2 * penalty.sum_strength * excess
        gradient += np.einsum("mnc,nc->m", logits, column * (probabilities - joint / marginals))
        return value - np.sum(column * np.log(marginals)), gradient

    column = np.reshape(sample_weights, (-1, 1))
    m, tolerance = len(logits), CONVERGENCE_TOLERANCE / 100
    initial = np.full(m, penalty.target_sum / m) if initial is None else initial
    return minimize(compute_loss, initial, jac=True, bounds=[(0, None)] * m, tol=tolerance).x


def fit_temperature_scaling(
    scores: Array, labels: Array, offsets: Array, sample_weights: ArrayLike = 1.0
) -> Array:
    """Fit each learner's inverse temperature b >= 0 to minimize the log loss.

    The probabilities are softmax(b * scores + offsets). Platt's smoothed targets keep b finite for
    a learner with no errors. The loss is convex in b, and Newton's method ascends from b = 0.

    Parameters:
        scores: Shape (n_learners, n_samples, n_classes).
        labels: Class codes, shape (n_samples,).
        offsets: Shape (n_classes,) or (n_samples, n_classes).
        sample_weights: The weight of each sample's loss, shape (n_samples,).

    Returns:
        Shape (n_learners,).
    """
    n, smoothing = len(labels), 1 / (len(labels) + 2)
    weights = np.broadcast_to(sample_weights, n)
    scores = scores - scores[:, np.arange(n), labels, None]  # so that the true class scores 0
    target, b = smoothing * scores.mean(axis=2) @ weights, np.zeros(len(scores))
    for _ in range(MAX_NEWTON_ITERATIONS):
        terms = softmax(b[:, None, None] * scores + offsets, axis=2) * scores
        means = terms.sum(axis=2)
        variances = np.einsum("mnc,mnc->mn", terms, scores) - means**2
        step = (target - means @ weights) / np.maximum(variances @ weights, TINY)
        # Where the curvature grows with b, a full step would overshoot.
        previous, b = b, np.maximum(b + step, b / 2)
        if np.allclose(b, previous, rtol=CONVERGENCE_TOLERANCE, atol=0):
            break
    return b
