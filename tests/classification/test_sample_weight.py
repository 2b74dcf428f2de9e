"""The `sample_weight` argument of both classifiers."""

import numpy as np
import pytest
from samples import make_train_test
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.datasets import make_classification
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.class_weight import compute_sample_weight

from subspan import LDA, LMTS, AutoClassifier, SubspaceClassifier, export, load
from subspan.classification.base_learners import (
    KERNEL_RIDGES,
    LINEAR_RIDGES,
    LandmarkGram,
    ViewTrainingSet,
)
from subspan.exceptions import InvalidDataError

X, Y, PROBES, Y_TEST = make_train_test(120, 6, separation=1)
WEIGHTS = np.random.default_rng(0).uniform(0.2, 3, len(Y))
parametrize_classifiers = pytest.mark.parametrize(
    "model", [AutoClassifier(), SubspaceClassifier(LDA())], ids=repr
)


@parametrize_classifiers
def test_zero_weight_removes_sample_and_equal_weights_change_nothing(model):
    mask = (np.arange(len(Y)) < 90) & (Y != 1)
    expected = model.fit(X[mask], Y[mask]).predict_proba(PROBES)
    actual = model.fit(X, Y, sample_weight=7 * mask).predict_proba(PROBES)
    np.testing.assert_allclose(actual, expected, atol=1e-9)
    assert model.classes_.tolist() == [0, 2, 3]
    assert len(np.unique(model.groups_)) == len(Y)
    np.testing.assert_array_equal(np.sort(model.out_of_fold_.indices), np.flatnonzero(mask))


def test_balanced_weights_do_not_overcorrect_subspace_classifier():
    samples, y = make_classification(1200, 10, n_informative=5, weights=[0.9], random_state=0)
    weights = compute_sample_weight("balanced", y[:200])
    model = SubspaceClassifier().fit(samples[:200], y[:200], sample_weight=weights)
    assert 0.1 < model.predict(samples[200:]).mean() < 0.35


def test_outliers_refer_to_the_input_samples():
    samples = np.where(np.arange(len(Y))[:, None] == 3, -9999, X)
    model = AutoClassifier().fit(samples, Y, sample_weight=np.arange(len(Y)) > 0)
    assert np.flatnonzero(model.outliers_).tolist() == [3]


def test_balanced_class_weight_accounts_for_sample_weight():
    model = AutoClassifier("balanced").fit(X, Y == 0, sample_weight=np.where(Y == 0, 3, 1))
    np.testing.assert_allclose(model.log_class_weights_, 0, atol=1e-12)


@parametrize_classifiers
def test_low_weight_limits_the_effect_of_wrong_labels(model):
    is_wrong = np.arange(len(Y)) < 60
    noisy = np.where(is_wrong, (Y + 1) % 4, Y)
    weighted = model.fit(X, noisy, sample_weight=np.where(is_wrong, 0.01, 1)).score(PROBES, Y_TEST)
    assert weighted > model.fit(X, noisy).score(PROBES, Y_TEST) + 0.15


@parametrize_classifiers
def test_high_weight_raises_the_probability_of_a_class(model):
    unweighted = model.fit(X, Y).predict_proba(PROBES)[:, 0].mean()
    model.fit(X, Y, sample_weight=np.where(Y == 0, 10, 1))
    assert model.predict_proba(PROBES)[:, 0].mean() > unweighted + 0.05


@parametrize_classifiers
@pytest.mark.parametrize(
    "weights", [-WEIGHTS, 0 * WEIGHTS, np.nan * WEIGHTS, WEIGHTS[1:], 2, Y == 0]
)
def test_invalid_sample_weight_raises(model, weights):
    with pytest.raises(InvalidDataError, match="sample_weight"):
        model.fit(X, Y, sample_weight=weights)


@pytest.mark.parametrize("m", [120, 40])
def test_regression_learners_minimize_weighted_squared_error(m):
    def compute_gram(samples):
        return LandmarkGram(samples @ X[:m].T, (samples**2).sum(1), (X[:m] ** 2).sum(1))

    training = ViewTrainingSet(compute_gram(X), np.arange(m), Y, np.arange(120), LMTS(), WEIGHTS)
    W, one_hot, mean = np.diag(WEIGHTS), np.eye(4)[Y], np.average(X, 0, WEIGHTS)
    targets, scatter = one_hot - np.average(one_hot, 0, WEIGHTS), (X - mean).T @ W @ (X - mean)
    penalty = LINEAR_RIDGES[-2] * np.trace(scatter) / 6 * np.eye(6)
    expected = (PROBES - mean) @ np.linalg.solve(scatter + penalty, (X - mean).T @ W @ targets)
    actual = training.fit_learners("linear")[-2].compute_scores(compute_gram(PROBES))
    np.testing.assert_allclose(actual, expected, atol=1e-7)

    width = np.sqrt(2 * (X**2).sum(axis=1).mean())
    K, K_probes = (np.exp(-cdist(samples, X[:m]) / width) for samples in (X, PROBES))
    duals = np.linalg.solve(K.T @ W @ K + KERNEL_RIDGES[-1] * K[:m], K.T @ W @ targets)
    actual = training.fit_learners("kernel")[-1].compute_scores(compute_gram(PROBES))
    np.testing.assert_allclose(actual, K_probes @ duals, atol=1e-5)


def test_subspace_classifier_multiplies_each_vote_by_its_weight():
    model = SubspaceClassifier(FunctionTransformer()).fit(X, Y, sample_weight=WEIGHTS)
    logs = np.log(WEIGHTS) - model.sharpness_ * np.log(cdist(PROBES, X))
    expected = softmax(np.column_stack([logs[:, k == Y].max(axis=1) for k in range(4)]), axis=1)
    np.testing.assert_allclose(model.predict_proba(PROBES), expected, atol=1e-9)


@pytest.mark.parametrize(("rule", "metric"), [("nearest", "cosine"), ("centre", "euclidean")])
def test_weighted_subspace_classifier_saves_and_exports(rule, metric, tmp_path):
    model = SubspaceClassifier(LDA(), rule=rule, metric=metric).fit(X, Y, sample_weight=WEIGHTS)
    expected = model.predict_proba(PROBES)
    model.save(tmp_path / "m")
    np.testing.assert_array_equal(load(tmp_path / "m").predict_proba(PROBES), expected)
    runtime = pytest.importorskip("onnxruntime")
    export(model, tmp_path / "m.onnx")
    actual = runtime.InferenceSession(tmp_path / "m.onnx").run(None, {"X": np.float32(PROBES)})[0]
    np.testing.assert_allclose(actual, expected, atol=1e-3)
