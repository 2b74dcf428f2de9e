"""The contract of both classifiers, and the ensemble of `AutoClassifier`."""

import itertools
import stat

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import make_blobs, make_train_test
from scipy import sparse
from scipy.optimize import minimize_scalar
from scipy.spatial.distance import cdist
from scipy.special import log_softmax
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.preprocessing import FunctionTransformer
from sklearn.random_projection import GaussianRandomProjection

from subspan import LDA, LMTS, AutoClassifier, SubspaceClassifier, load
from subspan.classification import preparation
from subspan.classification.base_learners import (
    KERNEL_RIDGES,
    LINEAR_RIDGES,
    LandmarkGram,
    ViewTrainingSet,
    encode_targets,
)
from subspan.classification.stacking import StackingWeights, fit_temperature_scaling
from subspan.core.matrix import blocks
from subspan.exceptions import InvalidDataError, InvalidParameterError

parametrize_classifiers = pytest.mark.parametrize(
    "classifier_class", [AutoClassifier, SubspaceClassifier]
)


def make_curves(n, seed=0):
    """Generate peaks whose width depends on the class, at random positions and baselines."""
    rng, y, grid = np.random.default_rng(seed), np.arange(n) % 2, np.linspace(0, 1, 60)
    peaks = np.exp(-(((grid - rng.uniform(0.3, 0.7, (n, 1))) / (0.04 + 0.02 * y[:, None])) ** 2))
    return peaks + rng.normal(size=(n, 1)) + 0.02 * rng.normal(size=(n, 60)), y


def make_view_data(n_landmarks):
    """Return X, probes, the `ViewTrainingSet` of X, and the probes' `LandmarkGram`."""
    X, y, probes, _ = make_train_test(40, 50)
    indices = np.arange(n_landmarks)

    def compute_gram(samples):
        return LandmarkGram(samples @ X[indices].T, (samples**2).sum(1), (X[indices] ** 2).sum(1))

    training = ViewTrainingSet(compute_gram(X), indices, y, np.arange(40), LMTS(), np.ones(40))
    return X, probes, training, compute_gram(probes)


def test_linear_learner_matches_ridge_regression():
    X, probes, training, gram = make_view_data(40)
    Z = X - X.mean(axis=0)
    for ridge, learner in list(zip(LINEAR_RIDGES, training.fit_learners("linear"), strict=True))[
        2:
    ]:
        delta = ridge * np.trace(Z.T @ Z) / 40
        W = np.linalg.solve(
            Z.T @ Z + delta * np.eye(50), Z.T @ encode_targets(training.labels, training.labels)
        )
        np.testing.assert_allclose(
            learner.compute_scores(gram), (probes - X.mean(0)) @ W, atol=1e-7
        )


@pytest.mark.parametrize("m", [40, 25])
def test_kernel_learner_matches_kernel_ridge_regression(m):
    X, probes, training, gram = make_view_data(m)
    width = np.sqrt(2 * (X**2).sum(axis=1).mean())
    K, K_probes = (np.exp(-cdist(samples, X[:m]) / width) for samples in (X, probes))
    for delta, learner in zip(KERNEL_RIDGES, training.fit_learners("kernel"), strict=True):
        a = np.linalg.solve(
            K.T @ K + delta * K[:m], K.T @ encode_targets(training.labels, training.labels)
        )
        np.testing.assert_allclose(learner.compute_scores(gram), K_probes @ a, atol=1e-5)


@given(st.integers(0, 999), st.sampled_from([0, 1, 30]), st.integers(2, 40), st.floats(0, 6))
def test_temperature_scaling_minimizes_smoothed_log_loss(seed, separation, c, skew):
    rng, y = np.random.default_rng(seed), np.arange(50) % c
    scores = rng.normal(size=(50, c)) * np.exp(rng.normal(size=(50, 1))) + separation * np.eye(c)[y]
    offsets = skew * rng.uniform(size=c)

    def compute_loss(b):
        logs = log_softmax(b * scores + offsets, axis=1)
        return -(51 / 52 * logs[np.arange(50), y].mean() + logs.mean() / 52)

    best = minimize_scalar(compute_loss, bounds=(0, 20), method="bounded").fun
    assert compute_loss(fit_temperature_scaling(scores[None], y, offsets)[0]) <= best + 1e-4


