"""The label-noise loss against a literal implementation, and its derivatives."""

import math

import numpy as np
import pytest

from subspan.outliers.label_noise import (
    SATURATION_SLOPE,
    LabelNoiseModel,
    _compute_loss_and_derivatives,
)

# Two slopes and the noise rate: interior points, and each bound.
PARAMETERS = [(1, 1, 0.2), (0.3, 2.5, 0.05), (8, 0.1, 0.6), (0, 0, 0.3), (0.5, 0.2, 0)]


@pytest.fixture(params=[2, 5], ids="{} classes".format)
def problem(request):
    """Return (predictors, contrasts, labels) for 30 samples."""
    rng = np.random.default_rng(0)
    predictors = -rng.exponential(size=(2, 30, request.param))
    labels = rng.integers(0, request.param, 30)
    return predictors, (predictors - predictors[:, np.arange(30), labels, None]).mT, labels


def compute_reference_loss(parameters, predictors, labels):
    """Compute -sum log((1 - e) p + e / c) plus the slope penalty, one sample at a time."""
    a, b, rate = parameters
    loss = (a**2 + b**2) / SATURATION_SLOPE**2
    for first, second, label in zip(*predictors, labels, strict=True):
        odds = [math.exp(a * u + b * v) for u, v in zip(first, second, strict=True)]
        loss -= math.log((1 - rate) * odds[label] / sum(odds) + rate / len(odds))
    return loss


@pytest.mark.parametrize("parameters", PARAMETERS, ids=str)
def test_loss_matches_reference(parameters, problem):
    predictors, contrasts, labels = problem
    loss = _compute_loss_and_derivatives(np.array(parameters), contrasts)[0]
    assert loss == pytest.approx(compute_reference_loss(parameters, predictors, labels), rel=1e-9)


@pytest.mark.parametrize("parameters", PARAMETERS, ids=str)
@pytest.mark.parametrize("order", [0, 1])
def test_derivatives_match_finite_differences(parameters, problem, order):
    def evaluate(point):
        return _compute_loss_and_derivatives(point, problem[1])

    point, step = np.array(parameters), 1e-6
    expected = [
        (evaluate(point + offset)[order] - evaluate(point - offset)[order]) / (2 * step)
        for offset in step * np.eye(3)
    ]
    np.testing.assert_allclose(evaluate(point)[order + 1], expected, rtol=1e-6, atol=1e-6)


def test_error_probabilities_follow_bayes_rule():
    rate, labels = 0.3, np.array([0, 2])
    priors = np.array([[0.7, 0.2, 0.1], [0.9, 0.09, 0.01]])
    transition = (1 - rate) * np.eye(3) + rate / 3  # P(label | true class)
    joint = priors * transition[:, labels].T
    expected = 1 - joint[[0, 1], labels] / joint.sum(axis=1)
    model = LabelNoiseModel(np.ones(2), np.ones(2), rate, 0)
    np.testing.assert_allclose(model.compute_error_probabilities(priors, labels), expected)
