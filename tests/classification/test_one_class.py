"""OneClassClassifier: its distance, its p-values, and its model files."""

import numpy as np
import pytest
from samples import make_blobs
from scipy import sparse

import subspan
from subspan import OneClassClassifier
from subspan.classification.class_model import RIDGE, ViewDistance
from subspan.exceptions import DegenerateDataError


def make_spectra(n, seed=0, adulteration=0.0):
    """Return mixtures of two broad bands, with noise and an optional narrow band."""
    rng, x = np.random.default_rng(seed), np.arange(48)
    bands = np.exp(-(((x - np.array([[12], [30], [40]])) / [[6], [8], [1]]) ** 2))
    amounts = np.column_stack([rng.normal(1, 0.2, (n, 2)), np.full(n, adulteration)])
    return 0.2 + amounts @ bands + rng.normal(0, 0.005, (n, 48))


def test_distance_matches_literal_ridge_mahalanobis(shape):
    X, _ = make_blobs(*shape)
    distance = ViewDistance.from_samples(X[5:])
    Z = (X - X[5:].mean(axis=0)) * distance.view.weights
    unit = np.sum(Z[5:] ** 2) / len(Z[5:])
    precision = np.linalg.inv(Z[5:].T @ Z[5:] + RIDGE * unit * np.eye(shape[1]))
    expected = [np.sqrt(RIDGE * z @ precision @ z) for z in Z[:5]]
    np.testing.assert_allclose(np.exp(distance.compute_log_distances(X[:5])), expected, 1e-6)


def test_members_are_rejected_at_requested_rate_with_replicates():
    rng, groups, rates = np.random.default_rng(0), np.arange(90) // 3, []
    for _ in range(8):
        X = rng.normal(size=(30, 6))[groups] + rng.normal(0, 0.05, (90, 6))
        model = OneClassClassifier(0.1).fit(X)
        rates.append(np.mean(model.predict(rng.normal(size=(200, 6))) == -1))
    assert 0.04 < np.mean(rates) < 0.14


def test_adulterated_spectra_are_rejected_by_saved_and_exported_model(tmp_path):
    OneClassClassifier().fit(make_spectra(30)).save(tmp_path / "model")
    model = subspan.load(tmp_path / "model")
    X = np.vstack([make_spectra(40, 1), make_spectra(20, 2, adulteration=0.1)]).astype(np.float32)
    predictions = model.predict(X)
    assert (predictions[:40] == 1).mean() > 0.85
    assert (predictions[40:] == -1).all()
    runtime = pytest.importorskip("onnxruntime")
    subspan.export(model, tmp_path / "model.onnx")
    outputs = runtime.InferenceSession(tmp_path / "model.onnx").run(None, {"X": X})
    for actual, expected in zip(outputs, model.answer(X), strict=True):
        np.testing.assert_allclose(actual, expected, atol=0.04)  # one rank, as a count may flip


@pytest.mark.parametrize("reject", [0.01, 0.05, 0.3])
def test_limits_agree_with_p_values(reject):
    X, y = make_blobs(400, 5, c=2, separation=0.7)
    model = OneClassClassifier(reject).fit(X[:60], y[:60])
    X = X * np.linspace(0.5, 4, 400)[:, None]
    accepted = model.predict_p_values(X) >= reject
    assert np.array_equal(accepted, model.compute_distances(X) <= model.limits_)
    assert set(accepted.sum(axis=1)) == {0, 1, 2}


def test_class_model_ignores_other_classes_sample_order_and_sparsity():
    X, y = make_blobs(90, 6, c=3)
    expected = OneClassClassifier().fit(X[y == 0]).score_samples(X + 0.1)
    for variant in (X[::-1], sparse.csr_array(X[::-1])):
        model = OneClassClassifier().fit(variant, y[::-1])
        np.testing.assert_allclose(model.predict_p_values(X + 0.1)[:, 0], expected, 1e-5)


@pytest.mark.parametrize("scale", [0, 1e-6])
def test_constant_or_small_feature_detects_change(scale):
    X, _ = make_blobs(40, 6, c=1)
    X[:, 0] *= scale
    model = OneClassClassifier().fit(X)
    X[:, 0] += 30 * (scale or 1)
    assert (model.predict(X) == -1).all()


def test_float32_samples_get_float64_precision():
    X = make_blobs(600, 3, c=1)[0].astype(np.float32)
    actual, expected = (
        OneClassClassifier().fit(Z[:500]).score_samples(Z[500:]) for Z in (X, X.astype(float))
    )
    np.testing.assert_allclose(actual, expected, atol=0.01)


def test_fill_value_does_not_widen_limit():
    X, _ = make_blobs(40, 6, c=1)
    model = OneClassClassifier().fit(np.vstack([X, np.full(6, 1e9)]))
    assert np.flatnonzero(model.outliers_).tolist() == [40]
    np.testing.assert_allclose(model.limits_, OneClassClassifier().fit(X).limits_)


def test_class_with_two_specimens_raises():
    X, y = make_blobs(12, 4, c=2)
    with pytest.raises(DegenerateDataError, match="class 0 has 2 independent samples"):
        OneClassClassifier().fit(X, y, np.arange(12) // 6)