def test_stacking_weights_favor_informative_learner():
    rng, y = np.random.default_rng(0), np.arange(600) % 3
    scores = rng.normal(size=(3, 600, 3)) + np.array([0, 2, 0])[:, None, None] * np.eye(3)[y]
    coefficients = StackingWeights.from_scores(scores, y, np.zeros(3)).logit_coefficients
    # 2 is the log-odds slope for unit Gaussians whose means differ by 2.
    assert coefficients[1] == pytest.approx(2, rel=0.2)
    assert coefficients[[0, 2]].max() < 0.1


def test_auto_classifier_learns_nonlinear_sparse_and_shifted_signals():
    rng = np.random.default_rng(0)
    plane = rng.normal(size=(600, 2))
    rings = plane, np.hypot(*plane.T) > 1.2
    genes = rng.normal(size=(600, 2000)), np.arange(600) % 2
    genes[0][:, :5] += 2 * genes[1][:, None]
    for (X, y), n in (rings, 300), (genes, 40), (make_curves(600), 40):
        assert AutoClassifier().fit(X[:n], y[:n]).score(X[n:], y[n:]) > 0.93


@parametrize_classifiers
def test_classifier_cv_accuracy_and_probabilities_match_test_accuracy(classifier_class):
    X, y, probes, y_test = make_train_test(600, 20, separation=0.4)
    model = classifier_class().fit(X, y)
    accuracy, probabilities = model.score(probes, y_test), model.predict_proba(probes)
    assert 0.5 < accuracy < 0.9
    assert model.held_out_accuracy_ == pytest.approx(accuracy, abs=0.06)
    assert probabilities.max(axis=1).mean() == pytest.approx(accuracy, abs=0.06)
    assert model.chance_accuracy_ == 0.25


@parametrize_classifiers
def test_classifier_scores_at_chance_on_noise(classifier_class):
    losses, accuracies = [], []
    for seed in range(6):
        X, y, probes, y_test = make_train_test(40, 300, c=2, separation=0, seed=seed)
        model = classifier_class().fit(X, y)
        losses.append(log_loss(y_test, model.predict_proba(probes)))
        accuracies.append(model.held_out_accuracy_)
    assert np.mean(losses) < np.log(2) + 0.05
    assert np.mean(accuracies) < 0.6


@parametrize_classifiers
@pytest.mark.parametrize("pass_groups", [True, False])
def test_classifier_is_not_overconfident_on_replicated_noise(classifier_class, pass_groups):
    confidences = []
    for seed in range(4):
        rng, groups = np.random.default_rng(seed), np.arange(90) // 3
        X = rng.normal(size=(30, 100))[groups] + 0.05 * rng.normal(size=(90, 100))
        model = classifier_class().fit(X, groups % 2, groups if pass_groups else None)
        confidences.append(model.predict_proba(rng.normal(size=(200, 100))).max(axis=1).mean())
    assert np.mean(confidences) < 0.62


@parametrize_classifiers
def test_score_samples_rejects_unknown_classes_and_few_known_samples(classifier_class):
    X, y = make_blobs(3000, 30, c=6, separation=1)
    train, known = (np.arange(3000) < 300) & (y < 4), y[300:] < 4
    p = classifier_class().fit(X[train], y[train]).score_samples(X[300:])
    for rate in 0.01, 0.05, 0.2:
        assert np.mean(p[known] < rate) < 2 * rate
    assert roc_auc_score(known, p) > 0.9


@parametrize_classifiers
def test_score_samples_rejects_distant_samples_with_small_training_set(classifier_class):
    X, y = make_blobs(16, 10, c=2, separation=3)
    model = classifier_class().fit(X, y)
    assert model.score_samples(100 * X[:4]).max() < 1e-3
    probabilities, p = model.answer(X)
    np.testing.assert_array_equal(probabilities, model.predict_proba(X))
    np.testing.assert_array_equal(p, model.score_samples(X))


@parametrize_classifiers
def test_classifier_warns_uncalibrated_with_one_sample_per_class(classifier_class):
    X, y = make_blobs(100, 30, c=50, separation=5)
    model = classifier_class().fit(X[:50], y[:50])
    assert model.score(X[50:], y[50:]) == 1
    assert (model.calibrated_, model.held_out_accuracy_) == (False, None)
    with pytest.warns(UserWarning, match="not calibrated"):
        model.predict_proba(X)
    with pytest.warns(UserWarning, match="no p-values"):
        assert np.isnan(model.score_samples(X)).all()


