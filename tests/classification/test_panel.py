"""PanelClassifier: its selection, its cross-validation, and its inputs."""

import numpy as np
import pandas as pd
import pytest
from reference.laboratory import fit_shrunken_lda, select_panel
from samples import make_blobs
from scipy import sparse
from scipy.special import softmax

import subspan
from subspan import PanelClassifier
from subspan.exceptions import InvalidDataError


def make_cohort(n=60, d=30, effect=2.0, seed=0):
    """Return noise in which feature 3 is higher in class 1, and feature 7 lower."""
    X, y = np.random.default_rng(seed).normal(size=(n, d)), np.arange(n) % 2
    X[:, [3, 7]] += np.outer(y, [effect, -effect])
    return X, y


@pytest.mark.parametrize("n_classes", [2, 4])
def test_panel_and_probabilities_match_literal_equations(n_classes):
    rng, y = np.random.default_rng(0), np.arange(48) % n_classes
    X = rng.normal(size=(48, 12)) @ rng.normal(size=(12, 12)) + rng.normal(size=(n_classes, 12))[y]
    model = PanelClassifier(4).fit(X, y, np.arange(48))
    assert model.panel_.tolist() == select_panel(X, y, 4)
    Z = ((X - X.mean(axis=0)) / X.std(axis=0))[:, model.panel_]
    means, covariance = fit_shrunken_lda(X, y, model.panel_)
    distances = [[(z - m) @ np.linalg.solve(covariance, z - m) for m in means] for z in Z]
    expected = softmax(-model.inverse_temperature_ * np.sqrt(distances), axis=1)
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-9)


def test_panel_reports_frequencies_and_signed_effects():
    X, y = make_cohort()
    model = PanelClassifier(2).fit(X, y)
    assert model.get_support(indices=True).tolist() == [3, 7]
    assert model.selection_frequencies_.tolist() == [1, 1]
    first, second = (X[y == k][:, model.panel_] for k in (0, 1))
    std = np.sqrt((first.var(axis=0, ddof=1) + second.var(axis=0, ddof=1)) / 2)
    np.testing.assert_allclose(model.effects_[1], (second.mean(axis=0) - first.mean(axis=0)) / std)
    assert model.panel_sizes_.tolist() == [1, 2, 3, 4]
    assert model.size_accuracies_[1] == model.held_out_accuracy_ > model.size_accuracies_[0]


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_prior_is_weak_only_if_correlated_variation_hides_classes(dtype):
    X, y = make_cohort()
    assert PanelClassifier(4).fit(X.astype(dtype), y).prior_samples_ == 100
    rng = np.random.default_rng(1)
    X = (X + 30 * rng.normal(size=(60, 2)) @ rng.normal(size=(2, 30))).astype(dtype)
    model = PanelClassifier(4).fit(X, y)
    assert model.prior_samples_ < 100
    assert model.held_out_accuracy_ > 0.8


def test_accuracy_on_noise_is_at_chance():
    models = [PanelClassifier().fit(*make_cohort(40, 500, 0, seed)) for seed in range(8)]
    assert 0.4 < np.mean([model.held_out_accuracy_ for model in models]) < 0.6


def test_panel_is_invariant_to_scale_order_and_sparsity():
    X, y = make_cohort()
    expected, order = PanelClassifier(5).fit(X, y), np.random.default_rng(0).permutation(60)
    for variant in (1000 * X + 5, sparse.csr_array(X)):
        model = PanelClassifier(5).fit(variant[order], y[order])
        np.testing.assert_allclose(model.predict_proba(variant), expected.predict_proba(X), 1e-6)


def test_units_cannot_hide_an_informative_feature():
    X, y = make_cohort()
    X[:, 3] *= 1e-6
    assert PanelClassifier(2).fit(X, y).get_support(indices=True).tolist() == [3, 7]


def test_panel_skips_duplicate_and_constant_features():
    X, y = make_cohort()
    X[:, 0], X[:, 1] = -2 * X[:, 3], 1
    support = PanelClassifier(5).fit(X, y).get_support()
    assert support[[0, 3]].sum() == 1
    assert not support[1]


def test_predict_needs_only_panel_features(tmp_path):
    X, y = make_cohort()
    frame = pd.DataFrame(X).add_prefix("m").assign(ward=np.where(y, "east", "west"), sex="f")
    frame.loc[:5, "ward"] = "east"
    PanelClassifier(3).fit(frame, y).save(tmp_path / "model")
    model = subspan.load(tmp_path / "model")
    assert frame.columns[model.get_support()].tolist() == ["m3", "m7", "ward"]
    expected = model.predict_proba(frame)
    np.testing.assert_allclose(model.predict_proba(frame[["ward", "m7", "m3"]]), expected)
    with pytest.raises(InvalidDataError, match="m7"):
        model.predict(frame.drop(columns="m7"))

    model = PanelClassifier(2).fit(X, y)
    X[:, 0] = np.nan
    np.testing.assert_allclose(model.predict_proba(X[:, [3, 7]]), model.predict_proba(X))


def test_onnx_export_matches_panel(tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    X, y = make_blobs(separation=0.5)
    model, X = PanelClassifier(3).fit(X, y), (1.1 * X).astype(np.float32)
    subspan.export(model, tmp_path / "panel.onnx")
    outputs = runtime.InferenceSession(tmp_path / "panel.onnx").run(None, {"X": X})
    for actual, expected in zip(outputs, model.answer(X), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-5)
