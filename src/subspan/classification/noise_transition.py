"""The posterior of each sample's true class, given out-of-fold scores and a noisy label.

P(label | x) = sum over k of P(k | x) T[k, label], where the transition matrix T holds the rate at
which class k gets each label. Expectation-maximization fits T together with the stacking weights.
"""

import numpy as np
from scipy.special import softmax

from subspan.classification.base_learners import encode_one_hot
from subspan.classification.stacking import WeightPenalty, fit_temperature_scaling, fit_weights
from subspan.core.arrays import Array

# Label noise shrinks each learner's log odds, and the labels alone can hardly distinguish that from
# class overlap. So the weights are regularized toward a sum well above 1.
LABEL_NOISE_PENALTY = WeightPenalty(target_sum=3, sum_strength=1, variance_strength=2)
PRIOR_SAMPLE_COUNT = 30  # the pseudocount that shrinks each row of T toward the overall noise rate
INITIAL_NOISE_RATE, EM_ITERATIONS = 0.1, 20


def estimate_true_labels(scores: Array, labels: Array, log_priors: Array) -> tuple[Array, Array]:
    """Estimate the probabilities of each sample's true class by expectation-maximization.

    Parameters:
        scores: Out-of-fold class scores, shape (n_learners, n_samples, n_classes).
        labels: The observed class codes, shape (n_samples,).
        log_priors: Shape (n_classes,).

    Returns:
        P(class | features) and P(class | features, label), each of shape (n_samples, n_classes).
    """
    inverse_temperatures = fit_temperature_scaling(scores, labels, log_priors)
    logits = scores * inverse_temperatures[:, None, None] + log_priors
    one_hot, weights = encode_one_hot(labels, len(log_priors)), None
    likelihoods = _build_uniform_likelihoods(one_hot, INITIAL_NOISE_RATE)
    for _ in range(EM_ITERATIONS):
        weights = fit_weights(logits, 0, likelihoods, LABEL_NOISE_PENALTY, weights)
        probabilities = softmax(np.einsum("m,mnc->nc", weights, logits), axis=1)
        joint = probabilities * likelihoods
        posteriors = joint / joint.sum(axis=1, keepdims=True)
        likelihoods = _estimate_label_likelihoods(posteriors, one_hot, labels)
    return probabilities, posteriors


def _estimate_label_likelihoods(posteriors: Array, one_hot: Array, labels: Array) -> Array:
    """Estimate T[k, label] for each sample and class k, from smoothed leave-one-out counts."""
    n = len(labels)
    noise_rate = (n - np.sum(posteriors * one_hot) + 0.5) / (n + 1)
    counts = (one_hot.T @ posteriors)[labels] - posteriors
    pseudocounts = PRIOR_SAMPLE_COUNT * _build_uniform_likelihoods(one_hot, noise_rate)
    return (counts + pseudocounts) / (posteriors.sum(axis=0) - posteriors + PRIOR_SAMPLE_COUNT)


def _build_uniform_likelihoods(one_hot: Array, noise_rate: float) -> Array:
    """Build T[k, label] for each sample and class k, for uniform label noise at `noise_rate`."""
    return np.where(one_hot > 0, 1 - noise_rate, noise_rate / (one_hot.shape[1] - 1))