@parametrize_classifiers
def test_answer_is_independent_of_block_size(classifier_class, monkeypatch):
    X, y, probes, _ = make_train_test(600, 8)
    model = classifier_class().fit(X[:60], y[:60])
    expected = model.answer(probes)
    monkeypatch.setattr(blocks, "SIZE", 64)
    for a, b in zip(expected, model.answer(probes), strict=True):
        np.testing.assert_allclose(a, b, atol=1e-9)


def test_auto_classifier_is_invariant_to_sample_order_units_and_label_names():
    X, y, probes, _ = make_train_test(60, 10, separation=0.7)
    expected = AutoClassifier().fit(X, y).predict_proba(probes)
    other = AutoClassifier().fit(1e6 * X[::-1], np.array(list("dcba"))[y[::-1]])
    np.testing.assert_allclose(other.predict_proba(1e6 * probes)[:, ::-1], expected, atol=1e-3)


def test_auto_classifier_sparse_input_matches_dense():
    X, y, probes, _ = make_train_test(80, 12)
    X, probes = X * (X > 0.5), probes * (probes > 0.5)
    expected = AutoClassifier().fit(X, y).predict_proba(probes)
    model = AutoClassifier().fit(sparse.csr_array(X), y)
    for samples in probes, sparse.coo_matrix(probes):
        np.testing.assert_allclose(model.predict_proba(samples), expected, atol=1e-3)


def test_auto_classifier_subsamples_landmarks_on_large_data(monkeypatch):
    monkeypatch.setattr(preparation, "MAX_LANDMARKS", 100)
    X, _, probes, _ = make_train_test(1200, 5)
    model = AutoClassifier().fit(X, np.hypot(X[:, 0], X[:, 1]) > 2)
    assert len(model.views_[0].landmarks) == 100
    assert model.score(probes, np.hypot(probes[:, 0], probes[:, 1]) > 2) > 0.94


def test_class_weight_multiplies_probabilities():
    X, y, probes, _ = make_train_test(200, 5, c=10, separation=0.5)
    labels = np.where(y == 0, "rare", "common")
    expected = AutoClassifier().fit(X, labels).predict_proba(probes) * [1, 9]
    for weights in "balanced", {"rare": 9}:
        weighted = AutoClassifier(weights).fit(X, labels).predict_proba(probes)
        np.testing.assert_allclose(weighted, expected / expected.sum(axis=1, keepdims=True))
    with pytest.raises(InvalidParameterError, match=r"'class_weight'.*weights >= 0"):
        AutoClassifier({"rare": -1}).fit(X, labels)
    with pytest.raises(InvalidParameterError, match="not in class_weight"):
        AutoClassifier({"unknown": 1}).fit(X, labels)


def test_feature_importances_find_informative_features_in_any_units():
    X, y = make_blobs(80, 60, c=2, separation=0)
    X[:, [7, 30]] += 2.5 * y[:, None]
    model = AutoClassifier().fit(X * np.logspace(-3, 3, 60), y)
    assert set(np.argsort(model.feature_importances_)[-2:]) == {7, 30}
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert model.feature_stability_[[7, 30]].tolist() == [1, 1]
    assert sum(model.mix_.values()) == pytest.approx(1)


@pytest.mark.parametrize("array_type", [np.asarray, sparse.csr_array])
def test_auto_classifier_round_trips_through_private_file(array_type, tmp_path):
    X, y = make_curves(60)
    model = AutoClassifier({0: 2.0}).fit(array_type(X), y)
    model.save(tmp_path / "m")
    loaded = load(tmp_path / "m")
    for a, b in zip(model.answer(X + 0.1), loaded.answer(X + 0.1), strict=True):
        np.testing.assert_allclose(a, b, atol=1e-12)
    assert (loaded.mix_, loaded.class_weight) == (model.mix_, {0: 2.0})
    assert loaded.held_out_accuracy_ == model.held_out_accuracy_
    assert stat.S_IMODE((tmp_path / "m").stat().st_mode) == 0o600


def test_stacking_cv_accuracy_is_unbiased_on_random_labels():
    rng, y = np.random.default_rng(0), np.arange(30) % 2
    fits = [AutoClassifier().fit(rng.normal(size=(30, 100)), y) for _ in range(25)]
    assert np.mean([model.held_out_accuracy_ for model in fits]) < 0.535


