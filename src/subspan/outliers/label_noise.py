"""Estimation of the label noise rate and of each label's error probability.

A multinomial logistic model of the leave-one-group-out distances gives each sample a probability p
for its label. A label is assumed correct with probability 1 - e, and otherwise drawn uniformly
from the c classes, so its likelihood is (1 - e) p + e / c. On hard but clean data, the fit has a
moderate p and e = 0.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import softmax

from subspan.core.arrays import Array
from subspan.core.solvers.newton import minimize_in_box
from subspan.model_selection.leave_group_out import ClassDistances

MAX_NOISE_RATE = 0.6  # if more labels seem random, the features are simply uninformative
OPTIMIZER_TOLERANCE = 1e-2  # on the log-likelihood
MIN_LOGIT = -50  # relative to the largest; exp is slow where it underflows
# In units of the RMS gap between the two best class scores of a sample:
MAX_SCORE_GAP = 100  # a larger gap, or that of an absent class, is clipped to this
SATURATION_SLOPE = 10  # from this slope, a label is almost certain
START_SLOPE = 5  # steep, since wrong labels give flat slopes a local optimum
MIN_CLUSTER_SEPARATION = 2.5  # the mean / std of the gaps, above which classes are clear clusters


@dataclass(frozen=True)
class LabelNoiseModel:
    """A fitted logistic model with uniform label noise.

    Attributes:
        scales: The RMS gap between the two best class scores, for each of the two predictors.
        slopes: The coefficients of the scaled predictors.
        rate: The fraction e of labels that were drawn at random.
        log_likelihood_ratio: The gain in log-likelihood over the model with e = 0.
    """

    scales: Array
    slopes: Array
    rate: float
    log_likelihood_ratio: float

    @staticmethod
    def from_distances(distances: ClassDistances, labels: Array) -> LabelNoiseModel:
        """Fit the model by penalized maximum likelihood, to samples that are all evaluable."""
        scores = _compute_relative_scores(distances)
        gaps = -np.nan_to_num(np.partition(scores, -2, axis=2)[:, :, -2], neginf=0)
        scales = np.sqrt(np.mean(gaps**2, axis=1)) + 1e-12
        predictors = _scale_scores(scores, scales)
        contrasts = predictors - predictors[:, np.arange(len(labels)), labels, None]

        # The labels alone cannot distinguish tight clusters with label noise from overlapping
        # clean ones. Gaps of mean m and standard deviation s can: the log odds have slope 2m / s^2.
        m, s = gaps[0].mean() / scales[0], gaps[0].std() / scales[0] + 1e-12
        min_slope = min(2 * m / s**2, SATURATION_SLOPE) if m > MIN_CLUSTER_SEPARATION * s else 0
        objective = partial(_compute_loss_and_derivatives, contrasts=contrasts.mT.copy())
        fit = partial(minimize_in_box, objective, tolerance=OPTIMIZER_TOLERANCE)
        lower = np.array([min_slope, 0, 0])
        start = np.array([START_SLOPE, START_SLOPE, MAX_NOISE_RATE / 3])
        (*slopes, rate), loss = fit(start, lower, np.array([np.inf, np.inf, MAX_NOISE_RATE]))
        gain = 0.0
        if 0 < rate < MAX_NOISE_RATE:
            gain = fit(np.array([1.0, 1, 0]), lower, np.array([np.inf, np.inf, 0]))[1] - loss
        return LabelNoiseModel(scales, np.array(slopes), max(rate, 1 / len(labels)), gain)

    def predict_proba(self, distances: ClassDistances) -> Array:
        """Predict the probability of each true class, ignoring labels: (n_samples, n_classes)."""
        predictors = _scale_scores(_compute_relative_scores(distances), self.scales)
        return softmax(np.einsum("p,pnc->nc", self.slopes, predictors), axis=1)

    def compute_error_probabilities(self, probabilities: Array, labels: Array) -> Array:
        """Compute the posterior probability that each label is wrong, from `predict_proba`.

        By Bayes' rule it is (e / c) (1 - p) / ((1 - e) p + e / c).
        """
        p, noise = probabilities[np.arange(len(labels)), labels], self.rate / probabilities.shape[1]
        return noise * (1 - p) / ((1 - self.rate) * p + noise)


def _compute_relative_scores(distances: ClassDistances) -> Array:
    """Compute two class scores for each sample, each minus that of the sample's best class.

    Returns:
        Shape (2, n_samples, n_classes): the negative squared distance to the centroid, which is the
        log odds of Gaussian classes, and the negative log of that to the nearest sample.
    """
    scores = np.array([-distances.to_centroids, -np.log(distances.to_nearest)], dtype=np.float64)
    return scores - np.nan_to_num(scores.max(axis=2, keepdims=True))


def _scale_scores(scores: Array, scales: Array) -> Array:
    """Divide each predictor's relative scores by its scale, and clip them at -`MAX_SCORE_GAP`."""
    return np.maximum(scores / scales[:, None, None], -MAX_SCORE_GAP)


def _compute_loss_and_derivatives(
    parameters: Array, contrasts: Array
) -> tuple[float, Array, Array]:
    """Compute the penalized negative log-likelihood of the labels, its gradient and its Hessian.

    The loss is -sum log((1 - e) p + e / c) + |slopes / SATURATION_SLOPE|^2. The penalty keeps the
    slopes finite on separable data.

    Parameters:
        parameters: The two slopes, then the noise rate e.
        contrasts: Each predictor minus its value at the label, shape (2, n_classes, n_samples).
    """
    slopes, rate, c = parameters[:2], parameters[2], contrasts.shape[1]
    logits = np.einsum("p,pcn->cn", slopes, contrasts)
    largest = logits.max(axis=0)
    odds = np.exp(np.maximum(logits - largest, MIN_LOGIT))
    totals = odds.sum(axis=0)
    p, weighted = np.exp(-largest) / totals, contrasts * odds
    likelihood = (1 - rate) * p + rate / c + 1e-12
    penalty = 2 / SATURATION_SLOPE**2
    loss = penalty / 2 * slopes @ slopes - np.log(likelihood).sum()

    # -log p has the contrasts' mean as its gradient, and their covariance as its Hessian.
    means, relative_p = weighted.sum(axis=1) / totals, p / likelihood
    posteriors, d_rate = (1 - rate) * relative_p, (p - 1 / c) / likelihood
    gradient, hessian = np.empty(3), np.empty((3, 3))
    gradient[:2], gradient[2] = means @ posteriors + penalty * slopes, d_rate.sum()
    hessian[:2, :2] = np.einsum("pcn,qcn->pqn", weighted, contrasts) @ (posteriors / totals)
    hessian[:2, :2] += (means * (posteriors * (posteriors - 2))) @ means.T + penalty * np.eye(2)
    hessian[:2, 2] = hessian[2, :2] = means @ (posteriors * d_rate - relative_p)
    hessian[2, 2] = d_rate @ d_rate
    return loss, gradient, hessian