def test_auto_classifier_predicts_class_with_one_sample():
    X, y = make_blobs(400, 30, 4, separation=1.5)
    train = np.append(np.flatnonzero(y < 3)[:60], np.flatnonzero(y == 3)[0])
    assert AutoClassifier().fit(X[train], y[train]).score(X[y == 3], y[y == 3]) > 0.5


@parametrize_classifiers
def test_classifier_gives_no_p_values_if_few_samples_are_tested(classifier_class):
    y = np.append(np.arange(9), [9] * 5)
    X = np.random.default_rng(0).normal(size=(14, 20)) + 3 * np.eye(20)[y]
    model = classifier_class().fit(X, y)
    with pytest.warns(UserWarning, match="no p-values"):
        assert np.isnan(model.score_samples(X)).all()


def test_auto_classifier_reuses_single_fold_fit_on_large_data(monkeypatch, tmp_path):
    monkeypatch.setattr("subspan.model_selection.splitter.TARGET_TEST_SAMPLES", 20)
    X, y = make_blobs(500, 6)
    model = AutoClassifier().fit(X, y)
    test = model.out_of_fold_.indices
    assert len(test) == 20
    assert len(model.views_[0].landmarks) == 480
    assert model.score(X[test], y[test]) == model.held_out_accuracy_
    model.save(tmp_path / "model")
    np.testing.assert_allclose(load(tmp_path / "model").predict_proba(X), model.predict_proba(X))


def patch_fit_to_raise(monkeypatch, method_class, call_number, error):
    """Make `method_class` raise `error` in its fit of that `call_number`, counted from 1."""
    original, counter = method_class._compute_attributes, itertools.count(1)

    def compute_attributes(*arguments):
        if next(counter) == call_number:
            raise error
        return original(*arguments)

    monkeypatch.setattr(method_class, "_compute_attributes", compute_attributes)


def test_subspace_classifier_warns_and_skips_fold_on_input_error(monkeypatch):
    X, y = make_blobs(60)
    all_indices = SubspaceClassifier(LDA()).fit(X, y).out_of_fold_.indices
    # The first fit is to all samples, and the second is to the first of five folds.
    patch_fit_to_raise(monkeypatch, LDA, 2, InvalidDataError("Unusable fold."))
    with pytest.warns(UserWarning, match=r"Skipped a cross-validation fold\. Unusable") as caught:
        model = SubspaceClassifier(LDA()).fit(X, y)
    assert len(caught) == 1
    np.testing.assert_array_equal(model.out_of_fold_.indices, all_indices[12:])
    assert model.calibrated_


@pytest.mark.parametrize("model", [SubspaceClassifier(LMTS()), AutoClassifier()], ids=repr)
@pytest.mark.parametrize("call_number", [1, 2])
def test_classifier_propagates_internal_value_error(model, call_number, monkeypatch):
    error = ValueError("internal fault")
    patch_fit_to_raise(monkeypatch, LMTS, call_number, error)
    with pytest.raises(ValueError, match="internal fault") as caught:
        model.fit(*make_blobs(60))
    assert caught.value is error


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", [np.float16, np.longdouble, object])
def test_subspace_classifier_accepts_any_output_dtype(dtype):
    class CastingLDA(LDA):
        def transform(self, X):
            return super().transform(X).astype(dtype)

    X, y = make_blobs(60)
    for method in (FunctionTransformer(lambda X: X.astype(dtype)), CastingLDA()):
        assert SubspaceClassifier(method, metric="cosine").fit(X, y, np.arange(60)).calibrated_


def test_subspace_classifier_omits_importances_without_a_linear_map_of_x():
    class SlicingLDA(LDA):
        def fit(self, X, y, groups=None):
            return super().fit(X[:, :3], y, groups)

        def transform(self, X):
            return super().transform(X[:, :3])

    class KernelAttributeTransformer(FunctionTransformer):
        kernel_ = None

    for method in (SlicingLDA(), KernelAttributeTransformer()):
        model = SubspaceClassifier(method).fit(*make_blobs(60))
        assert model.out_of_fold_.feature_importances is None


def test_subspace_classifier_folds_start_from_the_initial_random_state():
    expected, actual = (
        SubspaceClassifier(GaussianRandomProjection(3, random_state=state)).fit(*make_blobs(60))
        for state in (0, np.random.RandomState(0))
    )
    np.testing.assert_array_equal(actual.out_of_fold_.log_odds, expected.out_of_fold_.log_odds)
